"""What a client's hook adds to one of the user's prompts: what matches it, and was not shown yet.

The traces of the session's earlier hooks say what was shown, so nothing else is stored.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.json import decode

from spacekit.definitions.agent import Read
from spacekit.runtime.bindings import Binding, Bindings
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.entries.pins import pinned_entries
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.budget import oldest_first, within_budget
from spacekit.runtime.prompt.parts import Prompt, ShownMemory, read_event
from spacekit.runtime.prompt.protocol import FOLLOW_UP
from spacekit.runtime.prompt.relevant import block_of, inputs_to_match
from spacekit.runtime.prompt.rendering import Section
from spacekit.runtime.prompt.snapshots import versions_in_events
from spacekit.runtime.recall.match import Match, Target
from spacekit.runtime.recall.searching import search
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryRead
from spacekit.search.passages import Passage
from spacekit.store import traces
from spacekit.store.database import Transaction
from spacekit.store.traces import EventRow, RunFilter

_SEARCHED = 50
_SHARE_OF_BEST = 0.5
"""A match far below the best has only some common word of the prompt, as a rule."""
_MOST_RUNS = 1_000
"""What was shown longer ago than this may be shown again."""

_Key = tuple[str, int | str]
"""An entry's id and version, or a memory's name and the fingerprint of a passage."""


class _Shown(NamedTuple):
    at_start: set[_Key]
    since: set[_Key]


def follow_up(instance: Instance, request: Request, bindings: Bindings) -> Prompt:
    reads = [
        (read.for_paths(request.delivery.paths), binding)
        for read in request.agent.reads
        if (binding := bindings.bound.get(read.name))
    ]
    with instance.database.read() as tx:
        shown = _shown_so_far(tx, instance, request)
        held = [_pinned_and_live(tx, binding, instance.now()) for _, binding in reads]
    memories = []
    for (read, binding), (pinned, live) in zip(reads, held, strict=True):
        pinned = [one for one in pinned if not any(_key_of(one) in keys for keys in shown)]
        may_match = read.load == "relevant" or (read.is_whole and live)
        matches = _new_matches(instance, request, read, binding, shown) if may_match else []
        if may_match or pinned:
            memories.append(_memory_with(read, binding, pinned, matches, live))
    return Prompt("", "" if all(one.hidden for one in memories) else FOLLOW_UP, memories)


def _pinned_and_live(tx: Transaction, binding: Binding, now: int) -> tuple[list[EntryVersion], int]:
    found = binding.overlays(tx, now)
    return pinned_entries(tx, found), sum(overlay.live for overlay in found)


def _new_matches(
    instance: Instance, request: Request, read: Read, binding: Binding, shown: _Shown
) -> list[Match]:
    """What an earlier prompt was given keeps its place, so asking again brings nothing worse."""
    target = Target(binding, read.mode, read.threshold, read.rerank, not read.is_whole)
    texts = inputs_to_match(request, read)
    found = search(instance, [target], texts, read.limit + _SEARCHED) if texts else []
    least = _SHARE_OF_BEST * max((match.score for match in found), default=0)
    best = [one for one in found if one.score >= least and _key(one) not in shown.at_start]
    return [one for one in best[: read.limit] if _key(one) not in shown.since]


def _memory_with(
    read: Read, binding: Binding, pinned: list[EntryVersion], matches: list[Match], live: int
) -> ShownMemory:
    memory, items = binding.memory, [match.item for match in matches]
    blocks = tuple(block_of(item) for item in items if isinstance(item, Passage))
    found = [item for item in items if isinstance(item, EntryVersion)]
    entries = tuple(oldest_first(within_budget(found, read.budget, pinned)))
    section = Section(memory.name, 0, None, blocks, entries, memory.shared)
    event = read_event(section, "follow-up", memory.digest, max(live - len(entries), 0))
    event.hits = [m.traced() for m in matches if isinstance(m.item, Passage) or m.item in entries]
    event.mode = read.mode
    return ShownMemory(section, event, hidden=not (blocks or entries))


def _key(match: Match) -> _Key:
    item = match.item
    return (match.memory.name, item.fingerprint) if isinstance(item, Passage) else _key_of(item)


def _key_of(entry: EntryVersion) -> _Key:
    return entry.id, entry.version


def _shown_so_far(tx: Transaction, instance: Instance, request: Request) -> _Shown:
    """Since the session last started. It starts again when the client compacts it."""
    shown = _Shown(set(), set())
    wanted = RunFilter((request.agent.name,), request.scope_context)
    for run in traces.runs(tx, instance.name, wanted, _MOST_RUNS) if request.session else ():
        events = traces.events_of(tx, run.id)
        moment = json.loads(events[0].data).get("hook") if events else None
        if moment == "start":
            shown.at_start.update(_keys_in(events))
            break
        if moment:
            shown.since.update(_keys_in(events))
    return shown


def _keys_in(events: list[EventRow]) -> Iterator[_Key]:
    yield from versions_in_events(events)
    for read in (
        decode(row.data, type=MemoryRead) for row in events if row.type == MemoryRead.type
    ):
        yield from ((hit.memory, hit.passage) for hit in read.hits or () if hit.passage)
