"""An inverted index in memory, and BM25 over several of them."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from spacekit.search.terms import query_terms, terms

# BM25's parameters, at their usual values for short passages.
K1, B = 0.9, 0.4
_IMAGINED_TEXTS = 10
"""Texts imagined besides the real ones, so that a small memory scores like a large one."""


class Index:
    """Texts by slot, in the order that they were added. A removed text leaves its slot empty."""

    def __init__(self) -> None:
        self.alive: list[bool] = []
        self.count = 0
        self.length = 0
        self.frequency: Counter[str] = Counter()
        """How many live texts have each term."""
        self._postings: dict[str, array[int]] = {}
        """Slot, shape, slot, shape...: a shape is the text's length * 256 + the term's count."""

    def add(self, text: str) -> None:
        found, slot, postings = terms(text), len(self.alive), self._postings
        counts, length = Counter(found), min(len(found), 1 << 20) * 256
        for term, times in counts.items():
            if term not in postings:
                postings[term] = array("I")
            postings[term].extend((slot, length + min(times, 255)))
        self.frequency.update(counts.keys())
        self.alive.append(True)
        self.count += 1
        self.length += len(found)

    def remove(self, slot: int, text: str) -> None:
        found = terms(text)
        self.frequency.subtract(set(found))
        self.alive[slot] = False
        self.count -= 1
        self.length -= len(found)

    def counts(self, terms: set[str]) -> "Counts":
        return Counts(self.count, self.length, {term: self.frequency[term] for term in terms})

    def scores(self, query: "Query") -> list[float]:
        """The score of each slot. A text of average length that has each term once scores 1."""
        scores = [0.0] * len(self.alive)
        for term, weight in query.weights.items():
            if postings := self._postings.get(term):
                shapes = postings[1::2]
                gain = {shape: weight * query.gain(*divmod(shape, 256)) for shape in set(shapes)}
                for slot, shape in zip(postings[::2], shapes, strict=True):
                    scores[slot] += gain[shape]
        return scores


class Query(NamedTuple):
    weights: dict[str, float]
    """Each term's share of the query. They add up to 1."""
    words: dict[str, str]
    average_length: float

    def gain(self, length: int, times: int) -> float:
        return times * (K1 + 1) / (times + K1 * (1 - B + B * length / self.average_length))

    def matched(self, text: str) -> list[str]:
        present = set(terms(text))
        return [word for term, word in self.words.items() if term in present]


class Counts(NamedTuple):
    """What the weighing of one query needs to know of an index."""

    texts: int
    length: int
    holders: dict[str, int]
    """How many of the texts have each of the query's terms."""


def query_for(
    fields: Sequence[tuple[str, float]], counts_of: Callable[[set[str]], Sequence[Counts]]
) -> Query:
    """Weigh the terms of each text by how rare they are in the searched indexes, and in no other.

    `counts_of` gives the counts of each of those indexes for some terms.
    """
    found_in_fields = [query_terms(text) for text, _ in fields]
    counts = counts_of({term for found in found_in_fields for term in found})
    texts = sum(one.texts for one in counts)
    weights: dict[str, float] = {}
    words: dict[str, str] = {}
    for found, (_, share) in zip(found_in_fields, fields, strict=True):
        holders = {term: sum(one.holders[term] for one in counts) for term in found}
        rarity = {term: math.log((texts + _IMAGINED_TEXTS) / (1 + holders[term])) for term in found}
        total = sum(rarity.values())
        for term in found:
            weights[term] = weights.get(term, 0) + share * rarity[term] / total
        words |= found
    return Query(weights, words, max(sum(one.length for one in counts) / max(texts, 1), 1))
