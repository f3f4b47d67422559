"""Search the seeds and overlays that a run is bound to, and nothing else."""

import statistics
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import NamedTuple, TypeVar

from spacekit.core.errors import StoreError
from spacekit.core.times import to_datetime
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall import scoring
from spacekit.runtime.recall.indexes import (
    IndexedItem,
    IndexSnapshot,
    OverlayIndex,
    SeedIndex,
    SeedSnapshot,
    SegmentGoneError,
)
from spacekit.runtime.recall.indexing import searched_text
from spacekit.runtime.recall.match import Match, SearchTarget
from spacekit.runtime.recall.scoring import PreparedQuery, Scored, SearchedPart
from spacekit.search.dates.periods import periods_in
from spacekit.search.embedder import knows
from spacekit.search.keywords import Query, WeightedTexts
from spacekit.search.reranker import Reranker, checked_scores
from spacekit.search.terms import is_filler
from spacekit.store import overlays
from spacekit.store.database import batches

T = TypeVar("T")

_RERANKED = 30
"""How many of the best matches a reranker reads."""
_LONGEST_LEAD_IN = 400
"""A model cuts the end of a long text, so the entry before must leave room for the one meant."""
_ATTEMPTS = 20


class _FoundMatch(NamedTuple):
    match: Match
    rerank: bool
    before: IndexedItem | None
    """The entry that leads up to it, for a reranker to read."""


def search(
    instance: Instance,
    targets: Sequence[SearchTarget],
    texts: WeightedTexts,
    most: int,
    *,
    explain: bool = False,
) -> list[Match]:
    """The best matches, best first. Call it outside any transaction.

    `explain` adds the words that matched to their `parts`, which reads each text again.
    """
    if all(is_filler(text) for text, _ in texts):
        targets = [target for target in targets if target.best_effort]
    total = sum(weight for _, weight in texts)
    shares = [(text, weight / total) for text, weight in texts]
    targets = _within_models_languages(instance, targets, texts)
    ignored = _phrases_to_ignore(instance, targets, texts)
    vector = None
    if any(target.mode != "keyword" for target in targets):
        from spacekit.search.vectors import embed_query

        vector = embed_query(instance.embedder, [_without(ignored, *one) for one in shares])
    wanted = max(most, _RERANKED) if any(target.rerank for target in targets) else most

    def find(parts: list[SearchedPart]) -> list[_FoundMatch]:
        keywords = Query(shares, list(_corpora(parts)), " ".join(ignored))
        return _best(instance, parts, PreparedQuery(shares, keywords, vector), wanted, explain)

    found = with_snapshots(instance, targets, find)
    matches = [one.match for one in found]
    if before := {rank: one.before for rank, one in enumerate(found[:_RERANKED]) if one.rerank}:
        matches = _reranked(instance.reranker, shares, matches, before)
    return matches[:most]


def _within_models_languages(
    instance: Instance, targets: Sequence[SearchTarget], texts: WeightedTexts
) -> Sequence[SearchTarget]:
    """In a language that the model does not know, its half of `hybrid` would only be noise."""
    if all(target.mode != "hybrid" for target in targets):
        return targets
    if knows(instance.embedder, "\n".join(text for text, _ in texts)):
        return targets
    return [one._replace(mode="keyword") if one.mode == "hybrid" else one for one in targets]


def _phrases_to_ignore(
    instance: Instance, targets: Sequence[SearchTarget], texts: WeightedTexts
) -> list[str]:
    """Phrases such as "before March", which must not find the texts that say "March"."""
    if any(target.literal for target in targets):
        return []
    today = to_datetime(instance.now()).date()
    periods = (one for text, _ in texts for one in periods_in(text, today, [today.year]))
    return [period.words for period in periods if period.is_outside_its_dates]


def _without(phrases: Sequence[str], text: str, share: float) -> tuple[str, float]:
    rest = reduce(lambda rest, phrase: rest.replace(phrase, ""), phrases, text)
    return (rest, share) if rest.strip() else (text, 0.0)


def browse(
    instance: Instance, targets: Sequence[SearchTarget], limit: int, offset: int
) -> list[Match]:
    """One page of everything: each seed in order, then its entries, oldest first."""

    def page_of(parts: list[SearchedPart]) -> list[Match]:
        page, skipped = list[Match](), offset
        for target, snapshot in parts:
            slots = snapshot.slots_of(target.only)
            items = snapshot.items(wanted := slots[skipped : skipped + limit - len(page)])
            page += [Match(target.binding.memory, items[slot]) for slot in wanted if slot in items]
            skipped = max(skipped - len(slots), 0)
        return page

    return with_snapshots(instance, targets, page_of)


def is_embedded_by(instance: Instance, target: SearchTarget, deadline: float) -> bool:
    """Embed what the target's search would, as far as there is time until the `deadline`."""
    from spacekit.runtime.recall.embeddings import held_vectors, vector_size

    def embed(parts: list[SearchedPart]) -> bool:
        snapshots = [snapshot for _, snapshot in parts if snapshot.count]
        size = vector_size(instance, snapshots) if snapshots else 0
        with suppress(TimeoutError):
            for snapshot, span in ((one, span) for one in snapshots for span in one.spans):
                with held_vectors(instance, snapshot, span, size, deadline):
                    pass
            return True
        return False

    return with_snapshots(instance, [target], embed)


