"""From what people type into a form to the library's values."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from spacekit import RefusedError
from spacekit.core.credentials import redact
from spacekit.core.key_values import by_key, typed_pairs
from spacekit.core.spelling import plain
from spacekit.core.text import digest
from spacekit.core.times import checked_period, parsed_time
from spacekit.ui.wording import as_it_looks


def fingerprint(value: object) -> str:
    """Stands for a value in a form. Browsers change line ends, so those do not count."""
    return digest(ascii(str(value).replace("\r\n", "\n").replace("\r", "\n")))[:16]


def held_first(value: str) -> str:
    """Stands for what a control showed, which is never a credential."""
    return fingerprint(redact(value))


def line_marks(text: str) -> list[str]:
    """One for each line. By these a form can tell later which lines it began with."""
    return [fingerprint(line)[:8] for line in text.split("\n")]


def number(label: str, written: str) -> float:
    try:
        value = float(written)
    except ValueError:
        raise RefusedError(f"{label} is not a number.", "Write it in digits, as 0.25.") from None
    return int(value) if value.is_integer() else value


def whole(label: str, written: str) -> int:
    if not (written.isdecimal() and len(written) < 8 and int(written)):
        raise RefusedError(f"'{label}' must be a whole number from 1.", "Write it in digits.")
    return int(written)


def as_known(written: str, known: Collection[str]) -> str:
    """The one `known` name that differs only in case, accents or quotes, if there is one."""
    alike = [name for name in known if plain(name) == plain(written)]
    return alike[0] if len(alike) == 1 else written


def context(written: str, keys: Collection[str], given: Mapping[str, str] = {}) -> dict[str, str]:
    """The pairs that were typed as a context, along with those that other fields have `given`."""
    typed = typed_pairs("context filter", as_it_looks(written))
    known = [(as_known(key, keys), value) for key, value in typed]
    return by_key("context filter", [*given.items(), *known])


def an_id(written: str) -> str:
    """As it is pasted from a sentence, a prompt or a terminal."""
    return as_it_looks(written).strip(".,;:()[]`\"'“”‘’").lower()


def period(since: str, until: str) -> dict[str, str | None]:
    """The fields From and To as the arguments `since` and `until`. Errors name the fields."""
    for label, written in ("From", since), ("To", until):
        if written and not parsed_time(written):
            raise RefusedError(f"The '{label}' date is not valid.", "Write it as 2031-04-05.")
    try:
        checked_period(0, since or None, until or None)
    except RefusedError:
        raise RefusedError("The 'From' date is after the 'To' date.", "Swap them.") from None
    return {"since": since or None, "until": until or None}


def metadata(written: str) -> Any:
    try:
        return json.loads(written) if written.strip() else None
    except (ValueError, RecursionError):
        advice = 'Write it as {"category": "food", "ticket": 9322}.'
        raise RefusedError("The metadata is not JSON.", advice) from None
