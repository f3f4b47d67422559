"""Searchable copies of seeds and overlays. They live in memory only, so no words reach the disk."""

import heapq
import threading
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import TYPE_CHECKING

from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.search.index import Index
from spacekit.search.passages import Passage, passages
from spacekit.store import entries, overlays
from spacekit.store.database import Database, Transaction
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Row

if TYPE_CHECKING:
    from spacekit.search.vectors import Vectors


def searched_text(item: Passage | EntryVersion) -> str:
    if isinstance(item, Passage):
        return item.searched
    return f"{item.key}\n{item.text}" if item.key else item.text


class MemoryIndex:
    """One seed's passages or one overlay's entries, by slot.

    Hold `lock` to use it, and no other index's lock: whoever waits for it needs this very index.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.embedding = threading.Lock()
        """Held, before `lock`, by the one thread that makes the missing vectors."""
        self._clear(None)

    def _clear(self, source: Hashable) -> None:
        self.items: list[Passage | EntryVersion | None] = []
        self.index = Index()
        self.vectors: Vectors | None = None
        self._source = source
        self._slots: dict[str, int] = {}
        self._expiries: list[tuple[int, int]] = []
        self._position = self._epoch = self._last_expired = -1
        self._text_bytes = 0
        self._places: list[tuple[int, str]] = []
        """The position and id of the entry in each slot."""
        self._slots_are_in_order = True

    @property
    def footprint(self) -> int:
        vectors = self.vectors  # Read once, since this needs no lock.
        return 2000 + self._text_bytes + (vectors.footprint if vectors else 0)

    def slots_in_order(self, end: int | None = None) -> Sequence[int]:
        """The slots before `end` that hold something: a seed's in order, entries oldest first."""
        every = range(len(self.items) if end is None else end)
        if not self._slots_are_in_order:
            return sorted(compress(every, self.index.alive), key=self._places.__getitem__)
        has_gaps = self.index.count < len(self.items)
        return list(compress(every, self.index.alive)) if has_gaps else every

    def follow_seed(self, memory: Memory) -> None:
        if self._source != (source := (memory.digest, memory.kind, memory.seed_line)):
            self._clear(None)
            for passage in passages(memory):
                self._add(passage)
            self._source = source

    def follow_overlay(self, database: Database, seen: Overlay, clock: Callable[[], int]) -> None:
        """Catch up with the store, given the overlay's record and totals as of a moment ago."""
        self._expire(now := clock())
        state = seen.id, seen.position, seen.epoch, seen.live
        known = self._source, self._position, self._epoch, self.index.count
        if state == known and not self._is_worn(now):
            return
        with database.read() as tx:
            overlay = overlays.by_id(tx, seen.id)
            rows = self._drop_changed(tx, overlay, now) if overlay else []
        if overlay is None:
            self._clear(None)
            return
        for row in rows:  # The slow part, so it holds no connection.
            self._add_row(row)
        self._source, self._position, self._epoch = overlay.id, overlay.position, overlay.epoch

    def _is_worn(self, now: int) -> bool:
        """Whether the clock has gone back past an expiry, or most slots are empty."""
        return now < self._last_expired or len(self.items) > 2 * self.index.count + 100

    def _drop_changed(self, tx: Transaction, overlay: Overlay, now: int) -> list[Row]:
        """Returns the rows to add. The cost follows the change where it can."""
        same = self._source == overlay.id and overlay.position >= self._position
        self._source = None  # If this is interrupted, the next search starts afresh.
        rows: list[Row] = []
        if not same or self._is_worn(now):
            self._clear(None)
            self._last_expired = min(now, overlay.last_expiry)
        elif overlay.epoch != self._epoch:
            rows = self._compare_with_store(tx, overlay, now)
        rows += entries.written_after(tx, overlay.id, self._position, now)
        overlay.count_to(tx, now)
        if self.index.count + sum(row.id not in self._slots for row in rows) > overlay.live:
            # What replaced an entry has expired, unseen.
            self._compare_with_store(tx, overlay, now)
        return rows

    def _compare_with_store(self, tx: Transaction, overlay: Overlay, now: int) -> list[Row]:
        """Drop what has gone, and return what has come, among the positions that were followed."""
        stored = entries.written_until(tx, overlay.id, self._position, now)
        indexed = (item for item in self.items if isinstance(item, EntryVersion))
        held = {(entry.id, entry.version, entry.key, entry.metadata) for entry in indexed}
        for id, *_ in held - stored:
            self._remove(self._slots[id])
        return list(entries.current(tx, [id for id, *_ in stored - held]).values())

    def _expire(self, now: int) -> None:
        while self._expiries and self._expiries[0][0] <= now:
            self._last_expired, slot = heapq.heappop(self._expiries)
            self._remove(slot)

    def _add_row(self, row: Row) -> None:
        if row.id in self._slots:
            self._remove(self._slots[row.id])
        self._slots[row.id] = len(self.items)
        if row.expires is not None:
            heapq.heappush(self._expiries, (row.expires, len(self.items)))
        if self._places and (row.position, row.id) < self._places[-1]:
            self._slots_are_in_order = False
        self._places.append((row.position, row.id))
        self._add(version_of(row))

    def _add(self, item: Passage | EntryVersion) -> None:
        text = searched_text(item)
        self.items.append(item)
        self.index.add(text)
        self._text_bytes += 1000 + 4 * len(text)

    def _remove(self, slot: int) -> None:
        if isinstance(row := self.items[slot], EntryVersion):
            self.index.remove(slot, searched_text(row))
            self.items[slot] = None
            del self._slots[row.id]
