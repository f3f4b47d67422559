"""What a prompt shows of a memory with `load: auto`, once its entries are past the budget."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from spacekit.core import limits
from spacekit.core.text import count
from spacekit.runtime.entries.entry import EntryVersion, budget_cost, version_of
from spacekit.runtime.entries.pins import pinned_entries
from spacekit.runtime.prompt.budget import (
    MATCH_SHARES,
    Choice,
    cost_of,
    enough_for,
    entries_of,
    in_shares,
)
from spacekit.runtime.prompt.parts import FRESH, ShownMemory, read_event
from spacekit.runtime.prompt.rendering import Section
from spacekit.runtime.prompt.searches import MemorySearch, weighted_inputs
from spacekit.runtime.recall.match import Match
from spacekit.runtime.recall.searching import search
from spacekit.runtime.recall.similar import varied
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryRead
from spacekit.search.keywords import WeightedTexts
from spacekit.store import entries
from spacekit.store.database import Transaction
from spacekit.store.overlays import Overlay

_FEWEST_SEARCHED = 300
"""The entry that matters may rank below many that are alike."""
_SHORT_ENTRY = 20
_FOREMOST_MATCHES = 2
"""The answer is likely to rest on these, as on a pin."""


class EntryCandidates(NamedTuple):
    """The entries that can be chosen without a search."""

    shown: Sequence[EntryVersion]
    """Those that are in the prompt anyway: the pinned, or what a session keeps."""
    budget_left: int
    """What they leave of the budget."""
    keyed: Sequence[EntryVersion] = ()
    newest: Sequence[EntryVersion] = ()

    @classmethod
    def read(cls, tx: Transaction, overlays: Sequence[Overlay], budget: int) -> "EntryCandidates":
        pinned = pinned_entries(tx, overlays)
        budget_left = budget - cost_of(pinned)
        keyed = enough_for(
            map(version_of, entries.newest(tx, overlays, entries.KEYED)), budget_left
        )
        newest = enough_for(map(version_of, entries.newest(tx, overlays)), budget_left)
        return cls(pinned, budget_left, keyed, newest)

    def choose(self, memory: MemorySearch, texts: WeightedTexts) -> list[Choice]:
        """What fills the room: the corrections of pins, then matches, the keyed and the newest."""
        if self.budget_left < budget_cost(1):
            return []
        matches, pinned = self._matches(memory, texts), [one for one in self.shown if one.pinned]
        foremost = [*pinned, *matches[:_FOREMOST_MATCHES]]
        corrections = memory.corrections(foremost, [*matches, *self.keyed])
        first = in_shares({"pinned": pinned}, self.budget_left, corrections, self.shown)
        shown = [*self.shown, *(choice.entry for choice in first)]
        lists = {"match": matches, "keyed": self.keyed, "newest": self.newest}
        budget_left = self.budget_left - cost_of(choice.entry for choice in first)
        return first + in_shares(lists, budget_left, corrections, shown)

    def _matches(self, memory: MemorySearch, texts: WeightedTexts) -> list[EntryVersion]:
        """Enough of the best to fill their share, with the shown ones that rank among them."""
        if not texts:
            return []
        budget_left = self.budget_left * MATCH_SHARES // (MATCH_SHARES + bool(self.newest))
        most = min(max(budget_left // budget_cost(_SHORT_ENTRY), _FEWEST_SEARCHED), limits.HITS)
        target = memory.target._replace(best_effort=True)
        found = varied(search(memory.instance, [target], texts, most + len(self.shown)))
        found = _in_turn_with_meaning(found) if target.mode == "hybrid" else found
        items = (match.item for match in found if isinstance(match.item, EntryVersion))
        return enough_for(
            items, self.budget_left, budget_left, free={entry.id for entry in self.shown}
        )


class AutoRead:
    """One run's read of one such memory. It searches, so use it outside any transaction."""

    def __init__(self, memory: MemorySearch, request: Request, live: int) -> None:
        """`live` is the number of entries in the overlay."""
        self._memory, self._live = memory, live
        self._inputs = weighted_inputs(request.agent, memory.read, request.inputs)

    def alone(self, section: Section, candidates: EntryCandidates) -> ShownMemory:
        """For a run whose choice no session keeps. `section` has all but the entries."""
        chosen = _pins(candidates) + candidates.choose(self._memory, self._inputs)
        kinds = "the pinned, the keyed, the newest and the best matches for this run's input"
        return self._shown(self._filled(section, chosen, kinds)._replace(rank=FRESH), chosen)

    def starting_session(self, section: Section, candidates: EntryCandidates) -> ShownMemory:
        """The session keeps the entries, and leaves half of the room for each run's matches."""
        to_keep = candidates._replace(budget_left=candidates.budget_left // 2)
        chosen = _pins(candidates) + to_keep.choose(self._memory, ())
        kinds = "the pinned, the keyed and the newest. Matches may follow"
        return self.in_session(self._shown(self._filled(section, chosen, kinds), chosen))

    def in_session(self, kept: ShownMemory) -> ShownMemory:
        """What a session keeps, with the matches for this run's inputs."""
        first = kept.event if isinstance(kept.event, MemoryRead) else None
        shown = kept.section.versions()
        budget_left = self._memory.read.budget - cost_of(shown)
        older = () if self._inputs else self._next_newest(shown, budget_left)
        matches = EntryCandidates(shown, budget_left, newest=older).choose(
            self._memory, self._inputs
        )
        section = kept.section._replace(matches=entries_of(matches))
        reasons = (first and first.chosen) or {}
        by_id = {one.id: one for one in reversed(shown)}
        chosen = [
            Choice(by_id[id], "pinned" if by_id[id].pinned else reasons.get(id, "newest"))
            for id in dict.fromkeys([*reasons, *by_id])
            if id in by_id
        ]
        return self._shown(section, chosen + matches, first)

    def _next_newest(self, shown: Sequence[EntryVersion], budget_left: int) -> list[EntryVersion]:
        """With nothing to match, the room goes to more of what was there when the session began."""
        instance, ids = self._memory.instance, {entry.id for entry in shown}
        last = max((entry.position for entry in shown if not entry.pinned), default=0)
        with instance.database.read() as tx:
            rows = entries.newest(tx, self._memory.binding.overlays(tx, instance.now()))
            older = (version_of(row) for row in rows if row.position < last and row.id not in ids)
            return enough_for(older, budget_left) if last else []

    def _filled(self, section: Section, chosen: Sequence[Choice], kinds: str) -> Section:
        notice = None
        if (left_out := self._live - len(chosen)) > 0:
            notice = f"{count(left_out, 'entry', 'entries')} left out. Shown are {kinds}."
        return section._replace(entries=entries_of(chosen), notice=notice)

    def _shown(
        self, section: Section, chosen: Sequence[Choice], first: MemoryRead | None = None
    ) -> ShownMemory:
        """`first` is the event of what a session keeps. Omitted entries are counted from it."""
        omitted = first.omitted - len(section.matches) if first else self._live - len(chosen)
        omitted = max(omitted, 0)
        digest = first.digest if first else self._memory.binding.memory.digest
        event = read_event(section, "auto", digest, omitted)
        event.chosen = {entry.id: reason for entry, reason in chosen}
        event.removed, event.mode = first.removed if first else None, self._memory.mode_used
        return ShownMemory(section, event, omitted)


def _in_turn_with_meaning(best_first: list[Match]) -> list[Match]:
    """Every other place goes by meaning alone, since some word of an input is in many entries."""
    by_meaning = sorted(
        best_first, key=lambda one: -one.parts.get("semantic", 0) - one.parts.get("distinct", 0)
    )
    in_turn = chain.from_iterable(zip(best_first, by_meaning, strict=True))
    return list({match.id: match for match in in_turn}.values())


def _pins(candidates: EntryCandidates) -> list[Choice]:
    return [Choice(entry, "pinned") for entry in candidates.shown]
