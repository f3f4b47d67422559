"""Put the library's messages and callers' values into words for the page."""

import re
from collections.abc import Collection, Mapping

from spacekit.credentials import redact
from spacekit.text import count, nothing_hidden, one_line, shortened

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


def deeds(types: Collection[str]) -> list[str]:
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
