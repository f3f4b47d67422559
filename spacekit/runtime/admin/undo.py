"""A person's changes to entries: edit, forget and undo."""

from dataclasses import asdict, dataclass, field
from itertools import product
from typing import Any

from spacekit.errors import NotFoundError, RefusedError
from spacekit.runtime.admin.traces import WRITES, hydrate, require_run
from spacekit.runtime.admin.unclaimed import Claims
from spacekit.runtime.entries.entry import Entry, entry_of
from spacekit.runtime.entries.writer import checked_text
from spacekit.runtime.times import is_id
from spacekit.runtime.tracing.audit import Action
from spacekit.store import entries, overlays, traces
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Ended, Row, slot_of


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


def _hold(act: Action, instance: str, id: str) -> tuple[Row, Overlay]:
    """A live entry of this instance, read again once no one else can change it."""
    seen = entries.current(act.tx, [id]).get(id) if is_id(id) else None
    overlay = act.ledger.hold_id(seen.overlay) if seen else None
    if overlay and overlay.address.instance == instance:
        row = entries.current(act.tx, [id]).get(id)
        if row and row.live(act.ledger.now):
            return row, overlay
    raise NotFoundError(
        f"The instance '{instance}' has no live entry with that id.",
        "`spacekit store list` shows the ids.",
    )


def edit(act: Action, instance: str, id: str, text: str) -> Entry:
    """The entry keeps its writer's context, so that erasing that context still finds it."""
    text, now = checked_text(text), act.ledger.now
    old, overlay = _hold(act, instance, id)
    renews = old.expires and not overlay.address.notebook
    row = old._replace(
        text=text,
        slot=slot_of(old.overlay, old.agent, old.key, text),
        written=now,
        expires=now + old.expires - old.written if old.expires and renews else old.expires,
        run=act.id,
        actor=act.actor,
    )
    if twin := entries.rival(act.tx, row, now):
        raise RefusedError(f"Entry {twin.id} already has that text.", f"Forget entry {id} instead.")
    row = act.ledger.append(row, old, "edited")
    fields = {"memory": overlay.address.memory, "entry": id}
    act.recorder.add(
        "memory.edited", fields, {"version": row.version}, {"text": text, "key": row.key}
    )
    return entry_of(row, overlay.address)


def forget(act: Action, instance: str, id: str) -> Entry:
    row, overlay = _hold(act, instance, id)
    act.ledger.remove(row, act.id, "forgotten")
    act.recorder.add("memory.forgotten", {"memory": overlay.address.memory, "entry": id})
    return entry_of(row, overlay.address)


class _Places:
    """Holds the overlays of some rows, and lets a row return only where `remember` would add it."""

    def __init__(self, act: Action, claims: Claims, rows: list[Row]) -> None:
        self._act, self._claims = act, claims
        found = (overlays.by_id(act.tx, id) for id in {row.overlay for row in rows})
        groups = {overlay.id: claims.renamed(overlay.address) for overlay in found if overlay}
        addresses = list({address for group in groups.values() for address in group})
        held = act.ledger.hold(addresses) if addresses else []
        self._groups = {id: [one for one in held if one.address in groups[id]] for id in groups}
        self._live_before = {id: self._live(id) for id in groups}

    def _live(self, overlay: int) -> int:
        return sum(one.live for one in self._groups[overlay])

    def obstacle(self, row: Row) -> str | None:
        """Why `row` cannot return."""
        group, now = self._groups[row.overlay], self._act.ledger.now
        for overlay, writer in product(group, self._claims.writers(row.agent)):
            slot = slot_of(overlay.id, writer, row.key, row.text)
            alias = row._replace(overlay=overlay.id, agent=writer, slot=slot)
            if rival := entries.rival(self._act.tx, alias, now):
                return f"it was remembered again as entry {rival.id}"
        most = self._claims.max_entries(group[0].address)
        # An overlay that is already past a lowered limit may get back what this undo took out.
        full = most and self._live(row.overlay) >= max(most, self._live_before[row.overlay])
        if full and row.live(now):
            return f"max_entries is {most:,}, so make room and undo again"
        return None


def undo(act: Action, instance: str, run: str, claims: Claims) -> Undone:
    tx, result = act.tx, Undone(run)
    target = require_run(tx, instance, run or "-")
    events = hydrate(tx, target, traces.events_of(tx, run))
    if target.actor and not any(event["type"] in WRITES for event in events):
        message = "Of what people do, only adding, editing and forgetting entries can be undone."
        raise RefusedError(message, "Remember the facts again, or restore a backup.")
    ids = list(dict.fromkeys(event["entry"] for event in events if event["type"] in WRITES))
    rows = [*entries.current(tx, ids).values(), *(past.row for past in entries.history(tx, ids))]
    places = _Places(act, claims, rows)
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
        _undo_drafts(act, run, pasts[id])
        if id in current:
            result.removed.append(id)
    # What takes the place of the run's own version has the first claim to the room.
    for id in sorted(returning, key=lambda id: id not in current):
        if reason := places.obstacle(returning[id]):
            result.left[id] = reason
            if id in current:
                act.ledger.restore(current[id])
        else:
            _undo_drafts(act, run, pasts[id])
            act.ledger.restore(returning[id])
            result.restored.append(id)
    fields = {"removed": result.removed, "restored": result.restored, "left": list(result.left)}
    act.recorder.add("store.undone", {"undone": run, **fields})
    return result


def _undo_drafts(act: Action, run: str, pasts: list[Ended]) -> None:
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
