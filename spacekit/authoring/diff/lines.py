"""The lines in which two versions of a text differ, in a form that is safe to publish."""

import difflib
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from spacekit.core.credentials import redact

_CONTEXT = 1
_MOST_TO_ALIGN = 1_000
"""Aligning lines takes more than linear time, so a longer stretch of change is only listed."""


def changed_lines(old: str, new: str) -> list[str]:
    """Lines that start with `-`, `+` or a space, with `…` between the places that changed.

    Credentials are redacted first, since one can span lines.
    """
    before, after = _lines(old), _lines(new)
    start = max(_common_start(before, after) - _CONTEXT, 0)
    before, after = before[start:], after[start:]
    end = max(_common_start(before[: _CONTEXT - 1 : -1], after[: _CONTEXT - 1 : -1]) - _CONTEXT, 0)
    before, after = before[: len(before) - end], after[: len(after) - end]
    if max(len(before), len(after)) > _MOST_TO_ALIGN:
        return [*_only_in(before, after, "-"), *_only_in(after, before, "+")]
    lines = list(difflib.unified_diff(before, after, n=_CONTEXT, lineterm=""))[3:]
    return ["…" if line.startswith("@") else line for line in lines]


def _lines(text: str) -> list[str]:
    return redact(text).removesuffix("\n").split("\n") if text else []


def _common_start(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _only_in(lines: list[str], others: list[str], sign: str) -> Iterator[str]:
    unmatched = Counter(others)
    for line in lines:
        unmatched[line] -= 1
        if unmatched[line] < 0:
            yield sign + line
