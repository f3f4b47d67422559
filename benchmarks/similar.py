"""How often `run.similar` flags the paraphrases and the unrelated among pairs of sentences.

Run `python -m benchmarks.similar FILE...`. Each line of a file has a score and two sentences, with
tabs between them. Scores run from 0 (unrelated) to 5 (the same meaning), as in the STS Benchmark.
"""

import sys
import tempfile
from pathlib import Path

from spacekit import Space
from tests.support import notes_space, write_files

BANDS = {
    "paraphrases (4 or more)": lambda score: score >= 4,
    "unrelated (1 or less)": lambda score: score <= 1,
    "not equivalent (below 2)": lambda score: score < 2,
}


def flagged(space: Space, overlay: str, stored: str, text: str) -> bool:
    with space.run("a", {"pair": overlay}, prompt=False) as run:
        run.remember(stored)
        return bool(run.similar(text))


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Space.open(write_files(Path(folder), notes_space("scope: pair")), ":memory:") as space,
    ):
        for file, path in enumerate(map(Path, sys.argv[1:])):
            lines = [line.split("\t") for line in path.read_text("utf-8").split("\n") if line]
            results = [
                (float(score), flagged(space, f"{file} {number}", one, other))
                for number, (score, one, other) in enumerate(lines)
            ]
            for name, holds in BANDS.items():
                band = [is_flagged for score, is_flagged in results if holds(score)]
                print(f"{path.name}: {sum(band) / len(band):.1%} of {len(band):,} {name}")


if __name__ == "__main__":
    main()
