"""`insights` at 100,000 entries against 10,000. Alone: `python -m benchmarks.insights`."""

import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, product
from pathlib import Path

from benchmarks.measure import Result, in_turn, make_space
from spacekit import Space

_PER_USER = 50
_WORDS = list(map("".join, product(*["bdfgklmnprtvz", "aou"] * 2, "bdgkmptz", "ao")))
_ZIPF = list(accumulate(1 / rank for rank in range(20, len(_WORDS) + 20)))


def _varied(chance: random.Random) -> str:
    return " ".join(chance.choices(_WORDS, cum_weights=_ZIPF, k=chance.randint(5, 14)))


def _alike(chance: random.Random) -> str:
    return f"The CSV export of report {chance.randrange(10**9)} times out on large files."


def _nearly_alike(chance: random.Random) -> str:
    """The hard case: every text shares words with most others, and no word is rare."""
    return f"Customer reports {' '.join(chance.sample(_WORDS[:300], 7))}"


def _filled(root: Path, entries: int, text: Callable[[random.Random], str]) -> Space:
    space, chance = (
        Space.open(make_space(root, "scope: user", "mode: keyword"), ":memory:"),
        random.Random(entries),
    )
    for user in range(entries // _PER_USER):
        with space.run("a", {"user": f"user-{user}"}, prompt=False) as run:
            run.recall(text(chance))
            run.remember_many([text(chance) for _ in range(_PER_USER)])
    return space


def insights_growth(folder: Path) -> Iterator[Result]:
    kinds = {"varied": _varied, "all alike": _alike, "nearly alike": _nearly_alike}
    for kind, text in kinds.items():
        with (
            _filled(folder / kind / "large", 100_000, text) as large,
            _filled(folder / kind / "small", 10_000, text) as small,
        ):
            timings = in_turn(partial(large.insights, "notes"), partial(small.insights, "notes"), 2)
        yield Result(f"insights, 100,000 entries against 10,000: {kind}", *timings, 15)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for result in insights_growth(Path(scratch)):
            print(result, flush=True)