def with_snapshots(
    instance: Instance, targets: Sequence[SearchTarget], job: Callable[[list[SearchedPart]], T]
) -> T:
    """Do a job on snapshots that are at least as new as the store was at this call."""
    for attempt in range(_ATTEMPTS):
        used: dict[Hashable, SeedIndex | OverlayIndex] = {}
        try:
            with suppress(SegmentGoneError):
                return job(list(_parts(instance, targets, used, reload=attempt > 0)))
        finally:
            instance.index_cache.keep(used)
    raise StoreError(
        f"Part of a search index in the store {instance.database.label} went missing while it was "
        f"read, {_ATTEMPTS} times in a row.",
        "Try again. If that does not help, run `spacekit store index --rebuild`.",
    )


def _parts(
    instance: Instance,
    targets: Sequence[SearchTarget],
    used: dict[Hashable, SeedIndex | OverlayIndex],
    reload: bool,
) -> Iterator[SearchedPart]:
    addresses = [address for target in targets for address in target.binding.addresses]
    with instance.database.read() as tx:
        found = (overlay for some in batches(addresses) for overlay in overlays.find(tx, some))
        stored = {overlay.address: overlay for overlay in found}
    cache = instance.index_cache
    for target in targets:
        memory = target.binding.memory
        if target.with_seed:
            seed = used[memory.name] = cache.get(memory.name, SeedIndex)
            yield SearchedPart(target, seed.snapshot(memory))
        for address in reversed(target.binding.addresses):
            if not (seen := stored.get(address)):
                used[address] = OverlayIndex()  # Drops what was cached of a deleted overlay.
            elif address not in used:
                index = used[address] = cache.get(address, OverlayIndex)
                if snapshot := index.snapshot(instance, seen, memory.retention_days, reload):
                    yield SearchedPart(target, snapshot)


def _corpora(parts: Sequence[SearchedPart]) -> Iterator[IndexSnapshot]:
    for _, snapshot in parts:
        yield snapshot
        if isinstance(snapshot, SeedSnapshot):
            yield snapshot.label_index


def _best(
    instance: Instance,
    parts: Sequence[SearchedPart],
    question: PreparedQuery,
    most: int,
    explain: bool,
) -> list[_FoundMatch]:
    """Only the texts of the best are read."""
    scored = [
        (part, one)
        for part in parts
        for one in islice(scoring.best_first(instance, part, question), most)
    ]
    best = sorted(scored, key=lambda pair: -pair[1].score)[:most]
    items = {
        part.snapshot: part.snapshot.items(
            slot for its, one in best if its is part for slot in _slots_to_read(part, one)
        )
        for part in parts
    }
    found = []
    for (target, snapshot), one in best:
        item = items[snapshot].get(one.slot)
        if item and (not target.only or target.only.accepts(item)):  # It may have changed since.
            match = Match(target.binding.memory, item, one.score, one.parts)
            if explain and "keyword" in one.parts:
                label = snapshot.label if isinstance(snapshot, SeedSnapshot) else ""
                words = question.keywords.matched(f"{searched_text(item)}\n{label}")
                match = match._replace(parts={**one.parts, "words": words})
            before = None if one.follows is None else items[snapshot].get(one.follows)
            found.append(_FoundMatch(match, target.rerank, before))
    return found


def _slots_to_read(part: SearchedPart, scored: Scored) -> list[int]:
    if part.target.rerank and scored.follows is not None:
        return [scored.slot, scored.follows]
    return [scored.slot]


def _reranked(
    reranker: Reranker,
    texts: WeightedTexts,
    matches: Sequence[Match],
    before: Mapping[int, IndexedItem | None],
) -> list[Match]:
    """Let a cross-encoder reorder the matches whose ranks are in `before`. Their scores stay.

    `before` has the entry that leads up to each, if there is one.
    """
    query = "\n".join(text for text, _ in sorted(texts, key=lambda field: -field[1]))
    shown = [_text_to_rerank(matches[rank].item, earlier) for rank, earlier in before.items()]
    by_model = _standardised(checked_scores(reranker, query, shown))
    by_search = _standardised([matches[rank].score for rank in before])
    judged = [
        (round(first + second, 6), second, matches[rank])
        for rank, first, second in zip(before, by_search, by_model, strict=True)
    ]
    judged.sort(key=lambda one: one[:2], reverse=True)
    result = list(matches)
    for rank, (_, value, match) in zip(before, judged, strict=True):
        result[rank] = match._replace(parts={**match.parts, "rerank": round(value, 4)})
    return result


def _text_to_rerank(item: IndexedItem, earlier: IndexedItem | None) -> str:
    lead_in = f"{earlier.text[-_LONGEST_LEAD_IN:]}\n" if earlier else ""
    return lead_in + searched_text(item)


def _standardised(values: Sequence[float]) -> list[float]:
    """In standard deviations from their mean."""
    mean, spread = statistics.mean(values), statistics.pstdev(values)
    return [(value - mean) / spread if spread else 0.0 for value in values]
