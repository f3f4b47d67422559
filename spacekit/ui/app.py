"""The routes, and what every request goes through."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from spacekit import Space, SpacekitError
from spacekit.core import limits
from spacekit.runtime.instance import log
from spacekit.ui.access import AccessCheck, Link
from spacekit.ui.rendering import render
from spacekit.ui.screens import agent, canvas, entries, memory, overview, review, runs, writing
from spacekit.ui.visit import Messages, NeedsConfirmation, Visit, status_of

Handler = Callable[[Visit], Response]

PAGES: dict[str, Handler] = {
    "/": canvas.canvas,
    "/new-agent": canvas.new_agent,
    "/agents/{name:path}": agent.agent,
    "/instructions/{name:path}": writing.instructions,
    "/seeds/{name:path}": writing.seed,
    "/cases": writing.cases,
    "/memories/{name:path}": memory.memory,
    "/compaction/{name:path}": memory.compaction,
    "/entries": entries.search,
    "/entries/{name}": entries.entry,
    "/review": review.review,
    "/overview": overview.overview,
    "/overview/rows": overview.rows,
    "/runs": runs.runs,
    "/runs/{name}": runs.run,
    "/runs/{name}/replay": runs.replay,
    "/audit": runs.audit,
    "/pulse": lambda v: PlainTextResponse(v.pulse),
}
ACTIONS: dict[str, Handler] = {
    "/do/create-agent": canvas.create_agent,
    "/do/create-memory": canvas.create_memory,
    "/do/delete-memory": canvas.delete_memory,
    "/do/attach": agent.attach,
    "/do/detach": agent.detach,
    "/do/set-options": agent.set_options,
    "/do/set-write": agent.set_write,
    "/do/take-back": agent.take_back,
    "/do/check-text": writing.check_text,
    "/do/save-text": writing.save_text,
    "/do/add-entry": memory.add_entry,
    "/do/clear-overlay": memory.clear_overlay,
    "/do/compact": memory.compact,
    "/do/create-notebook": memory.create_notebook,
    "/do/delete-notebook": memory.delete_notebook,
    "/do/edit-entry": entries.edit_entry,
    "/do/pin-entry": entries.pin_entry,
    "/do/forget-entry": entries.forget_entry,
    "/do/erase-entry": entries.erase_entry,
    "/do/export-person": entries.export_person,
    "/do/erase-person": entries.erase_person,
    "/do/decide": review.decide,
    "/do/undo": runs.undo,
}

_FIELD_BYTES = 6 * limits.FILE_BYTES
"""The largest file, as a form sends it: a line end becomes `%0D%0A`."""


class _Site:
    def __init__(self, space: Space) -> None:
        self._space, self._messages = space, Messages()
        self._file_changes = 0

    @asynccontextmanager
    async def watching(self, _: Starlette) -> AsyncIterator[None]:
        if not self._space.editable:
            yield
            return
        with self._space.watch(test=False) as watcher:
            await run_in_threadpool(watcher.next)

            def count_changes() -> None:
                try:
                    for _ in watcher:
                        self._file_changes += 1
                except SpacekitError as error:
                    log.warning("Pages no longer follow the files: %s", error)

            threading.Thread(target=count_changes, daemon=True).start()
            yield

    def endpoint(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

        async def respond(request: Request) -> Response:
            fields = dict(request.query_params)
            if request.method == "POST":
                given = await request.form(max_files=0, max_part_size=_FIELD_BYTES)
                fields = {name: str(value).replace("\r\n", "\n") for name, value in given.items()}
            part = fields.get("part", "")
            # Slow parts queue, so that they never take every thread.
            async with turns[part] if part in Visit.PARTS else nullcontext():
                if part and await request.is_disconnected():
                    return Response(status_code=204)
                return await run_in_threadpool(self._handle, handler, request, fields)

        return respond

    def _handle(self, handler: Handler, request: Request, fields: dict[str, str]) -> Response:
        visit = None
        try:
            place = request.scope["path"], request.path_params.get("name", "")
            link, by_script = request.state.link, "sent-by-script" in request.headers
            visit = Visit(self._space, link, *place, fields, self._messages, by_script)
            visit.take_pulse(self._file_changes)
            if visit.outage and request.method == "POST":
                raise visit.outage  # Even a change to a file must reach the audit list.
            return handler(visit)
        except NeedsConfirmation as question:
            return render("confirm", {"v": visit, "question": question})
        except SpacekitError as error:
            return _problem(visit, status_of(error), error.message, error.help)


def _problem(visit: Visit | None, status: int, message: str, help: str) -> Response:
    return render("error", {"v": visit, "status": status, "message": message, "help": help}, status)


def _no_route(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 400
    message = (
        "There is no such page." if status == 404 else "The request is not one the page makes."
    )
    return _problem(None, status, message, "Check the address.")


def application(space: Space, links: Sequence[Link], hosts: Sequence[str] = ()) -> ASGIApp:
    """The ASGI app. It answers on loopback names and on `hosts`, to the holders of `links`."""
    site = _Site(space)
    routes: list[BaseRoute] = [Mount("/static", StaticFiles(packages=[("spacekit.ui", "static")]))]
    routes += [Route(path, site.endpoint(page)) for path, page in PAGES.items()]
    routes += [Route(path, site.endpoint(act), methods=["POST"]) for path, act in ACTIONS.items()]
    app = Starlette(
        routes=routes, lifespan=site.watching, exception_handlers={HTTPException: _no_route}
    )
    return AccessCheck(app, links, hosts, partial(_problem, None))
