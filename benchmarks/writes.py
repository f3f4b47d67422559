"""The cost of a write and of a run, against their floors."""

import time
from collections.abc import Iterator
from functools import partial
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


def filled(root: Path, entries: int, half_expired: bool) -> Space:
    late = [-2 * 24 * 3600]
    settings = "retention_days: 1" if half_expired else ""
    space = Space.open(make_space(root, settings), clock=lambda: time.time() + late[0])
    for half in (range(entries // 2), range(entries // 2, entries)):
        with space.run("a") as run:
            run.remember_many(map(fact, half))
        late[0] = 0
    return space


def flat_cost(scratch: Path) -> Iterator[Result]:
    facts = map(fact, count(1_000_000))

    def turn(space: Space) -> None:
        with space.run("a") as run:
            run.remember(next(facts))

    for expired, remark in ((False, ""), (True, ", half of them expired")):
        with (
            filled(scratch / f"large{expired}", 100_000, expired) as large,
            filled(scratch / f"small{expired}", 1000, expired) as small,
        ):
            timings = in_turn(partial(turn, large), partial(turn, small), rounds=200)
        title = f"A run and one remember, 100,000 entries against 1,000{remark}"
        yield Result(title, *timings, most=1.5)
