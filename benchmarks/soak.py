"""Use one store from several processes, then check that nothing acknowledged was lost.

    python -m benchmarks.soak [--seconds N] [--store PATH-or-URL | --pgbouncer]

A day passes every ten seconds, so that entries expire and pruning has work. What is searched stays
about the same size, so only caches may grow. The soak has an instance of its own.
"""

import argparse
import io
import json
import logging
import os
import resource
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack, suppress
from datetime import timedelta
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import fact
from spacekit import Space

MEGABYTE = 1024**2
SPEED = 24 * 3600 / 10
STALL_SECONDS = 15
SEED_END = "That is all."
FILES = {
    "memory/kept.memory.md": "---\nmax_entries: 1000000\n---\n",
    "memory/passing.memory.md": "---\nmax_entries: 1000000\nretention_days: 1\n---\n",
    "memory/rules.memory.md": SEED_END,
    "memory/personal.memory.md": "---\nscope: user\n---\n",
    "agents/helper.agent.md": "---\nmemory: {read: [rules, personal], write: personal}\n---\n",
    "agents/keeper.agent.md": "---\nmemory: {read: [rules, kept], write: kept}\n---\n",
    "agents/finder.agent.md": "---\nmemory: {read: [rules, passing], write: passing}\n---\n",
}


class Soak(NamedTuple):
    root: Path
    store: str
    instance: str
    start: float
    seconds: float

    def clock(self) -> float:
        return self.start + (time.time() - self.start) * SPEED

    def open(self) -> Space:
        return Space.open(self.root, self.store, self.instance, clock=self.clock)


class Usage(NamedTuple):
    peak_megabytes: float
    open_files: int

    @classmethod
    def now(cls) -> "Usage":
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        unit = MEGABYTE if sys.platform == "darwin" else 1024
        return cls(peak / unit, len(os.listdir("/dev/fd")))

    def __str__(self) -> str:
        return f"{self.peak_megabytes:5.1f} MB, {self.open_files:2} files"


Job = Callable[[Space, Path], Iterator[None]]
"""Yields after each step."""


def write(space: Space, root: Path) -> Iterator[None]:
    """Adds facts and corrects keyed ones. The receipts go to a file, to stay out of memory."""
    name = secrets.token_hex(4)
    with (root / f"{name}.receipts").open("w", encoding="utf-8", buffering=1) as receipts:
        for number in count():
            with space.run("keeper") as run:
                if SEED_END not in run.prompt:
                    raise AssertionError("A run saw only part of a seed.")
                for key in (None, f"{name}-{number % 50}"):
                    text = f"{name}: {fact(number)}"
                    print(json.dumps([run.remember(text, key).entry.id, text]), file=receipts)
            yield


def search(space: Space, root: Path) -> Iterator[None]:
    while True:
        word = secrets.token_hex(8)
        with space.run("finder") as run:
            id = run.remember(f"Parcel {word} is on its way.").entry.id
            if id not in [hit.id for hit in run.recall(word)]:
                raise AssertionError("A search missed what was just remembered.")
            if not run.recall("refund rule", memory="rules") and "refund" in run.prompt:
                raise AssertionError("A search missed the seed.")
        yield


def prune(space: Space, root: Path) -> Iterator[None]:
    while True:
        space.store.prune(older_than=timedelta(days=1), actor="soak")
        time.sleep(1)
        yield


def edit(space: Space, root: Path) -> Iterator[None]:
    for number in count():
        rules = [f"# Rule {rule}\n\nRefund within {number} days.".lower() for rule in range(50)]
        (root / "saved").write_text("\n\n".join([*rules, SEED_END]), encoding="utf-8")
        os.replace(root / "saved", root / "memory/rules.memory.md")
        if rules[0] not in space.preview("keeper"):
            raise AssertionError("An edit of the seed did not reach the next prompt.")
        time.sleep(0.2)
        yield


