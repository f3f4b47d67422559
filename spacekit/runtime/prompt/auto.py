"""What a prompt shows of a memory with `load: auto`, once its entries are past the budget."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from spacekit import limits
from spacekit.definitions.agent import Read
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion, budget_cost, version_of
from spacekit.runtime.entries.pins import pinned_entries
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.budget import Choice, cost_of, enough_for, in_shares, oldest_first
from spacekit.runtime.prompt.parts import FRESH, ShownMemory, read_event
from spacekit.runtime.prompt.relevant import inputs_to_match
from spacekit.runtime.prompt.rendering import Section
from spacekit.runtime.recall.match import Target
from spacekit.runtime.recall.searching import search
from spacekit.runtime.recall.similar import varied
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryRead
from spacekit.search.keywords import WeightedTexts
from spacekit.store import entries
from spacekit.store.database import Transaction
from spacekit.store.overlays import Overlay
from spacekit.text import count

_FEWEST_SEARCHED = 300
"""The entry that matters may rank below many that are alike."""


class Candidates(NamedTuple):
    """The entries that can be chosen without a search."""

    pinned: list[EntryVersion]
    keyed: list[EntryVersion]
    newest: list[EntryVersion]
    room: int
    """What the pinned leave of the budget."""

    @classmethod
    def read(cls, tx: Transaction, overlays: Sequence[Overlay], budget: int) -> "Candidates":
        pinned = pinned_entries(tx, overlays)
        room = budget - cost_of(pinned)
        keyed = enough_for(map(version_of, entries.newest(tx, overlays, entries.KEYED)), room)
        newest = enough_for(map(version_of, entries.newest(tx, overlays)), room)
        return cls(pinned, keyed, newest, room)

    def choose(self, matches: Sequence[EntryVersion] = (), kept_free: int = 0) -> list[Choice]:
        lists = {"match": matches, "keyed": self.keyed, "newest": self.newest}
        pinned = [Choice(entry, "pinned") for entry in self.pinned]
        return pinned + in_shares(lists, self.room - kept_free)


def matching_entries(
    instance: Instance, target: Target, texts: WeightedTexts, room: int, shown: Collection[str]
) -> list[EntryVersion]:
    """Enough of the best matches to fill `room`, without the entries whose ids are `shown`."""
    fitting = room // budget_cost(1)
    if not texts or fitting < 1:
        return []
    most = min(max(fitting, _FEWEST_SEARCHED), limits.HITS) + len(shown)
    found = varied(search(instance, [target._replace(with_seed=False)], texts, most))
    items = (match.item for match in found if match.id not in shown)
    return [item for item in items if isinstance(item, EntryVersion)]


class AutoRead:
    """One run's read of one such memory. It searches, so use it outside any transaction."""

    def __init__(
        self, instance: Instance, request: Request, read: Read, binding: Binding, live: int
    ) -> None:
        """`live` is the number of entries in the overlay."""
        self._instance, self._read, self._live = instance, read, live
        self._target = Target(binding, read.mode, read.threshold, read.rerank)
        self._inputs = inputs_to_match(request, read)

    def alone(self, section: Section, candidates: Candidates) -> ShownMemory:
        """For a run that shares it with no other. `section` has all but the entries."""
        chosen = candidates.choose(self._matches(candidates.pinned, candidates.room))
        kinds = "the pinned, the keyed, the newest and the best matches for this run's input"
        return self._shown(self._filled(section, chosen, kinds)._replace(rank=FRESH), chosen)

    def starting_session(self, section: Section, candidates: Candidates) -> ShownMemory:
        """The session keeps the entries, and leaves a third of the room for each run's matches."""
        chosen = candidates.choose(kept_free=max(candidates.room, 0) // 3)
        section = self._filled(
            section, chosen, "the pinned, the keyed and the newest. Matches may follow"
        )
        return self.in_session(self._shown(section, chosen))

    def in_session(self, kept: ShownMemory) -> ShownMemory:
        """What a session keeps, with the matches for this run's inputs."""
        first = kept.event if isinstance(kept.event, MemoryRead) else None
        shown = kept.section.versions()
        room = self._read.budget - cost_of(shown)
        matches = in_shares({"match": self._matches(shown, room)}, room)
        section = kept.section._replace(matches=tuple(oldest_first(one.entry for one in matches)))
        reasons = (first and first.chosen) or {}
        chosen = [Choice(one, reasons.get(one.id, "newest")) for one in shown]
        return self._shown(section, chosen + matches, first)

    def _matches(self, shown: Sequence[EntryVersion], room: int) -> list[EntryVersion]:
        ids = {entry.id for entry in shown}
        return matching_entries(self._instance, self._target, self._inputs, room, ids)

    def _filled(self, section: Section, chosen: Sequence[Choice], kinds: str) -> Section:
        notice = None
        if (left_out := self._live - len(chosen)) > 0:
            notice = f"{count(left_out, 'entry', 'entries')} left out. Shown are {kinds}."
        shown = tuple(oldest_first(choice.entry for choice in chosen))
        return section._replace(entries=shown, notice=notice)

    def _shown(
        self, section: Section, chosen: Sequence[Choice], first: MemoryRead | None = None
    ) -> ShownMemory:
        """`first` is the event of what a session keeps. As with `full`, its count holds."""
        omitted = max(
            first.omitted - len(section.matches) if first else self._live - len(chosen), 0
        )
        digest = first.digest if first else self._target.binding.memory.digest
        event = read_event(section, "auto", digest, omitted)
        event.chosen = {entry.id: reason for entry, reason in chosen}
        event.removed = first.removed if first else None
        return ShownMemory(section, event, omitted)
