"""Find the entries that are closest to a text: in meaning or, without a model for it, in words."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.indexes import OverlaySnapshot, SegmentView
from spacekit.runtime.recall.scoring import SearchedPart
from spacekit.search.embedder import knows, unrelated_cosine
from spacekit.search.keywords import Postings, rarity
from spacekit.search.terms import query_terms, terms

if TYPE_CHECKING:
    from spacekit.search.vectors import Matrix, Vectors

_NEAREST = 8
"""How many of the closest are found. The last of them shows how close is ordinary for the text."""

_WORTH_OF_WORDS = 0.7
"""A share of words says less than a cosine of the same size."""
_MOST_WITH_A_TERM = 64
"""A term that more entries have singles out none of them, and is not followed."""
_MANY = 200
_MOST_CACHED = 2_000

_OverlaySlot = tuple[OverlaySnapshot, int]


class Near(NamedTuple):
    closeness: float
    """From 0 for unrelated texts to 1."""
    overlay: OverlaySnapshot
    slot: int

    @property
    def age(self) -> tuple[int, str]:
        """A later entry's is greater."""
        return self.overlay.age(self.slot)


def entries_at(places: Iterable[Near]) -> dict[Near, EntryVersion]:
    """Those that were erased meanwhile are left out."""
    by_overlay = defaultdict[OverlaySnapshot, list[Near]](list)
    for one in places:
        by_overlay[one.overlay].append(one)
    found: dict[Near, EntryVersion] = {}
    for overlay, its in by_overlay.items():
        items = overlay.items(one.slot for one in its)
        found |= {one: e for one in its if isinstance(e := items.get(one.slot), EntryVersion)}
    return found


def ordinary_closeness(nearest: Sequence[Near]) -> float:
    return nearest[-1].closeness if len(nearest) == _NEAREST else 0.0


