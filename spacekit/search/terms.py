"""Text to the terms that keyword search matches. A query is never anything but text.

Stored indexes hold these terms. A change to what `terms` returns needs a migration that empties
the tables `segments` and `segment_pages`.
"""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from spacekit.core.spelling import PLAIN_LETTERS
from spacekit.search.common_words import (
    STOP_WORDS,
    filler_for,
    is_a_name,
    stem,
    without_stock_phrases,
)
from spacekit.search.passages import LONGEST_PASSAGE, split_text

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HANGUL = "\uac00-\ud7af"
_THAI_AND_NEIGHBOURS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Also Lao, Myanmar and Khmer.
# Scripts written without spaces, or with attached endings. The two ranges are kana.
_UNSPACED = f"{_HAN}{_HANGUL}\u3041-\u30fa\u30fc-\u30ff{_THAI_AND_NEIGHBOURS}"
_ACCENTS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not \w.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_INDIC}{_ACCENTS}])"
_JOINER = re.compile("[-_./:'’@]")
_SIGN = r"(?:(?<=[a-zA-Z])(?:\+\+|#(?![a-zA-Z0-9])))?"  # As in C++ and C#.
_WORD = rf"[{_UNSPACED}]++|{_LETTER}++(?:{_JOINER.pattern}{_LETTER}++){{0,16}}{_SIGN}"
_ASCII_WORD = re.compile(rf"[a-zA-Z0-9]++(?:{_JOINER.pattern}[a-zA-Z0-9]++){{0,16}}{_SIGN}")
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PLAIN_LETTERS = str.maketrans(PLAIN_LETTERS)
# Two Arabic letters that are often written without their dots, and a stroke that only pads.
_PLAIN_LETTERS |= str.maketrans({"\u0629": "\u0647", "\u0649": "\u064a", "\u0640": ""})
# Arabic joins "the" to its noun, and "and", "with" or "for" to that.
_ARABIC_ARTICLE = re.compile("^[\u0648\u0641]?(?:[\u0628\u0643]?\u0627\u0644|\u0644\u0644)(?=..)")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_LONGEST_WORD = 40


class Term(NamedTuple):
    """One thing that a query asks for."""

    text: str
    word: str
    """The word that it came from, without case or accents."""
    spellings: tuple[str, ...] = ()
    """Other terms that stand for it, such as `wifi` for each half of `Wi-Fi`."""
    humps: tuple[str, ...] = ()
    """The terms inside a word such as `invoiceTotal`, or inside a run of Thai letters."""


def as_hump(term: str) -> str:
    """How a term is stored where it is only part of a word, so that it can count for less."""
    return f"~{term}"


def terms(text: str) -> list[str]:
    """The terms of a stored text, with repeats."""
    return [
        term
        for word in _words(text)
        for term in (_cached_stored_terms if len(word) <= _LONGEST_WORD else _stored_terms)(word)
    ]


def query_terms(text: str) -> list[Term]:
    """Each distinct term of a query. Filler words count only if there is nothing else."""
    found = _terms_of_query(text)
    return list({term.text: term for term in _meaningful(found) or found}.values())


def is_filler(text: str) -> bool:
    """Whether the text is about nothing, as "ok, can you do that?" is."""
    if re.search(r"^\s*[a-zA-Z]\s*$|\w-\w", text):  # Such as the vitamin "D", or a "to-do".
        return False
    return not _meaningful(_terms_of_query(without_stock_phrases(text)))


def folded_words(text: str) -> list[str]:
    """Without case or accents. A run of letters in a script without spaces is one word."""
    return [_folded(part) for word in _words(text) for part in _JOINER.split(word)]


def _terms_of_query(text: str) -> list[Term]:
    shouted = text.isupper() and len(text.split()) > 2  # Its capitals then mark no names.
    words = dict.fromkeys(_words(text.lower() if shouted else text))
    return [
        term
        for word in words
        for term in (_cached_terms_in if len(word) <= _LONGEST_WORD else _terms_in)(word)
    ]


def _meaningful(found: list[Term]) -> list[Term]:
    filler = filler_for({term.word for term in found})
    return [term for term in found if term.word not in filler]


