"""What one search sees of a seed or an overlay. It never changes, so searches need no lock.

Texts are numbered by `place`: a seed's passages in order, and live entries oldest first.
"""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.runtime.entries.metadata import is_plain
from spacekit.runtime.recall.roster import NEVER, Roster
from spacekit.runtime.times import DAY
from spacekit.search.index import Index, PagedIndex, gram_key
from spacekit.search.passages import Passage, passages
from spacekit.store import entries, segments
from spacekit.store.database import Database
from spacekit.store.entry_filter import NO_FILTER, EntryFilter
from spacekit.text import canonical_json

if TYPE_CHECKING:
    from spacekit.search.vectors import Vectors

Item = Passage | EntryVersion

NOWHERE = -1
"""The place of a slot whose entry has gone or expired."""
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
        self, spans: Sequence[tuple[Segment, range]], slots: Sequence[int], lengths: Sequence[int]
    ) -> None:
        """Each segment has a span of slots. `slots` are by place, and `lengths` by slot."""
        self.slots = slots
        self.lengths = list(map(lengths.__getitem__, slots))
        self.total_length = sum(self.lengths)
        places = [NOWHERE] * len(lengths)
        for place, slot in enumerate(slots):
            places[slot] = place
        self.segments = [(segment, places[span.start : span.stop]) for segment, span in spans]
        """Each with the places of its slots."""

    @property
    def footprint(self) -> int:
        return sum(one.footprint + _BYTES_PER_SLOT * len(at) for one, at in self.segments)

    def vocabulary(self, grams: Collection[str]) -> Iterator[tuple[str, Iterable[str]]]:
        self._read_pages(list(map(gram_key, grams)))
        for segment, _ in self.segments:
            yield from ((gram, segment.words.terms_with(gram)) for gram in grams)

    def holders(self, terms: Collection[str]) -> dict[str, Counter[int]]:
        self._read_pages(terms)
        found = {term: Counter[int]() for term in terms}
        for term, times in found.items():
            for segment, places in self.segments:
                if slots := segment.words.slots_with(term):
                    seen = slots[: bisect_left(slots, len(places))]  # The segment may have grown.
                    times.update(map(places.__getitem__, seen))
            del times[NOWHERE]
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

    def items(self, places: Iterable[int]) -> dict[int, Item]:
        return {place: self._passages[place] for place in places}

    def places_of(self, only: Only | None) -> Sequence[int]:
        every = range(len(self.slots))
        return [at for at in every if only.accepts(self._passages[at])] if only else every


def _indexed(texts: Sequence[str]) -> tuple[list[tuple[Segment, range]], range, list[int]]:
    words, slots = Index(), range(len(texts))
    return [(Segment(words), slots)], slots, list(map(words.add, texts))


class OverlaySnapshot(Snapshot):
    def __init__(
        self,
        database: Database,
        overlay: int,
        roster: Roster,
        spans: Sequence[tuple[Segment, range]],
        in_memory: dict[int, EntryVersion],
        now: int,
    ) -> None:
        """`in_memory` has the entries, by slot, that need not be read from the store."""
        self._database, self._overlay, self._in_memory = database, overlay, in_memory
        self._ids, self._facts = roster.ids, roster.facts
        slots, expires = roster.order.copy(), roster.facts.expires
        self.valid = range(-NEVER, NEVER)
        """The times at which the same entries are live."""
        if expires.count(NEVER) < len(expires):
            slots = [slot for slot in slots if expires[slot] > now]
            last = max((time for time in expires if time <= now), default=-NEVER)
            self.valid = range(last, min(map(expires.__getitem__, slots), default=NEVER))
        super().__init__(spans, slots, roster.facts.lengths)

    def items(self, places: Iterable[int]) -> dict[int, Item]:
        """Those that were erased since the snapshot was taken are left out."""
        found: dict[int, Item] = {}
        unread = {}
        for place in places:
            if entry := self._in_memory.get(slot := self.slots[place]):
                found[place] = entry
            else:
                unread[self._ids[slot], self._facts.versions[slot]] = place
        if unread:
            with self._database.read() as tx:
                rows = entries.versions(tx, unread)
            found |= {unread[version]: version_of(row) for version, row in rows.items()}
        return found

    def places_of(self, only: Only | None) -> Sequence[int]:
        if not only:
            return range(len(self.slots))
        with self._database.read() as tx:
            ids = entries.ids_matching(tx, self._overlay, *only)
        return [place for place, slot in enumerate(self.slots) if self._ids[slot] in ids]

    def wording(self, place: int) -> int:
        return self._facts.wordings[self.slots[place]]

    @cached_property
    def stated_span(self) -> tuple[int, int]:
        """No entry was stated before the first time or after the second."""
        return min(self._facts.stated, default=0), max(self._facts.stated, default=0)

    @cached_property
    def days(self) -> list[int]:
        """When each entry was stated, in days since the epoch."""
        stated = self._facts.stated
        return [stated[slot] // DAY for slot in self.slots]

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
