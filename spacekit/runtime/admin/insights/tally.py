"""Count what users said by its wording and its scope, and keep the scope's values out of it."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Generic, TypeVar

from spacekit.credentials import redact
from spacekit.runtime.admin.insights.grouping import groups_of
from spacekit.runtime.admin.insights.result import Group, Recurring
from spacekit.text import shortened

COMPARED_CHARACTERS = 2_000
"""Of a longer text, only the start counts."""
_SHOWN_CHARACTERS = 300
_MOST_WORDINGS = 5


Source = TypeVar("Source")


class Tally(Generic[Source]):
    def __init__(self, keep_sources: bool = False) -> None:
        """Keeping where each text is from takes memory, and only `sources` needs it."""
        self._sources: dict[str, list[Source]] | None = {} if keep_sources else None
        self.count = 0
        self.scopes: dict[str, int] = {}
        """A number for each."""
        self._said_in: dict[str, list[int]] = {}

    def add(self, text: str, scope: str, hidden: Mapping[str, str], source: Source) -> None:
        """Where `text` has one of the `hidden` values, its key takes its place."""
        text = " ".join(_without_values(text[:COMPARED_CHARACTERS], hidden).split())
        self._said_in.setdefault(text, []).append(self.scopes.setdefault(scope, len(self.scopes)))
        self.count += 1
        if self._sources is not None:
            self._sources.setdefault(text, []).append(source)

    def recurring(self, min_scopes: int, limit: int) -> tuple[list[Recurring], int]:
        """The groups with the most scope values, and how many more have enough."""
        found = self._groups(min_scopes)
        return [_recurring(*one) for one in found[:limit]], max(len(found) - limit, 0)

    def sources(self, wanted: Group) -> list[Source]:
        """Of all texts in one group. None if there is no such group any more."""
        alike = (group for group in self._groups(1) if _recurring(*group).key == wanted.key)
        _, _, texts = next(islice(alike, wanted.nth, None), (0, 0, []))
        return [source for text in texts for source in (self._sources or {})[text]]

    def _groups(self, min_scopes: int) -> list[tuple[int, int, list[str]]]:
        """For each: how many scope values it has, how many texts, and their wordings."""
        texts, said_in = list(self._said_in), list(self._said_in.values())
        weights, found = [len(set(scopes)) for scopes in said_in], []
        for group in groups_of(texts, weights):
            scopes = [scope for index in group for scope in said_in[index]]
            if (distinct := len(set(scopes))) >= min_scopes:
                group.sort(key=lambda i: (-weights[i], -len(said_in[i]), len(texts[i]), texts[i]))
                found.append((distinct, len(scopes), [texts[i] for i in group]))
        return sorted(found, key=lambda one: (-one[0], -one[1], one[2]))


def _recurring(scopes: int, count: int, texts: list[str]) -> Recurring:
    common = texts[:_MOST_WORDINGS]
    shown = list(dict.fromkeys(shortened(redact(text), _SHOWN_CHARACTERS) for text in common))
    return Recurring(shown[0], scopes, count, shown)


def _without_values(text: str, values: Mapping[str, str]) -> str:
    lower = text.lower()
    if not (present := [key for key, value in values.items() if value and value.lower() in lower]):
        return text
    present.sort(key=lambda key: -len(values[key]))  # One value may be a part of another.
    choices = "|".join(f"({_whole(values[key])})" for key in present)
    return re.sub(
        choices, lambda found: f"<{present[(found.lastindex or 1) - 1]}>", text, flags=re.I
    )


def _whole(value: str) -> str:
    """Finds 88 in "C88" but not in "1880", and ann in "ann's" but not in "annual"."""
    before, after = ("[0-9]" if end.isdigit() else "[a-z]" for end in (value[0], value[-1]))
    return f"(?<!{before}){re.escape(value)}(?!{after})"
