"""What a search returns. It stands apart, so that a run that makes no search loads none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from spacekit.core.as_json import AsJson

RECALL_LIMIT = 5
"""How many hits a search returns by default."""


@dataclass(frozen=True)
class Hit(AsJson):
    """A passage or an example of a seed, or an entry."""

    id: str
    memory: str
    source: Literal["seed", "runtime"]
    key: str | None
    text: str
    score: float
    """From 0 to 1, and 0 where there was no query."""
    parts: Mapping[str, Any] = field(default_factory=dict)
    """What the score is made of."""
    # Set for a passage or an example of a seed:
    headings: tuple[str, ...] = ()
    line: int | None = None
    end_line: int | None = None
    # Set for an example:
    type: str | None = None
    description: str | None = None
    feedback_id: str | None = None
    # Set for an example or an entry:
    metadata: Mapping[str, Any] = field(default_factory=dict)
    # Set for an entry:
    time: datetime | None = None
    agent: str | None = None
    stated: datetime | None = None
    pinned: bool = False
