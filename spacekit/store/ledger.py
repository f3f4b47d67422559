"""Change entries. Every change goes through a ledger, which keeps the overlays' totals true."""

from collections.abc import Sequence

from spacekit.core import limits
from spacekit.core.times import DAY
from spacekit.store import context_index, forgetting, overlays
from spacekit.store.database import Transaction, insert_into
from spacekit.store.entries import LIVE
from spacekit.store.overlays import Overlay
from spacekit.store.rows import FOREVER, HISTORY_FIELDS, Address, Ended, Row

_INSERT = insert_into("entries", Row._fields)
_ARCHIVE = insert_into("history", HISTORY_FIELDS)


class Ledger:
    """Use as a context manager inside a write transaction. Hold an overlay before changing it."""

    def __init__(self, tx: Transaction, now: int) -> None:
        self.tx = tx
        self.now = now
        self._held: dict[int, Overlay] = {}

    def __enter__(self) -> "Ledger":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is None:
            for overlay in self._held.values():
                overlay.save(self.tx)

    def hold(
        self,
        addresses: Sequence[Address],
        *,
        create: bool = False,
        retention_days: int | None = None,
    ) -> list[Overlay]:
        """Lock the overlays that exist. With `create`, the first is made if it is missing."""
        found = overlays.find(self.tx, addresses, lock=True)
        while create and not (found and found[0].address == addresses[0]):
            overlays.create(self.tx, addresses[0])
            found = overlays.find(self.tx, addresses, lock=True)
        return [self._count(overlay, retention_days) for overlay in found]

    def look_at(self, addresses: Sequence[Address]) -> list[Overlay]:
        """Like `hold`, for a preview: nothing is locked."""
        return [self._count(overlay) for overlay in overlays.find(self.tx, addresses)]

    def hold_id(self, id: int) -> Overlay | None:
        overlay = self._held.get(id) or overlays.by_id(self.tx, id, lock=True)
        return self._count(overlay) if overlay else None

    def _count(self, overlay: Overlay, retention_days: int | None = None) -> Overlay:
        overlay = self._held.setdefault(overlay.id, overlay)
        overlay.count_to(self.tx, self.now, retention_days)
        return overlay

    def next_position(self) -> int:
        """A place after all that the held overlays have."""
        return max([held.position + 1 for held in self._held.values()] + [self.now])

    def append(
        self,
        row: Row,
        replacing: Row | None = None,
        how: str = "replaced",
        position: int | None = None,
        run: str | None = None,
    ) -> Row:
        """Store `row` at `position`, or else as the newest. What it replaces goes to history.

        `run` is the one that does so, if that is not the row's own.
        """
        overlay, latest = self._held[row.overlay], self.next_position()
        if position is None:
            position = latest
        elif position <= overlay.position:
            overlay.note_change(row.id)
        if replacing:
            self.move_to_history(Ended(replacing, self.now, run or row.stored_in, how))
            if (replacing.overlay, replacing.id) != (row.overlay, row.id):
                self._held[replacing.overlay].note_change(replacing.id)
            overlay.position = latest
        row = row._replace(position=position, version=latest if replacing else row.version)
        self._insert(row)
        return row

    def supersede(self, row: Row) -> Row:
        """Store a version that was never current, straight into its entry's history."""
        row = row._replace(version=self.next_position())
        self.tx.send(_ARCHIVE, (*row, self.now, row.stored_in, "superseded", None))
        self._note(row)
        return row

    def restore(self, row: Row) -> None:
        """Make a version that is not in `entries` the current one, in its old place."""
        self.tx.send("DELETE FROM history WHERE id = ? AND version = ?", (row.id, row.version))
        forgetting.take_back(self.tx, row, self._held[row.overlay].address)
        self._insert(row)
        self._held[row.overlay].note_change(row.id)

    def recount(self, overlay: Overlay) -> None:
        """Set the totals right after rows were changed in bulk, behind the ledger's back."""
        [(overlay.live, overlay.characters)] = self.tx.run(
            f"SELECT {overlays.TOTALS} FROM entries WHERE overlay = ? AND {LIVE}",
            (overlay.id, self.now),
        )
        overlay.note_unlisted_changes()

    def remove(self, row: Row, run: str, how: str) -> None:
        """Move an entry to history with nothing in its place. If forgotten, it is due to go."""
        self.move_to_history(Ended(row, self.now, run, how))
        if how == "forgotten":
            due = min(self.now + limits.FORGOTTEN_DAYS * DAY, row.expires or FOREVER)
            forgetting.schedule(self.tx, row.id, self._held[row.overlay].address, due)
        self._held[row.overlay].note_change(row.id)

    def revise_ending(self, past: Ended) -> None:
        """Change when, in which run and how a version in history ended."""
        ending = "ended = ?, ended_by = ?, ended_how = ?"
        sql = f"UPDATE history SET {ending} WHERE id = ? AND version = ?"
        self.tx.send(sql, (past.time, past.run, past.how, past.row.id, past.row.version))

    def delete(self, row: Row) -> None:
        """Delete an entry's current version for good."""
        self.tx.send("DELETE FROM entries WHERE id = ?", (row.id,))
        self._held[row.overlay].count(row, -1)
        self._held[row.overlay].note_change(row.id)

    def move_to_history(self, past: Ended) -> None:
        self.tx.send("DELETE FROM entries WHERE id = ?", (past.row.id,))
        self.tx.send(_ARCHIVE, (*past.row, *past[1:]))
        self._held[past.row.overlay].count(past.row, -1)

    def _insert(self, row: Row) -> None:
        self.tx.send(_INSERT, row)
        self._held[row.overlay].count(row, +1)
        self._note(row)

    def _note(self, row: Row) -> None:
        overlay = self._held[row.overlay]
        scope = overlay.address.scope
        context_index.add_entry(self.tx, row.id, row.context, row.merged_from, scope)
        overlay.note_times(row)
