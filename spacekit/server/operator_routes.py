"""What an operator can see and change, in the instance that the server and the token are for."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request, Response

from spacekit.server import bodies, replies
from spacekit.server.access import actor_of, router_for, space_of
from spacekit.server.bodies import PageQuery
from spacekit.server.problems import json_response, without_places
from spacekit.server.replies import page_of

view, manage = ROUTERS = router_for("view", "view", "manage"), router_for("manage", "manage")


@view.get("/v1/runs", response_model=replies.RunsReply)
def list_runs(request: Request, query: Annotated[bodies.RunsQuery, Query()]) -> Response:
    """Runs and people's actions, newest first."""
    filters = query.given(PageQuery)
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
    return json_response(space_of(request).store.stats(since=query.since).as_dict())


def _options(request: Request, body: bodies.Body | None) -> dict[str, Any]:
    return (body.given() if body else {}) | {"actor": actor_of(request)}


def _done(request: Request, decision: dict[str, Any]) -> Response:
    request.state.run = decision["run"]
    return json_response(decision)


@manage.delete("/v1/entries/{id}", response_model=replies.EntryReply)
def forget_entry(request: Request, id: str) -> Response:
    """Move an entry to history. Undoing this action brings it back."""
    entry = space_of(request).store.forget(id, **_options(request, None))
    return json_response({"entry": entry.as_dict()})


@manage.post("/v1/proposals/{id}/approve", response_model=replies.DecisionReply)
def approve(request: Request, id: str, body: bodies.ApproveBody | None = None) -> Response:
    """Make a proposed change."""
    return _done(request, space_of(request).review.approve(id, **_options(request, body)).as_dict())


@manage.post("/v1/proposals/{id}/reject", response_model=replies.DecisionReply)
def reject(request: Request, id: str, body: bodies.RejectBody | None = None) -> Response:
    """Turn a proposal down."""
    return _done(request, space_of(request).review.reject(id, **_options(request, body)).as_dict())


@manage.post("/v1/runs/{id}/undo", response_model=replies.UndoReply)
def undo(request: Request, id: str, body: bodies.UndoBody | None = None) -> Response:
    """Take back all that one run wrote or proposed."""
    return json_response(space_of(request).store.undo(id, **_options(request, body)).as_dict())
