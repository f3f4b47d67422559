"""An overlay's pinned entries, and how much it may pin. Every prompt carries all of them."""

from collections.abc import Collection, Iterable, Sequence

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.runtime.entries.entry import EntryVersion, budget_cost, version_of
from spacekit.runtime.entries.escaping import escape_attribute, escape_line
from spacekit.store import entries
from spacekit.store.database import Transaction
from spacekit.store.overlays import Overlay
from spacekit.store.rows import Row


def pinned_entries(tx: Transaction, overlays: Sequence[Overlay]) -> list[EntryVersion]:
    """Newest first."""
    return list(map(version_of, entries.newest(tx, overlays, entries.PINNED)))


def pinned_characters(rows: Iterable[Row | EntryVersion]) -> int:
    """What the pinned ones among `rows` cost in a prompt."""
    shown = (escape_line(one.text) + escape_attribute(one.key or "") for one in rows if one.pinned)
    return sum(budget_cost(len(text)) for text in shown)


def pinned_in(tx: Transaction, overlays: Collection[Overlay]) -> int:
    return pinned_characters(pinned_entries(tx, list(overlays)))


def check_pin_limit(
    tx: Transaction, overlays: Collection[Overlay], new: Row, replaced: Collection[Row]
) -> None:
    """An import can leave an overlay past the limit, so only a write that adds is checked."""
    if not new.pinned or (growth := pinned_characters([new]) - pinned_characters(replaced)) <= 0:
        return
    if (total := pinned_in(tx, overlays) + growth) > limits.PINNED_CHARACTERS:
        raise RefusedError(
            f"The pinned entries would take {total:,} characters of the prompt, past the limit of "
            f"{limits.PINNED_CHARACTERS:,} for an overlay.",
            "Shorten this one or keep it unpinned. Or first merge, shorten or unpin others.",
        )
