"""Look up the texts behind the ids in an event. A trace holds no copy of them."""

import json
from typing import NamedTuple

from spacekit.runtime.bindings import Renames
from spacekit.runtime.entries.entry import Entry, entry_of
from spacekit.runtime.prompt.snapshots import versions_in_events
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.events import Event, TracedHit, typed
from spacekit.search.passages import Passage, passages
from spacekit.store import entries, notebooks, overlays, proposals
from spacekit.store.database import Transaction
from spacekit.store.notebooks import NotebookRow
from spacekit.store.rows import Address, Row
from spacekit.store.traces import EventRow

_MOST_OF_A_KIND = 50


class EventText(NamedTuple):
    """With neither `entry` nor `passage`, the text has been erased, pruned or edited away."""

    id: str
    role: str
    """What it was to the event: `hit`, `shown`, `written`, `removed`, `restored` or `target`."""
    entry: Entry | None = None
    """The version that the event was about."""
    passage: Passage | None = None
    hit: TracedHit | None = None


class EventWithTexts(NamedTuple):
    event: Event
    texts: list[EventText]
    omitted: int
    """How many more it names."""
    scope: dict[str, str]
    """Of the proposal or the notebook, if it is about one that is still stored."""
    proposed: str | None = None
    """That proposal's text."""
    waits: bool = False
    """Whether it still waits for review."""
    notebook: NotebookRow | None = None


class _Named(NamedTuple):
    id: str
    role: str
    version: int | None = None
    """None stands for the one that the event's run ended, or else the latest."""
    hit: TracedHit | None = None


class TextLookup:
    def __init__(self, tx: Transaction, renames: Renames, now: int) -> None:
        self._tx, self._renames, self._now = tx, renames, now
        self._addresses: dict[int, Address | None] = {}
        self._passages: dict[str, dict[str, Passage]] = {}

    def with_texts(self, event: Event, row: EventRow) -> EventWithTexts:
        groups = _named_by(event, row)
        named = [one for group in groups for one in group[:_MOST_OF_A_KIND]]
        texts = list(map(self._text_of, named, self._versions(named, row.run)))
        omitted = sum(map(len, groups)) - len(named)
        is_new_notebook = event["type"] == events.NotebookCreated.type
        if is_new_notebook and (
            book := notebooks.get(self._tx, event["instance"], event["notebook"])
        ):
            return EventWithTexts(event, texts, omitted, json.loads(book.scope), notebook=book)
        return EventWithTexts(event, texts, omitted, *self._proposal(event))

    def _versions(self, named: list[_Named], run: str) -> list[Row | None]:
        tx, now = self._tx, self._now
        exact = entries.versions(tx, [(one.id, one.version) for one in named if one.version], now)
        ids = [one.id for one in named if not one.version]
        latest = {row.id: row for row in entries.all_versions(tx, ids, now)}
        pasts = entries.history(tx, [one.id for one in named if one.role == "removed"], now)
        latest |= {past.row.id: past.row for past in pasts if past.run == run}
        return [
            exact.get((one.id, one.version)) if one.version else latest.get(one.id) for one in named
        ]

    def _text_of(self, named: _Named, row: Row | None) -> EventText:
        id, role, _, hit = named
        if hit and hit.source == "seed":
            return EventText(
                id, role, None, self._passages_of(hit.memory).get(hit.passage or ""), hit
            )
        address = self._address(row.overlay) if row else None
        return EventText(id, role, entry_of(row, address) if row and address else None, None, hit)

    def _proposal(self, event: Event) -> tuple[dict[str, str], str | None, bool]:
        if "proposal" in event:
            run = event.get("proposed_in", event["run"])
            for row in proposals.with_ids(self._tx, [event["proposal"]], run, now=self._now):
                address = self._address(row.overlay)
                return json.loads(address.scope) if address else {}, row.text, row.waits(self._now)
        return {}, None, False

    def _address(self, overlay: int) -> Address | None:
        if overlay not in self._addresses:
            found = overlays.by_id(self._tx, overlay)
            self._addresses[overlay] = found.address if found else None
        return self._addresses[overlay]

    def _passages_of(self, name: str) -> dict[str, Passage]:
        """Those of the seed as it is now, by fingerprint."""
        if name not in self._passages:
            memory = self._renames.memory(name)
            self._passages[name] = {p.fingerprint: p for p in passages(memory)} if memory else {}
        return self._passages[name]


def _named_by(event: Event, row: EventRow) -> list[list[_Named]]:
    """A list for each role."""
    data = typed(event)
    hits = [_Named(h.id, "hit", h.version or 1, h) for h in getattr(data, "hits", None) or ()]
    match data:
        case events.MemoryRead():
            return [hits, [_Named(id, "shown", number) for id, number in versions_in_events([row])]]
        case events.EntryWritten():
            return [[_Named(id, "written", number) for id, number in versions_in_events([row])]]
        case events.EntryChanged():
            return [[_Named(data.entry, "removed")]]
        case events.MemoryHeld():
            return [[_Named(id, "target") for id in data.targets]]
        case events.StoreUndone():
            removed = [_Named(id, "removed") for id in data.removed]
            return [removed, [_Named(id, "restored") for id in data.restored]]
    return [hits]
