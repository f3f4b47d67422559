"""What `learn` did."""

from dataclasses import dataclass, field
from typing import Any

from spacekit.runtime.entries.entry import Entry


@dataclass
class Learned:
    added: list[Entry] = field(default_factory=list)
    replaced: list[Entry] = field(default_factory=list)
    duplicates: list[Entry] = field(default_factory=list)
    """The entries that the model said again, or that the same call has written before."""
    forgotten: list[Entry] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Each change that broke a rule and was left out, with the reason."""
    failures: list[str] = field(default_factory=list)
    """Which messages nothing was learned from, and why. It is safe to hand them over again."""
    input_tokens: int = 0
    output_tokens: int = 0
    held: list[Entry] = field(default_factory=list)
    """The changes that wait for a person. Each `id` names a proposal."""

    def as_dict(self) -> dict[str, Any]:
        kinds = "added", "replaced", "duplicates", "forgotten", "held"
        return vars(self) | {k: [entry.as_dict() for entry in vars(self)[k]] for k in kinds}
