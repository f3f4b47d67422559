"""One call of `import_`: plan, ask if anything would be deleted, then one transaction."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import IO, NamedTuple

from spacekit.errors import RefusedError
from spacekit.runtime.admin import erase, erase_records
from spacekit.runtime.admin.counts import reported
from spacekit.runtime.admin.erase_survey import KINDS, survey
from spacekit.runtime.admin.importing.screening import Screen
from spacekit.runtime.backup.export_format import TABLES
from spacekit.runtime.backup.merging import version_from
from spacekit.runtime.backup.restore import LineError, Loader, Reader, bounded_lines
from spacekit.runtime.erasures import Erasures, Guard, Record
from spacekit.runtime.instance import Instance, Progress, log
from spacekit.runtime.ownership import OUTSIDE_A_SPACE, belongs_to, of_other_spaces
from spacekit.runtime.renames import Renames
from spacekit.runtime.times import DAY
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import StoreErased, StoreImported
from spacekit.runtime.tracing.timeline import counted
from spacekit.store import deleting, erasures, listing, traces, turns
from spacekit.store.database import Transaction
from spacekit.store.erasures import ErasureRow
from spacekit.store.ledger import Ledger
from spacekit.store.listing import Selection
from spacekit.store.rows import Address
from spacekit.store.transfer import PAGE, Fields
from spacekit.text import listed

_RECORDS_BETWEEN_PLANS = 2_000


class Imported(dict[str, int]):
    """The records that were added to each table, and those that were `skipped` or `erased`."""

    def __init__(self, counts: Mapping[str, int], instances: Mapping[str, int]) -> None:
        super().__init__(counts)
        self.instances = dict(instances)
        """How many entries the export has of each instance."""


@dataclass(frozen=True)
class ImportPlan:
    """What an import would delete from the store."""

    replaced: dict[str, tuple[int, int]]
    """For each instance that it replaces: how many entries it has now, and will have."""
    left_out: int
    """How many more the export has for those instances, but an erasure covers."""
    erased: dict[str, int]
    """What the export's erasures would take, by kind of record."""


class Options(NamedTuple):
    replace: bool
    ignore_erasures: bool
    approve: Callable[[ImportPlan], bool] | None
    actor: str | None
    progress: Progress | None


