"""MCP over HTTP. Each request stands alone, and its bearer token says whose it is."""

import socket
from collections.abc import Callable, Sequence
from functools import partial
from ipaddress import ip_address
from typing import cast

import uvicorn
from anyio.to_thread import run_sync
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from spacekit.errors import RefusedError, SpacekitError
from spacekit.integrations.mcp import check_ready, server_for
from spacekit.runtime.instance import log
from spacekit.runtime.tokens import Caller
from spacekit.space import Space

PATH = "/mcp"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def application(
    space: Space,
    agent: str | None = None,
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
) -> ASGIApp:
    """The ASGI app. With `agent`, the tokens of other agents are refused."""
    caller_of = partial(_caller_of, space, None if agent is None else space.agent(agent).name)
    security = TransportSecuritySettings(
        allowed_hosts=[
            form for name in (*_LOOPBACK, *allowed_hosts) for form in (name, f"{name}:*")
        ],
        allowed_origins=[
            *(f"http://{name}:*" for name in _LOOPBACK),
            *(origin.removesuffix("/") for origin in allowed_origins),
        ],
    )
    # The token is checked again once the body has arrived, which may be long after the headers.
    inner = server_for(
        space, lambda ctx: caller_of(cast(Request, ctx.request))
    ).streamable_http_app(
        streamable_http_path=PATH,
        json_response=True,
        stateless_http=True,
        transport_security=security,
    )

    async def refusal(request: Request) -> Response | None:
        if response := await TransportSecurityMiddleware(security).validate_request(request):
            return response
        try:
            await run_sync(caller_of, request)
        except RefusedError as error:
            body = {"error": "invalid_token", "error_description": str(error)}
            return JSONResponse(body, 401, {"WWW-Authenticate": 'Bearer realm="spacekit"'})
        except SpacekitError as error:
            log.error("%s", error)
            reason = "The store cannot be reached. Try again later."
            return JSONResponse({"error": "unavailable", "error_description": reason}, 503)
        return None

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        response = await refusal(Request(scope)) if scope["type"] == "http" else None
        await (response or inner)(scope, receive, send)

    return guarded


def _caller_of(space: Space, agent: str | None, request: Request) -> Caller:
    """Every refusal reads the same, so that it tells a stranger nothing. The log has the reason."""
    match " ".join(request.headers.getlist("authorization")).split():
        case [scheme, secret] if scheme.lower() == "bearer":
            try:
                return space.tokens.verify(secret, agent).caller
            except RefusedError as error:
                log.warning("Refused a request: %s", error.message)
        case _:
            log.warning("Refused a request: It does not have one bearer token.")
    raise RefusedError(
        "The token is missing, wrong, expired or revoked.",
        "Send `Authorization: Bearer TOKEN`, with a token from `spacekit token create`.",
    )


def serve(
    space: Space,
    agent: str | None,
    *,
    host: str,
    port: int,
    allowed_hosts: Sequence[str],
    allowed_origins: Sequence[str],
    on_ready: Callable[[str], object],
) -> None:
    """Serve until a signal comes. `on_ready` gets the URL once connections are accepted."""
    host = host.strip("[]")
    name = f"[{host}]" if ":" in host else host
    app = application(space, agent, [name, *allowed_hosts], allowed_origins)
    check_ready(space)
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        on_ready(f"http://{name}:{port}{PATH}")
        if not ip_address(address).is_loopback:
            log.warning(
                "Tokens cross the network unencrypted. Put a TLS proxy in front, and pass "
                "--allowed-host for each name that clients use."
            )
        config = uvicorn.Config(
            app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=10
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise SpacekitError(message, "Pass another --host or --port; 0 picks a free one.") from None
    # asyncio leaves Nagle's delay on for a socket that it did not make.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
