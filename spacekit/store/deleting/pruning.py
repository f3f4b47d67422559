"""Delete what has expired or aged, one short transaction at a time.

Remembering a fact again leaves a copy of it in history. The functions after `Pruning` find those
copies, and the runs and sessions that may still need them.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from spacekit.definitions.names import SESSION
from spacekit.store import context_index, forgetting, merges, notebooks, overlays, sessions, traces
from spacekit.store.database import (
    Conditions,
    Database,
    Transaction,
    batches,
    ids_where,
    marks,
    run_in_batches,
)
from spacekit.store.deleting import statements
from spacekit.store.deleting.statements import FoundProposal
from spacekit.store.entries import COPY_OF_CURRENT, LIVE, Version
from spacekit.store.ledger import Ledger
from spacekit.store.listing import joined, past_retention
from spacekit.store.rows import VERSION_TABLES, WRITE_TABLES

KINDS = ("entries", "history", "notebooks", "runs", "sessions", "proposals", "inputs")
_BATCH = 500

# Each of these takes the present time wherever it has a `?`.
_STALE = f"(e.due <= ? OR (e.expires <= ? AND NOT {COPY_OF_CURRENT}))"
_WITH_ITS_ENTRY = "EXISTS (SELECT 1 FROM entries c WHERE c.id = e.id AND c.expires <= ?)"
_OLD_RUN = (
    "started < ? AND coalesce(finished, (SELECT max(time) FROM events WHERE run = runs.id), 0) < ? "
    f"AND NOT {traces.IS_AN_ERASURE}"
)
"""Takes the cutoff twice. An open run may have died long ago, or may still be writing."""
_OLD_PROPOSAL = "(coalesce(e.due, e.expires) <= ? OR (e.decision IS NOT NULL AND e.decided < ?))"
"""Takes the present time and the cutoff. Once it is decided, only traces need a proposal."""
_BY_COMPACTION = "EXISTS (SELECT 1 FROM events WHERE run = ended_by AND type = 'store.compacted')"
"""Under schema 2, what a compaction dropped was marked as forgotten too."""


class Pruning(NamedTuple):
    instance: str
    now: int
    cutoff: int | None
    """Runs, sessions, forgotten entries and decided proposals from before this time go too."""
    hidden_until: Mapping[str, int] = {}
    """As in `Selection`. What that hides goes too."""

    def preview(self, tx: Transaction) -> dict[str, set[tuple[Any, ...]]]:
        """What `run` would delete: the primary key of each row, by its kind."""
        now, cutoff = self.now, self.cutoff or -1
        keys = {"entries": "e.id", "history": "e.id, e.version", "proposals": "e.id, e.run"}
        found = {kind: set[tuple[Any, ...]]() for kind in KINDS}

        def add(table: str, condition: object, *values: Any) -> None:
            source = joined(table) if table in keys else table
            sql = f"SELECT {keys.get(table, 'id')} FROM {source} WHERE instance = ? AND {condition}"
            found[table].update(tx.run(sql, (self.instance, *values)))

        def add_among(table: str, column: str, ids: Sequence[Any]) -> None:
            for batch in batches(ids):
                add(table, f"{column} IN ({marks(batch)})", *batch)

        hidden = past_retention(self.hidden_until)
        add("entries", f"(e.expires <= ? OR {hidden})", now, *hidden.values)
        stale = f"({_STALE} OR {hidden} AND NOT {COPY_OF_CURRENT})"
        add("history", stale, now, now, *hidden.values)
        add("proposals", _OLD_PROPOSAL, now, cutoff)
        add("notebooks", "expires <= ?", now)
        add("runs", _OLD_RUN, cutoff, cutoff)
        add("sessions", "used < ?", cutoff)
        forgotten = [
            row.id for _, id in self._forgotten(tx) for row in forgetting.versions_to_forget(tx, id)
        ]
        add_among("history", "e.id", [*{*forgotten, *(id for (id,) in found["entries"])}])
        add_among("proposals", "e.entry", [*{*forgotten}])
        add_among("notebooks", "id", self._of_old_sessions(tx, "notebooks"))
        of_sessions = self._of_old_sessions(tx, "overlays")
        for table in WRITE_TABLES:
            add_among(table, "o.id", of_sessions)
        inputs = traces.due_inputs(now, self.instance)
        events = tx.run(f"SELECT run, seq FROM events WHERE {inputs}", inputs.values)
        found["inputs"] = {event for event in events if event[:1] not in found["runs"]}
        return found

    def _forgotten(self, tx: Transaction, id: str | None = None) -> list[tuple[int, str]]:
        """The entries that were forgotten before the cutoff, as overlay id and entry id."""
        if self.cutoff is None:
            return []
        where = context_index.in_instance(self.instance, narrowed=bool(id))
        where.add(f"ended_how = 'forgotten' AND ended < ? AND NOT {_BY_COMPACTION}", self.cutoff)
        where.add("NOT EXISTS (SELECT 1 FROM entries WHERE id = e.id)")
        if id:
            where.add("e.id = ?", id)
        sql = f"SELECT e.overlay, e.id FROM {joined('history')} WHERE {where} ORDER BY o.address"
        return tx.run(sql, where.values)

    def _of_old_sessions(self, tx: Transaction, table: str) -> list[Any]:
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
        yield from self._make_forgotten_due(database)
        yield from self._expire_hidden(database)
        yield from self._proposals(database)
        yield from self._entries(database)
        while gone := self._notebooks(database):
            yield from gone
        if self.cutoff is not None:
            yield from self._aged(database, self.cutoff)
        dropped = _BATCH
        while dropped == _BATCH:
            with database.write() as tx:
                dropped = traces.drop_due_inputs(tx, self.now, _BATCH, self.instance)
            yield {"inputs": dropped}

    def _make_forgotten_due(self, database: Database) -> Iterator[dict[str, int]]:
        if self.cutoff is None:
            return
        with database.read() as tx:
            found = self._forgotten(tx)
            marked = f"instance = ? AND ended_how = 'forgotten' AND {_BY_COMPACTION}"
            sql = f"SELECT e.id, e.version FROM {joined('history')} WHERE {marked}"
            dropped = tx.run(sql, (self.instance,))
        for versions in batches(dropped):  # The traces that tell them apart are about to go.
            with database.write() as tx:
                sql = "UPDATE history SET ended_how = 'dropped' WHERE id = ? AND version = ?"
                tx.many(f"{sql} AND ended_how = 'forgotten'", versions)
        for batch in batches(found):
            with database.write() as tx:
                for overlay_id, id in batch:
                    overlay = overlays.by_id(tx, overlay_id, lock=True)
                    if overlay and self._forgotten(tx, id):  # Else an undo has brought it back.
                        forgetting.schedule(tx, id, overlay.address, self.now)
            yield {}

    def _expire_hidden(self, database: Database) -> Iterator[dict[str, int]]:
        """Each version that is past its memory's retention gets an expiry, and goes by that."""
        hidden = past_retention(self.hidden_until)
        for table in VERSION_TABLES if self.hidden_until else ():
            with database.read() as tx:
                found = tx.run(
                    f"SELECT e.overlay, e.id, e.version FROM {joined(table)} WHERE instance = ? "
                    f"AND {hidden} AND {LIVE} ORDER BY o.address",
                    (self.instance, *hidden.values, self.now),
                )
            for batch in batches(found):
                with database.write() as tx, Ledger(tx, self.now) as ledger:
                    held = list(filter(None, map(ledger.hold_id, {one[0]: 0 for one in batch})))
                    sql = f"UPDATE {table} SET expires = ? WHERE id = ? AND version = ?"
                    tx.many(sql, [(self.now, *version) for _, *version in batch])
                    for overlay in held:
                        overlay.last_expiry = max(overlay.last_expiry, self.now)
                        ledger.recount(overlay)
                yield {}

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
                statements.drop_proposals(tx, still_due)
                statements.drop_if_empty(tx, ids)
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
                "SELECT id FROM overlays o WHERE instance = ? AND (last_expiry > 0 AND ("
                "EXISTS (SELECT 1 FROM entries WHERE overlay = o.id AND expires <= ?) "
                f"OR EXISTS (SELECT 1 FROM history e WHERE overlay = o.id AND {_STALE}) "
                "OR NOT EXISTS (SELECT 1 FROM entries WHERE overlay = o.id)) "
                "OR id IN (SELECT overlay FROM history WHERE due <= ?)) ORDER BY address",
                (self.instance, *[self.now] * 4),
            )
        waiting = [(id, -1) for (id,) in reversed(due)]
        while waiting:
            counts = Counter[str]()
            with database.write() as tx, Ledger(tx, self.now) as ledger:
                work = 0
                while waiting and work < _BATCH:
                    id, after = waiting.pop()
                    scanned, resume = self._prune_overlay(ledger, id, after, counts)
                    if resume is not None:
                        waiting.append((id, resume))
                    work += 10 + scanned
            yield counts

    def _prune_overlay(
        self, ledger: Ledger, id: int, after: int, counts: Counter[str]
    ) -> tuple[int, int | None]:
        """One batch of one overlay. Returns its size, and where in history to go on, if at all."""
        tx = ledger.tx
        if not (overlay := ledger.hold_id(id)):
            return 0, None
        sql = f"SELECT id FROM entries WHERE overlay = ? AND expires <= ? LIMIT {_BATCH}"
        if ids := [entry for (entry,) in tx.run(sql, (id, self.now))]:
            counts.update(statements.drop_expired(tx, overlay, ids))
            return len(ids), after
        stale = tx.run(
            f"SELECT id, version, position FROM history e WHERE overlay = ? AND position >= ? "
            f"AND {_STALE} ORDER BY position LIMIT {_BATCH}",
            (id, after, self.now, self.now),
        )
        merges.pass_on_parts(tx, [row[:2] for row in stale])
        statements.drop_history(tx, [row[:2] for row in stale])
        statements.drop_derived(tx, [id], [row[0] for row in stale])
        counts["history"] += len(stale)
        statements.drop_if_empty(tx, [id])
        return len(stale), stale[-1][2] if len(stale) == _BATCH else None

    def _notebooks(self, database: Database) -> list[dict[str, int]]:
        where = Conditions("instance = ? AND expires <= ?", self.instance, self.now)
        with database.write() as tx:
            expired = notebooks.select(tx, where, "ORDER BY expires LIMIT 50" + tx.for_update)
            return [statements.drop_notebook(tx, notebook) for notebook in expired]

    def _aged(self, database: Database, cutoff: int) -> Iterator[dict[str, int]]:
        aged = {"runs": (self._drop_runs, "started"), "sessions": (self._drop_sessions, "used")}
        for table, (drop, time) in aged.items():
            start, more = -1, True
            while more:
                # Each batch starts where the last ended, and not among the dead rows before it.
                where = self._old(table)
                where.add(f"instance = ? AND {time} >= ?", self.instance, start)
                sql = f"SELECT id, {time} FROM {table} WHERE {where} ORDER BY {time} LIMIT {_BATCH}"
                with database.write() as tx:
                    if not (found := tx.run(sql, where.values)):
                        break
                    counts = drop(tx, [id for id, _ in found])
                start, more = found[-1][1], len(found) == _BATCH
                yield counts
        with database.read() as tx:
            idle = self._without_session(tx)
        for id in idle:
            with database.write() as tx:
                overlay = overlays.by_id(tx, id, lock=True)
                if not overlay or overlay.position >= cutoff:  # It has just been written to.
                    continue
                counts = statements.drop_overlay(tx, id)
            yield counts
        with database.write() as tx:
            traces.drop_unused_texts(tx, self.instance, cutoff)

    def _old(self, table: str) -> Conditions:
        """The condition that runs or sessions are from before the cutoff."""
        cutoff = self.cutoff or -1
        if table == "runs":
            return Conditions(_OLD_RUN, cutoff, cutoff)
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
        statements.drop_by_id(tx, "notebooks", dropped)
        counts = Counter(sessions=len(going), notebooks=len(dropped))
        for id, session in its_overlays.items():
            if session in going:
                counts.update(statements.drop_overlay(tx, id))
        return counts


