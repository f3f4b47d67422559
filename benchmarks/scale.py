"""One user's upkeep in a store of two sizes: `python -m benchmarks.scale [--users N] [STORE ...]`.

The large store has N users, and the small one a tenth of that. The two take turns, each time with
another user, while a process of its own writes to each, resting 2 ms between its runs.
"""

import argparse
import logging
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from itertools import count

from benchmarks.measure import Result, fact, in_turn, verdict
from benchmarks.population import ENTRIES, RUNS, SAMPLE, populate
from spacekit import Space
from tests.postgres import durable_server

ROUNDS = 40
Context = dict[str, str]
JOBS: dict[str, Callable[[Space, Context, str], object]] = {
    "store list --context": lambda space, user, entry: (
        space.store.entries(context=user),
        space.store.overlays(context=user, unclaimed=True, limit=1),
    ),
    "store list's check for unclaimed overlays": lambda space, user, entry: space.store.overlays(
        unclaimed=True, limit=1
    ),
    "show --context": lambda space, user, entry: space.store.entries(
        memory="customer-notes", context=user
    ),
    "trace --context": lambda space, user, entry: [
        space.traces.events(run.id) for run in space.traces.runs(context=user)
    ],
    "trace --entry": lambda space, user, entry: space.traces.runs(entry=entry),
    "store erase --context": lambda space, user, entry: space.store.erase(context=user),
}


def _write(store: str, ready, stop, longest) -> None:
    """Any failure ends the process, which `writer_beside` reports."""
    with Space.open(SAMPLE, store) as space:
        space.check()
        for number in count():
            start = time.perf_counter()
            with space.run("support", {"contract_id": f"writer-{number // 20}"}) as run:
                run.remember(fact(number))
            longest.value = max(longest.value, time.perf_counter() - start)
            ready.set()
            if stop.wait(0.002):
                return


@contextmanager
def writer_beside(store: str, size: str) -> Iterator[None]:
    spawn = multiprocessing.get_context("spawn")
    ready, stop, longest = spawn.Event(), spawn.Event(), spawn.Value("d", 0)
    process = spawn.Process(target=_write, args=(store, ready, stop, longest))
    process.start()
    try:
        ready.wait(60)
        yield
    finally:
        stop.set()
        process.join()
    outcome = "never failed" if process.exitcode == 0 else "FAILED"
    met = verdict(process.exitcode == 0 and longest.value <= 1)
    print(f"The writer in the {size} store {outcome}. Its longest run took", end=" ")
    print(f"{longest.value:.3f} s, at most 1: {met}")


def _one_user_at_a_time(space: Space, job: Callable) -> Callable[[], object]:
    users = [{"contract_id": f"user-{number}"} for number in range(ROUNDS + 1)]
    turns = iter([(user, space.store.entries(context=user)[-1].id) for user in users])
    return lambda: job(space, *next(turns))


def measure(new_store: Callable[[], str], size_of: Callable[[str], int], users: int) -> None:
    large, small = stores = new_store(), new_store()
    populate(large, users)
    populate(small, users // 10)
    print(
        f"{users:,} users, {ENTRIES} entries and {RUNS} runs each: {size_of(large) / 1e6:,.0f} MB"
    )
    with ExitStack() as stack:
        spaces = [stack.enter_context(Space.open(SAMPLE, store)) for store in stores]
        stack.enter_context(writer_beside(large, "large"))
        stack.enter_context(writer_beside(small, "small"))
        for title, job in JOBS.items():
            sides = (_one_user_at_a_time(space, job) for space in spaces)
            print(Result(f"{title}, at ten times the size", *in_turn(*sides, ROUNDS), most=2))
        start = time.perf_counter()
        pruned = spaces[0].store.prune(older_than=timedelta(days=1))["runs"]
        print(f"prune: {(time.perf_counter() - start) / pruned * 1000:.3f} ms for each run")
    for entries in (0, ENTRIES):
        size = _size_of_a_read(new_store(), size_of, entries)
        print(f"A run that only reads {entries} entries: {size:,.0f} bytes")


def _size_of_a_read(store: str, size_of: Callable[[str], int], entries: int) -> float:
    sizes, user = [], {"contract_id": 88}
    with Space.open(SAMPLE, store) as space, space.run("support", user) as run:
        run.remember_many(map(fact, range(entries)))
    for runs in (500, 5000):
        with Space.open(SAMPLE, store) as space:
            for _ in range(runs):
                space.run("support", user).close()
        sizes.append(size_of(store))
    return (sizes[1] - sizes[0]) / 5000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("stores", nargs="*", help="sqlite, postgres; by default both")
    options = parser.parse_args()
    if options.users < 10 * (ROUNDS + 1):
        parser.error(f"--users must be at least {10 * (ROUNDS + 1)}")
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    if "sqlite" in (options.stores or ["sqlite"]):
        print("SQLite")
        with tempfile.TemporaryDirectory() as scratch:
            paths = (f"{scratch}/{number}.db" for number in count())
            measure(paths.__next__, os.path.getsize, options.users)
    if "postgres" in (options.stores or ["postgres"]):
        print("PostgreSQL")
        with durable_server() as server:
            measure(server.new_store, server.size_of, options.users)


if __name__ == "__main__":
    main()
