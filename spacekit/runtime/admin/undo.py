"""Take back all that one run wrote."""

from dataclasses import asdict, dataclass, field
from typing import Any

from spacekit.errors import RefusedError
from spacekit.runtime.entries.duplicates import live_duplicate
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing.audit import Action
from spacekit.runtime.tracing.events import StoreUndone
from spacekit.runtime.tracing.stored_events import entries_changed_by, require_run
from spacekit.store import entries, overlays
from spacekit.store.rows import Ended, Row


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


class _HeldOverlays:
    """Locks the overlays of some rows, and lets a row return only where `remember` would add it."""

    def __init__(self, act: Action, renames: Renames, rows: list[Row]) -> None:
        self._ledger, self._renames = act.ledger, renames
        found = (overlays.by_id(act.tx, id) for id in {row.overlay for row in rows})
        self._addresses = {overlay.id: overlay.address for overlay in found if overlay}
        groups = {id: renames.addresses(address) for id, address in self._addresses.items()}
        addresses = list({address for group in groups.values() for address in group})
        held = act.ledger.hold(addresses) if addresses else []
        self._groups = {id: [one for one in held if one.address in groups[id]] for id in groups}
        self._live_before = {id: self._live(id) for id in groups}

    def _live(self, overlay: int) -> int:
        return sum(one.live for one in self._groups[overlay])

    def obstacle(self, row: Row) -> str | None:
        """Why `row` cannot return."""
        address, writers = self._addresses[row.overlay], self._renames.writers(row.agent)
        if other := live_duplicate(self._ledger, self._groups[row.overlay], writers, row):
            return f"it was remembered again as entry {other.id}"
        if (memory := self._renames.memory(address.memory)) and row.live(self._ledger.now):
            # An overlay that is already past a lowered limit may get back what this undo took out.
            room = max(memory.max_entries, self._live_before[row.overlay])
            if self._live(row.overlay) >= room:
                return f"max_entries is {memory.max_entries:,}, so make room and undo again"
        return None


def undo(act: Action, renames: Renames, run: str) -> Undone:
    tx, result = act.tx, Undone(run)
    target = require_run(tx, act.instance, run or "-")
    ids = entries_changed_by(tx, run)
    if target.actor and not ids:
        message = "Of what people do, only adding, editing and forgetting entries can be undone."
        raise RefusedError(message, "Remember the facts again, or restore a backup.")
    rows = [*entries.current(tx, ids).values(), *(past.row for past in entries.history(tx, ids))]
    held = _HeldOverlays(act, renames, rows)
    current, pasts = entries.current(tx, ids), {id: list[Ended]() for id in ids}
    for past in entries.history(tx, ids):
        pasts[past.row.id].append(past)

    # First clear away all that the run wrote, so that what returns finds its key free.
    returning = {}
    for id in ids:
        if reason := _changed_since(run, current.get(id), pasts[id]):
            result.left[id] = reason
            continue
        if id in current:
            act.ledger.remove(current[id], act.id, "undone")
        if before := [past.row for past in pasts[id] if past.run == run != past.row.run]:
            returning[id] = before[-1]
            continue
        _mark_overwritten_undone(act, run, pasts[id])
        if id in current:
            result.removed.append(id)
    # What takes the place of the run's own version gets the room first.
    for id in sorted(returning, key=lambda id: id not in current):
        if reason := held.obstacle(returning[id]):
            result.left[id] = reason
            if id in current:
                act.ledger.restore(current[id])
        else:
            _mark_overwritten_undone(act, run, pasts[id])
            act.ledger.restore(returning[id])
            result.restored.append(id)
    act.recorder.add(StoreUndone(run, result.removed, result.restored, list(result.left)))
    return result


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
