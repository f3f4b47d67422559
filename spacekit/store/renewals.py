"""The copies that remembering a fact again leaves in history, and the rows that may need them."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from spacekit.store import context_index, deleting, merges
from spacekit.store.database import Conditions, Transaction, batches, ids_where, marks
from spacekit.store.entries import Version
from spacekit.store.listing import joined
from spacekit.store.overlays import by_id
from spacekit.store.pruning import EXPIRED_HISTORY, OLD_RUN, Pruning


def entries_by_scope(tx: Transaction, job: Pruning) -> dict[str, list[str]]:
    """The ids of the entries that were renewed before the cutoff."""
    sql = (
        f"SELECT DISTINCT o.scope, e.id FROM {joined('history')} "
        "WHERE instance = ? AND ended_how = 'renewed' AND ended < ?"
    )
    found: dict[str, list[str]] = {}
    for scope, id in tx.run(sql, (job.instance, job.cutoff)):
        found.setdefault(scope, []).append(id)
    return found


def expired(tx: Transaction, job: Pruning, ids: Sequence[str]) -> set[Version]:
    """The earlier versions of these entries that are pruned anyway."""
    sql = f"SELECT id, version FROM history e WHERE id IN ({marks(ids)}) AND {EXPIRED_HISTORY}"
    return set(tx.run(sql, (*ids, *[job.now] * EXPIRED_HISTORY.count("?"))))


def kept_runs(tx: Transaction, job: Pruning, scope: str, ids: Sequence[str]) -> set[str]:
    """The runs that outlast the pruning, and may have seen these entries of one scope."""
    pairs, found = json.loads(scope), set[str]()
    for some in batches(ids) if pairs else [ids]:
        where = context_index.in_instance(job.instance, narrowed=bool(pairs))
        if pairs:
            context_index.narrow_to_readers(where, context_index.rarest(tx, pairs), some)
        where.add(f"NOT ({OLD_RUN})", job.cutoff, job.cutoff)
        found.update(ids_where(tx, "runs", where))
    return found


def kept_snapshots(tx: Transaction, job: Pruning, scope: str) -> Iterator[str]:
    """What the sessions of one scope that outlast the pruning began with."""
    where = context_index.owned_by(tx, "sessions", job.instance, (), json.loads(scope))
    where.add("used >= ? AND snapshot IS NOT NULL", job.cutoff)
    for id in ids_where(tx, "sessions", where):
        yield tx.run("SELECT snapshot FROM sessions WHERE id = ?", (id,))[0][0]


def drop(tx: Transaction, overlay: int, copies: Sequence[Version]) -> int:
    """Returns how many of the copies were still in history."""
    by_id(tx, overlay, lock=True)
    merges.pass_on_parts(tx, copies)
    dropped = []
    for id, of_entry in groupby(sorted(copies), key=itemgetter(0)):
        where = Conditions("id = ?", id)
        where.among("version", [version for _, version in of_entry])
        dropped += deleting.drop_where(tx, "history", where)
    context_index.refresh(tx, "entries", dropped)
    return len(dropped)
