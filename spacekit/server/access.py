"""Routers whose routes each need a token of certain kinds."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import APIRouter, Security
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from spacekit import NotFoundError, RefusedError, Space, SpacekitError
from spacekit.admin.access.rights import Token, TokenKind
from spacekit.core.errors import ForbiddenError
from spacekit.integrations.mcp.http import bearer_secret
from spacekit.runtime.instance import OtherSpaceError, log
from spacekit.server.problems import DOCUMENTED

_BEARER = HTTPBearer(scheme_name="token", auto_error=False)
"""It only describes the header. The token is checked before a body is read."""


def router_for(tag: str, *kinds: TokenKind, needs_own_entries: bool = False) -> APIRouter:
    """With `needs_own_entries`, a service's token must have been made with that option."""

    class GuardedRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Any]:
            handler: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                request.state.token = token = await run_in_threadpool(_verified, request, kinds)
                if needs_own_entries and not token.role:
                    token.require_own_entries()
                _refuse_what_is_not_read(self, request)
                return await handler(request)

            return guarded

    return APIRouter(
        tags=[tag], route_class=GuardedRoute, dependencies=[Security(_BEARER)], responses=DOCUMENTED
    )


def space_of(request: Request) -> Space:
    space: Space = request.app.state.space
    return space


def token_of(request: Request) -> Token:
    token: Token = request.state.token
    return token


def actor_of(request: Request) -> str:
    token = token_of(request)
    return token.actor or f"token {token.id}"


@contextmanager
def while_the_agent_exists(request: Request) -> Iterator[None]:
    """A token's agent that is gone is the server's fault, and its error would name the others."""
    try:
        yield
    except NotFoundError:
        try:
            space_of(request).agent(token_of(request).agent)
        except NotFoundError as error:
            raise SpacekitError(error.message, error.help) from None
        raise


def _refuse_what_is_not_read(route: APIRoute, request: Request) -> None:
    """FastAPI would ignore it, and an erasure with `?dry_run=true` would be real."""
    headers = request.headers
    has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
    for part, is_given, is_read in (
        ("query", request.query_params, route.dependant.query_params),
        ("body", has_body, route.body_field),
    ):
        if is_given and not is_read:
            problem = {"loc": [part], "type": "not_read", "msg": "this route takes none"}
            raise RequestValidationError([problem])


def _verified(request: Request, kinds: tuple[TokenKind, ...]) -> Token:
    """Every unknown token reads the same, so that it tells a stranger nothing."""
    try:
        return space_of(request).tokens.verify(bearer_secret(request), kinds=kinds)
    except (ForbiddenError, OtherSpaceError):
        raise
    except RefusedError as error:
        log.warning("Refused a request: %s", error.message)
        raise HTTPException(401, headers={"WWW-Authenticate": 'Bearer realm="spacekit"'}) from None
