"""The rows that an erasure's survey found, less the words that other callers have in them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import TypeVar

from spacekit import limits
from spacekit.runtime.admin.erase_survey import Survey
from spacekit.runtime.entries.entry import metadata_in
from spacekit.runtime.tools.file_text import is_file
from spacekit.store import deleting, entries, merges, overlays, proposals, transfer
from spacekit.store.database import Transaction, batches
from spacekit.store.listing import Selection
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import HISTORY_FIELDS, Address, Row, parts_in, stored_parts
from spacekit.store.transfer import Fields
from spacekit.text import canonical_json

W = TypeVar("W", Row, ProposalRow)

_LEFT_OUT = "[…]"


class OwnRows:
    """Of one instance, in the form and the order of `transfer.rows`."""

    def __init__(self, tx: Transaction, wanted: Selection, found: Survey, now: int) -> None:
        self._tx, self._wanted, self._found, self._now = tx, wanted, found, now
        self.joint: set[str] = set()
        """The ids of the merges and files whose text others have a part in."""
        self._joint_merges: set[entries.Version] = set()

    def rows(self) -> Iterator[tuple[str, Fields]]:
        tx, found = self._tx, self._found
        yield from self._overlays()
        for run in transfer.with_ids(tx, "runs", found.runs, "started"):
            yield from transfer.run_with_events(tx, run, self._now)
        for session in transfer.with_ids(tx, "sessions", found.sessions, "started"):
            # The snapshot only refers to what the first prompt showed, which is not theirs.
            yield from transfer.session_with_messages(tx, session | {"snapshot": None})
        made = {"notebooks": [*found.notebooks, *found.shared_notebooks], "tokens": found.tokens}
        for table, ids in made.items():
            yield from ((table, row) for row in transfer.with_ids(tx, table, ids, "created"))

    def _overlays(self) -> Iterator[tuple[str, Fields]]:
        tx, found = self._tx, self._found
        versions, proposed = defaultdict[int, set[entries.Version]](set), defaultdict(set)
        for version in found.versions:
            versions[version.overlay].add((version.id, version.version))
        for one in found.proposals:
            proposed[one.overlay].add((one.id, one.run))
        scoped = deleting.overlays_scoped_to(tx, self._wanted)
        holding = filter(None, (overlays.by_id(tx, id) for id in {*versions, *proposed}))
        addresses = sorted(scoped | {one.address for one in holding}, key=Address.digest)
        for overlay in (one for some in batches(addresses) for one in overlays.find(tx, some)):
            address = overlay.address._asdict()
            if overlay.address in scoped:
                yield "overlays", address | {"position": overlay.position}
            for table, row in self._versions(versions[overlay.id]):
                yield table, address | row
            for proposal in proposals.with_ids(
                tx, {id for id, _ in proposed[overlay.id]}, now=self._now
            ):
                if (proposal.id, proposal.run) in proposed[overlay.id]:
                    lines = self._lines_of_others(entries.all_versions(tx, [proposal.entry]))
                    yield "proposals", address | self._own_part(proposal, lines)._asdict()
        self.joint.update(row.id for _, row in merges.made_from(tx, self._joint_merges))

    def _versions(self, wanted: set[entries.Version]) -> Iterator[tuple[str, Fields]]:
        by_table = {"entries": list[Fields](), "history": list[Fields]()}
        for id in sorted({id for id, _ in wanted}):
            stored: list[tuple[str, Row, tuple[object, ...]]]
            tx, now = self._tx, self._now
            stored = [("history", past.row, past[1:]) for past in entries.history(tx, [id], now)]
            stored += [("entries", row, ()) for row in entries.current(tx, [id], now).values()]
            versions = [row for _, row, _ in stored]
            words, lines = (
                words_of_others(tx, self._wanted, versions),
                self._lines_of_others(versions),
            )
            for table, row, ending in stored:
                if (row.id, row.version) in wanted:
                    values = (*self._own_part(_without(row, words), lines), *ending)
                    by_table[table].append(dict(zip(HISTORY_FIELDS, values, strict=False)))
        for table, rows in by_table.items():
            yield from ((table, row) for row in sorted(rows, key=lambda row: row["position"]))

    def _is_theirs(self, context: str) -> bool:
        return self._wanted.has_context(context)

    def _lines_of_others(self, versions: list[Row]) -> set[str]:
        """An edit of a file carries its earlier lines along. These are those that others began."""
        is_own: dict[str, bool] = {}
        for row in sorted(versions, key=lambda row: row.version, reverse=True):
            if is_file(row.key):
                is_own |= dict.fromkeys(
                    map(str.strip, row.text.split("\n")), self._is_theirs(row.context)
                )
        return {line for line in is_own if line and not is_own[line]}

    def _own_part(self, row: W, lines_of_others: set[str]) -> W:
        if lines_of_others and row.text:
            self.joint.add(row.id)  # A line that was only changed still has some of their words.
            lines = row.text.split("\n")
            own = (_LEFT_OUT if line.strip() in lines_of_others else line for line in lines)
            row = row._replace(text="\n".join(own)[: limits.ENTRY_CHARACTERS].strip())
        return self._without_others_parts(row)

    def _without_others_parts(self, row: W) -> W:
        """A merge is theirs by any one part, and names the context of each."""
        parts = parts_in(row.merged_from)
        own = [part for part in parts if self._is_theirs(part.context)]
        context = row.context
        if not self._is_theirs(context):  # With no part of their own, they had one further back.
            context = own[0].context if own else canonical_json(self._wanted.context)
        if own == parts and context == row.context:
            return row
        self.joint.add(row.id)
        if isinstance(row, Row):
            self._joint_merges.add((row.id, row.version))
        return row._replace(context=context, merged_from=stored_parts(own) if own else None)


def words_of_others(tx: Transaction, wanted: Selection, versions: list[Row]) -> set[Hashable]:
    """The keys and pairs of metadata that one entry's versions can only have inherited."""
    if not any(row.key or row.metadata for row in versions):
        return set()
    parts = {part.id for part in merges.all_parts(tx, versions)}
    own, others = set[Hashable](), set[Hashable]()
    for row in versions + entries.all_versions(tx, parts):
        words = own if wanted.has_context(row.context) else others
        words.update([row.key] if row.own_key else ())
        words.update(metadata_in(row.metadata).items() if row.own_metadata else ())
    return others - own


def _without(row: Row, words: set[Hashable]) -> Row:
    if not words:
        return row
    metadata = dict(metadata_in(row.metadata).items() - words)
    key = None if row.key in words else row.key
    return row._replace(key=key, metadata=canonical_json(metadata) if metadata else None)
