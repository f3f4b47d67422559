"""Compare what a person types with a text, whatever its case, accents and kind of quotes."""

import re
import unicodedata
from collections import defaultdict
from functools import cache

_ACCENT = "[\u0300-\u036f]"
_WITH_VARIANTS = 0x2030
"""Latin, Greek and Cyrillic letters, and quotes, dashes and spaces, all come before this."""
PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
"""The letters that Unicode does not split into a plain one and an accent. Stored search terms
depend on this: see `search/terms.py` before changing it."""
_SIGNS = {"'": "‘’ʼ´", '"': "“”„", "-": "‐‑–—", " ": "\xa0\u2009\u202f"}
_PLAIN = PLAIN_LETTERS | {other: usual for usual, others in _SIGNS.items() for other in others}


def plain(text: str) -> str:
    """`Özdemir` gives `ozdemir`, and a curly quote a straight one."""
    return "".join(map(_plain_character, text))


def pattern_for(text: str) -> str:
    """Finds each text with the same `plain` form. Python and PostgreSQL read it alike."""
    return "".join(map(_any_spelling, re.findall("(?s)ss|ae|oe|.", plain(text))))


def _plain_character(character: str) -> str:
    if ord(character) >= _WITH_VARIANTS:
        return character.lower()
    bare = re.sub(_ACCENT, "", unicodedata.normalize("NFD", character.casefold()))
    return _PLAIN.get(bare, unicodedata.normalize("NFC", bare))


def _any_spelling(letters: str) -> str:
    """Of one letter, or of two that may be written as one."""
    variants = _variants().get(letters) or {letters, letters.upper()[0]}
    escaped = (f"\\{one}" if one in "\\[]^-&~|" else one for one in sorted(variants))
    as_one = f"[{''.join(escaped)}]{_ACCENT}*"
    return as_one if len(letters) == 1 else f"(?:{as_one}|{''.join(map(_any_spelling, letters))})"


@cache
def _variants() -> dict[str, set[str]]:
    found = defaultdict(set)
    for character in map(chr, range(1, _WITH_VARIANTS)):
        found[_plain_character(character)].add(character)
    return found
