"""Which entries are compacted together: those of one overlay, one writer and one context."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from spacekit.runtime.admin.compaction.steps import same_wording
from spacekit.runtime.instance import Instance
from spacekit.runtime.renames import Renames
from spacekit.store import deleting, entries, overlays
from spacekit.store.listing import Selection
from spacekit.store.rows import Address, Row


class Group(NamedTuple):
    addresses: dict[int, Address]
    """The overlay under each name that it has had, by id."""
    writers: tuple[str, ...]
    rows: list[Row]
    """Oldest first."""


class Grouper:
    def __init__(
        self, instance: Instance, renames: Renames, wanted: Selection, ignore: Collection[str]
    ) -> None:
        self._instance, self._wanted, self._ignore = instance, wanted, ignore
        self._renames = renames
        self.dividing_keys: set[str] = set()
        """The context keys that split one writer's entries in one overlay into groups."""
        self.keys_dividing_copies: set[str] = set()

    def groups(self) -> Iterator[Group]:
        """Each overlay is read in a transaction of its own, which ends before its groups come."""
        with self._instance.database.read() as tx:
            holding = deleting.overlays_holding(tx, self._wanted)
        for names in sorted({tuple(self._renames.addresses(one)) for one in holding}):
            with self._instance.database.read() as tx:
                found = overlays.find_counted(tx, names, self._instance.now())
                rows = list(entries.newest(tx, found))[::-1]
            by_writer = defaultdict[tuple[str, ...], list[Row]](list)
            for row in rows:
                if self._wanted.context.items() <= json.loads(row.context).items():
                    by_writer[self._renames.writers(row.agent)].append(row)
            addresses = {overlay.id: overlay.address for overlay in found}
            for writers, own in by_writer.items():
                yield from (Group(addresses, writers, some) for some in self._by_context(own))

    def _by_context(self, rows: list[Row]) -> Iterator[list[Row]]:
        by_context = defaultdict[frozenset[tuple[str, str]], list[Row]](list)
        for row in rows:
            by_context[self._context(row)].append(row)
        self.dividing_keys |= _differing_keys(by_context)
        for copies in same_wording(rows) if len(by_context) > 1 else ():
            self.keys_dividing_copies |= _differing_keys(map(self._context, copies))
        yield from by_context.values()

    def _context(self, row: Row) -> frozenset[tuple[str, str]]:
        """The session is one of its keys: that may be all that tells two people apart."""
        pairs = json.loads(row.context).items()
        return frozenset(pair for pair in pairs if pair[0] not in self._ignore)


def _differing_keys(contexts: Iterable[frozenset[tuple[str, str]]]) -> set[str]:
    first, *others = contexts
    return {key for other in others for key, _ in first ^ other}
