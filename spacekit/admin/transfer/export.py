"""Write an export to a stream or a file, and copy a whole store that way."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from spacekit.admin.counts import Counts
from spacekit.admin.transfer import export_format
from spacekit.admin.transfer.export_format import FORMAT, HEADER, TABLES, record_of, to_line
from spacekit.core.errors import RefusedError, SpacekitError, StoreError
from spacekit.core.files import first_bytes, replacing
from spacekit.runtime.erasure_records import ErasureRecord
from spacekit.runtime.instance import Instance, Progress, require_all_instances
from spacekit.store import transfer
from spacekit.store.database import Transaction
from spacekit.store.deleting import erasures
from spacekit.store.drivers.sqlite_file import DAMAGED
from spacekit.store.transfer import Fields


class Export(ABC):
    """Use it once."""

    kind = "an export"
    mark = FORMAT
    """What the first line of an earlier file must have, for this export to replace it."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.counts = dict.fromkeys(TABLES, 0)
        """How many records of each table have been written."""
        self.warnings: list[str] = []

    @abstractmethod
    def rows(self, tx: Transaction) -> Iterable[tuple[str, Fields]]:
        """Each row with its table."""

    @abstractmethod
    def check(self, tx: Transaction) -> None:
        """Raise, before anything is written, if it would hold another Space's records."""

    def header(self) -> Fields:
        return HEADER

    def lines(self, records: Iterable[Fields]) -> Iterator[str]:
        yield to_line(self.header())
        for number, record in enumerate(records, 2):
            line = to_line(record)
            is_long = len(line) > export_format.LINE_CHARACTERS
            if is_long and len(line) > export_format.longest_line(line):
                raise StoreError(
                    f"Line {number} would be past the 1 GB that an import takes, so the export "
                    "stopped.",
                    "Erase or prune the run or session that is so large.",
                )
            yield line
        yield to_line({"record": "footer", "counts": self.counts})

    def write(self, output: TextIO, progress: Progress | None) -> Counts:
        """Write what the store has at one moment. Returns the counts."""
        database = self.instance.database
        if database.is_new():  # An empty copy could take the place of a good backup.
            message = f"There is no store at {database.label}. Nothing was exported."
            raise StoreError(message, "Check --store and --space.")
        try:
            with database.read() as tx:
                self.check(tx)
                for line in self.lines(self._records(tx, progress)):
                    output.write(line + "\n")
            output.flush()
        except OSError as error:
            message = f"Cannot write the export: {error.strerror or error}."
            advice = "Check that its destination is open and has room."
            raise SpacekitError(message, advice) from error
        if progress:
            progress(sum(self.counts.values()))
        return Counts(self.counts, self.warnings)

    def write_file(self, path: Path, progress: Progress | None) -> Counts:
        existing = first_bytes(path)
        if existing and self.mark.encode() not in existing:  # It could be the store itself.
            message = f"{path} exists and is not {self.kind}. It was left untouched."
            raise RefusedError(message, "Pass another name, or leave -o out to write to stdout.")
        with replacing(path, private=True) as file:
            output = io.TextIOWrapper(file, "utf-8", newline="\n")
            try:
                counts = self.write(output, progress)
            finally:
                output.detach()  # `replacing` still has to sync the file.
            if existing and not any(counts.values()):
                message = f"There is nothing to export, so the earlier export {path} was kept."
                raise RefusedError(message, "Check --store and --instance, or pass another name.")
        return counts

    def _records(self, tx: Transaction, progress: Progress | None) -> Iterator[Fields]:
        for done, (table, row) in enumerate(self.rows(tx), 1):
            yield record_of(table, row)
            self.counts[table] = self.counts.get(table, 0) + 1
            if progress and not done % transfer.PAGE:
                progress(done)


class StoreExport(Export):
    def __init__(self, instance: Instance, only_instance: bool) -> None:
        super().__init__(instance)
        self._only = instance.name if only_instance else None

    def check(self, tx: Transaction) -> None:
        if not self._only:
            require_all_instances(tx, self.instance.space, "Pass --only-instance.")
        if damage := tx.damage():  # A query on a damaged file can skip rows and report nothing.
            label = self.instance.database.label
            raise StoreError(f"Nothing was exported, because {label} is damaged: {damage}", DAMAGED)

    def rows(self, tx: Transaction) -> Iterable[tuple[str, Fields]]:
        yield from self._erasures(tx)
        yield from transfer.rows(tx, self.instance.now(), self._only)

    def _erasures(self, tx: Transaction) -> Iterator[tuple[str, Fields]]:
        """Not those of `erase --all`, with which an import would empty another store."""
        for record in map(ErasureRecord.of, erasures.in_order(tx)):
            if not record.target.is_everything and (not self._only or record.is_for(self._only)):
                row = record.row._replace(instance=self._only or record.row.instance)
                yield "erasures", row._asdict()


class ErasuresExport(StoreExport):
    kind = "an export of erasures"
    mark = '"only":"erasures"'

    def header(self) -> Fields:
        return HEADER | {"only": "erasures"}

    def rows(self, tx: Transaction) -> Iterable[tuple[str, Fields]]:
        return self._erasures(tx)

    def write_file(self, path: Path, progress: Progress | None) -> Counts:
        """After a store is lost, the earlier file may be all that is left of its erasures."""
        if self.mark.encode() in first_bytes(path) and not self.instance.database.is_new():
            with self.instance.database.read() as tx, path.open(encoding="utf-8") as earlier:
                kept = {row["id"] for _, row in self._erasures(tx)}
                if set(re.findall(r'"id":"(\w+)"', earlier.read())) - kept:
                    raise RefusedError(
                        f"{path} has erasures that this store lacks. It was left untouched.",
                        "Import it first. If they were withdrawn, delete it.",
                    )
        return super().write_file(path, progress)
