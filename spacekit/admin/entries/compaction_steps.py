"""The steps of a compaction, and which entries may share one."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.core.text import listed
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import SESSION
from spacekit.runtime.bindings import Renames
from spacekit.runtime.entries import planning
from spacekit.runtime.entries.before_write import WriteCheck
from spacekit.runtime.entries.changes import (
    C,
    Fact,
    Removal,
    check_personal_data,
    checked_text,
    reason_to_hold,
)
from spacekit.runtime.entries.duplicates import wording
from spacekit.runtime.entries.entry import budget_cost, metadata_in, version_of
from spacekit.runtime.entries.planning import provenance_of
from spacekit.runtime.instance import Instance
from spacekit.runtime.learning.question import ABOUT_IDS, ONLY_DATA, about_memory, check_ids
from spacekit.runtime.prompt.rendering import entry_as_data
from spacekit.runtime.tools.file_text import is_file
from spacekit.store import entries, overlays
from spacekit.store.deleting import statements
from spacekit.store.listing import Selection
from spacekit.store.rows import Address, Row

if TYPE_CHECKING:
    from spacekit.llm import Asker


Reason = Literal["copies", "paraphrases", "superseded", "passing"]
ContextPairs = frozenset[tuple[str, str]]
_INSTRUCTIONS = "\n".join(
    [
        "You tidy an agent's memory. You are given JSON: what the `memory` is for, and its "
        "`entries`, oldest first.",
        ONLY_DATA,
        "Under `merge`, list entries that state one fact in different words, with one text that "
        "keeps every detail of them and adds none. A statement and its opposite are not one fact.",
        "Under `drop`, list each entry that a later one has `superseded`, and each that was only a "
        "`passing` status and is of no use any more.",
        "Never name a pinned entry. An entry that only repeats a pinned one is superseded.",
        f"{ABOUT_IDS} When in doubt, leave an entry out of your answer, and it stays as it is.",
    ]
)


class Step(NamedTuple):
    reason: Reason
    rows: list[Row]
    """The versions that it was planned for."""
    merged: Row | None
    """What takes their place, under the id of one of them. None if they are dropped."""
    hold: str | None = None
    """Why it must wait for a person, if it must."""


def same_wording(rows: Iterable[Row]) -> list[list[Row]]:
    """The keyless entries that have a copy, each set with the one to keep first."""
    sets = defaultdict[str, list[Row]](list)
    for row in sorted(rows, key=lambda row: (row.pinned, row.position), reverse=True):
        if not row.key:
            sets[wording(row.text)].append(row)
    return [copies for copies in sets.values() if len(copies) > 1]


def merges_of_copies(sets_of_copies: Iterable[list[Row]]) -> Iterator[Step]:
    """Where the copies of a text cannot all be merged, those with equal metadata still are."""
    for copies in sets_of_copies:
        if step := _merge_of(copies):
            yield step
            continue
        alike = defaultdict[str | None, list[Row]](list)
        for row in copies:
            alike[row.metadata].append(row)
        yield from filter(None, (_merge_of(some) for some in alike.values() if len(some) > 1))


def _merge_of(copies: list[Row]) -> Step | None:
    try:
        return Step("copies", copies, merged_without_loss(copies, copies[0].text))
    except RefusedError:
        return None


def merged_without_loss(rows: Sequence[Row], text: str) -> Row:
    """One entry for several, under the first's id. Raises where that would lose something."""
    merged = planning.merged_row(rows, text, planning.key_of(rows))
    if any(row.key not in (None, merged.key) for row in rows):
        raise RefusedError("They have different keys.")
    kept = metadata_in(merged.metadata).items()
    if not all(metadata_in(row.metadata).items() <= kept for row in rows):
        raise RefusedError("Their metadata disagree.")
    return merged


class CompactionGroup(NamedTuple):
    addresses: dict[int, Address]
    """The overlay under each name that it has had, by id."""
    writers: tuple[str, ...]
    rows: list[Row]
    """Oldest first."""


