"""Find what is due to be deleted, in any instance.

Each kind of row has an index by its time, so looking does not grow with the backlog.
"""

from spacekit.store import search_index, traces
from spacekit.store.database import Conditions, Transaction

_EXPIRING = "expires IS NOT NULL AND retention_days IS NOT NULL"
EXPIRING_ENTRIES = "entries", "expires", _EXPIRING
EXPIRING_HISTORY = "history", "expires", f"{_EXPIRING} AND ended_how <> 'renewed'"
FORGOTTEN, PROPOSALS, _NOTEBOOKS, _INPUTS = (
    (table, "due", "due IS NOT NULL") for table in ("history", "proposals", "notebooks", "events")
)
_IN_OVERLAYS = EXPIRING_ENTRIES, EXPIRING_HISTORY, FORGOTTEN, PROPOSALS
"""Each is a table, its column of times, and the condition of that column's index."""


def first_time(tx: Transaction) -> int | None:
    """When the next row is due, or was."""
    kinds = *_IN_OVERLAYS, _NOTEBOOKS, _INPUTS
    selects = [f"(SELECT min({time}) FROM {table} WHERE {has})" for table, time, has in kinds]
    selects.append(f"(SELECT min(0) FROM segments WHERE {search_index.HOLDS_DELETED_WORDS})")
    [times] = tx.run(f"SELECT {', '.join(selects)}")
    return min((time for time in times if time is not None), default=None)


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
