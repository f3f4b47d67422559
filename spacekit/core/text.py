"""Small rules about text that every layer shares."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence

# Wide character classes are slow to compile, so `re` does that on first use and not at start-up.
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_BLANKS = "[\u034f\u115f\u1160\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
_SURROGATE = "[\ud800-\udfff]"

canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode
"""Equal values give equal ASCII text, so the result can be compared and stored anywhere."""


def digest(data: bytes | str) -> str:
    """The SHA-256 of `data`, in hexadecimal."""
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def hash64(text: str) -> int:
    """A hash that fits a BIGINT, for indexes. It is part of the store's format."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def storable(text: str) -> bool:
    """Whether every store can hold `text`: it has no NUL and no lone surrogate."""
    return "\0" not in text and (text.isascii() or not re.search(_SURROGATE, text))


def visible(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    if text.isprintable():
        return text
    return re.sub(
        _CONTROLS,
        lambda found: found[0].encode("unicode_escape").decode(),
        text.replace("\r\n", "\n"),
    )


def nothing_hidden(text: str) -> str:
    """Like `visible`, and what takes no room is spelled out too. A model can read such text."""
    return "".join(
        character.encode("unicode_escape").decode() if _is_hidden(character) else character
        for character in visible(text)
    )


def _is_hidden(character: str) -> bool:
    if character.isprintable():  # Variation selectors and fillers count as printable.
        return not character.isascii() and bool(re.match(_BLANKS, character))
    return not character.isspace()


def one_line(text: str) -> str:
    """Like `visible`, with line breaks spelled out too."""
    return visible(text).replace("\n", "\\n")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def lines_of(text: str) -> list[str]:
    """With their ends. Unlike `splitlines`, a form feed or the like ends none."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def backticks_for(text: str, fewest: int = 1) -> str:
    """More backticks than `text` has in a row, so that it cannot end its own fence."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def count(number: int, singular: str, plural: str = "") -> str:
    """`1 entry`, `2,000 entries`."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def listed(names: Sequence[str], most: int = 20) -> str:
    """`a, b, c`, or for a long list `a, b and 98 more`."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` most likely is a misspelling of."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold()[:256], by_folded, 1, cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str], otherwise: str) -> str:
    """Advice for a wrong name: the nearest choice if there is one."""
    match = nearest(word, choices)
    return f"Did you mean '{match}'?" if match else otherwise
