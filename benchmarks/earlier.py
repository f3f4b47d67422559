"""Against an earlier commit: `python -m benchmarks.earlier REF [NAME ...] [--data FOLDER]`.

Each side runs in processes of its own, which import their own copy of the package. The sides take
turns, so that both meet the same disk and the same neighbours.
"""

import argparse
import compileall
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count, islice, product
from pathlib import Path

from benchmarks.files import real_space
from benchmarks.measure import (
    HOOK_EVENTS,
    WRITES,
    Result,
    Timing,
    fact,
    in_turn,
    make_space,
    write_title,
)

CHECKOUT = Path(__file__).parent.parent
_WORKER = "from benchmarks.earlier import write_on_demand; write_on_demand()"
_RUNNER = "from benchmarks.earlier import run_on_demand; run_on_demand()"
_VALIDATOR = "from benchmarks.earlier import validate_on_demand; validate_on_demand()"


def write_on_demand() -> None:
    """For each number on standard input, make that many writes and print their seconds."""
    from spacekit import Space

    logging.disable(logging.WARNING)  # The entries outgrow the budget.
    (root, store, key, prompt), facts = json.loads(sys.argv[1]), map(fact, count())
    with (
        Space.open(root, store) as space,
        space.run("a", {"user": os.getpid()}, prompt=prompt) as run,
    ):
        for line in sys.stdin:
            start = time.perf_counter()
            for text in islice(facts, int(line)):
                run.remember(text, key)
            print(time.perf_counter() - start, flush=True)


def run_on_demand() -> None:
    """For each line on standard input, time a run that shows 100 entries."""
    from spacekit import Space

    with Space.open(".", "runs.db") as space:
        with space.run("a", {"user": 1}, prompt=False) as run:
            run.remember_many(map(fact, range(100)))
        for _ in sys.stdin:
            start = time.perf_counter()
            space.run("a", {"user": 1}, {"question": "Who prefers email?"}).close()
            print(time.perf_counter() - start, flush=True)


def validate_on_demand() -> None:
    """For each line on standard input, open and validate the Space, and print the CPU seconds."""
    from spacekit import Space

    for _ in sys.stdin:
        start = time.process_time()
        with Space.open(sys.argv[1]) as space:
            space.validate()
        print(time.process_time() - start, flush=True)


def _python(side: Path, *arguments: str) -> subprocess.Popen:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(side), str(CHECKOUT)])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-P", *arguments]
    return subprocess.Popen(command, env=environment, cwd=side / "space", **pipes)


def _writes(sides: list[Path], stores: list[str], processes: int, case: tuple) -> list[Timing]:
    """Seconds for each write. A case is the key and the `prompt` argument.

    One process makes one write a turn. Several make a hundred each, and the slowest counts.
    """
    each, turns = (1, 3000) if processes == 1 else (100, 30)
    with ExitStack() as stack:
        teams = []
        for side, store in zip(sides, stores, strict=True):
            start = partial(_python, side, "-c", _WORKER, json.dumps([".", store, *case]))
            teams.append([stack.enter_context(start()) for _ in range(processes)])
        samples: list[list[float]] = [[], []]
        for _ in range(turns + 1):
            for team, kept in zip(teams, samples, strict=True):
                for worker in team:
                    print(each, file=worker.stdin, flush=True)
                slowest = max(float(worker.stdout.readline()) for worker in team)
                kept.append(slowest / (processes * each))
    return [Timing.of(kept[1:]) for kept in samples]


def _finish(side: Path, *arguments: str) -> None:
    with _python(side, *arguments) as process:
        process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)


def sqlite(sides: list[Path]) -> Iterator[Result]:
    for number, case in enumerate(WRITES):
        stores = [str(side / f"{number}.db") for side in sides]
        yield Result(write_title(*case), *_writes(sides, stores, 1, case), most=1.05)


def postgres(sides: list[Path]) -> Iterator[Result]:
    from tests.postgres import durable_server

    with durable_server() as server:
        for processes, key in product((1, 8), (None, "key")):
            stores = [server.new_store() for _ in sides]
            timings = _writes(sides, stores, processes, (key, True))
            title = f"{write_title(key, True)}, on PostgreSQL, processes: {processes}"
            yield Result(title, *timings, most=1.5)


