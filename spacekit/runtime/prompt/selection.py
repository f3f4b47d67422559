"""Choose what a run's prompt shows of each memory."""

from collections.abc import Callable, Mapping
from functools import partial

from spacekit.definitions.agent import Agent, Read
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding, Bindings, is_optional
from spacekit.runtime.entries.entry import cost_of_all, version_of
from spacekit.runtime.entries.pins import pinned_entries
from spacekit.runtime.entries.warnings import (
    RunWarning,
    left_out_warning,
    skipped_by_session_warning,
)
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt import parts
from spacekit.runtime.prompt.budget import oldest_first, within_budget
from spacekit.runtime.prompt.parts import Prompt, ShownMemory, read_event, section_of
from spacekit.runtime.prompt.protocol import protocol_for
from spacekit.runtime.prompt.rendering import Block, Section, render
from spacekit.runtime.prompt.snapshots import SessionStart
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryReadFailed
from spacekit.store import entries, overlays, sessions
from spacekit.store.database import Transaction
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Address
from spacekit.text import count

_WORTH_SAVING = 100
"""Once this many entries have expired, saving an overlay's totals spares later runs the count."""


_Reading = ShownMemory | Callable[[], ShownMemory]
"""A search may wait for a model, so it is called only after the transaction of the other reads."""


class Selector:
    """Selects one run's prompt. It writes no trace."""

    def __init__(self, instance: Instance, request: Request, bindings: Bindings) -> None:
        self._instance, self._request, self._bindings = instance, request, bindings
        self._agent, self._now = request.agent, instance.now()
        self._reads = [read.for_paths(request.delivery.paths) for read in self._agent.reads]
        self.continues_session = False
        self.stale_totals: list[Address] = []
        """The overlays whose totals are worth saving."""
        self.warnings: list[RunWarning] = []

    def select(self) -> Prompt:
        agent = self._agent
        if self._request.delivery.hook == "prompt":
            from spacekit.runtime.prompt.follow_up import follow_up  # Search is slow to import.

            return follow_up(self._instance, self._request, self._bindings)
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
        if cap:
            prompt, left_out = narrowing.capped(prompt, cap, self._agent)
            if left_out:
                text = f"To stay within a length of {cap.most:,}, the prompt leaves out {left_out}."
                self.warnings.append(RunWarning(text))
        return prompt

    def _as_session_began(self, tx: Transaction) -> tuple[str, dict[str, _Reading]] | None:
        """None for a session's first prompt, and if texts of that prompt have been pruned."""
        session = self._request.conversation
        row = sessions.get(tx, session) if session else None
        if not row or not row.snapshot:
            return None
        self._request.check_owner(row, self._instance.name)
        start, readings = SessionStart(tx, row.instance, row.snapshot, self._now), {}
        for read in self._reads:
            binding = self._bindings.bound.get(read.name)
            if not binding or parts.is_fresh(read, binding.memory):
                readings[read.name] = self._read(tx, read)
            elif start.had(binding.memory):
                kept = start.shown_again(binding)
                readings[read.name] = self._again(tx, read, kept) if kept else self._read(tx, read)
        return None if start.lacks_text else (start.instructions, readings)

    def _again(self, tx: Transaction, read: Read, kept: ShownMemory) -> _Reading:
        if read.load != "auto":
            return kept
        binding = self._bindings.bound[read.name]
        found = self._overlays(tx, binding)
        live = sum(overlay.live for overlay in found)
        cost = cost_of_all(found)
        if not kept.past_budget and (cost <= read.budget or live <= len(kept.section.entries)):
            return kept
        from spacekit.runtime.prompt.auto import AutoRead  # Search is slow to import.

        auto = AutoRead(self._instance, self._request, read, binding, live)
        return partial(auto.in_session, kept)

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
            from spacekit.runtime.prompt.relevant import best_matches

            return partial(best_matches, self._instance, self._request, read, binding, pinned, live)
        notice = parts.with_pinned(_not_shown(agent, read), pinned)
        section = section_of(agent, read, memory, (), pinned[::-1], notice)
        return ShownMemory(
            section, read_event(section, read.load, memory.digest, live - len(pinned))
        )

    def _whole(
        self, tx: Transaction, read: Read, binding: Binding, found: list[Overlay]
    ) -> _Reading:
        memory, live = binding.memory, sum(overlay.live for overlay in found)
        section_with = partial(section_of, self._agent, read, memory, _whole_seed(read, memory))
        shown = within_budget(map(version_of, entries.newest(tx, found)), read.budget)
        if len(shown) < live and read.load == "auto":
            from spacekit.runtime.prompt.auto import AutoRead, Candidates

            auto = AutoRead(self._instance, self._request, read, binding, live)
            is_kept = self._request.conversation and not parts.is_fresh(read, memory)
            choose = auto.starting_session if is_kept else auto.alone
            return partial(choose, section_with(), Candidates.read(tx, found, read.budget))
        if len(shown) < live and (pinned := pinned_entries(tx, found)):
            shown = oldest_first(within_budget(shown, read.budget, pinned))[::-1]
        omitted = live - len(shown)
        notice = f"{count(omitted, 'older entry', 'older entries')} left out." if omitted else None
        section = section_with(shown[::-1], notice)
        return ShownMemory(section, read_event(section, read.load, memory.digest, omitted), omitted)

    def _overlays(self, tx: Transaction, binding: Binding) -> list[Overlay]:
        found = overlays.find(tx, binding.addresses)
        for overlay in found:
            if overlay.count_to(tx, self._now, binding.memory.retention_days) > _WORTH_SAVING:
                self.stale_totals.append(overlay.address)
        return found


def _not_shown(agent: Agent, read: Read) -> str:
    reason = f"Not shown: it is for {', '.join(read.paths)}." if read.paths else "Not shown."
    if "recall" in agent.tools:
        return f"{reason} Use `recall` to read or search it."
    return (
        f"{reason} Use your file tool to read or search it." if "files" in agent.tools else reason
    )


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


def _whole_seed(read: Read, memory: Memory) -> list[Block]:
    return [Block(memory.seed)] if read.is_whole and memory.seed.strip() else []
