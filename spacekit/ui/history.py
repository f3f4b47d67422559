"""An entry's story in words: who wrote its text, what others did to it, and when it ends."""

from collections.abc import Sequence
from datetime import datetime

from spacekit import Entry, Memory
from spacekit.runtime.admin.listing import PastVersion
from spacekit.runtime.entries.expiry import Retention
from spacekit.runtime.times import from_datetime, to_datetime

ENDINGS = ("dropped", "forgotten", "merged", "superseded", "undone")
"""The ways in which a version can end with no other in its place."""

_DEEDS = {"renewed": "repeated", "superseded": "set aside for a later fact with its key"}
_KEEP_THE_AUTHOR = ("pinned", "unpinned", "repeated", "merged")


def deed(past: PastVersion, versions: Sequence[Entry]) -> str:
    """What ended a version, such as `pinned`. `versions` are all that its entry has had."""
    later = next((one for one in versions if one.run == past.ended_by), None)
    if past.how == "edited" and later and later.text == past.entry.text:
        return "pinned" if later.pinned else "unpinned"
    if past.how == "edited" and not later and past.entry.key:
        return "stripped of its key"
    return _DEEDS.get(past.how, past.how)


def credit(entry: Entry, history: Sequence[PastVersion]) -> str:
    """Like `Entry.credit`, but who only pinned or merged a text is not taken for its author."""
    first, deeds = entry, list[str]()
    for past in reversed(history):
        if first.actor and past.ended_by == first.run != past.entry.run:
            if (done := deed(past, [first])) not in _KEEP_THE_AUTHOR:
                break
            first, deeds = past.entry, [*deeds, f"{done} by {first.actor}"]
    return ", ".join([first.credit, *deeds[:1]])


def expiry(entry: Entry, memory: Memory | None) -> datetime | None:
    """Its own, or that of its memory's retention as it is now, if that comes first."""
    own = from_datetime(entry.expires) if entry.expires else None
    end = Retention(memory.retention_days if memory else None, own).end(
        from_datetime(entry.time), 0
    )
    return to_datetime(end) if end else None
