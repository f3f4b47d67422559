"""Find overlays and entries across an instance, for people who look after a store."""

import heapq
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from spacekit.core.ids import SHORT_ID
from spacekit.core.spelling import pattern_for, plain
from spacekit.definitions.names import SESSION
from spacekit.store import context_index
from spacekit.store.database import Conditions, SqlValues, Transaction
from spacekit.store.entries import LIVE, NO_FILTER, EntryFilter, ended, not_due
from spacekit.store.overlays import SELECT, Overlay
from spacekit.store.rows import HISTORY_FIELDS, SET_ASIDE, Address, Ended, Row
from spacekit.store.traces import EVENT_COLUMNS, EventRow, RunRow, event_from

_PAGE = 500
_MANY_OVERLAYS = 200
_IN_NEWEST_ENTRIES = "e.id <> ''"
"""Always true. Only a query that says so can use that index, which would slow one user's query."""
_CONTEXT_OF_PART = "rtrim(substr(parts.value, instr(parts.value, '{')), ' 0123456789')"
"""Cuts it out of one of the `stored_parts`."""
_ROWS_AT_A_TIME = 200


class Selection(NamedTuple):
    """Entries of one instance that match every given filter."""

    instance: str
    memories: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    """The agents that wrote the entries."""
    context: Mapping[str, str] = {}
    """Matches what is scoped to these values, what a run with them wrote, and its merges."""
    addresses: tuple[Address, ...] = ()
    entry: str | None = None
    run: str | None = None
    text: str | None = None
    live_at: int | None = None
    words: tuple[str, ...] = ()
    """Each is matched as `text` is."""
    entry_filter: EntryFilter = NO_FILTER
    part: str | None = None
    """The id of an entry that the versions were merged from."""
    hidden_until: Mapping[str, int] = {}
    """For a memory's stored name: what was written by then is past its retention, and left out."""
    stated_until: int | None = None
    """For an erasure that was made at that time. Runs and the like go by when they began."""
    exact: bool = False
    """Whether only `context` itself matches, in any session, and no context with more keys."""
    with_merges: bool = True
    """Whether `context` also matches what others have merged from its writes."""

    def add_context(self, tx: Transaction, where: Conditions, column: str) -> None:
        """Require the stored context or scope in this column to match."""
        if self.exact:
            where.is_exactly(tx, column, self.context)
        else:
            where.holds(column, self.context)

    def has_context(self, stored: str) -> bool:
        """What `add_context` asks in SQL."""
        pairs = json.loads(stored)
        has_more = self.exact and pairs.keys() - {SESSION, *self.context}
        return bool(self.context.items() <= pairs.items() and not has_more)

    def has_writer(self, row: Row) -> bool:
        return row.agent in (self.agents or [row.agent]) and self.has_context(row.context)

    def callers_rows(self, tx: Transaction, table: str) -> Conditions:
        """The WHERE clause for runs, sessions, notebooks or tokens."""
        where = context_index.owned_by(tx, table, self.instance, self.agents, self.context)
        if self.exact:
            self.add_context(tx, where, "context")
        return where

    def conditions(self, tx: Transaction, table: str, *, by_overlay: bool = True) -> Conditions:
        """The WHERE clause for `joined(table)`, where the table is one of `WRITE_TABLES`.

        Without `by_overlay`, the query does not start from the instance's overlays.
        """
        narrowed = bool(self.context or self.entry or self.addresses) or not by_overlay
        where = context_index.in_instance(self.instance, "o.instance", narrowed=narrowed)
        if self.context:
            context_index.narrow_versions(where, table, context_index.rarest(tx, self.context))
        addresses = [address.digest() for address in self.addresses]
        choices = {"o.memory": self.memories, "e.agent": self.agents, "o.address": addresses}
        for column in filter(choices.get, choices):
            where.among(column, choices[column])
        parts = f"SELECT 1 FROM ({tx.each_text.format('e.merged_from')}) parts"
        if self.context and not self.with_merges:
            self.add_context(tx, where, "e.context")
        elif self.context:  # A writer's context holds its overlay's scope.
            own, of_part = Conditions("TRUE"), Conditions("TRUE")
            self.add_context(tx, own, "e.context")
            self.add_context(tx, of_part, _CONTEXT_OF_PART if self.exact else "value")
            where.add(f"({own} OR EXISTS ({parts} WHERE {of_part}))", *own.values, *of_part.values)
        if self.part:
            where.add(f"EXISTS ({parts} WHERE instr(value, ?) = 1)", f"{self.part} ")
        self.entry_filter.add_to(where)
        if self.entry is not None and table == "proposals":
            where.add("(e.id = ? OR e.entry = ?)", self.entry, self.entry)
        elif self.entry is not None:
            where.add("e.id = ?", self.entry)
        for clause, value in (
            ("e.run = ?", self.run),
            (LIVE, self.live_at),
            ("e.stated <= ?", self.stated_until),
        ):
            if value is not None:
                where.add(clause, value)
        if self.hidden_until:
            hidden = past_retention(self.hidden_until)
            where.add(f"NOT {hidden}", *hidden.values)
        for text in filter(None, (self.text, *self.words)):
            _holds_text(tx, where, text)
        return where


