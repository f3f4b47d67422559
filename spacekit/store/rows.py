"""The stored form of overlays and entries."""

import json
from typing import NamedTuple

from spacekit.text import canonical_json, digest

SHARED = ""
"""The owner of an overlay that all agents of an instance see."""


class Address(NamedTuple):
    """Which overlay is meant. Every part is compared exactly."""

    instance: str
    memory: str
    owner: str
    scope: str
    """The scope's keys and values, as canonical JSON."""
    notebook: str = ""

    def digest(self) -> str:
        """Stands for the address in an index, where the parts could be too long."""
        return digest("\0".join(self))

    def shape(self) -> str:
        """The same for all overlays that differ only in their scope's values or notebook's id."""
        keys = sorted(json.loads(self.scope))
        return digest(canonical_json([self.memory, self.owner, keys, bool(self.notebook)]))[:16]


class Row(NamedTuple):
    """One version of an entry. A later write moves it to history. Only erasure changes it."""

    overlay: int
    position: int
    """Grows with each write to the overlay, and keeps close to the time of the write."""
    id: str
    version: int
    """1 at first, then the position of the write, so that no number is ever used again."""
    slot: int
    """A hash by which an index finds the entry that a write would repeat or replace."""
    agent: str
    key: str | None
    text: str
    written: int
    expires: int | None
    run: str
    agent_digest: str | None
    source_commit: str | None
    context: str
    """The writing run's context and session, so that erasure finds the row without a trace."""
    actor: str | None
    own_key: int
    """1 if its writer gave the key, which otherwise may be an earlier writer's word."""

    @property
    def characters(self) -> int:
        return len(self.text) + len(self.key or "")

    def live(self, now: int) -> bool:
        return self.expires is None or self.expires > now


class Ended(NamedTuple):
    """A version in history, with when it ended, in which run, and how."""

    row: Row
    time: int
    run: str
    how: str


COLUMNS = ", ".join(Row._fields)
HISTORY_FIELDS = (*Row._fields, "ended", "ended_by", "ended_how")
