"""Match entries by their metadata and the time when they were stated, in SQL and in memory."""

from typing import NamedTuple

from spacekit.store.database import Conditions
from spacekit.text import canonical_json


def stored_pair(key: str, value: object) -> str:
    """One pair as it stands in stored metadata, once that has commas in place of its braces."""
    return f",{canonical_json({key: value})[1:-1]},"


class EntryFilter(NamedTuple):
    pairs: tuple[tuple[str, ...], ...] = ()
    """For each key, the `stored_pair`s of which the metadata must have one."""
    since: int | None = None
    until: int | None = None
    """Both ends count."""

    def accepts(self, metadata: str | None, stated: int | None) -> bool:
        if self.since is not None and (stated is None or stated < self.since):
            return False
        if self.until is not None and (stated is None or stated > self.until):
            return False
        stored = f",{metadata[1:-1]}," if metadata else ""
        return all(any(pair in stored for pair in choices) for choices in self.pairs)

    def add_to(self, where: Conditions) -> None:
        """`accepts`, for the rows `e` of entries or history."""
        for clause, time in ("e.stated >= ?", self.since), ("e.stated <= ?", self.until):
            if time is not None:
                where.add(clause, time)
        has_pair = "instr(',' || substr(e.metadata, 2, length(e.metadata) - 2) || ',', ?) > 0"
        for choices in self.pairs:
            where.add(f"({' OR '.join([has_pair] * len(choices))})", *choices)


NO_FILTER = EntryFilter()
