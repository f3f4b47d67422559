"""What deleting costs: `python -m benchmarks.deleting [--postgres]`.

Times each call of an agent while a backlog is pruned, and an import past many erasure records.
"""

import argparse
import io
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from benchmarks.measure import Result, Timing, fact, make_space, verdict
from spacekit import Space
from spacekit.core.times import SECOND
from spacekit.runtime.erasure_records import ErasureTarget, hashed_context
from spacekit.store.deleting import erasures
from spacekit.store.drivers.location import database_at

BACKLOG, ERASURES, USERS = 100_000, 10_000, 1_000
_LONGEST_WAIT = 0.05
_MONTH = 31 * 24 * 3600


def expiring_for_many(space: Space) -> None:
    for user in range(USERS):
        with space.run("a", {"user": user}, prompt=False) as run:
            run.remember_many(
                {"text": fact(n), "retention_days": 1} for n in range(BACKLOG // USERS)
            )


def expiring_for_one(space: Space) -> None:
    with space.run("a", {"user": 0}, prompt=False) as run:
        for start in range(0, BACKLOG, 1000):
            numbers = range(start, start + 1000)
            run.remember_many({"text": fact(n), "retention_days": 1} for n in numbers)


def one_forgotten_key(space: Space) -> None:
    with space.run("a", {"user": 0}, prompt=False) as run:
        for start in range(0, BACKLOG, 1000):
            run.remember_many({"text": fact(n), "key": "k"} for n in range(start, start + 1000))
    space.store.forget(space.store.entries()[0].id)


def inputs(space: Space) -> None:
    for user in range(BACKLOG):
        space.run("a", {"user": user % USERS}, {"question": fact(user)}, prompt=False).close()


def backlog(root: Path, store: str, fill: Callable[[Space], None]) -> str:
    """Another user's writes go on until nothing is overdue. The longest counts."""
    seconds = []
    with Space.open(root, store) as space:
        fill(space)
    with Space.open(root, store, clock=lambda: time.time() + _MONTH) as space:
        due, numbers = space.store.stats().overdue, count()
        with space.run("a", {"user": "other"}, prompt=False) as run:
            while space.store.stats().overdue:
                for _ in range(500):
                    start = time.perf_counter()
                    run.remember(fact(next(numbers)))
                    seconds.append(time.perf_counter() - start)
    return (
        f"A backlog of {due:,}: {fill.__name__.replace('_', ' ')}\n    gone within "
        f"{len(seconds):,} writes of {Timing.of(seconds)}; the longest took "
        f"{max(seconds) * 1000:.0f} ms: {verdict(max(seconds) <= _LONGEST_WAIT)}"
    )


def import_past_erasures(root: Path, stores: Iterator[str]) -> Result:
    with Space.open(root, ":memory:") as source:
        for user in range(USERS):
            with source.run("a", {"user": user}, {"question": fact(user)}) as run:
                run.remember_many(map(fact, range(20)))
        source.store.export(export := io.StringIO())
    lines, samples = export.getvalue().splitlines(), {ERASURES: [], 0: []}
    for records, kept in [*samples.items()] * 5:
        store, now = next(stores), round(time.time() * SECOND)
        # As `erase` would leave them, which takes far longer than the import.
        targets = (ErasureTarget(hashed_context({"user": f"gone {n}"})) for n in range(records))
        with closing(database_at(store, None)) as database, database.write() as tx:
            erasures.add(tx, [one.as_row("default", now) for one in targets])
        with Space.open(root, store) as space:
            space.store.instances()  # It connects.
            start = time.perf_counter()
            space.store.import_(lines)
            kept.append(time.perf_counter() - start)
    title = f"An import of {len(lines):,} records, with {ERASURES:,} erasures and with none"
    return Result(title, *map(Timing.of, samples.values()), most=1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="on PostgreSQL, not SQLite")
    logging.disable(logging.WARNING)  # The entries outgrow the budget.
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        root = make_space(scratch / "space", "scope: user")
        stores = (str(scratch / f"{number}.db") for number in count())
        if parser.parse_args().postgres:
            from tests.postgres import durable_server

            stores = iter(stack.enter_context(durable_server()).new_store, None)
        for fill in expiring_for_many, expiring_for_one, one_forgotten_key, inputs:
            print(backlog(root, next(stores), fill), flush=True)
        print(import_past_erasures(root, stores))


if __name__ == "__main__":
    main()
