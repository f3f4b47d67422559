"""The cost of starting: a run in a large Space, and a command in a new process."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import HOOK_EVENTS, SPACEKIT, Result, command, in_turn, make_space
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


def hook(scratch: Path) -> Iterator[Result]:
    """60 entries fit into a hook's reply, and 1,000 do not. Only those must be searched."""
    (scratch / "floor.py").write_text(FLOOR)
    floor = command(sys.executable, scratch / "floor.py", "a", folder=scratch)
    for entries in (60, 1000):
        root = make_space(scratch / f"hook-{entries}")
        with Space.open(root) as space, space.run("a", prompt=False) as run:
            space.clients.install("claude")
            run.remember_many(
                f"Service {number} logs to its own queue." for number in range(entries)
            )
            space.store.index()
        for moment, event in HOOK_EVENTS.items():
            ours = partial(
                subprocess.run,
                [SPACEKIT, "hook", "a", "--client", "claude", "--space", ":/"],
                input=json.dumps(event).encode(),
                cwd=root,
                check=True,
                capture_output=True,
            )
            assert b"could not be read" not in ours().stdout
            work = f"spacekit hook for {moment}, {entries:,} entries, against a typer program"
            most = 4 if entries == 1000 and "prompt" in event else None
            yield Result(work, *in_turn(ours, floor, rounds=30), most=most)
