"""A person's changes to single entries: edit and forget."""

from collections.abc import Iterable

from spacekit.core import limits
from spacekit.core.errors import ConflictError, NotFoundError, RefusedError
from spacekit.core.ids import is_id
from spacekit.definitions.memory import Memory
from spacekit.runtime.bindings import Renames
from spacekit.runtime.entries.changes import Fact, check_personal_data, checked_pin, checked_text
from spacekit.runtime.entries.duplicates import live_duplicate, slot_of
from spacekit.runtime.entries.entry import Entry, entry_of, whole_id
from spacekit.runtime.entries.expiry import Retention, days_kept
from spacekit.runtime.entries.pins import check_pin_limit
from spacekit.runtime.input_checks import checked_items
from spacekit.runtime.instance import Instance
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import EntryRefs, MemoryEdited, MemoryForgotten
from spacekit.store import entries, notebooks, overlays
from spacekit.store.database import Transaction, batches
from spacekit.store.rows import Address, Row


def edit(
    instance: Instance,
    id: str,
    text: str | None,
    pin: bool | None,
    actor: str | None,
    expected_run: str | None,
) -> Entry:
    """An edit is no new fact: the entry keeps its date, its place and its writer's context."""
    if text is None and pin is None:
        raise RefusedError("An edit needs a new text or a pin.", "Pass TEXT, --pin or --unpin.")
    text, pin = None if text is None else checked_text(text), checked_pin(pin)
    id, renames = whole_id(instance, id), Renames(instance.catalog)
    with instance.database.read() as tx:
        seen, address = _live_entry(tx, instance, id)
    addresses, writers = renames.addresses(address), renames.writers(seen.agent)
    if text and (memory := renames.memory(address.memory)):
        check_personal_data(memory, Fact(text))
    rules = renames.valid_memory(address.memory)
    with action(instance, actor) as act:
        held = act.ledger.hold(addresses)
        old, _ = _live_entry(act.tx, instance, id)  # Again, now that no one else can change it.
        changed = old._replace(
            text=text or old.text, pinned=old.pinned if pin is None else int(pin)
        )
        if changed == old:
            return entry_of(old, address)
        new = _as_written_by(act, changed, address, rules)
        if text and (other := live_duplicate(act.ledger, held, writers, new)):
            message = f"Entry {other.id} already has that text."
            raise RefusedError(message, f"Forget entry {id} instead.")
        require_unchanged(old, expected_run)
        check_pin_limit(act.tx, held, new, [old])
        row = act.ledger.append(new, old, "edited", old.position)
        event = MemoryEdited(address.memory, id, text=row.text, key=row.key)
        act.recorder.add(event, EntryRefs(row.version))
    return entry_of(row, address)


def require_unchanged(row: Row, expected_run: str | None) -> None:
    """`expected_run` is the entry's `run` as its editor saw it."""
    if expected_run not in (None, row.run):
        message = "The entry was changed while you were editing it, so nothing was saved."
        raise ConflictError(message, "Copy your text, and edit the new version.")


def _as_written_by(act: Action, row: Row, address: Address, memory: Memory | None) -> Row:
    """Its retention starts again."""
    notebook = notebooks.get(act.tx, address.instance, address.notebook)
    retention = Retention(  # Without the memory's file, the entry's own times stand in for it.
        memory.retention_days if memory else days_kept(row), notebook.expires if notebook else None
    )
    now = act.ledger.now
    expires = retention.end(now, retention.own_days(None, [row]))
    slot = slot_of(row.overlay, row.agent, row.key, row.text)
    return row._replace(
        slot=slot, written=now, expires=expires, run=act.id, actor=act.actor, approval=None
    )


def forget(instance: Instance, ids: Iterable[str], actor: str | None, dry_run: bool) -> list[Entry]:
    """All of them or none, in one action."""
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise RefusedError("forget_many takes a list.", "For one entry, call forget.")
    given = [whole_id(instance, id) for id in checked_items("ids", ids, limits.MAX_ENTRIES)]
    with instance.database.read() as tx:
        found = _live_entries(tx, instance, given)
    if not dry_run:
        with action(instance, actor) as act:
            for some in batches(sorted({address for _, address in found}, key=Address.digest)):
                act.ledger.hold(some)
            found = _live_entries(act.tx, instance, given)  # Again, now that they are locked.
            for row, address in found:
                act.ledger.remove(row, act.id, "forgotten")
                act.recorder.add(MemoryForgotten(address.memory, row.id))
    return [entry_of(row, address) for row, address in found]


def _live_entries(tx: Transaction, instance: Instance, ids: list[str]) -> list[tuple[Row, Address]]:
    found = {}
    for number, id in enumerate(ids, 1):
        try:
            found[id] = _live_entry(tx, instance, id)
        except NotFoundError as error:
            if len(ids) == 1:
                raise
            which = f"Nothing was forgotten, because of id {number} of {len(ids)}."
            raise NotFoundError(f"{which} {error.message}", error.help) from None
    return list(found.values())


def _live_entry(tx: Transaction, instance: Instance, id: str) -> tuple[Row, Address]:
    row = entries.current(tx, [id]).get(id) if is_id(id) else None
    overlay = overlays.by_id(tx, row.overlay) if row else None
    if row and overlay and overlay.address.instance == instance.name and row.live(instance.now()):
        return row, overlay.address
    raise NotFoundError(
        f"The instance '{instance.name}' has no live entry with that id.",
        "`spacekit store list` shows the ids.",
    )
