"""Search the seeds and overlays that a run is bound to, and nothing else."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.definitions.agent import Mode
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.recall.indexes import MemoryIndex, searched_text
from spacekit.runtime.times import to_datetime
from spacekit.runtime.tracing.events import TracedHit
from spacekit.search import ranking
from spacekit.search.index import Query, query_for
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
        source = "seed" if isinstance(self.item, Passage) else "runtime"
        return TracedHit(self.id, self.memory.name, source, self.score)

    def hit(self) -> Hit:
        item, name = self.item, self.memory.name
        found = item.text, self.score, dict(self.parts)
        if isinstance(item, EntryVersion):
            time = to_datetime(item.written)
            return Hit(self.id, name, "runtime", item.key, *found, time=time, agent=item.agent)
        more: dict[str, Any] = {"headings": item.headings}
        more |= {"line": item.line, "end_line": item.end_line}
        if example := item.example:
            more |= {"type": example.type, "description": example.description}
            more |= {"feedback_id": example.feedback_id, "metadata": deepcopy(example.metadata)}
        return Hit(self.id, name, "seed", example.key if example else None, *found, **more)


class _Part(NamedTuple):
    """A target's seed, or one of its overlays."""

    target: Target
    indexed: MemoryIndex
    is_seed: bool


def search(
    instance: Instance, targets: Sequence[Target], texts: WeightedTexts, most: int
) -> list[Match]:
    """The best matches, best first. Call it outside any transaction."""
    total = sum(weight for _, weight in texts)
    shares = [(text, weight / total) for text, weight in texts]
    vector = None
    if any(target.mode != "keyword" for target in targets):
        from spacekit.search.vectors import embed_query

        vector = embed_query(instance.embedder, shares)
    with _current(instance, targets, 0 if vector is None else len(vector)) as parts:
        query = query_for(shares, [part.indexed.index for part in parts])
        found = [match for part in parts for match in _rank(part, query, vector, most)]
    best = sorted(found, key=lambda match: -match.score)[:most]
    return [_explained(match, query) for match in best]


def browse(instance: Instance, targets: Sequence[Target], limit: int, offset: int) -> list[Match]:
    """One page of everything: each seed in order, then its entries, oldest first."""
    with _current(instance, targets) as parts:
        items = ((part, item) for part in parts for item in part.indexed.items if item)
        page = islice(items, offset, offset + limit)
        return [Match(part.target.binding.memory, item) for part, item in page]


@contextmanager
def _current(
    instance: Instance, targets: Sequence[Target], dimensions: int = 0
) -> Iterator[list[_Part]]:
    """The targets' indexes, up to date and held for this thread.

    Given the `dimensions` of the query's vector, those whose mode needs vectors have them.
    """
    parts: dict[Hashable, _Part] = {}
    for target in targets:
        seed = target.binding.memory.name
        for key in (seed, *reversed(target.binding.addresses)):
            parts[key] = _Part(target, instance.index_cache.get(key, MemoryIndex), key is seed)
    with ExitStack() as held:
        held.callback(instance.index_cache.keep, {key: part.indexed for key, part in parts.items()})
        # Every user needs the seeds, so they are not held while one user's entries are prepared.
        for seeds in (False, True):
            group = [part for part in parts.values() if part.is_seed == seeds]
            for part in sorted(group, key=lambda part: id(part.indexed)):  # So none deadlock.
                held.enter_context(part.indexed.lock)
            if seeds:
                for part in group:
                    part.indexed.follow_seed(part.target.binding.memory)
            else:
                _follow_overlays(instance, targets, parts)
            for part in group:
                if dimensions and part.target.mode != "keyword" and part.indexed.index.count:
                    from spacekit.runtime.recall.embeddings import add_vectors

                    add_vectors(instance, part.indexed, dimensions)
        yield [part for part in parts.values() if part.indexed.index.count]


def _follow_overlays(
    instance: Instance, targets: Sequence[Target], parts: dict[Hashable, _Part]
) -> None:
    addresses = [address for target in targets for address in target.binding.addresses]
    with instance.database.read() as tx:
        stored = {o.address: o for some in batches(addresses) for o in overlays.find(tx, some)}
        for address in addresses:
            parts[address].indexed.follow_overlay(tx, stored.get(address), instance.now())


def _rank(part: _Part, query: Query, vector: "Matrix | None", most: int) -> Iterator[Match]:
    (binding, mode, threshold), indexed = part.target, part.indexed
    signals = {}
    if mode != "semantic":
        signals["keyword"] = indexed.index.scores(query)
    if mode != "keyword" and vector is not None and indexed.vectors:
        signals["semantic"] = indexed.vectors.cosines(vector)
    items = indexed.items
    if indexed.index.count < len(items):
        alive = indexed.index.alive
        items = list(compress(items, alive))
        signals = {name: list(compress(values, alive)) for name, values in signals.items()}
    first, *other = signals.values()
    own = [(a + b) / 2 for a, b in zip(first, other[0], strict=True)] if other else first
    in_order = not part.is_seed and mode != "semantic" and binding.memory.kind == "notes"
    for total, place in ranking.best(own, most, in_order):
        score = round(total if mode == "semantic" else math.tanh(total), 6)
        if score >= threshold and (item := items[place]):
            parts = {name: round(values[place], 4) for name, values in signals.items()}
            yield Match(
                binding.memory, item, score, parts | {"neighbours": round(total - own[place], 4)}
            )


def _explained(match: Match, query: Query) -> Match:
    if "keyword" not in match.parts:
        return match
    return match._replace(parts={**match.parts, "words": query.matched(searched_text(match.item))})
