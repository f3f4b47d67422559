"""Search the seeds and overlays that a run is bound to, and nothing else."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.definitions.agent import Mode
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion, metadata_in
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.recall.indexes import MemoryIndex, searched_text
from spacekit.runtime.times import to_datetime
from spacekit.runtime.tracing.events import TracedHit
from spacekit.search import ranking
from spacekit.search.index import Counts, Query, query_for
from spacekit.search.passages import Passage
from spacekit.store import overlays
from spacekit.store.database import batches

if TYPE_CHECKING:
    from spacekit.search.vectors import Matrix

WeightedTexts = Sequence[tuple[str, float]]
"""The texts of a query, each with its weight."""


class Target(NamedTuple):
    binding: Binding
    mode: Mode
    threshold: float
    with_seed: bool = True
    accepts: Callable[[Passage | EntryVersion], bool] | None = None
    """If given, only what this accepts can be found."""


class Match(NamedTuple):
    memory: Memory
    item: Passage | EntryVersion
    score: float = 0.0
    parts: Mapping[str, Any] = {}

    @property
    def id(self) -> str:
        if isinstance(item := self.item, EntryVersion):
            return item.id
        return f"{self.memory.name}:{item.line}" + (f".{item.piece}" if item.piece > 1 else "")

    def traced(self) -> TracedHit:
        if isinstance(self.item, Passage):
            return TracedHit(self.id, self.memory.name, "seed", self.score)
        return TracedHit.of_entry(self.id, self.item.version, self.memory.name, self.score)

    def hit(self) -> Hit:
        item, name = self.item, self.memory.name
        found = item.text, self.score, dict(self.parts)
        more: dict[str, Any]
        if isinstance(item, EntryVersion):
            more = {"time": to_datetime(item.written), "stated": to_datetime(item.stated)}
            more |= {"agent": item.agent, "pinned": item.pinned}
            more |= {"metadata": metadata_in(item.metadata)}
            return Hit(self.id, name, "runtime", item.key, *found, **more)
        more = {"headings": item.headings, "line": item.line, "end_line": item.end_line}
        if example := item.example:
            more |= {"type": example.type, "description": example.description}
            more |= {"feedback_id": example.feedback_id, "metadata": deepcopy(example.metadata)}
        return Hit(self.id, name, "seed", example.key if example else None, *found, **more)


class _Part(NamedTuple):
    """A target's seed, or one of its overlays."""

    target: Target
    indexed: MemoryIndex
    is_seed: bool

    @contextmanager
    def held(self) -> Iterator[MemoryIndex]:
        """A seed's index is for this run's version of the file, whatever other runs have read."""
        with self.indexed.lock:
            if self.is_seed:
                self.indexed.follow_seed(self.target.binding.memory)
            yield self.indexed

    def counts(self, terms: set[str]) -> Counts:
        with self.held() as indexed:
            return indexed.index.counts(terms)

    def candidates(self, end: int | None = None) -> Sequence[int]:
        """The slots before `end` that can be found, in order. Call it with the index held."""
        slots, items = self.indexed.slots_in_order(end), self.indexed.items
        if accepts := self.target.accepts:
            return [slot for slot in slots if (item := items[slot]) and accepts(item)]
        return slots


def search(
    instance: Instance,
    targets: Sequence[Target],
    texts: WeightedTexts,
    most: int,
    *,
    explain: bool = False,
) -> list[Match]:
    """The best matches, best first. Call it outside any transaction.

    `explain` adds the words that matched to their `parts`, which reads each text again.
    """
    total = sum(weight for _, weight in texts)
    shares = [(text, weight / total) for text, weight in texts]
    vector = None
    if any(target.mode != "keyword" for target in targets):
        from spacekit.search.vectors import embed_query

        vector = embed_query(instance.embedder, shares)
    with _current(instance, targets) as parts:
        query = query_for(shares, lambda terms: [part.counts(terms) for part in parts])
        found = [match for part in parts for match in _best(instance, part, query, vector, most)]
    best = sorted(found, key=lambda match: -match.score)[:most]
    return [_explained(match, query) for match in best] if explain else best


