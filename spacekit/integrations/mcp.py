"""An MCP server on the official SDK, and its stdio transport.

The SDK's low-level server is used, because it hands arguments over as they came and asks for the
tools on each request.
"""

from collections.abc import Callable
from typing import Any

import anyio
from anyio.to_thread import run_sync
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from spacekit import __version__
from spacekit.credentials import redact
from spacekit.errors import RefusedError, SpacekitError
from spacekit.integrations import mcp_tools
from spacekit.runtime.instance import log
from spacekit.runtime.tokens import Caller, check_session
from spacekit.runtime.tools import Reply, Tool
from spacekit.space import Space
from spacekit.store import schema

Context = ServerRequestContext[Any, Any]

INSTRUCTIONS = (
    f"This server holds your memory. Call {mcp_tools.READ} first, before you answer or act, and "
    "read every page. It returns your instructions, what is known so far, and when to use the "
    "other tools."
)


def server_for(
    space: Space, caller_of: Callable[[Context], Caller], *, remote: bool = False
) -> Server[Any]:
    """`caller_of` is asked on each request, in a worker thread.

    A `remote` caller is not told why the server failed, as that names paths, hosts and agents.
    """

    async def list_tools(ctx: Context, _: object) -> types.ListToolsResult:
        try:
            tools = await run_sync(lambda: mcp_tools.offered(space, caller_of(ctx)))
        except SpacekitError as error:
            raise MCPError(types.INTERNAL_ERROR, _reported(error, remote)) from None
        return types.ListToolsResult(tools=[_described(tool) for tool in tools])

    async def call_tool(ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            replies = await run_sync(
                lambda: mcp_tools.call(space, caller_of(ctx), params.name, params.arguments)
            )
        except SpacekitError as error:
            replies = [Reply(_reported(error, remote), refused=True)]
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=str(reply)) for reply in replies],
            is_error=replies[0].refused,
        )

    return Server(
        "spacekit",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        # No argument is mirrored in a header, so a call need not list the tools to check that.
        get_tool_input_schema=lambda name: None,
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


def _reported(error: SpacekitError, remote: bool) -> str:
    """The text for the model. What it cannot put right is logged for the operator too."""
    if isinstance(error, RefusedError):
        return redact(f"Refused: {error}")
    log.error("%s", error)
    if remote:
        return "Failed: The server could not serve this call. Its operator's log says why."
    return redact(f"Failed: {error}")


def check_ready(space: Space, caller: Caller | None = None) -> None:
    """Fail at start-up, where a person sees it, and not on the model's first call."""
    request = caller.checked(space._instance) if caller else None
    with space._instance.database.write() as tx:
        schema.touch(tx)
        if request:
            check_session(tx, space.instance, request)


def serve(space: Space, caller: Caller) -> None:
    """Serve one caller on standard input and output, until the input ends."""
    check_ready(space, caller)
    server = server_for(space, lambda ctx: caller)

    async def main() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(main)
