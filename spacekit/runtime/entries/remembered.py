"""What a `remember` returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

from spacekit.runtime.entries.entry import Entry, EntryVersion

Outcome = Literal["added", "duplicate", "replaced", "superseded", "held"]


@dataclass(frozen=True)
class Remembered:
    """The result of a `remember`. The entry, or the proposal if it is `held`, is durable."""

    entry: Entry
    outcome: Outcome
    warnings: tuple[str, ...] = ()
    replaced: tuple[EntryVersion, ...] = field(default=(), repr=False, compare=False)
    """Internal: the versions whose text is no longer live, for a model's reply to quote."""

    def as_dict(self) -> dict[str, Any]:
        return {"outcome": self.outcome, "entry": self.entry.as_dict(), "warnings": self.warnings}
