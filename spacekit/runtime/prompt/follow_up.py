"""What a client's hook adds to one of the user's prompts: what matches it, and was not shown yet.

The traces of the session's earlier hooks say what was shown, so nothing else is stored.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.json import decode

from spacekit.runtime.bindings import Bindings
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.entries.pins import pinned_entries
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.budget import Choice, oldest_first, reasons_if_corrected
from spacekit.runtime.prompt.memory_search import MemorySearch, weighted_inputs
from spacekit.runtime.prompt.parts import Prompt, ShownMemory, read_event
from spacekit.runtime.prompt.protocol import FOLLOW_UP
from spacekit.runtime.prompt.relevant import block_of, fitted
from spacekit.runtime.prompt.rendering import Section
from spacekit.runtime.prompt.snapshots import versions_in_events
from spacekit.runtime.recall.corrections import page_of, with_corrections
from spacekit.runtime.recall.match import Match
from spacekit.runtime.recall.modes import Modes
from spacekit.runtime.recall.searching import search
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryRead
from spacekit.search.keywords import WeightedTexts
from spacekit.search.passages import Passage
from spacekit.search.terms import is_filler
from spacekit.store import entries, traces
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

    def has(self, key: _Key) -> bool:
        return key in self.at_start or key in self.since


def follow_up(modes: Modes, request: Request, bindings: Bindings) -> Prompt:
    instance = modes.instance
    searches = [
        MemorySearch(modes, read.for_paths(request.delivery.paths), binding)
        for read in request.agent.reads
        if (binding := bindings.bound.get(read.name))
    ]
    with instance.database.read() as tx:
        shown = _shown_so_far(tx, instance, request)
        held = [_held(tx, one, instance.now(), shown) for one in searches]
    memories = []
    for memory, (pinned, live, has_unshown) in zip(searches, held, strict=True):
        texts = weighted_inputs(request.agent, memory.read, request.inputs)
        has_subject = not all(is_filler(text) for text, _ in texts)
        may_match = memory.read.load == "relevant" or has_unshown
        # A pin that was shown may have been corrected since. That is looked for along with matches.
        pins = [e for e in pinned if (may_match and has_subject) or not shown.has(_key_of(e))]
        first = memory.pins_and_corrections(pins, live)
        first = [choice for choice in first if not shown.has(_key_of(choice.entry))]
        matches = _new_matches(memory, texts, shown) if may_match and has_subject else []
        if may_match or first:
            memories.append(_memory_with(memory, first, matches, live))
    return Prompt("", "" if all(one.hidden for one in memories) else FOLLOW_UP, memories)


def _held(
    tx: Transaction, memory: MemorySearch, now: int, shown: _Shown
) -> tuple[list[EntryVersion], int, bool]:
    """The pinned entries, the number of all, and whether a whole read has any yet to show."""
    found = memory.binding.overlays(tx, now)
    rows = entries.newest(tx, found) if memory.read.is_whole else ()
    has_unshown = any(not shown.has((row.id, row.version)) for row in rows)
    return pinned_entries(tx, found), sum(overlay.live for overlay in found), has_unshown


def _new_matches(memory: MemorySearch, texts: WeightedTexts, shown: _Shown) -> list[Match]:
    """What an earlier prompt was given keeps its place, so asking again brings nothing worse."""
    instance, read, target = memory.instance, memory.read, memory.target
    found = search(instance, [target], texts, read.limit + _SEARCHED)
    least = _SHARE_OF_BEST * max((match.score for match in found), default=0)
    groups = with_corrections(instance, [target], texts, [m for m in found if m.score >= least])
    unknown = [[one for one in group if _key(one) not in shown.at_start] for group in groups]
    return [one for one in page_of(unknown, read.limit) if _key(one) not in shown.since]


def _memory_with(
    memory: MemorySearch, first: list[Choice], matches: list[Match], live: int
) -> ShownMemory:
    definition, (chosen, _) = memory.binding.memory, fitted(first, matches, memory.read.budget)
    blocks = tuple(block_of(one.item) for one in matches if isinstance(one.item, Passage))
    shown = tuple(oldest_first(choice.entry for choice in chosen))
    section = Section(definition.name, 0, None, blocks, shown, definition.shared)
    event = read_event(section, "follow-up", definition.digest, max(live - len(shown), 0))
    event.hits = [m.traced() for m in matches if isinstance(m.item, Passage) or m.item in shown]
    event.mode, event.chosen = memory.mode_used, reasons_if_corrected(chosen)
    return ShownMemory(section, event, hidden=not (blocks or shown))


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
