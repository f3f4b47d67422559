"""The page on a store of two sizes: `python -m benchmarks.screens [--users N] [STORE ...]`.

The large store has N users with ten runs each, and the small one a tenth of that. In both, one user
in fifty also has a failed run, a refusal, a waiting proposal, a notebook and a person's edit. Each
screen is fetched from a real `spacekit ui` on each store in turn.
"""

import argparse
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count

import httpx

from benchmarks.measure import Result, fact, in_turn
from benchmarks.population import SAMPLE, populate
from spacekit import Space
from tests.page import base_of, served
from tests.postgres import durable_server

NOTES = "/memories/customer-notes"
SCREENS = [
    *("/", "/pulse", "/agents/support?c.contract_id=user-1", "/seeds/house-style", "/cases"),
    *(NOTES, f"{NOTES}?overlays=3", f"{NOTES}?c.contract_id=user-1&q=order"),
    *("/memories/house-style", "/compaction/customer-notes", "/overview", "/review"),
    *("/entries", "/entries?c.contract_id=user-1", "/entries?words=zebra", "/entries/{entry}"),
    *("/runs", "/runs?status=failed", "/runs?status=refused", "/runs?status=open"),
    *("/runs?agent=reviewer", "/runs?context=contract_id=user-1", "/runs?entry={entry}"),
    *("/runs/{run}", "/runs/{run}/replay", "/audit", "/audit?actor=lee&kind=memory.edited"),
]
SLOW_PARTS = [
    *(f"/overview?days=all&part={part}" for part in ("stats", "plots", "insights")),
    "/runs?part=totals",
    "/entries/{entry}?part=corrections",
    "/entries?words=zebra&part=found",
    "/compaction/customer-notes?part=compaction",
]


def add_trouble(store: str, users: int) -> dict[str, str]:
    """Returns the ids that `SCREENS` needs."""
    with Space.open(SAMPLE, store) as space:
        for number in range(0, users, 50):
            user = {"contract_id": f"user-{number}"}
            with suppress(KeyError), space.run("support", user, review=True) as run:
                run.remember("Wants a second line.")
                run.call("remember", {"text": ""})
                raise KeyError
            space.notebooks.create("support", user, actor="sam")
            space.store.edit(space.store.entries(context=user)[0].id, pin=True, actor="lee")
        entry = space.store.entries(context={"contract_id": "user-1"})[-1]
    return {"entry": entry.id, "run": entry.run}


def fill_review(store: str, proposals: int) -> None:
    """All are about the one overlay, which is nearly full."""
    user = {"contract_id": "1"}
    with Space.open(SAMPLE, store) as space:
        with space.run("support", user, prompt=False) as run:
            run.remember_many(map(fact, range(9_999)))
        space.store.index()
        with space.run("support", user, prompt=False, review=True) as run:
            run.remember_many(map(fact, range(10_000, 10_000 + proposals)))


def fetch(client: httpx.Client, path: str) -> None:
    assert 'role="alert"' not in client.get(path).raise_for_status().text, path


@contextmanager
def signed_in(store: str) -> Iterator[httpx.Client]:
    with (
        served("--space", SAMPLE, "--store", store) as (link, _),
        httpx.Client(base_url=base_of(link), timeout=None) as client,
    ):
        client.get(link)
        yield client


def measure(new_store: Callable[[], str], users: int, settle: Callable[[], object]) -> None:
    sides = []
    with ExitStack() as stack:
        for size in (users, users // 10):
            populate(store := new_store(), size)
            ids = add_trouble(store, size)
            settle()
            sides.append((stack.enter_context(signed_in(store)), ids))
        for paths, rounds, most in (SCREENS, 20, 2), (SLOW_PARTS, 2, None):
            for path in paths:
                jobs = (partial(fetch, client, path.format(**ids)) for client, ids in sides)
                print(Result(path, *in_turn(*jobs, rounds), most=most), flush=True)
    for proposals, store in (stores := {1_000: new_store(), 100: new_store()}).items():
        fill_review(store, proposals)
    settle()
    with signed_in(stores[1_000]) as many, signed_in(stores[100]) as few:
        jobs = (partial(fetch, client, "/review") for client in (many, few))
        work = "/review over 10,000 entries, with 1,000 proposals against 100"
        print(Result(work, *in_turn(*jobs, 10), most=2), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("stores", nargs="*", help="sqlite, postgres; by default both")
    options = parser.parse_args()
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    if "sqlite" in (options.stores or ["sqlite"]):
        print("SQLite")
        with tempfile.TemporaryDirectory() as scratch:
            paths = (f"{scratch}/{number}.db" for number in count())
            measure(paths.__next__, options.users, lambda: None)
    if "postgres" in (options.stores or ["postgres"]):
        print("PostgreSQL")
        with durable_server() as server:
            # As autovacuum would within minutes, and then not in the middle of the timing.
            measure(server.new_store, options.users, lambda: server.sql("VACUUM ANALYZE"))


if __name__ == "__main__":
    main()
