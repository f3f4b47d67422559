"""Move a store from SQLite to PostgreSQL and back: `python -m benchmarks.moving [ENTRIES]`."""

import argparse
import json
import logging
import tempfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from benchmarks.measure import SPACEKIT, fact, make_space, peak_megabytes
from spacekit import Space
from tests.postgres import Server

USERS = 100


def fill(root: Path, store: Path, entries: int) -> None:
    with Space.open(make_space(root, "scope: user"), store) as space:
        for user in range(USERS):
            with space.run("a", {"user": user}) as run:
                run.remember_many(map(fact, range(user, entries, USERS)))


def records(path: Path) -> Iterator[str]:
    """Less the footer and the traces of imports, which are this store's only actions."""
    with path.open(encoding="utf-8") as file:
        for line in file:
            record = json.loads(line)
            own = record.get("actor") or record.get("type") == "store.imported"
            if not own and record["record"] != "footer":
                yield line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="?", type=int, default=100_000)
    entries = parser.parse_args().entries
    logging.getLogger("spacekit").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        scratch, postgres = Path(folder), server.new_store()
        fill(scratch / "space", scratch / "first.db", entries)
        for work, store, *arguments in (
            ("Export from SQLite", "first.db", "export", "-o", "1.jsonl"),
            ("Import into PostgreSQL", postgres, "import", "1.jsonl"),
            ("Export from PostgreSQL", postgres, "export", "-o", "2.jsonl"),
            ("Import into SQLite", "second.db", "import", "2.jsonl"),
            ("Export from SQLite again", "second.db", "export", "-o", "3.jsonl"),
        ):
            command = [SPACEKIT, "store", *arguments, "--store", store]
            seconds, peak = peak_megabytes(command, scratch)
            print(f"{work}: {seconds:.1f} s, {peak:.0f} MB at the peak", flush=True)
        copies = [scratch / f"{number}.jsonl" for number in (1, 2, 3)]
        for number, lines in enumerate(zip_longest(*map(records, copies)), 1):
            if len(set(lines)) > 1:
                raise SystemExit(f"MISSED: the exports differ at record {number:,}.")
        size = copies[0].stat().st_size / 1024**2
        print(f"{entries:,} entries, {number:,} records, {size:.0f} MB: the same in all three")


if __name__ == "__main__":
    main()
