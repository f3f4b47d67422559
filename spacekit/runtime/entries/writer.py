"""The one path of a write: when it adds, repeats or replaces, what it stores, and its event."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple

from spacekit.errors import RefusedError
from spacekit.runtime.bindings import Binding, live_notebook
from spacekit.runtime.entries import merges
from spacekit.runtime.entries.changes import Fact, Removal
from spacekit.runtime.entries.duplicates import same_entries, slot_of
from spacekit.runtime.entries.entry import Entry, EntryVersion, entry_of, version_of
from spacekit.runtime.entries.pins import check_room_to_pin
from spacekit.runtime.entries.warnings import RunWarning, write_warnings
from spacekit.runtime.ids import is_id, new_id
from spacekit.runtime.request import Request
from spacekit.runtime.times import DAY, iso, to_datetime
from spacekit.runtime.tracing.events import (
    EntryRefs,
    MemoryForgotten,
    MemoryMerged,
    MemoryRemembered,
)
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.store import entries, overlays
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Row

Outcome = Literal["added", "duplicate", "replaced"]


@dataclass(frozen=True)
class Remembered:
    """The result of a `remember`. The entry is durable."""

    entry: Entry
    outcome: Outcome
    warnings: tuple[str, ...] = ()


class Applied(NamedTuple):
    """The results of the facts and of the removals among some changes, each in their order."""

    remembered: list[Remembered]
    removed: list[Entry]


class ConflictError(RefusedError):
    """An entry is no longer at the version that the changes were planned for."""


def keyed_from(tx: Transaction, binding: Binding, prefix: str, now: int) -> list[EntryVersion]:
    """The agent's own live entries whose key starts with `prefix`."""
    found = reversed(overlays.find(tx, binding.addresses))
    rows = (row for overlay in found for row in entries.keyed_from(tx, overlay.id, prefix, now))
    return [version_of(row) for row in rows if row.agent in binding.writers]


