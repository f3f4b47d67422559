"""A process's indexes of seeds and overlays, from which each search takes a snapshot.

Whoever waits for an index's lock needs that very index, and holds no other lock or connection.
"""

import threading
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spacekit.core.text import canonical_json
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.runtime.entries.metadata import is_plain
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall import indexing
from spacekit.runtime.recall.indexed_entries import IndexedEntries, LiveSlots, size_of
from spacekit.runtime.recall.indexing import searched_text
from spacekit.search.index import Index, PagedIndex, gram_key, grams
from spacekit.search.keywords import Postings
from spacekit.search.passages import Passage, passages
from spacekit.store import entries, overlays, search_index
from spacekit.store.database import Database, Transaction
from spacekit.store.entries import NO_FILTER, EntryFilter, Listed
from spacekit.store.overlays import CHANGES_KEPT, Overlay
from spacekit.store.rows import Row
from spacekit.store.search_index import UNCHECKED, SegmentRow, read_pages

if TYPE_CHECKING:
    from spacekit.search.vectors import Scores, Vectors

IndexedItem = Passage | EntryVersion

_BYTES_PER_SLOT = 350
_BYTES_WHEN_EMPTY = 2000
_MOST_CHANGES = CHANGES_KEPT * 4 // 5
"""After this many, the stored index is updated, while the overlay can still list them."""


class SegmentGoneError(Exception):
    """Another process has dropped a stored segment since the snapshot was taken."""


class SearchFilter(NamedTuple):
    """What a search is limited to."""

    entry_filter: EntryFilter = NO_FILTER
    writers: tuple[str, ...] | None = None

    def accepts(self, item: IndexedItem) -> bool:
        """Nothing in a seed has a date, and only its examples have metadata."""
        if isinstance(item, EntryVersion):
            by_a_writer = self.writers is None or item.agent in self.writers
            return by_a_writer and self.entry_filter.accepts(item.metadata, item.stated)
        pairs = item.example.metadata.items() if item.example else ()
        metadata = canonical_json({key: value for key, value in pairs if is_plain(value)})
        return self.entry_filter.accepts(metadata, None)


class IndexSegment:
    """The words and vectors of some slots, which it numbers from 0. Snapshots share it."""

    def __init__(self, words: Index | PagedIndex, id: int = 0) -> None:
        self.words = words
        self.id = id
        """Of its row, if it is stored."""
        self.vectors: Vectors | None = None
        self.embedding = threading.Lock()
        """Hold it to use `vectors`."""

    @property
    def footprint(self) -> int:
        vectors = self.vectors  # Read once, since this needs no lock.
        return self.words.footprint + (vectors.footprint if vectors else 0)


class SegmentView(NamedTuple):
    """A segment as one snapshot has it."""

    segment: IndexSegment
    start: int
    """The snapshot's number for the segment's first slot."""
    live: bytes
    """For each of the segment's slots, 1 if it holds something."""


class IndexSnapshot:
    """What one search sees of a seed or an overlay. It never changes, so it needs no lock."""

    def __init__(
        self,
        spans: Sequence[SegmentView],
        order: Sequence[int],
        lengths: Sequence[int],
        total_length: int,
    ) -> None:
        self.spans = spans
        self.order = order
        """The slots that hold something: a seed's passages in order, or entries oldest first."""
        self.count = len(order)
        self.slots = sum(len(span.live) for span in spans)
        self.lengths, self.total_length = lengths, total_length

    @property
    def footprint(self) -> int:
        return sum(span.segment.footprint for span in self.spans) + _BYTES_PER_SLOT * self.slots

    def similar(self, terms: Collection[str]) -> Iterator[tuple[str, Mapping[str, float]]]:
        self._read_pages([gram_key(gram) for term in terms for gram in grams(term)])
        for span in self.spans:
            yield from ((term, span.segment.words.similar(term)) for term in terms if grams(term))

    def postings(self, terms: Collection[str]) -> dict[str, Postings]:
        self._read_pages(terms)
        found: dict[str, Postings] = {}
        for segment, start, live in self.spans:
            for term in terms:
                if slots := segment.words.term_counts(term, len(live)):
                    texts, runs = found.get(term, (0, []))
                    texts += sum([live[at] for at in slots]) if 0 in live else len(slots)
                    found[term] = Postings(texts, [*runs, (start, slots)])
        return found

    def _read_pages(self, keys: Collection[str]) -> None:
        """Make sure that each segment can answer for these keys."""


class SeedSnapshot(IndexSnapshot):
    def __init__(self, memory: Memory) -> None:
        self._passages = passages(memory)
        super().__init__(*_in_one_segment([passage.searched for passage in self._passages]))
        self.label = "\n".join((memory.name, *memory.labels, memory.description or ""))
        """What the file says about itself."""
        self.label_index = IndexSnapshot(*_in_one_segment([self.label] if self._passages else []))

    def items(self, slots: Iterable[int]) -> dict[int, IndexedItem]:
        return {slot: self._passages[slot] for slot in slots}

    def slots_of(self, only: SearchFilter | None) -> Sequence[int]:
        """Those of `order` that a search is limited to."""
        return [at for at in self.order if only.accepts(self._passages[at])] if only else self.order


def _in_one_segment(texts: Sequence[str]) -> tuple[list[SegmentView], range, list[int], int]:
    words, slots = Index(), range(len(texts))
    lengths = list(map(words.add, texts))
    return [SegmentView(IndexSegment(words), 0, b"\1" * len(texts))], slots, lengths, sum(lengths)


