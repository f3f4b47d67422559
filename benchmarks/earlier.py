"""Against an earlier commit: `python -m benchmarks.earlier REF [sqlite|postgres|start ...]`.

Each side runs in processes of its own, which import their own copy of the package. The sides take
turns, so that both meet the same disk and the same neighbours.
"""

import compileall
import json
import logging
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.measure import WRITES, Result, Timing, fact, in_turn, make_space, write_title

CHECKOUT = Path(__file__).parent.parent
_EACH = 400
_TURNS = 9


def _write(root: str, store: str, user: int, key: str | None, prompt: bool) -> list[float]:
    """The clock before each of some writes to a new overlay, and after the last."""
    from spacekit import Space

    logging.disable(logging.WARNING)  # The entries outgrow the budget.
    context = {"user": f"{user}-{time.time_ns()}"}
    with Space.open(root, store) as space, space.run("a", context, prompt=prompt) as run:
        run.remember("Warms the connection up.", key)
        _barrier.wait()
        times = [time.monotonic()]
        for number in range(_EACH):
            run.remember(fact(number), key)
            times.append(time.monotonic())
    return times


def _share(barrier) -> None:
    global _barrier
    _barrier = barrier


def seconds_per_write(
    root: str, store: str, processes: int, key: str | None, prompt: bool
) -> float:
    """The median of one process. For several, the wall time divided by all their writes."""
    jobs = [(root, store, user, key, prompt) for user in range(processes)]
    with multiprocessing.Pool(processes, _share, (multiprocessing.Barrier(processes),)) as pool:
        times = pool.starmap(_write, jobs, chunksize=1)
    if processes == 1:
        return statistics.median(b - a for a, b in zip(times[0], times[0][1:], strict=False))
    return (max(map(max, times)) - min(map(min, times))) / (processes * _EACH)


def _python(package: Path, *arguments: str, folder: Path = CHECKOUT) -> bytes:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(package), str(CHECKOUT)])}
    return subprocess.check_output([sys.executable, "-P", *arguments], env=environment, cwd=folder)


def _writes(sides: list[Path], stores: list[str], processes: int, *cases: tuple) -> list[Timing]:
    """Each of the two cases is the key and the `prompt` argument of its side."""
    code = "import json, sys; from benchmarks.earlier import seconds_per_write as time; "
    code += "print(time(*json.loads(sys.argv[1])))"
    samples: list[list[float]] = [[], []]
    for _ in range(_TURNS):
        for side, store, case, kept in zip(sides, stores, cases, samples, strict=True):
            job = json.dumps([str(side / "space"), store, processes, *case])
            kept.append(float(_python(side, "-c", code, job)))
    return [Timing.of(kept) for kept in samples]


def sqlite(sides: list[Path]) -> Iterator[Result]:
    for number, case in enumerate(WRITES):
        stores = [str(side / f"{number}.db") for side in sides]
        timings = _writes(sides, stores, 1, case, ("key", True))
        yield Result(f"{write_title(*case)}, against the earlier replacement", *timings, most=1)


def postgres(sides: list[Path]) -> Iterator[Result]:
    from tests.postgres import durable_server

    with durable_server() as server:
        for processes, key in product((1, 8), (None, "key")):
            stores = [server.new_store() for _ in sides]
            timings = _writes(sides, stores, processes, (key, True), (key, True))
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
        new, old = (partial(_python, side, *arguments, folder=side / "space") for side in sides)
        yield Result(f"{title}, in a new process", *in_turn(new, old, rounds=60), most=1)


def main(ref: str, *names: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        now, earlier = sides = [Path(scratch, "now"), Path(scratch, "was")]
        shutil.copytree(CHECKOUT / "spacekit", now / "spacekit")
        archive = Path(scratch, "earlier.tar")
        subprocess.run(["git", "archive", "-o", archive, ref, "spacekit"], cwd=CHECKOUT, check=True)
        shutil.unpack_archive(archive, earlier)
        for side in sides:
            compileall.compile_dir(side, quiet=1, force=True)
            make_space(side / "space", "scope: user")
        for benchmark in (sqlite, postgres, start):
            if benchmark.__name__ in names or not names:
                for result in benchmark(sides):
                    print(result, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
