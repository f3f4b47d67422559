"""Find the other forms of a word in a vocabulary, in any language, by the letters they share."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

from spacekit.search.english import STOP_WORDS

_GRAM = 4
_LONGEST_WORD = 40
_FEWEST_SHARED = 2
"""So two forms begin with the same four letters, or have five in common elsewhere."""
_LEAST_LIKENESS = 0.5
_NO_WORD = re.compile(r"[\d@~]")


@lru_cache(maxsize=16_384)
def grams(term: str) -> frozenset[str]:
    """The runs of four characters in a term, counting its start as one.

    Its end is not counted, since that is where forms differ. An identifier has no other forms.
    """
    if not _GRAM <= len(term) <= _LONGEST_WORD or term in STOP_WORDS or _NO_WORD.search(term):
        return frozenset()
    marked = f"^{term}"
    return frozenset(marked[at : at + _GRAM] for at in range(len(marked) - _GRAM + 1))


def similar_terms(term: str, terms_with: Callable[[str], Iterable[str]]) -> dict[str, float]:
    """The terms that are like this one, each with the Dice overlap of their grams.

    `terms_with` gives the terms of a vocabulary that hold a gram.
    """
    own = grams(term)
    shared = Counter([other for gram in own for other in terms_with(gram)])
    likeness = {
        other: 2 * number / (len(own) + len(grams(other)))
        for other, number in shared.items()
        if number >= _FEWEST_SHARED and other != term
    }
    return {other: value for other, value in likeness.items() if value >= _LEAST_LIKENESS}
