"""Delete all that is due and, given an age, older traces, sessions and history."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import chain

from spacekit.admin.entries import listing
from spacekit.core.errors import RefusedError
from spacekit.core.text import canonical_json
from spacekit.definitions.names import SESSION
from spacekit.definitions.sources.source import NoFiles
from spacekit.runtime.instance import Instance, Progress
from spacekit.runtime.prompt.snapshots import versions_in_events, versions_in_session
from spacekit.runtime.recall.indexing import rebuild_spoiled
from spacekit.runtime.tracing.audit import action, actor_name
from spacekit.runtime.tracing.events import StorePruned
from spacekit.store import entries, traces
from spacekit.store.database import PAUSE_FOR_WRITERS, Transaction, batches
from spacekit.store.deleting import pruning
from spacekit.store.deleting.pruning import Pruning
from spacekit.store.entries import Version
from spacekit.store.listing import Selection
from spacekit.store.rows import Ended, Row


def prune(
    instance: Instance,
    older_than: timedelta | None,
    apply_retention: bool,
    actor: str | None,
    dry_run: bool,
    progress: Progress | None,
) -> dict[str, int]:
    now = instance.now()
    if older_than is not None and older_than < timedelta():
        raise RefusedError("`older_than` is negative.", "Pass how old a trace must be to go.")
    age = None if older_than is None else min(now, older_than // timedelta(microseconds=1))
    job = Pruning(instance.name, now, None if age is None else now - age)
    if apply_retention:
        if isinstance(instance.catalog.source, NoFiles):
            raise RefusedError("To apply retention takes the Space's files.", "Pass --space.")
        with instance.database.read() as tx:
            hidden = listing.hidden_by_retention(tx, instance, Selection(instance.name))
        job = job._replace(hidden_until=hidden)
    if dry_run:
        with instance.database.read() as tx:
            planned = job.preview(tx)
        for _, copies in _renewed_copies(instance, job):
            planned["history"].update(copies)
        return {kind: len(rows) for kind, rows in planned.items()}
    actor, counts = actor_name(actor), Counter[str]()
    try:
        for batch in chain(job.run(instance.database), _drop_renewed_copies(instance, job)):
            counts.update(batch)
            if progress:
                progress(counts.total())
            time.sleep(PAUSE_FOR_WRITERS)
    finally:  # What an interrupted job has deleted is gone too.
        totals = {kind: counts[kind] for kind in pruning.KINDS}
        with action(instance, actor, claim=False) as act:
            act.recorder.add(StorePruned(totals))
    rebuild_spoiled(instance.database)
    instance.database.scrub(1)
    return totals


def _renewed_copies(instance: Instance, job: Pruning) -> Iterator[tuple[int, Sequence[Version]]]:
    """Batches of the copies that can go, each with its overlay."""
    if job.cutoff is None:
        return
    with instance.database.read() as tx:
        renewed = pruning.renewed_entries_by_scope(tx, job)
    for scope, ids in renewed.items():
        with instance.database.read() as tx:
            found = _needless_copies(tx, job, scope, ids)
        for overlay, copies in found.items():
            yield from ((overlay, batch) for batch in batches(copies))


def _drop_renewed_copies(instance: Instance, job: Pruning) -> Iterator[dict[str, int]]:
    for overlay, copies in _renewed_copies(instance, job):
        with instance.database.write() as tx:
            dropped = pruning.drop_renewed_copies(tx, overlay, copies)
        yield {"history": dropped}


def _needless_copies(
    tx: Transaction, job: Pruning, scope: str, ids: list[str]
) -> dict[int, list[Version]]:
    """By overlay, the copies in history that only repeat a later version, and that no kept trace
    or session refers to. All entries with these `ids` have the one `scope`.
    """
    kept_runs, wanted = pruning.kept_runs(tx, job, scope, ids), set(ids)
    needed = {
        version
        for run in kept_runs
        for version in versions_in_events(traces.events_of(tx, run))
        if version[0] in wanted
    }
    for snapshot in pruning.kept_snapshots(tx, job, scope):
        needed.update(one for one in versions_in_session(snapshot) if one[0] in wanted)
    found = defaultdict(list)
    for some in batches(ids):
        current, expired = entries.current(tx, some), pruning.expired_versions(tx, job, some)
        pasts = defaultdict[str, list[Ended]](list)
        for past in entries.history(tx, some):
            if (past.row.id, past.row.version) not in expired:
                pasts[past.row.id].append(past)
        for id in pasts:
            for copy in _repeated_later(pasts[id], current.get(id)):
                # Undoing the run that renewed a version brings that version back.
                unused = (id, copy.row.version) not in needed and copy.run not in kept_runs
                if unused and copy.time < (job.cutoff or 0):
                    found[copy.row.overlay].append((id, copy.row.version))
    return found


def _repeated_later(pasts: list[Ended], current: Row | None) -> Iterator[Ended]:
    """The renewed versions of one entry that a later version says again for the same caller.

    So each caller's last copy stays, and returns if whoever wrote over it is erased. One caller's
    sessions share one copy.
    """
    later_versions = {(current.text, current.key, current.context)} if current else set()
    later_copies = set()
    for past in reversed(pasts):
        if past.is_set_aside:
            continue
        row = past.row
        exactly = row.text, row.key, row.context
        in_any_session = row.text, row.key, canonical_json(json.loads(row.context) | {SESSION: ""})
        if past.how == "renewed":
            if exactly in later_versions or in_any_session in later_copies:
                yield past
            later_copies.add(in_any_session)
        later_versions.add(exactly)
