"""What `remember_from` did, or would do."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True, order=True)
class RefusedRecord:
    """It never repeats the record's text."""

    record: int
    """Counted from 1."""
    line: int
    message: str
    help: str


@dataclass
class MovedIn:
    dry_run: bool
    counts: dict[str, int]
    """The records by the outcome of their `remember`, or by why they have none."""
    contexts: int = 0
    runs: list[str] = field(default_factory=list)
    """One for each context that had something to write."""
    refused: list[RefusedRecord] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)
