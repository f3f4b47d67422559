"""From what people type into a form to the library's values."""

import json
import re
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, time
from typing import Any

from spacekit import RefusedError
from spacekit.core.credentials import redact
from spacekit.core.spelling import plain
from spacekit.core.text import digest
from spacekit.ui.wording import as_it_looks

_PAIR = re.compile(
    r"""(?x) (?P<key>[^\s=,;&]++) \s*+ = \s*+
    (?: ["“'‘] (?P<quoted>.+?) ["”'’] (?=[\s,;&]|$)
      | (?P<bare>[^\s,;&].*?) (?=[\s,;&][\w.:-]++\s*+=|$) )"""
)
"""A value without quotes ends where the next key starts."""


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


def pairs(label: str, written: str) -> list[tuple[str, str]]:
    """Any number of `KEY=VALUE`. A value in quotes stays as it is, and any other is trimmed."""
    found, rest = [], as_it_looks(written)
    while rest:
        if not (pair := _PAIR.match(rest)):
            advice = 'Write it as KEY=VALUE, or for several as user=7, team="a b".'
            raise RefusedError(f"The {label} filter needs a key and a value for each.", advice)
        found.append((pair["key"], pair["quoted"] or pair["bare"].rstrip(" ,;&")))
        rest = rest[pair.end() :].lstrip(" ,;&")
    return found


def as_known(written: str, known: Collection[str]) -> str:
    """The one `known` name that differs only in case, accents or quotes, if there is one."""
    alike = [name for name in known if plain(name) == plain(written)]
    return alike[0] if len(alike) == 1 else written


def context(written: str, keys: Collection[str], given: Mapping[str, str] = {}) -> dict[str, str]:
    """The `pairs` of a context, along with those that other fields have `given`."""
    found = dict(given)
    for key, value in ((as_known(key, keys), value) for key, value in pairs("context", written)):
        if found.setdefault(key, value) != value:
            message = f"The context filter has two values for {key}, so nothing could match."
            raise RefusedError(message, "Keep one of them.")
    return found


def an_id(written: str) -> str:
    """As it is pasted from a sentence, a prompt or a terminal."""
    return as_it_looks(written).strip(".,;:()[]`\"'“”‘’").lower()


def period(since: str, until: str) -> dict[str, datetime | None]:
    """The fields From and To as the arguments `since` and `until`. Both days count, in UTC."""
    first, last = _moment("From", since, time.min), _moment("To", until, time.max)
    if first and last and first > last:
        raise RefusedError("The 'From' date is after the 'To' date.", "Swap them.")
    return {"since": first, "until": last}


def _moment(label: str, written: str, of_day: time) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(written), of_day, UTC) if written else None
    except ValueError:
        raise RefusedError(f"The '{label}' date is not valid.", "Write it as 2031-04-05.") from None


def metadata(written: str) -> Any:
    try:
        return json.loads(written) if written.strip() else None
    except (ValueError, RecursionError):
        advice = 'Write it as {"category": "food", "ticket": 9322}.'
        raise RefusedError("The metadata is not JSON.", advice) from None
