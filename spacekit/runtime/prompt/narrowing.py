"""Take out of a prompt what a client has from its own files, or what is past a cap."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, zip_longest
from typing import NamedTuple

from spacekit.core.errors import RefusedError
from spacekit.core.text import count, listed
from spacekit.definitions.agent import Agent
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.entries.escaping import escape_marks
from spacekit.runtime.prompt.parts import Prompt, ShownMemory
from spacekit.runtime.prompt.rendering import (
    Section,
    ambiguous_ids,
    date_line_of,
    lines_of_entries,
    render,
)
from spacekit.runtime.request import Cap
from spacekit.runtime.tracing.events import MemoryRead

_MOST_NAMED = 3


class Capped(NamedTuple):
    prompt: Prompt
    left_out: str
    """What the cap left out, in words."""


class _LeftOut(NamedTuple):
    instructions: bool
    seeds: list[str]
    entries: int
    pinned: int
    unlisted: list[str]

    def __str__(self) -> str:
        entries = count(self.entries, "entry", "entries")
        parts = {
            "the instructions": self.instructions,
            f"the seed of {listed(self.seeds, _MOST_NAMED)}": self.seeds,
            entries + (f" ({self.pinned:,} pinned)" if self.pinned else ""): self.entries,
            f"any mention of {listed(self.unlisted, _MOST_NAMED)}": self.unlisted,
        }
        return "; ".join(part for part, applies in parts.items() if applies)


def without_synced(prompt: Prompt, agent: Agent) -> Prompt:
    """Leave out what `sync` delivers: instructions, whole seeds, and the list of other memories."""
    synced = {read.name for read in agent.reads if read.is_whole and not read.paths}
    memories = []
    for shown in prompt.memories:
        if isinstance(shown.event, MemoryRead):
            blocks = () if shown.event.memory in synced else shown.section.blocks
            is_empty = not (blocks or shown.event.shown or shown.event.omitted)
            shown = shown.narrowed(shown.section._replace(blocks=blocks))._replace(hidden=is_empty)
        memories.append(shown)
    return Prompt("", prompt.protocol, memories)


def capped(prompt: Prompt, cap: Cap, agent: Agent) -> Capped:
    """For a prompt that is past the cap. Nothing is cut in the middle. What is kept first:

    the instructions, the pinned entries, other entries up to a third of the room that is left, the
    seeds, the remaining entries, and the listings of memories that are read on demand.
    """
    memories = [shown for shown in prompt.memories if not shown.hidden]
    length_left = cap.most - cap.size(_with_notice(prompt.protocol, _at_worst(prompt, cap), agent))
    if length_left < 0:
        raise RefusedError(
            f"A prompt of '{agent.name}' cannot be cut to {cap.most:,} characters.",
            f"Allow at least {cap.most - length_left:,}, for the protocol and a note of what is "
            "left out.",
        )
    fitter = _Fitter(cap, length_left, [shown.section for shown in memories])
    has_instructions = fitter.take(prompt.instructions + "\n")
    for shown in memories:
        if not isinstance(shown.event, MemoryRead):
            fitter.add_frame(shown.section)
    entries = _by_priority(memories)
    for section, entry in entries:
        if entry.pinned:
            fitter.add_entry(section, entry)
    fitter.add_entries(entries, leaving=fitter.length_left * 2 // 3)
    for shown in memories:
        if shown.section.blocks:
            fitter.add_seed(shown.section)
    fitter.add_entries(entries, leaving=0)
    for shown in memories:
        if not (shown.section.blocks or shown.section.versions()):
            fitter.add_frame(shown.section)
    after = [fitter.applied_to(shown) for shown in prompt.memories]
    narrow = Prompt(prompt.instructions if has_instructions else "", prompt.protocol, after)
    left_out = str(_difference(prompt, narrow))
    protocol = _with_notice(prompt.protocol, left_out, agent)
    return Capped(narrow._replace(protocol=protocol), left_out)


class _Fitter:
    """Counts the room that is left, as the parts of a prompt are taken in."""

    def __init__(self, cap: Cap, length_left: int, sections: Sequence[Section]) -> None:
        self._ambiguous = ambiguous_ids(sections)
        lists = (
            [one for one in its if isinstance(one, EntryVersion)]
            for section in sections
            for its in (section.entries, section.matches)
        )
        days = (list(day) for entries in lists for _, day in groupby(entries, date_line_of))
        self._days = {entry.id: number for number, day in enumerate(days) for entry in day}
        """The entries under one date line have one number."""
        self._dated: set[int] = set()
        self._size, self.length_left, self._long = cap.size, length_left, length_left // 2
        self._costs: dict[str, int] = {}
        """What each memory's section takes so far, apart from its entries."""
        self._seeds: set[str] = set()
        self._entries: set[str] = set()

    def take(self, text: str) -> bool:
        fits = self._size(text) <= self.length_left
        self.length_left -= self._size(text) if fits else 0
        return fits

    def add_frame(self, section: Section, with_seed: bool = False, more: int = 0) -> bool:
        """Take room for the section without its entries and for `more` characters, if both fit."""
        with_seed = with_seed or section.memory in self._seeds
        frame = section._replace(
            blocks=section.blocks if with_seed else (),
            entries=("",) if section.entries else (),
            matches=("",) if section.matches else (),
        )
        cost = self._size(render("", "", [frame]) + "\n")
        if (extra := cost - self._costs.get(section.memory, 0) + more) > self.length_left:
            return False
        self._costs[section.memory] = cost
        self.length_left -= extra
        return True

    def add_seed(self, section: Section) -> None:
        if self.add_frame(section, with_seed=True):
            self._seeds.add(section.memory)

    def add_entry(self, section: Section, entry: EntryVersion) -> bool:
        day, date_line = self._days[entry.id], date_line_of(entry)
        text = lines_of_entries([entry], section.shared, self._ambiguous)
        text = text.removeprefix(date_line) if day in self._dated else text
        is_open = section.memory in self._costs
        fits = self.take(text) if is_open else self.add_frame(section, more=self._size(text))
        if fits:
            self._entries.add(entry.id)
            self._dated.add(day)
        return fits

    def add_entries(self, entries: Sequence[tuple[Section, EntryVersion]], leaving: int) -> None:
        """Up to the first that does not fit. A very long one does not stop those after it."""
        self.length_left -= leaving
        for section, entry in entries:
            if entry.id in self._entries or self.add_entry(section, entry) or entry.pinned:
                continue
            if self._size(entry.text) < self._long:
                break
        self.length_left += leaving

    def applied_to(self, shown: ShownMemory) -> ShownMemory:
        def kept(entries: Sequence[EntryVersion | str]) -> tuple[EntryVersion, ...]:
            versions = (one for one in entries if isinstance(one, EntryVersion))
            return tuple(one for one in versions if one.id in self._entries)

        before = shown.section
        blocks = before.blocks if before.memory in self._seeds else ()
        after = before._replace(
            blocks=blocks, entries=kept(before.entries), matches=kept(before.matches)
        )
        if after.versions() != before.versions():  # Its count would be wrong.
            after = after._replace(notice=None)
        return shown.narrowed(after)._replace(hidden=before.memory not in self._costs)