class Writer:
    """One agent's changes to its overlay, which stays locked for the ledger's transaction."""

    def __init__(
        self,
        ledger: Ledger,
        recorder: Recorder,
        request: Request,
        binding: Binding,
        traced_warnings: Collection[RunWarning] = (),
    ) -> None:
        """A warning is returned with each write that causes it, but traced only with the first."""
        self._ledger, self._recorder = ledger, recorder
        self._request, self._binding = request, binding
        self._traced_warnings = traced_warnings
        self._tx = ledger.tx
        self.warnings: list[RunWarning] = []
        if notebook := binding.notebook:  # It may have gone since the run started.
            live_notebook(self._tx, notebook.instance, notebook.id, ledger.now, lock=True)
        self._overlays = {held.id: held for held in ledger.hold(binding.addresses, create=True)}

    def apply(self, changes: Iterable[Fact | Removal], expected: Mapping[str, int] = {}) -> Applied:
        """Make the changes in order. One that is refused writes nothing, and ends the call.

        `expected` maps ids to versions. Unless each is a live entry here at that version, nothing
        is changed.
        """
        current = entries.current(self._tx, expected) if expected else {}
        for id, version in expected.items():
            if not (row := current.get(id)) or not self._is_here(row) or row.version != version:
                message = f"Entry {id} has been changed or removed since it was read."
                raise ConflictError(message, "Read the entries again, then repeat the change.")
        applied = Applied([], [])
        for change in changes:
            if isinstance(change, Fact):
                applied.remembered.append(self._remember(change))
            else:
                applied.removed.append(self._forget(self._to_remove(change)))
        return applied

    def with_key(self, key: str) -> EntryVersion | None:
        """The agent's own live entry that has this key."""
        return version_of(row) if (row := self._same(key, "")) else None

    def keyed_from(self, prefix: str) -> list[EntryVersion]:
        return keyed_from(self._tx, self._binding, prefix, self._ledger.now)

    def clear(self) -> int:
        """Forget every live entry, whoever wrote it. Only a person may ask for this."""
        rows = list(entries.newest(self._tx, list(self._overlays.values())))
        for row in rows:
            self._forget(row)
        return len(rows)

    def _remember(self, fact: Fact) -> Remembered:
        replaced, repeated = self._to_replace(fact)
        row = self._new_row(fact, replaced, repeated)
        if not replaced:
            self._check_room()
        check_room_to_pin(self._tx, self._overlays.values(), row, replaced + repeated)
        outcome, memory = _outcome(row, replaced), self._binding.memory.name
        for other in repeated:
            self._forget(other)
        for part in replaced[1:]:
            self._ledger.remove(part, row.run, "merged")
            self._recorder.add(MemoryMerged(memory, part.id, row.id))
        how = "merged" if replaced[1:] else "renewed" if outcome == "duplicate" else "replaced"
        position = None
        if fact.stated is not None:
            position = entries.position_for(self._tx, row.overlay, fact.stated)
        row = self._ledger.append(row, replaced[0] if replaced else None, how, position)
        held = self._overlays.values()
        warnings = list(write_warnings(self._request, self._binding, held, fact, row, replaced))
        first_here = [warning for warning in warnings if warning not in self.warnings]
        self.warnings += first_here
        untraced = [one.text for one in first_here if one not in self._traced_warnings]
        event = MemoryRemembered(memory, row.id, outcome, untraced, text=row.text, key=row.key)
        self._recorder.add(event, EntryRefs(row.version))
        entry = entry_of(row, self._overlays[row.overlay].address)
        return Remembered(entry, outcome, tuple(warning.text for warning in warnings))

    def _forget(self, row: Row) -> Entry:
        self._ledger.remove(row, self._recorder.run.id, "forgotten")
        self._recorder.add(MemoryForgotten(self._binding.memory.name, row.id))
        return entry_of(row, self._overlays[row.overlay].address)

    def _to_replace(self, fact: Fact) -> tuple[list[Row], list[Row]]:
        """The entries whose place the fact takes, and any other that it would then repeat."""
        if not fact.replaces:
            return [same] if (same := self._same(fact.key, fact.text)) else [], []
        named = [self._own(id, "leave `replaces` out to add a new entry") for id in fact.replaces]
        other = self._same(fact.key, fact.text) if fact.key or not merges.key_of(named) else None
        if not other or other.id in fact.replaces:
            return named, []
        if fact.key:
            message = f"That key belongs to entry {other.id}, not to entry {named[0].id}."
            raise RefusedError(message, "Pass either `key` or `replaces`.")
        return named, [other]

    def _to_remove(self, removal: Removal) -> Row:
        if removal.id:
            return self._own(removal.id, "pass its `key`")
        if row := self._same(removal.key, ""):
            return row
        message = "None of your entries has that key."
        raise RefusedError(message, "Use a key or an id that your memory shows.")

    def _same(self, key: str | None, text: str) -> Row | None:
        same = same_entries(self._ledger, self._overlays, self._binding.writers, key, text)
        return next(filter(self._is_here, same), None)

    def _own(self, id: str, otherwise: str) -> Row:
        """This writer's live entry with that id. Entries elsewhere are as good as absent."""
        row = entries.current(self._tx, [id]).get(id) if is_id(id) else None
        if not row or not self._is_here(row):
            message = f"There is no entry with that id in '{self._binding.memory.name}'."
            raise RefusedError(message, f"Use an id that your memory shows, or {otherwise}.")
        if row.agent not in self._binding.writers:
            raise RefusedError(
                f"Entry {id} was written by '{row.agent}', who alone may replace or forget it.",
                "Remember your correction as a new entry.",
            )
        return row

    def _is_here(self, row: Row) -> bool:
        return row.overlay in self._overlays and row.live(self._ledger.now)

    def _check_room(self) -> None:
        memory = self._binding.memory
        if sum(overlay.live for overlay in self._overlays.values()) >= memory.max_entries:
            raise RefusedError(
                f"The memory '{memory.name}' is full: max_entries is {memory.max_entries:,}.",
                "Replace an entry by its `key` or with `replaces`, forget one, or have the "
                "author raise max_entries.",
            )

    def _new_row(self, fact: Fact, replaced: list[Row], repeated: list[Row]) -> Row:
        """The ledger gives the row its position and its version."""
        request, run, now = self._request, self._recorder.run, self._ledger.now
        if fact.stated is not None and fact.stated > now:
            raise RefusedError(
                f"`stated` is in the future: it is now {iso(to_datetime(now))}.",
                "Leave it out to mean now. A time without a zone is taken as UTC.",
            )
        if replaced:  # It stays under the names of its time, where a rollback of a rename finds it.
            overlay, id, agent = replaced[0].overlay, replaced[0].id, replaced[0].agent
        else:
            overlay, id, agent = next(iter(self._overlays)), new_id(), request.agent.name
        key = fact.key or merges.key_of(replaced)
        metadata = fact.metadata or merges.metadata_of(replaced)
        was_pinned = any(row.pinned for row in replaced + repeated)
        return Row(
            overlay=overlay,
            position=0,
            id=id,
            version=1,
            slot=slot_of(overlay, agent, key, fact.text),
            agent=agent,
            key=key,
            text=fact.text,
            written=now,
            expires=self._expiry(fact),
            run=run.id,
            agent_digest=request.agent.digest,
            source_commit=request.origin.commit,
            context=request.stored_context,
            actor=run.actor,
            own_key=int(fact.key is not None),
            stated=now if fact.stated is None else fact.stated,
            pinned=int(was_pinned if fact.pin is None else fact.pin),
            metadata=None if metadata == "{}" else metadata,
            own_metadata=int(fact.metadata is not None),
            merged_from=merges.provenance_of(replaced, fact.text),
        )

    def _expiry(self, fact: Fact) -> int | None:
        """The earliest that the fact, its memory or its notebook asks for."""
        periods = fact.retention_days, self._binding.memory.retention_days
        ends = [self._ledger.now + days * DAY for days in periods if days]
        if notebook := self._binding.notebook:
            ends.append(notebook.expires)
        return min(ends, default=None)


def _outcome(new: Row, replaced: list[Row]) -> Outcome:
    if not replaced:
        return "added"
    content = attrgetter("text", "key", "pinned", "metadata")
    return "duplicate" if list(map(content, replaced)) == [content(new)] else "replaced"
