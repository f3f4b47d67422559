"""What an undo did, or would do."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Undone:
    """What taking back one run did, by the ids of entries and proposals."""

    run: str
    removed: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """The entries that were left alone, each with the reason."""
    withdrawn: list[str] = field(default_factory=list)
    """The entries where a later write covers one of the run's.

    Such an entry stays as the later write left it, but no undo brings the run's version back.
    """
    withdrawn_proposals: list[str] = field(default_factory=list)
    reopened_proposals: list[str] = field(default_factory=list)
    """Those that wait again, since the decision on them was taken back."""
    repeated: dict[str, str] = field(default_factory=dict)
    """Those of `restored` whose text the run only repeated, each with the run that wrote it."""
    warnings: list[str] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        proposals = self.withdrawn_proposals or self.reopened_proposals
        return bool(self.removed or self.restored or self.withdrawn or proposals)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"changed": self.changed}