def _by_priority(memories: Sequence[ShownMemory]) -> list[tuple[Section, EntryVersion]]:
    """Each memory's most wanted entry, then each one's next, and so on."""
    in_turn = zip_longest(*(list(_wanted_first(shown)) for shown in memories))
    return list(filter(None, chain.from_iterable(in_turn)))


def _wanted_first(shown: ShownMemory) -> Iterator[tuple[Section, EntryVersion]]:
    """As they were chosen or found, where that is known. Otherwise the newest first."""
    section, event = shown.section, shown.event
    entries = {entry.id: entry for entry in reversed(section.versions())}
    if isinstance(event, MemoryRead):
        order = [*(event.chosen or ()), *(hit.id for hit in event.hits or ()), *entries]
        yield from ((section, entries[id]) for id in dict.fromkeys(order) if id in entries)


def _at_worst(prompt: Prompt, cap: Cap) -> str:
    """A text at least as large as any that `_difference` can give."""
    nothing = [
        shown.narrowed(Section(shown.section.memory, 0))._replace(hidden=True)
        for shown in prompt.memories
    ]
    worst = _difference(prompt, Prompt("", "", nothing))
    longest = [max([*worst.seeds, *worst.unlisted], key=cap.size, default="")]
    seeds, unlisted = longest * len(worst.seeds), longest * len(worst.unlisted)
    return str(worst._replace(seeds=seeds, unlisted=unlisted))


def _difference(before: Prompt, after: Prompt) -> _LeftOut:
    seeds, unlisted, entries, pinned = list[str](), list[str](), 0, 0
    for old, new in zip(before.memories, after.memories, strict=True):
        name, had, has = escape_marks(old.section.memory), old.section, new.section
        if had.blocks and not has.blocks:
            seeds.append(name)
        if isinstance(new.event, MemoryRead) and had.versions() != has.versions():
            entries += new.event.omitted
            pinned += sum(e.pinned for e in had.versions()) - sum(e.pinned for e in has.versions())
        if new.hidden and not (old.hidden or had.blocks or had.versions()):
            unlisted.append(name)
    instructions = bool(before.instructions) and not after.instructions
    return _LeftOut(instructions, seeds, entries, pinned, unlisted)


def _with_notice(protocol: str, left_out: str, agent: Agent) -> str:
    advice = " Use `recall` to find what you need." if "recall" in agent.tools else ""
    return f"{protocol}Left out for length: {left_out}.{advice}\n"
