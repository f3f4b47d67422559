"""What one run did with one entry, and with which of its versions."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spacekit.runtime.prompt.snapshots import versions_in_events
from spacekit.runtime.tracing import events
from spacekit.store import entries, traces
from spacekit.store.database import Transaction
from spacekit.store.traces import EventRow

_VERBS = {
    events.MemoryRead.type: "saw",
    events.MemoryRecalled.type: "recalled",
    events.MemoryRemembered.type: "wrote",
    events.MemoryEdited.type: "wrote",
    events.MemoryForgotten.type: "forgot",
    events.MemoryMerged.type: "merged",
    events.MemoryHeld.type: "proposed",
}


@dataclass(frozen=True)
class EntryUse:
    did: str
    """`wrote`, `saw` (in its prompt), `recalled`, `forgot`, `merged` or `proposed` a change."""
    version: int | None
    """Counted from 1 among the versions that are kept. None if it is gone, or was not recorded."""
    text: str | None

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


class EntryUses:
    def __init__(self, tx: Transaction, id: str, now: int) -> None:
        self._tx, self._id = tx, id
        rows = sorted(entries.all_versions(tx, [id], now), key=lambda row: row.version)
        self._versions = {row.version: (number, row.text) for number, row in enumerate(rows, 1)}
        pasts = entries.history(tx, [id])
        self._last_ended_in = {past.run: past.row.version for past in pasts}
        self._first_ended = next((past.time for past in pasts if past.row.version == 1), None)

    def in_run(self, run: str) -> list[EntryUse]:
        """Each once, in the run's order."""
        naming = (row for row in traces.events_of(self._tx, run) if f'"{self._id}"' in row.data)
        uses = (
            EntryUse(_VERBS[row.type], *self._versions.get(version or 0, (None, None)))
            for row in naming
            if row.type in _VERBS
            for version in self._versions_in(row)
        )
        return list(dict.fromkeys(uses))

    def _versions_in(self, row: EventRow) -> Iterator[int | None]:
        data = json.loads(row.data)
        if row.refs:
            yield from (version for id, version in versions_in_events([row]) if id == self._id)
        elif row.type == events.MemoryRecalled.type:
            first = 1 if self._first_ended is None or row.time <= self._first_ended else None
            yield from (hit.get("version", first) for hit in data["hits"] if hit["id"] == self._id)
        elif row.type == events.MemoryHeld.type:
            yield None
        elif data["entry"] == self._id:
            yield self._last_ended_in.get(row.run)
