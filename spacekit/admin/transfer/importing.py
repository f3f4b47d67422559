"""One call of `import_`: plan, ask if anything would be deleted, then one transaction."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import IO, NamedTuple

from spacekit.admin.counts import Counts
from spacekit.admin.erasure import erase
from spacekit.admin.erasure.entries import EntryEraser
from spacekit.admin.erasure.what_is_erased import ErasureSurvey, add_successors, survey
from spacekit.admin.transfer.export_format import TABLES
from spacekit.admin.transfer.merging import address_from, proposal_from, version_from
from spacekit.admin.transfer.restore import TO_IMPORT_ANYWAY, ExportReader, RowLoader, bounded_lines
from spacekit.core.errors import RefusedError
from spacekit.core.text import listed
from spacekit.core.times import DAY
from spacekit.runtime.bindings import Renames
from spacekit.runtime.erasure_records import ErasureCheck, ErasureRecord, Erasures
from spacekit.runtime.instance import Instance, Progress, belongs_to, log, of_other_spaces
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import StoreErased, StoreImported
from spacekit.runtime.tracing.redaction import redacted
from spacekit.runtime.tracing.timeline import counted
from spacekit.store import listing, overlays, traces
from spacekit.store.database import Transaction
from spacekit.store.deleting import erasures, statements
from spacekit.store.deleting.erasures import ErasureRow
from spacekit.store.deleting.statements import FoundVersion
from spacekit.store.ledger import Ledger
from spacekit.store.listing import Selection
from spacekit.store.rows import WRITE_TABLES, Address, Row
from spacekit.store.traces import EventRow
from spacekit.store.transfer import PAGE, Fields

_RECORDS_BETWEEN_PLANS = 2_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Imported(Counts):
    """The records that were added to each table, and those that were `skipped` or `erased`."""

    instances: dict[str, int]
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


class _OverlaySoFar:
    """What has been read of one overlay."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.record: Fields | None = None
        """It has the scope's values, so it waits until some row of the overlay is kept."""
        self.has_kept_rows = False
        self.left_out: set[FoundVersion] = set()
        self.left_out_on_top: list[Row] = []


class _ErasureFilter:
    """Hands rows on to a `RowLoader`, less what the store's erasures cover.

    The result is as if the erasures had come after the import. But erased words are left out on
    the way in, so that they reach no log or replica of the database.
    """

    def __init__(
        self,
        act: Action,
        renames: Renames,
        loader: RowLoader,
        erasures: Erasures,
        check: ErasureCheck,
    ) -> None:
        self._act, self._renames, self._loader = act, renames, loader
        self._erasures, self._check = erasures, check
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
        address = address_from(fields)
        if not self._overlay or self._overlay.address != address:
            self.leave_overlay()
        overlay = self._overlay = self._overlay or _OverlaySoFar(address)
        if table == "overlays":
            overlay.record = fields
            return
        row = proposal_from(fields) if table == "proposals" else version_from(fields)
        if self._check.keeps_out(covering := self._erasures.of_version(address, row)):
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
                self._session_is_left_out = bool(self._kept_out_by(row, row["started"]))
                return None if self._session_is_left_out else row
            case "messages":
                return None if self._session_is_left_out else row
            case "notebooks":
                return self._notebook(row)
        return row

    def _kept_out_by(self, row: Fields, time: int) -> list[ErasureRecord]:
        """The erasures that keep a run, a session or a notebook out."""
        caller = row["instance"], row["agent"], row["context"]
        covering = self._erasures.of_caller(*caller, time, row.get("memory"))
        return covering if self._check.keeps_out(covering) else []

    def _run(self, row: Fields) -> Fields | None:
        self._run_is = "kept"
        if row["actor"]:  # People's actions hold no text, and are the audit trail.
            return row
        if covering := self._kept_out_by(row, row["started"]):
            if any(record.target.is_everything for record in covering):
                self._run_is = "left out"
                return None
            self._run_is = "redacted"
            return row | {"context": "{}", "erased": 1}
        of_entries = self._erasures.of_inputs(row["instance"], row["id"])
        if self._check.keeps_out(of_entries) or row["id"] in self._runs_without_inputs:
            self._run_is = "without inputs"
        return row

    def _event(self, row: Fields) -> Fields | None:
        if self._run_is in ("kept", "left out"):
            return row if self._run_is == "kept" else None
        event = EventRow(**row)
        return (redacted(event) if self._run_is == "redacted" else event.without_inputs())._asdict()

    def _notebook(self, row: Fields) -> Fields | None:
        """One that others have written in stays for them, without what its maker said."""
        if not self._kept_out_by(row, row["created"]):
            return row
        address = Address(row["instance"], row["memory"], row["agent"], row["scope"], row["id"])
        if not overlays.find(self._act.tx, [address]):
            return None
        return row | {"context": row["scope"], "label": None, "key": None, "claim": None}


