"""Find all that one erasure takes. A preview and the erasure itself both count what this finds."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from spacekit.store import context_index, deleting, entries, merges, notebooks
from spacekit.store.database import Transaction, batches, ids_where
from spacekit.store.deleting import FoundProposal, FoundVersion
from spacekit.store.ledger import Ledger
from spacekit.store.listing import Selection
from spacekit.store.notebooks import NotebookRow
from spacekit.store.overlays import Overlay
from spacekit.store.rows import VERSION_TABLES, Address, Row

KINDS = ("entries", "history", "notebooks", "sessions", "runs", "tokens", "proposals")


class Survey(NamedTuple):
    overlays: dict[int, Overlay]
    """The overlays that are locked, by id. A preview has none."""
    versions: set[FoundVersion]
    proposals: set[FoundProposal]
    notebooks: Sequence[str] = ()
    shared_notebooks: Sequence[str] = ()
    """Others have written in these, so they stay, without what their maker said."""
    sessions: Sequence[str] = ()
    runs: Sequence[str] = ()
    tokens: Sequence[str] = ()

    def counts(self) -> dict[str, int]:
        versions = Counter(version.table for version in self.versions)
        return {
            kind: versions[kind] if kind in VERSION_TABLES else len(getattr(self, kind))
            for kind in KINDS
        }

    def writing_runs(self) -> list[str]:
        return sorted({*(one.run for one in self.versions), *(one.run for one in self.proposals)})


def survey(tx: Transaction, wanted: Selection, ledger: Ledger | None = None) -> Survey:
    """Given a `ledger`, this locks what it finds, in the order in which writers do."""
    made = _notebooks(tx, wanted, tx.for_update if ledger else "")
    matching = [wanted, *_merges_with_entry(tx, wanted)]
    selections = matching + _parts_of_entry(tx, wanted)
    held = _hold_overlays(ledger, selections, made) if ledger else {}
    shared = [n for n in made if wanted.context and deleting.others_wrote_in(tx, n, wanted)]
    own = [notebook for notebook in made if notebook not in shared]
    for some in batches(own):
        selections.append(Selection(wanted.instance, addresses=tuple(n.address for n in some)))
    versions = {version for one in matching for version in deleting.versions_in(tx, one)}
    proposals = {proposal for one in selections for proposal in deleting.proposals_in(tx, one)}
    add_successors(tx, Survey(held, versions, proposals), ledger)
    for one in selections[len(matching) :]:
        versions.update(deleting.versions_in(tx, one))
    if ledger:  # An overlay that got its first match after the locks were taken came too late.
        versions = {version for version in versions if version.overlay in held}
        proposals = {proposal for proposal in proposals if proposal.overlay in held}
    callers = (_callers_rows(tx, table, wanted) for table in ("sessions", "runs", "tokens"))
    return Survey(held, versions, proposals, [n.id for n in own], [n.id for n in shared], *callers)


def add_successors(tx: Transaction, found: Survey, ledger: Ledger | None) -> None:
    """Add all that the found merges went into. A filter matches only the next step of a chain."""
    for table, row in merges.made_from(
        tx, [(v.id, v.version) for v in found.versions if v.is_merge]
    ):
        if isinstance(row, Row):
            found.versions.add(FoundVersion.of(table, row))
        else:
            found.proposals.add(FoundProposal(row.overlay, row.id, row.run))
        if ledger and row.overlay not in found.overlays and (held := ledger.hold_id(row.overlay)):
            found.overlays[held.id] = held  # A merge can reach an overlay's other name.


def _merges_with_entry(tx: Transaction, wanted: Selection) -> list[Selection]:
    """With one entry go the merges that it is a part of."""
    found = context_index.merged_from(tx, [wanted.entry]) if wanted.entry else ()
    return [wanted._replace(entry=merge, part=wanted.entry) for merge in found]


def _parts_of_entry(tx: Transaction, wanted: Selection) -> list[Selection]:
    """And so do the parts that were merged into it."""
    if not wanted.entry:
        return []
    parts = merges.still_merged_parts(tx, entries.all_versions(tx, [wanted.entry]))
    return [wanted._replace(entry=part) for part in sorted(parts)]


def _notebooks(tx: Transaction, wanted: Selection, lock: str) -> list[NotebookRow]:
    if wanted.entry:
        return []
    where = wanted.callers_rows(tx, "notebooks")
    if wanted.memories:
        where.among("memory", wanted.memories)
    if wanted.stated_until is not None:
        where.add("created <= ?", wanted.stated_until)
    return notebooks.select(tx, where, f"ORDER BY id{lock}")


def _hold_overlays(
    ledger: Ledger, selections: list[Selection], made: list[NotebookRow]
) -> dict[int, Overlay]:
    addresses = {notebook.address for notebook in made}
    for wanted in selections:
        addresses |= deleting.overlays_holding(ledger.tx, wanted)
        if not wanted.entry:  # An overlay's record holds its scope values, even with no entries.
            addresses |= deleting.overlays_scoped_to(ledger.tx, wanted)
    in_order = batches(sorted(addresses, key=Address.digest))
    return {overlay.id: overlay for some in in_order for overlay in ledger.hold(some)}


def _callers_rows(tx: Transaction, table: str, wanted: Selection) -> list[str]:
    if wanted.entry or wanted.memories:
        return []
    if wanted.exact and table == "tokens":  # A service must not revoke what an operator has made.
        return []
    where = wanted.callers_rows(tx, table)
    if wanted.stated_until is not None:
        where.add(f"{'created' if table == 'tokens' else 'started'} <= ?", wanted.stated_until)
    if table == "runs":
        where.add("actor IS NULL")  # People's actions hold no text, and are the audit trail.
    return ids_where(tx, table, where)
