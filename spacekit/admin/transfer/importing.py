"""One call of `import_`: plan, ask if anything would be deleted, then one transaction."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import IO, NamedTuple

from spacekit.admin.counts import reported
from spacekit.admin.erasure import erase
from spacekit.admin.erasure.entries import EntryEraser
from spacekit.admin.erasure.survey import KINDS, ErasureSurvey, add_successors, survey
from spacekit.admin.transfer.export_format import TABLES
from spacekit.admin.transfer.merging import proposal_from, version_from
from spacekit.admin.transfer.restore import ExportReader, LineError, Loader, bounded_lines
from spacekit.core.errors import RefusedError
from spacekit.core.text import listed
from spacekit.core.times import DAY
from spacekit.runtime.bindings import Renames
from spacekit.runtime.erasure_records import ErasureCheck, ErasureRecord, Erasures
from spacekit.runtime.instance import Instance, Progress, log
from spacekit.runtime.ownership import OUTSIDE_A_SPACE, belongs_to, of_other_spaces
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import StoreErased, StoreImported
from spacekit.runtime.tracing.redaction import redacted
from spacekit.runtime.tracing.timeline import counted
from spacekit.store import listing, overlays, traces
from spacekit.store.database import Transaction
from spacekit.store.deleting import erasures, statements
from spacekit.store.deleting import erasures as stored_erasures
from spacekit.store.deleting.erasures import ErasureRow
from spacekit.store.deleting.statements import FoundVersion
from spacekit.store.ledger import Ledger
from spacekit.store.listing import Selection
from spacekit.store.rows import WRITE_TABLES, Address, Row
from spacekit.store.traces import EventRow
from spacekit.store.transfer import PAGE, Fields

# Keep out of an import what the store's erasures cover, as if they had come after it.
#
# Erased words are left out on the way in, so that they reach no log or replica of the database.


class _OverlaySoFar:
    """What has been read of one overlay."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.record: Fields | None = None
        """It has the scope's values, so it waits until some row of the overlay is kept."""
        self.has_kept_rows = False
        self.left_out: set[FoundVersion] = set()
        self.left_out_on_top: list[Row] = []


class ErasureFilter:
    """Stands before a `Loader`, and takes the same rows."""

    def __init__(
        self, act: Action, renames: Renames, loader: Loader, erasures: Erasures, guard: ErasureCheck
    ) -> None:
        self._act, self._renames, self._loader = act, renames, loader
        self._erasures, self._guard = erasures, guard
        self._overlay: _OverlaySoFar | None = None
        self._runs_without_inputs: set[str] = set()
        self._run_is = "kept"
        """What becomes of the latest run: `kept`, `without inputs`, `redacted` or `left out`."""
        self._session_is_left_out = False
        self.left_out = Counter[str]()

    def add(self, table: str, row: Fields, line: int, characters: int) -> None:
        if table in ("overlays", *WRITE_TABLES):
            self._add_of_overlay(table, row, line, characters)
            return
        self.leave_overlay()
        if kept := self._screened(table, row):
            self._loader.add(table, kept, line, characters)
        else:
            self.left_out[table] += 1

    def _add_of_overlay(self, table: str, fields: Fields, line: int, characters: int) -> None:
        address = Address._make(fields[name] for name in Address._fields)
        if not self._overlay or self._overlay.address != address:
            self.leave_overlay()
        overlay = self._overlay = self._overlay or _OverlaySoFar(address)
        if table == "overlays":
            overlay.record = fields
            return
        row = proposal_from(fields) if table == "proposals" else version_from(fields)
        if self._guard.keeps_out(covering := self._erasures.of_version(address, row)):
            self.left_out[table] += 1
            if any(record.target.entry for record in covering):
                self._runs_without_inputs.add(row.run)
            if isinstance(row, Row):  # As history, so that no version of the store's own goes.
                overlay.left_out.add(FoundVersion.of("history", row))
                overlay.left_out_on_top += [row._replace(text="")] if table == "entries" else []
            return
        if overlay.record:
            self._loader.add("overlays", overlay.record, line, 0)
        overlay.record, overlay.has_kept_rows = None, True
        self._loader.add(table, fields, line, characters)

    def leave_overlay(self) -> None:
        """Set right what other callers have on top of the versions that were left out, or below."""
        overlay, self._overlay = self._overlay, None
        if overlay and overlay.record:
            self.left_out["overlays"] += 1
        if not (overlay and overlay.has_kept_rows and overlay.left_out):
            return
        self._loader.leave_overlay()
        with Ledger(self._act.tx, self._act.ledger.now) as ledger:
            held = {one.id: one for one in ledger.hold([overlay.address])}
            found = ErasureSurvey(held, overlay.left_out, set())
            add_successors(ledger.tx, found, ledger)
            statements.drop_proposals(ledger.tx, found.proposals)
            eraser = EntryEraser(self._act._replace(ledger=ledger), self._renames, found)
            eraser.erase(overlay.left_out_on_top)

    def _screened(self, table: str, row: Fields) -> Fields | None:
        match table:
            case "runs":
                return self._run(row)
            case "events":
                return self._event(row)
            case "sessions":
                self._session_is_left_out = self._is_covered(row, row["started"])
                return None if self._session_is_left_out else row
            case "messages":
                return None if self._session_is_left_out else row
            case "notebooks":
                return self._notebook(row)
        return row

    def _is_covered(self, row: Fields, time: int) -> bool:
        caller = row["instance"], row["agent"], row["context"]
        return self._guard.keeps_out(self._erasures.of_caller(*caller, time, row.get("memory")))

    def _run(self, row: Fields) -> Fields | None:
        self._run_is = "kept"
        if row["actor"]:  # People's actions hold no text, and are the audit trail.
            return row
        caller = row["instance"], row["agent"], row["context"]
        if self._guard.keeps_out(covering := self._erasures.of_caller(*caller, row["started"])):
            if any(record.target.is_everything for record in covering):
                self._run_is = "left out"
                return None
            self._run_is = "redacted"
            return row | {"context": "{}", "erased": 1}
        of_entries = self._erasures.of_inputs(row["instance"], row["id"])
        if self._guard.keeps_out(of_entries) or row["id"] in self._runs_without_inputs:
            self._run_is = "without inputs"
        return row

    def _event(self, row: Fields) -> Fields | None:
        if self._run_is in ("kept", "left out"):
            return row if self._run_is == "kept" else None
        event = EventRow(**row)
        return (redacted(event) if self._run_is == "redacted" else event.without_inputs())._asdict()

    def _notebook(self, row: Fields) -> Fields | None:
        """One that others have written in stays for them, without what its maker said."""
        if not self._is_covered(row, row["created"]):
            return row
        address = Address(row["instance"], row["memory"], row["agent"], row["scope"], row["id"])
        if not overlays.find(self._act.tx, [address]):
            return None
        return row | {"context": row["scope"], "label": None, "key": None, "claim": None}


