"""Delete what is due, a few rows at a time. A step does not grow with the backlog."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from spacekit.store import merges, notebooks, overlays, search_index, traces
from spacekit.store.database import Conditions, Transaction, marks
from spacekit.store.deleting import statements
from spacekit.store.deleting.due import EXPIRING_ENTRIES, EXPIRING_HISTORY, FORGOTTEN, PROPOSALS
from spacekit.store.deleting.statements import FoundProposal
from spacekit.store.entries import COPY_OF_CURRENT, DUE_ENTRY, Version
from spacekit.store.ledger import Ledger

_STEP = 40
"""How many rows of one kind a step takes."""


def step(ledger: Ledger) -> bool:
    """Returns whether it deleted anything. It waits for no lock."""
    tx = ledger.tx
    done = [
        traces.drop_due_inputs(tx, ledger.now, _STEP),
        *(_entries(ledger, *group) for group in _due(ledger, EXPIRING_ENTRIES, "version")),
        *(_history(ledger, *group) for group in _due(ledger, EXPIRING_HISTORY, "version")),
        *(_history(ledger, *group) for group in _due(ledger, FORGOTTEN, "version")),
        *(_proposals(ledger, *group) for group in _due(ledger, PROPOSALS, "run")),
    ]
    # A notebook's entries are gone by now. A segment waits until no more of its entries go.
    return any(done) or _notebook(ledger) or search_index.drop_one_spoiled(tx)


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
        statements.drop_expired(tx, held, ids)
        statements.drop_if_empty(tx, [overlay])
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
    statements.drop_if_empty(tx, [overlay])
    return len(versions)


def _drop_versions(tx: Transaction, overlay: int, versions: Sequence[Version]) -> None:
    if versions:
        merges.pass_on_parts(tx, versions)
        statements.drop_history(tx, versions)
        statements.drop_derived(tx, [overlay], [id for id, _ in versions], in_a_hurry=True)


def _proposals(ledger: Ledger, overlay: int, keys: Sequence[tuple[str, str]]) -> int:
    statements.drop_proposals(ledger.tx, [FoundProposal(overlay, *key) for key in keys])
    statements.drop_if_empty(ledger.tx, [overlay])
    return len(keys)


def _notebook(ledger: Ledger) -> bool:
    tx, where = ledger.tx, Conditions("due <= ?", ledger.now)
    found = notebooks.select(tx, where, f"ORDER BY due LIMIT 1{tx.unless_locked}")
    return bool([statements.drop_notebook(tx, notebook) for notebook in found])
