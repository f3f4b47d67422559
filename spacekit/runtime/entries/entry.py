"""An entry as callers see it, and one version of it as a model is shown it."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, TypeVar

from msgspec import Struct

from spacekit.core.as_json import AsJson
from spacekit.core.errors import RefusedError
from spacekit.core.ids import SHORT_ID, is_id
from spacekit.core.times import to_datetime
from spacekit.runtime.instance import Instance
from spacekit.store import entries, overlays
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Address, Row

T = TypeVar("T")
Outcome = Literal["added", "duplicate", "replaced", "superseded", "held"]

_MARK_CHARACTERS = 60
"""What an entry's marks, id and date count against a budget, on top of its text and key."""


@dataclass(frozen=True)
class Entry(AsJson):
    """One fact that was remembered at run time, and where it came from."""

    id: str
    text: str
    key: str | None
    time: datetime
    """When it was last written."""
    expires: datetime | None
    memory: str
    scope: dict[str, str]
    owner: str | None
    """The agent whose overlay holds it, or None if the overlay is shared."""
    notebook: str | None
    agent: str
    """The agent that wrote it."""
    agent_digest: str | None
    run: str
    commit: str | None
    actor: str | None
    """The person who wrote this version, if no agent did, or who approved it."""
    pinned: bool
    metadata: dict[str, Any]
    stated: datetime
    """When the fact was stated, by default `time`. It is the entry's date in prompts."""
    approval: str | None
    """The id of the action in which `actor` approved what `agent` had proposed in `run`."""
    retention_days: int | None
    """Its own, which a repeat or a correction keeps. The memory's may end it sooner."""
    held: bool = False
    """True if nothing has changed yet: `id` then names the proposal that waits for a person."""

    @property
    def credit(self) -> str:
        """Who made this version, in words: `support`, `olga`, or `support, approved by olga`."""
        return (
            f"{self.agent}, approved by {self.actor}" if self.approval else self.actor or self.agent
        )


class EntryVersion(Struct, frozen=True):
    """One version of an entry, for prompts, searches and tools. It is far cheaper than `Entry`."""

    id: str
    version: int
    key: str | None
    text: str
    agent: str
    run: str
    written: int
    position: int
    """Its order among the entries of its overlay."""
    stated: int
    pinned: bool
    metadata: str | None
    expires: int | None
    """Only of an entry with its own retention. That of its memory says nothing about the fact."""
    subject: str | None
    """The key, unless it is only another program's id."""

    @property
    def age(self) -> tuple[int, str]:
        """A later entry's is greater."""
        return self.position, self.id


def version_of(row: Row) -> EntryVersion:
    return EntryVersion(
        row.id,
        row.version,
        row.key,
        row.text,
        row.agent,
        row.run,
        row.written,
        row.position,
        row.stated,
        bool(row.pinned),
        row.metadata,
        row.expires if row.retention_days else None,
        row.subject,
    )


def budget_cost(characters: int, entries: int = 1) -> int:
    """What entries with this many characters of text and keys count against a prompt's budget."""
    return characters + entries * _MARK_CHARACTERS


def cost_of_all(overlays: Iterable[Overlay]) -> int:
    """The `budget_cost` of every live entry, from the overlays' totals."""
    return sum(budget_cost(overlay.characters, overlay.live) for overlay in overlays)


def metadata_in(stored: str | None) -> dict[str, Any]:
    return dict(json.loads(stored)) if stored else {}


_scope = lru_cache(maxsize=256)(json.loads)


def entry_of(row: Row, address: Address) -> Entry:
    written = to_datetime(row.written)
    return Entry(
        id=row.id,
        text=row.text,
        key=row.key,
        time=written,
        expires=None if row.expires is None else to_datetime(row.expires),
        memory=address.memory,
        scope=dict(_scope(address.scope)),
        owner=address.owner or None,
        notebook=address.notebook or None,
        agent=row.agent,
        agent_digest=row.agent_digest,
        run=row.run,
        commit=row.source_commit,
        actor=row.actor,
        pinned=bool(row.pinned),
        metadata=metadata_in(row.metadata),
        stated=written if row.stated == row.written else to_datetime(row.stated),
        approval=row.approval,
        retention_days=row.retention_days or None,
    )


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


def whole_id(instance: Instance, id: T, within: Collection[Address] | None = None) -> T | str:
    """From the start of an id, as a prompt shows it, to the whole id. Any other value stays.

    It looks among the entries of these overlays, or else of the instance.
    Entries that are only in history count too, so that a start never passes on to another entry.
    """
    if not (isinstance(id, str) and len(id) == SHORT_ID and is_id(id)):
        return id
    with instance.database.read() as tx:
        found = [
            its_id
            for its_id, its_overlay in entries.ids_that_start(tx, id).items()
            if (overlay := overlays.by_id(tx, its_overlay))
            and overlay.address.instance == instance.name
            and (within is None or overlay.address in within)
        ]
        if len(found) < 2 or id in found:
            return found[0] if len(found) == 1 else id
        live = entries.current(tx, found, instance.now()).values()
    choices = ", ".join(f"{row.id} of {to_datetime(row.stated).date()}" for row in live)
    raise RefusedError(
        f"More than one entry has had an id that starts with {id}.",
        f"Give the whole id. Those that are still there: {choices or 'none'}.",
    )
