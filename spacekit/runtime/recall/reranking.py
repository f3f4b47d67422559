"""Let a cross-encoder reorder the best matches."""

import statistics
from collections.abc import Mapping, Sequence

from spacekit.runtime.recall.indexing import searched_text
from spacekit.runtime.recall.match import Match
from spacekit.runtime.recall.snapshot import Item
from spacekit.search.keywords import WeightedTexts
from spacekit.search.reranker import Reranker, checked_scores

_LONGEST_LEAD_IN = 400
"""A model cuts the end of a long text, so the entry before must leave room for the one meant."""


def reranked(
    reranker: Reranker,
    texts: WeightedTexts,
    matches: Sequence[Match],
    before: Mapping[int, Item | None],
) -> list[Match]:
    """Reorder the matches whose ranks are in `before` among themselves. Their scores stay.

    `before` has the entry that leads up to each, if there is one.
    """
    query = "\n".join(text for text, _ in sorted(texts, key=lambda field: -field[1]))
    shown = [_shown(matches[rank].item, earlier) for rank, earlier in before.items()]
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


def _shown(item: Item, earlier: Item | None) -> str:
    lead_in = f"{earlier.text[-_LONGEST_LEAD_IN:]}\n" if earlier else ""
    return lead_in + searched_text(item)


def _standardised(values: Sequence[float]) -> list[float]:
    """In standard deviations from their mean."""
    mean, spread = statistics.mean(values), statistics.pstdev(values)
    return [(value - mean) / spread if spread else 0.0 for value in values]
