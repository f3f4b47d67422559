"""A replacement keeps the entry's key and metadata, which may be an erased writer's words."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from operator import itemgetter

from spacekit.runtime.entries.duplicates import slot_of
from spacekit.runtime.entries.entry import metadata_in
from spacekit.store import context_index, entries, merges
from spacekit.store.database import Transaction
from spacekit.store.deleting import FoundVersion
from spacekit.store.rows import Row
from spacekit.text import canonical_json


def stripped_heirs(tx: Transaction, erased: Sequence[FoundVersion]) -> Iterator[tuple[Row, bool]]:
    """The versions that took something over from the erased ones, without it.

    Each comes with whether it is its entry's current version.
    """
    givers = defaultdict[str, list[FoundVersion]](list)
    for version in erased:
        if version.key or version.own_metadata:
            givers[version.id].append(version)
    ids = new = set(givers)
    while new := context_index.merged_from(tx, list(new)) - ids:
        ids |= new
    current, remaining = entries.current(tx, ids), defaultdict[str, list[Row]](list)
    for row in (*(past.row for past in entries.history(tx, ids)), *current.values()):
        remaining[row.id].append(row)
    for id, rows in remaining.items():
        rows.sort(key=lambda row: row.version)
        parts = {part.id for part in merges.all_parts(tx, rows)} - {id}
        from_parts = [one._replace(version=0) for part in parts for one in givers.get(part, ())]
        for row in _stripped(rows, from_parts + givers.get(id, [])):
            yield row, id in current and current[id].version == row.version


def _stripped(rows: list[Row], erased: list[FoundVersion]) -> Iterator[Row]:
    """`rows` are one entry's remaining versions, oldest first."""
    keys = _Words((one.version, [one.key] if one.key else []) for one in erased)
    pairs = _Words((one.version, metadata_in(one.own_metadata).items()) for one in erased)
    for row in rows:
        kept, metadata = row, metadata_in(row.metadata)
        if keys.inherited([row.key], row.version, row.own_key):
            kept = kept._replace(key=None, slot=slot_of(row.overlay, row.agent, None, row.text))
        if lost := pairs.inherited(metadata.items(), row.version, row.own_metadata):
            rest = dict(metadata.items() - lost)
            kept = kept._replace(metadata=canonical_json(rest) if rest else None)
        if kept != row:
            yield kept


class _Words:
    """The keys, or the pairs of metadata, that only erased versions of one entry gave."""

    def __init__(self, given: Iterable[tuple[int, Iterable[Hashable]]]) -> None:
        self._first_given: dict[Hashable, int] = {}
        for version, words in sorted(given, key=itemgetter(0), reverse=True):
            self._first_given |= dict.fromkeys(words, version)

    def inherited(self, words: Iterable[Hashable], version: int, is_own: int) -> set[Hashable]:
        """Those of a remaining version's words that it has from them. Ask oldest first."""
        found = self._first_given.keys() & set(words)
        for word in found:
            if is_own or version < self._first_given[word]:
                del self._first_given[word]  # From here on, it is someone else's word too.
        return found & self._first_given.keys()
