"""Runs, people's actions, replays and undo."""

from functools import partial
from typing import Any, get_args

from starlette.responses import RedirectResponse, Response

from spacekit.runtime.admin.traces import RunSummary, Status
from spacekit.ui import fields
from spacekit.ui.visit import Attempt, Page, Visit, attempt, status_of

_EVENTS_IN_A_ROW = 3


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
        statuses=get_args(Status),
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
    first = {run.id: traces.quoted(run.id, limit=_EVENTS_IN_A_ROW) for run in actions}
    return v.render("audit", status_of(found.error), found=found, first=first)


def run(v: Visit) -> Response:
    id, traces = v.subject, v.space.traces
    page = v.paged(partial(traces.quoted, id))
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
