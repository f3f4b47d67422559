"""Measure search on labelled data: `python -m benchmarks.quality FOLDER [MODE ...] [--rerank]`.

Each subfolder is a recall set: `items.jsonl` (`id`, `text` and perhaps `time`, in the order to
remember them) and `queries.jsonl` (`query`, and the `relevant` ids). Sets named `x-1`, `x-2` are
also pooled as `x`. SPACEKIT_EMBEDDER and SPACEKIT_RERANKER choose the models.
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


def measure(folder: Path, modes: list[str], rerank: bool) -> dict[str, list[tuple[float, ...]]]:
    """For each mode and query: recall at 10, and precision at 5 and at 1."""
    results = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as scratch,
        Space.open(make_space(Path(scratch)), ":memory:") as space,
        space.run("a") as run,
    ):
        items = records(folder / "items.jsonl")
        run.remember_many(
            {"text": item["text"], "key": str(item["id"]), "stated": item.get("time")}
            for item in items
        )
        for mode in modes:
            named = None if mode == "default" else mode
            for query in records(folder / "queries.jsonl"):
                relevant = set(map(str, query["relevant"]))
                hits = run.recall(query["query"], 10, named, rerank=rerank)
                found = [hit.key in relevant for hit in hits]
                recall = sum(found) / len(relevant)
                results[mode].append((recall, sum(found[:5]) / 5, sum(found[:1])))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("modes", nargs="*", default=["keyword", "semantic", "default"])
    parser.add_argument("--rerank", action="store_true")
    parser.add_argument("--sets", default="", help="only the sets whose names begin with this")
    options = parser.parse_args()
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    pooled = defaultdict(list)
    for items in sorted(options.folder.glob(f"{options.sets}*/items.jsonl")):
        name = items.parent.name
        for mode, scores in measure(items.parent, options.modes, options.rerank).items():
            for group in {name, name.partition("-")[0]}:
                pooled[group, mode] += scores
    print(
        f"{'set':14}{'mode':10}{'queries':>8}{'recall@10':>11}{'precision@5':>13}{'precision@1':>13}"
    )
    for (name, mode), scores in sorted(pooled.items()):
        recall, at_five, at_one = map(statistics.mean, zip(*scores, strict=True))
        print(f"{name:14}{mode:10}{len(scores):8}{recall:11.3f}{at_five:13.3f}{at_one:13.3f}")


if __name__ == "__main__":
    main()
