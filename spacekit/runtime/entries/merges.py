"""What an entry takes over from the entries that it replaces."""

from collections.abc import Sequence

from spacekit.runtime.entries.duplicates import slot_of
from spacekit.runtime.entries.entry import metadata_in
from spacekit.runtime.entries.expiry import lasting_as_the_longest
from spacekit.runtime.entries.metadata import checked_metadata
from spacekit.store.rows import Part, Row, stored_parts


def key_of(replaced: Sequence[Row]) -> str | None:
    return next((row.key for row in replaced if row.key), None)


def is_id(key: str | None, replaced: Sequence[Row]) -> bool:
    return bool(key) and any(row.key == key and row.key_is_id for row in replaced)


def metadata_of(replaced: Sequence[Row]) -> str | None:
    """All of their pairs. Where two have one key, the first entry's value stays."""
    distinct = {row.metadata: None for row in replaced if row.metadata}
    if len(distinct) < 2:
        return next(iter(distinct), None)
    pairs = (pair for stored in reversed(distinct) for pair in metadata_in(stored).items())
    return checked_metadata(dict(pairs))


def provenance_of(replaced: Sequence[Row], text: str) -> str | None:
    """`Row.merged_from`. To give one entry another text is to correct it, and no merge."""
    if len(replaced) < 2:
        return replaced[0].merged_from if replaced and replaced[0].text == text else None
    return stored_parts(
        Part(row.id, row.context, row.version if row.merged_from else 0) for row in replaced
    )


def merged_row(rows: Sequence[Row], text: str, key: str | None) -> Row:
    """One entry for several, under the first's id, where nobody has stated the fact anew."""
    first = rows[0]
    merged = first._replace(
        position=max(row.position for row in rows),
        slot=slot_of(first.overlay, first.agent, key, text),
        key=key,
        own_key=first.own_key if key and first.key else 0,
        key_is_id=int(is_id(key, rows)),
        text=text,
        written=max(row.written for row in rows),  # Retention runs from it, so it is not now.
        stated=max(row.stated for row in rows),
        pinned=max(row.pinned for row in rows),
        metadata=metadata_of(rows),
        own_metadata=0,
        approval=None,
        merged_from=provenance_of(rows, text),
    )
    return lasting_as_the_longest(merged, rows)
