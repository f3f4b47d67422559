"""The steps of a compaction, and which entries may share one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from spacekit.errors import RefusedError
from spacekit.runtime.entries import merges
from spacekit.runtime.entries.duplicates import slot_of, wording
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
    """Where the copies of a text cannot all be merged, those with equal settings still are."""
    for copies in sets_of_copies:
        if step := _merge_of(copies):
            yield step
            continue
        alike = defaultdict[object, list[Row]](list)
        for row in copies:
            alike[row.metadata, _period(row)].append(row)
        yield from filter(None, (_merge_of(some) for some in alike.values() if len(some) > 1))


def _merge_of(copies: list[Row]) -> Step | None:
    try:
        merged = merged_row(copies, copies[0].text, _expiry_of_copies(copies))
    except RefusedError:
        return None
    return Step("copies", copies, merged)


def _period(row: Row) -> int | None:
    return row.expires and row.expires - row.written


def _expiry_of_copies(rows: Sequence[Row]) -> int | None:
    """Copies that are kept equally long are one fact said again, so the last saying counts."""
    if len(set(map(_period, rows))) > 1:
        return first_expiry(rows)
    return max((row.expires for row in rows if row.expires), default=None)


def first_expiry(rows: Sequence[Row]) -> int | None:
    return min((row.expires for row in rows if row.expires), default=None)


def merged_row(rows: Sequence[Row], text: str, expires: int | None) -> Row:
    """One entry for several, under the first's id. Raises where that would lose something."""
    first, key = rows[0], merges.key_of(rows)
    if any(row.key not in (None, key) for row in rows):
        raise RefusedError("They have different keys.")
    metadata = merges.metadata_of(rows)
    if not all(metadata_in(row.metadata).items() <= metadata_in(metadata).items() for row in rows):
        raise RefusedError("Their metadata disagree.")
    if expires and any(row.pinned and row.live(expires) for row in rows):
        raise RefusedError("A pinned entry would expire sooner.")
    return first._replace(
        position=max(row.position for row in rows),
        slot=slot_of(first.overlay, first.agent, key, text),
        key=key,
        own_key=first.own_key if first.key else 0,
        text=text,
        written=max(row.written for row in rows),  # Retention runs from it, so it is not now.
        stated=max(row.stated for row in rows),
        expires=expires,
        pinned=max(row.pinned for row in rows),
        metadata=metadata,
        own_metadata=0,
        approval=None,
        merged_from=merges.provenance_of(rows, text),
    )
