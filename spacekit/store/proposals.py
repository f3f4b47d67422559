"""Writes that wait for a person, and what became of them. Hold an overlay to change its proposals.

Each run that makes a proposal has a row of its own under the proposal's id. So undoing one run, or
erasing one caller, leaves the proposal to the others who made it.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from spacekit.core.text import canonical_json, hash64
from spacekit.store import context_index
from spacekit.store.database import Conditions, Transaction, batches, insert_into, marks
from spacekit.store.entries import NOT_DUE, KeyedWrite, Version
from spacekit.store.listing import Selection, joined

FACT_FIELDS = ("text", "key", "pin", "metadata", "retention_days")
"""The columns that say what is proposed, each named as in `Fact`. All are None for a removal."""


class ProposalRow(NamedTuple):
    """A field that `Row` has too means the same here, so one `Selection` matches both."""

    id: str
    run: str
    overlay: int
    slot: int
    """The same for proposals that ask for the same change."""
    entry: str
    """The entry that it changes. For an addition, the id of the entry that it becomes."""
    targets: str
    """The versions that it would replace or remove, as JSON."""
    agent: str
    text: str | None
    """None for a removal."""
    key: str | None
    pin: int | None
    metadata: str | None
    stated: int
    retention_days: int | None
    written: int
    position: int
    """Its place in the queue."""
    expires: int | None
    agent_digest: str | None
    source_commit: str | None
    context: str
    actor: str | None
    """The person whose compaction proposed it."""
    merged_from: str | None
    reason: str
    """Why it was held."""
    decision: str | None = None
    """`approved`, `rejected` or `withdrawn`."""
    decided: int | None = None
    """When `decision` last changed. An undo can clear it again."""
    decided_in: str | None = None
    decided_by: str | None = None
    remark: str | None = None
    """Why it was rejected."""
    due: int | None = None
    """When it is deleted: as it expires, or with a forgotten entry. Schema 2 had no such time."""
    key_is_id: int = 0

    @property
    def versions(self) -> list[Version]:
        return [(id, version) for id, version in json.loads(self.targets)]

    @property
    def is_removal(self) -> bool:
        return self.text is None

    def waits(self, now: int) -> bool:
        return not self.decision and all(end > now for end in (self.expires, self.due) if end)

    def with_slot(self) -> "ProposalRow":
        change = attrgetter(*FACT_FIELDS)(self)
        ids = [id for id, _ in self.versions]
        return self._replace(slot=hash64(canonical_json([self.agent, ids, *change])))


_SELECT = f"SELECT {', '.join(ProposalRow._fields)} FROM proposals"
_WAITS = "decision IS NULL AND (coalesce(due, expires) IS NULL OR coalesce(due, expires) > ?)"
_DECISION = ("entry", "decision", "decided", "decided_in", "decided_by", "remark")
_DECIDE = f"UPDATE proposals SET {' = ?, '.join(_DECISION)} = ? WHERE id = ? AND run = ?"


def add(tx: Transaction, row: ProposalRow, scope: str) -> None:
    tx.send("DELETE FROM proposals WHERE id = ? AND run = ?", (row.id, row.run))
    tx.send(insert_into("proposals", ProposalRow._fields), row)
    context_index.add_entry(tx, row.id, row.context, row.merged_from, scope)


def save_decisions(tx: Transaction, rows: Iterable[ProposalRow]) -> None:
    tx.many(_DECIDE, map(attrgetter(*_DECISION, "id", "run"), rows))


def with_ids(
    tx: Transaction, ids: Collection[str], run: str | None = None, *, now: int | None = None
) -> list[ProposalRow]:
    """The rows of these proposals, or of one run's, oldest first. `now` hides what is due."""
    found: list[ProposalRow] = []
    for batch in batches(list(ids)):
        where = Conditions("run = ?", run) if run else Conditions("TRUE")
        where.among("id", batch)
        if now is not None:
            where.add(NOT_DUE, now)
        found += map(ProposalRow._make, tx.run(f"{_SELECT} WHERE {where}", where.values))
    return sorted(found, key=lambda row: row.position)


def last_in_slot(tx: Transaction, row: ProposalRow, now: int) -> ProposalRow | None:
    """The newest waiting proposal that asks for the same change as `row`."""
    sql = f"{_SELECT} WHERE overlay = ? AND slot = ? AND {_WAITS} ORDER BY position DESC LIMIT 1"
    return next(map(ProposalRow._make, tx.run(sql, (row.overlay, row.slot, now))), None)


def keyed_writes(
    tx: Transaction, overlays: Sequence[int], writers: Sequence[str], now: int
) -> list[KeyedWrite]:
    """The proposed texts that have a key, and wait or were rejected."""
    where = Conditions("key IS NOT NULL AND text IS NOT NULL")
    where.add(f"(decision = 'rejected' OR {_WAITS})", now)
    where.among("overlay", overlays)
    where.among("agent", writers)
    sql = f"SELECT {', '.join(KeyedWrite._fields)} FROM proposals WHERE {where}"
    return [*map(KeyedWrite._make, tx.run(sql, where.values))]


def count_waiting(tx: Transaction, overlays: Sequence[int], now: int) -> int:
    sql = f"SELECT count(DISTINCT id) FROM proposals WHERE overlay IN ({marks(overlays)})"
    return int(tx.run(f"{sql} AND {_WAITS}", (*overlays, now))[0][0])


def waiting_ids(tx: Transaction, wanted: Selection, now: int, limit: int, offset: int) -> list[str]:
    """One page of the matching proposals, oldest first."""
    where = wanted.conditions(tx, "proposals", by_overlay=False)
    where.add(_WAITS, now)
    sql = f"SELECT e.id FROM {joined('proposals')} WHERE {where} GROUP BY e.id"
    sql += " ORDER BY min(e.position), e.id LIMIT ? OFFSET ?"
    return [id for (id,) in tx.run(sql, (*where.values, limit, offset))]


def count_in_instance(tx: Transaction, instance: str, now: int, most: int) -> int:
    """How many proposals wait. The count stops at `most`."""
    here = "(SELECT instance FROM overlays WHERE id = e.overlay) = ?"
    ids = f"SELECT DISTINCT id FROM proposals e WHERE {_WAITS} AND {here} LIMIT ?"
    return int(tx.run(f"SELECT count(*) FROM ({ids}) waiting", (now, instance, most))[0][0])


def waiting_by_memory(tx: Transaction, instance: str, now: int) -> list[tuple[str, int, int]]:
    """Each memory with how many of its proposals wait, and when the oldest was made."""
    select = f"SELECT o.memory, count(DISTINCT e.id), min(e.written) FROM {joined('proposals')}"
    return tx.run(f"{select} WHERE o.instance = ? AND {_WAITS} GROUP BY o.memory", (instance, now))
