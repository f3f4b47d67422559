"""From the start of an entry's id, as a prompt shows it, to the whole id."""

from collections.abc import Collection
from typing import TypeVar

from spacekit.errors import RefusedError
from spacekit.runtime.ids import SHORT_ID, is_id
from spacekit.runtime.instance import Instance
from spacekit.runtime.times import to_datetime
from spacekit.store import entries, overlays
from spacekit.store.rows import Address

T = TypeVar("T")


def whole_id(instance: Instance, id: T, within: Collection[Address] | None = None) -> T | str:
    """Among the entries of these overlays, or else of the instance. Any other value stays as it is.

    Entries that are only in history count too, so that a start never passes on to another entry.
    """
    if not (isinstance(id, str) and len(id) == SHORT_ID and is_id(id)):
        return id
    with instance.database.read() as tx:
        found = [
            its_id
            for its_id, its_overlay in entries.ids_that_start(tx, id).items()
            if (overlay := overlays.by_id(tx, its_overlay))
            and overlay.address.instance == instance.name
            and (within is None or overlay.address in within)
        ]
        if len(found) < 2 or id in found:
            return found[0] if len(found) == 1 else id
        live = entries.current(tx, found, instance.now()).values()
    choices = ", ".join(f"{row.id} of {to_datetime(row.stated).date()}" for row in live)
    raise RefusedError(
        f"More than one entry has had an id that starts with {id}.",
        f"Give the whole id. Those that are still there: {choices or 'none'}.",
    )
