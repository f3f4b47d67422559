"""How traces and sessions keep a prompt: as references to texts and entries, with no copy."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, convert, to_builtins

from spacekit.core.text import count, digest
from spacekit.core.times import DAY
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.runtime.entries.pins import pinned_entries
from spacekit.runtime.prompt.budget import oldest_first, within_budget
from spacekit.runtime.prompt.parts import FRESH, Prompt, ShownMemory, read_event
from spacekit.runtime.prompt.rendering import FORMAT, Section, SeedBlock, render
from spacekit.runtime.request import Request
from spacekit.runtime.tracing.events import (
    EntryRefs,
    Id,
    MemoryRead,
    PromptRefs,
    SectionRefs,
    definition_of,
)
from spacekit.store import entries, merges, traces
from spacekit.store.database import Transaction
from spacekit.store.entries import Version
from spacekit.store.overlays import Overlay
from spacekit.store.traces import EventRow

_GAP = "[erased or pruned]\n"


class _KeptMemory(Struct):
    address: str
    """The digest of the address of the overlay that was read."""
    fields: MemoryRead
    refs: SectionRefs


class PromptOrigin(Struct):
    """Which files a prompt is from."""

    commit: str | None
    bundle: str | None
    agent_digest: str

    @classmethod
    def of(cls, request: Request) -> "PromptOrigin":
        return cls(request.origin.commit, request.origin.bundle, request.agent.digest)


class SessionSnapshot(Struct):
    """A session's first prompt, or its first after a pause."""

    instructions: Id
    names: list[str]
    """Every memory that it had."""
    kept: list[_KeptMemory]
    """The memories that the session's later runs show again."""
    source: PromptOrigin | None = None
    """Under schema 2 it had none. Such a session takes the current files at its next run."""


class PromptSnapshot:
    """A prompt as references. `texts` holds what those refer to, by digest."""

    def __init__(self, prompt: Prompt) -> None:
        self.texts: dict[str, str] = {}
        instructions, protocol = self._keep(prompt.instructions), self._keep(prompt.protocol)
        self.start = PromptRefs(FORMAT, instructions, protocol)
        self.memories = [
            (shown.event, None if shown.hidden else self._refs(shown.section))
            for shown in prompt.memories
        ]

    def for_session(self, bound: Mapping[str, Binding], source: PromptOrigin) -> str:
        kept = [
            _KeptMemory(bound[event.memory].addresses[0].digest(), event, refs)
            for event, refs in self.memories
            if isinstance(event, MemoryRead) and refs and refs.rank != FRESH
        ]
        names = [event.memory for event, _ in self.memories]
        snapshot = SessionSnapshot(self.start.instructions, names, kept, source)
        return json.dumps(to_builtins(snapshot))

    def _keep(self, text: str) -> str:
        self.texts[key := digest(text)] = text
        return key

    def _refs(self, section: Section) -> SectionRefs:
        blocks = [(self._keep(block.text), block.tag, block.attributes) for block in section.blocks]
        versions = {entry.id: entry.version for entry in section.versions() if entry.version > 1}
        about = section.rank, section.description, blocks, versions, section.shared, section.notice
        return SectionRefs(*about, len(section.matches))


def versions_in_events(events: Iterable[EventRow]) -> Iterator[Version]:
    """The versions of entries that a replay of these events shows."""
    for row in events:
        refs = _refs_of(row)
        if isinstance(refs, EntryRefs):
            yield json.loads(row.data)["entry"], refs.version
        elif isinstance(refs, SectionRefs):
            yield from _versions(json.loads(row.data).get("entries", ()), refs)


def versions_in_session(stored: str) -> Iterator[Version]:
    for kept in convert(json.loads(stored), SessionSnapshot).kept:
        yield from _versions(kept.fields.entries, kept.refs)


def _refs_of(row: EventRow) -> object:
    return convert(json.loads(row.refs), definition_of(row.type).refs) if row.refs else None


def _versions(ids: Iterable[str], refs: SectionRefs) -> list[Version]:
    return [(id, refs.versions.get(id, 1)) for id in ids]