def erase(space: Space, root: Path) -> Iterator[None]:
    """Serves two users, erases one, and checks both. A SQLite store's files are searched too."""
    while True:
        gone, kept = users = [{"user": f"u{secrets.token_hex(8)}"} for _ in range(2)]
        for user in users:
            with space.run("helper", user, {"question": user["user"]}) as run:
                run.remember_many(f"{user['user']}: {fact(number)}" for number in range(5))
                run.recall(user["user"])
        space.store.erase(context=gone, actor="soak")
        if [len(space.store.entries(context=user)) for user in users] != [0, 5]:
            raise AssertionError("An erasure took too little or too much.")
        files = [str(path) for path in root.glob("store.db*")]
        # In a process of its own, since closing the file here would drop this one's locks on it.
        if files and subprocess.run(["grep", "-qsF", gone["user"], *files]).returncode == 0:
            raise AssertionError("An erased user's bytes are still on disk.")
        space.store.erase(context=kept, actor="soak")
        yield


class _SlowReader(io.StringIO):
    """Stalls once, early in an export, and keeps nothing."""

    lines = 0

    def write(self, text: str) -> int:
        self.lines += 1
        if self.lines == 2:
            time.sleep(STALL_SECONDS)
        return len(text)


def export(space: Space, root: Path) -> Iterator[None]:
    while True:
        time.sleep(STALL_SECONDS)
        space.store.export(_SlowReader())
        yield


JOBS: tuple[Job, ...] = (write, write, search, search, prune, edit, erase, export)


def work(soak: Soak, job: Job) -> str:
    """Memory and open files are noted after a third of the time, and at the end."""
    logging.getLogger("spacekit").setLevel(logging.ERROR)  # Each run warns of its full budget.
    early, longest = None, 0.0
    with soak.open() as space:
        steps = enumerate(job(space, soak.root), 1)
        while True:
            began = time.monotonic()
            done, _ = next(steps)
            longest = max(longest, time.monotonic() - began)
            part = (time.time() - soak.start) / soak.seconds
            if part >= 1 / 3:
                early = early or Usage.now()
            if part >= 1:
                pace = f"{done:7,} steps, the longest {longest:5.2f} s"
                return f"{job.__name__:6} {pace}   early {early}   late {Usage.now()}"


def lost(soak: Soak) -> tuple[int, int]:
    """How many acknowledged entries lack their last text in the store, and how many there are."""
    expected: dict[str, str] = {}
    for path in soak.root.glob("*.receipts"):
        expected.update(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    with soak.open() as space:
        stored = {entry.id: entry.text for entry in space.store.entries(memory="kept", limit=10**9)}
    return len(expected.items() - stored.items()), len(expected)


def run(root: Path, store: str, seconds: float) -> bool:
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    soak, wal = Soak(root, store, f"soak-{secrets.token_hex(4)}", time.time(), seconds), 0
    with ProcessPoolExecutor(len(JOBS), get_context("spawn")) as pool:
        workers = [pool.submit(work, soak, job) for job in JOBS]
        while wait(workers, timeout=0.05).not_done:
            with suppress(OSError):  # PostgreSQL has no such file.
                wal = max(wal, os.path.getsize(f"{store}-wal"))
    for worker in workers:
        print(worker.result())
    if wal:
        print(f"The WAL peaked at {wal / MEGABYTE:.1f} MB.")
    missing, acknowledged = lost(soak)
    print(f"Lost {missing:,} of {acknowledged:,} acknowledged entries in {soak.instance}.")
    return not missing


def main() -> None:
    parser = argparse.ArgumentParser(description="Soak one store from several processes.")
    parser.add_argument("--seconds", type=float, default=180)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--pgbouncer", action="store_true", help="A new PostgreSQL behind one.")
    where.add_argument("--store", help="A SQLite file or PostgreSQL URL; by default a new file.")
    options = parser.parse_args()
    if not options.seconds > 0:
        parser.error("--seconds must be more than 0")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        store = options.store or f"{folder}/store.db"
        if options.pgbouncer:
            from tests.pgbouncer import Pooler
            from tests.postgres import durable_server

            server = servers.enter_context(durable_server())
            store = servers.enter_context(Pooler(server, 4)).through(server.new_store())
        whole = run(Path(folder), store, options.seconds)
    sys.exit(0 if whole else 1)


if __name__ == "__main__":
    main()
