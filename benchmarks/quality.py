"""Measure search on labelled data: `python -m benchmarks.quality FOLDER [MODE ...]`.

Each subfolder is a recall set: `items.jsonl` (`id`, `text`, in the order to remember them) and
`queries.jsonl` (`query`, and the `relevant` ids). Sets named `x-1`, `x-2` are also pooled as `x`.
"""

import argparse
import json
import logging
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.measure import make_space
from spacekit import Space


def records(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def measure(folder: Path, modes: list[str]) -> dict[str, list[tuple[float, float]]]:
    """For each mode and query: recall at 10, and precision at 5."""
    results = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Space.open(make_space(Path(scratch)), ":memory:") as space,
        space.run("a") as run,
    ):
        items = records(folder / "items.jsonl")
        run.remember_many({"text": item["text"], "key": str(item["id"])} for item in items)
        for mode in modes:
            for query in records(folder / "queries.jsonl"):
                relevant = set(map(str, query["relevant"]))
                found = [hit.key in relevant for hit in run.recall(query["query"], 10, mode)]
                results[mode].append((sum(found) / len(relevant), sum(found[:5]) / 5))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("modes", nargs="*", default=["keyword", "semantic", "hybrid"])
    options = parser.parse_args()
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    pooled = defaultdict(list)
    for items in sorted(options.folder.glob("*/items.jsonl")):
        name = items.parent.name
        for mode, scores in measure(items.parent, options.modes).items():
            for group in {name, name.partition("-")[0]}:
                pooled[group, mode] += scores
    print(f"{'set':14}{'mode':10}{'queries':>8}{'recall@10':>11}{'precision@5':>13}")
    for (name, mode), scores in sorted(pooled.items()):
        recall, precision = map(statistics.mean, zip(*scores, strict=True))
        print(f"{name:14}{mode:10}{len(scores):8}{recall:11.3f}{precision:13.3f}")


if __name__ == "__main__":
    main()
