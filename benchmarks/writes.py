"""The cost of a write and of a run, against their floors."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import apsw

from benchmarks.measure import Result, fact, in_turn, make_space
from spacekit import Space


def durable_remember(scratch: Path) -> Iterator[Result]:
    bare = apsw.Connection(str(scratch / "bare.db"))
    bare.pragma("journal_mode", "WAL")
    bare.pragma("synchronous", "FULL")
    bare.execute("CREATE TABLE facts (id INTEGER PRIMARY KEY, text TEXT)")
    facts = map(fact, count())
    with Space.open(make_space(scratch / "space")) as space, space.run("a") as run:
        timings = in_turn(
            lambda: run.remember(next(facts)),
            lambda: bare.execute("INSERT INTO facts (text) VALUES (?)", (next(facts),)),
            rounds=3000,
        )
    bare.close()
    yield Result("One durable remember, against a bare SQLite insert", *timings, most=2)


def filled(root: Path, entries: int) -> Space:
    space = Space.open(make_space(root))
    with space.run("a") as run:
        run.remember_many(map(fact, range(entries)))
    return space


def flat_cost(scratch: Path) -> Iterator[Result]:
    facts = map(fact, count(1_000_000))

    def turn(space: Space) -> None:
        with space.run("a") as run:
            run.remember(next(facts))

    with filled(scratch / "large", 100_000) as large, filled(scratch / "small", 1000) as small:
        timings = in_turn(lambda: turn(large), lambda: turn(small), rounds=200)
    yield Result("A run and one remember, 100,000 entries against 1,000", *timings, most=1.5)
