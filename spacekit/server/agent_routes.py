"""The routes for an agent's or a service's token. Each call is one run."""

import asyncio
import re
from dataclasses import asdict
from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Query, Request, Response

from spacekit import NotFoundError, RefusedError, Run, SpacekitError
from spacekit.admin.access.rights import OwnSessionsAndNotebooks
from spacekit.core import limits
from spacekit.listener import most_connections
from spacekit.runtime.request import Delivery, checked_cap
from spacekit.server import bodies, replies
from spacekit.server.access import actor_of, router_for, space_of, token_of, while_the_agent_exists
from spacekit.server.bodies import CallerBody, RunBody
from spacekit.server.own_thread import on_own_thread
from spacekit.server.problems import STOPPING, json_response
from spacekit.server.replies import page_of


class LearningModel:
    """The model of `/v1/learn`. Only the operator names it, and no caller learns its address."""

    def __init__(self, name: str | None, base_url: str | None) -> None:
        """Raises now what each call would, as for a missing key."""
        self._name, self.base_url = name, base_url
        self.calls = CapacityLimiter(most_connections())
        """Each has a thread, also after its caller has hung up."""
        if name is not None:
            from spacekit.llm import Asker

            Asker(name, base_url, limits.MODEL_SECONDS)
        elif base_url:
            raise SpacekitError("--base-url names the server of a model.", "Pass --model too.")

    def required_name(self) -> str:
        if self._name is None:
            raise RefusedError(
                "This server has no model, so it cannot learn.",
                "Start it with `spacekit serve --model PROVIDER:NAME`, and with --base-url for a "
                "local model.",
            )
        return self._name


def for_a_caller(failure: str) -> str:
    """Without the model's address and its server's words, which may name the operator's account."""
    return re.sub(
        r"(?s)(The model '.*?') at \S+ ([^:]*): .*", r"\1 \2. The log says more.", failure
    )


router = router_for("agent", "agent", "service")
ROUTERS = (router,)

_NO_FIELDS = RunBody()


def _run(request: Request, body: RunBody, *, prompt: bool = False) -> Run:
    token, space = token_of(request), space_of(request)
    caller = token.caller_with(body.context, body.session, body.notebook, bool(body.review))
    asked = body if isinstance(body, bodies.PromptBody) else bodies.PromptBody()
    delivery = Delivery(cap=checked_cap(asked.max_characters))
    with while_the_agent_exists(request):
        run = space.run_for(caller, body.inputs, delivery, paths=asked.paths, prompt=prompt)
    request.state.run = run.id
    return run


def _own(
    request: Request, query: bodies.ContextQuery, session: str | None
) -> OwnSessionsAndNotebooks:
    with while_the_agent_exists(request):
        return space_of(request).tokens.own_sessions_and_notebooks(
            token_of(request).caller_with(query.pairs(), session)
        )


@router.post("/v1/prompt", response_model=replies.PromptReply)
def prompt(request: Request, body: bodies.PromptBody | None = None) -> Response:
    """The agent's instructions and memory, for the model's system prompt."""
    with _run(request, body or _NO_FIELDS, prompt=True) as run:
        text = run.prompt
    return json_response({"run": run.id, "prompt": text, "events": run.events})


@router.post("/v1/remember", response_model=replies.RememberReply)
def remember(request: Request, body: bodies.RememberBody) -> Response:
    """Keep one fact. It is durable when the reply comes, and a repeat adds nothing."""
    with _run(request, body) as run:
        result = run.remember(**body.given(RunBody))
    return json_response({"run": run.id, **result.as_dict()})


@router.post("/v1/recall", response_model=replies.RecallReply)
def recall(request: Request, body: bodies.RecallBody | None = None) -> Response:
    """Search the seeds and entries that the agent reads."""
    with _run(request, body or _NO_FIELDS) as run:
        hits = run.recall(**(body.given(RunBody) if body else {}))
    found = [hit.as_dict() for hit in hits]
    return json_response({"run": run.id, "hits": found, "warnings": run.warnings})


