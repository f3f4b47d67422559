"""Instructions and tools that give an agent of the OpenAI Agents SDK its memory."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from spacekit import AsyncRun, Space, SpacekitError
from spacekit.core.errors import StoreError, needs_extra
from spacekit.integrations.run_starter import Flag, OptionalId, RunStarter, Values
from spacekit.runtime.runs.async_run import to_the_end
from spacekit.runtime.tracing.recorder import Listener

with needs_extra("openai-agents", "The adapter for the OpenAI Agents SDK"):
    from agents import (
        Agent,
        FunctionTool,
        InputGuardrailTripwireTriggered,
        RunContextWrapper,
        UserError,
    )

try:
    from agents.run_internal.guardrails import _input_guardrail_tool_gate, _InputGuardrailToolGate

    _ = _InputGuardrailToolGate.rejection, _InputGuardrailToolGate.task
except (ImportError, AttributeError) as error:
    raise SpacekitError(
        f"This version of openai-agents does not show what its input guardrails decide: {error}.",
        "Install a version that spacekit's 'openai-agents' extra allows.",
    ) from error


__all__ = ["MemoryRuns", "with_memory"]

D = TypeVar("D")


@dataclass(frozen=True)
class _Guardrails:
    """The input guardrails of the request in which this is made.

    They run beside the agent's first turn, and no public hook tells a tool of them: they may
    belong to another agent, or to the RunConfig. So a private part of the SDK is read here.
    """

    _gate: _InputGuardrailToolGate | None = field(default_factory=_input_guardrail_tool_gate.get)

    async def passed(self) -> bool:
        """Wait until all have passed, or one has not. Callers go on in the order they came."""
        if self._gate and self._gate.task:
            await asyncio.wait([self._gate.task])
        return self.error() is None

    def error(self) -> BaseException | None:
        """Why they have not passed: one tripped or raised, or they did not finish."""
        if self._gate is None:
            return None
        if self._gate.rejection:
            return InputGuardrailTripwireTriggered(self._gate.rejection)
        if (task := self._gate.task) is None:
            return None
        if not task.done() or task.cancelled():
            return asyncio.CancelledError()
        return task.exception()


@dataclass
class _AgentPart:
    """One agent's part in one run of the SDK."""

    owners: object
    """What its key was made from, kept so that no other object can get the same id."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    run: AsyncRun | None = None
    guardrails: list[_Guardrails] = field(default_factory=list)
    """Those of each use of the run: an agent that is a tool is checked anew at each call."""
    failure: SpacekitError | None = None
    """Kept for the block to raise, since the SDK swallows the errors of an agent that is a tool."""

    def ending(self, error: BaseException | None) -> Callable[[], None]:
        """A job that finishes the run. `error` is what left the block."""
        if self.run is None:
            return lambda: None
        if error := error or self.failure:
            return partial(self.run.sync.__exit__, None, error, None)
        blocked = next(filter(None, (each.error() for each in self.guardrails)), None)
        return partial(self.run.sync.close, blocked)


@dataclass
class _BlockState:
    """What one `MemoryRuns` holds. The keys identify runs of the SDK."""

    is_open: bool = False
    parts: dict[tuple[int, ...], _AgentPart] = field(default_factory=dict)


_current_block: ContextVar[_BlockState | None] = ContextVar("spacekit_memory_runs", default=None)


def with_memory(
    base: Agent[D],
    space: Space,
    agent: str,
    *,
    context: Values[D] = None,
    inputs: Values[D] = None,
    session: OptionalId[D] = None,
    notebook: OptionalId[D] = None,
    on_event: Listener | None = None,
    review: Flag[D] = False,
) -> Agent[D]:
    """A copy of `base` that also has the prompt and tools of `agent`. Run it in `MemoryRuns()`.

    `context`, `inputs`, `session`, `notebook` and `review` are those of `Space.run`. Each is a
    fixed value, or a function of what was passed as `Runner.run(..., context=...)`.
    """
    starter = RunStarter(space, agent, context, inputs, session, notebook, on_event, review)

    async def instructions(wrapper: RunContextWrapper[D], running: Agent[D]) -> str:
        async with _run_of(starter, wrapper) as run:
            prompt = run.prompt
        own = await running.clone(instructions=base.instructions).get_system_prompt(wrapper)
        return f"{own}\n\n{prompt}" if own else prompt

    async def call(name: str, wrapper: RunContextWrapper[D], arguments: str) -> str:
        if not await _Guardrails().passed():
            return "Refused: The request was blocked."  # The SDK raises the reason itself.
        async with _run_of(starter, wrapper) as run:
            return str(await run.call(name, arguments))

    tools = list(base.tools)
    for tool in space.tools(agent):
        if any(own.name == tool.name for own in base.tools):
            raise SpacekitError(
                f"Both your agent and '{agent}' have a tool called '{tool.name}'.",
                "Rename yours, or leave it out of `memory.tools` in the agent's file.",
            )
        # A strict schema would make the model fill in every optional argument.
        serve = partial(call, tool.name)
        tools.append(
            FunctionTool(tool.name, tool.description, tool.schema, serve, strict_json_schema=False)
        )
    return base.clone(instructions=instructions, tools=tools)


class MemoryRuns:
    """A `with` or `async with` block that finishes the runs which were started inside it.

    The SDK has no hook for a run that fails, is cancelled or pauses, so the block stands in.
    """

    def __init__(self) -> None:
        self._block = _BlockState()

    def __enter__(self) -> None:
        if self._block.is_open:
            raise SpacekitError("This MemoryRuns is in use.", "Make a new one for each block.")
        self._block.is_open, self._token = True, _current_block.set(self._block)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        cause, parts = _unwrapped(error), self._leave()
        with ExitStack() as stack:
            for part in parts:
                stack.callback(part.ending(cause))
        _raise_hidden_failure(error, parts)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        cause, parts = _unwrapped(error), self._leave()
        async with AsyncExitStack() as stack:
            for part in parts:
                stack.push_async_callback(to_the_end, part.ending(cause))
        _raise_hidden_failure(error, parts)

    def _leave(self) -> list[_AgentPart]:
        parts = list(self._block.parts.values())
        self._block.is_open, self._block.parts = False, {}
        _current_block.reset(self._token)
        return parts


@asynccontextmanager
async def _run_of(starter: RunStarter[D], wrapper: RunContextWrapper[D]) -> AsyncIterator[AsyncRun]:
    """Lend the run to one call at a time, so a correction lands after the write it corrects."""
    block = _current_block.get()
    if block is None or not block.is_open:
        raise _outside(starter)
    # Tools get a copy of the wrapper. What it shares with the original names the SDK's run.
    owners = (starter, wrapper.usage, wrapper.context)
    part = block.parts.setdefault(tuple(map(id, owners)), _AgentPart(owners))
    part.guardrails.append(_Guardrails())
    async with part.lock:
        try:
            if part.run is None:
                run = await starter.arun(wrapper.context, _latest_message(wrapper.turn_input))
                if not block.is_open:
                    await run.close(asyncio.CancelledError())
                    raise _outside(starter)
                part.run = run
            yield part.run
        except SpacekitError as error:
            if part.run or isinstance(error, StoreError):  # Not a bad context, for example.
                part.failure = part.failure or error
            raise


def _outside(starter: RunStarter[D]) -> SpacekitError:
    return SpacekitError(
        f"The agent with the memory of '{starter.agent}' ran outside a MemoryRuns block.",
        "Call the Runner, and read its stream, inside `async with MemoryRuns():`.",
    )


def _raise_hidden_failure(error: BaseException | None, parts: list[_AgentPart]) -> None:
    """Raise our error if the SDK wrapped it in `error`, or if it never left the block."""
    cause = _unwrapped(error) or next((each.failure for each in parts if each.failure), None)
    if cause and cause is not error:
        raise cause from cause.__cause__


def _unwrapped(error: BaseException | None) -> BaseException | None:
    """Our error from inside the SDK's UserError, which would hide a failure of the store."""
    if isinstance(error, UserError) and isinstance(error.__cause__, SpacekitError):
        return error.__cause__
    return error


def _latest_message(items: list[Any]) -> str | None:
    content = next((item["content"] for item in reversed(items) if item.get("role") == "user"), "")
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("type") == "input_text")
