"""Choose what a run's prompt shows of each memory."""

from collections.abc import Mapping

from spacekit.definitions.agent import Agent, Read
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Bindings, is_optional
from spacekit.runtime.entries.entry import version_of
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt import parts
from spacekit.runtime.prompt.budget import within_budget
from spacekit.runtime.prompt.parts import Prompt, ShownMemory, read_event, section_of
from spacekit.runtime.prompt.protocol import protocol_for
from spacekit.runtime.prompt.rendering import Block, Section, render
from spacekit.runtime.prompt.snapshots import SessionStart
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import MemoryRead, MemoryReadFailed
from spacekit.store import entries, overlays, sessions
from spacekit.store.database import Transaction
from spacekit.store.rows import Address
from spacekit.text import count

_WORTH_SAVING = 100
"""Once this many entries have expired, saving an overlay's totals spares later runs the count."""


class Selector:
    """Selects one run's prompt. It writes no trace."""

    def __init__(self, instance: Instance, request: Request, bindings: Bindings) -> None:
        self._instance, self._request, self._bindings = instance, request, bindings
        self._agent, self._now = request.agent, instance.now()
        self.continues_session = False
        self.stale_totals: list[Address] = []
        """The overlays whose totals are worth saving."""

    def select(self) -> Prompt:
        agent = self._agent
        with self._instance.database.read() as tx:
            prompt = self._as_session_began(tx)
            self.continues_session = prompt is not None
            if prompt is None:
                memories = [self._read(tx, read) for read in agent.reads]
                prompt = Prompt(agent.instructions, protocol_for(agent), memories)
        # A search may wait for a model, so it runs outside the transaction of the other reads.
        return prompt._replace(memories=[self._searched(shown) for shown in prompt.memories])

    def _as_session_began(self, tx: Transaction) -> Prompt | None:
        """None for a session's first prompt, and if texts of that prompt have been pruned."""
        row = sessions.get(tx, self._request.session) if self._request.session else None
        if not row or not row.snapshot:
            return None
        self._request.check_owner(row, self._instance.name)
        start, memories = SessionStart(tx, row.instance, row.snapshot, self._now), []
        for read in self._agent.reads:
            binding = self._bindings.bound.get(read.name)
            if not binding or parts.is_fresh(read, binding.memory):
                memories.append(self._read(tx, read))
            elif start.had(binding.memory):
                memories.append(start.shown_again(binding) or self._read(tx, read))
        prompt = Prompt(start.instructions, protocol_for(self._agent), memories)
        return None if start.lacks_text else prompt

    def _read(self, tx: Transaction, read: Read) -> ShownMemory:
        """A memory with `load: relevant` is only counted here, and searched afterwards."""
        agent, binding = self._agent, self._bindings.bound.get(read.name)
        if not binding:
            notice = "This memory is missing or could not be read, so what it holds is unknown."
            section = Section(read.name, parts.STATIC, notice=notice)
            return ShownMemory(section, read_failure(agent, self._bindings, read.name))
        found, memory = overlays.find(tx, binding.addresses), binding.memory
        for overlay in found:
            if overlay.count_to(tx, self._now) > _WORTH_SAVING:
                self.stale_totals.append(overlay.address)
        omitted = sum(overlay.live for overlay in found)
        if read.load == "full":
            shown = within_budget(map(version_of, entries.newest(tx, found)), read.budget)[::-1]
            omitted -= len(shown)
            left_out = f"{count(omitted, 'older entry', 'older entries')} left out."
            seed = _whole_seed(read, memory)
            section = section_of(agent, read, memory, seed, shown, left_out if omitted else None)
        else:
            how = "`recall`" if "recall" in agent.tools else "your file tool"
            notice = f"Not shown. Use {how} to read or search it."
            section = section_of(agent, read, memory, notice=notice)
        return ShownMemory(section, read_event(section, read.load, memory.digest, omitted))

    def _searched(self, shown: ShownMemory) -> ShownMemory:
        event, read = shown.event, self._agent.read_of(shown.section.memory)
        if not (read and isinstance(event, MemoryRead) and event.load == "relevant"):
            return shown
        from spacekit.runtime.prompt.relevant import best_matches

        binding = self._bindings.bound[read.name]
        return best_matches(self._instance, self._request, read, binding, live=event.omitted)


def read_failure(agent: Agent, bindings: Bindings, memory: str) -> MemoryReadFailed:
    return MemoryReadFailed(memory, str(bindings.failed[memory]), is_optional(agent, memory))


def seed_prompt_size(agent: Agent, memories: Mapping[str, Memory]) -> int:
    """The characters of the agent's prompt before any entries or matches are added."""
    sections = [
        section_of(agent, read, memory, _whole_seed(read, memory))
        for read in agent.reads
        if (memory := memories.get(read.name))
    ]
    return len(render(agent.instructions, protocol_for(agent), sections))


def _whole_seed(read: Read, memory: Memory) -> list[Block]:
    return [Block(memory.seed)] if read.load == "full" and memory.seed.strip() else []
