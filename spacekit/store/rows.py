"""The stored form of overlays and entries."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from spacekit.core.text import canonical_json, digest

FOREVER = 2**63 - 1
SHARED = ""
"""The owner of an overlay that all agents of an instance see."""
VERSION_TABLES = ("entries", "history")
WRITE_TABLES = (*VERSION_TABLES, "proposals")
"""The tables that hold what was written to an overlay."""
SET_ASIDE = ("undone", "superseded")
"""The endings of versions that do not count: none is an entry's last, and none ever returns."""


class Address(NamedTuple):
    """Which overlay is meant. Every part is compared exactly."""

    instance: str
    memory: str
    owner: str
    scope: str
    """The scope's keys and values, as canonical JSON."""
    notebook: str = ""

    @lru_cache(maxsize=256)  # noqa: B019
    def digest(self) -> str:
        """Stands for the address in an index, where the parts could be too long."""
        return digest("\0".join(self))

    def shape(self) -> str:
        """The same for all overlays that differ only in their scope's values or notebook's id."""
        keys = sorted(json.loads(self.scope))
        return digest(canonical_json([self.memory, self.owner, keys, bool(self.notebook)]))[:16]


class MergedPart(NamedTuple):
    """An entry that went into a merge, and the context in which it was written."""

    id: str
    context: str
    version: int = 0
    """If the part was a merge itself, the version that lists its parts. See `merges.py`."""


def stored_parts(parts: Iterable[MergedPart]) -> str:
    """A JSON list of texts, in each of which SQL can match one part's id or context."""
    fields = (part if part.version else part[:2] for part in dict.fromkeys(parts))
    return canonical_json([" ".join(map(str, one)) for one in fields])


def parts_in(stored: str | None) -> list[MergedPart]:
    parts = []
    for text in json.loads(stored) if stored else ():
        id, rest = text.split(" ", 1)
        context, brace, version = rest.rpartition("}")
        parts.append(MergedPart(id, context + brace, int(version or 0)))
    return parts


class Row(NamedTuple):
    """One version of an entry. A later write moves it to history."""

    overlay: int
    position: int
    """Its order in the overlay. It keeps close to `stated`, and ranks entries of one moment."""
    id: str
    version: int
    """1 at first, then close to the time of the write, and never a number that was used."""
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
    stated: int
    pinned: int
    metadata: str | None
    """Canonical JSON."""
    own_metadata: int
    """As `own_key`."""
    merged_from: str | None
    """The `stored_parts` of a merge. An erasure that matches one of them takes this version."""
    approval: str | None = None
    """The action in which `actor` approved what `run` had proposed."""
    retention_days: int | None = None
    """Its own, or 0 if it has none. None if it was written before schema 3."""
    key_is_id: int = 0
    """1 if the key is only another program's id, which would tell a model nothing."""

    @property
    def stored_in(self) -> str:
        """The run or the action whose trace has this write."""
        return self.approval or self.run

    @property
    def content(self) -> tuple[object, ...]:
        """What a renewal leaves as it is."""
        return self.text, self.key, self.pinned, self.metadata

    @property
    def subject(self) -> str | None:
        """The key, as prompts and searches have it."""
        return None if self.key_is_id else self.key

    @property
    def characters(self) -> int:
        return len(self.text) + len(self.subject or "")

    def live(self, now: int) -> bool:
        return self.expires is None or self.expires > now

    @property
    def life(self) -> int:
        """How long it lasts from its write."""
        return FOREVER if self.expires is None else self.expires - self.written


class Ended(NamedTuple):
    """A version in history, with when it ended, in which run, and how."""

    row: Row
    time: int
    run: str
    how: str
    due: int | None = None
    """When it is deleted, if its entry has been forgotten."""

    @property
    def is_set_aside(self) -> bool:
        return self.how in SET_ASIDE


COLUMNS = ", ".join(Row._fields)
HISTORY_FIELDS = (*Row._fields, "ended", "ended_by", "ended_how", "due")
