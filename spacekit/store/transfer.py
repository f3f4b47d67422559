"""Read a whole store as portable rows, and add such rows to another.

A row is a dict of columns, less what only one store could use: overlay ids, slots, totals and run
numbers. Every driver sorts text by its bytes, so the order is the same on all stores.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from spacekit.store import context_index, merges, spaces, traces
from spacekit.store.database import (
    Conditions,
    Transaction,
    ids_where,
    marks,
    run_in_batches,
)
from spacekit.store.entries import not_due
from spacekit.store.notebooks import NotebookRow
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import HISTORY_FIELDS, Address, Row
from spacekit.store.sessions import SessionRow
from spacekit.store.tokens import TokenRow
from spacekit.store.traces import EventRow, RunRow

Fields = dict[str, Any]

PAGE = 200
COLUMNS: dict[str, tuple[str, ...]] = {
    "overlays": (*Address._fields, "position"),
    "entries": tuple(name for name in Row._fields if name not in ("overlay", "slot")),
    "history": tuple(name for name in HISTORY_FIELDS if name not in ("overlay", "slot")),
    "proposals": tuple(name for name in ProposalRow._fields if name not in ("overlay", "slot")),
    "runs": RunRow._fields,
    "events": EventRow._fields,
    "texts": ("instance", "digest", "used", "body"),
    "sessions": SessionRow._fields,
    "messages": ("session", "seq", "body"),
    "notebooks": NotebookRow._fields,
    "forgotten": ("instance", "fingerprint", "time"),
}

_TOKEN_COLUMNS = tuple(name for name in TokenRow._fields if name != "hash")
"""A copy of a store has no tokens, but one person's export lists theirs."""
_ORDER_IN_OVERLAY = {
    "entries": ("position", "id"),
    "history": ("position", "id", "version"),
    "proposals": ("id", "run"),
}
_SMALL_PAGES = {"texts": 4, "messages": 32, "sessions": 32}
"""How many rows to fetch at once from the tables whose rows can be large."""


def rows(tx: Transaction, now: int, only: str | None = None) -> Iterator[tuple[str, Fields]]:
    """Each row with its table, of one instance or of all. Rows follow the row that owns them.

    What is due at `now` is left out, as if it had been pruned.
    """
    for instance, space in spaces.names(tx).items():
        if only in (None, instance):
            yield "spaces", {"instance": instance, "name": space}
    for overlay in _paged(tx, "overlays", {}, ("address",), hidden=("id",)):
        # Filtered here: the index by instance has another order, and each page would sort anew.
        if only in (None, overlay["instance"]):
            within = {"overlay": overlay.pop("id")}
            address = {name: overlay[name] for name in Address._fields}
            yield "overlays", overlay
            for table, order in _ORDER_IN_OVERLAY.items():
                for row in _paged(tx, table, within, order, now=now):
                    if row["merged_from"]:
                        row["merged_from"] = merges.parts_past_due(tx, row["merged_from"], now)
                    yield table, address | row
    for instance in [only] if only else _instances(tx):
        within = {"instance": instance}
        for run in _paged(tx, "runs", within, ("started", "n")):
            yield from run_with_events(tx, run, now)
        yield from (("texts", row) for row in _paged(tx, "texts", within, ("digest",)))
        for session in _paged(tx, "sessions", within, ("used", "id")):
            yield from session_with_messages(tx, session)
        for notebook in _paged(tx, "notebooks", within, ("expires", "id"), now=now):
            yield "notebooks", notebook
        yield from (("forgotten", row) for row in _paged(tx, "forgotten", within, ("fingerprint",)))


def with_ids(tx: Transaction, table: str, ids: Sequence[str], time: str) -> list[Fields]:
    """These runs, sessions, notebooks or tokens, in the order of the column `time`."""
    columns = _TOKEN_COLUMNS if table == "tokens" else COLUMNS[table]
    select = f"SELECT {', '.join(columns)} FROM {table} WHERE id IN"
    records = run_in_batches(tx, select, ids)
    found = (dict(zip(columns, record, strict=True)) for record in records)
    return sorted(found, key=lambda row: (row[time], row["id"]))


def run_with_events(tx: Transaction, run: Fields, now: int) -> Iterator[tuple[str, Fields]]:
    yield "runs", run
    for stored in _paged(tx, "events", {"run": run["id"]}, hidden=("packed",)):
        yield "events", traces.event_from(list(stored.values())).as_shown(now)._asdict()


def session_with_messages(tx: Transaction, session: Fields) -> Iterator[tuple[str, Fields]]:
    yield "sessions", session
    yield from (("messages", row) for row in _paged(tx, "messages", {"session": session["id"]}))