def browse(instance: Instance, targets: Sequence[Target], limit: int, offset: int) -> list[Match]:
    """One page of everything: each seed in order, then its entries, oldest first."""
    page: list[Match] = []
    with _current(instance, targets) as parts:
        for part in parts:
            with part.held() as indexed:
                slots = part.candidates()
                items = (indexed.items[slot] for slot in slots[offset : offset + limit - len(page)])
                page += [Match(part.target.binding.memory, item) for item in items if item]
                offset = max(offset - len(slots), 0)
    return page


@contextmanager
def _current(instance: Instance, targets: Sequence[Target]) -> Iterator[list[_Part]]:
    """The targets' indexes, each overlay's at least as new as the store was at this call."""
    parts: dict[Hashable, _Part] = {}
    for target in targets:
        seed = target.binding.memory.name
        seeds = [seed] if target.with_seed else []
        for key in (*seeds, *reversed(target.binding.addresses)):
            parts[key] = _Part(target, instance.index_cache.get(key, MemoryIndex), key is seed)
    addresses = [address for target in targets for address in target.binding.addresses]
    try:
        with instance.database.read() as tx:
            stored = {
                overlay.address: overlay
                for some in batches(addresses)
                for overlay in overlays.find_counted(tx, some, instance.now())
            }
        for address in addresses:
            if address in stored:
                with parts[address].held() as indexed:
                    indexed.follow_overlay(instance.database, stored[address], instance.now)
            else:  # What it had is gone, and another thread may be filling it anew.
                parts[address] = parts[address]._replace(indexed=MemoryIndex())
        yield list(parts.values())
    finally:
        instance.index_cache.keep({key: part.indexed for key, part in parts.items()})


def _best(
    instance: Instance, part: _Part, query: Query, vector: "Matrix | None", most: int
) -> list[Match]:
    if vector is None or part.target.mode == "keyword":
        with part.held() as indexed:
            return list(_rank(part, len(indexed.items), query, None, most))
    from spacekit.runtime.recall.embeddings import add_vectors

    while True:
        with part.held() as indexed:
            items, needed = indexed.items, len(indexed.items)
        add_vectors(instance, indexed, len(vector))
        with part.held():
            if indexed.items is items:  # Else it was rebuilt meanwhile. Newer slots can wait.
                return list(_rank(part, needed, query, vector, most))


def _rank(
    part: _Part, slots: int, query: Query, vector: "Matrix | None", most: int
) -> Iterator[Match]:
    """The best among the index's first `slots`. Call it with the index held."""
    (binding, mode, threshold, *_), indexed = part.target, part.indexed
    if not (candidates := part.candidates(slots)):
        return
    signals = {}
    if mode != "semantic":
        signals["keyword"] = indexed.index.scores(query)
    if vector is not None and indexed.vectors:
        signals["semantic"] = indexed.vectors.cosines(vector)
    if candidates != range(len(indexed.items)):
        signals = {name: [values[slot] for slot in candidates] for name, values in signals.items()}
    first, *other = signals.values()
    own = [(a + b) / 2 for a, b in zip(first, other[0], strict=True)] if other else first
    in_order = not part.is_seed and mode != "semantic" and binding.memory.kind == "notes"
    for total, place in ranking.best(own, most, in_order):
        score = round(total if mode == "semantic" else math.tanh(total), 6)
        if score >= threshold and (item := indexed.items[candidates[place]]):
            parts = {name: round(values[place], 4) for name, values in signals.items()}
            yield Match(
                binding.memory, item, score, parts | {"neighbours": round(total - own[place], 4)}
            )


def _explained(match: Match, query: Query) -> Match:
    if "keyword" not in match.parts:
        return match
    return match._replace(parts={**match.parts, "words": query.matched(searched_text(match.item))})