# One call of `import_`: plan, ask if anything would be deleted, then one transaction.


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


class ImportOptions(NamedTuple):
    replace: bool
    ignore_erasures: bool
    approve: Callable[[ImportPlan], bool] | None
    actor: str | None
    progress: Progress | None


class Import:
    """Use it once."""

    def __init__(self, instance: Instance, options: ImportOptions) -> None:
        self._instance, self._options = instance, options
        self._renames, self._guard = (
            Renames(instance.catalog),
            ErasureCheck(options.ignore_erasures),
        )
        self._replaced = Counter[str]()
        """The instances to replace, each with the entries that it will have."""
        self._entries_left_out = 0
        self._carried: list[ErasureRecord] = []
        """The export's own records of erasures."""

    def run(self, lines: Iterable[str]) -> Imported:
        try:
            with ExitStack() as stack:
                if self._options.replace:
                    spool = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
                    lines = self._read_ahead(lines, stack.enter_context(spool))
                reader = ExportReader(lines)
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

        reader = ExportReader(kept())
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
            self._carried.append(ErasureRecord.of(ErasureRow(**row)))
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

    def _new(self, tx: Transaction) -> list[ErasureRecord]:
        """The export's records that the store lacks."""
        known = {row[:2]: row.time for row in erasures.in_order(tx)} if self._carried else {}
        return [one for one in self._carried if one.row.time > known.get(one.row[:2], -1)]

    def _to_erase(self, tx: Transaction, records: Sequence[ErasureRecord]) -> Iterator[Selection]:
        """In the instances that are not replaced."""
        kept = [name for name in listing.instances(tx) if name not in self._replaced]
        return erase.selections(tx, records, kept)

    def _load(self, reader: ExportReader, rows: Iterator[tuple[str, Fields]]) -> Imported:
        instance, progress, done = self._instance, self._options.progress, 0
        with action(instance, self._options.actor, claim=False) as act:
            stored_erasures.begin_upkeep(act.tx)
            self._check_owners(act.tx)
            new = self._new(act.tx)
            self._hold_off_writers(act.tx, new)
            for name in sorted(self._replaced):
                statements.drop_instance(act.tx, name, running_since=act.ledger.now - DAY)
            screening = self._records_to_screen_by(act.tx)
            added, erased = self._take_in_erasures(act, new)
            loader = Loader(act, instance.space)
            screen = ErasureFilter(act, self._renames, loader, screening, self._guard)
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
        return Erasures(map(ErasureRecord.of, rows))

    def _hold_off_writers(self, tx: Transaction, new: Sequence[ErasureRecord]) -> None:
        names = listing.instances(tx) if new else []
        of_callers = (record for record in new if not record.target.entry)
        filters = (
            (name, record.target.context.values())
            for record in of_callers
            for name in filter(record.is_for, names)
        )
        stored_erasures.hold_off_writers(tx, filters)

    def _take_in_erasures(self, act: Action, new: list[ErasureRecord]) -> tuple[int, Counter[str]]:
        """Returns how many records were new, and what they erased."""
        tx, erased = act.tx, Counter[str]()
        if self._options.ignore_erasures:
            new = [record for record in new if not self._would_erase(tx, record)]
        names = sorted({*listing.instances(tx), *self._replaced})  # Those have kept their tokens.
        for wanted in erase.selections(tx, new, names):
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

    def _would_erase(self, tx: Transaction, record: ErasureRecord) -> bool:
        return any(any(survey(tx, one).counts().values()) for one in self._to_erase(tx, [record]))


def _warnings(reader: ExportReader, loader: Loader) -> list[str]:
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
