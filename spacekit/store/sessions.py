"""Sessions and their messages."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from spacekit.core.times import DAY
from spacekit.definitions.names import SESSION
from spacekit.store import context_index
from spacekit.store.database import Conditions, Transaction, insert_into, marks

_LONGEST_PAUSE = DAY // 48
"""After these 30 minutes, a session lets go of its first prompt. Caches have done so by then."""
_IN_USE = (
    f"snapshot = CASE WHEN sessions.used > {{0}} - {_LONGEST_PAUSE} THEN sessions.snapshot END, "
    "used = {0}"
)
"""Any use ends a pause, so each must first see whether there was one."""


class SessionRow(NamedTuple):
    id: str
    instance: str
    agent: str
    context: str
    """The context of its runs, with the session id under the key `session`."""
    started: int
    used: int
    snapshot: str | None = None
    """What its first prompt showed, as JSON that refers to texts and entries."""

    def is_idle(self, now: int) -> bool:
        return self.used <= now - _LONGEST_PAUSE


_COLUMNS = ", ".join(SessionRow._fields)


def get(tx: Transaction, id: str) -> SessionRow | None:
    records = tx.run(f"SELECT {_COLUMNS} FROM sessions WHERE id = ?", (id,))
    return SessionRow._make(records[0]) if records else None


def matching(
    tx: Transaction, where: Conditions, limit: int, offset: int
) -> list[tuple[SessionRow, int]]:
    """The last used first, each with how many messages it has."""
    messages = "SELECT count(*) FROM messages WHERE session = sessions.id"
    sql = f"SELECT {_COLUMNS}, ({messages}) FROM sessions WHERE {where} ORDER BY used DESC, id"
    records = tx.run(f"{sql} LIMIT ? OFFSET ?", (*where.values, limit, offset))
    return [(SessionRow._make(record[:-1]), record[-1]) for record in records]


def enter(tx: Transaction, session: SessionRow) -> SessionRow:
    """Create the session, or note its use. Returns it as it is stored."""
    sql = insert_into("sessions", SessionRow._fields)
    in_use = _IN_USE.format("excluded.used")
    upsert = f"{sql} ON CONFLICT (id) DO UPDATE SET {in_use} RETURNING {_COLUMNS}"
    stored = SessionRow._make(tx.run(upsert, session)[0])
    if stored == session:
        context_index.add(tx, "sessions", session.id, session.context)
    return stored


def set_snapshot(tx: Transaction, id: str, snapshot: str) -> None:
    tx.run("UPDATE sessions SET snapshot = ? WHERE id = ?", (snapshot, id))


def append(tx: Transaction, session: SessionRow, bodies: Sequence[str], now: int) -> bool:
    """False if the session is gone. The update also makes other writers wait their turn."""
    if not tx.run(
        f"UPDATE sessions SET {_IN_USE.format('?')} "
        "WHERE id = ? AND started = ? AND context = ? RETURNING id",
        (now, now, session.id, session.started, session.context),
    ):
        return False
    [(last,)] = tx.run(
        "SELECT coalesce(max(seq), 0) FROM messages WHERE session = ?", (session.id,)
    )
    rows = [(session.id, seq, body) for seq, body in enumerate(bodies, last + 1)]
    tx.many(insert_into("messages", ("session", "seq", "body")), rows)
    return True


def messages(
    tx: Transaction, session: SessionRow, limit: int = 10**9, offset: int = 0
) -> list[str]:
    records = tx.run(
        "SELECT body FROM messages JOIN sessions ON id = session "
        "WHERE id = ? AND started = ? AND context = ? ORDER BY seq LIMIT ? OFFSET ?",
        (session.id, session.started, session.context, limit, offset),
    )
    return [body for (body,) in records]


def has_messages(tx: Transaction, id: str) -> bool:
    return bool(tx.run("SELECT 1 FROM messages WHERE session = ? LIMIT 1", (id,)))


def scoped_to(
    tx: Transaction, table: str, instance: str, sessions: Sequence[str], lock: str = ""
) -> dict[Any, str]:
    """The overlays or notebooks whose scope has one of these sessions: each id with its session."""
    where, wanted = context_index.in_instance(instance, narrowed=True), set(sessions)
    context_index.narrow_to_any(where, table, SESSION, sessions)
    order = "address" if table == "overlays" else "id"  # The order in which others lock them.
    sql = f"SELECT id, scope FROM {table} WHERE {where} ORDER BY {order}{lock}"
    found = {id: json.loads(scope).get(SESSION) for id, scope in tx.run(sql, where.values)}
    return {id: session for id, session in found.items() if session in wanted}


def delete(tx: Transaction, ids: Sequence[str]) -> None:
    tx.send(f"DELETE FROM sessions WHERE id IN ({marks(ids)})", ids)
    tx.send(f"DELETE FROM messages WHERE session IN ({marks(ids)})", ids)
    context_index.drop(tx, "sessions", ids)
