"""MCP over standard input and output, for one caller."""

import io
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
from anyio.to_thread import run_sync
from mcp import types
from mcp.server import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from spacekit import Space, SpacekitError, limits
from spacekit.integrations.mcp.server import Context, server_for
from spacekit.integrations.mcp.tools import AS_USUAL, Fit, offered
from spacekit.runtime.instance import log
from spacekit.runtime.runs.startup_checks import Caller

_POLL_SECONDS = 1


class _LimitedLines(io.TextIOWrapper):
    """The SDK would read a line of any length. This input ends at one that is past the limit."""

    @classmethod
    def taken_from_stdin(cls) -> "_LimitedLines":
        """As the SDK does, so that no child process can read the client's messages."""
        lines = cls(os.fdopen(os.dup(0), "rb"), encoding="utf-8", errors="replace")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        return lines

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(limits.INPUT_CHARACTERS + 1)
        if len(line) <= limits.INPUT_CHARACTERS:
            return line
        log.error("A message is past the limit of %s characters.", f"{limits.INPUT_CHARACTERS:,}")
        return ""


def serve(space: Space, caller: Caller, fit: Fit = AS_USUAL) -> None:
    """Serve until the input ends. What would fail each call fails now, where a person sees it."""
    space.startup.check(caller)
    anyio.run(_serve, space, caller, fit)


async def _serve(space: Space, caller: Caller, fit: Fit) -> None:
    bus = InMemorySubscriptionBus()
    announce: Callable[[], Awaitable[None]] = partial(bus.publish, ToolsListChanged())

    async def greeted(ctx: Context, _: object) -> None:
        """A client from before subscriptions begins with a handshake, and is told unasked."""
        nonlocal announce
        announce = ctx.session.send_tool_list_changed

    async def follow_tools() -> None:
        while True:
            await anyio.sleep(_POLL_SECONDS)
            with suppress(SpacekitError):  # The next call reports a broken file.
                if (now := await run_sync(offered, space, caller, fit)) != tools:
                    tools[:] = now
                    await announce()

    tools = offered(space, caller, fit)
    server = server_for(
        space, lambda ctx: caller, fit=fit, on_subscriptions_listen=ListenHandler(bus)
    )
    server.add_notification_handler("notifications/initialized", types.NotificationParams, greeted)
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    stdin = anyio.wrap_file(_LimitedLines.taken_from_stdin())
    async with stdio_server(stdin) as (incoming, outgoing), anyio.create_task_group() as tasks:
        tasks.start_soon(follow_tools)
        await server.run(incoming, outgoing, options)
        tasks.cancel_scope.cancel()
