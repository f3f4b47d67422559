"""Runs, people's actions, replays and undo."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any

from starlette.responses import Response

from spacekit.errors import RefusedError
from spacekit.text import count
from spacekit.ui.visit import Visit

_MOST_NAMED = 20


def runs(v: Visit) -> Response:
    key, _, value = v.get("context").partition("=")
    if key and not value:
        raise RefusedError("The context filter has no value.", "Write it as KEY=VALUE.")
    until = _day(v.get("until"))
    filters: dict[str, Any] = {name: v.get(name) or None for name in ("agent", "session", "entry")}
    filters |= {"context": {key: value} if key else None, "since": _day(v.get("since"))}
    filters["until"] = until and until + timedelta(hours=23, minutes=59, seconds=59.999)
    page = v.paged(partial(v.space.traces.runs, people=False, **filters))
    return v.render("runs", page=page, agents=list(v.space.canvas().agent_files))


def audit(v: Visit) -> Response:
    page = v.paged(partial(v.space.traces.runs, people=True))
    first = {run.id: v.space.traces.events(run.id, limit=1) for run in page.items}
    return v.render("audit", page=page, first=first)


def run(v: Visit) -> Response:
    id = v.subject
    page = v.paged(partial(v.space.traces.events, id))
    return v.render("run", run=v.space.traces.summary(id), page=page)


def replay(v: Visit) -> Response:
    return v.render("replay", replay=v.space.traces.replay(v.subject))


def undo(v: Visit) -> Response:
    take_back = partial(v.space.store.undo, v.get("run"), actor=v.link.name)
    plan = take_back(dry_run=True)
    details = [
        f"{count(len(plan.removed), 'entry', 'entries')} that it added will go, and "
        f"{len(plan.restored):,} that it replaced or forgot will return.",
        *[f"Entry {id} is left alone: {why}." for id, why in plan.left.items()][:_MOST_NAMED],
        *[f"In all, {len(plan.left):,} are left alone."] * (len(plan.left) > _MOST_NAMED),
    ]
    if ask := v.confirm(f"Undo run {plan.run}?", details, "Undo"):
        return ask
    done = take_back()
    return v.back("undone" if done.removed or done.restored else "unchanged")


def _day(written: str) -> datetime | None:
    try:
        return datetime.fromisoformat(f"{written}T00:00Z") if written else None
    except ValueError:
        raise RefusedError("A date is not valid.", "Write it as 2031-04-05.") from None
