"""Find the entries that a text may repeat or make untrue: by shared words, and by meaning."""

from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from itertools import filterfalse

from spacekit.definitions.agent import Agent
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.match import Match, Target
from spacekit.runtime.recall.modes import Modes
from spacekit.runtime.recall.nearest import Neighbours, entries_at, ordinary_closeness
from spacekit.runtime.recall.scoring import Part
from spacekit.runtime.recall.searching import search, with_current
from spacekit.runtime.recall.snapshot import Only
from spacekit.search.terms import stems

_CANDIDATES = 100
_MOST_KINDS = 30
_TELLING_START = 500
"""The characters that tell a text's kind."""
_LEAST_CLOSENESS = 0.29
_STANDING_OUT = 1.15
"""Times the ordinary closeness. It is less than for a correction: a hint costs no room later."""


def only_own(binding: Binding) -> Only | None:
    """Limits a search to the entries that a run could replace."""
    return Only(writers=binding.writers) if binding.memory.shared else None


def similar(modes: Modes, agent: Agent, binding: Binding, fact: str | EntryVersion) -> list[Match]:
    """The most similar first. A match's score is its `likeness` or its closeness in meaning."""
    read = agent.read_of(binding.memory.name)
    target = Target(binding, "keyword", 0.0, with_seed=False, only=only_own(binding), literal=True)
    target = target if read and read.mode == "keyword" else modes.settled(None, target)
    text = fact if isinstance(fact, str) else fact.text
    found = {match.id: match for match in _by_words(modes.instance, target, text)}
    for match in _by_meaning(modes.instance, target, fact) if target.mode != "keyword" else ():
        other = found.get(match.id, match)
        parts = {**other.parts, **match.parts}
        found[match.id] = match._replace(score=max(match.score, other.score), parts=parts)
    others = (match for match in found.values() if isinstance(fact, str) or match.id != fact.id)
    return sorted(others, key=lambda match: -match.score)


def _by_words(instance: Instance, target: Target, text: str) -> Iterator[Match]:
    words, target = stems(text), target._replace(mode="keyword", best_effort=True)
    for match in search(instance, [target], [(text, 1)], _CANDIDATES):
        its_terms = stems(match.item.text).keys()
        if score := likeness(words.keys(), its_terms):
            shared = [word for term, word in words.items() if term in its_terms]
            yield match._replace(score=round(score, 6), parts={"words": shared})


def _by_meaning(instance: Instance, target: Target, fact: str | EntryVersion) -> list[Match]:
    def find(parts: list[Part]) -> list[Match]:
        neighbours = Neighbours(instance, parts)
        if not neighbours.goes_by_meaning(fact if isinstance(fact, str) else fact.text):
            return []
        if isinstance(fact, str):
            nearest = neighbours.in_meaning_to(fact)
        else:
            nearest = neighbours.of_entries([fact]).get(fact.id, [])
        least = max(_LEAST_CLOSENESS, _STANDING_OUT * ordinary_closeness(nearest))
        return [
            Match(target.binding.memory, entry, one.closeness, {"semantic": one.closeness})
            for one, entry in entries_at(one for one in nearest if one.closeness >= least).items()
        ]

    return with_current(instance, [target], find)


def varied(best_first: Sequence[Match]) -> list[Match]:
    """Reorder matches so that many of a kind, such as one note for each ticket, hide no other.

    Of those that are alike, the second counts half its score, the third a third, and so on.
    """
    seen_of_kind, weights = dict[frozenset[str], int](), []
    scores = sorted((match.score for match in best_first), reverse=True)  # Even if reranked.
    for match, score in zip(best_first, scores, strict=True):
        own = _stems_of(match.item.text[:_TELLING_START])
        related = filterfalse(own.isdisjoint, seen_of_kind)
        kind = next((first for first in related if likeness(first, own)), own)
        number = seen_of_kind.get(kind, 0) + 1
        if number > 1 or len(seen_of_kind) < _MOST_KINDS:
            seen_of_kind[kind] = number
        weights.append(score / number)
    return [best_first[at] for at in sorted(range(len(weights)), key=lambda at: -weights[at])]


@lru_cache(maxsize=4096)
def _stems_of(text: str) -> frozenset[str]:
    """Each run of a conversation meets much the same entries."""
    return frozenset(stems(text))


def likeness(one: Set[str], other: Set[str]) -> float:
    """The Dice overlap of two texts' search terms, or 0 if the texts are not alike.

    They are if they share more than half, or all but one term each: that is how a fact changes,
    as from "Lives in Berlin" to "Lives in Lisbon".
    """
    shared = len(one & other)
    overlap = 2 * shared / (len(one) + len(other)) if shared else 0.0
    return overlap if overlap > 0.5 or len(one) == len(other) == shared + 1 else 0.0
