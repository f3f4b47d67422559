"""Keep out of an import what the store's erasures cover, as if they had come after it.

Erased words are left out on the way in, so that they reach no log or replica of the database.
"""

from collections import Counter

from spacekit.runtime.admin.erase_entries import EntryEraser
from spacekit.runtime.admin.erase_survey import Survey, add_successors
from spacekit.runtime.backup.merging import proposal_from, version_from
from spacekit.runtime.backup.restore import Loader
from spacekit.runtime.erasures import Erasures, Guard
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing.audit import Action
from spacekit.runtime.tracing.redaction import redacted
from spacekit.store import deleting, overlays
from spacekit.store.deleting import FoundVersion
from spacekit.store.ledger import Ledger
from spacekit.store.rows import WRITE_TABLES, Address, Row
from spacekit.store.traces import EventRow
from spacekit.store.transfer import Fields


class _Overlay:
    """What has been read of one overlay."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.record: Fields | None = None
        """It has the scope's values, so it waits until some row of the overlay is kept."""
        self.has_kept_rows = False
        self.left_out: set[FoundVersion] = set()
        self.left_out_on_top: list[Row] = []


class Screen:
    """Stands before a `Loader`, and takes the same rows."""

    def __init__(
        self, act: Action, renames: Renames, loader: Loader, erasures: Erasures, guard: Guard
    ) -> None:
        self._act, self._renames, self._loader = act, renames, loader
        self._erasures, self._guard = erasures, guard
        self._overlay: _Overlay | None = None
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
        overlay = self._overlay = self._overlay or _Overlay(address)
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
            found = Survey(held, overlay.left_out, set())
            add_successors(ledger.tx, found, ledger)
            deleting.drop_proposals(ledger.tx, found.proposals)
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
