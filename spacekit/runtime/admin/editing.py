"""A person's changes to one entry: edit and forget."""

from spacekit.errors import NotFoundError, RefusedError
from spacekit.runtime.entries.changes import checked_text
from spacekit.runtime.entries.duplicates import live_duplicate, slot_of
from spacekit.runtime.entries.entry import Entry, entry_of
from spacekit.runtime.ids import is_id
from spacekit.runtime.tracing.audit import Action
from spacekit.runtime.tracing.events import EntryRefs, MemoryEdited, MemoryForgotten
from spacekit.store import entries, overlays
from spacekit.store.rows import Address, Row


def edit(act: Action, id: str, text: str, expected_run: str | None) -> Entry:
    """The entry keeps its writer's context, so that erasing that context still finds it."""
    text, now = checked_text(text), act.ledger.now
    old, address = _hold(act, id)
    expires = old.expires
    if expires and not address.notebook:  # Its retention starts again. A notebook's does not.
        expires += now - old.written
    slot = slot_of(old.overlay, old.agent, old.key, text)
    row = old._replace(
        text=text, slot=slot, written=now, expires=expires, run=act.id, actor=act.actor
    )
    if other := live_duplicate(act.ledger, act.renames, row, address):
        raise RefusedError(
            f"Entry {other.id} already has that text.", f"Forget entry {id} instead."
        )
    if expected_run not in (None, old.run):
        message = "The entry was changed while you were editing it, so nothing was saved."
        raise RefusedError(message, "Copy your text, and edit the new version.")
    row = act.ledger.append(row, old, "edited")
    act.recorder.add(
        MemoryEdited(address.memory, id, text=text, key=row.key), EntryRefs(row.version)
    )
    return entry_of(row, address)


def forget(act: Action, id: str) -> Entry:
    row, address = _hold(act, id)
    act.ledger.remove(row, act.id, "forgotten")
    act.recorder.add(MemoryForgotten(address.memory, id))
    return entry_of(row, address)


def _hold(act: Action, id: str) -> tuple[Row, Address]:
    """A live entry of this instance, read again once no one else can change its overlay."""
    seen = entries.current(act.tx, [id]).get(id) if is_id(id) else None
    overlay = overlays.by_id(act.tx, seen.overlay) if seen else None
    if overlay and overlay.address.instance == act.instance:
        act.ledger.hold(act.renames.addresses(overlay.address))
        row = entries.current(act.tx, [id]).get(id)
        if row and row.live(act.ledger.now):
            return row, overlay.address
    raise NotFoundError(
        f"The instance '{act.instance}' has no live entry with that id.",
        "`spacekit store list` shows the ids.",
    )
