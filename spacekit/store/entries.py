"""Read entries and their history."""

import heapq
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from spacekit.core import limits
from spacekit.core.text import canonical_json
from spacekit.store.database import Conditions, Transaction, batches, ids_where, marks
from spacekit.store.overlays import Overlay
from spacekit.store.rows import COLUMNS, HISTORY_FIELDS, VERSION_TABLES, Ended, Row

Version = tuple[str, int]
"""An entry's id and version number: how traces and sessions refer to text without copying it."""
LIVE = "(expires IS NULL OR expires > ?)"
PINNED, KEYED = "pinned = 1", "key IS NOT NULL AND key_is_id = 0"
SELECT_HISTORY = f"SELECT {', '.join(HISTORY_FIELDS)} FROM history e"
DUE_ENTRY = "(e.expires <= ? AND e.retention_days IS NOT NULL)"
COPY_OF_CURRENT = (
    "(e.ended_how = 'renewed' "
    "AND EXISTS (SELECT 1 FROM entries c WHERE c.id = e.id AND c.text = e.text))"
)
"""What a repeat left in history. It does not expire while its entry says the same."""
DUE_HISTORY = (
    f"(e.due <= ? OR ({DUE_ENTRY} AND NOT {COPY_OF_CURRENT}) OR EXISTS ("
    f"SELECT 1 FROM entries c WHERE c.id = e.id AND {DUE_ENTRY.replace('e.', 'c.')}))"
)
_PAGE = 200
_LISTED = "SELECT id, version, key, metadata, length(text) FROM entries"


def stored_pair(key: str, value: object) -> str:
    """One pair as it stands in stored metadata, once that has commas in place of its braces."""
    return f",{canonical_json({key: value})[1:-1]},"


class EntryFilter(NamedTuple):
    """Match entries by their metadata and the time when they were stated, in SQL and in memory."""

    pairs: tuple[tuple[str, ...], ...] = ()
    """For each key, the `stored_pair`s of which the metadata must have one."""
    since: int | None = None
    until: int | None = None
    """Both ends count."""

    def accepts(self, metadata: str | None, stated: int | None) -> bool:
        if self.since is not None and (stated is None or stated < self.since):
            return False
        if self.until is not None and (stated is None or stated > self.until):
            return False
        stored = f",{metadata[1:-1]}," if metadata else ""
        return all(any(pair in stored for pair in choices) for choices in self.pairs)

    def add_to(self, where: Conditions) -> None:
        """`accepts`, for the rows `e` of entries or history."""
        for clause, time in ("e.stated >= ?", self.since), ("e.stated <= ?", self.until):
            if time is not None:
                where.add(clause, time)
        has_pair = "instr(',' || substr(e.metadata, 2, length(e.metadata) - 2) || ',', ?) > 0"
        for choices in self.pairs:
            where.add(f"({' OR '.join([has_pair] * len(choices))})", *choices)


NO_FILTER = EntryFilter()


# A row is due once its time to be deleted has come. From then on nobody is shown it. These are
# conditions on a row `e`, and each takes the present time wherever it has a `?`.
NOT_DUE = "(due IS NULL OR due > ?)"


def newest(tx: Transaction, overlays: Sequence[Overlay], only: str = "TRUE") -> Iterator[Row]:
    """The entries that were live when the overlays were counted, newest first, fetched lazily.

    `only` may be `PINNED`, which has an index, or `KEYED`, whose index would slow every such write.
    """
    streams = [_newest(tx, overlay, only) for overlay in overlays]
    if len(streams) == 1:
        return streams[0]
    return heapq.merge(*streams, key=lambda row: row.position, reverse=True)


def _newest(tx: Transaction, overlay: Overlay, only: str) -> Iterator[Row]:
    left, before = overlay.live, (overlay.position + 1, "")
    while left > 0:  # Asking for no more than is live spares a scan of the expired rest.
        records = tx.run(
            f"SELECT {COLUMNS} FROM entries WHERE overlay = ? AND (position, id) < (?, ?) "
            f"AND {only} AND {LIVE} AND written > ? ORDER BY position DESC, id DESC LIMIT ?",
            (overlay.id, *before, overlay.counted_at, overlay.hidden_until, min(left, _PAGE)),
        )
        yield from map(Row._make, records)
        if len(records) < _PAGE:
            return
        left, before = left - len(records), records[-1][1:3]


