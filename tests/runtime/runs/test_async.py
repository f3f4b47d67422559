"""`space.arun` in an ASGI app, with concurrent customers and cancelled requests."""

import asyncio
import threading

import httpx
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.support import notes_space, shown
from tests.test_interface import found, lacking, rows_under


def client_of(space, on_event=None, remembered=None):
    async def turn(request):
        user = request.path_params["user"]
        async with space.arun("a", {"user": user}, session=user, on_event=on_event) as run:
            await run.remember(f"Fact of {user}.")
            await run.session.append(user)
            if remembered:
                remembered.set()
                await asyncio.sleep(60)
            hits, reply = await run.recall("fact"), await run.call("recall", {"query": "fact"})
            return JSONResponse(
                [[hit.text for hit in hits], shown(reply), await run.session.messages()]
            )

    app = Starlette(routes=[Route("/{user}", turn)])
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")


def statuses(space):
    return [run.status for run in space.traces.runs(limit=100)]


def test_concurrent_customers_stay_apart(open_space):
    space = open_space(notes_space("scope: user"))

    async def main():
        async with client_of(space) as client:
            return await asyncio.gather(*(client.get(f"/{user}") for user in range(20)))

    for user, response in enumerate(asyncio.run(main())):
        assert response.json() == [[f"Fact of {user}."], [f"Fact of {user}."], [str(user)]]
    assert statuses(space) == ["ok"] * 20


def test_a_cancelled_request_keeps_its_write_and_ends_its_run(open_space):
    space = open_space(notes_space("scope: user"))

    async def main():
        remembered = asyncio.Event()
        request = asyncio.create_task(client_of(space, remembered=remembered).get("/7"))
        await remembered.wait()
        request.cancel()
        await asyncio.wait([request])

    asyncio.run(main())
    assert statuses(space) == ["cancelled"]
    assert [entry.text for entry in space.store.entries()] == ["Fact of 7."]


def test_a_slow_start_blocks_no_loop_and_can_be_cancelled(open_space):
    space = open_space(notes_space("scope: user"))
    starting, release = threading.Event(), threading.Event()

    def slow(event):
        starting.set()
        assert release.wait(10)

    async def main():
        request = asyncio.create_task(client_of(space, on_event=slow).get("/7"))
        await asyncio.to_thread(starting.wait)
        request.cancel()
        await asyncio.wait([request])
        release.set()

    asyncio.run(main())
    assert statuses(space) == ["cancelled"] and space.store.entries() == []


def test_an_async_run_has_all_that_a_run_has(open_space):
    space = open_space(notes_space())

    async def main():
        async with space.arun("a") as run:
            assert run.agent == space.agent("a")
            rows = rows_under("A run has")
            shown_names = [name for cell, _ in rows for name in found(r"`(\w+)[(`]", cell)]
            assert lacking(run, shown_names) == []

    asyncio.run(main())
