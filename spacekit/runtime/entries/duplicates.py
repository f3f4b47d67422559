"""Decide whether two entries are the same. Writes, edits, undo, erasure and imports all ask here.

They are the same if one writer has them in one overlay under one key or, with no key, with one
text. A renamed memory is still one overlay, and a renamed agent still one writer. Only an import
goes by the stored names alone, since it must restore a copy as it was.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from spacekit.core.text import hash64
from spacekit.store import entries
from spacekit.store.ledger import Ledger
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Row


def _identity(overlay: int, writer: str, key: str | None, text: str) -> str:
    return f"{overlay}\0{writer}\0{key or ''}\0{'' if key else text}"


def slot_of(overlay: int, writer: str, key: str | None, text: str) -> int:
    """The hash under which an entry is stored and found again. It is part of the store's format."""
    return hash64(_identity(overlay, writer, key, text))


def slots_of(
    overlay_ids: Iterable[int], writers: Sequence[str], key: str | None, text: str
) -> list[int]:
    """The slots of an entry under each name of its overlay and its writer."""
    return [slot_of(id, writer, key, text) for id in overlay_ids for writer in writers]


def same_entries(
    ledger: Ledger, overlay_ids: Iterable[int], writers: Sequence[str], key: str | None, text: str
) -> list[Row]:
    """The entries, expired ones too, that a write of this key and text would repeat or replace."""
    wanted = [_identity(id, writer, key, text) for id in overlay_ids for writer in writers]
    rows = entries.in_slots(ledger.tx, [hash64(identity) for identity in wanted])
    return [
        row
        for identity in wanted
        for row in rows
        if _identity(row.overlay, row.agent, row.key, row.text) == identity
    ]


def live_duplicate(
    ledger: Ledger, overlays: Iterable[Overlay], writers: Sequence[str], row: Row
) -> Row | None:
    """Another live entry that is the same as `row`, in its overlay under any of its names."""
    same = same_entries(ledger, [overlay.id for overlay in overlays], writers, row.key, row.text)
    return next((other for other in same if other.id != row.id and other.live(ledger.now)), None)


def wording(text: str) -> str:
    """The same for copies: texts that differ in spacing, a final stop or the first letter's case.

    Any more could join two facts: `-d` and `-D`, `Mb` and `MB`, `5` and `5!`, `cd .` and `cd ..`.
    """
    plain = " ".join(unicodedata.normalize("NFC", text).split())
    return re.sub(r"(?<=[^ .])[.。．।۔]$", "", plain[:1].lower() + plain[1:])