class OverlaySnapshot(IndexSnapshot):
    def __init__(
        self,
        database: Database,
        overlay: int,
        indexed: IndexedEntries,
        live: LiveSlots,
        segments: Sequence[tuple[IndexSegment, range]],
        in_memory: dict[int, EntryVersion],
    ) -> None:
        """`in_memory` has the entries, by slot, that need not be read from the store."""
        spans = [
            SegmentView(one, at.start, bytes(live.flags[at.start : at.stop]))
            for one, at in segments
        ]
        super().__init__(spans, live.order.copy(), indexed.facts.lengths, live.total_length)
        self._database, self._overlay, self._in_memory = database, overlay, in_memory
        self._ids, self.facts, self.years = indexed.ids, indexed.facts, sorted(indexed.years)
        self.distinctness: Scores | None = None
        """Kept by the first search that works it out."""
        self.nearest: dict[bool, dict[int, list[tuple[float, int]]]] = {}
        """Kept by searches, with a model and without: each slot's nearest as (closeness, slot)."""

    def items(self, slots: Iterable[int]) -> dict[int, IndexedItem]:
        """Those that were erased since the snapshot was taken are left out."""
        found: dict[int, IndexedItem] = {}
        unread = {}
        for slot in slots:
            if entry := self._in_memory.get(slot):
                found[slot] = entry
            else:
                unread[self._ids[slot], self.facts.versions[slot]] = slot
        if unread:
            with self._database.read() as tx:
                rows = entries.versions(tx, unread)
            found |= {unread[version]: version_of(row) for version, row in rows.items()}
        return found

    def slots_of(self, only: SearchFilter | None) -> Sequence[int]:
        """Those of `order` that a search is limited to."""
        if not only:
            return self.order
        with self._database.read() as tx:
            ids = entries.ids_matching(tx, self._overlay, *only)
        return [slot for slot in self.order if self._ids[slot] in ids]

    def slot_of(self, entry: EntryVersion) -> int | None:
        at = bisect_left(self.order, entry.age, key=self.age)
        is_here = at < self.count and self._ids[self.order[at]] == entry.id
        return self.order[at] if is_here else None

    def age(self, slot: int) -> tuple[int, str]:
        """A later entry's is greater."""
        return self.facts.positions[slot], self._ids[slot]

    def _read_pages(self, keys: Collection[str]) -> None:
        paged = {one.id: one.words for one, *_ in self.spans if isinstance(one.words, PagedIndex)}
        wanted = [(id, number) for id, words in paged.items() for number in words.lacks(keys)]
        if not wanted:
            return
        with self._database.read() as tx:
            found = read_pages(tx, wanted)
        if len(found) < len(wanted):
            raise SegmentGoneError
        for (id, number), page in found.items():
            paged[id].take(number, page)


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

    def __init__(
        self, overlay: int, stored: list[SegmentRow], known: dict[int, IndexSegment]
    ) -> None:
        """The `known` segments keep the pages and vectors that they have read."""
        self.overlay, self.indexed = overlay, IndexedEntries(stored)
        self.stored = {
            row.id: known.get(row.id) or IndexSegment(PagedIndex(row.pages), row.id)
            for row in stored
        }
        self._stored_epoch = self.indexed.epoch
        self._new_words = Index()
        self._last_segment = IndexSegment(self._new_words)
        self._new_entries: dict[int, EntryVersion] = {}
        self.size_in_memory = 0
        self._live: LiveSlots | None = None
        self._snapshot: OverlaySnapshot | None = None

    def stored_index_lags(self, overlay: Overlay) -> bool:
        changes = overlay.epoch - self._stored_epoch
        return bool(self.stored) and (self._stored_epoch == UNCHECKED or changes > _MOST_CHANGES)

    def catch_up(self, tx: Transaction, overlay: Overlay) -> list[Listed]:
        """Returns the entries to `add`."""
        gone, missing = self.indexed.catch_up(tx, overlay)
        self._snapshot = None
        if self._live:
            for slot in gone:
                self._live.remove(slot)
        return missing

    def add(self, row: Row) -> None:
        slot = self.indexed.add(row, self._new_words.add(searched_text(row)))
        self._new_entries[slot] = version_of(row)
        self.size_in_memory += size_of(len(row.text))
        if self._live:
            self._live.add(slot)

    def snapshot(self, database: Database, now: int, retention_days: int | None) -> OverlaySnapshot:
        if not self._live or now < self._live.since or self._live.retention_days != retention_days:
            self._live, self._snapshot = LiveSlots(self.indexed, now, retention_days), None
        if self._live.expire(now) or not self._snapshot:
            indexed, end = self.indexed, len(self.indexed.ids)
            spans = list(zip(self.stored.values(), indexed.spans, strict=True))
            spans.append((self._last_segment, range(end - len(self._new_entries), end)))
            self._snapshot = OverlaySnapshot(
                database, self.overlay, indexed, self._live, spans, self._new_entries
            )
        return self._snapshot


class OverlayIndex:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._contents: _Contents | None = None
        self._snapshot: OverlaySnapshot | None = None
        self._known: dict[int, IndexSegment] = {}
        self._size_at_failure = 0
        """What was held in memory when the index could not be saved. Twice that tries again."""
        self._size_in_memory = 0

    @property
    def footprint(self) -> int:
        snapshot = self._snapshot  # Read once, since this needs no lock.
        own = _BYTES_WHEN_EMPTY + 4 * self._size_in_memory
        return own + (snapshot.footprint if snapshot else 0)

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
            if not held or (held.indexed.position, held.indexed.epoch) != (
                seen.position,
                seen.epoch,
            ):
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
                held = held or _Contents(id, search_index.of_overlay(tx, id), self._known)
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
