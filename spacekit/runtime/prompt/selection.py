"""Decide what a prompt shows of each memory, and what the trace keeps of that."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from spacekit.definitions.agent import Agent, Read
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding
from spacekit.runtime.input_checks import SESSION
from spacekit.runtime.prompt import rendering as prompt
from spacekit.runtime.prompt.rendering import Block, Section
from spacekit.store import entries, overlays
from spacekit.store.database import Transaction
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Address, Row
from spacekit.text import count

STATIC, SHARED, WRITTEN, FRESH = range(4)
"""The ranks of sections."""

_WORTH_SAVING = 100


class Reading(NamedTuple):
    """One memory as one run read it."""

    section: Section
    fields: dict[str, Any]
    """Those of its event."""
    event: str = "memory.read"


class Reader:
    """Reads overlays in one transaction, at one time."""

    def __init__(self, tx: Transaction, agent: Agent, now: int) -> None:
        self.tx, self.agent, self.now = tx, agent, now
        self.seen: dict[Address, Overlay] = {}
        self.behind: list[Address] = []
        """Overlays whose stored totals lag so far that saving them would spare later runs."""

    def overlays(self, binding: Binding) -> list[Overlay]:
        found = overlays.find(self.tx, binding.addresses)
        for overlay in found:
            self.seen[overlay.address] = overlay
            if overlay.count_to(self.tx, self.now) > _WORTH_SAVING:
                self.behind.append(overlay.address)
        return found

    def read(self, read: Read, binding: Binding) -> Reading:
        """A memory with `load: relevant` is only counted here, and searched afterwards."""
        found = self.overlays(binding)
        if read.load != "full":
            how = "`recall`" if "recall" in self.agent.tools else "your file tool"
            live = sum(overlay.live for overlay in found)
            advice = f"Not shown. Use {how} to read or search it."
            return reading_of(self.agent, read, binding.memory, omitted=live, notice=advice)
        shown = within_budget(entries.newest(self.tx, found), read.budget)[::-1]
        omitted = sum(overlay.live for overlay in found) - len(shown)
        notice = f"{count(omitted, 'older entry', 'older entries')} left out." if omitted else None
        memory = binding.memory
        return reading_of(self.agent, read, memory, whole_seed(memory), shown, omitted, notice)


def whole_seed(memory: Memory) -> list[Block]:
    return [Block(memory.seed)] if memory.seed.strip() else []


def seed_prompt_size(agent: Agent, memories: Mapping[str, Memory]) -> int:
    """The characters of the agent's prompt before any entries or matches are added."""
    sections = [
        reading_of(agent, read, memory, whole_seed(memory) * (read.load == "full")).section
        for read in agent.reads
        if (memory := memories.get(read.name))
    ]
    return len(prompt.render(agent.instructions, prompt.protocol(agent), sections))


def within_budget(rows: Iterable[Row], budget: int) -> list[Row]:
    """The first rows that fit. The very first needs room only for its text."""
    kept: list[Row] = []
    for row in rows:
        if (prompt.cost(row.characters) if kept else len(row.text)) > budget:
            break
        kept.append(row)
        budget -= prompt.cost(row.characters)
    return kept


def is_fresh(read: Read, memory: Memory) -> bool:
    """Whether it is read again for each run of a session."""
    return read.load == "relevant" or SESSION in (memory.scope or ())


def reading_of(
    agent: Agent,
    read: Read,
    memory: Memory,
    blocks: Iterable[Block] = (),
    shown: Iterable[Row] = (),
    omitted: int = 0,
    notice: str | None = None,
) -> Reading:
    if is_fresh(read, memory):
        rank = FRESH
    elif read.load == "on-demand":
        rank = STATIC
    else:
        rank = WRITTEN if memory.name == agent.write else SHARED if memory.shared else STATIC
    section = Section(
        memory.name, rank, memory.description, tuple(blocks), tuple(shown), memory.shared, notice
    )
    fields = {"memory": memory.name, "load": read.load, "digest": memory.digest}
    return Reading(section, fields | totals(section) | {"omitted": omitted})


def totals(section: Section) -> dict[str, Any]:
    rows = [entry for entry in section.entries if isinstance(entry, Row)]
    texts = [block.text for block in section.blocks] + [row.text for row in rows]
    return {
        "shown": len(rows),
        "entries": [row.id for row in rows],
        "characters": sum(map(len, texts)),
    }


def failure(memory: str, reason: str, optional: bool) -> Reading:
    notice = "This memory is missing or could not be read, so what it holds is unknown."
    fields = {"memory": memory, "reason": reason, "optional": optional}
    return Reading(Section(memory, STATIC, notice=notice), fields, "memory.read_failed")
