"""What `space.insights` reports."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import Any, NamedTuple

from spacekit.text import digest


@dataclass(frozen=True)
class Recurring:
    """Facts, or queries, that are alike."""

    text: str
    """The wording that the most scope values have."""
    scopes: int
    """How many scope values they come from."""
    count: int
    """How many entries, or searches, they are."""
    wordings: list[str]
    """The most common ones, `text` first."""

    @property
    def key(self) -> str:
        """Internal: stands for `text` in an address."""
        return digest(self.text)[:16]


class Group(NamedTuple):
    """Names one `Recurring`, so that what it counts can be listed."""

    memory: str
    since: date | None
    key: str
    nth: int
    """Its place among those with that key, from 0. Long texts can start alike."""


@dataclass(frozen=True)
class UnusedPassage:
    """A passage or an example of the seed as it is now."""

    line: int
    end_line: int
    headings: list[str]
    text: str


@dataclass(frozen=True)
class Insights:
    memory: str
    path: str
    entries: int
    scopes: int
    """How many scope values those entries have."""
    searches: int
    shown_whole: int
    """How many prompts showed the seed, as it is now, from end to end."""
    unplaced_hits: int
    """Hits in the seed that an earlier release traced by line alone, so they count for none."""
    facts: list[Recurring]
    missed_queries: list[Recurring]
    unused_passages: list[UnusedPassage]
    """Those that no search returned. Empty if there was no search."""
    omitted: dict[str, int]
    """For each of the three lists, how many more items the limit left out."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)