def start(sides: list[Path]) -> Iterator[Result]:
    program = "from spacekit import Space; Space.open('.').run('a', {'user': 1}).remember('Fact.')"
    cases = {
        "spacekit prompt": ("-m", "spacekit", "prompt", "a", "--context", "user=1"),
        "spacekit remember": ("-m", "spacekit", "remember", "a", "Fact.", "--context", "user=1"),
        "A program that remembers": ("-c", program),
    }
    for title, arguments in cases.items():
        new, old = (partial(_finish, side, *arguments) for side in sides)
        yield Result(f"{title}, in a new process", *in_turn(new, old, rounds=60), most=1)


def hook(sides: list[Path]) -> Iterator[Result]:
    """The session's start shows all 60 entries, so a prompt has nothing to search."""

    def call(side: Path, arguments: str, stdin: str) -> None:
        options = "--context", "user=hook", "--store", "hook.db"
        with _python(side, "-m", "spacekit", *arguments.split(), *options) as process:
            assert "could not be read" not in process.communicate(stdin)[0]

    for side in sides:
        call(side, "remember a --from -", json.dumps([*map(fact, range(60))]))
    for moment, event in HOOK_EVENTS.items():
        new, old = (
            partial(call, side, "hook a --client claude", json.dumps(event)) for side in sides
        )
        yield Result(f"spacekit hook for {moment}", *in_turn(new, old, rounds=60), most=1)


def mcp(sides: list[Path]) -> Iterator[Result]:
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    requests = [
        {
            "id": 1,
            "method": "initialize",
            "params": hello | {"clientInfo": {"name": "", "version": ""}},
        },
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ]

    def first_tools(side: Path) -> None:
        with _python(side, "-m", "spacekit", "mcp", "a", "--context", "user=1") as server:
            for request in requests:
                print(json.dumps({"jsonrpc": "2.0", **request}), file=server.stdin, flush=True)
                if "id" in request:
                    assert "result" in json.loads(server.stdout.readline())
            server.stdin.close()

    new, old = (partial(first_tools, side) for side in sides)
    yield Result(
        "spacekit mcp, started and asked for its tools", *in_turn(new, old, rounds=20), most=1
    )


def _on_demand(sides: list[Path], turns: int, *program: str) -> list[Timing]:
    samples: list[list[float]] = [[], []]
    with ExitStack() as stack:
        workers = [stack.enter_context(_python(one, "-c", *program)) for one in sides]
        for _ in range(turns + 1):
            for worker, kept in zip(workers, samples, strict=True):
                print(file=worker.stdin, flush=True)
                kept.append(float(worker.stdout.readline()))
    return [Timing.of(kept[1:]) for kept in samples]


def run(sides: list[Path]) -> Iterator[Result]:
    yield Result("A run within its budget, 100 entries", *_on_demand(sides, 2000, _RUNNER), most=1)


def validate(sides: list[Path], data: Path) -> Iterator[Result]:
    root = real_space(sides[0].parent / "real", sorted(data.rglob("*.md")), 1000)
    timings = _on_demand(sides, 30, _VALIDATOR, str(root))
    yield Result("validate of 1,000 real files, in CPU time", *timings, most=0.75)


def main() -> None:
    known = {
        benchmark.__name__: benchmark
        for benchmark in (sqlite, postgres, run, start, hook, mcp, validate)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ref", help="the earlier commit")
    parser.add_argument("names", nargs="*", help=", ".join(known))
    parser.add_argument(
        "--data",
        type=Path,
        default=CHECKOUT / "docs",
        help="a folder of real Markdown files to validate; by default this project's manual",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - known.keys():
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    ref, known["validate"] = options.ref, partial(validate, data=options.data)
    with tempfile.TemporaryDirectory() as scratch:
        now, earlier = sides = [Path(scratch, "now"), Path(scratch, "was")]
        shutil.copytree(CHECKOUT / "spacekit", now / "spacekit")
        archive = Path(scratch, "earlier.tar")
        subprocess.run(["git", "archive", "-o", archive, ref, "spacekit"], cwd=CHECKOUT, check=True)
        shutil.unpack_archive(archive, earlier)
        for side in sides:
            compileall.compile_dir(side, quiet=1, force=True)
            make_space(side / "space", "scope: user")
        for name in options.names or known:
            for result in known[name](sides):
                print(result, flush=True)


if __name__ == "__main__":
    main()
