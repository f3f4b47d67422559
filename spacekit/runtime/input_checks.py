"""Check what a caller says about a run: its instance, context, session and inputs."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from numbers import Integral
from typing import TypeVar

from spacekit.core import credentials, limits, personal_data
from spacekit.core.errors import RefusedError
from spacekit.core.text import shortened, storable, visible

T = TypeVar("T")


class CredentialError(RefusedError):
    """A text passes every rule but that it holds no credential."""


def checked_name(what: str, value: object) -> str:
    """`value` as a key, an instance name, a context value or the like. `88` is `"88"`."""
    if isinstance(value, bool) or not (isinstance(value, str | Integral) or _is_uuid(value)):
        message = f"{what} must be text or a whole number, not {type(value).__name__}."
        raise RefusedError(message, "Convert it to text.")
    # `str.__str__` gives the value of a string enum, where `str` would give its name.
    text = str.__str__(value) if isinstance(value, str) else _as_text(what, value)
    if not 0 < len(text) <= limits.NAME_CHARACTERS:
        raise RefusedError(
            f"{what} has {len(text):,} characters.",
            f"Give it 1 to {limits.NAME_CHARACTERS} characters.",
        )
    check_text(what, text)
    return text


def _is_uuid(value: object) -> bool:
    from uuid import UUID  # It is slow to import.

    return isinstance(value, UUID)


def _as_text(what: str, value: object) -> str:
    try:
        return str(value)
    except (ValueError, RecursionError):  # Python prints no number of thousands of digits.
        raise RefusedError(f"{what} is too large to write out.", "Pass it as text.") from None


def optional_name(what: str, value: object) -> str | None:
    """None and `""` count as missing."""
    return None if value is None or value == "" else checked_name(what, value)


def check_text(what: str, text: str) -> None:
    """Refuse text that must not be stored. The message never repeats it."""
    if not storable(text):
        raise RefusedError(
            f"{what} holds a NUL or a lone surrogate, so it is not valid text.",
            "Remove that character, and give the text as UTF-8, with PYTHONUTF8=1 if need be.",
        )
    if found := credentials.first(text):
        raise CredentialError(
            f"{what} holds what looks like a credential ({found.kind}), and secrets are never "
            "stored.",
            "Leave the secret out. You can say where it is kept instead.",
        )


def checked_reason(reason: object, refused_kinds: Collection[str]) -> str:
    """Why a write was held or turned down, fit to be stored. A decision never fails on it."""
    text = "" if reason is None else personal_data.redact(str(reason).strip(), refused_kinds)
    return shortened(visible(text), limits.REASON_CHARACTERS)


def checked_context(context: Mapping[str, object] | None) -> dict[str, str]:
    """The context as text, without its missing values."""
    return _checked_pairs(context, optional_name)


def _checked_pairs(
    context: Mapping[str, object] | None, checked_value: Callable[[str, object], str | None]
) -> dict[str, str]:
    if not isinstance(context, Mapping | None):
        raise RefusedError("The context must be a mapping.", 'Pass context={"user": "7"}.')
    checked = {}
    for given, value in checked_items("context keys", (context or {}).items(), limits.CONTEXT_KEYS):
        key = checked_name("A context key", given)
        if not re.match(r"\w", key):
            message = f"The context key '{key}' does not start with a letter, a digit or _."
            raise RefusedError(message, "Rename the key.")
        if text := checked_value(f"The context value of '{key}'", value):
            checked[key] = text
    return checked


def checked_filter(context: Mapping[str, object] | None) -> dict[str, str]:
    """A context to filter by. Dropping an empty value, as a run does, would match everybody."""
    checked = _checked_pairs(context, _value_to_match)
    if len(checked) < len(context or {}):
        raise RefusedError("A context value to match is empty.", "Give it, or leave its key out.")
    return checked


def _value_to_match(what: str, value: object) -> str | None:
    try:
        return optional_name(what, value)
    except CredentialError:  # It is not stored, and the store may hold it from laxer days.
        return str(value)


def checked_inputs(inputs: Mapping[str, object] | None) -> dict[str, str]:
    """The inputs as text, without those that are None."""
    if not isinstance(inputs, Mapping | None):
        raise RefusedError("The inputs must be a mapping.", 'Pass inputs={"question": "..."}.')
    texts = {
        checked_name("An input's name", name): _as_text(f"The input '{name}'", value)
        for name, value in checked_items("inputs", (inputs or {}).items(), limits.INPUTS)
        if value is not None
    }
    if sum(map(len, texts.values())) > limits.INPUT_CHARACTERS:
        message = f"The inputs are past the limit of {limits.INPUT_CHARACTERS:,} characters."
        raise RefusedError(message, "Pass only what the memory should be searched for.")
    return texts


def checked_items(plural: str, items: Iterable[T], most: int) -> list[T]:
    """The items as a list. No more of them are read than it takes to refuse them."""
    taken = list(islice(items, most + 1))
    if len(taken) > most:
        raise RefusedError(f"One call takes at most {most:,} {plural}.", "Give fewer at a time.")
    return taken


def checked_days(days: object, most: int, otherwise: str) -> int:
    """`retention_days`. JSON from another program may have 30 as `30.0` or `"30"`."""
    is_number = isinstance(days, str | float) or (type(days) is int and abs(days) <= most)
    whole = is_number and re.fullmatch(r"\s*([0-9]{1,9})(\.0+)?\s*", str(days))
    if whole and 1 <= int(whole[1]) <= most:
        return int(whole[1])
    raise RefusedError(f"`retention_days` must be a whole number from 1 to {most:,}.", otherwise)


@contextmanager
def item_of_batch(number: int, consequence: str, noun: str = "item") -> Iterator[None]:
    """Add to a refusal which item it was for."""
    try:
        yield
    except RefusedError as error:
        message = f"{consequence}, because of {noun} {number}. {error.message}"
        refusal = RefusedError(message, error.help)
        refusal.item = number
        raise refusal from None


def checked_page(limit: int, offset: int, most: int = 10**9) -> tuple[int, int]:
    for name, value, low, high in (("limit", limit, 1, most), ("offset", offset, 0, 10**9)):
        if type(value) is not int or not low <= value <= high:
            message = f"`{name}` must be a whole number from {low} to {high:,}."
            raise RefusedError(message, "Pass another, or leave it out.")
    return limit, offset
