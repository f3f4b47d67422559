"""The cost of a write and of a run, against their floors."""

import multiprocessing
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import apsw

from benchmarks.measure import WRITES, Result, Timing, fact, in_turn, make_space, write_title
from spacekit import Space
from tests.postgres import durable_server

_EACH = 500


def durable_remember(scratch: Path) -> Iterator[Result]:
    facts = map(fact, count())
    for number, (key, prompt) in enumerate(WRITES):
        bare = apsw.Connection(str(scratch / f"bare{number}.db"))
        bare.execute("PRAGMA synchronous = FULL")
        bare.pragma("journal_mode", "WAL")
        bare.execute("CREATE TABLE facts (id INTEGER PRIMARY KEY, text TEXT)")
        insert = partial(bare.execute, "INSERT INTO facts (text) VALUES (?)")
        with (
            Space.open(make_space(scratch / f"space{number}")) as space,
            space.run("a", prompt=prompt) as run,
        ):
            timings = in_turn(
                lambda key=key, run=run: run.remember(next(facts), key),
                lambda insert=insert: insert((next(facts),)),
                rounds=3000,
            )
        bare.close()
        yield Result(
            f"{write_title(key, prompt)}, against a bare SQLite insert", *timings, most=2.5
        )


def filled(root: Path, entries: int, half_expired: bool) -> Space:
    late = [-2 * 24 * 3600]
    settings = "retention_days: 1" if half_expired else ""
    space = Space.open(
        make_space(root, settings, "load: full, mode: keyword"), clock=lambda: time.time() + late[0]
    )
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


def relevant_cost(scratch: Path) -> Iterator[Result]:
    def turn(space: Space) -> None:
        space.run("a", inputs={"question": "Which customer prefers email?"}).close()

    with (
        filled(scratch / "large", 100_000, False) as large,
        filled(scratch / "small", 1000, False) as small,
    ):
        for space in (large, small):
            space.edit.attach("a", "notes", options={"load": "relevant"})
        timings = in_turn(partial(turn, large), partial(turn, small), rounds=30)
    yield Result("A run with load: relevant, 100,000 entries against 1,000", *timings)


def _postgres_worker(job: tuple[str, Path, int, bool]) -> tuple[float, float]:
    """When one process began and ended its writes, each to an overlay of its own."""
    import psycopg

    url, root, worker, bare = job
    facts = [fact(time.time_ns() + number) for number in range(_EACH + 1)]
    with (
        psycopg.connect(url.partition("?")[0], autocommit=True) as connection,
        Space.open(root, url) as space,
        space.run("a", {"user": worker}) as run,
    ):
        insert = partial(connection.execute, "INSERT INTO facts (text) VALUES (%s)")
        write = (lambda text: insert((text,))) if bare else run.remember
        write(facts.pop())
        _barrier.wait()
        start = time.monotonic()
        for text in facts:
            write(text)
        return start, time.monotonic()


def _share(barrier) -> None:
    global _barrier
    _barrier = barrier


def postgres_writers(scratch: Path) -> Iterator[Result]:
    root, samples = make_space(scratch / "space", "scope: user"), {False: [], True: []}
    with (
        durable_server() as server,
        multiprocessing.Pool(8, _share, (multiprocessing.Barrier(8),)) as pool,
    ):
        url = server.new_store()
        server.sql("CREATE TABLE facts (id BIGSERIAL PRIMARY KEY, text TEXT)")
        for bare in (False, True) * 5:
            jobs = [(url, root, worker, bare) for worker in range(8)]
            starts, ends = zip(*pool.map(_postgres_worker, jobs, chunksize=1), strict=True)
            samples[bare].append((max(ends) - min(starts)) / (8 * _EACH))
    title = "One remember on PostgreSQL from eight processes, an overlay each, against bare inserts"
    yield Result(title, Timing.of(samples[False]), Timing.of(samples[True]))