def past_retention(hidden_until: Mapping[str, int]) -> Conditions:
    """For `joined(table)`: the rows that were written by the time given for their memory."""
    clause = " OR ".join(["(o.memory = ? AND e.written <= ?)"] * len(hidden_until)) or "FALSE"
    return Conditions(f"({clause})", *(part for pair in hidden_until.items() for part in pair))


def _holds_text(tx: Transaction, where: Conditions, text: str) -> None:
    """In the entry's text or key, as `spelling` compares them, or as the start of its id."""
    stored, wanted = "(e.text || ' ' || coalesce(e.key, ''))", plain(text)
    # Most texts are ASCII, for which SQL alone is enough, and far quicker.
    is_not_ascii = " OR ".join(f"octet_length({c}) > length({c})" for c in ("e.text", "e.key"))
    clause = f"instr(lower({stored}), ?) > 0 OR ({is_not_ascii}) AND {tx.matches.format(stored)}"
    if len(wanted) >= SHORT_ID:
        where.add(f"({clause} OR instr(e.id, ?) = 1)", wanted, pattern_for(text), wanted)
    else:
        where.add(f"({clause})", wanted, pattern_for(text))


def joined(table: str) -> str:
    return f"overlays o JOIN {table} e ON e.overlay = o.id"


def live_page(
    tx: Transaction, wanted: Selection, limit: int, offset: int
) -> list[tuple[Row, Address]]:
    """Matching entries, newest first."""
    filters = wanted._replace(memories=(), live_at=None, hidden_until={})
    if filters == Selection(wanted.instance) and _has_many_overlays(tx, wanted):
        # Reading the newest entries until the page is full is quicker than sorting them all.
        source = "entries e CROSS JOIN overlays o"  # SQLite keeps this order.
        where = wanted.conditions(tx, "entries", by_overlay=False)
        where.add(f"o.id = e.overlay AND {_IN_NEWEST_ENTRIES}")
    else:
        source, where = joined("entries"), wanted.conditions(tx, "entries")
    found = _page(tx, source, Row._fields, where, limit, offset)
    return [(Row._make(record), address) for record, address in found]


def _has_many_overlays(tx: Transaction, wanted: Selection) -> bool:
    where = scoped_to(tx, wanted)
    sql = f"SELECT 1 FROM overlays WHERE {where} LIMIT 1 OFFSET {_MANY_OVERLAYS}"
    return bool(tx.run(sql, where.values))


