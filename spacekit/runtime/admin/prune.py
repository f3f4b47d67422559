"""Delete all that is due and, given an age, older traces, sessions and history."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import chain

from spacekit.definitions.sources.source import NoFiles
from spacekit.errors import RefusedError
from spacekit.runtime.admin import listing
from spacekit.runtime.admin.counts import reported
from spacekit.runtime.admin.renewed_copies import needless_copies
from spacekit.runtime.instance import Instance, Progress
from spacekit.runtime.recall.indexing import rebuild_spoiled
from spacekit.runtime.tracing.audit import action, actor_name
from spacekit.runtime.tracing.events import StorePruned
from spacekit.store import pruning, renewals
from spacekit.store.database import PAUSE_FOR_WRITERS, batches
from spacekit.store.entries import Version
from spacekit.store.listing import Selection
from spacekit.store.pruning import Pruning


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
        return reported({kind: len(rows) for kind, rows in planned.items()})
    actor, counts = actor_name(actor), Counter[str]()
    try:
        for batch in chain(job.run(instance.database), _drop_renewed_copies(instance, job)):
            counts.update(batch)
            if progress:
                progress(counts.total())
            time.sleep(PAUSE_FOR_WRITERS)
    finally:  # What an interrupted job has deleted is gone too.
        totals = reported({kind: counts[kind] for kind in pruning.KINDS})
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
        renewed = renewals.entries_by_scope(tx, job)
    for scope, ids in renewed.items():
        with instance.database.read() as tx:
            found = needless_copies(tx, job, scope, ids)
        for overlay, copies in found.items():
            yield from ((overlay, batch) for batch in batches(copies))


def _drop_renewed_copies(instance: Instance, job: Pruning) -> Iterator[dict[str, int]]:
    for overlay, copies in _renewed_copies(instance, job):
        with instance.database.write() as tx:
            dropped = renewals.drop(tx, overlay, copies)
        yield {"history": dropped}
