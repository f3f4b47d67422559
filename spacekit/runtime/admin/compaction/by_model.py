"""The steps that take a model: merging paraphrases, and dropping what no longer holds."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from spacekit import limits
from spacekit.definitions.memory import Memory
from spacekit.errors import RefusedError
from spacekit.runtime.admin.compaction.steps import Reason, Step, merged_without_loss
from spacekit.runtime.entries.answers import ABOUT_IDS, ONLY_DATA, about_memory, check_ids
from spacekit.runtime.entries.changes import (
    C,
    Fact,
    Removal,
    check_personal_data,
    checked_text,
    reason_to_hold,
)
from spacekit.runtime.entries.entry import budget_cost, version_of
from spacekit.runtime.entries.hook import Screen
from spacekit.runtime.entries.merges import provenance_of
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.rendering import as_data
from spacekit.runtime.tools.file_text import is_file
from spacekit.store.rows import Row
from spacekit.text import listed

if TYPE_CHECKING:
    from spacekit.models.asking import Asker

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


class Merge(Struct, forbid_unknown_fields=True):
    ids: Annotated[list[str], Meta(description="Two or more.")]
    text: str


class Drop(Struct, forbid_unknown_fields=True):
    id: str
    reason: Literal["superseded", "passing"]


class Tidying(Struct, forbid_unknown_fields=True):
    merge: list[Merge] | None = None
    drop: list[Drop] | None = None


class ModelPlanner:
    """What a model asks for is screened and held as a write by the entries' agent would be."""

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
        data = self._about | {"entries": [as_data(version_of(row)) for row in piece]}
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
            if (holder := texts.get(merged.text, merged.id)) not in ids:
                raise RefusedError(f"Entry {holder} already has that text.")
            texts[merged.text] = merged.id
        return Step("paraphrases", rows, merged, reason_to_hold(fact, self._memory))

    def _screen(self, change: C, row: Row) -> C:
        refused, context = (
            self._memory.refused_kinds if self._memory else (),
            json.loads(row.context),
        )
        return Screen(self._instance, self._name, refused, row.agent, context).passed(change)


def _pieces(rows: Sequence[Row]) -> list[list[Row]]:
    """Each fits one request. The files of the `files` tool are the agent's to tidy."""
    pieces, room = list[list[Row]](), 0
    for row in rows:
        if is_file(row.key):
            continue
        if (cost := budget_cost(row.characters)) > room:
            pieces.append([])
            room = limits.MODEL_PIECE_CHARACTERS
        pieces[-1].append(row)
        room -= cost
    return [piece for piece in pieces if not all(row.pinned for row in piece)]
