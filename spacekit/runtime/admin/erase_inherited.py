"""A replacement keeps the entry's key and metadata, which may be an erased writer's words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from spacekit.runtime.entries.duplicates import slot_of
from spacekit.runtime.entries.entry import metadata_in
from spacekit.store import context_index, entries
from spacekit.store.database import Transaction
from spacekit.store.deleting import FoundVersion
from spacekit.store.rows import Row, parts_in
from spacekit.text import canonical_json


def stripped_heirs(tx: Transaction, erased: Sequence[FoundVersion]) -> Iterator[tuple[Row, bool]]:
    """The versions that took something over from the erased ones, without it.

    Each comes with whether it is its entry's current version.
    """
    givers = defaultdict[str, list[FoundVersion]](list)
    for version in erased:
        if version.key or version.own_metadata:
            givers[version.id].append(version)
    ids = givers.keys() | context_index.merged_from(tx, list(givers))
    current, remaining = entries.current(tx, ids), defaultdict[str, list[Row]](list)
    for row in (*(past.row for past in entries.history(tx, ids)), *current.values()):
        remaining[row.id].append(row)
    for id, rows in remaining.items():
        rows.sort(key=lambda row: row.version)
        parts = {part.id for row in rows for part in parts_in(row.merged_from)} - {id}
        from_parts = [one._replace(version=0) for part in parts for one in givers.get(part, ())]
        for row in _stripped(rows, from_parts + givers.get(id, [])):
            yield row, id in current and current[id].version == row.version


def _stripped(rows: list[Row], erased: list[FoundVersion]) -> Iterator[Row]:
    """`rows` are one entry's remaining versions, oldest first."""
    first_erased: dict[str | None, int] = {}
    for one in sorted(erased, key=lambda version: version.version):
        if one.key:
            first_erased.setdefault(one.key, one.version)
    erased_pairs = {pair for one in erased for pair in metadata_in(one.own_metadata).items()}
    for row in rows:
        kept, pairs = row, metadata_in(row.metadata).items()
        if (first := first_erased.get(row.key)) is not None:
            if row.own_key or row.version < first:  # From here on, the key is someone else's too.
                del first_erased[row.key]
            else:
                kept = kept._replace(key=None, slot=slot_of(row.overlay, row.agent, None, row.text))
        if row.own_metadata:
            erased_pairs -= set(pairs)
        elif erased_pairs & pairs:
            rest = dict(pairs - erased_pairs)
            kept = kept._replace(metadata=canonical_json(rest) if rest else None)
        if kept != row:
            yield kept
