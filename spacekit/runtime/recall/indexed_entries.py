"""Which entries an overlay's index holds, and how that is kept in step with the store.

Each version that was indexed has a slot, which is never used again. Expired entries keep theirs,
so that an index does not depend on any clock.
"""

import sys
import zlib
from array import array
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

from spacekit.core.text import hash64
from spacekit.core.times import DAY, to_datetime
from spacekit.runtime.entries.duplicates import wording
from spacekit.search.dates.periods import dates_in
from spacekit.search.dates.timeliness import EPOCH, DayRange, as_days
from spacekit.store import entries
from spacekit.store.database import Transaction
from spacekit.store.entries import Listed
from spacekit.store.overlays import Overlay
from spacekit.store.rows import FOREVER, Row
from spacekit.store.search_index import UNCHECKED, SegmentRow

_SIZE_OF_AN_EMPTY_ENTRY = 200
_MOST_DATES = 20


def size_of(characters: int) -> int:
    """The work of indexing an entry, in characters."""
    return _SIZE_OF_AN_EMPTY_ENTRY + characters


class SlotFacts(NamedTuple):
    """What a search must know of each slot without reading its entry. Columns only grow."""

    versions: "array[int]"
    positions: "array[int]"
    stated: "array[int]"
    written: "array[int]"
    expires: "array[int]"
    lengths: "array[int]"
    """In terms."""
    sizes: "array[int]"
    checksums: "array[int]"
    wordings: "array[int]"
    """The same for keyless entries that are copies of each other, and 0 for a keyed one."""
    dates: dict[int, list[DayRange]]
    """Those that the text names. Most slots have none."""

    @classmethod
    def none(cls) -> "SlotFacts":
        return cls._make([*(array("q") for _ in cls._fields[:-1]), {}])

    @property
    def columns(self) -> "tuple[array[int], ...]":
        return self[:-1]

    def add(self, row: Row, length: int) -> None:
        copy = 0 if row.key else hash64(f"{row.metadata}\n{wording(row.text)}")
        times = row.version, row.position, row.stated, row.written, row.expires or FOREVER
        values = *times, length, size_of(len(row.text)), _checksum(row), copy
        if named := dates_in(row.text, to_datetime(row.stated).date())[:_MOST_DATES]:
            self.dates[len(self.versions)] = [as_days(*span) for span in named]
        for column, value in zip(self.columns, values, strict=True):
            column.append(value)

    def packed(self) -> bytes:
        """The columns, and then the slot, the first day and the last of each date."""
        dates = [part for slot, its in self.dates.items() for one in its for part in (slot, *one)]
        numbers = *self.columns, array("q", dates)
        return b"".join(_little_endian(one.tobytes()).tobytes() for one in numbers)

    def add_packed(self, packed: bytes, slots: int) -> None:
        values, start = _little_endian(packed), len(self.versions)
        for number, column in enumerate(self.columns):
            column.extend(values[number * slots : (number + 1) * slots])
        for at in range(len(self.columns) * slots, len(values), 3):
            self.dates.setdefault(start + values[at], []).append((values[at + 1], values[at + 2]))


def _little_endian(numbers: bytes) -> "array[int]":
    """Converts both ways between the stored byte order and the machine's."""
    values = array("q", numbers)
    if sys.byteorder == "big":
        values.byteswap()
    return values


def _checksum(entry: Row | Listed) -> int:
    """A version's number is not enough, since erasure can take its key or its metadata."""
    return zlib.crc32(f"{entry.version}\n{entry.key or ''}\n{entry.metadata}".encode())


def _years_of(days: Iterable[int], dates: Iterable[Iterable[DayRange]]) -> set[int]:
    named = {day for its in dates for span in its for day in span}
    return {(EPOCH + timedelta(day)).year for day in named.union(days)}


