"""What a client's session has been shown. Its hooks' traces say, so nothing else is stored."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.json import decode

from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.snapshots import versions_in_events
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryRead
from spacekit.store import traces
from spacekit.store.database import Transaction
from spacekit.store.traces import EventRow, RunFilter

_MOST_RUNS = 1_000
"""What was shown longer ago than this may be shown again."""

ShownKey = tuple[str, int | str]
"""An entry's id and version, or a memory's name and the fingerprint of a passage."""


class AlreadyShown(NamedTuple):
    at_start: set[ShownKey]
    since: set[ShownKey]

    def has(self, key: ShownKey) -> bool:
        return key in self.at_start or key in self.since

    def has_entry(self, entry: EntryVersion) -> bool:
        return self.has((entry.id, entry.version))


def shown_so_far(tx: Transaction, instance: Instance, request: Request) -> AlreadyShown:
    """Since the session last started. It starts again when the client compacts it."""
    shown = AlreadyShown(set(), set())
    wanted = RunFilter((request.agent.name,), request.scope_context)
    for run in traces.runs(tx, instance.name, wanted, _MOST_RUNS) if request.session else ():
        events = traces.events_of(tx, run.id)
        moment = json.loads(events[0].data).get("hook") if events else None
        if moment == "start":
            shown.at_start.update(_keys_in(events))
            break
        if moment == "prompt":
            shown.since.update(_keys_in(events))
    return shown


def _keys_in(events: list[EventRow]) -> Iterator[ShownKey]:
    yield from versions_in_events(events)
    for row in events:
        if row.type == MemoryRead.type:
            hits = decode(row.data, type=MemoryRead).hits or ()
            yield from ((hit.memory, hit.passage) for hit in hits if hit.passage)
