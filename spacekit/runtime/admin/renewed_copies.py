"""Find the copies in history that only repeat a later version, and that nothing kept refers to."""

import json
from collections import defaultdict
from collections.abc import Iterator

from spacekit.definitions.names import SESSION
from spacekit.runtime.prompt.snapshots import versions_in_events, versions_in_session
from spacekit.store import entries, renewals, traces
from spacekit.store.database import Transaction, batches
from spacekit.store.entries import Version
from spacekit.store.pruning import Pruning
from spacekit.store.rows import Ended, Row
from spacekit.text import canonical_json


def needless_copies(
    tx: Transaction, job: Pruning, scope: str, ids: list[str]
) -> dict[int, list[Version]]:
    """Of these entries, which have one scope. The copies are given by overlay."""
    kept_runs, wanted = renewals.kept_runs(tx, job, scope, ids), set(ids)
    needed = {
        version
        for run in kept_runs
        for version in versions_in_events(traces.events_of(tx, run))
        if version[0] in wanted
    }
    for snapshot in renewals.kept_snapshots(tx, job, scope):
        needed.update(one for one in versions_in_session(snapshot) if one[0] in wanted)
    found = defaultdict(list)
    for some in batches(ids):
        current, expired = entries.current(tx, some), renewals.expired(tx, job, some)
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
