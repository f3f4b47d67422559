"""When an entry expires. `remember`, an edit, an approval and a compaction all ask here."""

from collections.abc import Sequence
from typing import NamedTuple

from spacekit.core import limits
from spacekit.core.times import DAY
from spacekit.store.rows import Row

FOR_GOOD = limits.RETENTION_DAYS
"""As a fact's `retention_days`, this lifts an inherited one. A model sends 0 for "not given"."""


class Retention(NamedTuple):
    """What limits every entry of one overlay."""

    memory_days: int | None
    notebook_end: int | None = None

    def end(self, written: int, own_days: int) -> int | None:
        """The earliest that the entry, its memory or its notebook asks for."""
        if not (own_days or self.memory_days):
            return self.notebook_end
        ends = [written + days * DAY for days in (own_days, self.memory_days) if days]
        return min([*ends, self.notebook_end] if self.notebook_end else ends)

    def own_days(self, given: int | None, stands_for: Sequence[Row]) -> int:
        """A write's own retention, or 0: as given, or else that of what it repeats or corrects."""
        if given:
            return 0 if given == FOR_GOOD else given
        return _longest(list(map(self._recorded_days, stands_for)))

    def _recorded_days(self, row: Row) -> int:
        """Schema 2 kept only the expiry. Where the memory does not explain it, it was the own."""
        if row.retention_days is not None:
            return row.retention_days
        by_memory = self.end(row.written, 0)
        return 0 if by_memory and row.live(by_memory - 1) else days_kept(row) or 0


def days_kept(row: Row) -> int | None:
    """From its write to its expiry, rounded up."""
    return None if row.expires is None else -((row.written - row.expires) // DAY)


def outlasts(row: Row, end: int | None) -> bool:
    return end is not None and row.live(end)


def lasting_as_the_longest(merged: Row, parts: Sequence[Row]) -> Row:
    """For a merge that says nothing anew, as a compaction's: its retention does not start again."""
    last = max(parts, key=lambda part: (part.expires is None, part.expires or 0))
    days = [part.retention_days for part in parts if part.retention_days is not None]
    if len(days) < len(parts):  # Only the times of a version of schema 2 tell its retention.
        merged = merged._replace(written=last.written)
        return merged._replace(expires=last.expires, retention_days=last.retention_days)
    return merged._replace(expires=last.expires, retention_days=_longest(days))


def _longest(own_days: Sequence[int]) -> int:
    return max(own_days) if own_days and all(own_days) else 0
