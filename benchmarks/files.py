"""The cost of validating and watching. The texts come from a folder of real Markdown files."""

import json
import sys
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path

import frontmatter

from benchmarks.measure import SPACEKIT, Result, command, in_turn, peak_megabytes, verdict
from spacekit import Space


def real_space(root: Path, samples: list[Path], files: int) -> Path:
    """`files` memories, each made different, and an agent for every ten of them."""
    for folder in ("memory", "agents"):
        (root / folder).mkdir(parents=True)
    for number, sample in enumerate(islice(cycle(samples), files)):
        data = sample.read_bytes() + b"\n%d\n" % number
        header = b"" if data.startswith(b"---") else b"---\ndescription: Sample\nscope: user\n---\n"
        (root / f"memory/m{number}.memory.md").write_bytes(header + data)
    for start in range(0, files, 10):
        read = json.dumps([f"m{number}" for number in range(start, min(start + 10, files))])
        (root / f"agents/a{start}.agent.md").write_text(f"---\nmemory:\n  read: {read}\n---\n")
    return root


def validating(scratch: Path, samples: list[Path]) -> Iterator[Result | str]:
    root = real_space(scratch, samples, 1000)

    def ours() -> None:
        with Space.open(root) as space:
            space.validate()

    def bare() -> None:
        for path in root.glob("*/*.md"):
            frontmatter.load(str(path))

    title = "validate of 1,000 real files, against a bare frontmatter.load"
    yield Result(f"{title}, in one process", *in_turn(ours, bare, rounds=7), most=4)
    program = "import frontmatter, glob; [frontmatter.load(p) for p in glob.glob('*/*.md')]"
    validate = [SPACEKIT, "validate", "--json"]
    floor = command(sys.executable, "-c", program, folder=root)
    timings = in_turn(command(*validate, folder=root), floor, rounds=7)
    yield Result(f"{title}, each in a new process", *timings, most=4)
    _, peak = peak_megabytes(validate, root)
    yield f"    peak memory {peak:.0f} MB, under 150: {verdict(peak < 150)}"


def testing(scratch: Path, samples: list[Path]) -> Iterator[Result]:
    """Five cases for each of the 100 agents, so that every memory is read by some."""
    kinds = {
        "check the prompt": "prompt: {{has: ['{n}'], lacks: [no such text]}}",
        "check the prompt and a recall": "prompt: {{has: ['{n}']}}\n"
        "  recall: {{query: write unit tests {n}, mode: keyword, misses: [no such text]}}",
    }
    for number, (kind, check) in enumerate(kinds.items()):
        root = real_space(scratch / str(number), samples, 1000)
        for start in range(0, 1000, 10):
            case = "- name: case {n}\n  context: {{user: 7}}\n  " + check + "\n"
            cases = "".join(case.format(n=n) for n in range(start, start + 5))
            (root / f"agents/a{start}.tests.yaml").write_text(cases)
        ours, other = (command(SPACEKIT, name, folder=root) for name in ("test", "validate"))
        title = f"500 cases that {kind} over 1,000 real files, against validate"
        yield Result(title, *in_turn(ours, other, rounds=3), most=3)


def watching(scratch: Path, samples: list[Path]) -> Iterator[Result]:
    roots = [real_space(scratch / str(files), samples, files) for files in (1000, 10)]
    edits = count()
    with Space.open(roots[0]).watch() as large, Space.open(roots[1]).watch() as small:

        def save(root: Path, watcher) -> None:
            (root / "memory/m0.memory.md").write_text(f"Edit {next(edits)}.")
            watcher.next()

        large.next(), small.next()
        timings = in_turn(lambda: save(roots[0], large), lambda: save(roots[1], small), rounds=15)
    yield Result("From a save to watch's report, 1,000 files against 10", *timings, most=2)
