"""An MCP server on the official SDK, for both transports, and its start on standard input.

The SDK's low-level server is used, because it hands arguments over as they came and asks for the
tools on each request.
"""

import io
import os
import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import anyio
from anyio.to_thread import run_sync
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from spacekit import RefusedError, Reply, Space, SpacekitError, Tool, __version__
from spacekit.core import limits
from spacekit.core.credentials import redact
from spacekit.integrations.mcp import tools as mcp_tools
from spacekit.integrations.mcp.tools import (
    DEFAULT_OPTIONS,
    READ,
    ClientOptions,
    ToolResult,
    offered,
)
from spacekit.runtime.instance import log
from spacekit.runtime.request import Caller

RequestContext = ServerRequestContext[Any, Any]

INSTRUCTIONS = (
    f"This server holds your memory. Call {READ} first, before you answer or act, and "
    "read every page. It returns your instructions, what is known so far, and when to use the "
    "other tools."
)
INSTRUCTIONS_BESIDE_HOOKS = (
    "This server holds your memory. You are given it when a session starts, under the heading "
    f"'# Memory'. If you were not, call {READ} before you answer or act."
)

_POLL_SECONDS = 1
_SECRET = re.compile("password|secret|scram_")


def server_for(
    space: Space,
    caller_of: Callable[[RequestContext], Caller],
    *,
    remote: bool = False,
    client: ClientOptions = DEFAULT_OPTIONS,
    **handlers: Any,
) -> Server[Any]:
    """`caller_of` is asked on each request, in a worker thread.

    A `remote` caller is not told why the server failed, as that names paths, hosts and agents.
    """
    # A local server has one caller, whose correction must land after the write that it corrects.
    in_order = None if remote else anyio.CapacityLimiter(1)

    async def list_tools(ctx: RequestContext, _: object) -> types.ListToolsResult:
        try:
            tools = await run_sync(lambda: mcp_tools.offered(space, caller_of(ctx), client))
        except SpacekitError as error:
            raise MCPError(types.INTERNAL_ERROR, str(_reported(error, remote))) from None
        return types.ListToolsResult(tools=[_described(tool) for tool in tools])

    async def call_tool(
        ctx: RequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            result = await run_sync(
                lambda: mcp_tools.call(
                    space, caller_of(ctx), params.name, params.arguments, client
                ),
                limiter=in_order,
            )
        except SpacekitError as error:
            result = ToolResult(_reported(error, remote))
        if remote and ctx.request:  # For the log of requests.
            ctx.request.state.run = result.fields.get("run")
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text) for text in result.texts],
            structured_content=result.structured(),
            is_error=result.reply.refused,
        )

    return Server(
        "spacekit",
        version=__version__,
        instructions=INSTRUCTIONS_BESIDE_HOOKS if client.has_hooks else INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        # No argument is mirrored in a header, so a call need not list the tools to check that.
        get_tool_input_schema=lambda name: None,
        **handlers,
    )


def _described(tool: Tool) -> types.Tool:
    annotations = types.ToolAnnotations(
        read_only_hint=tool.read_only,
        destructive_hint=not tool.read_only,
        idempotent_hint=tool.read_only,
        open_world_hint=False,
    )
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.schema,
        annotations=annotations,
    )


def _reported(error: SpacekitError, remote: bool) -> Reply:
    """The text for the model. What it cannot put right is logged for the operator too."""
    if isinstance(error, RefusedError):
        return Reply.refusal(error)
    log.error("%s", error)
    reason = "The server could not serve this call. Its operator's log says why."
    return Reply(f"Failed: {reason if remote else redact(str(error))}", refused=True)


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


def serve_stdio(space: Space, caller: Caller, client: ClientOptions = DEFAULT_OPTIONS) -> None:
    """MCP over standard input and output, for one caller.

    Serve until the input ends. What would fail each call fails now, where a person sees it.
    """
    space.startup.check(caller)
    anyio.run(_serve, space, caller, client)