class IndexedEntries:
    def __init__(self, stored: Sequence[SegmentRow]) -> None:
        """The stored segments get the first slots, in the order given."""
        self.ids: list[str] = []
        self.facts = SlotFacts.none()
        self.spans: list[range] = []
        """The slots of each stored segment."""
        self._current: dict[str, int] = {}
        for segment in stored:
            ids = segment.entries.split()
            self.spans.append(slots := range(len(self.ids), len(self.ids) + len(ids)))
            current = dict(zip(ids, slots, strict=True))
            for gone in segment.gone.split():
                del current[ids[int(gone)]]
            self._current |= current
            self.ids += ids
            self.facts.add_packed(segment.facts, len(ids))
        days = {time // DAY for time in self.facts.stated}
        self.years = _years_of(days, self.facts.dates.values())
        """Those in which an entry was stated, or that its text names."""
        self.position = min((segment.position for segment in stored), default=UNCHECKED)
        self.epoch = min((segment.epoch for segment in stored), default=UNCHECKED)

    def current_slots(self) -> Iterable[int]:
        return self._current.values()

    def is_current(self, slot: int) -> bool:
        return self._current.get(self.ids[slot]) == slot

    def catch_up(self, tx: Transaction, overlay: Overlay) -> tuple[list[int], list[Listed]]:
        """Drop what has gone from the overlay. Returns those slots, and what must be added.

        The cost follows the change where the overlay can say what changed.
        """
        changed = overlay.changed_since(self.epoch) if overlay.position >= self.position else None
        if changed is None:
            listed, unconfirmed = entries.listed_after(tx, overlay.id, None), set(self._current)
        else:
            listed = entries.listed_among(tx, overlay.id, set(changed))
            listed += entries.listed_after(tx, overlay.id, self.position)
            unconfirmed = {*changed, *(entry.id for entry in listed)}
        missing = {}
        for entry in listed:
            slot = self._current.get(entry.id)
            if slot is not None and self.facts.checksums[slot] == _checksum(entry):
                unconfirmed.discard(entry.id)
            else:
                missing[entry.id] = entry
        gone = [self._current.pop(id) for id in unconfirmed if id in self._current]
        self.position, self.epoch = overlay.position, overlay.epoch
        return gone, list(missing.values())

    def add(self, row: Row, length: int) -> int:
        """Give the next slot to an entry that `catch_up` returned."""
        slot = self._current[row.id] = len(self.ids)
        self.ids.append(row.id)
        self.facts.add(row, length)
        self.years |= _years_of([row.stated // DAY], [self.facts.dates.get(slot, ())])
        return slot


class LiveSlots:
    """Which slots a search can find at some time. A change costs little."""

    def __init__(self, indexed: IndexedEntries, now: int, retention_days: int | None) -> None:
        self._indexed, self.retention_days = indexed, retention_days
        expires = indexed.facts.expires[:]
        if retention_days:
            expires = array("q", map(self._end, range(len(expires))))
        self._ends = expires
        """When each slot expires, or is hidden by the memory's retention if that is sooner."""
        live = [slot for slot in indexed.current_slots() if expires[slot] > now]
        positions = indexed.facts.positions
        self.order = sorted(live, key=positions.__getitem__)
        """Oldest first."""
        if any(one == other for one, other in pairwise(map(positions.__getitem__, self.order))):
            self.order.sort(key=self._age)  # Entries seldom share a position, and this is slower.
        self.flags = bytearray(len(expires))
        """1 for each slot that is in `order`."""
        for slot in live:
            self.flags[slot] = 1
        self.total_length = sum(map(indexed.facts.lengths.__getitem__, live))
        expiring = (slot for slot in live if expires[slot] != FOREVER)
        self._by_expiry = sorted(expiring, key=expires.__getitem__)
        self.since = max((time for time in expires if time <= now), default=-FOREVER)
        """The latest expiry that has passed. If the clock goes back before it, start again."""

    def _end(self, slot: int) -> int:
        facts, days = self._indexed.facts, self.retention_days
        return min(facts.expires[slot], facts.written[slot] + days * DAY if days else FOREVER)

    def _age(self, slot: int) -> tuple[int, str]:
        return self._indexed.facts.positions[slot], self._indexed.ids[slot]

    def add(self, slot: int) -> None:
        """`slot` must be the newest. If its entry has expired, the next `expire` takes it."""
        facts = self._indexed.facts
        insort(self.order, slot, key=self._age)
        self.flags.append(1)
        self.total_length += facts.lengths[slot]
        self._ends.append(self._end(slot))
        if self._ends[slot] != FOREVER:
            insort(self._by_expiry, slot, key=self._ends.__getitem__)

    def remove(self, slot: int) -> None:
        if self.flags[slot]:
            del self.order[bisect_left(self.order, self._age(slot), key=self._age)]
            self.flags[slot] = 0
            self.total_length -= self._indexed.facts.lengths[slot]

    def expire(self, now: int) -> bool:
        """Returns whether any entry's time had come."""
        expires = self._ends
        due = bisect_right(self._by_expiry, now, key=expires.__getitem__)
        for slot in self._by_expiry[:due]:
            self.remove(slot)
            self.since = max(self.since, expires[slot])
        del self._by_expiry[:due]
        return due > 0
