"""What a caller can ask of a write set, and the rules for what may be stored."""

from collections.abc import Mapping
from typing import NamedTuple

from spacekit import limits
from spacekit.errors import RefusedError
from spacekit.runtime.input_checks import check_text, optional_name


class Fact(NamedTuple):
    """A text to remember. It replaces the entry with the id `replaces`, or else with its key."""

    text: str
    key: str | None = None
    replaces: str | None = None


class Removal(NamedTuple):
    """An entry to forget, by its id or else by its key."""

    id: str | None = None
    key: str | None = None


def checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise RefusedError(
            f"The text must be a string, not {type(text).__name__}.", "Pass the fact as a sentence."
        )
    text = text.strip()
    if not text:
        raise RefusedError("The text is empty.", "Pass the fact as a sentence.")
    if len(text) > limits.ENTRY_CHARACTERS:
        raise RefusedError(
            f"The text has {len(text):,} characters, past the limit of "
            f"{limits.ENTRY_CHARACTERS:,} for an entry.",
            "Shorten it, or split it into several facts.",
        )
    check_text("The text", text)
    return text


def checked_key(key: object) -> str | None:
    return optional_name("The key", key.strip() if isinstance(key, str) else key)


def checked_fact(text: object, key: object = None, replaces: object = None) -> Fact:
    checked = checked_key(key)
    if key is not None and not checked:
        raise RefusedError("The key is empty.", "Give it 1 to 256 characters, or leave it out.")
    return Fact(checked_text(text), checked, optional_name("`replaces`", replaces))


def fact_from(item: object) -> Fact:
    """One item of `remember_many`: a string, or a mapping of `remember`'s arguments."""
    if not isinstance(item, Mapping):
        return checked_fact(item)
    if "text" not in item or not item.keys() <= set(Fact._fields):
        raise RefusedError(
            'An item must have "text", and may have "key" and "replaces" but nothing else.',
            'Write it as {"text": "Prefers email.", "key": "contact"}.',
        )
    return checked_fact(item["text"], checked_key(item.get("key")), item.get("replaces"))


def checked_removal(id: str | None, key: object) -> Removal:
    if bool(id) == bool(checked := checked_key(key)):
        raise RefusedError("forget takes either `id` or `key`.", "Pass exactly one.")
    return Removal(id, checked)
