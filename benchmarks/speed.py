"""Run the speed benchmarks: `python -m benchmarks.speed [--data FOLDER] [NAME ...]`."""

import argparse
import inspect
import logging
import tempfile
from pathlib import Path

from benchmarks import files, writes

BENCHMARKS = [
    writes.durable_remember,
    writes.flat_cost,
    writes.postgres_writers,
    files.validating,
    files.watching,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(one.__name__ for one in BENCHMARKS))
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).parent.parent / "docs",
        help="a folder of real Markdown files; by default this project's manual",
    )
    options = parser.parse_args()
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    samples = sorted(options.data.rglob("*.md"))
    for benchmark in BENCHMARKS:
        if not options.names or benchmark.__name__ in options.names:
            more = [samples] if "samples" in inspect.signature(benchmark).parameters else []
            with tempfile.TemporaryDirectory() as scratch:
                for result in benchmark(Path(scratch), *more):
                    print(result, flush=True)


if __name__ == "__main__":
    main()
