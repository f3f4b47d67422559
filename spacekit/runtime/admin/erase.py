"""What erasure removes for good: entries with their history and vectors, notebooks, sessions,
tokens, and what runs said."""

from collections import Counter

from spacekit.runtime.entries.duplicates import live_duplicate
from spacekit.runtime.renames import Renames
from spacekit.runtime.tracing.redaction import redact_run
from spacekit.store import deleting, entries, notebooks, overlays, sessions, traces
from spacekit.store.database import Conditions, Transaction, batches, ids_where, owned_by
from spacekit.store.ledger import Ledger
from spacekit.store.listing import Selection
from spacekit.store.overlays import Overlay

_KINDS = ("entries", "history", "notebooks", "sessions", "runs", "tokens")


def erase(ledger: Ledger, renames: Renames, wanted: Selection) -> dict[str, int]:
    """Returns how many of each kind went."""
    tx, counts = ledger.tx, Counter[str]()
    if not wanted.entry:
        counts.update(_erase_notebooks(tx, wanted))
    for id in deleting.overlays_holding(tx, wanted):
        if overlay := ledger.hold_id(id):
            counts.update(_erase_entries(ledger, renames, overlay, wanted))
    if not wanted.entry:  # An overlay's record holds its scope values, even with no entries.
        deleting.drop_empty_overlays(tx, wanted)
    if not wanted.entry and not wanted.memories:
        counts.update(_erase_conversations(tx, wanted))
    return {kind: counts[kind] for kind in _KINDS}


def _erase_notebooks(tx: Transaction, wanted: Selection) -> Counter[str]:
    where, counts = owned_by(wanted.instance, wanted.agents, wanted.context), Counter[str]()
    if wanted.memories:
        where.among("memory", wanted.memories)
    for notebook in notebooks.select(tx, where, "ORDER BY id" + tx.for_update):
        if wanted.context and deleting.others_wrote_in(tx, notebook, wanted):
            notebooks.disown(tx, notebook.id)
        else:
            counts.update(deleting.drop_notebook(tx, notebook))
    return counts


def _erase_entries(
    ledger: Ledger, renames: Renames, overlay: Overlay, wanted: Selection
) -> dict[str, int]:
    erased = deleting.drop_versions(ledger.tx, "entries", overlay.id, wanted)
    history = deleting.drop_versions(ledger.tx, "history", overlay.id, wanted)
    # Where callers share an overlay, the erased write may have covered someone else's.
    pasts = entries.history(ledger.tx, erased)
    for past in {past.row.id: past for past in pasts if past.how != "undone"}.values():
        if past.how in ("replaced", "renewed"):
            group = overlays.find(ledger.tx, renames.addresses(overlay.address))
            if not live_duplicate(ledger, group, renames.writers(past.row.agent), past.row):
                ledger.restore(past.row)
    ledger.recount(overlay)
    deleting.drop_if_empty(ledger.tx, overlay.id)
    return {"entries": len(erased), "history": len(history)}


def _erase_conversations(tx: Transaction, wanted: Selection) -> dict[str, int]:
    where = owned_by(wanted.instance, wanted.agents, wanted.context)
    ended = ids_where(tx, "sessions", where)
    for batch in batches(ended):
        sessions.delete(tx, batch)
    tokens = deleting.drop_where(tx, "tokens", where)
    where.add("actor IS NULL")  # People's actions hold no text, and are the audit trail.
    runs = ids_where(tx, "runs", where)
    if wanted.agents or wanted.context:
        # A run that outlived an erasure has no context to be found by, and may have said more.
        outlived = Conditions("instance = ? AND finished IS NULL AND erased = 1", wanted.instance)
        for id in runs + ids_where(tx, "runs", outlived):
            redact_run(tx, id)
    else:
        for batch in batches(runs):
            traces.delete(tx, batch)
        deleting.drop_seed_copies(tx, wanted.instance)
    return {"sessions": len(ended), "runs": len(runs), "tokens": len(tokens)}
