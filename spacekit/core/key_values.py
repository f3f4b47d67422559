"""Read `KEY=VALUE`, wherever it is written: in a command, a URL, a form or a file."""

import re
from collections.abc import Iterable

from spacekit.core.errors import RefusedError

_TYPED_PAIR = r"""(?x) (?P<key>[^\s=,;&]++) \s*+ = \s*+
    (?: (?P<quoted> ["“] .+? ["”] | ['‘] .+? ['’] ) (?=[\s,;&]|$)
      | (?P<bare>[^\s,;&].*?) (?=[\s,;&][\w.:-]++\s*+=|$) )"""
"""A value without quotes ends where the next key starts."""
_SEPARATORS = " ,;&"


def exact_pair(what: str, written: str) -> tuple[str, str]:
    """One pair that a shell or a URL has already set apart, so that every character counts."""
    key, equals, value = written.partition("=")
    if not (key and equals):
        raise RefusedError(f"Write each {what} as KEY=VALUE.")
    return key, value


def typed_pairs(what: str, written: str) -> list[tuple[str, str]]:
    """The pairs in a line of text. A value in quotes stays as it is, and any other is trimmed."""
    found, rest = [], written
    while rest:
        if not (pair := re.match(_TYPED_PAIR, rest)):
            advice = 'Write it as KEY=VALUE, or for several as user=7, team="a b".'
            raise RefusedError(f"The {what} needs a key and a value for each.", advice)
        value = pair["quoted"][1:-1] if pair["quoted"] else pair["bare"].rstrip(_SEPARATORS)
        found.append((pair["key"], value))
        rest = rest[pair.end() :].lstrip(_SEPARATORS)
    return found


def by_key(what: str, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A key may be repeated only with the same value."""
    found: dict[str, str] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise RefusedError(f"The {what} has two values for {key}.", "Keep one of them.")
    return found
