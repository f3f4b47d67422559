"""An inverted index: in memory while it grows, or cut into pages that are read when needed.

It also finds the other forms of a word, in any language, by the runs of letters that they share.
"""

import json
import re
import struct
import zlib
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from spacekit.search.common_words import STOP_WORDS
from spacekit.search.terms import terms

_GRAM = 4
_LONGEST_WORD = 40
_FEWEST_SHARED = 2
"""So two forms begin with the same four letters, or have five in common elsewhere."""
_LEAST_LIKENESS = 0.5
_NO_WORD = re.compile(r"[\d@~]")

_PAGE_BYTES = 1500
"""The average. PostgreSQL keeps a value of up to about 2,000 bytes in its row."""
_BYTES_PER_KEY, _BYTES_PER_COUNT = 200, 70

TermCounts = Mapping[int, int]
"""The slots of the texts that have a term, each with how many times."""


@lru_cache(maxsize=16_384)
def grams(term: str) -> frozenset[str]:
    """The runs of four characters in a term, counting its start as one.

    Its end is not counted, since that is where forms differ. An identifier has no other forms.
    """
    if not _GRAM <= len(term) <= _LONGEST_WORD or term in STOP_WORDS or _NO_WORD.search(term):
        return frozenset()
    marked = f"^{term}"
    return frozenset(marked[at : at + _GRAM] for at in range(len(marked) - _GRAM + 1))


def _similar_terms(term: str, terms_with: Callable[[str], Iterable[str]]) -> dict[str, float]:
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


class Index:
    """The terms of texts, which are numbered from 0 by `slot`. It may be read while it grows."""

    def __init__(self) -> None:
        self.footprint = 0
        self._size = 0
        self._slots: dict[str, array[int]] = {}
        """In order, and each once for every time that its text has the term."""
        self._terms: dict[str, list[str]] = {}
        """By gram."""

    def add(self, text: str) -> int:
        """Give the text the next slot. Returns its length in terms."""
        found, slot, slots = terms(text), self._size, self._slots
        for term in found:
            if term not in slots:
                slots[term] = array("I")
                self.footprint += 2 * _BYTES_PER_KEY
                for gram in grams(term):
                    self._terms.setdefault(gram, []).append(term)
            slots[term].append(slot)
        self._size += 1
        self.footprint += 4 * len(found)
        return len(found)

    def term_counts(self, term: str, end: int) -> TermCounts:
        """Among the slots before `end`."""
        slots = self._slots.get(term)
        return Counter(slots[: bisect_left(slots, end)]) if slots else {}

    def similar(self, term: str) -> Mapping[str, float]:
        return _similar_terms(term, lambda gram: self._terms.get(gram, ()))

    def pages(self) -> list[bytes]:
        """What `PagedIndex` reads. There must be no more than 65,536 slots.

        A page is a line of JSON, with the length of the value of each key, and then those values.
        """
        values = {term: struct.pack(f"<{len(at)}H", *at) for term, at in self._slots.items()}
        values |= {gram_key(gram): " ".join(its).encode() for gram, its in self._terms.items()}
        size = sum(len(key) + len(value) + 6 for key, value in values.items())
        pages: list[dict[str, bytes]] = [{} for _ in range(size // _PAGE_BYTES + 1)]
        for key in sorted(values):
            pages[_page_of(key, len(pages))][key] = values[key]
        return list(map(_packed, pages))


def gram_key(gram: str) -> str:
    """Where the terms that have a gram are kept. A term is its own key, and has no space."""
    return f" {gram}"


def _page_of(key: str, pages: int) -> int:
    return zlib.crc32(key.encode()) % pages


def _packed(page: dict[str, bytes]) -> bytes:
    lengths = {key: len(value) for key, value in page.items()}
    header = json.dumps(lengths, ensure_ascii=False, separators=(",", ":"))
    return b"".join((header.encode(), b"\n", *page.values()))


class PagedIndex:
    """An `Index` that no longer grows. Before asking for keys, `take` the pages that it `lacks`."""

    def __init__(self, pages: int) -> None:
        self.footprint = 0
        self._page_count = pages
        self._taken: set[int] = set()
        self._values: dict[str, bytes] = {}
        self._term_counts: dict[str, TermCounts] = {}
        self._similar: dict[str, Mapping[str, float]] = {}

    def lacks(self, keys: Iterable[str]) -> set[int]:
        return {
            _page_of(key, self._page_count) for key in keys if key not in self._values
        } - self._taken

    def take(self, number: int, page: bytes) -> None:
        header, _, values = page.partition(b"\n")
        start = 0
        for key, length in json.loads(header).items():
            self._values[key] = values[start : start + length]
            self.footprint += _BYTES_PER_KEY + length
            start += length
        self._taken.add(number)

    def term_counts(self, term: str, end: int) -> TermCounts:
        """All slots are before `end`, since no text is ever added."""
        if not (value := self._values.get(term)):
            return {}
        if term not in self._term_counts:
            self._term_counts[term] = Counter(struct.unpack(f"<{len(value) // 2}H", value))
            self.footprint += _BYTES_PER_KEY + _BYTES_PER_COUNT * len(self._term_counts[term])
        return self._term_counts[term]

    def similar(self, term: str) -> Mapping[str, float]:
        """It needs the `gram_key` of each of the term's grams."""
        if term in self._similar:
            return self._similar[term]
        found = _similar_terms(term, self._terms_with)
        if term in self._values:  # Else queries could fill the memory with words of their own.
            self._similar[term] = found
            self.footprint += _BYTES_PER_KEY * (1 + len(found))
        return found

    def _terms_with(self, gram: str) -> list[str]:
        return self._values.get(gram_key(gram), b"").decode().split()