def position_for(tx: Transaction, overlay: int, stated: int) -> int:
    """The place for an entry that was stated then: after all others of that very moment."""
    last = tx.run(
        "SELECT position FROM entries WHERE overlay = ? AND position >= ? AND position < ? "
        "AND stated = ? ORDER BY position DESC LIMIT 1",
        (overlay, stated, stated + limits.MAX_ENTRIES, stated),
    )
    return int(last[0][0]) + 1 if last else stated


class KeyedWrite(NamedTuple):
    key: str
    text: str
    stated: int
    metadata: str | None


def keyed_writes(
    tx: Transaction, overlays: Sequence[int], writers: Sequence[str]
) -> list[KeyedWrite]:
    """Each version that has a key, current or past, unless it was undone."""
    where = Conditions("key IS NOT NULL")
    where.among("overlay", overlays)
    where.among("agent", writers)
    select = f"SELECT {', '.join(KeyedWrite._fields)} FROM"
    past = f"{select} history WHERE {where} AND ended_how <> 'undone'"
    sql = f"{select} entries WHERE {where} UNION ALL {past}"
    return [*map(KeyedWrite._make, tx.run(sql, where.values * 2))]


def in_slots(tx: Transaction, slots: Sequence[int]) -> list[Row]:
    """The current entries, expired ones too, that have one of these slots."""
    sql = f"SELECT {COLUMNS} FROM entries WHERE slot IN ({marks(slots)})"
    return [Row._make(record) for record in tx.run(sql, slots)]


def not_due(table: str, now: int | None) -> Conditions:
    """Keeps to the rows `e` of a table that may be shown at `now`. With None, to all rows."""
    if now is None:
        return Conditions("TRUE")
    due = {"entries": DUE_ENTRY, "history": DUE_HISTORY}.get(table, "e.due <= ?")
    return Conditions(f"({due}) IS NOT TRUE", *[now] * due.count("?"))


def current(tx: Transaction, ids: Collection[str], now: int | None = None) -> dict[str, Row]:
    """The current version of each entry that has one, expired or not.

    Here and below, give `now` for what is shown to anybody: it hides the versions that are due.
    """
    records = _by_ids(tx, f"SELECT {COLUMNS} FROM entries e", ids, not_due("entries", now))
    return {row.id: row for row in map(Row._make, records)}


def ids_that_start(tx: Transaction, start: str) -> dict[str, int]:
    """Of entries and of their history, each with its overlay."""
    sql = " UNION ".join(
        f"SELECT id, overlay FROM {t} WHERE id >= ? AND id < ?" for t in VERSION_TABLES
    )
    return dict(tx.run(sql, (start, f"{start}~") * len(VERSION_TABLES)))


def history(tx: Transaction, ids: Collection[str], now: int | None = None) -> list[Ended]:
    """The earlier versions of these entries, oldest first."""
    found = map(ended, _by_ids(tx, SELECT_HISTORY, ids, not_due("history", now)))
    return sorted(found, key=lambda past: (past.row.id, past.row.version))


def all_versions(tx: Transaction, ids: Collection[str], now: int | None = None) -> list[Row]:
    """The earlier versions of these entries, oldest first, and then the current ones."""
    return [*(past.row for past in history(tx, ids, now)), *current(tx, ids, now).values()]


def of_overlay(tx: Transaction, overlay: int) -> Iterator[Row]:
    """Every version that it has, fetched lazily."""
    order = "position, id, version"
    for table in VERSION_TABLES:
        after: tuple[object, ...] = -1, "", 0
        sql = f"SELECT {COLUMNS} FROM {table} WHERE overlay = ? AND ({order}) > (?, ?, ?)"
        while page := tx.run(f"{sql} ORDER BY {order} LIMIT {_PAGE}", (overlay, *after)):
            yield from map(Row._make, page)
            after = page[-1][1:4]


def last_ended(tx: Transaction, ids: Collection[str]) -> dict[str, Ended]:
    """For each of these that has no current version, its last one that was not set aside."""
    pasts = history(tx, set(ids) - current(tx, ids).keys())
    return {past.row.id: past for past in pasts if not past.is_set_aside}


