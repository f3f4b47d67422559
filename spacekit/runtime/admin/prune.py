"""Delete what has expired and, given an age, older traces and sessions."""

import time
from collections import Counter
from datetime import timedelta

from spacekit.errors import RefusedError
from spacekit.runtime.instance import Instance, Progress
from spacekit.runtime.tracing.audit import action, actor_name
from spacekit.runtime.tracing.events import StorePruned
from spacekit.store import pruning


def prune(
    instance: Instance,
    older_than: timedelta | None,
    actor: str | None,
    dry_run: bool,
    progress: Progress | None,
) -> dict[str, int]:
    now = instance.now()
    if older_than is not None and older_than < timedelta():
        raise RefusedError("`older_than` is negative.", "Pass how old a trace must be to go.")
    age = None if older_than is None else min(now, older_than // timedelta(microseconds=1))
    job = pruning.Pruning(instance.name, now, None if age is None else now - age)
    if dry_run:
        with instance.database.snapshot() as tx:
            return job.preview(tx)
    actor, counts = actor_name(actor), Counter[str]()
    try:
        for batch in job.run(instance.database):
            counts.update(batch)
            if progress:
                progress(counts.total())
            time.sleep(0.005)  # Lets a waiting writer in.
    finally:  # What an interrupted job has deleted is gone too.
        totals = {kind: counts[kind] for kind in pruning.KINDS}
        with action(instance, actor) as act:
            act.recorder.add(StorePruned(totals))
    return totals