class Grouper:
    """Which entries are compacted together: those of one overlay, one writer and one caller."""

    def __init__(
        self, instance: Instance, renames: Renames, wanted: Selection, ignore: Collection[str]
    ) -> None:
        self._instance, self._wanted, self._ignore = instance, wanted, ignore
        self._renames = renames
        self.dividing_keys: set[str] = set()
        """The context keys that split one writer's entries in one overlay into groups."""
        self.keys_dividing_copies: set[str] = set()

    def groups(self) -> Iterator[CompactionGroup]:
        """Each overlay is read in a transaction of its own, which ends before its groups come."""
        with self._instance.database.read() as tx:
            holding = statements.overlays_holding(tx, self._wanted, ["entries"])
        for names in sorted({tuple(self._renames.addresses(one)) for one in holding}):
            with self._instance.database.read() as tx:
                days = self._renames.retention_days(names[0].memory)
                found = overlays.find_counted(tx, names, self._instance.now(), days)
                rows = list(entries.newest(tx, found))[::-1]
            by_writer = defaultdict[tuple[str, ...], list[Row]](list)
            for row in rows:
                if self._wanted.context.items() <= json.loads(row.context).items():
                    by_writer[self._renames.writers(row.agent)].append(row)
            addresses = {overlay.id: overlay.address for overlay in found}
            for writers, own in by_writer.items():
                yield from (
                    CompactionGroup(addresses, writers, some) for some in self._by_caller(own)
                )

    def by_context(self, rows: list[Row]) -> Iterable[list[Row]]:
        """A group by its sessions too, since only copies are known to be one fact across them."""
        return self._split(rows, self._context)

    def _by_caller(self, rows: list[Row]) -> list[list[Row]]:
        groups = self._split(rows, self._caller)
        for copies in same_wording(rows) if len(groups) > 1 else ():
            self.keys_dividing_copies |= _differing_keys(map(self._caller, copies))
        return groups

    def _split(self, rows: list[Row], pairs_of: Callable[[Row], ContextPairs]) -> list[list[Row]]:
        groups = defaultdict[ContextPairs, list[Row]](list)
        for row in rows:
            groups[pairs_of(row)].append(row)
        self.dividing_keys |= _differing_keys(groups)
        return list(groups.values())

    def _context(self, row: Row) -> ContextPairs:
        pairs = json.loads(row.context).items()
        return frozenset(pair for pair in pairs if pair[0] not in self._ignore)

    def _caller(self, row: Row) -> ContextPairs:
        """The session counts only where nothing else tells two people apart."""
        context = self._context(row)
        return frozenset(pair for pair in context if pair[0] != SESSION) or context


def _differing_keys(contexts: Iterable[ContextPairs]) -> set[str]:
    first, *others = contexts
    return {key for other in others for key, _ in first ^ other}


class ProposedMerge(Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str], Meta(description="Two or more.")]
    text: str


class Drop(Struct, forbid_unknown_fields=True):
    id: str
    reason: Literal["superseded", "passing"]


class Tidying(Struct, forbid_unknown_fields=True):
    merge: list[ProposedMerge] | None = None
    drop: list[Drop] | None = None


