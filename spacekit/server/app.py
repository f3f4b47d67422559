"""The ASGI application: its routes, and what every request goes through."""

import time
from collections.abc import Sequence

from fastapi import FastAPI
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spacekit import Space, __version__
from spacekit.core import limits
from spacekit.integrations.mcp import http as mcp_http
from spacekit.server import agent_routes, entry_routes, monitoring, operator_routes, problems
from spacekit.server.agent_routes import LearningModel
from spacekit.server.monitoring import Health, Monitor
from spacekit.server.problems import TOO_LARGE, Problem


def application(
    space: Space,
    *,
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
    model: str | None = None,
    base_url: str | None = None,
) -> FastAPI:
    """The JSON API and MCP of one instance, to serve or to mount. It needs no lifespan events.

    Loopback names are allowed as hosts, and over `http` as origins. Call `space.check()` first.
    `model` and `base_url` are those of `Run.learn`, for `/v1/learn`.
    """
    app = FastAPI(
        title="spacekit",
        version=__version__,
        description="Memory for LLM agents. Send `Authorization: Bearer TOKEN`.",
        docs_url=None,  # Those pages load their scripts from another site.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name.rstrip("_"),
        # Its records of failed requests could hold users' text.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.space, app.state.monitor = space, Monitor(space)
    app.state.health, app.state.learning_model = Health(space), LearningModel(model, base_url)
    for module in (agent_routes, entry_routes, operator_routes, monitoring):
        for router in module.ROUTERS:
            app.include_router(router)
    security = mcp_http.security_for(allowed_hosts, allowed_origins)
    app.router.routes += mcp_http.Endpoint(space, security).routes()
    problems.handle_errors(app)
    app.add_middleware(_Guard, security=security, monitor=app.state.monitor)
    return app


def _path_of(scope: Scope) -> str:
    """Without the path at which the application is mounted."""
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


class _Guard:
    """Checks the host, the origin and the size of a request, and times and logs it."""

    def __init__(self, app: ASGIApp, security: TransportSecuritySettings, monitor: Monitor) -> None:
        self._app, self._monitor = app, monitor
        self._security = TransportSecurityMiddleware(security)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status, size = time.perf_counter(), 0, 0

        async def receive_within_limit() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > limits.REQUEST_BYTES:
                raise HTTPException(TOO_LARGE.status)
            return message

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        state = scope.setdefault("state", {})  # A route leaves its run's id here.
        problem = await self._problem_with(Request(scope))
        try:
            await (problem.response() if problem else self._app)(
                scope, receive_within_limit, send_noting_status
            )
        finally:
            is_mcp = _path_of(scope).removesuffix("/") == mcp_http.PATH
            route = mcp_http.PATH if is_mcp else getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in problems.METHODS else "other"
            seconds = time.perf_counter() - start
            self._monitor.note_request(method, route, status or 500, seconds, state.get("run"))

    async def _problem_with(self, request: Request) -> Problem | None:
        if _path_of(request.scope) == "/healthz":
            return None  # A probe comes by the machine's address, and is told only yes or no.
        if refusal := await self._security.validate_request(request):
            is_host = refusal.status_code == problems.WRONG_HOST.status
            return problems.WRONG_HOST if is_host else problems.WRONG_ORIGIN
        length = request.headers.get("content-length", "")
        return TOO_LARGE if length.isdecimal() and int(length[:20]) > limits.REQUEST_BYTES else None
