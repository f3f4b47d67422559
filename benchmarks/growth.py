"""Time and peak memory of whole commands, at a usual size and at ten times that."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.files import real_space
from benchmarks.measure import SPACEKIT, make_space, peak_megabytes, real_texts
from spacekit import Space


def changed_repository(root: Path, samples: list[Path], files: int) -> Path:
    """A Space in git, in which every tenth memory has changed since the commit."""
    real_space(root, samples, files)
    git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Seeds", "--no-gpg-sign"]):
        subprocess.run([*git, *arguments], cwd=root, check=True)
    for number in range(0, files, 10):
        with (root / f"memory/m{number}.memory.md").open("a", encoding="utf-8") as file:
            file.write("One more line.\n")
    return root


def half_expired(root: Path, samples: list[Path], entries: int) -> Path:
    texts = real_texts(samples, entries)
    make_space(root, "retention_days: 1", "mode: keyword")
    for half, clock in ((texts[::2], lambda: time.time() - 2 * 86_400), (texts[1::2], time.time)):
        with Space.open(root, clock=clock) as space:
            for start in range(0, len(half), 100):
                with space.run("a", prompt=False) as run:
                    run.remember_many(half[start : start + 100])
    return root


def growth(scratch: Path, samples: list[Path]) -> Iterator[str]:
    jobs = [
        (changed_repository, 300, "files", ["validate", "pack -o out.zip", "diff"]),
        (
            half_expired,
            10_000,
            "entries",
            ["recall a errors", "store export -o out.jsonl", "store prune -y"],
        ),
    ]
    for prepare, usual, unit, commands in jobs:
        roots = [
            prepare(scratch / f"{unit}{size}", samples, size) for size in (2, usual, 10 * usual)
        ]
        for words in commands:
            empty, small, large = (least_cost(root, words.split()) for root in roots)
            seconds, peaks = ([cost[n] - empty[n] for cost in (small, large)] for n in (0, 1))
            yield (
                f"{words}, {usual:,} then {10 * usual:,} {unit}, above a near-empty job's "
                f"{empty[0]:.2f} s and {empty[1]:.0f} MB\n"
                f"    {seconds[0]:.2f} s then {seconds[1]:.2f} s; "
                f"{peaks[0]:.0f} MB then {peaks[1]:.0f} MB"
            )


def moving_in(scratch: Path, samples: list[Path]) -> Iterator[str]:
    """mem0's records as one JSON value, with the users mixed. Each has 50."""
    for records in (50, 10_000, 100_000):
        root, users = (
            make_space(scratch / str(records), "scope: user", "mode: keyword"),
            records // 50,
        )
        results = [
            {"id": f"m{n}", "memory": text, "user_id": f"u{n % users}", "created_at": "2025-03-01"}
            for n, text in enumerate(real_texts(samples, records))
        ]
        size = (root / "mem0.json").write_text(json.dumps({"results": results}))
        words = ["remember", "a", "--from", "mem0.json", "--format", "mem0", "--map=user_id=user"]
        seconds, peak = peak_megabytes([SPACEKIT, *words], root)
        yield (
            f"remember --from, {records:,} records of {users:,} users, {size / 1e6:.1f} MB\n"
            f"    {seconds:.1f} s, peak {peak:.0f} MB"
        )


def least_cost(root: Path, words: list[str]) -> tuple[float, ...]:
    """The least time and peak memory of three tries, each on a fresh copy."""
    tries = []
    for _ in range(3):
        copy = shutil.copytree(root, root.with_name("copy"))
        tries.append(peak_megabytes([SPACEKIT, *words], copy))
        shutil.rmtree(copy)
    return tuple(map(min, zip(*tries, strict=True)))
