"""BM25 over the words of a query and their other forms."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from spacekit.search.common_words import stem
from spacekit.search.index import TermCounts
from spacekit.search.terms import Term, as_hump, query_terms, terms

_K1, _B = 0.9, 0.6
"""BM25's parameters: how much repeats count, and how much a long text is marked down."""

_IMAGINED_TEXTS = 10
"""Texts imagined besides the real ones, so that a small memory scores like a large one."""
_OTHER_SPELLING = 0.8
_OTHER_FORM = 0.9
"""What such a match counts for, where the word itself counts 1. A form's is times its likeness."""
_MOST_FORMS = 8
_MOST_WORDS_WITH_FORMS = 64
"""The rest of a longer query must match exactly, since each word's forms cost a look-up."""

_IDENTIFIER = re.compile(r"(?=.{5}).*[\d@]")

WeightedTexts = Sequence[tuple[str, float]]
"""The texts of a query, each with its weight."""


class Postings(NamedTuple):
    """Where a corpus has a term."""

    texts: int
    runs: list[tuple[int, TermCounts]]
    """Each with the slot from which it counts. Slots that are empty by now may be among them."""


class Corpus(Protocol):
    """Texts in numbered slots, of which some may be empty."""

    slots: int
    count: int
    lengths: Sequence[int]
    """Of the text in each slot, in terms."""
    total_length: int

    def similar(self, terms: Collection[str]) -> Iterable[tuple[str, Mapping[str, float]]]:
        """Terms, each with some of its other forms. Forms in texts that are gone may be listed."""

    def postings(self, terms: Collection[str]) -> Mapping[str, Postings]:
        """The postings of each of these terms that some text has."""


def rarity(texts: int, with_term: float) -> float:
    return math.log((texts + _IMAGINED_TEXTS) / (1 + with_term))


class _WantedTerm(NamedTuple):
    word: str
    weight: float
    """Its share of the query. The shares add up to 1."""
    forms: dict[str, float]
    """The terms that stand for it, best first, with the part of its weight that a match earns."""


class Query:
    """A term weighs by how rare it is in the corpora that are searched, and in no other."""

    def __init__(
        self, fields: WeightedTexts, corpora: Sequence[Corpus], unsought: str = ""
    ) -> None:
        """The weights of `fields` add up to 1. The words in `unsought` weigh, and match nothing."""
        in_fields = [query_terms(text) for text, _ in fields]
        asked = {term.text: term for found in in_fields for term in found}
        spellings = {text: _spellings(term) for text, term in asked.items()}
        similar = _similar(list(asked.values())[:_MOST_WORDS_WITH_FORMS], corpora)
        needed = set[str]().union(*spellings.values(), *similar.values())
        self._postings = {corpus: corpus.postings(needed) for corpus in corpora}
        self._frequency = Counter[str]()
        """How many texts have each term."""
        for found_in_corpus in self._postings.values():
            self._frequency.update({term: its.texts for term, its in found_in_corpus.items()})
        self.texts = sum(corpus.count for corpus in corpora)
        self._average_length = max(sum(c.total_length for c in corpora) / max(self.texts, 1), 1)
        weights = dict.fromkeys(asked, 0.0)
        for found, (_, share) in zip(in_fields, fields, strict=True):
            total = sum(self._rarity(term.text) for term in found)
            for term in found:
                weights[term.text] += share * self._rarity(term.text) / total
        self._wanted = {
            text: _WantedTerm(
                term.word, weights[text], self._forms(text, spellings[text], similar.get(text, {}))
            )
            for text, term in asked.items()
        }
        for term in query_terms(unsought):
            if wanted := self._wanted.get(term.text):
                wanted.forms.clear()

    def _rarity(self, term: str) -> float:
        return rarity(self.texts, self._frequency[term])

    def _forms(
        self, term: str, spellings: dict[str, float], similar: dict[str, float]
    ) -> dict[str, float]:
        """A form that is commoner than the term says less, and one that is rarer says no more."""
        present = (form for form in similar if self._frequency[form])
        closest = sorted(present, key=lambda form: (-similar[form], form))[:_MOST_FORMS]
        forms = {form: _OTHER_FORM * similar[form] for form in closest} | spellings
        own = self._rarity(term)
        worths = [
            (worth * min(self._rarity(form) / own, 1), form)
            for form, worth in forms.items()
            if self._frequency[form]
        ]
        return {form: worth for worth, form in sorted(worths, reverse=True)}

    def scores(self, corpus: Corpus) -> list[float]:
        """The score of each slot. A text of average length that has each term once scores 1.

        The score of an empty slot means nothing.
        """
        lengths, postings = corpus.lengths, self._postings[corpus]
        scores, fixed, by_length = (
            [0.0] * corpus.slots,
            _K1 * (1 - _B),
            _K1 * _B / self._average_length,
        )
        for _, weight, forms in self._wanted.values():
            counted = set[int]()  # A text with several forms of a word gains from the best one.
            for form, worth in forms.items():
                most = weight * worth * (_K1 + 1)
                for start, counts in postings[form].runs if form in postings else ():
                    for at, times in counts.items():
                        if (slot := start + at) not in counted:
                            counted.add(slot)
                            scores[slot] += (
                                most * times / (times + fixed + by_length * lengths[slot])
                            )
        return scores

    def identified(self, corpus: Corpus) -> set[int]:
        """The slots that have one of the query's identifiers, such as `ORD-48213`."""
        postings = self._postings[corpus]
        found = (
            term for term, its in self._wanted.items() if its.forms and _IDENTIFIER.match(term)
        )
        runs = (run for term in found if term in postings for run in postings[term].runs)
        return {start + at for start, counts in runs for at in counts}

    def share_of(self, words: str) -> float:
        """How much of the query's weight these words of it have."""
        found = (self._wanted.get(term.text) for term in query_terms(words))
        return sum(wanted.weight for wanted in found if wanted)

    def matched(self, text: str) -> list[str]:
        """The words of the query that the text has, in any form."""
        present = set(terms(text))
        return [word for word, _, forms in self._wanted.values() if not present.isdisjoint(forms)]


def _spellings(term: Term) -> dict[str, float]:
    humps = dict.fromkeys(term.humps, _OTHER_SPELLING / max(len(term.humps), 2))
    others = dict.fromkeys((*term.spellings, as_hump(term.text)), _OTHER_SPELLING)
    return humps | others | {term.text: 1.0}


def _similar(asked: Sequence[Term], corpora: Sequence[Corpus]) -> dict[str, dict[str, float]]:
    bare = {term.text: stem(term.word) for term in asked}
    similar: dict[str, dict[str, float]] = {its_stem: {} for its_stem in bare.values()}
    for corpus in corpora:
        for its_stem, found in corpus.similar(similar):
            similar[its_stem] |= found
    return {text: similar[its_stem] for text, its_stem in bare.items()}
