"""What a caller can ask of a write set, and the rules for what may be stored."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from spacekit.core import credentials, limits, personal_data
from spacekit.core.errors import RefusedError
from spacekit.core.times import checked_time, last_moment
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import metadata_in
from spacekit.runtime.entries.metadata import as_lines, checked_metadata
from spacekit.runtime.input_checks import check_text, checked_days, optional_name


class Fact(NamedTuple):
    """A text to remember. It takes the place of the entries `replaces`, or else of its key's."""

    text: str
    key: str | None = None
    replaces: tuple[str, ...] = ()
    """The first of these ids stays."""
    pin: bool | None = None
    metadata: str | None = None
    """As it is stored. Without it or `pin`, a replacement keeps the earlier one."""
    stated: int | None = None
    retention_days: int | None = None
    hold: str | None = None
    """Why `before_write` wants a person to decide."""
    rewritten: bool = False
    """Whether the text is `before_write`'s."""
    stated_until: int | None = None
    """The last moment that `stated` can mean, which for a bare date is the end of its day."""
    by_model: bool = False
    """A model's write changes a pinned entry only if `replaces` names it."""
    is_moved_in: bool = False
    """Whether it is another program's record. Under the same key, it is that in a new state."""
    key_is_id: bool = False

    def is_stated_before(self, time: int) -> bool:
        return self.stated_until is not None and self.stated_until < time


_ARGUMENTS = Fact._fields[: Fact._fields.index("hold")]
"""What a caller of `remember` can set."""


class Removal(NamedTuple):
    """An entry to forget, by its id or else by its key."""

    id: str | None = None
    key: str | None = None
    hold: str | None = None
    by_model: bool = False
    """A model forgets a pinned entry only by its id."""
    by_compaction: bool = False
    """What a compaction drops stays in history. What is forgotten goes after 30 days."""


Change = Fact | Removal
C = TypeVar("C", bound=Change)


def checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise RefusedError(
            f"The text must be a string, not {type(text).__name__}.", "Pass the fact as a sentence."
        )
    text = text.strip()
    if not text:
        raise RefusedError("The text is empty.", "Write the fact as a sentence.")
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


def checked_pin(pin: object) -> bool | None:
    if not isinstance(pin, bool | None):
        raise RefusedError("`pin` must be true or false.", "Pass one of those, or leave it out.")
    return pin


def checked_fact(
    text: object,
    key: object = None,
    replaces: object = None,
    pin: object = None,
    metadata: object = None,
    stated: object = None,
    retention_days: object = None,
) -> Fact:
    checked = checked_key(key)
    if key is not None and not checked:
        raise RefusedError("The key is empty.", "Give it 1 to 256 characters, or leave it out.")
    stripped = checked_text(text)
    if checked and credentials.may_label_a_password(checked):
        check_text("The text", f"{checked}: {stripped}")
    return Fact(
        stripped,
        checked,
        () if replaces is None else _checked_ids(replaces),
        checked_pin(pin),
        None if metadata is None else checked_metadata(metadata),
        None if stated is None else _checked_stated(stated),
        _checked_days(retention_days),
        stated_until=last_moment(stated),
    )


def _checked_ids(replaces: object) -> tuple[str, ...]:
    given = replaces if isinstance(replaces, list | tuple) else [replaces]
    if len(given) > limits.MERGED_ENTRIES:
        message = f"`replaces` names more than {limits.MERGED_ENTRIES:,} entries."
        raise RefusedError(message, "Merge them in several steps.")
    return tuple(dict.fromkeys(filter(None, (optional_name("`replaces`", id) for id in given))))


def _checked_stated(stated: object) -> int | None:
    if (time := checked_time("stated", stated)) is not None and time < 0:
        raise RefusedError("`stated` is before 1970.", "Give the time when the fact was stated.")
    return time


def _checked_days(days: object) -> int | None:
    advice = "Leave it out to keep the entry as long as its memory allows."
    return None if days is None else checked_days(days, limits.RETENTION_DAYS, advice)


def fact_from(item: object) -> Fact:
    """One item of `remember_many`: a string, or a mapping of `remember`'s arguments."""
    if not isinstance(item, Mapping):
        return checked_fact(item)
    if "text" not in item or not item.keys() <= set(_ARGUMENTS):
        optional = ", ".join(f'"{name}"' for name in _ARGUMENTS[1:])
        raise RefusedError(
            f'An item must have "text", and may have {optional} but nothing else.',
            'Write it as {"text": "Prefers email.", "key": "contact"}.',
        )
    return checked_fact(**item)


def check_personal_data(memory: Memory, fact: Fact) -> None:
    """Refuse the kinds that the memory does not take. The message never repeats the data."""
    kinds = memory.refused_kinds
    metadata = fact.metadata and as_lines(metadata_in(fact.metadata))
    under_key = f"{fact.key}: {fact.text}" if fact.key else fact.text  # A key can say what it is.
    if not personal_data.may_hold(f"{under_key}\n{metadata}", kinds):
        return
    for what, text in ("key", fact.key), ("text", under_key), ("metadata", metadata):
        for found in personal_data.find(text, kinds) if text else ():
            raise RefusedError(
                f"The {what} holds what looks like {personal_data.KINDS[found.kind]}, which the "
                f"memory '{memory.name}' does not keep.",
                "Leave that out. You can say where it is kept instead.",
            )


def reason_to_hold(change: Change, memory: Memory | None, review: bool = False) -> str | None:
    """Why an agent's change must wait for a person, if it must. `review` is the run's setting."""
    if change.hold:
        return change.hold
    if memory and memory.review == "required":
        return "The memory requires review."
    return "The run was started with review." if review else None


def checked_removal(id: str | None, key: object) -> Removal:
    if bool(id) == bool(checked := checked_key(key)):
        raise RefusedError("forget takes either `id` or `key`.", "Pass exactly one.")
    return Removal(id, checked)
