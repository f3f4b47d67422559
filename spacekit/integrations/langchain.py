"""Middleware that gives a LangChain agent its memory.

Middleware is not told when an invocation stops, and cannot add a callback to its own graph. So
importing this registers two handlers for the whole process, which report every stop.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Annotated, Any, NotRequired, Self, cast
from uuid import UUID

from spacekit import Reply, Run, Space, SpacekitError
from spacekit.core.errors import StoreError, needs_extra
from spacekit.integrations.run_starter import Flag, OptionalId, RunStarter, Values
from spacekit.runtime.runs.async_run import in_thread, to_the_end
from spacekit.runtime.tracing.recorder import Listener

with needs_extra("langchain", "The LangChain middleware"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
    from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
    from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.outputs import ChatGeneration, LLMResult
    from langchain_core.tools import BaseTool, ToolException
    from langchain_core.tracers.context import register_configure_hook
    from langgraph.channels import UntrackedValue
    from langgraph.config import get_config
    from langgraph.errors import GraphBubbleUp
    from langgraph.runtime import Runtime
    from langgraph.types import Command


__all__ = ["SpaceMiddleware"]

_ToolAnswer = ToolMessage | Command[Any]

_LOST_PROMPT = (
    "The model did not get the agent's prompt and memory as they were read: later middleware "
    "replaced or rewrote the system message. Put SpaceMiddleware after that middleware."
)

_watching: ContextVar["_ModelCalls | None"] = ContextVar("spacekit_model_calls", default=None)
register_configure_hook(_watching, inheritable=False)
_pending: ContextVar[list[Callable[[], None]] | None] = ContextVar("spacekit_pending", default=None)
"""Listeners that must not block the event loop. `_ThreadCaller` hears next, and calls them."""


class _ModelCalls(BaseCallbackHandler):
    """Notes what each model in its `with` block is really sent, after all later middleware.

    Middleware may call models for its own ends. The agent's call is the one whose answer is used.
    """

    run_inline = True

    def __init__(self) -> None:
        self._sent_in_call: dict[UUID, list[BaseMessage]] = {}
        self._sent_for_answer: dict[str, list[BaseMessage]] = {}

    def __enter__(self) -> Self:
        self._token = _watching.set(self)
        return self

    def __exit__(self, *details: object) -> None:
        _watching.reset(self._token)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **call: Any
    ) -> None:
        self._sent_in_call[call["run_id"]] = messages[0]

    def on_llm_end(self, response: LLMResult, **call: Any) -> None:
        sent = self._sent_in_call.pop(call["run_id"], None)
        for answer in response.generations[0] if response.generations else ():
            if sent and isinstance(answer, ChatGeneration) and answer.message.id:
                self._sent_for_answer[answer.message.id] = sent

    def answered_without(self, text: str, answers: Sequence[BaseMessage]) -> bool:
        """Whether a model gave one of `answers` without having been sent `text`."""
        calls = (self._sent_for_answer.get(answer.id or "") for answer in answers)
        return any(sent and not _contains(sent, text) for sent in calls)


def _contains(messages: list[BaseMessage], text: str) -> bool:
    """White space does not count, since middleware that wraps a text may trim or indent it."""
    wanted = "".join(text.split())
    return any(wanted in "".join(message.text.split()) for message in messages)


class _ChainsOnly(BaseCallbackHandler):
    run_inline = True  # Or each step of every async chain would cost a task and a worker thread.
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_custom_event = True


class _GraphTracker(_ChainsOnly):
    """Notes the graph of each chain, since code in a node is told only its chain."""

    def __init__(self) -> None:
        self.graph_of: dict[UUID | None, UUID] = {}
        self.members: dict[UUID, list[UUID]] = {}
        self.listeners: dict[UUID, set[Callable[[BaseException], None]]] = {}
        self.has_seen_a_node = False

    def on_chain_start(self, serialized: Any, inputs: Any, **chain: Any) -> None:
        is_node = any(str(tag).startswith("graph:step:") for tag in chain["tags"] or ())
        parent = chain["parent_run_id"]
        if graph := parent if is_node else self.graph_of.get(parent):
            self.has_seen_a_node = True
            self.graph_of[chain["run_id"]] = graph
            self.members.setdefault(graph, []).append(chain["run_id"])

    def on_chain_end(self, outputs: Any, **chain: Any) -> None:
        # A graph that returns without having completed was interrupted.
        self.on_chain_error(asyncio.CancelledError(), **chain)

    def on_chain_error(self, error: BaseException, **chain: Any) -> None:
        # Chains are dropped with their graph: one that is cancelled as it starts reports no end.
        for member in self.members.pop(chain["run_id"], ()):
            self.graph_of.pop(member, None)
        for listener in self.listeners.pop(chain["run_id"], ()):
            if _on_event_loop():
                _pending.set([*(_pending.get() or ()), partial(listener, error)])
            else:
                listener(error)


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class _ThreadCaller(_ChainsOnly):
    @property
    def ignore_chain(self) -> bool:
        return not _pending.get()

    async def on_chain_end(self, outputs: Any, **chain: Any) -> None:
        while pending := _pending.get():
            await to_the_end(pending.pop())

    async def on_chain_error(self, error: BaseException, **chain: Any) -> None:
        await self.on_chain_end(None)


_graphs = _GraphTracker()
for _handler in (_graphs, _ThreadCaller()):
    register_configure_hook(ContextVar("spacekit", default=_handler), inheritable=True)


def _when_stopped(listener: Callable[[BaseException], None]) -> None:
    """Call `listener`, off the event loop, when the graph of the current node stops."""
    if not _graphs.has_seen_a_node:  # LangGraph does not document the tag that marks one.
        raise SpacekitError(
            "This version of LangGraph does not tag its nodes `graph:step:`.",
            "Install a version that spacekit's 'langchain' extra allows.",
        )
    chain = cast(BaseCallbackManager, get_config()["callbacks"]).parent_run_id
    if graph := _graphs.graph_of.get(chain):  # A cancelled node may outlive its graph.
        _graphs.listeners.setdefault(graph, set()).add(listener)


class _RunSlot(dict[str, Any]):
    """Holds the run of one invocation. To code that serialises the state, it is an empty dict."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # Tool calls run side by side, and one may end the run.
        self._run: Run | None = None
        self._stopped = False
        self._failures: dict[str, SpacekitError] = {}  # By what was tried, until a retry succeeds.

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()

    def open(self, start: Callable[[], Run]) -> Run:
        with self._lock:
            if self._stopped:  # A cancelled call's thread may get here late.
                raise asyncio.CancelledError
            if self._run is None:
                with self._noting_failure("start", StoreError):
                    self._run = start()
            return self._run

    def call(self, start: Callable[[], Run], name: str, arguments: Mapping[str, object]) -> Reply:
        with self._lock:
            run = self.open(start)
            with self._noting_failure(f"{name} {arguments}", SpacekitError):
                return run.call(name, arguments)

    def raise_hidden_failure(self) -> None:
        """Other middleware may have turned a failure into a message, and gone on."""
        with self._lock:
            if self._failures:
                raise next(iter(self._failures.values()))

    def check_prompt(self, calls: _ModelCalls, response: ModelResponse[Any]) -> None:
        with self._lock:
            if self._run and calls.answered_without(self._run.prompt, response.result):
                self._run.report_lost_prompt(_LOST_PROMPT)

    def finish(self, error: BaseException | None = None) -> None:
        if isinstance(error, GraphBubbleUp):  # An interrupt or a handover is no failure.
            error = asyncio.CancelledError()
        with self._lock:
            run, self._run = self._run, None
            self._stopped = error is not None
            if run:
                run.__exit__(None, error, None)

    @contextmanager
    def _noting_failure(self, attempt: str, kind: type[SpacekitError]) -> Iterator[None]:
        self._failures.pop(attempt, None)
        try:
            yield
        except kind as error:
            self._failures[attempt] = error
            raise


