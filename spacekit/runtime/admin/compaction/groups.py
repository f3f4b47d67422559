"""Which entries are compacted together: those of one overlay, one writer and one context."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from spacekit.runtime.admin.compaction.steps import same_wording
from spacekit.runtime.input_checks import SESSION
from spacekit.runtime.instance import Instance
from spacekit.runtime.renames import Renames
from spacekit.store import deleting, entries, overlays
from spacekit.store.listing import Selection
from spacekit.store.rows import Address, Row
from spacekit.text import canonical_json


class Group(NamedTuple):
    addresses: dict[int, Address]
    """The overlay under each name that it has had, by id."""
    writers: tuple[str, ...]
    rows: list[Row]
    """Oldest first."""


class Grouper:
    def __init__(self, instance: Instance, wanted: Selection, ignore: Collection[str]) -> None:
        self._instance, self._wanted, self._ignore = instance, wanted, ignore
        self._renames = Renames(instance.catalog)
        self.dividing_keys: set[str] = set()
        """The context keys that have kept copies of a text in different groups."""

    def groups(self) -> Iterator[Group]:
        """Each overlay is read in a transaction of its own, which ends before its groups come."""
        with self._instance.database.read() as tx:
            holding = deleting.overlays_holding(tx, self._wanted)
        for names in sorted({tuple(self._renames.addresses(one)) for one in holding}):
            with self._instance.database.read() as tx:
                found = overlays.find(tx, names)
                for overlay in found:
                    overlay.count_to(tx, self._instance.now())
                rows = list(entries.newest(tx, found))[::-1]
            by_writer = defaultdict[tuple[str, ...], list[Row]](list)
            for row in rows:
                if self._wanted.context.items() <= json.loads(row.context).items():
                    by_writer[self._renames.writers(row.agent)].append(row)
            addresses = {overlay.id: overlay.address for overlay in found}
            for writers, own in by_writer.items():
                yield from (Group(addresses, writers, some) for some in self._by_caller(own))

    def _by_caller(self, rows: list[Row]) -> Iterator[list[Row]]:
        by_caller = defaultdict[str, list[Row]](list)
        for row in rows:
            by_caller[canonical_json(self._caller(row))].append(row)
        for copies in same_wording(rows) if len(by_caller) > 1 else ():
            first, *others = (self._caller(row).items() for row in copies)
            self.dividing_keys.update(key for other in others for key, _ in first ^ other)
        yield from by_caller.values()

    def _caller(self, row: Row) -> Mapping[str, str]:
        """One context's sessions are one caller's. With no context, they are all that tells."""
        context: dict[str, str] = json.loads(row.context)
        caller = {key: value for key, value in context.items() if key not in self._ignore}
        if context.keys() - {SESSION}:
            caller.pop(SESSION, None)
        return caller
