"""The cost of starting: a run in a large Space, and a command in a new process."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import SPACEKIT, Result, command, in_turn, make_space
from spacekit import Space

FLOOR = """
import apsw, frontmatter, typer

def main(name: str) -> None:
    print(name)

typer.run(main)
"""


def large_space(scratch: Path) -> Iterator[Result]:
    spaces = []
    for memories in (10_000, 10):
        root = make_space(scratch / str(memories))
        for number in range(memories - 1):
            (root / f"memory/m{number}.memory.md").write_text(f"Memory {number}.")
        spaces.append(Space.open(root))
    with spaces[0] as large, spaces[1] as small:
        timings = in_turn(
            lambda: large.run("a").close(), lambda: small.run("a").close(), rounds=500
        )
    yield Result("A run, in a Space of 10,000 memories against 10", *timings, most=1.5)


def new_process(scratch: Path) -> Iterator[Result]:
    sample, ignore = Path(__file__).parent.parent / "sample_space", shutil.ignore_patterns(".*")
    root = shutil.copytree(sample, scratch / "space", ignore=ignore)
    (scratch / "floor.py").write_text(FLOOR)
    timings = in_turn(
        command(SPACEKIT, "prompt", "support", "--context", "contract_id=88", folder=root),
        command(sys.executable, scratch / "floor.py", "support", folder=root),
        rounds=30,
    )
    yield Result(
        "spacekit prompt in a new process, against a bare typer program", *timings, most=1.3
    )
