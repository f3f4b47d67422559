"""Write the store and the export that tests/store/test_formats.py keeps opening.

Run `python -m scripts.make_fixtures` when a format gets a new version. The files of a released
version are never made again: they stand for what users have on their disks.
"""

import shutil
import tempfile
from pathlib import Path

from spacekit import Space
from spacekit.admin.transfer.export_format import VERSION
from spacekit.store.schema import MIGRATIONS
from tests.stocked import FILES, stock
from tests.support import Clock, write_files

FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, store = write_files(Path(scratch, "space"), FILES), Path(scratch, "store.db")
        clock, export = Clock(), FIXTURES / f"export-v{VERSION}.jsonl"
        with Space.open(root, store, clock=clock) as space:
            prompt = stock(space, clock).prompt
            with export.open("w", encoding="utf-8", newline="\n") as file:
                space.store.export(file)
        shutil.copyfile(store, kept := FIXTURES / f"store-v{len(MIGRATIONS)}.db")
    for fixture in (export, kept):
        fixture.with_suffix(".prompt.txt").write_bytes(prompt.encode())


if __name__ == "__main__":
    main()