def stems(text: str) -> dict[str, str]:
    """What two texts are compared by: each distinct stem of one, with its word."""
    return {stem(term.word): term.word for term in query_terms(text)}


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text)
    visible = _compiled("[\xad\u200b-\u200d]").sub("", text)
    return _compiled(_WORD).findall(_normalized("NFKC", visible).replace("\N{HYPHEN}", "-"))


def _stored_terms(word: str) -> tuple[str, ...]:
    found = _terms_in(word)
    spellings = dict.fromkeys(other for term in found for other in term.spellings)
    humps = (as_hump(hump) for term in found for hump in term.humps)
    names = (term.text.lower() for term in found if term.text != term.text.lower())
    return *(term.text for term in found), *spellings, *humps, *names


_cached_stored_terms = lru_cache(maxsize=65_536)(_stored_terms)


def _terms_in(word: str) -> list[Term]:
    if not word.isascii() and _compiled(f"[{_UNSPACED}]").match(word):
        return _runs_of_characters(word)
    if word.isdigit():
        return [Term(word, word)]
    if not (whole := _folded(word)):
        return []
    if whole.endswith(("n't", "n’t")):  # The rest is no word, or misleads, as `won` of `won't`.
        return [Term("not", "not")]
    parts = _JOINER.split(word)
    if word[-1] in "+#":
        signed = _folded(parts[-1])
        return [*_terms_in(word.rstrip("+#")), Term(signed, signed)]
    if "@" in word or any(map(str.isdigit, word)):
        # An identifier such as `v3.2.1` matches best as a whole, and still matches in part.
        parts += [piece for part in parts for piece in re.findall(r"\d+|\D{2,}", part)]
        whole = re.sub(r"^v(?=\d+\.\d)", "", whole)
        return list({term.text: term for term in [Term(whole, whole), *_simple(parts)]}.values())
    if len(parts) == 1 or not (closed := re.sub("[-_]", "", whole)).isalpha():
        return _simple(parts)
    return [term._replace(spellings=(*term.spellings, stem(closed))) for term in _simple(parts)]


_cached_terms_in = lru_cache(maxsize=16_384)(_terms_in)


def _simple(words: list[str]) -> list[Term]:
    """The terms of words that have no sign inside."""
    return [_term_of(word, bare) for word in words if (bare := _folded(word))]


def _term_of(word: str, bare: str) -> Term:
    if bare in STOP_WORDS and is_a_name(word):
        return Term(word, word)
    if not word.isascii() and bare.isascii() and len(word) <= _LONGEST_WORD:
        # Accents tell words apart, and are often left out.
        accented = word.casefold().translate(_UMLAUTS)
        if stem(accented) != stem(bare):
            return Term(stem(accented), bare, (stem(bare),))
    if len(humps := _HUMP.split(word)) == 1:
        return Term(stem(bare), bare)
    meaningful = [hump for hump in map(_folded, humps) if len(hump) > 1 and hump not in STOP_WORDS]
    return Term(stem(bare), bare, humps=tuple(map(stem, meaningful)))


def _runs_of_characters(word: str) -> list[Term]:
    """Pairs stand in for words, or triples where the characters are letters, as in Thai.

    One character can be a word in Han, and a stem in Korean. Two can be a word in Thai.
    """
    pairs = [word[at : at + 2] for at in range(len(word) - 1)]
    if len(word) > 2 and _compiled(f"[{_THAI_AND_NEIGHBOURS}]").match(word):
        triples = [word[at : at + 3] for at in range(len(word) - 2)]
        *rest, last = (Term(triple, triple, humps=(triple[:2],)) for triple in triples)
        return [*rest, last._replace(humps=tuple(pairs[-2:]))]
    singles = _compiled(f"[{_HAN}]|^[{_HANGUL}]").findall(word)
    return [Term(run, run) for run in pairs + singles or [word]]


def _folded(word: str) -> str:
    """Without case, accents or an attached article."""
    if word.isascii():
        return word.lower()
    bare = _compiled(f"[{_ACCENTS}]").sub("", _normalized("NFKD", word).casefold())
    return _ARABIC_ARTICLE.sub("", _normalized("NFC", bare).translate(_PLAIN_LETTERS))


def _normalized(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """Normalise in pieces, since ordering a run of combining marks takes quadratic time."""
    return "".join(
        unicodedata.normalize(form, piece) for piece in split_text(text, LONGEST_PASSAGE)
    )


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile on first use: wide character classes are slow, and ASCII text never needs them."""
    return re.compile(pattern)