class SnapshotReader:
    """Follows the references of a `PromptSnapshot`. What is gone is marked as a gap."""

    def __init__(self, tx: Transaction, instance: str, now: int) -> None:
        self._tx, self._instance, self._now = tx, instance, now
        self.lacks_text = self.lacks_entry = False

    def replay(self, events: Sequence[EventRow]) -> str | None:
        """The prompt of the run that has these events, or None if it built none."""
        start, sections = None, []
        for row in events:
            refs = _refs_of(row)
            if isinstance(refs, PromptRefs):
                start = refs
            elif isinstance(refs, SectionRefs):
                data = json.loads(row.data)
                ids = data["entries"] if row.type == MemoryRead.type else ()
                sections.append(self._section(data["memory"], ids, refs))
        if start is None:
            return None
        instructions, protocol = self._texts([start.instructions, start.protocol])
        return render(instructions, protocol, sections, start.format)

    def _texts(self, digests: list[str]) -> list[str]:
        found = traces.load_texts(self._tx, self._instance, digests)
        self.lacks_text |= not found.keys() >= set(digests)
        return [found.get(key, _GAP) for key in digests]

    def _section(self, memory: str, ids: Iterable[str], refs: SectionRefs) -> Section:
        wanted = _versions(ids, refs)
        rows = entries.versions(self._tx, wanted, self._now)
        self.lacks_entry |= not rows.keys() >= set(wanted)
        shown = tuple(version_of(rows[one]) if one in rows else one[0] for one in wanted)
        bodies = self._texts([key for key, _, _ in refs.blocks])
        blocks = tuple(
            SeedBlock(body, *one[1:]) for body, one in zip(bodies, refs.blocks, strict=True)
        )
        cut = len(shown) - refs.matches
        head = memory, refs.rank, refs.description, blocks
        return Section(*head, shown[:cut], refs.shared, refs.notice, shown[cut:])


class SessionStart(SnapshotReader):
    """What a session began with. Its entries are as they now are, and new pins join them."""

    def __init__(self, tx: Transaction, instance: str, stored: str, now: int) -> None:
        super().__init__(tx, instance, now)
        snapshot = convert(json.loads(stored), SessionSnapshot)
        self._names, self.source = set(snapshot.names), snapshot.source
        self._kept = {kept.address: kept for kept in snapshot.kept}
        [self.instructions] = self._texts([snapshot.instructions])

    def had(self, memory: Memory) -> bool:
        return not self._names.isdisjoint(memory.names)

    def shown_again(
        self, binding: Binding, overlays: Sequence[Overlay], budget: int
    ) -> ShownMemory | None:
        """None if the memory now leads to another overlay, as with a notebook or a new scope."""
        digests = (address.digest() for address in binding.addresses)
        if not (kept := next(filter(None, map(self._kept.get, digests)), None)):
            return None
        first = kept.fields
        section = self._section(binding.memory.name, first.entries, kept.refs)
        began_with = [one if isinstance(one, str) else one.id for one in section.entries]
        as_now = self._as_now(began_with, overlays)
        standing = {one.id: one for one in [*as_now.values(), *pinned_entries(self._tx, overlays)]}
        was = {one.id: one for one in section.versions()}
        # A repeat moves no entry, so that the prompt stays as it is.
        same = {id: was[id] for id, now in standing.items() if _reads_the_same(was.get(id), now)}
        changed = [one for id, one in standing.items() if id not in same]
        shown = wanted = [*changed, *reversed(oldest_first(same.values()))]
        if changed:
            shown = within_budget(wanted, budget, [one for one in wanted if one.pinned])
        notices = [section.notice] if section.notice else []
        if gone := len(began_with) - len(as_now):
            notices.append(f"{count(gone, 'entry', 'entries')} removed during this session.")
        if unfit := len(wanted) - len(shown):
            notices.append(f"{count(unfit, 'entry', 'entries')} left out to make room.")
        notice = " ".join(notices) or None
        section = section._replace(entries=tuple(oldest_first(shown)), notice=notice, matches=())
        omitted = first.omitted + kept.refs.matches + unfit
        event = read_event(section, first.load, first.digest, omitted)
        event.removed = gone
        if first.chosen is not None:
            ids = set(event.entries)
            event.chosen = {id: reason for id, reason in first.chosen.items() if id in ids}
        return ShownMemory(section, event, 0 if first.load == "on-demand" else event.omitted)

    def _as_now(self, ids: Sequence[str], overlays: Sequence[Overlay]) -> dict[str, EntryVersion]:
        """Each that is still live, or else the live entry that it was merged into."""
        rows = entries.current(self._tx, ids)
        if gone := [id for id in ids if id not in rows]:
            rows |= merges.went_into(self._tx, gone)
        by_id = {overlay.id: overlay for overlay in overlays}
        return {
            id: version_of(row)
            for id, row in rows.items()
            if row.overlay in by_id and by_id[row.overlay].shows(row)
        }


def _reads_the_same(was: EntryVersion | None, now: EntryVersion) -> bool:
    """Whether a prompt shows both alike, apart from their dates."""
    if not was:
        return False
    same_end = (now.expires or 0) // DAY == (was.expires or 0) // DAY
    return same_end and (now.text, now.key, now.pinned) == (was.text, was.key, was.pinned)
