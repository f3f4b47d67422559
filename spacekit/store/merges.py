"""Follow a chain of merges, in either direction.

A merge lists only its own parts, so that a long chain takes linear space. A part that was a merge
itself is listed with its version, which has the next list. Before such a version is pruned, its
list is passed on to the merges that refer to it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from spacekit.store import context_index, entries, proposals
from spacekit.store.database import Transaction, run_in_batches
from spacekit.store.entries import Version
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import COLUMNS, VERSION_TABLES, MergedPart, Row, parts_in, stored_parts

Merge = tuple[str, Row | ProposalRow]
"""The name of a table, and a version or a proposal in it that has parts."""


def all_parts(tx: Transaction, rows: Iterable[Row]) -> list[MergedPart]:
    """The parts of these versions, their parts, and so on."""
    found: dict[MergedPart, None] = {}
    while new := [one for row in rows for one in parts_in(row.merged_from) if one not in found]:
        found |= dict.fromkeys(new)
        rows = entries.versions(tx, {(one.id, one.version) for one in new if one.version}).values()
    return [*dict.fromkeys(part._replace(version=0) for part in found)]


def still_merged_parts(tx: Transaction, rows: Iterable[Row]) -> set[str]:
    """The ids among `all_parts` that no undo or erasure has brought back since."""
    endings = entries.last_ended(tx, {part.id for part in all_parts(tx, rows)})
    return {id for id, past in endings.items() if past.how == "merged"}


def went_into(tx: Transaction, ids: Collection[str]) -> dict[str, Row]:
    """For each of these that was merged away, the current entry that it is a part of."""
    found, asked, parts = dict[str, Row](), set(ids), list(ids)
    while parts := list(context_index.merged_from(tx, parts) - asked):
        asked.update(parts)
        for row in entries.current(tx, parts).values():
            found |= dict.fromkeys(still_merged_parts(tx, [row]).intersection(ids), row)
    return found


def parts_past_due(tx: Transaction, stored: str, now: int) -> str:
    """A merge's parts as they will be once the versions that are due at `now` have been pruned."""
    going: dict[Version, Row] = {}
    parts = parts_in(stored)
    while wanted := {(one.id, one.version) for one in parts if one.version} - going.keys():
        due = entries.versions(tx, wanted - entries.versions(tx, wanted, now).keys())
        going |= due
        parts = [part for row in due.values() for part in parts_in(row.merged_from)]
    return stored_parts(_parts_without(stored, going))


def made_from(tx: Transaction, merged: Collection[Version]) -> list[Merge]:
    """All that these merges went into, directly or through further merges."""
    successors, found = _Successors(tx), dict[Merge, None]()
    while merged:
        new = [merge for merge in successors.of(merged) if merge not in found]
        found |= dict.fromkeys(new)
        merged = {(row.id, row.version) for _, row in new if isinstance(row, Row)}
    return list(found)


def pass_on_parts(tx: Transaction, versions: Collection[Version]) -> None:
    """Call before pruning these versions."""
    listed = context_index.listed_as_parts(tx, list({id for id, _ in versions}))
    rows = entries.versions(tx, [version for version in versions if version[0] in listed])
    going = {version: row for version, row in rows.items() if row.merged_from}
    changed = set[str]()
    for table, row in _Successors(tx).of(going):
        if isinstance(row, Row) and (row.id, row.version) in going:
            continue
        column = "version" if isinstance(row, Row) else "run"  # The rest of its primary key.
        sql = f"UPDATE {table} SET merged_from = ? WHERE id = ? AND {column} = ?"
        tx.send(
            sql,
            (stored_parts(_parts_without(row.merged_from, going)), row.id, getattr(row, column)),
        )
        changed.add(row.id)
    context_index.refresh(tx, "entries", changed)


def _parts_without(stored: str | None, going: Mapping[Version, Row]) -> Iterator[MergedPart]:
    """A merge's parts, with those of each version that goes in place of the reference to it."""
    parts, opened = parts_in(stored), set[Version]()
    for part in parts:  # The list grows on the way.
        if (version := (part.id, part.version)) not in going:
            yield part
        elif version not in opened:
            opened.add(version)
            parts += parts_in(going[version].merged_from)
            yield part._replace(version=0)


class _Successors:
    """Finds the merges that refer to a version. It reads each entry once."""

    def __init__(self, tx: Transaction) -> None:
        self._tx, self._asked, self._read = tx, set[str](), set[str]()
        self._by_part = defaultdict[Version, list[Merge]](list)

    def of(self, versions: Collection[Version]) -> list[Merge]:
        ids = {id for id, _ in versions} - self._asked
        unread = context_index.merged_from(self._tx, list(ids)) - self._read
        self._asked |= ids
        self._read |= unread
        merges: list[Merge] = [*_merged_versions(self._tx, unread)]
        merges += [("proposals", row) for row in proposals.with_ids(self._tx, unread)]
        for table, row in merges:
            for part in parts_in(row.merged_from):
                self._by_part[part.id, part.version].append((table, row))
        return [*dict.fromkeys(one for version in versions for one in self._by_part[version])]


def _merged_versions(tx: Transaction, ids: Collection[str]) -> Iterator[tuple[str, Row]]:
    for table in VERSION_TABLES:
        sql = f"SELECT {COLUMNS} FROM {table} WHERE merged_from IS NOT NULL AND id IN"
        yield from ((table, Row._make(record)) for record in run_in_batches(tx, sql, ids))