def renewed_entries_by_scope(tx: Transaction, job: Pruning) -> dict[str, list[str]]:
    """The ids of the entries that were renewed before the cutoff."""
    sql = (
        f"SELECT DISTINCT o.scope, e.id FROM {joined('history')} "
        "WHERE instance = ? AND ended_how = 'renewed' AND ended < ?"
    )
    found: dict[str, list[str]] = {}
    for scope, id in tx.run(sql, (job.instance, job.cutoff)):
        found.setdefault(scope, []).append(id)
    return found


def expired_versions(tx: Transaction, job: Pruning, ids: Sequence[str]) -> set[Version]:
    """The earlier versions of these entries that are pruned anyway."""
    sql = f"SELECT id, version FROM history e WHERE ({_STALE} OR {_WITH_ITS_ENTRY}) AND id IN"
    return set(run_in_batches(tx, sql, ids, job.now, job.now, job.now))


def kept_runs(tx: Transaction, job: Pruning, scope: str, ids: Sequence[str]) -> set[str]:
    """The runs that outlast the pruning, and may have seen these entries of one scope."""
    pairs, found = json.loads(scope), set[str]()
    for some in batches(ids) if pairs else [ids]:
        where = context_index.in_instance(job.instance, narrowed=bool(pairs))
        if pairs:
            context_index.narrow_to_readers(where, context_index.rarest(tx, pairs), some)
        where.add(f"NOT ({_OLD_RUN})", job.cutoff, job.cutoff)
        found.update(ids_where(tx, "runs", where))
    return found


def kept_snapshots(tx: Transaction, job: Pruning, scope: str) -> Iterator[str]:
    """What the sessions of one scope that outlast the pruning began with."""
    where = context_index.owned_by(tx, "sessions", job.instance, (), json.loads(scope))
    where.add("used >= ? AND snapshot IS NOT NULL", job.cutoff)
    for id in ids_where(tx, "sessions", where):
        yield tx.run("SELECT snapshot FROM sessions WHERE id = ?", (id,))[0][0]


def drop_renewed_copies(tx: Transaction, overlay: int, copies: Sequence[Version]) -> int:
    """Returns how many of the copies were still in history."""
    overlays.by_id(tx, overlay, lock=True)
    merges.pass_on_parts(tx, copies)
    dropped = []
    for id, of_entry in groupby(sorted(copies), key=itemgetter(0)):
        where = Conditions("id = ?", id)
        where.among("version", [version for _, version in of_entry])
        dropped += statements.drop_where(tx, "history", where)
    context_index.refresh(tx, "entries", dropped)
    return len(dropped)
