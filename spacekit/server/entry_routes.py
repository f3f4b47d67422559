"""Entries, for an operator, or one user's own for a service whose token has `--own-entries`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Annotated

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse

from spacekit.admin.access.user_entries import UserEntries, no_such_entry
from spacekit.core.errors import ForbiddenError, RefusedError
from spacekit.core.ids import is_id
from spacekit.runtime.entries.metadata import written_where
from spacekit.server import bodies, replies
from spacekit.server.access import actor_of, router_for, space_of, token_of, while_the_agent_exists
from spacekit.server.bodies import PageQuery
from spacekit.server.problems import json_response
from spacekit.server.replies import page_of

view = router_for("entries", "view", "manage", "service", needs_own_entries=True)
manage = router_for("entries", "manage", "service", needs_own_entries=True)
ROUTERS = view, manage

_EXPORT_TYPES = {"jsonl": "application/jsonl", "markdown": "text/markdown"}


def _own(
    request: Request,
    context: bodies.ContextField | dict[str, str] | None,
    *,
    to_erase: bool = False,
) -> UserEntries | None:
    """None for an operator."""
    if (token := token_of(request)).role:
        return None
    with while_the_agent_exists(request):
        return space_of(request).tokens.own_entries(token.one_user(context, to_erase=to_erase))


@view.get("/v1/entries", response_model=replies.EntriesReply)
def list_entries(request: Request, query: Annotated[bodies.EntriesQuery, Query()]) -> Response:
    """Live entries, newest first."""
    filters = query.given(PageQuery)
    filters["where"] = written_where(query.where)
    if own := _own(request, query.pairs()):
        return page_of("entries", partial(own.entries, **filters), query)
    fetch = partial(space_of(request).store.entries, context=query.pairs(), **filters)
    return page_of("entries", fetch, query)


@view.get("/v1/entries/{id}", response_model=replies.HistoryReply)
def get_entry(
    request: Request, id: str, query: Annotated[bodies.ContextQuery, Query()]
) -> Response:
    """A live entry with its earlier versions, oldest first."""
    own, store = _own(request, query.pairs()), space_of(request).store
    find = own.entries if own else partial(store.entries, context=query.pairs())
    for entry in find(id=id) if is_id(id) else ():
        history = [past.as_dict() for past in (own or store).history(entry.id)]
        return json_response({"entry": entry.as_dict(), "history": history})
    raise no_such_entry()


@manage.patch("/v1/entries/{id}", response_model=replies.RememberReply | replies.EntryReply)
def edit_entry(request: Request, id: str, body: bodies.EditBody) -> Response:
    """Change an entry's text or pin. A service's change is a `remember`, and has its reply."""
    if own := _own(request, body.context):
        request.state.run, result = own.correct(id, body.text, body.pin, body.expected_run)
        return json_response({"run": request.state.run, **result.as_dict()})
    if body.context is not None:
        raise RefusedError("An operator's edit takes no `context`.", "Leave it out.")
    entry = space_of(request).store.edit(id, actor=actor_of(request), **body.given())
    request.state.run = entry.run
    return json_response({"entry": entry.as_dict()})


@manage.post("/v1/erase", response_model=replies.EraseReply)
def erase(request: Request, body: bodies.EraseBody) -> Response:
    """Delete for good all that matches every given filter."""
    actor, dry_run = actor_of(request), bool(body.dry_run)
    if own := _own(request, body.context, to_erase=True):
        if others := body.given().keys() - {"context", "entry", "dry_run"}:
            message = f"A service's token cannot erase by `{min(others)}`."
            raise ForbiddenError(message, "Give only `context`, and perhaps `entry`.")
        # An erasure's warnings are for an operator, and can name what is other callers'.
        counts, warnings = own.erase(body.entry, actor, dry_run), []
    else:
        counts = space_of(request).store.erase(only_instance=True, actor=actor, **body.given())
        warnings = counts.warnings
    return json_response({"counts": dict(counts), "dry_run": dry_run, "warnings": warnings})


@manage.post(
    "/v1/export",
    response_class=StreamingResponse,
    responses={
        200: {"content": {kind: {"schema": {"type": "string"}} for kind in _EXPORT_TYPES.values()}}
    },
)
def export(request: Request, body: bodies.ExportBody | None = None) -> Response:
    """The instance or one person's part of it, as `spacekit store export` writes it."""
    body = body or bodies.ExportBody()
    own, format = _own(request, body.context), body.format or "jsonl"
    # It is written whole first, so that a failure has its status and a slow reader holds no lock.
    file = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
    try:
        if own:
            own.export(file, format)
        else:
            space_of(request).store.export(file, only_instance=True, **body.given())
    except BaseException:
        file.close()
        raise
    headers = {"Cache-Control": "no-store"}
    return StreamingResponse(_chunks(file), headers=headers, media_type=_EXPORT_TYPES[format])


def _chunks(file: IO[str]) -> Iterator[str]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, 64 * 1024), "")
