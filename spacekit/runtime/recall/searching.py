"""Search the seeds and overlays that a run is bound to, and nothing else."""

import copy
import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.definitions.agent import Mode
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.recall.indexes import Corpus, searched
from spacekit.runtime.times import to_datetime
from spacekit.search import ranking
from spacekit.search.index import Query, query_for
from spacekit.search.passages import Passage
from spacekit.store import overlays, vectors
from spacekit.store.database import batches
from spacekit.store.rows import Row
from spacekit.text import digest

if TYPE_CHECKING:
    from spacekit.search.vectors import Matrix

Fields = Sequence[tuple[str, float]]
"""The texts of a query, each with its weight."""


class Target(NamedTuple):
    binding: Binding
    mode: Mode
    threshold: float


class Match(NamedTuple):
    memory: Memory
    item: Passage | Row
    score: float = 0.0
    parts: dict[str, Any] = {}  # noqa: RUF012  Never changed.

    def hit(self) -> Hit:
        item, name = self.item, self.memory.name
        if isinstance(item, Row):
            found = item.key, item.text, self.score, dict(self.parts)
            return Hit(
                item.id, name, "runtime", *found, time=to_datetime(item.written), agent=item.agent
            )
        more: dict[str, Any] = {
            "headings": item.headings,
            "line": item.line,
            "end_line": item.end_line,
        }
        if example := item.example:
            more |= {
                name: getattr(example, name) for name in ("type", "description", "feedback_id")
            }
            more["metadata"] = copy.deepcopy(example.metadata)
        id = f"{name}:{item.line}" + f".{item.piece}" * (item.piece > 1)
        key = example.key if example else None
        return Hit(id, name, "seed", key, item.text, self.score, dict(self.parts), **more)


class _Part(NamedTuple):
    target: Target
    corpus: Corpus
    is_seed: bool


def search(instance: Instance, targets: Sequence[Target], fields: Fields, most: int) -> list[Match]:
    """The best matches, best first. Call it outside any transaction."""
    total = sum(weight for _, weight in fields)
    shares = [(text, weight / total) for text, weight in fields]
    vector = None
    if any(target.mode != "keyword" for target in targets):
        from spacekit.search.vectors import embed_query

        vector = embed_query(instance.embedder, shares)
    with _current(instance, targets, 0 if vector is None else len(vector)) as parts:
        query = query_for(shares, [part.corpus.index for part in parts])
        found = [match for part in parts for match in _rank(part, query, vector, most)]
    best = sorted(found, key=lambda match: -match.score)[:most]
    return [_explained(match, query) for match in best]


def browse(instance: Instance, targets: Sequence[Target], limit: int, offset: int) -> list[Match]:
    """One page of everything: each seed in order, then its entries, oldest first."""
    with _current(instance, targets) as parts:
        items = ((part, item) for part in parts for item in part.corpus.items if item)
        page = islice(items, offset, offset + limit)
        return [Match(part.target.binding.memory, item) for part, item in page]


@contextmanager
def _current(
    instance: Instance, targets: Sequence[Target], dimensions: int = 0
) -> Iterator[list[_Part]]:
    """The targets' corpora, up to date and held for this thread.

    Given the `dimensions` of the query's vector, those whose mode needs vectors have them.
    """
    parts: dict[Hashable, _Part] = {}
    for target in targets:
        seed = target.binding.memory.name
        for key in (seed, *reversed(target.binding.addresses)):
            parts[key] = _Part(target, instance.corpora.get(key), key is seed)
    with ExitStack() as held:
        held.callback(instance.corpora.keep, {key: part.corpus for key, part in parts.items()})
        # Every user needs the seeds, so they are not held while one user's entries are prepared.
        for seeds in (False, True):
            group = [part for part in parts.values() if part.is_seed == seeds]
            for part in sorted(group, key=lambda part: id(part.corpus)):  # So none deadlock.
                held.enter_context(part.corpus.lock)
            if seeds:
                for part in group:
                    part.corpus.follow_seed(part.target.binding.memory)
            else:
                _follow_overlays(instance, targets, parts)
            for part in group:
                if dimensions and part.target.mode != "keyword" and part.corpus.index.count:
                    _embed(instance, part.corpus, dimensions)
        yield [part for part in parts.values() if part.corpus.index.count]


def _follow_overlays(
    instance: Instance, targets: Sequence[Target], parts: dict[Hashable, _Part]
) -> None:
    addresses = [address for target in targets for address in target.binding.addresses]
    with instance.database.read() as tx:
        stored = {o.address: o for some in batches(addresses) for o in overlays.find(tx, some)}
        for address in addresses:
            parts[address].corpus.follow_overlay(tx, stored.get(address), instance.now())


def _rank(part: _Part, query: Query, vector: "Matrix | None", most: int) -> Iterator[Match]:
    (binding, mode, threshold), corpus = part.target, part.corpus
    signals = {}
    if mode != "semantic":
        signals["keyword"] = corpus.index.scores(query)
    if mode != "keyword" and vector is not None and corpus.vectors:
        signals["semantic"] = corpus.vectors.cosines(vector)
    items = corpus.items
    if corpus.index.count < len(items):
        alive = corpus.index.alive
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
    return match._replace(parts=match.parts | {"words": query.matched(searched(match.item))})


def _embed(instance: Instance, corpus: Corpus, dimensions: int) -> None:
    """Embeds what has no stored vector yet. That happens here, so `remember` waits for no model."""
    from spacekit.search.vectors import Vectors, embed

    embedder, database = instance.embedder, instance.database
    held = corpus.vectors = corpus.vectors or Vectors(dimensions)
    for items in batches(corpus.items[len(held) :]):
        # An entry's key is a label, often an id, and would only blur the meaning of its text.
        texts = [item.text if isinstance(item, Row) else item and item.searched for item in items]
        keys = [
            (item.id if isinstance(item, Row) else "", digest(text)) if text else None
            for item, text in zip(items, texts, strict=True)
        ]
        wanted = {key: text for key, text in zip(keys, texts, strict=True) if key and text}
        with database.read() as tx:
            stored = vectors.load(tx, instance.name, embedder.name, list(wanted))
        if missing := {key: text for key, text in wanted.items() if key not in stored}:
            distinct = list(dict.fromkeys(missing.values()))
            made = dict(zip(distinct, embed(embedder, distinct), strict=True))
            stored |= (new := {key: made[text] for key, text in missing.items()})
            with database.write() as tx:
                vectors.save(tx, instance.name, embedder.name, new)
        for key in keys:
            held.add(stored[key] if key else None)
