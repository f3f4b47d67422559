"""Text to the terms that keyword search matches. A query is never anything but text."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Literal

from spacekit.search.english import STOP_WORDS, stem
from spacekit.search.passages import MOST, split_text

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HANGUL = "\uac00-\ud7af"
# Scripts written without spaces, or with attached endings: also kana, Thai, Lao, Myanmar and Khmer.
_UNSPACED = f"{_HAN}{_HANGUL}\u3041-\u30fa\u30fc-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"  # Indic vowel signs are not \w.
_SIGN = r"(?:(?<=[a-z])(?:\+\+|#(?![a-z0-9])))?"  # As in C++ and C#.
_WORD = rf"[{_UNSPACED}]++|{_LETTER}++(?:[-_./:'’]{_LETTER}++){{0,16}}{_SIGN}"
_ASCII_WORD = re.compile(r"[a-z0-9]++(?:[-_./:'][a-z0-9]++){0,16}" + _SIGN)
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\xad\u200b-\u200d]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


def terms(text: str) -> list[str]:
    """The terms of a stored text, with repeats."""
    return [term for word in _words(text) for term in _terms_of(word)]


def query_terms(text: str) -> dict[str, str]:
    """Each distinct term of a query, with the word that it came from.

    Stop words count only if there is nothing else.
    """
    pieces = [piece for word in dict.fromkeys(_words(text)) for piece in _pieces(word)]
    meaningful = [piece for piece in pieces if piece not in STOP_WORDS]
    return {stem(piece): piece for piece in meaningful or pieces}


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    bare = _ACCENTS.sub("", _normalized("NFKD", text).casefold())
    return _compiled(_WORD).findall(_normalized("NFC", bare).translate(_PLAIN_LETTERS))


def _normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Normalise in pieces, since ordering a run of combining marks takes quadratic time."""
    return "".join(unicodedata.normalize(form, piece) for piece in split_text(text, MOST))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile on first use: wide character classes are slow, and ASCII text never needs them."""
    return re.compile(pattern)


def _terms_of(word: str) -> tuple[str, ...]:
    return _cached_terms(word) if len(word) <= 40 else tuple(map(stem, _pieces(word)))


@lru_cache(maxsize=65_536)
def _cached_terms(word: str) -> tuple[str, ...]:
    return tuple(map(stem, _pieces(word)))


def _pieces(word: str) -> list[str]:
    if not word.isascii() and _compiled(f"[{_UNSPACED}]").match(word):
        # Pairs stand in for words. One character can be a word in Han, and a stem in Korean.
        singles = _compiled(f"[{_HAN}]|^[{_HANGUL}]").findall(word)
        return [word[start : start + 2] for start in range(len(word) - 1)] + singles or [word]
    if word.isalpha() or word.isdigit():
        return [word]
    if word.endswith(("n't", "n’t")):  # The rest is no word, or misleads, as `won` of `won't`.
        return ["not"]
    parts = re.split("[-_./:'’]", word)
    if word[-1] in "+#":
        return [*_pieces(word.rstrip("+#")), parts[-1]]
    if not any(map(str.isdigit, word)):
        return parts
    # An identifier such as `v3.2.1` matches best as a whole, and still matches in part.
    parts += [piece for part in parts for piece in re.findall(r"\d+|\D{2,}", part)]
    return list(dict.fromkeys([word, *parts]))