@router.post("/v1/forget", response_model=replies.ForgetReply)
def forget(request: Request, body: bodies.ForgetBody) -> Response:
    """Move one of the agent's own entries to history, by `id` or by `key`."""
    with _run(request, body) as run:
        entry = run.forget(body.id, body.key)
    return json_response({"run": run.id, "entry": entry.as_dict()})


@router.post("/v1/learn", response_model=replies.LearnReply)
async def learn(request: Request, body: bodies.LearnBody) -> Response:
    """Have the server's model decide what to keep of a conversation. Look at `failures` too."""
    model: LearningModel = request.app.state.learning_model

    def in_a_run() -> Response:
        name = model.required_name()
        with _run(request, body) as run:
            learned = run.learn(body.messages, name, base_url=model.base_url)
        failures = list(map(for_a_caller, learned.failures))
        return json_response({"run": run.id, **learned.as_dict(), "failures": failures})

    try:
        async with model.calls:
            return await asyncio.wrap_future(on_own_thread(in_a_run))
    except asyncio.CancelledError:  # The server is stopping, and its time for requests is up.
        return STOPPING.response()


@router.post("/v1/tools", response_model=replies.ToolsReply)
def tools(request: Request, body: RunBody | None = None) -> Response:
    """The tools to offer to a model."""
    with _run(request, body or _NO_FIELDS) as run:
        return json_response({"run": run.id, "tools": [asdict(tool) for tool in run.tools]})


@router.post("/v1/call", response_model=replies.CallReply)
def call(request: Request, body: bodies.CallBody) -> Response:
    """Serve a model's tool call. A refusal is a reply too, which tells the model what to try."""
    with _run(request, body) as run:
        reply = run.call(body.name, body.arguments)
    return json_response({"run": run.id, "reply": reply, "refused": reply.refused})


@router.get("/v1/sessions", response_model=replies.SessionsReply)
def list_sessions(request: Request, query: Annotated[bodies.CallerPageQuery, Query()]) -> Response:
    """The caller's own sessions, the last used first."""
    return page_of("sessions", _own(request, query, query.session).sessions, query)


@router.get("/v1/sessions/{session:path}/messages", response_model=replies.MessagesReply)
def list_messages(
    request: Request, session: str, query: Annotated[bodies.PageQuery, Query()]
) -> Response:
    """A session's messages, oldest first."""
    own = _own(request, query, session)
    return page_of("messages", own.messages, query, session=own.session().as_dict())


@router.post("/v1/sessions/{session:path}/messages", response_model=replies.RunReply)
def append_messages(request: Request, session: str, body: bodies.MessagesBody) -> Response:
    """Add messages to a session, which is made if it is new: all of them or none."""
    with _run(request, RunBody.model_construct(context=body.context, session=session)) as run:
        if not run.session:
            raise NotFoundError("The path has no session id.", "Put it before /messages.")
        run.session.extend(body.messages)
    return json_response({"run": run.id})


@router.get("/v1/notebooks", response_model=replies.NotebooksReply)
def list_notebooks(request: Request, query: Annotated[bodies.CallerPageQuery, Query()]) -> Response:
    """The caller's own notebooks, newest first."""
    return page_of("notebooks", _own(request, query, query.session).notebooks, query)


@router.post("/v1/notebooks", response_model=replies.NotebookReply)
def create_notebook(request: Request, body: bodies.NotebookBody | None = None) -> Response:
    """Make a notebook. Runs that name it use it in place of the usual entries."""
    body = body or bodies.NotebookBody()
    caller = token_of(request).caller_with(body.context, body.session)
    options = body.given(CallerBody)
    options |= {"session": caller.session, "actor": actor_of(request)}
    with while_the_agent_exists(request):
        made = space_of(request).notebooks.create(caller.agent, caller.context, **options)
    return json_response(made.as_dict())


@router.delete("/v1/notebooks/{id}", response_model=replies.NotebookReply)
def delete_notebook(
    request: Request, id: str, query: Annotated[bodies.CallerQuery, Query()]
) -> Response:
    """Delete one of the caller's own notebooks with its entries, for good."""
    deleted = _own(request, query, query.session).delete_notebook(id, actor_of(request))
    return json_response(deleted.as_dict())
