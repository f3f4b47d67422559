"""Which entries an overlay's index holds, and how that is kept in step with the store.

Each version that was indexed has a slot, which is never used again. Expired entries keep theirs,
so that an index does not depend on any clock.
"""

import sys
import zlib
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spacekit.runtime.entries.duplicates import wording
from spacekit.store import entries
from spacekit.store.database import Transaction
from spacekit.store.entries import Listed
from spacekit.store.overlays import Overlay
from spacekit.store.rows import FOREVER, Row
from spacekit.store.segments import UNCHECKED, SegmentRow
from spacekit.text import hash64

_SIZE_OF_AN_EMPTY_ENTRY = 200


def size_of(characters: int) -> int:
    """The work of indexing an entry, in characters."""
    return _SIZE_OF_AN_EMPTY_ENTRY + characters


class Facts(NamedTuple):
    """What a search must know of each slot without reading its entry. Columns only grow."""

    versions: "array[int]"
    positions: "array[int]"
    stated: "array[int]"
    written: "array[int]"
    expires: "array[int]"
    lengths: "array[int]"
    """In terms."""
    sizes: "array[int]"
    stamps: "array[int]"
    wordings: "array[int]"
    """The same for keyless entries that are copies of each other, and 0 for a keyed one."""

    @classmethod
    def none(cls) -> "Facts":
        return cls._make(array("q") for _ in cls._fields)

    def add(self, row: Row, length: int) -> None:
        copy = 0 if row.key else hash64(f"{row.metadata}\n{wording(row.text)}")
        times = row.version, row.position, row.stated, row.written, row.expires or FOREVER
        values = *times, length, size_of(len(row.text)), _stamp(row), copy
        for column, value in zip(self, values, strict=True):
            column.append(value)

    def packed(self) -> bytes:
        return b"".join(_little_endian(column.tobytes()).tobytes() for column in self)

    def add_packed(self, packed: bytes) -> None:
        values = _little_endian(packed)
        slots = len(values) // len(self)
        for number, column in enumerate(self):
            column.extend(values[number * slots : (number + 1) * slots])


def _little_endian(numbers: bytes) -> "array[int]":
    """Converts both ways between the stored byte order and the machine's."""
    values = array("q", numbers)
    if sys.byteorder == "big":
        values.byteswap()
    return values


def _stamp(entry: Row | Listed) -> int:
    """Erasure can take the key or the metadata from a version, and keep its number."""
    return zlib.crc32(f"{entry.version}\n{entry.key or ''}\n{entry.metadata}".encode())


class Roster:
    def __init__(self, stored: Sequence[SegmentRow]) -> None:
        """The stored segments get the first slots, in the order given."""
        self.ids: list[str] = []
        self.facts = Facts.none()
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
            self.facts.add_packed(segment.facts)
        self.stated = min(self.facts.stated, default=FOREVER), max(self.facts.stated, default=0)
        """No entry was stated before the first time or after the second."""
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
            listed, doubted = entries.listed_after(tx, overlay.id, None), set(self._current)
        else:
            listed = entries.listed_among(tx, overlay.id, set(changed))
            listed += entries.listed_after(tx, overlay.id, self.position)
            doubted = {*changed, *(entry.id for entry in listed)}
        missing = {}
        for entry in listed:
            slot = self._current.get(entry.id)
            if slot is not None and self.facts.stamps[slot] == _stamp(entry):
                doubted.discard(entry.id)
            else:
                missing[entry.id] = entry
        gone = [self._current.pop(id) for id in doubted if id in self._current]
        self.position, self.epoch = overlay.position, overlay.epoch
        return gone, list(missing.values())

    def add(self, row: Row, length: int) -> int:
        """Give the next slot to an entry that `catch_up` returned."""
        slot = self._current[row.id] = len(self.ids)
        self.ids.append(row.id)
        self.facts.add(row, length)
        self.stated = min(self.stated[0], row.stated), max(self.stated[1], row.stated)
        return slot
