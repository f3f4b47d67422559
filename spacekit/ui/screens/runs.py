"""Runs, people's actions, replays and undo."""

from collections.abc import Iterator
from functools import partial
from typing import Any, get_args

from starlette.responses import RedirectResponse, Response

from spacekit.admin.entries.undo import Undone
from spacekit.admin.reports.traces import RunStatus, RunSummary
from spacekit.core.text import count
from spacekit.ui import fields
from spacekit.ui.visit import Attempt, Page, Visit, attempt, status_of
from spacekit.ui.wording import quoted

_EVENTS_IN_A_ROW = 3
_MOST_NAMED = 20


def runs(v: Visit) -> Response:
    traces = v.space.traces

    def matches() -> Page[RunSummary]:
        filters: dict[str, Any] = _filters(v) | {"status": v.get("status") or None}
        return v.paged(partial(traces.runs, **filters))

    if id := fields.an_id(v.get("run")):
        if not (error := attempt(partial(traces.summary, id)).error):
            return RedirectResponse(v.url(f"/runs/{id}"), 303)
        found = Attempt[Page[RunSummary]](error=error)
    else:
        found = attempt(matches)
    return v.render(
        "runs",
        status_of(found.error),  # An error is shown beside the filters, so that it can be mended.
        found=found,
        agents=dict.fromkeys(filter(None, [*v.canvas.agent_files, v.get("agent")])),
        statuses=get_args(RunStatus),
        totals=v.part("totals", lambda: traces.totals(**_filters(v))),
    )


def _filters(v: Visit) -> dict[str, Any]:
    entry = fields.an_id(v.get("entry")) or None
    return {
        "agent": v.get("agent") or None,
        "session": v.typed("session") or None,
        "entry": entry,
        "context": v.context_filter(),
        "people": None if entry else False,  # People's changes are part of an entry's story.
        **fields.period(v.get("since"), v.get("until")),
    }


def audit(v: Visit) -> Response:
    traces = v.space.traces

    def matches() -> Page[RunSummary]:
        filters: dict[str, Any] = fields.period(v.get("since"), v.get("until"))
        actor = v.typed("actor") and fields.as_known(v.typed("actor"), traces.actors())
        filters |= {"actor": actor, "event": v.get("kind") or None}
        return v.paged(partial(traces.runs, people=True, **filters))

    found = attempt(matches)
    actions = found.value.items if found.value else []
    first = {run.id: traces.events_with_texts(run.id, limit=_EVENTS_IN_A_ROW) for run in actions}
    return v.render("audit", status_of(found.error), found=found, first=first)


def run(v: Visit) -> Response:
    id, traces = v.subject, v.space.traces
    page = v.paged(partial(traces.events_with_texts, id))
    used = next((first.get("notebook") for first in traces.events(id, limit=1)), None)
    notebook = attempt(partial(v.space.notebooks.get, used)).value if used else None
    summary, undo = traces.summary(id), partial(v.space.store.undo, id, dry_run=True)
    plan = attempt(undo).value if summary.wrote and v.may_change else None
    return v.render(
        "run",
        run=summary,
        page=page,
        notebook=notebook,
        has_prompt=traces.has_prompt(id),
        can_undo=plan and plan.changed,
    )


def replay(v: Visit) -> Response:
    return v.render("replay", replay=v.space.traces.replay(v.subject))


def undo(v: Visit) -> Response:
    """Undo a run, and say before and after what that comes to."""
    take_back = partial(v.space.store.undo, v.get("run"), actor=v.link.name)
    if (done := take_back(dry_run=True)).changed:
        details = [*done.warnings, *_effects(v, done, is_planned=True)]
        v.confirm(f"Undo run {done.run}?", details, "Undo", unsaid=done)
        done = take_back()
    headline = "Undone." if done.changed else "Nothing was changed: there is nothing left to undo."
    writers = list(dict.fromkeys(done.repeated.values()))[:_MOST_NAMED]
    return v.back(
        "\n".join([headline, *_effects(v, done, is_planned=False)]),
        done.warnings,
        links={f"Open run {run}": v.url(f"/runs/{run}") for run in writers},
        is_whole=done.changed and not (done.left or done.repeated),
    )


def _effects(v: Visit, undone: Undone, is_planned: bool) -> Iterator[str]:
    restored = [id for id in undone.restored if id not in undone.repeated]
    entries, proposals = ("entry", "entries"), ("proposal", "proposals")
    for ids, nouns, planned, done in (
        (undone.removed, entries, "that it added will go", "that it added went"),
        (restored, entries, "that it changed or forgot will return", "came back as before"),
        (undone.withdrawn, entries, "will lose the run's earlier write", "lost the run's write"),
        (undone.withdrawn_proposals, proposals, "will be withdrawn", "left the review"),
        (undone.reopened_proposals, proposals, "will wait for review again", "went back to review"),
    ):
        if ids:
            yield f"{count(len(ids), *nouns)} {planned if is_planned else done}."
    reasons = {
        id: f"the run only repeated it, and run {by} wrote it" for id, by in undone.repeated.items()
    }
    staying = list((reasons | undone.left).items())
    for id, why in staying[:_MOST_NAMED]:
        live = v.space.store.entries(id=id)
        yield (
            f"The fact {quoted(live[0].text)} stays: {why}."
            if live
            else f"Entry {id} is left alone: {why}."
        )
    if len(staying) > _MOST_NAMED:
        yield f"In all, {len(staying):,} are left as they are."
