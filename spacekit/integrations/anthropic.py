"""A run's `files` tool as Anthropic's own memory tool, for the SDK's tool runner."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spacekit import AsyncRun, Reply, Run, SpacekitError
from spacekit.core.errors import StoreError, needs_extra
from spacekit.core.text import one_line
from spacekit.runtime.instance import log

with needs_extra("anthropic", "The Anthropic memory tool"):
    from anthropic.lib.tools import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool, ToolError


class MemoryTool(BetaAbstractMemoryTool):
    """Pass it in the `tools` of `client.beta.messages.tool_runner`, within the run's block."""

    def __init__(self, run: Run, **options: Any) -> None:
        super().__init__(**options)
        self._run = _require_files_tool(run)

    def call(self, input: object) -> str:
        with _failing_loudly(self._run):
            return _result(self._run.call("files", _arguments(input)))

    def view(self, command: object) -> str:
        return self.call(command)

    create = str_replace = insert = delete = rename = view


class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for the asynchronous client."""

    def __init__(self, run: AsyncRun, **options: Any) -> None:
        super().__init__(**options)
        _require_files_tool(run.sync)
        self._run = run

    async def call(self, input: object) -> str:
        with _failing_loudly(self._run.sync):
            return _result(await self._run.call("files", _arguments(input)))

    async def view(self, command: object) -> str:
        return await self.call(command)

    create = str_replace = insert = delete = rename = view


class _ToolFailedError(SpacekitError, ToolError):
    """The runner shows the model only `content`. Code that calls the tool gets the message."""

    def __init__(self, error: SpacekitError) -> None:
        self.message, self.help = error.message, error.help
        self.content = "Memory is unavailable, and this call failed."


class _StoreFailedError(_ToolFailedError, StoreError):
    """The same, for code that catches `StoreError`."""


@contextmanager
def _failing_loudly(run: Run) -> Iterator[None]:
    """The runner gives any error to the model and goes on, so the run's block raises it again."""
    try:
        yield
    except SpacekitError as error:
        log.error("The memory tool failed: %s", one_line(str(error)))
        run.fail_at_close(error)
        kind = _StoreFailedError if isinstance(error, StoreError) else _ToolFailedError
        raise kind(error) from error


def _require_files_tool(run: Run) -> Run:
    if "files" not in run.agent.tools:
        message = f"The agent '{run.agent.name}' is not granted the `files` tool."
        raise SpacekitError(message, f"Add it to `memory: tools:` in {run.agent.path}.")
    return run


def _arguments(command: Any) -> Any:
    """The runner passes the model's own JSON, and `execute` passes the SDK's typed command."""
    return command.to_dict() if hasattr(command, "to_dict") else command


def _result(reply: Reply) -> str:
    if reply.refused:
        raise ToolError(str(reply))
    return str(reply)
