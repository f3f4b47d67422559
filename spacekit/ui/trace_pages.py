"""Runs, people's actions, replays and undo."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any

from starlette.responses import Response

from spacekit import RefusedError
from spacekit.text import count
from spacekit.ui.visit import Visit

_MOST_NAMED = 20


def runs(v: Visit) -> Response:
    agents = dict.fromkeys(filter(None, [*v.space.canvas().agent_files, v.get("agent")]))
    try:
        page = v.paged(partial(v.space.traces.runs, people=False, **_filters(v)))
    except RefusedError as error:  # Shown beside the filters, so that they can be corrected.
        return v.render("runs", 400, problem=error, agents=agents)
    return v.render("runs", problem=None, page=page, agents=agents)


def _filters(v: Visit) -> dict[str, Any]:
    key, _, value = v.get("context").partition("=")
    if key != key.rstrip():  # Typed as `user = 7`. In `user= 7` the space is the value's own.
        value = value.strip()
    if bool(key := key.strip()) != bool(value):
        raise RefusedError("The context filter needs a key and a value.", "Write it as KEY=VALUE.")
    until = _day(v.get("until"), "To")
    return {
        "agent": v.get("agent") or None,
        "session": v.get("session") or None,
        "entry": v.get("entry").strip() or None,
        "context": {key: value} if key else None,
        "since": _day(v.get("since"), "From"),
        "until": until and until + timedelta(hours=23, minutes=59, seconds=59.999),
    }


def audit(v: Visit) -> Response:
    page = v.paged(partial(v.space.traces.runs, people=True))
    first = {run.id: v.space.traces.events(run.id, limit=1) for run in page.items}
    return v.render("audit", page=page, first=first)


def run(v: Visit) -> Response:
    id = v.subject
    page = v.paged(partial(v.space.traces.events, id))
    used = next((first.get("notebook") for first in v.space.traces.events(id, limit=1)), None)
    summary = v.space.traces.summary(id)
    live = v.space.notebooks.list(summary.agent) if used else []
    notebooks = {one.memory: one.id for one in live if one.id == used}
    return v.render("run", run=summary, page=page, notebooks=notebooks)


def replay(v: Visit) -> Response:
    return v.render("replay", replay=v.space.traces.replay(v.subject))


def undo(v: Visit) -> Response:
    take_back = partial(v.space.store.undo, v.get("run"), actor=v.link.name)
    plan = take_back(dry_run=True)
    details = [
        *plan.warnings,
        f"{count(len(plan.removed), 'entry', 'entries')} that it added will go, and "
        f"{len(plan.restored):,} that it replaced or forgot will return.",
        *[f"Entry {id} is left alone: {why}." for id, why in plan.left.items()][:_MOST_NAMED],
    ]
    for ids, noun, what in (
        (plan.withdrawn, "write", "that later ones cover will be withdrawn"),
        (plan.withdrawn_proposals, "proposal", "will be withdrawn"),
        (plan.reopened_proposals, "proposal", "will wait for review again"),
    ):
        details += [f"{count(len(ids), noun)} {what}."] * bool(ids)
    if len(plan.left) > _MOST_NAMED:
        details.append(f"In all, {len(plan.left):,} are left alone.")
    if ask := v.confirm(f"Undo run {plan.run}?", details, "Undo"):
        return ask
    done = take_back()
    return v.back("unchanged" if not done.changed else "partly" if done.left else "undone")


def _day(written: str, label: str) -> datetime | None:
    try:
        return datetime.fromisoformat(f"{written}T00:00Z") if written else None
    except ValueError:
        raise RefusedError(f"The '{label}' date is not valid.", "Write it as 2031-04-05.") from None
