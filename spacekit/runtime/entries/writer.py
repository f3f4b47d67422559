"""The one path of a write: when it adds, repeats or replaces, what it stores, and its event."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from spacekit.errors import RefusedError
from spacekit.runtime.bindings import Binding, live_notebook
from spacekit.runtime.entries.changes import Fact, Removal
from spacekit.runtime.entries.duplicates import same_entries, slot_of
from spacekit.runtime.entries.entry import Entry, EntryVersion, entry_of, version_of
from spacekit.runtime.entries.warnings import write_warnings
from spacekit.runtime.ids import is_id, new_id
from spacekit.runtime.request import Request
from spacekit.runtime.times import DAY
from spacekit.runtime.tracing.events import EntryRefs, MemoryForgotten, MemoryRemembered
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
        traced_warnings: Collection[str] = (),
    ) -> None:
        """A warning is returned with each write that causes it, but traced only with the first."""
        self._ledger, self._recorder = ledger, recorder
        self._request, self._binding = request, binding
        self._traced_warnings = traced_warnings
        self._tx = ledger.tx
        self.warnings: list[str] = []
        if notebook := binding.notebook:  # It may have gone since the run started.
            live_notebook(self._tx, notebook.instance, notebook.id, ledger.now, lock=True)
        self._overlays = {held.id: held for held in ledger.hold(binding.addresses, create=True)}

    def apply(self, changes: Iterable[Fact | Removal], expected: Mapping[str, int] = {}) -> Applied:
        """Make the changes in order. After a refusal, the transaction must be rolled back.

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
        old, own_key = self._to_replace(fact), fact.key is not None
        outcome: Outcome = "added"
        if old is None:
            self._check_room()
        else:
            fact = fact._replace(key=fact.key or old.key)
            outcome = "duplicate" if (old.text, old.key) == (fact.text, fact.key) else "replaced"
        how = "renewed" if outcome == "duplicate" else "replaced"
        row = self._ledger.append(self._new_row(fact, old, own_key), old, how)
        held, memory = self._overlays.values(), self._binding.memory.name
        warnings = tuple(write_warnings(self._request, self._binding, held, fact.text))
        first_here = [warning for warning in warnings if warning not in self.warnings]
        self.warnings += first_here
        untraced = [warning for warning in first_here if warning not in self._traced_warnings]
        event = MemoryRemembered(memory, row.id, outcome, untraced, text=row.text, key=row.key)
        self._recorder.add(event, EntryRefs(row.version))
        return Remembered(entry_of(row, self._overlays[row.overlay].address), outcome, warnings)

    def _forget(self, row: Row) -> Entry:
        self._ledger.remove(row, self._recorder.run.id, "forgotten")
        self._recorder.add(MemoryForgotten(self._binding.memory.name, row.id))
        return entry_of(row, self._overlays[row.overlay].address)

    def _to_replace(self, fact: Fact) -> Row | None:
        """The entry whose place the fact takes. One that it would then duplicate is forgotten."""
        if not fact.replaces:
            return self._same(fact.key, fact.text)
        old = self._own(fact.replaces, "leave `replaces` out to add a new entry")
        other = self._same(fact.key, fact.text) if fact.key or not old.key else None
        if other and other.id != old.id:
            if fact.key:
                message = f"That key belongs to entry {other.id}, not to entry {old.id}."
                raise RefusedError(message, "Pass either `key` or `replaces`.")
            self._forget(other)
        return old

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

    def _new_row(self, fact: Fact, old: Row | None, own_key: bool) -> Row:
        """The ledger gives the row its position and its version."""
        request, run, now = self._request, self._recorder.run, self._ledger.now
        if old:  # It stays under the names of its time, where a rollback of a rename finds it.
            overlay, id, agent = old.overlay, old.id, old.agent
        else:
            overlay, id, agent = next(iter(self._overlays)), new_id(), request.agent.name
        days = self._binding.memory.retention_days
        expires = now + days * DAY if days else None
        if notebook := self._binding.notebook:
            expires = min(expires or notebook.expires, notebook.expires)
        return Row(
            overlay=overlay,
            position=0,
            id=id,
            version=1,
            slot=slot_of(overlay, agent, fact.key, fact.text),
            agent=agent,
            key=fact.key,
            text=fact.text,
            written=now,
            expires=expires,
            run=run.id,
            agent_digest=request.agent.digest,
            source_commit=request.origin.commit,
            context=request.stored_context,
            actor=run.actor,
            own_key=int(own_key),
        )
