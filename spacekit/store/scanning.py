"""Go once through many entries or traces, some at a time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from spacekit.store.database import Conditions, Transaction
from spacekit.store.entries import LIVE
from spacekit.store.listing import Selection, overlays_of
from spacekit.store.traces import EVENT_COLUMNS, EventRow, RunRow, event_from

_PAGE = 200


def entry_texts(
    tx: Transaction, wanted: Selection, characters: int
) -> Iterator[tuple[str, str, str]]:
    """The scope, id and the first `characters` of the live entries of one memory, by the filter."""
    overlays, hidden_until = overlays_of(tx, wanted), max(wanted.hidden_until.values(), default=-1)
    while scopes := {one.id: one.address.scope for one in islice(overlays, _PAGE)}:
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
        f"AND (started, n) > (?, ?) ORDER BY started, n LIMIT {_PAGE}"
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
        f"AND (started, n) > (?, ?) ORDER BY started, n LIMIT {_PAGE}"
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
