"""Choose what a run's prompt shows of each memory."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from spacekit.core.text import count
from spacekit.definitions.agent import Agent, Read
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding, Bindings, is_optional
from spacekit.runtime.entries.entry import EntryVersion, cost_of_all, version_of
from spacekit.runtime.entries.pins import pinned_entries
from spacekit.runtime.entries.warnings import (
    RunWarning,
    left_out_warning,
    skipped_by_session_warning,
)
from spacekit.runtime.prompt import parts
from spacekit.runtime.prompt.already_shown import shown_so_far
from spacekit.runtime.prompt.budget import (
    Choice,
    entries_of,
    oldest_first,
    reasons_if_corrected,
    within_budget,
)
from spacekit.runtime.prompt.parts import Prompt, ShownMemory, read_event, section_of
from spacekit.runtime.prompt.rendering import FOLLOW_UP, Section, SeedBlock, protocol_for, render
from spacekit.runtime.prompt.snapshots import PromptOrigin, SessionStart
from spacekit.runtime.recall.modes import SearchModes
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryRead, MemoryReadFailed
from spacekit.store import entries, overlays, sessions
from spacekit.store.database import Transaction
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Address

if TYPE_CHECKING:
    from spacekit.runtime.prompt.searches import MemorySearch


_WORTH_SAVING = 100
"""Once this many entries have expired, saving an overlay's totals spares later runs the count."""


_Reading = ShownMemory | Callable[[], ShownMemory]
"""A search may wait for a model, so it is called only after the transaction of the other reads."""