def removed_page(
    tx: Transaction, wanted: Selection, now: int, limit: int, offset: int
) -> list[tuple[Ended, Address]]:
    """The last version of each matching entry that was forgotten or undone, newest first."""
    where, shown = wanted.conditions(tx, "history"), not_due("history", now)
    where.add(str(shown), *shown.values)
    where.add("NOT EXISTS (SELECT 1 FROM entries WHERE id = e.id)")
    # After an undo, the version below the undone ones was current again.
    last = f"ORDER BY ended_how IN {SET_ASIDE}, version DESC LIMIT 1"
    where.add(f"e.version = (SELECT version FROM history WHERE id = e.id {last})")
    found = _page(tx, joined("history"), HISTORY_FIELDS, where, limit, offset)
    return [(ended(record), address) for record, address in found]


def _page(
    tx: Transaction,
    source: str,
    fields: tuple[str, ...],
    where: Conditions,
    limit: int,
    offset: int,
) -> list[tuple[SqlValues, Address]]:
    columns = ", ".join([*(f"e.{name}" for name in fields), *Address._fields])
    records = tx.run(
        f"SELECT {columns} FROM {source} WHERE {where} "
        "ORDER BY e.position DESC, e.id DESC LIMIT ? OFFSET ?",
        (*where.values, limit, offset),
    )
    return [(record[: len(fields)], Address._make(record[len(fields) :])) for record in records]


def digest_of_writes(tx: Transaction, wanted: Selection, now: int) -> str:
    """It changes whenever the matching live entries or waiting proposals do."""
    totals = []
    for table, is_there in ("entries", "TRUE"), ("proposals", "decision IS NULL"):
        where = wanted._replace(live_at=now).conditions(tx, table)
        sums = "count(*), sum(e.written % 1000000007), sum(e.position % 1000000007)"
        totals += tx.run(
            f"SELECT {sums} FROM {joined(table)} WHERE {where} AND {is_there}", where.values
        )
    return str([tuple(one) for one in totals])


def count_live(tx: Transaction, instance: str, now: int) -> int:
    sql = f"SELECT count(*) FROM {joined('entries')} WHERE instance = ? AND {LIVE}"
    return int(tx.run(sql, (instance, now))[0][0])


def live_by_day(tx: Transaction, wanted: Selection, day: int) -> dict[int, int]:
    """How many matching entries were stated in each span of this length, by the span's number."""
    where = wanted.conditions(tx, "entries")
    sql = f"SELECT e.stated / {day}, count(*) FROM {joined('entries')} WHERE {where} GROUP BY 1"
    return dict(tx.run(sql, where.values))


def scoped_to(tx: Transaction, wanted: Selection) -> Conditions:
    """The WHERE clause for the overlays of the wanted memories whose scope has the context."""
    where = context_index.in_instance(wanted.instance, narrowed=bool(wanted.context))
    if wanted.memories:
        where.among("memory", wanted.memories)
    if wanted.context:
        context_index.narrow(where, "overlays", context_index.rarest(tx, wanted.context))
        wanted.add_context(tx, where, "scope")
    return where


def overlays_of(
    tx: Transaction, wanted: Selection, shapes: Sequence[str] | None = None
) -> Iterator[Overlay]:
    """The overlays that are `scoped_to` a selection, in a stable order, fetched lazily.

    Given `shapes`, only those that have one of them.
    """
    if shapes is None:
        return _overlays(tx, wanted, None)
    each = [_overlays(tx, wanted, shape) for shape in shapes]
    return heapq.merge(*each, key=lambda overlay: (overlay.address.memory, overlay.id))


def _overlays(tx: Transaction, wanted: Selection, shape: str | None) -> Iterator[Overlay]:
    memory, id = "", -1
    while True:
        where = scoped_to(tx, wanted)
        if shape:  # The overlays of one shape have one memory.
            where.add("shape = ? AND id > ?", shape, id)
        else:
            where.add("(memory, id) > (?, ?)", memory, id)
        order = "id" if shape else "memory, id"
        records = tx.run(f"{SELECT} WHERE {where} ORDER BY {order} LIMIT {_PAGE}", where.values)
        yield from map(Overlay, records)
        if len(records) < _PAGE:
            return
        last = Overlay(records[-1])
        memory, id = last.address.memory, last.id


