"""Time two sides in turn, so that both meet the same disk and the same neighbours."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

SPACEKIT = str(Path(sys.executable).parent / "spacekit")


class Timing(NamedTuple):
    """Seconds: the median, and the first and third quartiles."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: list[float]) -> "Timing":
        low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
        return cls(median, low, high)

    def __str__(self) -> str:
        median, low, high = (f"{float(f'{value * 1000:.3g}'):g}" for value in self)
        return f"{median} ms ({low} to {high})"


class Result(NamedTuple):
    work: str
    ours: Timing
    other: Timing
    most: float | None = None
    """The highest ratio that meets the target, if there is one."""

    @property
    def ratio(self) -> float:
        return self.ours.median / self.other.median

    def __str__(self) -> str:
        target = (
            f"at most {self.most:g}: {verdict(self.ratio <= self.most)}"
            if self.most
            else "no target"
        )
        return (
            f"{self.work}\n    {self.ours} against {self.other}: ratio {self.ratio:.3g}, {target}"
        )


HOOK_EVENTS = {
    "a session's start": {"session_id": "s", "hook_event_name": "SessionStart"},
    "a prompt": {"session_id": "s", "prompt": "Where does service 7 log?"},
}
WRITES = [(key, prompt) for key in (None, "key") for prompt in (True, False)]
"""The kinds of `remember`: its `key`, and whether its run has a prompt."""


def write_title(key: str | None, prompt: bool) -> str:
    return (
        f"{'Replacing by key' if key else 'Adding a fact'}, {'with a' if prompt else 'no'} prompt"
    )


def verdict(met: bool) -> str:
    return "ok" if met else "MISSED"


def in_turn(
    ours: Callable[[], object],
    other: Callable[[], object],
    rounds: int,
    before: Callable[[], object] = lambda: None,
) -> tuple[Timing, Timing]:
    """The first call of each side warms up, and is not counted. Nor is `before` each round."""
    samples: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds + 1):
        before()
        for side, kept in zip((ours, other), samples, strict=True):
            start = time.perf_counter()
            side()
            kept.append(time.perf_counter() - start)
    return Timing.of(samples[0][1:]), Timing.of(samples[1][1:])


def peak_megabytes(command: list[str], folder: Path) -> tuple[float, float]:
    """The seconds and the peak memory of one command.

    A small process starts it, because a child inherits the peak of its parent.
    """
    program = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, *command], cwd=folder)
    seconds, peak = map(float, output.split())
    return seconds, peak / (1024**2 if sys.platform == "darwin" else 1024)


def make_space(root: Path, settings: str = "", options: str = "") -> Path:
    """A Space whose agent `a` writes the memory `notes`, and reads it with these options."""
    for folder in ("memory", "agents"):
        (root / folder).mkdir(parents=True)
    (root / "memory/notes.memory.md").write_text(f"---\nmax_entries: 1000000\n{settings}\n---\n")
    (root / "agents/a.agent.md").write_text(
        f"---\nmemory: {{read: [{{name: notes, {options}}}], write: notes}}\n---\nHelp.\n"
    )
    return root


def real_texts(samples: list[Path], number: int) -> list[str]:
    """Lines of prose from real files, each made different."""
    lines = [
        line.strip()
        for sample in samples
        for line in sample.read_text(encoding="utf-8").split("\n")
        if 40 <= len(line.strip()) <= 300 and len(line.split()) > 5
    ]
    return [f"{line} ({n})" for n, line in zip(range(number), cycle(lines))]


def queries_for(texts: list[str]) -> list[str]:
    """The first eight words of texts from all over the set."""
    return [" ".join(text.split()[:8]).lstrip("-") for text in texts[:: len(texts) // 100 + 1]]


def command(*arguments: object, folder: Path) -> Callable[[], object]:
    return partial(
        subprocess.run, [*map(str, arguments)], cwd=folder, check=True, capture_output=True
    )


def fact(number: int) -> str:
    return f"Customer {number} prefers email, and asks for invoices on the first of the month."