class PromptSelector:
    """Selects one run's prompt. It writes no trace."""

    def __init__(self, modes: SearchModes, request: Request, bindings: Bindings) -> None:
        self._modes, self._request, self._bindings = modes, request, bindings
        self._instance, self._agent, self._now = modes.instance, request.agent, modes.instance.now()
        self._reads = [read.for_paths(request.delivery.paths) for read in self._agent.reads]
        self.continues_session = False
        self.source = PromptOrigin.of(request)
        """The files that the prompt is from. In a session, they may be earlier ones."""
        self._kept = set[str]()
        """The memories that are shown as the session has them."""
        self.stale_totals: list[Address] = []
        """The overlays whose totals are worth saving."""
        self.warnings: list[RunWarning] = []

    def select(self) -> Prompt:
        agent = self._agent
        if self._request.delivery.hook == "prompt":
            return _follow_up(self._modes, self._request, self._bindings)
        with self._instance.database.read() as tx:
            if began := self._as_session_began(tx):
                instructions, readings = began
            else:
                instructions = agent.instructions
                readings = {read.name: self._read(tx, read) for read in self._reads}
        self.continues_session, memories = bool(began), []
        for read in self._reads:
            if not (reading := readings.get(read.name)):
                self.warnings.append(skipped_by_session_warning(read))
                continue
            memories.append(shown := reading() if callable(reading) else reading)
            self._name_other_source(read, shown)
            if shown.past_budget:
                binding = self._bindings.bound[read.name]
                self.warnings.append(left_out_warning(agent, read, binding, shown.past_budget))
        return Prompt(instructions, protocol_for(agent), memories)

    def delivered(self, prompt: Prompt) -> Prompt:
        """What the caller gets of `prompt`."""
        _, cap, synced, _ = self._request.delivery
        if not (cap or synced):
            return prompt
        from spacekit.runtime.prompt import narrowing

        if synced and self._request.delivery.hook != "prompt":
            prompt = narrowing.without_synced(prompt, self._agent)
        if cap and cap.size(prompt.text()) > cap.most:
            prompt = prompt._replace(memories=list(map(self._pins_corrected, prompt.memories)))
            prompt, left_out = narrowing.capped(prompt, cap, self._agent)
            if left_out:
                text = f"To stay within a length of {cap.most:,}, the prompt leaves out {left_out}."
                self.warnings.append(RunWarning(text))
        return prompt

    def _as_session_began(self, tx: Transaction) -> tuple[str, dict[str, _Reading]] | None:
        """The instructions and memories that the session keeps.

        None for its first prompt, after a pause, and if its texts have been pruned.
        """
        session = self._request.conversation
        row = sessions.get(tx, session) if session else None
        if not row or not row.snapshot or row.is_idle(self._now):
            return None
        self._request.check_owner(row, self._instance.name)
        start = SessionStart(tx, row.instance, row.snapshot, self._now)
        readings, kept_names = dict[str, _Reading](), set[str]()
        for read in self._reads:
            binding = self._bindings.bound.get(read.name)
            if not binding or parts.is_fresh(read, binding.memory):
                readings[read.name] = self._read(tx, read)
            elif start.had(binding.memory):
                found = self._overlays(tx, binding)
                if kept := start.shown_again(binding, found, read.budget):
                    readings[read.name] = self._kept_by_session(read, kept, found)
                    kept_names.add(read.name)
                else:
                    readings[read.name] = self._read(tx, read)
        if start.lacks_text or not start.source:
            return None
        self.source, self._kept = start.source, kept_names
        return start.instructions, readings

    def _name_other_source(self, read: Read, shown: ShownMemory) -> None:
        """A session reads some memories afresh, and so from today's files."""
        origin, event = self._request.origin, shown.event
        differs = (origin.commit, origin.bundle) != (self.source.commit, self.source.bundle)
        if differs and read.name not in self._kept and isinstance(event, MemoryRead):
            event.commit, event.bundle = origin.commit, origin.bundle

    def _kept_by_session(self, read: Read, kept: ShownMemory, found: list[Overlay]) -> _Reading:
        live, shown = sum(overlay.live for overlay in found), len(kept.section.entries)
        has_outgrown = kept.past_budget or (cost_of_all(found) > read.budget and live > shown)
        if read.load == "auto" and has_outgrown:
            from spacekit.runtime.prompt.auto import AutoRead  # Search is slow to import.

            return partial(AutoRead(self._search(read), self._request, live).in_session, kept)
        return partial(self._with_new_corrections, self._as_budget_allows(read, found), kept, live)

    def _with_new_corrections(self, read: Read, kept: ShownMemory, live: int) -> ShownMemory:
        """Add later corrections of a session's pins, at the end, so the prompt starts the same."""
        shown = kept.section.versions()
        if live <= len(shown) or not any(entry.pinned for entry in shown):
            return kept
        later = self._search(read).corrections_of_pins(shown)
        section = kept.section._replace(matches=entries_of(later))
        if later and isinstance(event := kept.event, MemoryRead):
            event.chosen = {one.entry.id: one.reason for one in later} | (event.chosen or {})
            return kept.narrowed(section)
        return kept

    def _as_budget_allows(self, read: Read, found: list[Overlay]) -> Read:
        """While an overlay is within its budget, no model is loaded for the sake of its pins."""
        return _without_model(read) if cost_of_all(found) <= read.budget else read

    def _search(self, read: Read) -> "MemorySearch":
        from spacekit.runtime.prompt.searches import MemorySearch  # Search is slow to import.

        return MemorySearch(self._modes, read, self._bindings.bound[read.name])

    def _pins_corrected(self, shown: ShownMemory) -> ShownMemory:
        """Before a cap leaves entries out, move the corrections of pins to the front."""
        event, versions = shown.event, shown.section.versions()
        pinned = [entry for entry in versions if entry.pinned]
        if pinned and isinstance(event, MemoryRead) and event.chosen is None:
            read = _without_model(next(read for read in self._reads if read.name == event.memory))
            first = self._search(read).pins_and_corrections(pinned, len(versions))
            event.chosen = reasons_if_corrected(first)
        return shown

    def _read(self, tx: Transaction, read: Read) -> _Reading:
        agent, binding = self._agent, self._bindings.bound.get(read.name)
        if not binding:
            notice = "This memory is missing or could not be read, so what it holds is unknown."
            section = Section(read.name, parts.STATIC, notice=notice)
            return ShownMemory(section, read_failure(agent, self._bindings, read.name))
        found, memory = self._overlays(tx, binding), binding.memory
        if read.is_whole:
            return self._whole(tx, read, binding, found)
        pinned, live = pinned_entries(tx, found), sum(overlay.live for overlay in found)
        if read.load == "relevant":
            from spacekit.runtime.prompt.searches import best_matches

            return partial(best_matches, self._search(read), self._request, pinned, live)
        notice = parts.with_pinned(_not_shown(agent, read), pinned)
        section = section_of(agent, read, memory, notice=notice)
        return partial(self._pins_alone, self._as_budget_allows(read, found), pinned, live, section)

    def _pins_alone(
        self, read: Read, pinned: list[EntryVersion], live: int, section: Section
    ) -> ShownMemory:
        first = self._search(read).pins_and_corrections(pinned, live) if pinned else []
        section = section._replace(entries=entries_of(first))
        return self._shown(read, section, live - len(first), first)._replace(past_budget=0)

    def _whole(
        self, tx: Transaction, read: Read, binding: Binding, found: list[Overlay]
    ) -> _Reading:
        memory, live = binding.memory, sum(overlay.live for overlay in found)
        section = section_of(self._agent, read, memory, _whole_seed(read, memory))
        by_age = map(version_of, entries.newest(tx, found))
        if cost_of_all(found) <= read.budget:
            newest = list(by_age)
        else:  # `auto` chooses anew, unless one long entry is all that there is.
            newest = within_budget(by_age, read.budget) if read.load == "full" or live == 1 else []
        if len(newest) == live:
            return self._shown(read, section._replace(entries=tuple(newest[::-1])), 0)
        if read.load == "full":
            return partial(self._newest, read, section, pinned_entries(tx, found), newest, live)
        from spacekit.runtime.prompt.auto import AutoRead, EntryCandidates

        auto = AutoRead(self._search(read), self._request, live)
        is_kept = self._request.conversation and not parts.is_fresh(read, memory)
        choose = auto.starting_session if is_kept else auto.alone
        return partial(choose, section, EntryCandidates.read(tx, found, read.budget))

    def _newest(
        self,
        read: Read,
        section: Section,
        pinned: list[EntryVersion],
        newest: list[EntryVersion],
        live: int,
    ) -> ShownMemory:
        """`load: full` past its budget."""
        first = self._search(read).pins_and_corrections(pinned, live) if pinned else []
        shown = oldest_first(within_budget(newest, read.budget, [one.entry for one in first]))
        omitted = live - len(shown)
        notice = f"{count(omitted, 'older entry', 'older entries')} left out." if omitted else None
        section = section._replace(entries=tuple(shown), notice=notice)
        return self._shown(read, section, omitted, first)

    def _shown(
        self, read: Read, section: Section, omitted: int, first: Sequence[Choice] = ()
    ) -> ShownMemory:
        digest = self._bindings.bound[read.name].memory.digest
        event = read_event(section, read.load, digest, omitted)
        event.chosen = reasons_if_corrected(first)
        return ShownMemory(section, event, omitted)

    def _overlays(self, tx: Transaction, binding: Binding) -> list[Overlay]:
        found = overlays.find(tx, binding.addresses)
        for overlay in found:
            if overlay.count_to(tx, self._now, binding.memory.retention_days) > _WORTH_SAVING:
                self.stale_totals.append(overlay.address)
        return found


