"""Change entries. Every change goes through a ledger, which keeps the overlays' totals true."""

from collections.abc import Sequence
from types import TracebackType

from spacekit.store import overlays
from spacekit.store.database import Statement, Transaction, insert_into
from spacekit.store.entries import LIVE
from spacekit.store.overlays import Overlay
from spacekit.store.rows import HISTORY_FIELDS, Address, Ended, Row

_INSERT = insert_into("entries", Row._fields)
_ARCHIVE = insert_into("history", HISTORY_FIELDS)
_APPEND = (
    f"{overlays.SAVE} AND position = ? AND epoch = ? "
    "AND NOT EXISTS (SELECT 1 FROM entries WHERE slot = ?) "
    "AND NOT EXISTS (SELECT 1 FROM entries WHERE overlay = ? AND expires > ? AND expires <= ?)"
)


class Ledger:
    """Use as a context manager inside a write transaction. Hold an overlay before changing it."""

    def __init__(self, tx: Transaction, now: int) -> None:
        self.tx = tx
        self.now = now
        self._held: dict[int, Overlay] = {}

    def __enter__(self) -> "Ledger":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        if kind is None:
            for overlay in self._held.values():
                overlay.save(self.tx)

    def hold(self, addresses: Sequence[Address], *, create: bool = False) -> list[Overlay]:
        """Lock those of the overlays that exist. With `create`, the first is sure to."""
        found = overlays.find(self.tx, addresses, lock=True)
        while create and not (found and found[0].address == addresses[0]):
            overlays.create(self.tx, addresses[0])
            found = overlays.find(self.tx, addresses, lock=True)
        return [self._count(overlay) for overlay in found]

    def hold_id(self, id: int) -> Overlay | None:
        overlay = self._held.get(id) or overlays.by_id(self.tx, id, lock=True)
        return self._count(overlay) if overlay else None

    def _count(self, overlay: Overlay) -> Overlay:
        overlay = self._held.setdefault(overlay.id, overlay)
        overlay.count_to(self.tx, self.now)
        return overlay

    def append(self, row: Row, replacing: Row | None = None, how: str = "replaced") -> Row:
        """Store `row` as its overlay's newest entry. The version it replaces goes to history."""
        position = max(self.now, *(overlay.position + 1 for overlay in self._held.values()))
        if replacing:
            self._delete(replacing)
            self.archive(Ended(replacing, self.now, row.run, how))
        row = row._replace(position=position, version=position if replacing else 1)
        self._insert(row)
        return row

    def restore(self, row: Row) -> None:
        """Make a version that is not in `entries` the current one, in its old place."""
        self.tx.run("DELETE FROM history WHERE id = ? AND version = ?", (row.id, row.version))
        self._insert(row)
        self._held[row.overlay].epoch += 1

    def recount(self, overlay: Overlay) -> None:
        """Set the totals right after rows were changed in bulk, behind the ledger's back."""
        [(overlay.live, overlay.characters)] = self.tx.run(
            f"SELECT {overlays.TOTALS} FROM entries WHERE overlay = ? AND {LIVE}",
            (overlay.id, self.now),
        )
        overlay.epoch += 1

    def remove(self, row: Row, run: str, how: str) -> None:
        """Move an entry to history with nothing in its place."""
        self._delete(row)
        self.archive(Ended(row, self.now, run, how))
        self._held[row.overlay].epoch += 1

    def archive(self, past: Ended) -> None:
        self.tx.run(_ARCHIVE, (*past.row, *past[1:]))

    def _insert(self, row: Row) -> None:
        self.tx.run(_INSERT, row)
        self._held[row.overlay].add(row)

    def _delete(self, row: Row) -> None:
        self.tx.run("DELETE FROM entries WHERE id = ?", (row.id,))
        self._held[row.overlay].count(row, -1)


def append_if_unchanged(overlay: Overlay, row: Row) -> tuple[Row, Statement, Statement]:
    """`Ledger.append` of a new entry, for `Database.write_if`, without reading anything first.

    `overlay` is how an earlier transaction left it, and is changed to how this one would. The
    update holds only if nothing was written or has expired since, and no entry has the row's slot.
    """
    now, since, last = row.written, overlay.counted_at, overlay.position
    row = row._replace(position=max(now, last + 1))
    overlay.counted_at = now
    overlay.add(row)
    unchanged = (overlay.id, last, overlay.epoch, row.slot, overlay.id, *sorted((since, now)))
    return row, (_APPEND, (*overlay.totals(), *unchanged)), (_INSERT, row)
