"""What an operator can see and change, in the instance that the server and the token are for."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Annotated, Any

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from spacekit.runtime.entries.metadata import written_filter
from spacekit.runtime.times import written_time
from spacekit.server import bodies, replies
from spacekit.server.access import router_for, space_of, token_of
from spacekit.server.bodies import PageQuery
from spacekit.server.problems import json_response, without_places
from spacekit.server.replies import page_of

view, manage = ROUTERS = router_for("view", "view", "manage"), router_for("manage", "manage")

_EXPORT_TYPES = {"jsonl": "application/jsonl", "markdown": "text/markdown"}


@view.get("/v1/entries", response_model=replies.EntriesReply)
def list_entries(request: Request, query: Annotated[bodies.EntriesQuery, Query()]) -> Response:
    """Live entries, newest first."""
    filters = query.given(PageQuery) | written_filter(query.where, query.since, query.until)
    fetch = partial(space_of(request).store.entries, context=query.pairs(), **filters)
    return page_of("entries", fetch, query)


@view.get("/v1/runs", response_model=replies.RunsReply)
def list_runs(request: Request, query: Annotated[bodies.RunsQuery, Query()]) -> Response:
    """Runs and people's actions, newest first."""
    filters = query.given(PageQuery)
    filters |= {"since": written_time(query.since), "until": written_time(query.until)}
    fetch = partial(space_of(request).traces.runs, context=query.pairs(), **filters)
    return page_of("runs", fetch, query)


@view.get("/v1/runs/{id}", response_model=replies.ReplayReply)
def replay(request: Request, id: str) -> Response:
    """A run's exact prompt and its events."""
    space = space_of(request)
    past = space.traces.replay(id)
    for event in past.events:
        if isinstance(reason := event.get("reason"), str):
            event["reason"] = without_places(space, reason)
    return json_response(past.as_dict())


@view.get("/v1/proposals", response_model=replies.ProposalsReply)
def list_proposals(request: Request, query: Annotated[bodies.ProposalsQuery, Query()]) -> Response:
    """The writes that wait for a person, oldest first."""
    fetch = partial(
        space_of(request).review.pending, context=query.pairs(), **query.given(PageQuery)
    )
    return page_of("proposals", fetch, query)


@view.get("/v1/stats", response_model=replies.StatsReply)
def stats(request: Request, query: Annotated[bodies.StatsQuery, Query()]) -> Response:
    """The figures of `spacekit store stats`."""
    return json_response(space_of(request).store.stats(since=written_time(query.since)).as_dict())


def _options(request: Request, body: bodies.Body | None) -> dict[str, Any]:
    return (body.given() if body else {}) | {"actor": token_of(request).actor}


@manage.patch("/v1/entries/{id}", response_model=replies.EntryReply)
def edit_entry(request: Request, id: str, body: bodies.EditBody) -> Response:
    """Change an entry's text or pin."""
    entry = space_of(request).store.edit(id, **_options(request, body))
    return json_response({"entry": entry.as_dict()})


@manage.delete("/v1/entries/{id}", response_model=replies.EntryReply)
def forget_entry(request: Request, id: str) -> Response:
    """Move an entry to history. Undoing this action brings it back."""
    entry = space_of(request).store.forget(id, **_options(request, None))
    return json_response({"entry": entry.as_dict()})


@manage.post("/v1/proposals/{id}/approve", response_model=replies.DecisionReply)
def approve(request: Request, id: str, body: bodies.ApproveBody | None = None) -> Response:
    """Make a proposed change."""
    return json_response(space_of(request).review.approve(id, **_options(request, body)).as_dict())


@manage.post("/v1/proposals/{id}/reject", response_model=replies.DecisionReply)
def reject(request: Request, id: str, body: bodies.RejectBody | None = None) -> Response:
    """Turn a proposal down."""
    return json_response(space_of(request).review.reject(id, **_options(request, body)).as_dict())


@manage.post("/v1/runs/{id}/undo", response_model=replies.UndoReply)
def undo(request: Request, id: str, body: bodies.UndoBody | None = None) -> Response:
    """Take back all that one run wrote or proposed."""
    return json_response(space_of(request).store.undo(id, **_options(request, body)).as_dict())


@manage.post("/v1/erase", response_model=replies.EraseReply)
def erase(request: Request, body: bodies.EraseBody) -> Response:
    """Delete for good all that matches every given filter."""
    counts = space_of(request).store.erase(only_instance=True, **_options(request, body))
    return json_response(
        {"counts": counts, "dry_run": bool(body.dry_run), "warnings": counts.warnings}
    )


@manage.post(
    "/v1/export",
    response_class=StreamingResponse,
    responses={
        200: {"content": {kind: {"schema": {"type": "string"}} for kind in _EXPORT_TYPES.values()}}
    },
)
def export(request: Request, body: bodies.ExportBody | None = None) -> Response:
    """The instance or one person's part of it, as `spacekit store export` writes it."""
    options = body.given() if body else {}
    # It is written whole first, so that a failure has its status and a slow reader holds no lock.
    file = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
    try:
        space_of(request).store.export(file, only_instance=True, **options)
    except BaseException:
        file.close()
        raise
    kind = _EXPORT_TYPES[options.get("format", "jsonl")]
    return StreamingResponse(_chunks(file), headers={"Cache-Control": "no-store"}, media_type=kind)


def _chunks(file: IO[str]) -> Iterator[str]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, 64 * 1024), "")
