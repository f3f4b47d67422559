"""What one search sees of a seed or an overlay. It never changes, so searches need no lock."""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.runtime.entries.metadata import is_plain
from spacekit.runtime.recall.live_slots import GONE, LiveSlots
from spacekit.runtime.recall.roster import Roster
from spacekit.search.index import Index, PagedIndex, gram_key
from spacekit.search.passages import Passage, passages
from spacekit.store import entries, segments
from spacekit.store.database import Database
from spacekit.store.entry_filter import NO_FILTER, EntryFilter
from spacekit.text import canonical_json

if TYPE_CHECKING:
    from spacekit.search.vectors import Vectors

Item = Passage | EntryVersion

_BYTES_PER_SLOT = 350


class SegmentGoneError(Exception):
    """Another process has dropped a stored segment since the snapshot was taken."""


class Only(NamedTuple):
    """What a search is limited to."""

    entry_filter: EntryFilter = NO_FILTER
    writers: tuple[str, ...] | None = None

    def accepts(self, item: Item) -> bool:
        """Nothing in a seed has a date, and only its examples have metadata."""
        if isinstance(item, EntryVersion):
            by_a_writer = self.writers is None or item.agent in self.writers
            return by_a_writer and self.entry_filter.accepts(item.metadata, item.stated)
        pairs = item.example.metadata.items() if item.example else ()
        metadata = canonical_json({key: value for key, value in pairs if is_plain(value)})
        return self.entry_filter.accepts(metadata, None)


class Segment:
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


class Snapshot:
    def __init__(
        self,
        segments: Sequence[tuple[Segment, Sequence[int]]],
        order: Sequence[int],
        lengths: Sequence[int],
        total_length: int,
    ) -> None:
        self.segments = segments
        """Each with its slots as the snapshot numbers them, or `GONE` in their place."""
        self.order = order
        """The slots that hold something: a seed's passages in order, or entries oldest first."""
        self.count = len(order)
        self.slots = sum(len(slots) for _, slots in segments)
        self.lengths, self.total_length = lengths, total_length

    @property
    def footprint(self) -> int:
        return sum(one.footprint for one, _ in self.segments) + _BYTES_PER_SLOT * self.slots

    def vocabulary(self, grams: Collection[str]) -> Iterator[tuple[str, Iterable[str]]]:
        self._read_pages(list(map(gram_key, grams)))
        for segment, _ in self.segments:
            yield from ((gram, segment.words.terms_with(gram)) for gram in grams)

    def holders(self, terms: Collection[str]) -> dict[str, Counter[int]]:
        self._read_pages(terms)
        found = {}
        for term in terms:
            times: list[int] = []
            for segment, slots in self.segments:
                if its := segment.words.slots_with(term):
                    seen = its[: bisect_left(its, len(slots))]  # The segment may have grown since.
                    times += [slots[at] for at in seen]
            if times:
                found[term] = Counter(times)
                del found[term][GONE]
        return found

    def _read_pages(self, keys: Collection[str]) -> None:
        """Make sure that each segment can answer for these keys."""


class SeedSnapshot(Snapshot):
    def __init__(self, memory: Memory) -> None:
        self._passages = passages(memory)
        super().__init__(*_indexed([passage.searched for passage in self._passages]))
        self.label = "\n".join((memory.name, *memory.labels, memory.description or ""))
        """What the file says about itself."""
        self.label_index = Snapshot(*_indexed([self.label] if self._passages else []))

    def items(self, slots: Iterable[int]) -> dict[int, Item]:
        return {slot: self._passages[slot] for slot in slots}

    def slots_of(self, only: Only | None) -> Sequence[int]:
        """Those of `order` that a search is limited to."""
        return [at for at in self.order if only.accepts(self._passages[at])] if only else self.order


def _indexed(texts: Sequence[str]) -> tuple[list[tuple[Segment, range]], range, list[int], int]:
    words, slots = Index(), range(len(texts))
    lengths = list(map(words.add, texts))
    return [(Segment(words), slots)], slots, lengths, sum(lengths)


class OverlaySnapshot(Snapshot):
    def __init__(
        self,
        database: Database,
        overlay: int,
        roster: Roster,
        live: LiveSlots,
        spans: Sequence[tuple[Segment, range]],
        in_memory: dict[int, EntryVersion],
    ) -> None:
        """`in_memory` has the entries, by slot, that need not be read from the store."""
        numbered = [(segment, live.or_gone[span.start : span.stop]) for segment, span in spans]
        super().__init__(numbered, live.order.copy(), roster.facts.lengths, live.total_length)
        self._database, self._overlay, self._in_memory = database, overlay, in_memory
        self._ids, self.facts, self.stated = roster.ids, roster.facts, roster.stated

    def items(self, slots: Iterable[int]) -> dict[int, Item]:
        """Those that were erased since the snapshot was taken are left out."""
        found: dict[int, Item] = {}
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

    def slots_of(self, only: Only | None) -> Sequence[int]:
        """Those of `order` that a search is limited to."""
        if not only:
            return self.order
        with self._database.read() as tx:
            ids = entries.ids_matching(tx, self._overlay, *only)
        return [slot for slot in self.order if self._ids[slot] in ids]

    def _read_pages(self, keys: Collection[str]) -> None:
        paged = {one.id: one.words for one, _ in self.segments if isinstance(one.words, PagedIndex)}
        wanted = [(id, number) for id, words in paged.items() for number in words.lacks(keys)]
        if not wanted:
            return
        with self._database.read() as tx:
            found = segments.pages(tx, wanted)
        if len(found) < len(wanted):
            raise SegmentGoneError
        for (id, number), page in found.items():
            paged[id].take(number, page)
