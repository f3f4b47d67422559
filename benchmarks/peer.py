"""Against LangGraph's SqliteStore, with the same texts and the same embedding model.

As a program, this is the peer's new process: `python -m benchmarks.peer STORE QUERY`.
"""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path

# The peer's search is a SQLite extension, which many builds of Python cannot load.
if not hasattr(sqlite3.Connection, "enable_load_extension"):
    sys.modules["sqlite3"] = __import__("pysqlite3")

from langgraph.store.base import PutOp
from langgraph.store.sqlite import SqliteStore

from benchmarks.measure import (
    SPACEKIT,
    WRITES,
    Result,
    command,
    fact,
    in_turn,
    make_space,
    peak_megabytes,
    queries_for,
    real_texts,
    verdict,
    write_title,
)
from spacekit import Space
from spacekit.search.embedder import embedder_for

NAMESPACE = ("notes",)


@contextmanager
def peer_store(path: Path, *, embedding: bool) -> Iterator[SqliteStore]:
    def embed(texts: list[str]) -> list[list[float]]:
        return embedder_for(None).embed(texts).tolist()

    index = {"dims": 384, "embed": embed, "fields": ["text"]} if embedding else None
    with SqliteStore.from_conn_string(str(path), index=index) as store:
        store.setup()
        yield store


def peer_put(scratch: Path) -> Iterator[Result]:
    numbers = count()
    for case, (key, prompt) in enumerate(WRITES):
        with (
            peer_store(scratch / f"peer{case}.db", embedding=False) as peer,
            Space.open(make_space(scratch / f"space{case}")) as space,
            space.run("a", prompt=prompt) as run,
        ):
            timings = in_turn(
                lambda key=key: run.remember(fact(next(numbers)), key),
                lambda key=key: peer.put(
                    NAMESPACE, key or str(next(numbers)), {"text": fact(next(numbers))}
                ),
                rounds=2000,
            )
        yield Result(f"{write_title(key, prompt)}, against the peer's put", *timings, most=1)


@contextmanager
def both(scratch: Path, texts: list[str]) -> Iterator[tuple[Space, SqliteStore]]:
    with (
        peer_store(scratch / "peer.db", embedding=True) as peer,
        Space.open(make_space(scratch / "space")) as space,
    ):
        for start in range(0, len(texts), 500):
            batch = enumerate(texts[start : start + 500], start)
            peer.batch([PutOp(NAMESPACE, str(n), {"text": text}) for n, text in batch])
        with space.run("a") as run:
            run.remember_many(texts)
        yield space, peer


def warm_recall(scratch: Path, samples: list[Path]) -> Iterator[Result]:
    texts = real_texts(samples, 10_000)
    with both(scratch, texts) as (space, peer), space.run("a") as run:
        new_texts = (f"{text} (new)" for text in texts)
        old_ids = (entry.id for entry in space.store.entries(limit=1000, offset=5000))
        changes = {
            "": lambda: None,
            " after a write": lambda: run.remember(next(new_texts)),
            " after a removal": lambda: space.store.forget(next(old_ids)),
        }
        for mode, most in (("keyword", 0.15), ("hybrid", 0.5)):
            for when, change in changes.items():
                ours, theirs = cycle(queries_for(texts)), cycle(queries_for(texts))
                timings = in_turn(
                    lambda: run.recall(next(ours), 10, mode),  # noqa: B023  Called in this turn.
                    lambda: peer.search(NAMESPACE, query=next(theirs), limit=10),  # noqa: B023
                    rounds=200,
                    before=change,
                )
                title = f"Warm {mode} recall over 10,000 entries{when}, against the peer's search"
                yield Result(title, *timings, most=most)


def cold_recall(scratch: Path, samples: list[Path]) -> Iterator[Result | str]:
    texts, root = real_texts(samples, 1000), scratch / "space"
    query = queries_for(texts)[7]
    with both(scratch, texts) as (space, _):
        space.store.index()
    checkout = Path(__file__).parent.parent
    peer = command(
        sys.executable, "-m", "benchmarks.peer", scratch / "peer.db", query, folder=checkout
    )
    commands = {
        "one keyword recall": ["recall", "a", "--mode", "keyword", "--json", "--", query],
        "one default recall": ["recall", "a", "--json", "--", query],
        "a prompt past its budget": ["prompt", "a", f"--input=question={query}"],
    }
    for work, arguments in commands.items():
        timings = in_turn(command(SPACEKIT, *arguments, folder=root), peer, rounds=10)
        title = f"A new process and {work} over 1,000 entries, against the peer's search"
        yield Result(title, *timings, most=1)
        _, peak = peak_megabytes([SPACEKIT, *arguments], root)
        yield f"    It peaks at {peak:.0f} MB, at most 300: {verdict(peak < 300)}"


if __name__ == "__main__":
    with peer_store(Path(sys.argv[1]), embedding=True) as store:
        print(store.search(NAMESPACE, query=sys.argv[2], limit=5))
