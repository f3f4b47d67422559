"""Copy one instance's live entries into another of the same store, as an import would add them."""

from collections import Counter
from functools import partial
from itertools import islice

from spacekit.admin.transfer.merging import Merger
from spacekit.core.errors import NotFoundError, RefusedError
from spacekit.core.text import listed
from spacekit.runtime.erasure_records import ErasureCheck, ErasureRecord, Erasures
from spacekit.runtime.instance import (
    Instance,
    OtherSpaceError,
    Progress,
    belongs_to,
    log,
    of_other_spaces,
)
from spacekit.runtime.tracing.audit import Action, action
from spacekit.runtime.tracing.events import StoreCopied
from spacekit.store import entries, forgetting, merges, transfer
from spacekit.store.deleting import erasures
from spacekit.store.listing import Selection, instances, overlays_of
from spacekit.store.rows import MergedPart, Row, stored_parts


def copy_entries(
    target: Instance,
    source: Selection,
    ignore_erasures: bool,
    actor: str | None,
    progress: Progress | None,
) -> dict[str, int]:
    """All or nothing. Returns how many `entries` and `overlays` were added, and how many
    entries were `skipped` or, as the target has erased them, left out as `erased`.
    """
    if source.instance == target.name:
        raise RefusedError("An instance cannot be copied into itself.", "Name another.")
    added, done, check = Counter[str](), 0, ErasureCheck(ignore_erasures)
    with action(target, actor) as act:
        erasures.begin_bulk_job(act.tx)
        _check_source(act, target.space, source.instance)
        records = map(ErasureRecord.of, erasures.in_order(act.tx))
        # What the source has kept past an erasure of its own was said later, whatever its date.
        erased = Erasures(one for one in records if not one.is_for(source.instance))
        for overlay in overlays_of(act.tx, source):
            overlay.count_to(act.tx, act.ledger.now)
            if overlay.address.notebook or not overlay.live:
                continue
            address, merger = overlay.address._replace(instance=target.name), None
            rows = entries.newest(act.tx, [overlay])
            while originals := list(islice(rows, transfer.PAGE)):
                copies = {row.id: _copy(act, row) for row in originals}
                batch = [
                    copy._asdict()
                    for id, copy in copies.items()
                    if not check.keeps_out(erased.of_version(address, copy, (source.instance, id)))
                ]
                added["erased"] += len(originals) - len(batch)
                if batch:  # An overlay's record has its scope's values, which may be erased ones.
                    merger = merger or Merger(act, address, added)
                    merger.entries(merger.without_twins(batch))  # As when a copy is copied back.
                done += len(originals)
                if progress:
                    progress(done)
            if merger:
                merger.close()
        counts = {kind: added[kind] for kind in ("entries", "overlays", "erased")}
        counts["skipped"] = done - counts["entries"] - counts["erased"]
        warnings = check.withdraw_overridden(act.tx)
        act.recorder.add(StoreCopied(counts, source.instance))
    for warning in warnings:
        log.warning("%s", warning)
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


def _copy(act: Action, row: Row) -> Row:
    """The copy keeps its writer's context, by which erasure finds it."""
    new_id = partial(forgetting.id_of_copy, act.instance)
    parts = [MergedPart(new_id(part.id), part.context) for part in merges.all_parts(act.tx, [row])]
    merged_from = stored_parts(parts) if parts else None
    return row._replace(id=new_id(row.id), run=act.id, approval=None, merged_from=merged_from)
