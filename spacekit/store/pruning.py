"""Delete what has expired or aged, one short transaction at a time."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from spacekit.definitions.names import SESSION
from spacekit.store import (
    context_index,
    deleting,
    merges,
    notebooks,
    overlays,
    sessions,
    texts,
    traces,
)
from spacekit.store.database import Conditions, Database, Transaction, batches, ids_where, marks
from spacekit.store.deleting import FoundProposal
from spacekit.store.ledger import Ledger
from spacekit.store.listing import joined
from spacekit.store.rows import WRITE_TABLES

KINDS = ("entries", "history", "notebooks", "runs", "sessions", "proposals")
BATCH = 500

# The copy that a duplicate left behind has the live entry's text, so only replays need it.
_STALE = (
    "e.expires <= ? AND (e.ended_how <> 'renewed' "
    "OR NOT EXISTS (SELECT 1 FROM entries c WHERE c.id = e.id AND c.text = e.text))"
)
_WITH_ITS_ENTRY = "EXISTS (SELECT 1 FROM entries c WHERE c.id = e.id AND c.expires <= ?)"
EXPIRED_HISTORY = f"(({_STALE}) OR {_WITH_ITS_ENTRY})"
"""Takes the present time twice."""
OLD_RUN = (
    "started < ? AND coalesce(finished, (SELECT max(time) FROM events WHERE run = runs.id), 0) < ?"
)
"""Takes the cutoff twice. An open run may have died long ago, or may still be writing."""
_OLD_PROPOSAL = "(e.expires <= ? OR (e.decision IS NOT NULL AND e.decided < ?))"
"""Takes the present time and the cutoff. Once it is decided, only traces need a proposal."""


class Pruning(NamedTuple):
    instance: str
    now: int
    cutoff: int | None
    """Runs, sessions and decided proposals from before this time go too."""

    def preview(self, tx: Transaction) -> dict[str, int]:
        """What `run` would delete."""
        now, cutoff = self.now, -1 if self.cutoff is None else self.cutoff
        queries = {
            "entries": (joined("entries"), "e.expires <= ?", now),
            "history": (joined("history"), EXPIRED_HISTORY, now, now),
            "notebooks": ("notebooks", "expires <= ?", now),
            "runs": ("runs", OLD_RUN, cutoff, cutoff),
            "sessions": ("sessions", "used < ?", cutoff),
            "proposals": (joined("proposals"), _OLD_PROPOSAL, now, cutoff),
        }
        going_whole = dict.fromkeys(WRITE_TABLES, ("o.id", self.of_old_sessions(tx, "overlays")))
        going_whole["notebooks"] = "id", self.of_old_sessions(tx, "notebooks")
        counts = {}
        for kind, (tables, condition, *values) in queries.items():
            count = f"SELECT count(*) FROM {tables} WHERE"
            [(counts[kind],)] = tx.run(
                f"{count} instance = ? AND {condition}", (self.instance, *values)
            )
            column, ids = going_whole.get(kind, ("", []))
            for batch in batches(ids):
                others = Conditions(f"({condition}) IS NOT TRUE", *values)
                others.among(column, batch)
                counts[kind] += tx.run(f"{count} {others}", others.values)[0][0]
        return counts

    def of_old_sessions(self, tx: Transaction, table: str) -> list[Any]:
        """The ids of the overlays or notebooks that go, since they are scoped to an old session."""
        old = self._old("sessions")
        old.add("instance = ?", self.instance)
        some_at_a_time = batches(ids_where(tx, "sessions", old))
        found = [
            id for ids in some_at_a_time for id in sessions.scoped_to(tx, table, self.instance, ids)
        ]
        return found + self._without_session(tx) if table == "overlays" else found

    def _without_session(self, tx: Transaction) -> list[int]:
        """The overlays of sessions that have no row, such as a hook's, and have long been idle."""
        if self.cutoff is None:
            return []
        listed = "SELECT id FROM context_index WHERE key = ? AND kind = 'overlays'"
        sql = f"SELECT id, scope FROM overlays WHERE address IN ({listed}) AND instance || '' = ?"
        found = []
        for id, scope in tx.run(f"{sql} AND position < ?", (SESSION, self.instance, self.cutoff)):
            session = json.loads(scope)[SESSION]
            recent = traces.RunFilter(context={SESSION: session}, since=self.cutoff)
            if not sessions.get(tx, session) and not traces.runs(tx, self.instance, recent, 1):
                found.append(id)
        return found

    def run(self, database: Database) -> Iterator[dict[str, int]]:
        """Yields what each transaction deleted, once it has committed."""
        yield from self._proposals(database)
        yield from self._entries(database)
        while gone := self._notebooks(database):
            yield from gone
        if self.cutoff is not None:
            yield from self._aged(database, self.cutoff)

    def _proposals(self, database: Database) -> Iterator[dict[str, int]]:
        with database.read() as tx:
            due = self._old_proposals(tx)
        for batch in batches(due):
            ids = list(dict.fromkeys(proposal.overlay for proposal in batch))
            with database.write() as tx, Ledger(tx, self.now) as ledger:
                for overlay in ids:
                    ledger.hold_id(overlay)
                # Again, since an undo may have reopened one.
                still_due = self._old_proposals(tx, [proposal.id for proposal in batch])
                deleting.drop_proposals(tx, still_due)
                deleting.drop_if_empty(tx, ids)
            yield {"proposals": len(still_due)}

    def _old_proposals(
        self, tx: Transaction, among: list[str] | None = None
    ) -> list[FoundProposal]:
        where = context_index.in_instance(self.instance, narrowed=bool(among))
        where.add(_OLD_PROPOSAL, self.now, self.cutoff or -1)
        if among:
            where.among("e.id", among)
        sql = f"SELECT e.overlay, e.id, e.run FROM {joined('proposals')} WHERE {where}"
        return list(map(FoundProposal._make, tx.run(f"{sql} ORDER BY o.address", where.values)))

    def _entries(self, database: Database) -> Iterator[dict[str, int]]:
        with database.read() as tx:
            due = tx.run(
                "SELECT id FROM overlays o WHERE instance = ? AND last_expiry > 0 AND ("
                "EXISTS (SELECT 1 FROM entries WHERE overlay = o.id AND expires <= ?) "
                f"OR EXISTS (SELECT 1 FROM history e WHERE overlay = o.id AND {_STALE}) "
                "OR NOT EXISTS (SELECT 1 FROM entries WHERE overlay = o.id)) ORDER BY address",
                (self.instance, self.now, self.now),
            )
        waiting = [(id, -1) for (id,) in reversed(due)]
        while waiting:
            counts = {"entries": 0, "history": 0}
            with database.write() as tx, Ledger(tx, self.now) as ledger:
                work = 0
                while waiting and work < BATCH:
                    id, after = waiting.pop()
                    scanned, resume = self._step(ledger, id, after, counts)
                    if resume is not None:
                        waiting.append((id, resume))
                    work += 10 + scanned
            yield counts

    def _step(
        self, ledger: Ledger, id: int, after: int, counts: dict[str, int]
    ) -> tuple[int, int | None]:
        """One batch of one overlay. Returns its size, and where in history to go on, if at all."""
        tx = ledger.tx
        if not (overlay := ledger.hold_id(id)):
            return 0, None
        # The totals already leave out what has expired.
        sql = f"SELECT id FROM entries WHERE overlay = ? AND expires <= ? LIMIT {BATCH}"
        if ids := [entry for (entry,) in tx.run(sql, (id, self.now))]:
            merges.pass_on_parts(tx, ids)
            for table in counts:
                sql = f"DELETE FROM {table} WHERE id IN ({marks(ids)}) RETURNING id"
                counts[table] += len(tx.run(sql, ids))
            deleting.drop_derived(tx, [id], ids)
            overlay.note_unlisted_changes()
            return len(ids), after
        stale = tx.run(
            f"SELECT id, version, position FROM history e WHERE overlay = ? AND position >= ? "
            f"AND {_STALE} ORDER BY position LIMIT {BATCH}",
            (id, after, self.now),
        )
        merges.pass_on_parts(tx, {row[0] for row in stale}, [row[:2] for row in stale])
        deleting.drop_history(tx, [row[:2] for row in stale])
        deleting.drop_derived(tx, [id], [row[0] for row in stale])
        counts["history"] += len(stale)
        deleting.drop_if_empty(tx, [id])
        return len(stale), stale[-1][2] if len(stale) == BATCH else None

    def _notebooks(self, database: Database) -> list[dict[str, int]]:
        where = Conditions("instance = ? AND expires <= ?", self.instance, self.now)
        with database.write() as tx:
            expired = notebooks.select(tx, where, "ORDER BY expires LIMIT 50" + tx.for_update)
            return [deleting.drop_notebook(tx, notebook) for notebook in expired]

    def _aged(self, database: Database, cutoff: int) -> Iterator[dict[str, int]]:
        aged = {"runs": (self._drop_runs, "started"), "sessions": (self._drop_sessions, "used")}
        for table, (drop, time) in aged.items():
            start, more = -1, True
            while more:
                # Each batch starts where the last ended, and not among the dead rows before it.
                where = self._old(table)
                where.add(f"instance = ? AND {time} >= ?", self.instance, start)
                sql = f"SELECT id, {time} FROM {table} WHERE {where} ORDER BY {time} LIMIT {BATCH}"
                with database.write() as tx:
                    if not (found := tx.run(sql, where.values)):
                        break
                    counts = drop(tx, [id for id, _ in found])
                start, more = found[-1][1], len(found) == BATCH
                yield counts
        with database.read() as tx:
            idle = self._without_session(tx)
        for id in idle:
            with database.write() as tx:
                overlay = overlays.by_id(tx, id, lock=True)
                if not overlay or overlay.position >= cutoff:  # It has just been written to.
                    continue
                counts = deleting.drop_overlay(tx, id)
            yield counts
        with database.write() as tx:
            texts.drop_unused(tx, self.instance, cutoff)

    def _old(self, table: str) -> Conditions:
        """For runs or sessions."""
        cutoff = self.cutoff or -1
        if table == "runs":
            return Conditions(OLD_RUN, cutoff, cutoff)
        return Conditions("used < ?", cutoff)

    def _lock_if_still_old(self, tx: Transaction, table: str, ids: list[str]) -> set[str]:
        where = self._old(table)
        where.among("id", ids)
        sql = f"SELECT id FROM {table} WHERE {where}{tx.for_update}"
        return {id for (id,) in tx.run(sql, where.values)}

    def _drop_runs(self, tx: Transaction, ids: list[str]) -> dict[str, int]:
        if going := self._lock_if_still_old(tx, "runs", ids):
            traces.delete(tx, list(going))
        return {"runs": len(going)}

    def _drop_sessions(self, tx: Transaction, ids: list[str]) -> dict[str, int]:
        """A session's id becomes free, so what is scoped to it must not reach its next caller."""
        # Writers and erasures lock notebooks, then overlays, then sessions.
        its_notebooks, its_overlays = (
            sessions.scoped_to(tx, table, self.instance, ids, tx.for_update)
            for table in ("notebooks", "overlays")
        )
        if not (going := self._lock_if_still_old(tx, "sessions", ids)):
            return {}
        sessions.delete(tx, list(going))
        dropped = [id for id, session in its_notebooks.items() if session in going]
        deleting.drop_by_id(tx, "notebooks", dropped)
        counts = Counter(sessions=len(going), notebooks=len(dropped))
        for id, session in its_overlays.items():
            if session in going:
                counts.update(deleting.drop_overlay(tx, id))
        return counts
