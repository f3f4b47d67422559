"""MCP over HTTP. Each request stands alone, and its bearer token says whose it is."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from anyio.to_thread import run_sync
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from spacekit import RefusedError, Space, SpacekitError, listener
from spacekit.integrations.mcp.server import server_for
from spacekit.integrations.mcp.tools import DEFAULT_OPTIONS, ClientOptions
from spacekit.runtime.instance import log
from spacekit.runtime.request import Caller

PATH = "/mcp"


def application(
    space: Space,
    agent: str | None = None,
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
    review: bool = False,
    client: ClientOptions = DEFAULT_OPTIONS,
) -> ASGIApp:
    """The ASGI app. With `agent`, other agents' tokens are refused. `review` covers all tokens."""
    endpoint = Endpoint(space, security_for(allowed_hosts, allowed_origins), agent, review, client)
    return Starlette(routes=endpoint.routes())


def security_for(hosts: Sequence[str], origins: Sequence[str]) -> TransportSecuritySettings:
    """Loopback is allowed too."""
    return TransportSecuritySettings(
        allowed_hosts=[
            form
            for name in (*listener.LOOPBACK, *map(listener.checked_host, hosts))
            for form in (name, f"{name}:*")
        ],
        allowed_origins=[
            *(f"http://{name}:*" for name in listener.LOOPBACK),
            *map(_checked_origin, origins),
        ],
    )


class Endpoint:
    """The ASGI app of the one route. It needs no lifespan events, which a mounted app lacks."""

    def __init__(
        self,
        space: Space,
        security: TransportSecuritySettings,
        agent: str | None = None,
        review: bool = False,
        client: ClientOptions = DEFAULT_OPTIONS,
    ) -> None:
        only = None if agent is None else space.agent(agent).name
        self._security, self._caller_of = security, partial(_caller_of, space, only, review)
        # The token is checked again once the body has arrived, which may be long after the headers.
        self._server = server_for(
            space,
            lambda ctx: self._caller_of(cast(Request, ctx.request)),
            remote=True,
            client=client,
        )

    def routes(self) -> list[Route]:
        """Clients are configured with and without the last slash, and few follow a redirect."""
        return [Route(PATH, self), Route(f"{PATH}/", self)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := await self._refusal(Request(scope)):
            await refusal(scope, receive, send)
            return
        manager = StreamableHTTPSessionManager(
            self._server, json_response=True, stateless=True, security_settings=self._security
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        if response := await TransportSecurityMiddleware(self._security).validate_request(request):
            return response
        try:
            await run_sync(self._caller_of, request)
        except RefusedError as error:
            body = {"error": "invalid_token", "error_description": str(error)}
            return JSONResponse(body, 401, {"WWW-Authenticate": 'Bearer realm="spacekit"'})
        except SpacekitError as error:
            log.error("%s", error)
            reason = "The store cannot be reached. Try again later."
            return JSONResponse({"error": "unavailable", "error_description": reason}, 503)
        return None


def _checked_origin(origin: str) -> str:
    if re.fullmatch(rf"[A-Za-z][A-Za-z0-9+.-]*://{listener.HOST}/?", origin):
        return origin.removesuffix("/")
    raise RefusedError(
        f"No request would have the origin '{origin}'.",
        "Give a scheme and a host, with no path or wildcard, such as https://desk.example.com",
    )


def bearer_secret(request: Request) -> str:
    match " ".join(request.headers.getlist("authorization")).split():
        case [scheme, secret] if scheme.lower() == "bearer":
            return secret
    raise RefusedError("It does not have one bearer token.")


def _caller_of(space: Space, agent: str | None, review: bool, request: Request) -> Caller:
    """Every refusal reads the same, so that it tells a stranger nothing. The log has the reason.

    A service's token is refused too, since here a model would be the one to pick the context.
    """
    try:
        return space.tokens.verify(bearer_secret(request), agent).caller_with(None, review=review)
    except RefusedError as error:
        log.warning("Refused a request: %s", error.message)
    raise RefusedError(
        "The token is missing, wrong, expired or revoked, or is not an agent's.",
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
    review: bool = False,
    client: ClientOptions = DEFAULT_OPTIONS,
) -> None:
    """Serve until a signal comes. `on_ready` gets the URL once connections are accepted."""
    hosts = [listener.host_name(host), *allowed_hosts]
    app = application(space, agent, hosts, allowed_origins, review, client)
    space.startup.check()
    listener.serve(app, host, port, lambda url: on_ready(url + PATH))