class _RunSlotChannel(UntrackedValue[Any]):
    """Gives each invocation a new slot, a resumed one too, and keeps it out of checkpoints."""

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = super().from_checkpoint(checkpoint)
        channel.value = _RunSlot()
        return channel

    def update(self, values: Sequence[Any]) -> bool:
        return False


class _AgentState(AgentState[Any]):
    spacekit: NotRequired[Annotated[Any, _RunSlotChannel, PrivateStateAttr]]


class _RunTool(BaseTool):
    serve: Callable[[Mapping[str, object]], Reply]

    # `self` is positional here, since a model may name an argument `self`.
    async def _arun(self, /, **arguments: object) -> str:
        return await in_thread(partial(self._run, **arguments))

    def _run(self, /, **arguments: object) -> str:
        reply = self.serve(arguments)
        if reply.refused:
            raise ToolException(str(reply))
        return str(reply)


class SpaceMiddleware(AgentMiddleware[Any, Any, Any]):
    """Adds the prompt and tools of `agent`. Each invocation is one run.

    `context`, `inputs`, `session`, `notebook` and `review` are those of `Space.run`. Each is a
    fixed value, or a function of what was passed as `invoke(..., context=...)`.
    """

    state_schema = _AgentState

    def __init__(
        self,
        space: Space,
        agent: str,
        *,
        context: Values[Any] = None,
        inputs: Values[Any] = None,
        session: OptionalId[Any] = None,
        notebook: OptionalId[Any] = None,
        on_event: Listener | None = None,
        review: Flag[Any] = False,
    ) -> None:
        self._starter = RunStarter(
            space, agent, context, inputs, session, notebook, on_event, review
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        _when_stopped(_slot(request.state).finish)
        request = self._with_memory(request)
        with _ModelCalls() as calls:
            response = handler(request)
        _slot(request.state).check_prompt(calls, response)
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        _when_stopped(_slot(request.state).finish)
        request = await in_thread(self._with_memory, request)
        with _ModelCalls() as calls:
            response = await handler(request)
        await in_thread(_slot(request.state).check_prompt, calls, response)
        return response

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolAnswer]
    ) -> _ToolAnswer:
        _when_stopped(_slot(request.state).finish)
        return handler(self._with_tool(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolAnswer]]
    ) -> _ToolAnswer:
        _when_stopped(_slot(request.state).finish)
        return await handler(await in_thread(self._with_tool, request))

    def after_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        _slot(state).raise_hidden_failure()
        _slot(state).finish()

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        await in_thread(self.after_agent, state, runtime)

    def _with_memory(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        run, tools = self._open(request.state, request.runtime.context)
        _slot(request.state).raise_hidden_failure()
        for own in request.tools:
            if isinstance(own, BaseTool) and own.name in tools:
                raise SpacekitError(
                    f"Both your agent and '{run.agent.name}' have a tool called '{own.name}'.",
                    "Rename yours, or leave it out of `memory.tools` in the agent's file.",
                )
        return request.override(
            system_message=_with_prompt(request.system_message, run.prompt),
            tools=[*request.tools, *tools.values()],
        )

    def _with_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        if request.tool is not None:
            return request
        _, tools = self._open(request.state, request.runtime.context)
        tool = tools.get(request.tool_call["name"])
        return request.override(tool=tool) if tool else request

    def _open(self, state: Any, data: object) -> tuple[Run, dict[str, BaseTool]]:
        """The invocation's run, started on first use since resuming skips `before_agent`."""
        said = (m.text for m in reversed(state["messages"]) if isinstance(m, HumanMessage))
        slot, start = _slot(state), partial(self._starter.run, data, next(said, None))
        run = slot.open(start)
        return run, {
            tool.name: _RunTool(
                name=tool.name,
                description=tool.description,
                args_schema=tool.schema,
                handle_tool_error=True,
                serve=partial(slot.call, start, tool.name),
            )
            for tool in run.tools
        }


def _slot(state: Any) -> _RunSlot:
    slot: _RunSlot = state["spacekit"]
    return slot


def _with_prompt(own: SystemMessage | None, prompt: str) -> SystemMessage:
    """The caller's instructions come first: they change less often than memory does."""
    if own is None or not own.content:
        return SystemMessage(prompt)
    if isinstance(own.content, str):
        return own.model_copy(update={"content": f"{own.content}\n\n{prompt}"})
    return own.model_copy(update={"content": [*own.content, {"type": "text", "text": prompt}]})
