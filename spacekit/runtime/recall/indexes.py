"""A process's indexes of seeds and overlays, from which each search takes a snapshot.

Whoever waits for an index's lock needs that very index, and holds no other lock or connection.
"""

import threading

from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall import indexing
from spacekit.runtime.recall.indexing import searched_text
from spacekit.runtime.recall.live_slots import LiveSlots
from spacekit.runtime.recall.roster import Roster, size_of
from spacekit.runtime.recall.snapshot import OverlaySnapshot, SeedSnapshot, Segment
from spacekit.search.index import Index, PagedIndex
from spacekit.store import entries, overlays, segments
from spacekit.store.database import Database, Transaction
from spacekit.store.entries import Listed
from spacekit.store.overlays import CHANGES_KEPT, Overlay
from spacekit.store.rows import Row
from spacekit.store.segments import UNCHECKED, SegmentRow

_BYTES_WHEN_EMPTY = 2000
_MOST_CHANGES = CHANGES_KEPT * 4 // 5
"""After this many, the stored index is updated, while the overlay can still list them."""


class SeedIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._source: object = None
        self._snapshot: SeedSnapshot | None = None

    @property
    def footprint(self) -> int:
        return _BYTES_WHEN_EMPTY + (self._snapshot.footprint if self._snapshot else 0)

    def snapshot(self, memory: Memory) -> SeedSnapshot:
        """Of this run's version of the file, whatever other runs have read."""
        source = memory.digest, memory.kind, memory.seed_line, memory.labels, memory.description
        with self._lock:
            if self._snapshot is None or source != self._source:
                self._snapshot, self._source = SeedSnapshot(memory), source
            return self._snapshot


class _Contents:
    """An overlay's stored segments, and a last one in memory with the entries that they lack."""

    def __init__(self, overlay: int, stored: list[SegmentRow], known: dict[int, Segment]) -> None:
        """The `known` segments keep the pages and vectors that they have read."""
        self.overlay, self.roster = overlay, Roster(stored)
        self.stored = {
            row.id: known.get(row.id) or Segment(PagedIndex(row.pages), row.id) for row in stored
        }
        self._stored_epoch = self.roster.epoch
        self._new_words = Index()
        self._last_segment = Segment(self._new_words)
        self._new_entries: dict[int, EntryVersion] = {}
        self.size_in_memory = 0
        self._live: LiveSlots | None = None
        self._snapshot: OverlaySnapshot | None = None

    def stored_index_lags(self, overlay: Overlay) -> bool:
        changes = overlay.epoch - self._stored_epoch
        return bool(self.stored) and (self._stored_epoch == UNCHECKED or changes > _MOST_CHANGES)

    def catch_up(self, tx: Transaction, overlay: Overlay) -> list[Listed]:
        """Returns the entries to `add`."""
        gone, missing = self.roster.catch_up(tx, overlay)
        self._snapshot = None
        if self._live:
            for slot in gone:
                self._live.remove(slot)
        return missing

    def add(self, row: Row) -> None:
        slot = self.roster.add(row, self._new_words.add(searched_text(row)))
        self._new_entries[slot] = version_of(row)
        self.size_in_memory += size_of(len(row.text))
        if self._live:
            self._live.add(slot)

    def snapshot(self, database: Database, now: int, retention_days: int | None) -> OverlaySnapshot:
        if not self._live or now < self._live.since or self._live.retention_days != retention_days:
            self._live, self._snapshot = LiveSlots(self.roster, now, retention_days), None
        if self._live.expire(now) or not self._snapshot:
            roster, end = self.roster, len(self.roster.ids)
            spans = list(zip(self.stored.values(), roster.spans, strict=True))
            spans.append((self._last_segment, range(end - len(self._new_entries), end)))
            self._snapshot = OverlaySnapshot(
                database, self.overlay, roster, self._live, spans, self._new_entries
            )
        return self._snapshot


class OverlayIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._contents: _Contents | None = None
        self._snapshot: OverlaySnapshot | None = None
        self._known: dict[int, Segment] = {}
        self._size_at_failure = 0
        """What was held in memory when the index could not be saved. Twice that tries again."""
        self._size_in_memory = 0

    @property
    def footprint(self) -> int:
        snapshot = self._snapshot  # Read once, since this needs no lock.
        return (
            _BYTES_WHEN_EMPTY + 4 * self._size_in_memory + (snapshot.footprint if snapshot else 0)
        )

    def snapshot(
        self, instance: Instance, seen: Overlay, retention_days: int | None, reload: bool
    ) -> OverlaySnapshot | None:
        """At least as new as `seen`. None if the overlay has gone since.

        `reload` starts again from the segments that the store has now.
        """
        with self._lock:
            held = self._contents
            if reload or (held and held.overlay != seen.id):
                held = None
            if not held or (held.roster.position, held.roster.epoch) != (seen.position, seen.epoch):
                self._contents = self._snapshot = None  # If interrupted, the next starts afresh.
                held = self._contents = self._follow(instance.database, seen.id, held)
            if not held:
                return None
            self._snapshot = held.snapshot(instance.database, instance.now(), retention_days)
            self._known, self._size_in_memory = held.stored, held.size_in_memory
            return self._snapshot

    def _follow(self, database: Database, id: int, held: _Contents | None) -> _Contents | None:
        may_store, saved = not held or held.size_in_memory >= 2 * self._size_at_failure, None
        while True:
            with database.read() as tx:
                if not (overlay := overlays.by_id(tx, id)):
                    return None
                held = held or _Contents(id, segments.of_overlay(tx, id), self._known)
                if not (may_store and held.stored_index_lags(overlay)):
                    missing = held.catch_up(tx, overlay)
                    size = held.size_in_memory + sum(size_of(one.characters) for one in missing)
                    if not may_store or size <= indexing.MOST_IN_MEMORY:
                        rows = entries.current(tx, [one.id for one in missing])
                        break
            saved = indexing.try_to_update_index(database, id)
            held, may_store = None, False
        for one in missing:  # The slow part, so it holds no connection.
            held.add(rows[one.id])
        if saved is not None:
            self._size_at_failure = 0 if saved else held.size_in_memory
        return held
