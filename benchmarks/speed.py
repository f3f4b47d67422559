"""Run the speed benchmarks: `make bench ARGS="[--data FOLDER] [--plot FILE] [NAME ...]"`."""

import argparse
import inspect
import logging
import os
import tempfile
from pathlib import Path

os.environ.update(LANGSMITH_TRACING="false", HF_HUB_DISABLE_TELEMETRY="1")

from benchmarks import (
    files,
    growth,
    insights,
    large_overlays,
    meaning,
    peer,
    plot,
    served,
    starts,
    writes,
)
from benchmarks.measure import Result

BENCHMARKS = [
    writes.durable_remember,
    peer.peer_put,
    writes.flat_cost,
    writes.relevant_cost,
    starts.large_space,
    starts.new_process,
    starts.hook,
    meaning.past_budget,
    peer.warm_recall,
    peer.cold_recall,
    large_overlays.indexed_recall,
    large_overlays.long_entries,
    files.validating,
    files.testing,
    files.watching,
    writes.postgres_writers,
    served.over_http,
    insights.insights_growth,
    growth.moving_in,
    growth.growth,
]


def main() -> None:
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(known))
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).parent.parent / "docs",
        help="a folder of real Markdown files; by default this project's manual",
    )
    parser.add_argument("--plot", type=Path, help="a PNG file to draw the ratios in")
    options = parser.parse_args()
    if unknown := set(options.names) - known.keys():
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    samples, results = sorted(options.data.resolve().rglob("*.md")), []
    for benchmark in map(known.get, options.names or known):
        more = [samples] if "samples" in inspect.signature(benchmark).parameters else []
        with tempfile.TemporaryDirectory() as scratch:
            for result in benchmark(Path(scratch), *more):
                print(result, flush=True)
                results.append(result)
    if options.plot:
        plot.draw([result for result in results if isinstance(result, Result)], options.plot)


if __name__ == "__main__":
    main()
