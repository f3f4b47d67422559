"""Find what is due to be deleted, in any instance, and delete it a few rows at a time.

Each kind of row has an index by its time, so neither looking nor a step grows with the backlog.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from spacekit.store import deleting, merges, notebooks, overlays, segments, traces
from spacekit.store.database import Conditions, Transaction, marks
from spacekit.store.deleting import FoundProposal
from spacekit.store.entries import COPY_OF_CURRENT, DUE_ENTRY, Version
from spacekit.store.ledger import Ledger

_STEP = 40
"""How many rows of one kind a step takes."""
_EXPIRING = "expires IS NOT NULL AND retention_days IS NOT NULL"
_EXPIRING_ENTRIES = "entries", "expires", _EXPIRING
_EXPIRING_HISTORY = "history", "expires", f"{_EXPIRING} AND ended_how <> 'renewed'"
_FORGOTTEN, _PROPOSALS, _NOTEBOOKS, _INPUTS = (
    (table, "due", "due IS NOT NULL") for table in ("history", "proposals", "notebooks", "events")
)
_IN_OVERLAYS = _EXPIRING_ENTRIES, _EXPIRING_HISTORY, _FORGOTTEN, _PROPOSALS
"""Each is a table, its column of times, and the condition of that column's index."""


def first_time(tx: Transaction) -> int | None:
    """When the next row is due, or was."""
    kinds = *_IN_OVERLAYS, _NOTEBOOKS, _INPUTS
    selects = [f"(SELECT min({time}) FROM {table} WHERE {has})" for table, time, has in kinds]
    selects.append(f"(SELECT min(0) FROM segments WHERE {segments.HOLDS_DELETED_WORDS})")
    return min(
        (t for t in tx.run(f"SELECT {', '.join(selects)}")[0] if t is not None), default=None
    )


def count(tx: Transaction, instance: str, now: int) -> int:
    """How many of an instance's rows are due."""
    here = "(SELECT instance FROM overlays WHERE id = overlay) = ?"
    conditions = [
        (table, Conditions(f"{has} AND {time} <= ? AND {here}", now, instance))
        for table, time, has in _IN_OVERLAYS
    ]
    conditions[1][1].add("(due IS NULL OR due > ?)", now)  # Or it would count twice.
    conditions.append(("notebooks", Conditions("due <= ? AND instance || '' = ?", now, instance)))
    conditions.append(("events", traces.due_inputs(now, instance)))
    counts = (tx.run(f"SELECT count(*) FROM {t} WHERE {c}", c.values) for t, c in conditions)
    return sum(rows[0][0] for rows in counts)


def step(ledger: Ledger) -> bool:
    """Returns whether it deleted anything. It waits for no lock."""
    tx = ledger.tx
    done = [
        traces.drop_due_inputs(tx, ledger.now, _STEP),
        *(_entries(ledger, *group) for group in _due(ledger, _EXPIRING_ENTRIES, "version")),
        *(_history(ledger, *group) for group in _due(ledger, _EXPIRING_HISTORY, "version")),
        *(_history(ledger, *group) for group in _due(ledger, _FORGOTTEN, "version")),
        *(_proposals(ledger, *group) for group in _due(ledger, _PROPOSALS, "run")),
    ]
    # A notebook's entries are gone by now. A segment waits until no more of its entries go.
    return any(done) or _notebook(ledger) or segments.drop_one_spoiled(tx)


def _due(ledger: Ledger, kind: tuple[str, str, str], rest_of_key: str) -> list[tuple[int, Any]]:
    """The next rows of one kind, by overlay. Each overlay is locked, and its rows are still due."""
    tx, (table, time, has), now = ledger.tx, kind, ledger.now
    select = f"SELECT overlay, id, {rest_of_key} FROM {table} WHERE {has} AND {time} <= ?"
    sql = f"{select} ORDER BY {time} LIMIT {_STEP}"
    free = {id for id in {row[0] for row in tx.run(sql, (now,))} if overlays.lock_if_free(tx, id)}
    found = defaultdict(list)
    for overlay, *key in tx.run(sql, (now,)) if free else ():
        if overlay in free:
            found[overlay].append(tuple(key))
    return list(found.items())


def _entries(ledger: Ledger, overlay: int, versions: Sequence[Version]) -> int:
    """An entry goes once its history has."""
    tx, ids = ledger.tx, [id for id, _ in versions]
    sql = f"SELECT id, version FROM history WHERE id IN ({marks(ids)}) LIMIT {_STEP}"
    past = tx.run(sql, ids)
    _drop_versions(tx, overlay, past)
    if len(past) < _STEP and (held := ledger.hold_id(overlay)):
        deleting.drop_expired(tx, held, ids)
        deleting.drop_if_empty(tx, [overlay])
    return len(ids)


def _history(ledger: Ledger, overlay: int, versions: Sequence[Version]) -> int:
    """The copies that repeats left of a version go before it, since no index has them."""
    tx, copies = ledger.tx, list[Version]()
    for id, last in dict(sorted(versions)).items():
        copies += tx.run(
            "SELECT id, version FROM history e WHERE id = ? AND version < ? AND ended_how = "
            f"'renewed' AND {DUE_ENTRY} AND NOT {COPY_OF_CURRENT} LIMIT {_STEP}",
            (id, last, ledger.now),
        )
    _drop_versions(tx, overlay, copies[:_STEP] if len(copies) >= _STEP else [*copies, *versions])
    deleting.drop_if_empty(tx, [overlay])
    return len(versions)


def _drop_versions(tx: Transaction, overlay: int, versions: Sequence[Version]) -> None:
    if versions:
        merges.pass_on_parts(tx, versions)
        deleting.drop_history(tx, versions)
        deleting.drop_derived(tx, [overlay], [id for id, _ in versions], in_a_hurry=True)


def _proposals(ledger: Ledger, overlay: int, keys: Sequence[tuple[str, str]]) -> int:
    deleting.drop_proposals(ledger.tx, [FoundProposal(overlay, *key) for key in keys])
    deleting.drop_if_empty(ledger.tx, [overlay])
    return len(keys)


def _notebook(ledger: Ledger) -> bool:
    tx, where = ledger.tx, Conditions("due <= ?", ledger.now)
    found = notebooks.select(tx, where, f"ORDER BY due LIMIT 1{tx.unless_locked}")
    return bool([deleting.drop_notebook(tx, notebook) for notebook in found])
