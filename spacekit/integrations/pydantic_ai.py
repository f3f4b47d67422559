"""A capability that gives a pydantic-ai agent the prompt and the tools of an agent in a Space."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, TypeVar

from spacekit import AsyncRun, Space, StoreError
from spacekit.core.errors import needs_extra
from spacekit.integrations.run_starter import Flag, OptionalId, RunStarter, Values
from spacekit.runtime.tracing.recorder import Listener

with needs_extra("pydantic-ai", "The pydantic-ai capability"):
    from pydantic_ai import AgentRunResult, RunContext, ToolDefinition
    from pydantic_ai.capabilities import AbstractCapability, WrapRunHandler
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.messages import TextContent, UserContent, UserPromptPart
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

D = TypeVar("D")

_MALFORMED = "spacekit.malformed"


class SpaceMemory(AbstractCapability[D]):
    """Each run of the pydantic-ai agent is one run of `agent`.

    `context`, `inputs`, `session`, `notebook` and `review` are those of `Space.run`. Each is a
    fixed value, or a plain function of the `RunContext`.
    """

    _run: AsyncRun | None = None

    def __init__(
        self,
        space: Space,
        agent: str,
        *,
        context: Values[RunContext[D]] = None,
        inputs: Values[RunContext[D]] = None,
        session: OptionalId[RunContext[D]] = None,
        notebook: OptionalId[RunContext[D]] = None,
        on_event: Listener | None = None,
        review: Flag[RunContext[D]] = False,
    ) -> None:
        self._starter = RunStarter(
            space, agent, context, inputs, session, notebook, on_event, review
        )

    @classmethod
    def get_serialization_name(cls) -> None:
        """None, since an open Space cannot be written in an agent spec."""

    async def for_run(self, ctx: RunContext[D]) -> "SpaceMemory[D]":
        # The run starts in wrap_run: nothing would finish one that was started here.
        own: SpaceMemory[D] = copy(self)
        own._run = self._starter.arun(ctx, _latest_message(ctx))
        return own

    async def wrap_run(self, ctx: RunContext[D], *, handler: WrapRunHandler) -> AgentRunResult[Any]:
        assert self._run, "pydantic-ai calls for_run first"
        async with self._run:
            return await handler()

    def get_instructions(self) -> Callable[[], Any] | None:
        if (run := self._run) is None:
            return None

        async def prompt() -> str:
            return run.prompt

        return prompt

    def get_toolset(self) -> "RunToolset | None":
        return RunToolset(self._run) if self._run else None


class RunToolset(AbstractToolset[Any]):
    """The tools of one run, for a caller who starts and finishes that run."""

    def __init__(self, run: AsyncRun) -> None:
        self._run = run

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            tool.name: ToolsetTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=tool.name,
                    description=tool.description,
                    parameters_json_schema=tool.schema,
                    # A correction must land after the write that it corrects.
                    sequential=not tool.read_only,
                ),
                max_retries=ctx.max_retries,
                args_validator=_PassThroughValidator(),
            )
            for tool in self._run.tools
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        try:
            reply = await self._run.call(name, tool_args.get(_MALFORMED, tool_args))
        except StoreError as error:  # Another capability may turn it into a reply, and go on.
            self._run.sync.fail_at_close(error)
            raise
        if reply.refused:
            raise ToolFailed(str(reply))  # Unlike ModelRetry, this has no budget that ends the run.
        return str(reply)


class _PassThroughValidator:
    """Leaves checking to `run.call`, which traces even broken JSON as a refusal."""

    def validate_json(self, input: str | bytes | bytearray, **options: Any) -> Any:
        with suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(input), dict):
                return arguments
        return {_MALFORMED: input}

    def validate_python(self, input: Any, **options: Any) -> Any:
        return input


def _latest_message(ctx: RunContext[Any]) -> str | None:
    """The user's message: the run's own prompt, or else the last one in its history."""
    if ctx.prompt is not None:
        return _text_of(ctx.prompt)
    parts = (part for message in reversed(ctx.messages) for part in reversed(message.parts))
    return next((_text_of(p.content) for p in parts if isinstance(p, UserPromptPart)), None)


def _text_of(content: str | Sequence[UserContent]) -> str:
    if isinstance(content, str):
        return content
    items = (item.content if isinstance(item, TextContent) else item for item in content)
    return "\n".join(item for item in items if isinstance(item, str))
