"""Every failure as `{"error": {"code", "message", "help"}}`, which shows no path or secret."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match

from spacekit import NotFoundError, RefusedError, Space, SpacekitError, StoreError
from spacekit.core.credentials import redact
from spacekit.core.errors import ConflictError, ForbiddenError
from spacekit.core.text import one_line, shortened
from spacekit.runtime.instance import OtherSpaceError, log

METHODS = ("GET", "HEAD", "POST", "PATCH", "DELETE")
ErrorCode = Literal[
    "invalid_request",
    "unauthorized",
    "forbidden",
    "wrong_origin",
    "not_found",
    "wrong_method",
    "conflict",
    "too_large",
    "wrong_host",
    "refused",
    "server_error",
    "store_unavailable",
]


class ErrorDetail(BaseModel):
    code: ErrorCode
    message: str
    help: str


class ErrorReply(BaseModel):
    error: ErrorDetail


def json_response(body: object, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    """In ASCII, so that any text can be sent. No cache may keep a user's memory."""
    content = json.dumps(body, separators=(",", ":"))
    return Response(content, status, {"Cache-Control": "no-store", **headers}, "application/json")


class Problem(NamedTuple):
    status: int
    code: ErrorCode
    message: str
    help: str

    def response(self, headers: Mapping[str, str] = {}) -> Response:
        error = {"code": self.code, "message": self.message, "help": self.help}
        return json_response({"error": error}, self.status, headers)


WRONG_HOST = Problem(
    421, "wrong_host", "The server has no such host name.", "Start it with --allowed-host NAME."
)
WRONG_ORIGIN = Problem(
    403, "wrong_origin", "The request came from another site.", "See --allowed-origin."
)
TOO_LARGE = Problem(413, "too_large", "The request is past the limit of 4 MiB.", "Send less.")
STOPPING = Problem(503, "server_error", "The server is stopping.", "Send the request again.")
_SERVER_ERROR = Problem(
    500, "server_error", "The server could not serve this request.", "Its operator's log says why."
)
_STORE_UNAVAILABLE = Problem(
    503, "store_unavailable", "The store cannot be used now.", "Try again later."
)
_AS_JSON = "Send a JSON object with `Content-Type: application/json`. /openapi.json has its fields."
_OF_STATUS = {
    problem.status: problem
    for problem in (
        Problem(400, "invalid_request", "The body cannot be read as JSON.", _AS_JSON),
        Problem(
            401,
            "unauthorized",
            "The token is missing, wrong, expired or revoked.",
            "Send `Authorization: Bearer TOKEN`, with a token from `spacekit token create`.",
        ),
        Problem(404, "not_found", "There is no such route.", "/openapi.json lists them."),
        Problem(405, "wrong_method", "The route has no such method.", "See the `Allow` header."),
        TOO_LARGE,
    )
}
_OF_ERROR: list[tuple[type[SpacekitError], int, ErrorCode]] = [
    (ForbiddenError, 403, "forbidden"),
    (NotFoundError, 404, "not_found"),
    (ConflictError, 409, "conflict"),
    (RefusedError, 422, "refused"),
]
"""The errors that the caller can put right, the narrowest first."""

DOCUMENTED: dict[int | str, dict[str, Any]] = {
    statuses: {"model": ErrorReply, "description": description}
    for statuses, description in (
        ("4XX", "The request was turned down, and changed nothing."),
        ("5XX", "The server or its store failed."),
    )
}


def handle_errors(app: FastAPI) -> None:
    app.add_exception_handler(RequestValidationError, _invalid)
    app.add_exception_handler(HTTPException, _of_status)
    app.add_exception_handler(SpacekitError, _of_error)
    app.add_exception_handler(Exception, _unexpected)


async def _invalid(request: Request, error: Exception) -> Response:
    """It names the field, and never repeats its value."""
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    where, *path = first["loc"]
    if first["type"] == "json_invalid":
        return _OF_STATUS[400].response()
    field = f"`{'.'.join(map(str, path[:2]))}`" if path else f"The {where}"
    message = shortened(one_line(redact(f"{field} is not valid: {first['msg']}.")), 300)
    is_json_wanted = where == "body" and first["type"] != "not_read"
    help = _AS_JSON if is_json_wanted else "/openapi.json has the route's parameters."
    return Problem(400, "invalid_request", message, help).response()


async def _of_status(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    headers = {"Allow": _allowed(request)} if error.status_code == 405 else error.headers
    return _OF_STATUS.get(error.status_code, _SERVER_ERROR).response(headers or {})


def _allowed(request: Request) -> str:
    """The framework names only the methods of the first route that has this path."""
    return ", ".join(
        method
        for method in METHODS
        for route in request.app.router.routes
        if route.matches({**request.scope, "method": method})[0] == Match.FULL
    )


async def _of_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, SpacekitError)
    for kind, status, code in _OF_ERROR:
        if isinstance(error, kind) and not isinstance(error, OtherSpaceError):
            space = request.app.state.space
            message, help = (without_places(space, text) for text in (error.message, error.help))
            return Problem(status, code, message, help).response()
    log.error("%s", error)
    return (_STORE_UNAVAILABLE if isinstance(error, StoreError) else _SERVER_ERROR).response()


async def _unexpected(request: Request, error: Exception) -> Response:
    """The error goes on to the web server, which logs it."""
    return _SERVER_ERROR.response()


def without_places(space: Space, text: str) -> str:
    return redact(text.replace(space.label, "the Space"))
