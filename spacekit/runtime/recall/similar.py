"""Find the entries that a text may repeat or contradict. It goes by shared words, with no model."""

from collections.abc import Set

from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.searching import Match, Target, search
from spacekit.search.terms import query_terms

_CANDIDATES = 100


def own_entries(binding: Binding) -> Target:
    """What a search may find of the entries that a run could replace."""
    target = Target(binding, "keyword", 0.0, with_seed=False)
    if not binding.memory.shared:
        return target
    writers = binding.writers
    return target._replace(accepts=lambda e: isinstance(e, EntryVersion) and e.agent in writers)


def similar(instance: Instance, binding: Binding, text: str) -> list[Match]:
    """The most similar first. A match's score is its `likeness`."""
    words, found = query_terms(text), []
    for match in search(instance, [own_entries(binding)], [(text, 1)], _CANDIDATES):
        its_terms = query_terms(match.item.text).keys()
        if score := likeness(words.keys(), its_terms):
            shared = [word for term, word in words.items() if term in its_terms]
            found.append(match._replace(score=round(score, 6), parts={"words": shared}))
    return sorted(found, key=lambda match: -match.score)


def likeness(one: Set[str], other: Set[str]) -> float:
    """The Dice overlap of two texts' search terms, or 0 if the texts are not alike.

    They are if they share more than half, or all but one term each: that is how a fact changes,
    as from "Lives in Berlin" to "Lives in Lisbon".
    """
    shared = len(one & other)
    overlap = 2 * shared / (len(one) + len(other)) if shared else 0.0
    return overlap if overlap > 0.5 or len(one) == len(other) == shared + 1 else 0.0