class ModelPlanner:
    """The steps that take a model: merging paraphrases, and dropping what no longer holds.

    What a model asks for is screened and held as a write by the entries' agent would be.
    """

    def __init__(
        self, instance: Instance, asker: "Asker", name: str, memory: Memory | None
    ) -> None:
        """`memory` is None if its file is gone."""
        self._instance, self._asker, self._name, self._memory = instance, asker, name, memory
        self._about = about_memory(name, memory.description if memory else None, instance.now())
        self.refused: list[str] = []

    def steps(
        self,
        rows: Sequence[Row],
        of_copies: Sequence[Step],
        by_context: Callable[[list[Row]], Iterable[list[Row]]],
    ) -> list[Step]:
        """All steps for one group. The model sees it as the steps `of_copies` would leave it.

        `by_context` splits it into the entries that one request may show together.
        """
        steps = {step.merged.id: step for step in of_copies if step.merged}
        gone = {row.id for step in of_copies for row in step.rows}
        left = [row for row in rows if row.id not in gone]
        left += [step.merged for step in of_copies if step.merged]
        texts = {row.text: row.id for row in left if not row.key}
        left.sort(key=lambda row: row.position)
        for piece in (piece for some in by_context(left) for piece in _pieces(some)):
            for step in self._ask_about(piece, texts):
                originals = [
                    original
                    for row in step.rows
                    for original in (steps.pop(row.id).rows if row.id in steps else [row])
                ]
                merged = step.merged and step.merged._replace(
                    merged_from=provenance_of(originals, step.merged.text)
                )
                steps[step.rows[0].id] = step._replace(rows=originals, merged=merged)
        return list(steps.values())

    def _ask_about(self, piece: list[Row], texts: dict[str, str]) -> Iterator[Step]:
        """`texts` has the id for each keyless text of the group, and gains those of the merges."""
        shown = {row.id: row for row in piece}
        data = self._about | {"entries": [entry_as_data(version_of(row)) for row in piece]}
        answer = self._asker.ask(_INSTRUCTIONS, data, Tidying)
        to_merge, to_drop = answer.merge or [], answer.drop or []
        dropped = [drop.id for drop in to_drop]
        check_ids([id for merge in to_merge for id in merge.ids] + dropped, shown)
        for merge in to_merge:
            try:
                yield self._merge_of([shown[id] for id in merge.ids], merge.text, texts)
            except RefusedError as error:
                self.refused.append(f"To merge {listed(merge.ids)}: {error.message}")
        for drop in to_drop:
            try:
                yield self._drop_of(shown[drop.id], drop.reason, len(dropped) == len(shown))
            except RefusedError as error:
                self.refused.append(f"To drop {drop.id}: {error.message}")

    def _drop_of(self, row: Row, reason: Reason, drops_all: bool) -> Step:
        if row.pinned:
            raise RefusedError("It is pinned.")
        if reason == "superseded" and drops_all:
            raise RefusedError("No entry is left to supersede it.")
        removal = self._screen(Removal(row.id, row.key), row)
        return Step(reason, [row], None, reason_to_hold(removal, self._memory))

    def _merge_of(self, rows: list[Row], text: str, texts: dict[str, str]) -> Step:
        if len(rows) < 2:
            raise RefusedError("A merge takes two entries or more.")
        if any(row.pinned for row in rows):  # A model's wording could drop what it says.
            raise RefusedError("A pinned entry is not reworded.")
        rows.sort(key=lambda row: (bool(row.key), row.position), reverse=True)
        ids = tuple(row.id for row in rows)
        fact = self._screen(Fact(checked_text(text), rows[0].key, ids), rows[0])
        if self._memory:
            check_personal_data(self._memory, fact)
        merged = merged_without_loss(rows, fact.text)
        if not merged.key:
            if (other := texts.get(merged.text, merged.id)) not in ids:
                raise RefusedError(f"Entry {other} already has that text.")
            texts[merged.text] = merged.id
        return Step("paraphrases", rows, merged, reason_to_hold(fact, self._memory))

    def _screen(self, change: C, row: Row) -> C:
        refused, context = (
            self._memory.refused_kinds if self._memory else (),
            json.loads(row.context),
        )
        return WriteCheck(self._instance, self._name, refused, row.agent, context).passed(change)


def _pieces(rows: Sequence[Row]) -> list[list[Row]]:
    """Each fits one request. The files of the `files` tool are the agent's to tidy."""
    pieces, characters_left = list[list[Row]](), 0
    for row in rows:
        if is_file(row.key):
            continue
        if (cost := budget_cost(row.characters)) > characters_left:
            pieces.append([])
            characters_left = limits.MODEL_PIECE_CHARACTERS
        pieces[-1].append(row)
        characters_left -= cost
    return [piece for piece in pieces if not all(row.pinned for row in piece)]
