"""The page's words: for the library's messages, callers' values and an entry's history."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from spacekit import Entry, Memory
from spacekit.admin.entries.listing import PastVersion
from spacekit.core.credentials import redact
from spacekit.core.text import count, nothing_hidden, one_line, shortened
from spacekit.core.times import from_datetime, to_datetime
from spacekit.runtime.entries.expiry import Retention

ACTIONS = {
    "file.edited": "Changed a file",
    "memory.edited": "Edited or pinned an entry",
    "memory.forgotten": "Forgot an entry",
    "memory.held": "Proposed a change",
    "memory.merged": "Merged entries",
    "memory.refused": "Was refused",
    "memory.remembered": "Added an entry",
    "notebook.created": "Created a notebook",
    "notebook.deleted": "Deleted a notebook",
    "review.approved": "Approved a proposal",
    "review.rejected": "Rejected a proposal",
    "space.renamed": "Renamed the Space",
    "store.compacted": "Compacted a memory",
    "store.copied": "Copied entries in",
    "store.erased": "Erased for good",
    "store.imported": "Imported an export",
    "store.pruned": "Pruned the store",
    "store.undone": "Undid a run",
    "token.created": "Created a token",
    "token.revoked": "Revoked a token",
}
"""What a person did, by the type of its event."""

_LONGEST_QUOTE = 100
_SENTENCE_END = re.compile(r"(?<=[.?])\s+(?=[A-Z`'])")
_QUOTED = re.compile(r"`[^`]*`|(?<!\w)'[^']*'")
_ARGUMENT = re.compile(r"(?<!\S)--[a-z]|\bin Python\b")
ENDINGS = ("dropped", "forgotten", "merged", "superseded", "undone")
"""The ways in which a version can end with no other in its place."""
_HOW_IN_WORDS = {"renewed": "repeated", "superseded": "set aside for a later fact with its key"}
_KEEP_THE_AUTHOR = ("pinned", "unpinned", "repeated", "merged")


def action_titles(types: Collection[str]) -> list[str]:
    """Of one action. A compaction or an approval stands for the changes that it made."""
    whole = [type for type in ("store.compacted", "review.approved") if type in types]
    return [ACTIONS.get(type, type) for type in whole or sorted(types)]


def for_the_page(advice: str) -> str:
    """Without the sentences that tell a caller which flag or argument to pass."""
    sentences = _SENTENCE_END.split(redact(advice))
    return " ".join(one for one in sentences if not _ARGUMENT.search(_QUOTED.sub("", one)))


def as_it_looks(value: str) -> str:
    """Without what a reader would not notice: outer spaces, odd ones, and hidden characters."""
    if value.isascii() and value.isprintable():
        return value.strip()
    plain = re.sub(r"\s", " ", value)
    return "".join(c for c in plain if nothing_hidden(c) == c).strip()


def exactly(value: str) -> str:
    """A context value, written so that no other looks the same."""
    if value == as_it_looks(value):
        return one_line(value)
    spelled = ("␣" if c == " " else ascii(c)[1:-1] if c.isspace() else c for c in value)
    return f"“{nothing_hidden(''.join(spelled))}”"


def lookalikes(context: Mapping[str, str]) -> dict[str, str]:
    """For each key whose value may have been pasted with something unseen, what it looks like."""
    return {
        key: as_it_looks(value) for key, value in context.items() if value != as_it_looks(value)
    }


def age(seconds: int) -> str:
    """In its largest whole unit: `3 days`."""
    units = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
    unit = next((unit for unit in units if seconds >= units[unit]), "second")
    return count(seconds // units[unit], unit)


def quoted(text: str) -> str:
    """The start of a user's text, to name it in a message."""
    return f"“{shortened(' '.join(redact(text).split()), _LONGEST_QUOTE)}”"


def whose(instance: str, scope: Mapping[str, str]) -> str:
    """`instance default, user 7`."""
    pairs = (f"{one_line(key)} {exactly(value)}" for key, value in scope.items())
    return ", ".join([f"instance {one_line(instance)}", *pairs])


def how_it_ended(past: PastVersion, versions: Sequence[Entry]) -> str:
    """What ended a version, such as `pinned`. `versions` are all that its entry has had."""
    later = next((one for one in versions if one.run == past.ended_by), None)
    if past.how == "edited" and later and later.text == past.entry.text:
        return "pinned" if later.pinned else "unpinned"
    if past.how == "edited" and not later and past.entry.key:
        return "stripped of its key"
    return _HOW_IN_WORDS.get(past.how, past.how)


def credit(entry: Entry, history: Sequence[PastVersion]) -> str:
    """Like `Entry.credit`, but who only pinned or merged a text is not taken for its author."""
    first, changes = entry, list[str]()
    for past in reversed(history):
        if first.actor and past.ended_by == first.run != past.entry.run:
            if (done := how_it_ended(past, [first])) not in _KEEP_THE_AUTHOR:
                break
            first, changes = past.entry, [*changes, f"{done} by {first.actor}"]
    return ", ".join([first.credit, *changes[:1]])


def expiry(entry: Entry, memory: Memory | None) -> datetime | None:
    """Its own, or that of its memory's retention as it is now, if that comes first."""
    own = from_datetime(entry.expires) if entry.expires else None
    end = Retention(memory.retention_days if memory else None, own).end(
        from_datetime(entry.time), 0
    )
    return to_datetime(end) if end else None
