"""Searchable copies of seeds and overlays. They live in memory only, so no words reach the disk."""

import heapq
import threading
from collections.abc import Callable, Hashable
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

    @property
    def footprint(self) -> int:
        vectors = self.vectors  # Read once, since this needs no lock.
        return 2000 + self._text_bytes + (vectors.footprint if vectors else 0)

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
        usable = same and not self._is_worn(now)
        if not (usable and (overlay.epoch == self._epoch or self._drop_missing(tx, overlay, now))):
            self._clear(None)
            self._last_expired = min(now, overlay.last_expiry)
        rows = entries.written_after(tx, overlay.id, self._position, now)
        overlay.count_to(tx, now)
        if self.index.count + sum(row.id not in self._slots for row in rows) > overlay.live:
            self._drop_missing(tx, overlay, now)  # What replaced an entry has expired, unseen.
        return rows

    def _drop_missing(self, tx: Transaction, overlay: Overlay, now: int) -> bool:
        """False if an entry has returned to its old place, which only a new index can give it."""
        stored = entries.written_until(tx, overlay.id, self._position, now)
        held = {(e.id, e.version, e.key) for e in self.items if isinstance(e, EntryVersion)}
        for id, _, _ in held - stored:
            self._remove(self._slots[id])
        return stored <= held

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