class Import:
    """Use it once."""

    def __init__(self, instance: Instance, options: ImportOptions) -> None:
        self._instance, self._options = instance, options
        self._renames = Renames(instance.catalog)
        self._check = ErasureCheck(options.ignore_erasures)
        self._replaced = Counter[str]()
        """The instances to replace, each with the entries that it will have."""
        self._entries_left_out = 0
        self._its_erasures: list[ErasureRecord] = []
        """The export's own records of erasures."""

    def run(self, lines: Iterable[str]) -> Imported:
        with ExitStack() as stack:
            if self._options.replace:
                spool = tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n")  # noqa: SIM115
                lines = self._read_ahead(lines, stack.enter_context(spool))
            reader = ExportReader(lines)
            reader.header()
            rows = self._after_erasures(reader.rows())
            self._require_approval()
            return self._load(reader, rows)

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
                address = address_from(row)
                if erased.of_version(address, version_from(row)):
                    self._replaced[address.instance] -= 1
                    self._entries_left_out += 1
        if not self._replaced:
            raise RefusedError("The export holds no instance.", "Import it without --replace.")
        spool.seek(0)
        return spool

    def _after_erasures(self, rows: Iterator[tuple[str, Fields]]) -> Iterator[tuple[str, Fields]]:
        """Take the erasures off the start of an export. Returns the other rows."""
        self._its_erasures = []
        for table, row in rows:
            if table != "erasures":
                return chain([(table, row)], rows)
            self._its_erasures.append(ErasureRecord.of(ErasureRow(**row)))
        return iter(())

    def _require_approval(self) -> None:
        """Have the plan approved. No transaction is open meanwhile, so other writers go on."""
        approve, database = self._options.approve, self._instance.database
        if not approve or not (self._replaced or self._its_erasures) or database.is_new():
            return
        with database.read() as tx:
            self._check_owners(tx)
            erased = Counter[str]()
            new = [] if self._options.ignore_erasures else self._new_erasures(tx)
            for wanted in self._to_erase(tx, new):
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
            if name in self._replaced or any(record.is_for(name) for record in self._its_erasures):
                message = f"{belongs_to(name, owner)}, and this Space is '{space}'."
                raise RefusedError(f"Nothing was imported. {message}", TO_IMPORT_ANYWAY)

    def _new_erasures(self, tx: Transaction) -> list[ErasureRecord]:
        """The export's records that the store lacks."""
        exported = self._its_erasures
        known = {row[:2]: row.time for row in erasures.in_order(tx)} if exported else {}
        return [one for one in exported if one.row.time > known.get(one.row[:2], -1)]

    def _to_erase(self, tx: Transaction, records: Sequence[ErasureRecord]) -> Iterator[Selection]:
        """What the records cover in the instances that are not replaced."""
        kept = [name for name in listing.instances(tx) if name not in self._replaced]
        return erase.selections_for_records(tx, records, kept)

    def _load(self, reader: ExportReader, rows: Iterator[tuple[str, Fields]]) -> Imported:
        instance, progress, done = self._instance, self._options.progress, 0
        with action(instance, self._options.actor, claim=False) as act:
            erasures.begin_bulk_job(act.tx)
            self._check_owners(act.tx)
            new = self._new_erasures(act.tx)
            self._hold_off_writers(act.tx, new)
            for name in sorted(self._replaced):
                statements.drop_instance(act.tx, name, running_since=act.ledger.now - DAY)
            screening = self._records_to_screen_by(act.tx)
            added, erased = self._take_in_erasures(act, new)
            loader = RowLoader(act, instance.space)
            screen = _ErasureFilter(act, self._renames, loader, screening, self._check)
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
            warnings = self._check.withdraw_overridden(act.tx) + _warnings(reader, loader)
            act.recorder.add(StoreImported(counts, sorted(self._replaced)))
        for warning in warnings:
            log.warning("%s", warning)
        if erased:
            log.warning("The export's erasures have deleted for good: %s.", counted(erased))
            erase.scrub_erased(instance.database)
        if progress:
            progress(done)
        return Imported(
            counts, warnings, instances=dict(sorted(loader.entries_by_instance.items()))
        )

    def _records_to_screen_by(self, tx: Transaction) -> Erasures:
        """Not those that the export has too: its rows have passed them, whatever their times."""
        passed = {record.row[:2]: record.row.time for record in self._its_erasures}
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
        erasures.hold_off_writers(tx, filters)

    def _take_in_erasures(self, act: Action, new: list[ErasureRecord]) -> tuple[int, Counter[str]]:
        """Returns how many records were new, and what they erased."""
        tx, erased = act.tx, Counter[str]()
        if self._options.ignore_erasures:
            new = [record for record in new if not self._would_erase(tx, record)]
        names = sorted({*listing.instances(tx), *self._replaced})  # A replaced one keeps tokens.
        for wanted in erase.selections_for_records(tx, new, names):
            # The action's own ledger would keep every overlay in memory until the end.
            with Ledger(tx, act.ledger.now) as ledger:
                found = survey(tx, wanted, ledger)
                erase.erase_found(act._replace(ledger=ledger), self._renames, wanted, found)
            erased.update(found.counts())
        for record in new:
            runs = record.target.entry.runs if record.target.entry else ()
            traces.drop_inputs(tx, runs)
        erasures.add(tx, [record.row for record in new])
        if erased.total():
            act.recorder.add(StoreErased(dict(erased), None, None, None, []))
        return len(new), +erased

    def _would_erase(self, tx: Transaction, record: ErasureRecord) -> bool:
        return not all(survey(tx, one).is_empty for one in self._to_erase(tx, [record]))


def _warnings(reader: ExportReader, loader: RowLoader) -> list[str]:
    warnings = [
        f"The session on line {line} was skipped with its messages: the store has another session "
        "with that id."
        for line in loader.skipped_sessions
    ]
    if reader.lines_with_credentials:
        warnings.append(
            "What looks like a credential was restored from line "
            f"{listed(reader.lines_with_credentials)}. Check those records, and remove a real one "
            "with `spacekit store erase`."
        )
    return warnings
