"""Run the speed benchmarks: `python -m benchmarks.speed [NAME ...]`."""

import logging
import sys
import tempfile
from pathlib import Path

from benchmarks import writes

BENCHMARKS = [writes.durable_remember, writes.flat_cost]


def main(names: list[str]) -> None:
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    for benchmark in BENCHMARKS:
        if not names or benchmark.__name__ in names:
            with tempfile.TemporaryDirectory() as scratch:
                for result in benchmark(Path(scratch)):
                    print(result, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
