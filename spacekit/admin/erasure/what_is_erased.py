"""Find all that one erasure takes, and word the warnings about what it may miss.

A preview and the erasure itself both count what `survey` finds. The warnings are there so that
"nothing" or "done" is never taken for more than it is.
"""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from spacekit.core.text import did_you_mean, listed
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.names import AGENT, MEMORY, SESSION
from spacekit.definitions.sources.source import NoFiles
from spacekit.runtime.bindings import parse_file
from spacekit.runtime.tools.file_text import is_file
from spacekit.store import context_index, entries, merges, notebooks, overlays, sessions
from spacekit.store.database import Transaction, batches, ids_where
from spacekit.store.deleting import statements
from spacekit.store.deleting.statements import FoundProposal, FoundVersion
from spacekit.store.ledger import Ledger
from spacekit.store.listing import Selection
from spacekit.store.notebooks import NotebookRow
from spacekit.store.overlays import Overlay
from spacekit.store.rows import VERSION_TABLES, Address, Row

KINDS = ("entries", "history", "notebooks", "sessions", "runs", "tokens", "proposals")


class ErasureSurvey(NamedTuple):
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

    @property
    def is_empty(self) -> bool:
        return not any(self.counts().values())

    def writing_runs(self) -> list[str]:
        return sorted({*(one.run for one in self.versions), *(one.run for one in self.proposals)})


def survey(tx: Transaction, wanted: Selection, ledger: Ledger | None = None) -> ErasureSurvey:
    """Given a `ledger`, this locks what it finds, in the order in which writers do."""
    made = _notebooks(tx, wanted, tx.for_update if ledger else "")
    matching = [wanted, *_merges_with_entry(tx, wanted)]
    selections = matching + _parts_of_entry(tx, wanted)
    held = _hold_overlays(ledger, selections, made) if ledger else {}
    shared = [n for n in made if wanted.context and statements.others_wrote_in(tx, n, wanted)]
    own = [notebook for notebook in made if notebook not in shared]
    for some in batches(own):
        selections.append(Selection(wanted.instance, addresses=tuple(n.address for n in some)))
    versions = {version for one in matching for version in statements.versions_in(tx, one)}
    proposals = {proposal for one in selections for proposal in statements.proposals_in(tx, one)}
    add_successors(tx, ErasureSurvey(held, versions, proposals), ledger)
    for one in selections[len(matching) :]:
        versions.update(statements.versions_in(tx, one))
    if ledger:  # An overlay that got its first match after the locks were taken came too late.
        versions = {version for version in versions if version.overlay in held}
        proposals = {proposal for proposal in proposals if proposal.overlay in held}
    callers = (_callers_rows(tx, table, wanted) for table in ("sessions", "runs", "tokens"))
    return ErasureSurvey(
        held, versions, proposals, [n.id for n in own], [n.id for n in shared], *callers
    )


def add_successors(tx: Transaction, found: ErasureSurvey, ledger: Ledger | None) -> None:
    """Add all that the found merges went into. A filter matches only the next step of a chain."""
    found_merges = [(one.id, one.version) for one in found.versions if one.is_merge]
    for table, row in merges.made_from(tx, found_merges):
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
    """With one entry go the parts that were merged into it."""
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
        addresses |= statements.overlays_holding(ledger.tx, wanted)
        if not wanted.entry:  # An overlay's record holds its scope values, even with no entries.
            addresses |= statements.overlays_scoped_to(ledger.tx, wanted)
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


def unknown_keys(tx: Transaction, targets: Sequence[Selection]) -> list[str]:
    given = sorted({key for target in targets for key in target.context})
    unknown = [key for key in given if not context_index.has_key(tx, key)]
    known = context_index.keys(tx, 100) if unknown else []
    return [
        f"The store has never seen the context key '{key}', or holds nothing under it any more. "
        + did_you_mean(key, known, f"It has: {listed(known)}." if known else "Check --store.")
        for key in unknown
    ]


def other_instances(names: Sequence[str], verb: str = "erase") -> list[str]:
    if not names:
        return []
    return [
        f"Other instances hold matches, which this does not {verb}: {listed(names)}. "
        "Pass --instance NAME or --all-instances."
    ]


def doubtful_names(catalog: Catalog, target: Selection, *, found_any: bool) -> list[str]:
    """Why the memory or agent to erase may have its records under another name."""
    if isinstance(catalog.source, NoFiles) and (names := target.memories + target.agents):
        return [
            f"Without the Space's files, any earlier names of {listed(names)} are unknown, and "
            "what is stored under them stays. Pass --space."
        ]
    warnings = []
    for kind, names in (MEMORY, target.memories), (AGENT, target.agents):
        if names and (file := parse_file(catalog, kind, names[0])):
            warnings += [
                f"What is stored under an earlier name of '{names[0]}' stays. {finding}"
                for finding in file.findings
                if "'renamed_from'" in finding.help
            ]
        elif names and not found_any:
            warnings.append(f"The Space has no {kind.noun} '{names[0]}'. Check the name.")
    return warnings


def words_left_by_entry(tx: Transaction, target: Selection, others: Sequence[str]) -> list[str]:
    """The sessions in which the runs that wrote an entry may have said the same."""
    if not target.entry:
        return []
    rows = entries.all_versions(tx, [target.entry])
    overlay = overlays.by_id(tx, rows[0].overlay) if rows else None
    if not overlay or overlay.address.instance not in (target.instance, *others):
        return []
    named = dict.fromkeys(json.loads(row.context).get(SESSION) for row in rows)
    if not (ids := [id for id in named if id and sessions.has_messages(tx, id)]):
        return []
    return [
        f"The entry's words may stay in the messages of session {listed(ids)}. To take those "
        "too, erase with --context session=ID."
    ]


def files_edited_since(tx: Transaction, erased: Collection[FoundVersion]) -> set[str]:
    """The files that stay as someone else has edited them, perhaps with the erased lines."""
    files = {one.id for one in erased if is_file(one.key)}
    gone = {one.id for one in erased if one.table == "entries"}
    return set(entries.current(tx, files - gone))
