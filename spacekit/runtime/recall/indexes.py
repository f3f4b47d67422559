"""Searchable copies of seeds and overlays. They live in memory only, so no words reach the disk."""

import heapq
import threading
from collections.abc import Hashable
from typing import TYPE_CHECKING

from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.search.index import Index
from spacekit.search.passages import Passage, passages
from spacekit.store import entries
from spacekit.store.database import Transaction
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Row

if TYPE_CHECKING:
    from spacekit.search.vectors import Vectors


def searched_text(item: Passage | EntryVersion) -> str:
    if isinstance(item, Passage):
        return item.searched
    return f"{item.key}\n{item.text}" if item.key else item.text


class MemoryIndex:
    """One seed's passages or one overlay's entries, by slot. Hold `lock` to use it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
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

    def follow_overlay(self, tx: Transaction, overlay: Overlay | None, now: int) -> None:
        """Catch up with the store, at a cost that follows the change where it can."""
        if overlay is None:
            self._clear(None)
            return
        self._expire(now)
        went_back = overlay.position < self._position or now < self._last_expired
        mostly_empty = len(self.items) > 2 * self.index.count + 100
        same = self._source == overlay.id and not went_back and not mostly_empty
        self._source = None  # If this is interrupted, the next search starts afresh.
        if not (same and (overlay.epoch == self._epoch or self._drop_missing(tx, overlay, now))):
            self._clear(None)
            self._last_expired = min(now, overlay.last_expiry)
        if overlay.position > self._position:
            for row in entries.written_after(tx, overlay.id, self._position, now):
                self._add_row(row)
        self._position, self._epoch = overlay.position, overlay.epoch
        overlay.count_to(tx, now)
        if self.index.count > overlay.live:  # What replaced an entry has itself expired, unseen.
            self._drop_missing(tx, overlay, now)
        self._source = overlay.id

    def _drop_missing(self, tx: Transaction, overlay: Overlay, now: int) -> bool:
        """False if an entry has returned to its old place, which only a new index can give it."""
        stored = entries.written_until(tx, overlay.id, self._position, now)
        held = {(row.id, row.version) for row in self.items if isinstance(row, EntryVersion)}
        for id, _ in held - stored:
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