def _instances(tx: Transaction) -> list[str]:
    tables = ("runs", "texts", "sessions", "notebooks", "forgotten")
    sql = " UNION ".join(f"SELECT DISTINCT instance FROM {table}" for table in tables)
    return sorted(name for (name,) in tx.run(sql))


def _paged(
    tx: Transaction,
    table: str,
    within: Fields,
    order: Sequence[str] = ("seq",),
    hidden: Sequence[str] = (),
    now: int | None = None,
) -> Iterator[Fields]:
    """The rows that have the values `within`. The columns of `order` tell any two apart."""
    names, key, size = (*COLUMNS[table], *hidden), ", ".join(order), _SMALL_PAGES.get(table, PAGE)
    where = not_due(table, now)
    for name, value in within.items():
        where.add(f"{name} = ?", value)
    select = f"SELECT {', '.join(names)}, {key} FROM {table} e WHERE {where}"
    rest, last = "", ()
    while True:
        page = tx.run(f"{select}{rest} ORDER BY {key} LIMIT {size}", (*where.values, *last))
        yield from (dict(zip(names, record, strict=False)) for record in page)
        if len(page) < size:
            return
        rest, last = f" AND ({key}) > ({marks(order)})", page[-1][len(names) :]


def add(
    tx: Transaction, table: str, columns: Sequence[str], records: Sequence[Sequence[Any]]
) -> list[Any]:
    """Insert the records that clash with none. Returns the first column of each of those."""
    if not records:
        return []
    values = ",".join([f"({marks(columns)})"] * len(records))
    sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values} ON CONFLICT DO NOTHING"
    flat = [value for record in records for value in record]
    return [first for (first,) in tx.run(f"{sql} RETURNING {columns[0]}", flat)]


def present(tx: Transaction, table: str, column: str, values: Sequence[Any]) -> list[Any]:
    """Those of `values` that some row of the table has in this column."""
    sql = f"SELECT DISTINCT {column} FROM {table} WHERE {column} IN ({marks(values)})"
    return [value for (value,) in tx.run(sql, values)]


class Adder:
    """Adds runs, events, texts, sessions, messages and notebooks, and counts the new ones."""

    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self.added: Counter[str] = Counter()

    def add(self, table: str, batch: Sequence[Fields]) -> list[Any]:
        columns = COLUMNS[table]
        records: list[Sequence[Any]] = [[row[name] for name in columns] for row in batch]
        if table == "events":
            columns = traces.EVENT_COLUMNS
            records = [traces.stored_form(EventRow._make(record)) for record in records]
        new = add(self.tx, table, columns, records)
        if table in ("sessions", "notebooks"):
            context_index.refresh(self.tx, table, new)
        self.added[table] += len(new)
        return new

    def traces(self, runs: Sequence[Fields], events: Sequence[Fields]) -> list[str]:
        """A run that an earlier copy caught while it was open gets the rest of its trace.

        Returns the erased runs that got events, which may have more text than erasure leaves.
        """
        new = set(self.add("runs", runs))
        self.tx.many(
            "UPDATE runs SET finished = ?, status = ? WHERE id = ? AND finished IS NULL",
            [(run["finished"], run["status"], run["id"]) for run in runs if run["id"] not in new],
        )
        grown = set(self.add("events", events))
        context_index.refresh(self.tx, "runs", new | grown)
        where = Conditions("erased = 1")
        where.among("id", list(grown))
        return ids_where(self.tx, "runs", where)

    def text(self, row: Fields) -> None:
        if not self.add("texts", [row]):  # Pruning goes by `used`, and added runs need the text.
            sql = "UPDATE texts SET used = ? WHERE instance = ? AND digest = ? AND used < ?"
            self.tx.run(sql, (row["used"], row["instance"], row["digest"], row["used"]))

    def session(self, row: Fields) -> bool:
        """False if the store has another conversation under this id."""
        if self.add("sessions", [row]):
            return True
        identity = ("id", "instance", "agent", "context", "started")
        sql = (
            "UPDATE sessions SET used = CASE WHEN used < ? THEN ? ELSE used END "
            f"WHERE {' AND '.join(f'{name} = ?' for name in identity)} RETURNING id"
        )
        return bool(self.tx.run(sql, (row["used"], row["used"], *(row[n] for n in identity))))

    def notebook(self, row: Fields) -> None:
        """Where one of the store's notebooks has the same key, the key goes on finding that one."""
        if not self.add("notebooks", [row]):
            self.add("notebooks", [row | {"claim": None}])
