"""Overlays, and the running totals that keep the cost of a write flat."""

import os
from collections.abc import Sequence
from typing import Any

from spacekit.core.times import DAY
from spacekit.store import context_index
from spacekit.store.database import Transaction, insert_into, marks
from spacekit.store.rows import Address, Row

SELECT = (
    "SELECT id, position, epoch, live, characters, counted_at, last_expiry, changed, "
    "longest_life, "
    f"{', '.join(Address._fields)} FROM overlays"
)
TOTALS = "count(*), coalesce(sum(length(text) + coalesce(length(key), 0) * (1 - key_is_id)), 0)"
_SAVE = (
    "UPDATE overlays SET position = ?, epoch = ?, live = ?, characters = ?, counted_at = ?, "
    "last_expiry = ?, longest_life = ?, changed = ? WHERE id = ?"
)
_CREATE = insert_into("overlays", ("id", "address", "shape", *Address._fields))
CHANGES_KEPT = 50
"""Few enough that an overlay's record stays small, since every write saves it."""


def hidden_until(now: int, retention_days: int | None) -> int:
    """A memory's retention also hides the entries that were written when it was longer."""
    return now - retention_days * DAY if retention_days else -1


class Overlay:
    """One overlay's record, as read in a transaction."""

    def __init__(self, record: Sequence[Any]) -> None:
        self.id: int = record[0]
        self.position: int = record[1]
        """No entry has a higher position or version."""
        self.epoch: int = record[2]
        """Grows with each change other than a new last entry, such as a removal."""
        self.live: int = record[3]
        self.characters: int = record[4]
        self.counted_at: int = record[5]
        """`live` and `characters` total the entries that had not expired at this time."""
        self.last_expiry: int = record[6]
        self._changed: str = record[7]
        """For each of the latest epochs, the id of the entry that changed, with spaces between."""
        self.longest_life: int = record[8]
        """No entry has a longer `Row.life`. So a retention of this much or more hides none."""
        self.address = Address._make(record[9:])
        self.hidden_until = -1
        """What was last written by then is past the memory's retention as it is now."""
        self._hidden_entries = self._hidden_characters = 0
        """Their part of the stored totals. `live` and `characters` leave it out."""

    def note_change(self, entry: str) -> None:
        self.epoch += 1
        self._changed = " ".join([*self._changed.split(), entry][-CHANGES_KEPT:])

    def note_unlisted_changes(self) -> None:
        self.epoch += 1
        self._changed = ""

    def changed_since(self, epoch: int) -> list[str] | None:
        """The entries that changed after that epoch, or None if that is not known."""
        known, number = self._changed.split(), self.epoch - epoch
        return known[len(known) - number :] if epoch >= 0 and 0 <= number <= len(known) else None

    def count_to(self, tx: Transaction, now: int, retention_days: int | None = None) -> int:
        """Bring the totals to `now`. Returns how many entries have expired since the last time."""
        self.live += self._hidden_entries
        self.characters += self._hidden_characters
        low, high = sorted((self.counted_at, now))
        number = 0
        if low < min(high, self.last_expiry):
            [(number, characters)] = tx.run(
                f"SELECT {TOTALS} FROM entries WHERE overlay = ? AND expires > ? AND expires <= ?",
                (self.id, low, high),
            )
            sign = -1 if now == high else 1  # Clocks go back, and differ between machines.
            self.live += sign * number
            self.characters += sign * characters
        self.counted_at = now
        self._leave_out_hidden(tx, retention_days)
        return int(number)

    def _leave_out_hidden(self, tx: Transaction, retention_days: int | None) -> None:
        self.hidden_until = until = hidden_until(self.counted_at, retention_days)
        self._hidden_entries = self._hidden_characters = 0
        if retention_days and self.longest_life > retention_days * DAY:
            # No entry's position lies far past its write, so the newer ones need not be read.
            [(self._hidden_entries, self._hidden_characters)] = tx.run(
                f"SELECT {TOTALS} FROM entries WHERE overlay = ? AND position <= ? "
                "AND written <= ? AND (expires IS NULL OR expires > ?)",
                (self.id, until + DAY, until, self.counted_at),
            )
            self.live -= self._hidden_entries
            self.characters -= self._hidden_characters

    def shows(self, row: Row) -> bool:
        """Whether the row was live, and not hidden, when the overlay was counted."""
        return row.live(self.counted_at) and row.written > self.hidden_until

    def count(self, row: Row, sign: int) -> None:
        if self.shows(row):
            self.live += sign
            self.characters += sign * row.characters
        elif row.live(self.counted_at):
            self._hidden_entries += sign
            self._hidden_characters += sign * row.characters

    def note_times(self, row: Row) -> None:
        """For any version that is stored here, in history too."""
        self.position = max(self.position, row.position, row.version)
        self.last_expiry = max(self.last_expiry, row.expires or 0)
        self.longest_life = max(self.longest_life, row.life)

    def save(self, tx: Transaction) -> None:
        totals = self.live + self._hidden_entries, self.characters + self._hidden_characters
        times = self.counted_at, self.last_expiry, self.longest_life
        tx.send(_SAVE, (self.position, self.epoch, *totals, *times, self._changed, self.id))


def find(tx: Transaction, addresses: Sequence[Address], *, lock: bool = False) -> list[Overlay]:
    """The overlays that exist at these addresses, in the order given."""
    records = tx.run(
        f"{SELECT} WHERE address IN ({marks(addresses)}) ORDER BY address"
        + (tx.for_update if lock else ""),
        [address.digest() for address in addresses],
    )
    return sorted(map(Overlay, records), key=lambda overlay: addresses.index(overlay.address))


def find_counted(
    tx: Transaction, addresses: Sequence[Address], now: int, retention_days: int | None
) -> list[Overlay]:
    """Like `find`, with their totals brought to `now`."""
    found = find(tx, addresses)
    for overlay in found:
        overlay.count_to(tx, now, retention_days)
    return found


def by_id(tx: Transaction, id: int, *, lock: bool = False) -> Overlay | None:
    records = tx.run(f"{SELECT} WHERE id = ?" + (tx.for_update if lock else ""), (id,))
    return Overlay(records[0]) if records else None


def lock_if_free(tx: Transaction, id: int) -> bool:
    return bool(tx.run(f"SELECT 1 FROM overlays WHERE id = ?{tx.unless_locked}", (id,)))


def create(tx: Transaction, address: Address) -> None:
    # A random id is never used again, so nothing cached about an erased overlay can match.
    id, digest = int.from_bytes(os.urandom(8)) >> 1, address.digest()
    tx.send(f"{_CREATE} ON CONFLICT DO NOTHING", (id, digest, address.shape(), *address))
    context_index.add(tx, "overlays", digest, address.scope)


def fill_shapes(tx: Transaction) -> None:
    """Give the overlays of schema 1 their `shape`."""
    sql, last = f"SELECT id, {', '.join(Address._fields)} FROM overlays WHERE id > ?", -1
    while page := tx.run(f"{sql} ORDER BY id LIMIT 500", (last,)):
        shapes = [(Address._make(address).shape(), id) for id, *address in page]
        tx.many("UPDATE overlays SET shape = ? WHERE id = ?", shapes)
        last = page[-1][0]
