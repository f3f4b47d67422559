"""A prompt as parts: what it shows of each memory, with the event that traces that."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spacekit.definitions.agent import Agent, Read
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import SESSION
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.prompt.rendering import Section, SeedBlock, render
from spacekit.runtime.tracing.events import MemoryRead, MemoryReadFailed

STATIC, SHARED, WRITTEN, FRESH = range(4)
"""The ranks of sections, from those that change least often to those that differ in each run."""

NO_MATCH = "Nothing here matches this run's input."


class ShownMemory(NamedTuple):
    section: Section
    event: MemoryRead | MemoryReadFailed
    past_budget: int = 0
    """How many entries a larger budget would have shown as well."""
    hidden: bool = False
    """Whether the read is only traced, and the text has nothing of this memory."""

    def narrowed(self, section: Section) -> "ShownMemory":
        """With other entries or fewer blocks in its `section`, and the event to match."""
        if not isinstance(old := self.event, MemoryRead):
            return self
        omitted = max(old.omitted + old.shown - len(section.versions()), 0)
        event = read_event(section, old.load, old.digest, omitted)
        event.removed, event.mode, event.notice = old.removed, old.mode, old.notice
        event.commit, event.bundle = old.commit, old.bundle
        ids = set(event.entries)
        if old.chosen is not None:
            event.chosen = {id: reason for id, reason in old.chosen.items() if id in ids}
        if old.hits is not None:
            event.hits = [h for h in old.hits if h.id in ids or (h.passage and section.blocks)]
        return self._replace(section=section, event=event)


class Prompt(NamedTuple):
    instructions: str
    protocol: str
    memories: list[ShownMemory]

    def text(self) -> str:
        sections = (shown.section for shown in self.memories if not shown.hidden)
        return render(self.instructions, self.protocol, sections)

    def entry_ids(self) -> set[str]:
        reads = (shown.event for shown in self.memories if isinstance(shown.event, MemoryRead))
        return {id for read in reads for id in read.entries}


def is_fresh(read: Read, memory: Memory) -> bool:
    """Whether the memory is read again for each run of a session."""
    return read.load == "relevant" or bool(read.paths) or SESSION in (memory.scope or ())


def section_of(
    agent: Agent,
    read: Read,
    memory: Memory,
    blocks: Iterable[SeedBlock] = (),
    entries: Iterable[EntryVersion] = (),
    notice: str | None = None,
) -> Section:
    if is_fresh(read, memory):
        rank = FRESH
    elif read.load == "on-demand":
        rank = STATIC
    else:
        rank = WRITTEN if memory.name == agent.write else SHARED if memory.shared else STATIC
    return Section(
        memory.name, rank, memory.description, tuple(blocks), tuple(entries), memory.shared, notice
    )


def with_pinned(notice: str, pinned: Sequence[EntryVersion]) -> str:
    """A notice of what is not shown, with the exception that the `pinned` entries are."""
    return f"Apart from the pinned entries: {notice}" if pinned else notice


def read_event(section: Section, load: str, digest: str, omitted: int) -> MemoryRead:
    entries = section.versions()
    texts: Sequence[SeedBlock | EntryVersion] = [*section.blocks, *entries]
    characters, ids = sum(len(part.text) for part in texts), [entry.id for entry in entries]
    counts = len(entries), omitted, characters
    return MemoryRead(section.memory, *counts, ids, load, digest, seed=bool(section.blocks))
