"""Copy one instance's live entries into another of the same store, as an import would add them."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from spacekit.errors import NotFoundError, RefusedError
from spacekit.runtime.backup.merging import Merger
from spacekit.runtime.instance import Instance, Progress, log
from spacekit.runtime.ownership import OtherSpaceError, belongs_to, of_other_spaces
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import StoreCopied
from spacekit.store import entries, merges, transfer
from spacekit.store.listing import Selection, instances, overlays_of
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Part, Row, stored_parts
from spacekit.store.transfer import Fields
from spacekit.text import digest, listed


def copy_entries(
    target: Instance, source: Selection, actor: str | None, progress: Progress | None
) -> dict[str, int]:
    """All or nothing. Returns how many `entries` and `overlays` were added, and `skipped`."""
    if source.instance == target.name:
        raise RefusedError("An instance cannot be copied into itself.", "Name another.")
    added, done = Counter[str](), 0
    with action(target, actor) as act:
        _check_source(act, target.space, source.instance)
        for overlay in overlays_of(act.tx, source):
            overlay.count_to(act.tx, act.ledger.now)
            if overlay.address.notebook or not overlay.live:
                continue
            merger = Merger(act, overlay.address._replace(instance=target.name), added)
            copies = _copies(act, overlay)
            while batch := list(islice(copies, transfer.PAGE)):
                if new := merger.without_twins(batch):  # As when a copy is copied back.
                    merger.entries(new)
                done += len(batch)
                if progress:
                    progress(done)
            merger.close()
        counts = {kind: added[kind] for kind in ("entries", "overlays")}
        counts["skipped"] = done - counts["entries"]
        act.recorder.add(StoreCopied(counts, source.instance))
    if not done:
        log.warning("The instance '%s' has no entries that match.", source.instance)
    return counts


def _check_source(act: Action, space: str | None, source: str) -> None:
    if owner := of_other_spaces(act.tx, space).get(source):
        message = f"{belongs_to(source, owner)}, and this Space is '{space}'."
        raise OtherSpaceError(message, "Copy it with --store outside any Space.")
    if source not in (known := [name for name in instances(act.tx) if name != act.instance]):
        help = f"It has: {listed(known)}." if known else "Check --store."
        raise NotFoundError(f"The store has no instance '{source}'.", help)


def _copies(act: Action, overlay: Overlay) -> Iterator[Fields]:
    """Each keeps its writer's context, by which erasure finds it."""

    def new_id(id: str) -> str:
        """An id is unique in a store. This one is the same each time, so a repeat adds nothing."""
        return digest(f"{act.instance}\0{id}")[:16]

    def copy(row: Row) -> Row:
        parts = [Part(new_id(part.id), part.context) for part in merges.all_parts(act.tx, [row])]
        merged_from = stored_parts(parts) if parts else None
        return row._replace(id=new_id(row.id), run=act.id, approval=None, merged_from=merged_from)

    return (copy(row)._asdict() for row in entries.newest(act.tx, [overlay]))
