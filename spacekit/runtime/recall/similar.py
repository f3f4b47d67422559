"""Find the entries that a text may repeat or contradict. It goes by shared words, with no model."""

from collections.abc import Sequence, Set

from spacekit.runtime.bindings import Binding
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.match import Match, Target
from spacekit.runtime.recall.searching import search
from spacekit.runtime.recall.snapshot import Only
from spacekit.search.terms import stems

_CANDIDATES = 100
_MOST_KINDS = 30


def own_entries(binding: Binding) -> Target:
    """What a search may find of the entries that a run could replace."""
    only = Only(writers=binding.writers) if binding.memory.shared else None
    return Target(binding, "keyword", 0.0, with_seed=False, only=only, literal=True)


def similar(instance: Instance, binding: Binding, text: str) -> list[Match]:
    """The most similar first. A match's score is its `likeness`."""
    words, found = stems(text), []
    for match in search(instance, [own_entries(binding)], [(text, 1)], _CANDIDATES):
        its_terms = stems(match.item.text).keys()
        if score := likeness(words.keys(), its_terms):
            shared = [word for term, word in words.items() if term in its_terms]
            found.append(match._replace(score=round(score, 6), parts={"words": shared}))
    return sorted(found, key=lambda match: -match.score)


def varied(best_first: Sequence[Match]) -> list[Match]:
    """Reorder matches so that many of a kind, such as one note for each ticket, hide no other.

    Of those that are alike, the second counts half its score, the third a third, and so on.
    """
    seen_of_kind, weights = dict[frozenset[str], int](), []
    scores = sorted((match.score for match in best_first), reverse=True)  # Even if reranked.
    for match, score in zip(best_first, scores, strict=True):
        own = frozenset(stems(match.item.text))
        kind = next((first for first in seen_of_kind if likeness(first, own)), own)
        number = seen_of_kind.get(kind, 0) + 1
        if number > 1 or len(seen_of_kind) < _MOST_KINDS:
            seen_of_kind[kind] = number
        weights.append(score / number)
    return [best_first[at] for at in sorted(range(len(weights)), key=lambda at: -weights[at])]


def likeness(one: Set[str], other: Set[str]) -> float:
    """The Dice overlap of two texts' search terms, or 0 if the texts are not alike.

    They are if they share more than half, or all but one term each: that is how a fact changes,
    as from "Lives in Berlin" to "Lives in Lisbon".
    """
    shared = len(one & other)
    overlap = 2 * shared / (len(one) + len(other)) if shared else 0.0
    return overlap if overlap > 0.5 or len(one) == len(other) == shared + 1 else 0.0
