"""Whether an earlier version of an entry can return."""

from collections import Counter

from spacekit import limits
from spacekit.runtime.entries.duplicates import same_entries, slots_of
from spacekit.runtime.entries.pins import pinned_characters, pinned_in
from spacekit.runtime.renames import Renames
from spacekit.store import overlays
from spacekit.store.database import batches
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Address, Row


class Room:
    """Some overlays as an undo would leave them, before anything is written.

    It lets a row return only where `remember` would add it.
    """

    def __init__(self, ledger: Ledger, renames: Renames, ids: set[int], lock: bool) -> None:
        self._ledger, self._renames = ledger, renames
        found = (overlays.by_id(ledger.tx, id) for id in ids)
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
            return f"it was remembered again as entry {other.id}; if that goes, undo again"
        memory = self._renames.memory(self._addresses[row.overlay].memory)
        if memory and row.live(now):
            # An overlay that is already past a lowered limit may get back what this undo took out.
            before = sum(one.live for one in group)
            after = before + sum(self._live_change[one.id] for one in group)
            if after >= max(memory.max_entries, before):
                return f"max_entries is {memory.max_entries:,}, so make room and undo again"
        if row.pinned and row.live(now):
            before = pinned_in(self._ledger.tx, group)
            after = before + sum(self._pinned_change[one.id] for one in group)
            after += pinned_characters([row])
            if after > max(limits.PINNED_CHARACTERS, before):
                return "the overlay has no room for its pin, so unpin another and undo again"
        return None
