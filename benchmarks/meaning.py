"""What the default search costs in a warm process, with 1,000 entries."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from benchmarks.measure import Result, in_turn, make_space, queries_for, real_texts
from spacekit import Space


def past_budget(scratch: Path, samples: list[Path]) -> Iterator[Result]:
    texts = real_texts(samples, 1400)
    stored, later = texts[:1000], iter(texts[1000:])
    with Space.open(make_space(scratch / "space")) as space, space.run("a", prompt=False) as run:
        run.remember_many(stored)
        ours, theirs = cycle(queries_for(stored)), cycle(queries_for(stored))

        def recall() -> None:
            run.recall(next(theirs))

        def start_run() -> None:
            space.run("a", inputs={"question": next(ours)}).close()

        def remember() -> None:
            run.call("remember", {"text": next(later)})

        title = "A warm run past its budget, with 1,000 entries{}, against a warm recall"
        yield Result(title.format(""), *in_turn(start_run, recall, rounds=200), most=3)
        after_a_write = in_turn(start_run, recall, rounds=100, before=remember)
        yield Result(title.format(", after a write"), *after_a_write)
        timings = in_turn(remember, recall, rounds=200)
        yield Result(
            "A model's remember, with 1,000 entries, against a warm recall", *timings, most=2
        )
