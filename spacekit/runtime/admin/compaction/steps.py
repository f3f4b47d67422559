"""The steps of a compaction, and which entries may share one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from spacekit.errors import RefusedError
from spacekit.runtime.entries import merges
from spacekit.runtime.entries.duplicates import wording
from spacekit.runtime.entries.entry import metadata_in
from spacekit.store.rows import Row

Reason = Literal["copies", "paraphrases", "superseded", "passing"]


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
    merged = merges.merged_row(rows, text, merges.key_of(rows))
    if any(row.key not in (None, merged.key) for row in rows):
        raise RefusedError("They have different keys.")
    kept = metadata_in(merged.metadata).items()
    if not all(metadata_in(row.metadata).items() <= kept for row in rows):
        raise RefusedError("Their metadata disagree.")
    return merged
