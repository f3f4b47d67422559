"""What a compaction did, or would do."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from spacekit.runtime.admin.compaction.steps import Reason
from spacekit.runtime.entries.entry import Entry
from spacekit.runtime.times import jsonable


@dataclass(frozen=True)
class CompactionChange:
    """Entries that are merged into one, or dropped."""

    reason: Reason
    entries: list[Entry]
    """As they were before."""
    into: str | None
    """The id of the merged entry. It, `text` and `expires` are None where they are dropped."""
    text: str | None
    expires: datetime | None
    held: bool = False
    """Whether it is only proposed, since the memory or `before_write` asks for review."""

    def as_dict(self) -> dict[str, Any]:
        return jsonable(vars(self)) | {"entries": [entry.as_dict() for entry in self.entries]}


@dataclass
class Compacted:
    memory: str
    dry_run: bool
    run: str | None = None
    """What to pass to `undo`, once something has been changed."""
    before: int = 0
    """How many live entries were looked at."""
    changes: list[CompactionChange] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Each change that the model asked for and that broke a rule, with the reason."""
    failures: list[str] = field(default_factory=list)
    """Why entries were left as they are: a bad or late answer, or a change made meanwhile."""
    warnings: list[str] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def after(self) -> int:
        made = (change for change in self.changes if not change.held)
        return self.before - sum(len(change.entries) - bool(change.into) for change in made)

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"after": self.after, "changes": [c.as_dict() for c in self.changes]}