class Neighbours:
    """Among the entries that one target may find."""

    def __init__(self, instance: Instance, parts: Sequence[SearchedPart]) -> None:
        self._instance = instance
        self._has_model = any(target.mode != "keyword" for target, _ in parts)
        self._wanted: dict[OverlaySnapshot, bytes] = {}
        """For each slot of an overlay, 1 if it counts."""
        for target, snapshot in parts:
            if isinstance(snapshot, OverlaySnapshot):
                flags = bytearray().join(span.live for span in snapshot.spans)
                if target.only:
                    flags = bytearray(len(flags))
                    for slot in snapshot.slots_of(target.only):
                        flags[slot] = 1
                self._wanted[snapshot] = bytes(flags)
        # With one overlay and no filter, what is found holds until the overlay changes.
        self._caches = len(self._wanted) == 1 and not any(target.only for target, _ in parts)
        kept = next(iter(self._wanted)).nearest if self._caches else {}
        self._found = kept.setdefault(self._has_model, {})

    def goes_by_meaning(self, text: str) -> bool:
        return self._has_model and knows(self._instance.embedder, text)

    def of_entries(self, entries: Sequence[EntryVersion]) -> dict[str, list[Near]]:
        """For each id the closest others, best first. An entry that has gone meanwhile has none."""
        places = {entry.id: place for entry in entries if (place := self._place_of(entry))}
        found = {
            id: [Near(closeness, overlay, other) for closeness, other in self._found[slot]]
            for id, (overlay, slot) in places.items()
            if slot in self._found
        }
        texts = {e.id: e.text for e in entries if e.id in places and e.id not in found}
        by_meaning = {id: places[id] for id, text in texts.items() if self.goes_by_meaning(text)}
        by_words = {id: text for id, text in texts.items() if id not in by_meaning}
        new = self._in_words(by_words) | self._in_meaning(self._vectors_at(by_meaning))
        for id, near in new.items():
            found[id] = _closest([one for one in near if one[1:] != places[id]])
            if self._caches and len(self._found) < _MOST_CACHED:
                self._found[places[id][1]] = [(one.closeness, one.slot) for one in found[id]]
        return found

    def many_in_meaning(self, entry: EntryVersion) -> list[Near]:
        """Far more than `of_entries` gives, in no order."""
        if not (place := self._place_of(entry)) or not self.goes_by_meaning(entry.text):
            return []
        return self._in_meaning(self._vectors_at({entry.id: place}), _MANY).get(entry.id, [])

    def in_meaning_to(self, text: str) -> list[Near]:
        from spacekit.search.vectors import embed_for_comparing

        vector = embed_for_comparing(self._instance.embedder, text)
        return _closest(self._in_meaning({text: vector})[text])

    def _place_of(self, entry: EntryVersion) -> _OverlaySlot | None:
        slots = ((overlay, overlay.slot_of(entry)) for overlay in self._wanted)
        return next(((overlay, slot) for overlay, slot in slots if slot is not None), None)

    def _vectors_at(self, places: dict[str, _OverlaySlot]) -> "dict[str, Matrix]":
        found: dict[str, Matrix] = {}
        for overlay in self._wanted if places else ():
            for span in overlay.spans:
                slots = {id: at - span.start for id, (its, at) in places.items() if its is overlay}
                with self._vectors_in(overlay, span) as held:
                    found |= {id: held.of_slot(at) for id, at in slots.items() if held.has(at)}
        return found

    def _vectors_in(
        self, overlay: OverlaySnapshot, span: SegmentView
    ) -> "AbstractContextManager[Vectors]":
        from spacekit.runtime.recall.embeddings import held_vectors

        return held_vectors(self._instance, overlay, span, self._vector_size)

    @cached_property
    def _vector_size(self) -> int:
        from spacekit.runtime.recall.embeddings import vector_size

        return vector_size(self._instance, self._wanted)

    def _in_meaning(
        self, vectors: "dict[str, Matrix]", most: int = _NEAREST
    ) -> dict[str, list[Near]]:
        found: dict[str, list[Near]] = {id: [] for id in vectors}
        queries = list(vectors.values())
        for overlay, wanted in self._wanted.items() if queries else ():
            for span in overlay.spans:
                flags = wanted[span.start : span.start + len(span.live)]
                with self._vectors_in(overlay, span) as held:
                    unrelated = unrelated_cosine(self._instance.embedder)
                    nearest = held.nearest(queries, flags, most + 1, unrelated)
                for near, pairs in zip(found.values(), nearest, strict=True):
                    near += [Near(value, overlay, span.start + at) for value, at in pairs]
        return found

    def _in_words(self, texts: dict[str, str]) -> dict[str, list[Near]]:
        """By the share of a text's terms that the other has, in which rare terms count more."""
        asked = {id: [term.text for term in query_terms(text)] for id, text in texts.items()}
        needed = set[str]().union(*asked.values())
        postings = {overlay: overlay.postings(needed) for overlay in self._wanted if needed}
        having = {t: sum(its[t].texts for its in postings.values() if t in its) for t in needed}
        entries = sum(overlay.count for overlay in self._wanted)
        found: dict[str, list[Near]] = {id: [] for id in texts}
        for id, own in asked.items():
            weights = {term: rarity(entries, having[term]) for term in own}
            total, length = sum(weights.values()), len(terms(texts[id]))
            telling = {t: weights[t] / total for t in own if having[t] <= _MOST_WITH_A_TERM}
            for overlay, its in postings.items():
                found[id] += self._sharing(overlay, its, telling, length)
        return found

    def _sharing(
        self,
        overlay: OverlaySnapshot,
        postings: Mapping[str, Postings],
        weights: Mapping[str, float],
        length: int,
    ) -> list[Near]:
        """A longer text has more of any text's terms by chance, so its share counts for less."""
        shares, wanted = defaultdict[int, float](float), self._wanted[overlay]
        for term, weight in weights.items():
            for start, slots in postings[term].runs if term in postings else ():
                for at in slots:
                    shares[start + at] += weight
        lengths, positions = overlay.lengths, overlay.facts.positions
        scored = (
            (share * math.sqrt(min(length / lengths[slot], 1)), positions[slot], slot)
            for slot, share in shares.items()
            if wanted[slot]
        )
        best = heapq.nlargest(_NEAREST + 1, scored)
        return [Near(round(_WORTH_OF_WORDS * share, 5), overlay, slot) for share, _, slot in best]


def _closest(near: list[Near]) -> list[Near]:
    """Of equals, the later is first."""
    near.sort(key=lambda one: (one.closeness, one.overlay.facts.positions[one.slot]), reverse=True)
    return near[:_NEAREST]
