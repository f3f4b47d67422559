"""The cost of searching overlays that have a stored index."""

import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from benchmarks.measure import (
    SPACEKIT,
    Result,
    command,
    in_turn,
    make_space,
    peak_megabytes,
    queries_for,
    real_texts,
    verdict,
)
from spacekit import Space
from tests.postgres import durable_server


def indexed_recall(scratch: Path, samples: list[Path]) -> Iterator[Result | str]:
    root = make_space(scratch / "space", options="mode: keyword")
    query = queries_for(real_texts(samples, 1000))[7]
    with durable_server() as server:
        for kind in ("SQLite", "PostgreSQL"):
            commands = []
            for size in (100_000, 1000):
                store = server.new_store() if kind == "PostgreSQL" else str(scratch / f"{size}.db")
                yield f"{kind}: {_fill_and_index(root, store, real_texts(samples, size))}"
                commands.append([SPACEKIT, "recall", "a", "--store", store, "--json", "--", query])
            timings = in_turn(*(command(*words, folder=root) for words in commands), rounds=10)
            title = f"spacekit recall in a new process on {kind}, 100,000 entries against 1,000"
            yield Result(title, *timings, most=2)
            large, small = (peak_megabytes(words, root)[1] for words in commands)
            yield (
                f"    {large:.0f} MB against {small:.0f} MB, "
                f"at most 50 more: {verdict(large - small <= 50)}"
            )


def _fill_and_index(root: Path, store: str, texts: list[str]) -> str:
    with Space.open(root, store) as space:
        for start in range(0, len(texts), 1000):
            with space.run("a", prompt=False) as run:
                run.remember_many(texts[start : start + 1000])
        start = time.perf_counter()
        size = space.store.index()["bytes"]
    return (
        f"{len(texts):,} entries with {len(''.join(texts).encode()) / 1e6:.1f} MB of text got an "
        f"index of {size / 1e6:.1f} MB in {time.perf_counter() - start:.1f} s"
    )


def long_entries(scratch: Path, samples: list[Path]) -> Iterator[Result]:
    """An agent reads two `relevant` memories, and one is larger than the cache of indexes."""
    lines, spaces = cycle(real_texts(samples, 20_000)), []
    for size in (4500, 4000):
        root = make_space(scratch / str(size))
        (root / "memory/policy.memory.md").write_text("Refunds take five days.")
        spaces.append(space := Space.open(root))
        for memory in ("notes", "policy"):
            space.edit.attach("a", memory, options={"load": "relevant", "mode": "keyword"})
        for _ in range(size // 100):
            with space.run("a", prompt=False) as run:
                run.remember_many(" ".join(islice(lines, 397))[:16_000] for _ in range(100))
    inputs = {"question": queries_for(real_texts(samples, 1000))[7]}
    with spaces[0] as larger, spaces[1] as smaller:
        timings = in_turn(
            lambda: larger.run("a", inputs=inputs).close(),
            lambda: smaller.run("a", inputs=inputs).close(),
            rounds=30,
        )
    title = "A run with two relevant memories, 4,500 entries of 16,000 characters against 4,000"
    yield Result(title, *timings, most=1.5)