def shapes_of(tx: Transaction, instance: str) -> Iterator[tuple[str, Address]]:
    """Each shape among an instance's overlays, with one address that has it."""
    columns, shape = ", ".join(("shape", *Address._fields)), ""
    sql = f"SELECT {columns} FROM overlays WHERE instance = ? AND shape > ? ORDER BY shape LIMIT 1"
    while found := tx.run(sql, (instance, shape)):
        shape, *address = found[0]
        yield shape, Address._make(address)


def instances(tx: Transaction) -> list[str]:
    """Steps from name to name along an index, so the cost is that of the answer."""
    names = set()
    for table in ("overlays", "runs", "sessions", "notebooks", "tokens"):
        name, sql = "", f"SELECT min(instance) FROM {table} WHERE instance > ?"
        while name := tx.run(sql, (name,))[0][0]:
            names.add(name)
    return sorted(names)


def entry_texts(
    tx: Transaction, wanted: Selection, characters: int
) -> Iterator[tuple[str, str, str]]:
    """The scope, id and the first `characters` of the live entries of one memory, by the filter."""
    overlays, hidden_until = overlays_of(tx, wanted), max(wanted.hidden_until.values(), default=-1)
    while scopes := {one.id: one.address.scope for one in islice(overlays, _ROWS_AT_A_TIME)}:
        where = Conditions(f"{LIVE} AND written > ?", wanted.live_at, hidden_until)
        where.among("overlay", list(scopes))
        wanted.entry_filter.add_to(where)
        sql = f"SELECT overlay, id, substr(text, 1, {characters}) FROM entries e WHERE {where}"
        yield from ((scopes[overlay], id, text) for overlay, id, text in tx.run(sql, where.values))


def traced_runs(
    tx: Transaction, instance: str, since: int | None, types: Sequence[str]
) -> Iterator[tuple[RunRow, list[EventRow]]]:
    """The runs of agents that started from `since` on, each with its events of these types."""
    sql = (
        f"SELECT n, {', '.join(RunRow._fields)} FROM runs WHERE instance = ? AND actor IS NULL "
        f"AND (started, n) > (?, ?) ORDER BY started, n LIMIT {_ROWS_AT_A_TIME}"
    )
    after = since or 0, -1
    while page := tx.run(sql, (instance, *after)):
        runs = [RunRow._make(record[1:]) for record in page]
        events: dict[str, list[EventRow]] = {run.id: [] for run in runs}
        where = Conditions("TRUE")
        where.among("run", list(events))
        where.among("type", types)
        select = f"SELECT {', '.join(EVENT_COLUMNS)} FROM events WHERE {where} ORDER BY run, seq"
        for event in map(event_from, tx.run(select, where.values)):
            events[event.run].append(event)
        yield from ((run, events[run.id]) for run in runs)
        after = runs[-1].started, page[-1][0]


def events_with(
    tx: Transaction, instance: str, since: int | None, wanted: Mapping[str, str]
) -> Iterator[tuple[str, EventRow]]:
    """Agents' events of these types whose plain data has the type's text, each with its agent."""
    runs = (
        "SELECT started, n, id, agent FROM runs WHERE instance = ? AND actor IS NULL "
        f"AND (started, n) > (?, ?) ORDER BY started, n LIMIT {_ROWS_AT_A_TIME}"
    )
    kinds = " OR ".join(["(type = ? AND instr(data, ?) > 0)"] * len(wanted))
    values = [part for type, text in wanted.items() for part in (type, text or "{")]
    after = since or 0, -1
    while page := tx.run(runs, (instance, *after)):
        agents, where = {id: agent for _, _, id, agent in page}, Conditions(f"({kinds})", *values)
        where.among("run", list(agents))
        found = tx.run(f"SELECT {', '.join(EVENT_COLUMNS)} FROM events WHERE {where}", where.values)
        yield from ((agents[event.run], event) for event in map(event_from, found))
        after = page[-1][:2]