async def _serve(space: Space, caller: Caller, client: ClientOptions) -> None:
    bus = InMemorySubscriptionBus()
    announce: Callable[[], Awaitable[None]] = partial(bus.publish, ToolsListChanged())

    async def greeted(ctx: RequestContext, _: object) -> None:
        """A client from before subscriptions begins with a handshake, and is told unasked."""
        nonlocal announce
        announce = ctx.session.send_tool_list_changed

    async def follow_tools() -> None:
        while True:
            await anyio.sleep(_POLL_SECONDS)
            with suppress(SpacekitError):  # The next call reports a broken file.
                if (now := await run_sync(offered, space, caller, client)) != tools:
                    tools[:] = now
                    await announce()

    tools = offered(space, caller, client)
    server = server_for(
        space, lambda ctx: caller, client=client, on_subscriptions_listen=ListenHandler(bus)
    )
    server.add_notification_handler("notifications/initialized", types.NotificationParams, greeted)
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    stdin = anyio.wrap_file(_LimitedLines.taken_from_stdin())
    async with stdio_server(stdin) as (incoming, outgoing), anyio.create_task_group() as tasks:
        tasks.start_soon(follow_tools)
        await server.run(incoming, outgoing, options)
        tasks.cancel_scope.cancel()


def client_config(
    space: Space,
    caller: Caller,
    path: Path,
    store: str | None,
    client: ClientOptions = DEFAULT_OPTIONS,
) -> dict[str, Any]:
    """The configuration with which an MCP client starts the stdio server, from any folder.

    `path` and `store` are what `space` was opened with.
    """
    request = space.startup.request(caller)
    options = [
        ("--space", _absolute(path)),
        ("--store", store and _shareable(store)),
        ("--instance", space.instance),
        *(("--context", f"{key}={value}") for key, value in request.context.items()),
        ("--session", request.session),
        ("--notebook", request.notebook),
        ("--max-bytes", client.max_bytes and str(client.max_bytes)),
    ]
    # -P keeps the client's working folder off the import path.
    arguments = ["-P", "-m", "spacekit", "mcp", request.agent.name]
    arguments += [part for name, value in options if value for part in (name, value)]
    arguments += ["--review"] * caller.review + ["--synced"] * client.synced
    arguments += ["--installed"] * client.installed
    server = {"command": sys.executable, "args": arguments, **_environment()}
    return {"mcpServers": {"spacekit-" + request.agent.name.replace("/", "-"): server}}


def _environment() -> dict[str, Any]:
    """A client passes few variables on, so the server would otherwise lack the hook and models."""
    variables = {}
    if hook := os.getenv("SPACEKIT_BEFORE_WRITE"):
        variables["SPACEKIT_BEFORE_WRITE"] = hook
        if folders := os.getenv("PYTHONPATH"):
            variables["PYTHONPATH"] = os.pathsep.join(map(_absolute, folders.split(os.pathsep)))
    for name in ("SPACEKIT_EMBEDDER", "SPACEKIT_RERANKER"):
        if model := os.getenv(name):
            variables[name] = _absolute(model) if os.path.exists(_absolute(model)) else model
    return {"env": variables} if variables else {}


def _absolute(path: str | Path) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _shareable(store: str) -> str:
    """The store as it may stand in a file that is often committed."""
    if not store.startswith(("postgresql://", "postgres://")):
        return store if store == ":memory:" else _absolute(store)
    # The driver has accepted the URL, so no @, / or ? stands bare in its password.
    base, _, query = store.partition("?")
    kept = [pair for pair in query.split("&") if not _SECRET.search(unquote(pair.split("=")[0]))]
    public = re.sub(r"(://[^:@/]*):[^@/]*@", r"\1@", base) + "?" + "&".join(kept)
    if public != f"{base}?{query}":
        log.warning(
            "The store's password is left out. Put it in ~/.pgpass, or give the server PGPASSWORD "
            "in the client's `env`."
        )
    return public.removesuffix("?")
