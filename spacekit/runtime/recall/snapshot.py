"""What one search sees of a seed or an overlay. It never changes, so searches need no lock."""

import threading
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.runtime.entries.metadata import is_plain
from spacekit.runtime.recall.live_slots import LiveSlots
from spacekit.runtime.recall.roster import Roster
from spacekit.search.forms import grams
from spacekit.search.index import Index, PagedIndex, gram_key
from spacekit.search.keywords import Postings
from spacekit.search.passages import Passage, passages
from spacekit.store import entries
from spacekit.store.database import Database
from spacekit.store.entry_filter import NO_FILTER, EntryFilter
from spacekit.store.segments import read_pages
from spacekit.text import canonical_json

if TYPE_CHECKING:
    from spacekit.search.vectors import Scores, Vectors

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


class Span(NamedTuple):
    """A segment as one snapshot has it."""

    segment: Segment
    start: int
    """The snapshot's number for the segment's first slot."""
    live: bytes
    """For each of the segment's slots, 1 if it holds something."""


class Snapshot:
    def __init__(
        self, spans: Sequence[Span], order: Sequence[int], lengths: Sequence[int], total_length: int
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
                if holders := segment.words.holders(term, len(live)):
                    texts, runs = found.get(term, (0, []))
                    texts += sum([live[at] for at in holders]) if 0 in live else len(holders)
                    found[term] = Postings(texts, [*runs, (start, holders)])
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


def _indexed(texts: Sequence[str]) -> tuple[list[Span], range, list[int], int]:
    words, slots = Index(), range(len(texts))
    lengths = list(map(words.add, texts))
    return [Span(Segment(words), 0, b"\1" * len(texts))], slots, lengths, sum(lengths)


class OverlaySnapshot(Snapshot):
    def __init__(
        self,
        database: Database,
        overlay: int,
        roster: Roster,
        live: LiveSlots,
        segments: Sequence[tuple[Segment, range]],
        in_memory: dict[int, EntryVersion],
    ) -> None:
        """`in_memory` has the entries, by slot, that need not be read from the store."""
        spans = [Span(one, at.start, bytes(live.flags[at.start : at.stop])) for one, at in segments]
        super().__init__(spans, live.order.copy(), roster.facts.lengths, live.total_length)
        self._database, self._overlay, self._in_memory = database, overlay, in_memory
        self._ids, self.facts, self.years = roster.ids, roster.facts, sorted(roster.years)
        self.distinctness: Scores | None = None
        """Kept by the first search that works it out."""
        self.nearest: dict[bool, dict[int, list[tuple[float, int]]]] = {}
        """Likewise, with a model and without: for a slot, the closeness and slot of its nearest."""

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
