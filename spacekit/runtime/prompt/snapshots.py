"""How traces and sessions keep a prompt: as references to texts and entries, with no copy."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct, convert, to_builtins

from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.entry import EntryVersion, version_of
from spacekit.runtime.prompt.parts import FRESH, Prompt, ShownMemory, read_event
from spacekit.runtime.prompt.rendering import FORMAT, Block, Section, render
from spacekit.runtime.times import DAY
from spacekit.runtime.tracing.events import (
    EntryRefs,
    Id,
    MemoryRead,
    PromptRefs,
    SectionRefs,
    definition_of,
)
from spacekit.store import entries, overlays, texts
from spacekit.store.database import Transaction
from spacekit.store.entries import Version
from spacekit.store.rows import Row
from spacekit.store.traces import EventRow
from spacekit.text import count, digest

_GAP = "[erased or pruned]\n"


class _KeptMemory(Struct):
    address: str
    """The digest of the address of the overlay that was read."""
    fields: MemoryRead
    refs: SectionRefs


class SessionSnapshot(Struct):
    """A session's first prompt."""

    instructions: Id
    names: list[str]
    """Every memory that it had."""
    kept: list[_KeptMemory]
    """The memories that the session's later runs show again."""


class Snapshot:
    """A prompt as references. `texts` holds what those refer to, by digest."""

    def __init__(self, prompt: Prompt) -> None:
        self.texts: dict[str, str] = {}
        self.start = PromptRefs(
            FORMAT, self._keep(prompt.instructions), self._keep(prompt.protocol)
        )
        self.memories = [
            (shown.event, None if shown.hidden else self._refs(shown.section))
            for shown in prompt.memories
        ]

    def for_session(self, bound: Mapping[str, Binding]) -> str:
        kept = [
            _KeptMemory(bound[event.memory].addresses[0].digest(), event, refs)
            for event, refs in self.memories
            if isinstance(event, MemoryRead) and refs and refs.rank != FRESH
        ]
        names = [event.memory for event, _ in self.memories]
        return json.dumps(to_builtins(SessionSnapshot(self.start.instructions, names, kept)))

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
        refs = convert(json.loads(row.refs), definition_of(row.type).refs) if row.refs else None
        if isinstance(refs, EntryRefs):
            yield json.loads(row.data)["entry"], refs.version
        elif isinstance(refs, SectionRefs):
            yield from _versions(json.loads(row.data).get("entries", ()), refs)


def versions_in_session(stored: str) -> Iterator[Version]:
    for kept in convert(json.loads(stored), SessionSnapshot).kept:
        yield from _versions(kept.fields.entries, kept.refs)


def _versions(ids: Iterable[str], refs: SectionRefs) -> list[Version]:
    return [(id, refs.versions.get(id, 1)) for id in ids]


class SnapshotReader:
    """Follows the references of a `Snapshot`. What is gone is marked as a gap."""

    def __init__(self, tx: Transaction, instance: str, now: int) -> None:
        self._tx, self._instance, self._now = tx, instance, now
        self.lacks_text = self.lacks_entry = False

    def replay(self, events: Sequence[EventRow]) -> str | None:
        """The prompt of the run that has these events, or None if it built none."""
        start, sections = None, []
        for row in events:
            refs = convert(json.loads(row.refs), definition_of(row.type).refs) if row.refs else None
            if isinstance(refs, PromptRefs):
                start = refs
            elif isinstance(refs, SectionRefs):
                data = json.loads(row.data)
                ids = data["entries"] if row.type == MemoryRead.type else ()
                sections.append(self._section(data["memory"], ids, refs))
        if start is None:
            return None
        instructions, protocol = self._texts([start.instructions, start.protocol])
        return render(instructions, protocol, sections)

    def _texts(self, digests: list[str]) -> list[str]:
        found = texts.load(self._tx, self._instance, digests)
        self.lacks_text |= not found.keys() >= set(digests)
        return [found.get(key, _GAP) for key in digests]

    def _section(self, memory: str, ids: Iterable[str], refs: SectionRefs) -> Section:
        wanted = _versions(ids, refs)
        rows = entries.versions(self._tx, wanted, self._now)
        self.lacks_entry |= not rows.keys() >= set(wanted)
        shown = tuple(version_of(rows[one]) if one in rows else one[0] for one in wanted)
        bodies = self._texts([key for key, _, _ in refs.blocks])
        blocks = tuple(Block(body, *one[1:]) for body, one in zip(bodies, refs.blocks, strict=True))
        cut = len(shown) - refs.matches
        head = memory, refs.rank, refs.description, blocks
        return Section(*head, shown[:cut], refs.shared, refs.notice, shown[cut:])


class SessionStart(SnapshotReader):
    """What a session began with, less the entries that have been changed or removed since."""

    def __init__(self, tx: Transaction, instance: str, stored: str, now: int) -> None:
        super().__init__(tx, instance, now)
        snapshot = convert(json.loads(stored), SessionSnapshot)
        self._names = set(snapshot.names)
        self._kept = {kept.address: kept for kept in snapshot.kept}
        [self.instructions] = self._texts([snapshot.instructions])

    def had(self, memory: Memory) -> bool:
        return not self._names.isdisjoint(memory.names)

    def shown_again(self, binding: Binding) -> ShownMemory | None:
        """None if the memory now leads to another overlay, as with a notebook or a new scope."""
        digests = (address.digest() for address in binding.addresses)
        if not (kept := next(filter(None, map(self._kept.get, digests)), None)):
            return None
        first = kept.fields
        section = self._section(binding.memory.name, first.entries, kept.refs)
        hidden = overlays.hidden_until(self._now, binding.memory.retention_days)
        rows = entries.current(self._tx, first.entries).values()
        current = {row.id: row for row in rows if row.written > hidden}
        began_with = (entry for entry in section.entries if isinstance(entry, EntryVersion))
        as_now = (self._as_now(entry, current.get(entry.id)) for entry in began_with)
        standing = tuple(filter(None, as_now))
        notice = section.notice
        if gone := len(section.entries) - len(standing):
            changed = count(gone, "entry", "entries")
            notice = f"{notice or ''} {changed} changed or removed during this session.".strip()
        section = section._replace(entries=standing, notice=notice, matches=())
        event = read_event(section, first.load, first.digest, first.omitted + kept.refs.matches)
        event.removed = gone
        if first.chosen is not None:
            ids = set(event.entries)
            event.chosen = {id: reason for id, reason in first.chosen.items() if id in ids}
        return ShownMemory(section, event, 0 if first.load == "on-demand" else event.omitted)

    def _as_now(self, entry: EntryVersion, current: Row | None) -> EntryVersion | None:
        """An entry that has changed leaves the session, unless it is pinned."""
        if not current or not current.live(self._now):
            return None
        now = version_of(current)
        if now.text != entry.text or now.key not in (entry.key, None):
            return now if now.pinned else None
        # It may have given up its key, or have been said again and so end on another day.
        same_end = (now.expires or 0) // DAY == (entry.expires or 0) // DAY
        return entry if now.key == entry.key and same_end else now
