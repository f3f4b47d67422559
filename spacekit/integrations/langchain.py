"""Middleware that gives a LangChain agent its memory."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, NotRequired, Self

from spacekit import Reply, Run, Space, SpacekitError, Tool
from spacekit.errors import StoreError, needs_extra
from spacekit.integrations.run_starter import Flag, Id, RunStarter, Values
from spacekit.runtime.runs.workers import in_thread
from spacekit.runtime.tracing.recorder import Listener

with needs_extra("langchain", "The LangChain middleware"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
    from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.channels import UntrackedValue
    from langgraph.errors import GraphBubbleUp
    from langgraph.runtime import Runtime
    from langgraph.types import Command

    from spacekit.integrations.langchain_model_calls import ModelCalls
    from spacekit.integrations.langchain_stop_hook import when_stopped

__all__ = ["SpaceMiddleware"]

_Answer = ToolMessage | Command[Any]

_LOST_PROMPT = (
    "The model did not get the agent's prompt and memory as they were read: later middleware "
    "replaced or rewrote the system message. Put SpaceMiddleware after that middleware."
)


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

    def check_prompt(self, calls: ModelCalls, response: ModelResponse[Any]) -> None:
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


class _State(AgentState[Any]):
    spacekit: NotRequired[Annotated[Any, _RunSlotChannel, PrivateStateAttr]]


class _MemoryTool(BaseTool):
    serve: Callable[[Mapping[str, object]], Reply]

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        # Pass one dict: as keywords, an argument that a model named `self` would end the run.
        return (tool_input,), {}

    def _run(self, arguments: Mapping[str, object]) -> str:
        reply = self.serve(arguments)
        if reply.refused:
            raise ToolException(str(reply))
        return str(reply)


class SpaceMiddleware(AgentMiddleware[Any, Any, Any]):
    """Adds the prompt and tools of `agent`. Each invocation is one run.

    `context`, `inputs`, `session`, `notebook` and `review` are those of `Space.run`. Each is a
    fixed value, or a function of what was passed as `invoke(..., context=...)`.
    """

    state_schema = _State

    def __init__(
        self,
        space: Space,
        agent: str,
        *,
        context: Values[Any] = None,
        inputs: Values[Any] = None,
        session: Id[Any] = None,
        notebook: Id[Any] = None,
        on_event: Listener | None = None,
        review: Flag[Any] = False,
    ) -> None:
        self._starter = RunStarter(
            space, agent, context, inputs, session, notebook, on_event, review
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        when_stopped(_slot(request.state).finish)
        request = self._with_memory(request)
        with ModelCalls() as calls:
            response = handler(request)
        _slot(request.state).check_prompt(calls, response)
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        when_stopped(_slot(request.state).finish)
        request = await in_thread(self._with_memory, request)
        with ModelCalls() as calls:
            response = await handler(request)
        await in_thread(_slot(request.state).check_prompt, calls, response)
        return response

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Answer]
    ) -> _Answer:
        when_stopped(_slot(request.state).finish)
        return handler(self._with_tool(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Answer]]
    ) -> _Answer:
        when_stopped(_slot(request.state).finish)
        return await handler(await in_thread(self._with_tool, request))

    def after_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        _slot(state).raise_hidden_failure()
        _slot(state).finish()

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        await in_thread(_slot(state).raise_hidden_failure)
        await in_thread(_slot(state).finish)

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
            tool.name: _tool(tool, partial(slot.call, start, tool.name)) for tool in run.tools
        }


def _slot(state: Any) -> _RunSlot:
    slot: _RunSlot = state["spacekit"]
    return slot


def _tool(tool: Tool, serve: Callable[[Mapping[str, object]], Reply]) -> BaseTool:
    return _MemoryTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.schema,
        handle_tool_error=True,
        serve=serve,
    )


def _with_prompt(own: SystemMessage | None, prompt: str) -> SystemMessage:
    """The caller's instructions come first: they change less often than memory does."""
    if own is None or not own.content:
        return SystemMessage(prompt)
    if isinstance(own.content, str):
        return own.model_copy(update={"content": f"{own.content}\n\n{prompt}"})
    return own.model_copy(update={"content": [*own.content, {"type": "text", "text": prompt}]})
