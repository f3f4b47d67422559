"""What an entry takes over from the entries that it replaces."""

from collections.abc import Sequence

from spacekit.runtime.entries.entry import metadata_in
from spacekit.runtime.entries.metadata import checked_metadata
from spacekit.store.rows import Part, Row, parts_in, stored_parts


def key_of(replaced: Sequence[Row]) -> str | None:
    return next((row.key for row in replaced if row.key), None)


def metadata_of(replaced: Sequence[Row]) -> str | None:
    """All of their pairs. Where two have one key, the first entry's value stays."""
    distinct = list(dict.fromkeys(row.metadata for row in replaced if row.metadata))
    if len(distinct) < 2:
        return next(iter(distinct), None)
    pairs = (pair for stored in reversed(distinct) for pair in metadata_in(stored).items())
    return checked_metadata(dict(pairs))


def provenance_of(replaced: Sequence[Row], text: str) -> str | None:
    """`Row.merged_from`. To give one entry another text is to correct it, and no merge."""
    if len(replaced) < 2:
        return next((row.merged_from for row in replaced if row.text == text), None)
    own = [Part(row.id, row.context) for row in replaced]
    return stored_parts(own + [part for row in replaced for part in parts_in(row.merged_from)])