def last_forgotten(
    tx: Transaction,
    id: str | None,
    key: str | None,
    overlays: Sequence[int],
    writers: Sequence[str],
    context: str,
    now: int,
) -> Row | None:
    """With this id or else this key: what a writer's run with this stored context has forgotten."""
    where, run = not_due("history", now), Conditions("r.id = e.ended_by AND r.context = ?", context)
    run.among("r.agent", writers)
    where.add("id = ?" if id else "key = ?", id or key)
    where.among("overlay", overlays)
    where.add("ended_how = 'forgotten' AND NOT EXISTS (SELECT 1 FROM entries c WHERE c.id = e.id)")
    where.add(f"EXISTS (SELECT 1 FROM runs r WHERE {run})", *run.values)
    sql = f"SELECT {COLUMNS} FROM history e WHERE {where} ORDER BY ended DESC LIMIT 1"
    return next(map(Row._make, tx.run(sql, where.values)), None)


def ended(record: Sequence[Any]) -> Ended:
    return Ended(Row._make(record[:-4]), *record[-4:])


def versions(
    tx: Transaction, wanted: Collection[Version], now: int | None = None
) -> dict[Version, Row]:
    """The wanted versions, current or in history, less those that were erased or pruned."""
    asked, rows = set(wanted), current(tx, {id for id, _ in wanted}, now).values()
    found = {(row.id, row.version): row for row in rows if (row.id, row.version) in asked}
    shown = not_due("history", now)
    for version in asked - found.keys():
        sql = f"SELECT {COLUMNS} FROM history e WHERE id = ? AND version = ? AND {shown}"
        found.update((version, Row._make(one)) for one in tx.run(sql, (*version, *shown.values)))
    return found


def _by_ids(
    tx: Transaction, select: str, ids: Collection[str], also: Conditions | None = None
) -> Iterator[Any]:
    also = also or Conditions("TRUE")
    for batch in batches(list(ids)):
        sql = f"{select} WHERE id IN ({marks(batch)}) AND {also}"
        yield from tx.run(sql, (*batch, *also.values))


class Listed(NamedTuple):
    """Enough of an entry to tell whether an index has it, and what adding it would cost."""

    id: str
    version: int
    key: str | None
    metadata: str | None
    characters: int


def listed_after(tx: Transaction, overlay: int, position: int | None) -> list[Listed]:
    """The entries past `position`, or all, oldest first. Expired ones are among them."""
    where = Conditions("overlay = ?", overlay)
    if position is not None:
        where.add("position > ?", position)
    records = tx.run(f"{_LISTED} WHERE {where} ORDER BY position, id", where.values)
    return list(map(Listed._make, records))


def listed_among(tx: Transaction, overlay: int, ids: Collection[str]) -> list[Listed]:
    """Those of these entries that the overlay has now."""
    select = _LISTED.replace("SELECT", "SELECT overlay,")
    return [Listed._make(rest) for its, *rest in _by_ids(tx, select, ids) if its == overlay]


def ids_matching(
    tx: Transaction, overlay: int, wanted: EntryFilter, writers: Sequence[str] | None
) -> set[str]:
    where = Conditions("overlay = ?", overlay)
    wanted.add_to(where)
    if writers is not None:
        where.among("agent", writers)
    return set(ids_where(tx, "entries e", where))


def scope_of(tx: Transaction, id: str) -> dict[str, str] | None:
    """The scope of the overlay that has any version of the entry."""
    for table in ("entries", "history"):
        its_overlay = f"SELECT overlay FROM {table} WHERE id = ? LIMIT 1"
        for (scope,) in tx.run(f"SELECT scope FROM overlays WHERE id = ({its_overlay})", (id,)):
            return dict(json.loads(scope))
    return None


def keyed_from(tx: Transaction, overlay: Overlay, prefix: str) -> list[Row]:
    """The entries whose key starts with `prefix`, as they were when the overlay was counted."""
    sql = f"SELECT {COLUMNS} FROM entries WHERE overlay = ? AND instr(key, ?) = 1"
    rows = map(Row._make, tx.run(f"{sql} ORDER BY position", (overlay.id, prefix)))
    return list(filter(overlay.shows, rows))