class Import:
    """Use it once."""

    def __init__(self, instance: Instance, options: Options) -> None:
        self._instance, self._options = instance, options
        self._renames, self._guard = Renames(instance.catalog), Guard(options.ignore_erasures)
        self._replaced = Counter[str]()
        """The instances to replace, each with the entries that it will have."""
        self._entries_left_out = 0
        self._carried: list[Record] = []
        """The export's own records of erasures."""

    def run(self, lines: Iterable[str]) -> Imported:
        try:
            with ExitStack() as stack:
                if self._options.replace:
                    spool = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
                    lines = self._read_ahead(lines, stack.enter_context(spool))
                reader = Reader(lines)
                reader.header()
                rows = self._after_erasures(reader.rows())
                self._ask()
                return self._load(reader, rows)
        except LineError as error:
            line, message, help = error.args
            raise RefusedError(
                f"Nothing was imported, because of line {line}. {message}", help
            ) from None

    def _read_ahead(self, lines: Iterable[str], spool: IO[str]) -> Iterable[str]:
        """Check all of the export, and learn its instances. Returns its lines again."""

        def kept() -> Iterator[str]:
            for line in bounded_lines(lines):
                yield line
                spool.write(" ".join(line.split("\n")).strip() + "\n")  # It has passed the checks.

        reader = Reader(kept())
        if "context" in reader.header():
            message = "This is one person's export, so it cannot replace a whole instance."
            raise RefusedError(message, "Import it without --replace.")
        rows, erased = self._after_erasures(reader.rows()), Erasures()
        if not (self._options.ignore_erasures or self._instance.database.is_new()):
            with self._instance.database.read() as tx:
                erased = self._records_to_screen_by(tx)
        for table, row in rows:
            if "instance" in row:
                self._replaced[row["instance"]] += table == "entries"
            if table == "entries" and not erased.is_empty:
                address = Address._make(row[name] for name in Address._fields)
                if erased.of_version(address, version_from(row)):
                    self._replaced[address.instance] -= 1
                    self._entries_left_out += 1
        if not self._replaced:
            raise RefusedError("The export holds no instance.", "Import it without --replace.")
        spool.seek(0)
        return spool

    def _after_erasures(self, rows: Iterator[tuple[str, Fields]]) -> Iterator[tuple[str, Fields]]:
        self._carried = []
        for table, row in rows:
            if table != "erasures":
                return chain([(table, row)], rows)
            self._carried.append(Record.of(ErasureRow(**row)))
        return iter(())

    def _ask(self) -> None:
        """No transaction is open meanwhile, so the servers go on."""
        approve, database = self._options.approve, self._instance.database
        if not approve or not (self._replaced or self._carried) or database.is_new():
            return
        with database.read() as tx:
            self._check_owners(tx)
            erased = Counter[str]()
            for wanted in (
                [] if self._options.ignore_erasures else self._to_erase(tx, self._new(tx))
            ):
                erased.update(survey(tx, wanted).counts())
            now = self._instance.now()
            replaced = {
                name: (listing.count_live(tx, name, now), entries)
                for name, entries in sorted(self._replaced.items())
            }
        plan = ImportPlan(replaced, self._entries_left_out, dict(+erased))
        if (plan.replaced or plan.erased) and not approve(plan):
            raise RefusedError("Nothing was imported.", "The plan was not approved.")

    def _check_owners(self, tx: Transaction) -> None:
        space = self._instance.space
        for name, owner in of_other_spaces(tx, space).items():
            if name in self._replaced or any(record.is_for(name) for record in self._carried):
                raise RefusedError(
                    f"Nothing was imported. {belongs_to(name, owner)}, and this Space is "
                    f"'{space}'.",
                    f"To import it all the same, {OUTSIDE_A_SPACE}.",
                )

    def _new(self, tx: Transaction) -> list[Record]:
        """The export's records that the store lacks."""
        known = {row[:2]: row.time for row in erasures.in_order(tx)} if self._carried else {}
        return [one for one in self._carried if one.row.time > known.get(one.row[:2], -1)]

    def _to_erase(self, tx: Transaction, records: Sequence[Record]) -> Iterator[Selection]:
        """In the instances that are not replaced."""
        kept = [name for name in listing.instances(tx) if name not in self._replaced]
        return erase_records.selections(tx, records, kept)

    def _load(self, reader: Reader, rows: Iterator[tuple[str, Fields]]) -> Imported:
        instance, progress, done = self._instance, self._options.progress, 0
        with action(instance, self._options.actor, claim=False) as act:
            turns.begin_upkeep(act.tx)
            self._check_owners(act.tx)
            new = self._new(act.tx)
            self._hold_off_writers(act.tx, new)
            for name in sorted(self._replaced):
                deleting.drop_instance(act.tx, name, running_since=act.ledger.now - DAY)
            screening = self._records_to_screen_by(act.tx)
            added, erased = self._take_in_erasures(act, new)
            loader = Loader(act, instance.space)
            screen = Screen(act, self._renames, loader, screening, self._guard)
            add = loader.add if screening.is_empty else screen.add
            for done, (table, row) in enumerate(rows, 1):
                add(table, row, reader.line, reader.characters)
                if not done % _RECORDS_BETWEEN_PLANS:
                    act.tx.plan_anew()
                if progress and not done % PAGE:
                    progress(done)
            screen.leave_overlay()
            counts = loader.finish() | {"erasures": added, "erased": screen.left_out.total()}
            # By table, since an entry's overlay is added even if the export has no record of it.
            skipped = reader.counts - Counter(counts) - screen.left_out
            counts["skipped"] = sum(skipped[table] for table in (*TABLES, "spaces", "tokens"))
            warnings = self._guard.withdraw_overridden(act.tx) + _warnings(reader, loader)
            act.recorder.add(StoreImported(counts, sorted(self._replaced)))
        for warning in warnings:
            log.warning("%s", warning)
        if erased:
            log.warning("The export's erasures have deleted for good: %s.", counted(erased))
            erase.clean_up(instance.database)
        if progress:
            progress(done)
        return Imported(counts, dict(sorted(loader.entries_by_instance.items())))

    def _records_to_screen_by(self, tx: Transaction) -> Erasures:
        """Not those that the export has too: its rows have passed them, whatever their times."""
        passed = {record.row[:2]: record.row.time for record in self._carried}
        rows = (row for row in erasures.in_order(tx) if row.time > passed.get(row[:2], -1))
        return Erasures(map(Record.of, rows))

    def _hold_off_writers(self, tx: Transaction, new: Sequence[Record]) -> None:
        names = listing.instances(tx) if new else []
        of_callers = (record for record in new if not record.target.entry)
        filters = (
            (name, record.target.context.values())
            for record in of_callers
            for name in filter(record.is_for, names)
        )
        turns.hold_off_writers(tx, filters)

    def _take_in_erasures(self, act: Action, new: list[Record]) -> tuple[int, Counter[str]]:
        """Returns how many records were new, and what they erased."""
        tx, erased = act.tx, Counter[str]()
        if self._options.ignore_erasures:
            new = [record for record in new if not self._would_erase(tx, record)]
        names = sorted({*listing.instances(tx), *self._replaced})  # Those have kept their tokens.
        for wanted in erase_records.selections(tx, new, names):
            with Ledger(tx, act.ledger.now) as ledger:  # The action's would keep every overlay.
                found = survey(tx, wanted, ledger)
                erase.carry_out(act._replace(ledger=ledger), self._renames, wanted, found)
            erased.update(found.counts())
        for record in new:
            runs = record.target.entry.runs if record.target.entry else ()
            traces.drop_inputs(tx, runs)
        erasures.add(tx, [record.row for record in new])
        if erased.total():
            counts = reported({kind: erased[kind] for kind in KINDS})
            act.recorder.add(StoreErased(counts, None, None, None, []))
        return len(new), +erased

    def _would_erase(self, tx: Transaction, record: Record) -> bool:
        return any(any(survey(tx, one).counts().values()) for one in self._to_erase(tx, [record]))


def _warnings(reader: Reader, loader: Loader) -> list[str]:
    warnings = [
        f"The session on line {line} was skipped with its messages: the store has another session "
        "with that id."
        for line in loader.passed_over
    ]
    if reader.lines_with_credentials:
        warnings.append(
            "What looks like a credential was restored from line "
            f"{listed(reader.lines_with_credentials)}. Check those records, and remove a real one "
            "with `spacekit store erase`."
        )
    return warnings
