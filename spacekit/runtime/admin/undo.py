"""Take back all that one run wrote."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from spacekit import limits
from spacekit.errors import RefusedError
from spacekit.runtime.entries.duplicates import same_entries, slots_of
from spacekit.runtime.entries.pins import pinned_characters, pinned_in
from spacekit.runtime.instance import Instance
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import StoreUndone
from spacekit.runtime.tracing.stored_events import entries_changed_by, require_run
from spacekit.store import entries, overlays
from spacekit.store.database import batches
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Address, Ended, Row


@dataclass(frozen=True)
class Undone:
    """What taking back one run did, by entry id."""

    run: str
    removed: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    """The entries that were left alone, each with the reason."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Room:
    """The overlays of some rows as an undo would leave them, before anything is written.

    It lets a row return only where `remember` would add it.
    """

    def __init__(self, ledger: Ledger, renames: Renames, rows: list[Row], lock: bool) -> None:
        self._ledger, self._renames = ledger, renames
        found = (overlays.by_id(ledger.tx, id) for id in {row.overlay for row in rows})
        self._addresses = {overlay.id: overlay.address for overlay in found if overlay}
        groups = {id: renames.addresses(address) for id, address in self._addresses.items()}
        addresses = sorted({one for group in groups.values() for one in group}, key=Address.digest)
        find = ledger.hold if lock else ledger.look_at
        held = {overlay.address: overlay for some in batches(addresses) for overlay in find(some)}
        self._groups = {id: [held[one] for one in groups[id] if one in held] for id in groups}
        self._live_change = Counter[int]()
        self._pinned_change = Counter[int]()
        self._taken_out: set[str] = set()
        self._put_in: dict[int, Row] = {}
        """By slot."""

    def take_out(self, row: Row) -> None:
        self._taken_out.add(row.id)
        self._count(row, -1)

    def put_in(self, row: Row) -> None:
        if row.live(self._ledger.now):
            self._put_in[row.slot] = row
        self._count(row, +1)

    def _count(self, row: Row, sign: int) -> None:
        if row.live(self._ledger.now):
            self._live_change[row.overlay] += sign
            self._pinned_change[row.overlay] += sign * pinned_characters([row])

    def obstacle(self, row: Row) -> str | None:
        """Why `row` cannot return."""
        group, now = self._groups[row.overlay], self._ledger.now
        alike = [one.id for one in group], self._renames.writers(row.agent), row.key, row.text
        same = [one for one in same_entries(self._ledger, *alike) if one.id not in self._taken_out]
        same += filter(None, map(self._put_in.get, slots_of(*alike)))
        if other := next((one for one in same if one.id != row.id and one.live(now)), None):
            return f"it was remembered again as entry {other.id}"
        memory = self._renames.memory(self._addresses[row.overlay].memory)
        if memory and row.live(now):
            # An overlay that is already past a lowered limit may get back what this undo took out.
            before = sum(one.live for one in group)
            after = before + sum(self._live_change[one.id] for one in group)
            if after >= max(memory.max_entries, before):
                return f"max_entries is {memory.max_entries:,}, so make room and undo again"
        if row.pinned and row.live(now):
            before = pinned_in(self._ledger.tx, group)
            after = before + sum(self._pinned_change[one.id] for one in group) + len(row.text)
            if after > max(limits.PINNED_CHARACTERS, before):
                return "the overlay has no room for its pin, so unpin another and undo again"
        return None


class _Plan:
    """What undoing one run comes to. Making the plan writes nothing."""

    def __init__(
        self, ledger: Ledger, renames: Renames, instance: str, run: str, *, lock: bool
    ) -> None:
        tx, self.result = ledger.tx, Undone(run)
        target = require_run(tx, instance, run or "-")
        ids = entries_changed_by(tx, run)
        if target.actor and not ids:
            changes = "adding, editing, forgetting and compacting entries"
            message = f"Of what people do, only {changes} can be undone."
            raise RefusedError(message, "Remember the facts again, or restore a backup.")
        room = _Room(ledger, renames, entries.all_versions(tx, ids), lock)
        self._current = entries.current(tx, ids)  # Again, now that no one else can change them.
        self._pasts = {id: list[Ended]() for id in ids}
        for past in entries.history(tx, ids):
            self._pasts[past.row.id].append(past)
        self._taken_back: dict[str, Row | None] = {}
        """For each entry whose change is taken back, the version that returns, if one does."""
        self._let_return(room, self._clear_away(room))

    def _clear_away(self, room: _Room) -> dict[str, Row]:
        """All that the run wrote goes first, so that what returns finds its key free."""
        run, returning = self.result.run, {}
        for id, pasts in self._pasts.items():
            current = self._current.get(id)
            if reason := _changed_since(run, current, pasts):
                self.result.left[id] = reason
                continue
            if current:
                room.take_out(current)
            if before := [past.row for past in pasts if past.run == run != past.row.run]:
                returning[id] = before[-1]
                continue
            self._taken_back[id] = None
            if current:
                self.result.removed.append(id)
        return returning

    def _let_return(self, room: _Room, returning: dict[str, Row]) -> None:
        # What takes the place of the run's own version gets the room first.
        for id in sorted(returning, key=lambda id: id not in self._current):
            if reason := room.obstacle(returning[id]):
                self.result.left[id] = reason
                if id in self._current:
                    room.put_in(self._current[id])
            else:
                room.put_in(returning[id])
                self._taken_back[id] = returning[id]
                self.result.restored.append(id)

    def carry_out(self, act: Action) -> None:
        result = self.result
        for id, earlier in self._taken_back.items():
            if id in self._current:
                act.ledger.remove(self._current[id], act.id, "undone")
            _mark_overwritten_undone(act, result.run, self._pasts[id])
            if earlier:
                act.ledger.restore(earlier)
        act.recorder.add(
            StoreUndone(result.run, result.removed, result.restored, list(result.left))
        )


def undo(
    instance: Instance, renames: Renames, run: str, actor: str | None, dry_run: bool
) -> Undone:
    if dry_run:
        with instance.database.read() as tx:
            return _Plan(Ledger(tx, instance.now()), renames, instance.name, run, lock=False).result
    with action(instance, actor) as act:
        plan = _Plan(act.ledger, renames, instance.name, run, lock=True)
        plan.carry_out(act)
    return plan.result


def _mark_overwritten_undone(act: Action, run: str, pasts: list[Ended]) -> None:
    """Mark the versions that the run both wrote and ended, or they would pass for the latest."""
    for past in pasts:
        if past.run == run == past.row.run:
            act.ledger.restore(past.row)
            act.ledger.remove(past.row, act.id, "undone")


def _changed_since(run: str, current: Row | None, pasts: list[Ended]) -> str | None:
    """Why the run's change to this entry is no longer the last one."""
    if current and current.run == run:
        return None
    if any(past.row.run == run and past.how == "undone" for past in pasts):
        return "it is already undone"
    if current:
        later = current.written >= max((past.time for past in pasts if past.run == run), default=0)
        known = any(run in (past.run, past.row.run) for past in pasts)
        if not (later and known):
            return "it is already as it was before"
        return f"{current.actor or 'run ' + current.run} wrote it later"
    if not pasts:
        return "it was erased or pruned"
    # An undone version no longer counts: the one below it was current again afterwards.
    last = next((past for past in reversed(pasts) if past.how != "undone"), pasts[-1])
    return None if last.run == run else f"run {last.run} removed it later"
