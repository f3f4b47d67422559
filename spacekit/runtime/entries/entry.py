"""An entry as callers see it."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from spacekit.runtime.times import iso, to_datetime
from spacekit.store.rows import Address, Row


@dataclass(frozen=True)
class Entry:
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
    """Its writer."""
    agent_digest: str | None
    run: str
    commit: str | None
    actor: str | None
    """The person who wrote this version, if no agent did."""

    def as_dict(self) -> dict[str, Any]:
        return jsonable(vars(self))


def jsonable(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: iso(value) if isinstance(value, datetime) else value for name, value in fields.items()
    }


_scope = lru_cache(maxsize=256)(json.loads)


def entry_of(row: Row, address: Address) -> Entry:
    return Entry(
        id=row.id,
        text=row.text,
        key=row.key,
        time=to_datetime(row.written),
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
    )