def _without_model(read: Read) -> Read:
    return dataclasses.replace(read, mode=read.mode or "keyword")


def _not_shown(agent: Agent, read: Read) -> str:
    reason = f"Not shown: it is for {', '.join(read.paths)}." if read.paths else "Not shown."
    if "recall" in agent.tools:
        return f"{reason} Use `recall` to read or search it."
    if "files" in agent.tools:
        return f"{reason} Use your file tool to read or search it."
    return reason


def read_failure(agent: Agent, bindings: Bindings, memory: str) -> MemoryReadFailed:
    return MemoryReadFailed(memory, str(bindings.failed[memory]), is_optional(agent, memory))


def seed_prompt_size(agent: Agent, memories: Mapping[str, Memory]) -> int:
    """The characters of the agent's prompt before any entries or matches are added."""
    sections = [
        section_of(agent, read, memory, _whole_seed(read, memory))
        for read in (read.for_paths(()) for read in agent.reads)
        if (memory := memories.get(read.name))
    ]
    return len(render(agent.instructions, protocol_for(agent), sections))


def _whole_seed(read: Read, memory: Memory) -> list[SeedBlock]:
    return [SeedBlock(memory.seed)] if read.is_whole and memory.seed.strip() else []


def _follow_up(modes: SearchModes, request: Request, bindings: Bindings) -> Prompt:
    """What a client's hook adds to a user's prompt: what matches it, and was not shown yet."""
    instance, to_search = modes.instance, []
    with instance.database.read() as tx:
        shown = shown_so_far(tx, instance, request)
        for read in (read.for_paths(request.delivery.paths) for read in request.agent.reads):
            if not (binding := bindings.bound.get(read.name)):
                continue
            found = binding.overlays(tx, instance.now())
            pinned, rows = pinned_entries(tx, found), entries.newest(tx, found)
            has_unshown = read.is_whole and any(not shown.has((r.id, r.version)) for r in rows)
            may_match = read.load == "relevant" or has_unshown
            if may_match or not all(map(shown.has_entry, pinned)):
                to_search.append((read, binding, pinned, sum(one.live for one in found), may_match))
    if not to_search:  # As for most prompts, which need not wait for search to be imported.
        return Prompt("", "", [])
    from spacekit.runtime.prompt.searches import MemorySearch, unshown_matches

    memories = [
        unshown_matches(MemorySearch(modes, read, binding), request, shown, pinned, live, may_match)
        for read, binding, pinned, live, may_match in to_search
    ]
    return Prompt("", "" if all(one.hidden for one in memories) else FOLLOW_UP, memories)
