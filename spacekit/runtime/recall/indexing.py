"""Bring an overlay's stored index up to date. That happens at a search, never at a `remember`.

Segments are built outside any transaction and saved one by one, so writers hardly wait, and an
interrupted job has lost at most one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from spacekit.core.errors import StoreError
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.instance import Progress, log
from spacekit.runtime.recall.indexed_entries import IndexedEntries, SlotFacts, size_of
from spacekit.search.index import Index
from spacekit.search.passages import Passage
from spacekit.store import entries, overlays, search_index
from spacekit.store.database import Database, Transaction
from spacekit.store.rows import Row
from spacekit.store.search_index import SegmentRow

# Both are sums of `size_of`.
MOST_IN_MEMORY = 150_000
"""How much of an overlay a process indexes for itself: about 500 short entries."""
SEGMENT_SIZE = 1_200_000
"""About 4,000 short entries. Erasing one entry means building its segment again."""


class _OvertakenError(Exception):
    """Another process has changed the overlay's segments, or erased what was just read."""


class _StoredSegment(NamedTuple):
    id: int
    current: dict[str, int]
    """The id and the size of each entry of the segment that is still current."""
    gone: list[int]
    size: int
    """Of the current entries."""
    spoiled: bool


def searched_text(item: Passage | EntryVersion | Row) -> str:
    if isinstance(item, Passage):
        return item.searched
    return f"{item.subject}\n{item.text}" if item.subject else item.text


def update_index(database: Database, overlay: int, progress: Progress | None = None) -> int:
    """Returns the number of entries that were indexed. A small overlay gets no stored index."""
    update = _IndexUpdate(database, overlay, progress)
    while True:
        with suppress(_OvertakenError):
            update.attempt()
            return update.indexed


def try_to_update_index(database: Database, overlay: int) -> bool:
    """For callers whose own job can do without, as on a store that is read-only or full."""
    try:
        update_index(database, overlay)
    except StoreError as error:
        log.warning("A search index was not saved, so searches may be slow. %s", error.message)
        return False
    return True


def rebuild_spoiled(database: Database) -> None:
    """Call after deleting entries for good. What shared a segment with them is indexed again."""
    with database.read() as tx:
        spoiled = search_index.spoiled_overlays(tx)
    for overlay in spoiled:
        try_to_update_index(database, overlay)


class _IndexUpdate:
    def __init__(self, database: Database, overlay: int, progress: Progress | None) -> None:
        self._database, self._overlay, self._progress = database, overlay, progress
        self._segments = set[int]()
        """The overlay's segments, unless another process has been at work."""
        self.indexed = 0

    def attempt(self) -> None:
        with self._database.read() as tx:
            if not (overlay := overlays.by_id(tx, self._overlay)):
                return
            rows = search_index.of_overlay(tx, overlay.id)
            indexed = IndexedEntries(rows)
            _, listed = indexed.catch_up(tx, overlay)
        missing = {one.id: size_of(one.characters) for one in listed}
        self._segments = {row.id for row in rows}
        stored = [_stored(row, indexed, at) for row, at in zip(rows, indexed.spans, strict=True)]
        kept, wanted = _plan(stored, missing)
        checked = {(row.position, row.epoch) for row in rows} <= {(indexed.position, indexed.epoch)}
        if checked and not wanted and len(kept) == len(rows):
            return
        gone = {one.id: one.gone for one in kept}
        gone |= {self._add_segment(ids): [] for ids in _in_segments(wanted)}
        with self._locked() as tx:
            search_index.drop(tx, self._segments - gone.keys())
            for id, slots in gone.items():
                search_index.mark_checked(tx, id, indexed.position, indexed.epoch, slots)

    def _add_segment(self, ids: Sequence[str]) -> int:
        with self._database.read() as tx:
            found = entries.current(tx, ids)
        rows = [found[id] for id in ids if id in found and found[id].overlay == self._overlay]
        words, facts = Index(), SlotFacts.none()
        for row in rows:
            facts.add(row, words.add(searched_text(row)))
        pages, read = words.pages(), {(row.id, row.version): row for row in rows}
        with self._locked() as tx:
            if entries.versions(tx, read) != read:  # An erasure has passed, and would miss these.
                raise _OvertakenError
            indexed_ids = [row.id for row in rows]
            id = search_index.add_segment(tx, self._overlay, indexed_ids, facts.packed(), pages)
        self._segments.add(id)
        self.indexed += len(rows)
        if self._progress:
            self._progress(self.indexed)
        return id

    @contextmanager
    def _locked(self) -> Iterator[Transaction]:
        with self._database.write() as tx:
            exists = overlays.by_id(tx, self._overlay, lock=True)
            if not exists or search_index.ids_of(tx, self._overlay) != self._segments:
                raise _OvertakenError
            yield tx


def _stored(row: SegmentRow, indexed: IndexedEntries, slots: range) -> _StoredSegment:
    current, gone = {}, []
    for slot in slots:
        if indexed.is_current(slot):
            current[indexed.ids[slot]] = indexed.facts.sizes[slot]
        else:
            gone.append(slot - slots.start)
    return _StoredSegment(row.id, current, gone, sum(current.values()), bool(row.spoiled))


def _plan(
    stored: list[_StoredSegment], missing: dict[str, int]
) -> tuple[list[_StoredSegment], dict[str, int]]:
    """The segments to keep, and the entries to put in new ones.

    A segment is built again if it is spoiled or half gone, or to join new entries of about its own
    size. So an overlay has few small segments, and each entry is indexed only a few times.
    """
    if sum(one.size for one in stored) + sum(missing.values()) <= MOST_IN_MEMORY // 2:
        return [], {}
    kept, wanted, size = [], dict(missing), sum(missing.values())
    for one in sorted(stored, key=lambda one: one.size):
        joins = one.size <= 2 * size and one.size + size <= SEGMENT_SIZE
        if joins or one.spoiled or len(one.gone) >= len(one.current):
            wanted, size = one.current | wanted, size + one.size
        else:
            kept.append(one)
    return kept, wanted


def _in_segments(sizes: dict[str, int]) -> Iterator[list[str]]:
    ids, total = list[str](), 0
    for id, size in sizes.items():
        if ids and total + size > SEGMENT_SIZE:
            yield ids
            ids, total = [], 0
        ids.append(id)
        total += size
    if ids:
        yield ids
