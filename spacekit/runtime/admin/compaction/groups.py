"""Which entries are compacted together: those of one overlay, one writer and one caller."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from spacekit.definitions.names import SESSION
from spacekit.runtime.admin.compaction.steps import same_wording
from spacekit.runtime.instance import Instance
from spacekit.runtime.renames import Renames
from spacekit.store import deleting, entries, overlays
from spacekit.store.listing import Selection
from spacekit.store.rows import Address, Row

Pairs = frozenset[tuple[str, str]]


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
            holding = deleting.overlays_holding(tx, self._wanted, ["entries"])
        for names in sorted({tuple(self._renames.addresses(one)) for one in holding}):
            with self._instance.database.read() as tx:
                days = self._renames.retention_days(names[0].memory)
                found = overlays.find_counted(tx, names, self._instance.now(), days)
                rows = list(entries.newest(tx, found))[::-1]
            by_writer = defaultdict[tuple[str, ...], list[Row]](list)
            for row in rows:
                if self._wanted.context.items() <= json.loads(row.context).items():
                    by_writer[self._renames.writers(row.agent)].append(row)
            addresses = {overlay.id: overlay.address for overlay in found}
            for writers, own in by_writer.items():
                yield from (Group(addresses, writers, some) for some in self._by_caller(own))

    def by_context(self, rows: list[Row]) -> Iterable[list[Row]]:
        """A group by its sessions too, since only copies are known to be one fact across them."""
        return self._split(rows, self._context)

    def _by_caller(self, rows: list[Row]) -> list[list[Row]]:
        groups = self._split(rows, self._caller)
        for copies in same_wording(rows) if len(groups) > 1 else ():
            self.keys_dividing_copies |= _differing_keys(map(self._caller, copies))
        return groups

    def _split(self, rows: list[Row], pairs_of: Callable[[Row], Pairs]) -> list[list[Row]]:
        groups = defaultdict[Pairs, list[Row]](list)
        for row in rows:
            groups[pairs_of(row)].append(row)
        self.dividing_keys |= _differing_keys(groups)
        return list(groups.values())

    def _context(self, row: Row) -> Pairs:
        pairs = json.loads(row.context).items()
        return frozenset(pair for pair in pairs if pair[0] not in self._ignore)

    def _caller(self, row: Row) -> Pairs:
        """The session counts only where nothing else tells two people apart."""
        context = self._context(row)
        return frozenset(pair for pair in context if pair[0] != SESSION) or context


def _differing_keys(contexts: Iterable[Pairs]) -> set[str]:
    first, *others = contexts
    return {key for other in others for key, _ in first ^ other}
