"""A proposal as a reviewer sees it, and the result of a decision."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from spacekit.runtime.entries.entry import Entry
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.times import jsonable


@dataclass(frozen=True)
class Proposal:
    """A write that waits for a person's decision."""

    id: str
    action: Literal["add", "replace", "forget"]
    text: str
    """For a removal, the text that would go."""
    key: str | None
    pin: bool | None
    """None if it leaves a pin as it is."""
    metadata: dict[str, Any]
    retention_days: int | None
    stated: datetime
    memory: str
    scope: dict[str, str]
    notebook: str | None
    agent: str
    run: str
    """The first run that proposed it. `context`, `session` and `time` are that run's too."""
    context: dict[str, str]
    session: str | None
    time: datetime
    expires: datetime | None
    repeats: int
    """How many further runs have proposed the same."""
    reason: str
    replaces: list[Entry]
    """The entries that it would replace or forget, as it found them."""
    similar: list[Hit]
    conflict: str | None
    """What has changed in its target or in the Space's files, so that it cannot be approved."""

    def as_dict(self) -> dict[str, Any]:
        lists = {
            "replaces": [entry.as_dict() for entry in self.replaces],
            "similar": [hit.as_dict() for hit in self.similar],
        }
        return jsonable(vars(self)) | lists


@dataclass(frozen=True)
class Decision:
    proposal: str
    outcome: str
    """`added`, `duplicate`, `replaced` or `forgotten` for an approval, and else `rejected`."""
    run: str
    """The id of this action, to pass to `undo`."""
    entry: Entry | None = None
    """What an approval wrote or removed."""
    warnings: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"entry": self.entry.as_dict() if self.entry else None}
