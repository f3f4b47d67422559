"""The export format: each stored row as one JSON object, and back again with every field checked.

Messages name the field and never repeat its value, which could be private.
"""

import json
import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from spacekit.errors import RefusedError
from spacekit.runtime.entries.writer import checked_key, checked_text
from spacekit.runtime.input_checks import checked_context, checked_name
from spacekit.runtime.times import from_datetime, is_id, iso, to_datetime
from spacekit.runtime.tracing import events as shapes
from spacekit.store.transfer import Fields
from spacekit.text import canonical_json, digest, storable

FORMAT = "spacekit-export"
VERSION = 1
HEADER = {"record": "header", "format": FORMAT, "version": VERSION}
LINE_CHARACTERS = 64 * 1024 * 1024
"""Room for the largest seed with every character escaped."""
ADVICE = "Correct that line, or export the store again."

to_line = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
"""ASCII, so that no file encoding can damage it and no terminal obeys it. Keys keep their order."""

_LAST_TIME = from_datetime(datetime.fromisoformat("9999-01-01T00:00:00Z"))


class Field(NamedTuple):
    expected: str
    load: Callable[[Any], Any]
    """From a record's value to a column's. Raises ValueError or TypeError if it does not fit."""
    dump: Callable[[Any], Any] | None = None
    optional: bool = False

    def or_null(self) -> "Field":
        return self._replace(expected=f"{self.expected}, or null", optional=True)


def _field(
    expected: str,
    fits: Callable[[Any], object],
    convert: Callable[[Any], Any] = lambda value: value,
    dump: Callable[[Any], Any] | None = None,
) -> Field:
    def load(value: Any) -> Any:
        if not fits(value):
            raise ValueError
        return convert(value)

    return Field(expected, load, dump)


def _number(low: int, high: int) -> Field:
    expected = f"a whole number from {low} to {high:,}"
    return _field(expected, lambda value: type(value) is int and low <= value <= high)


def _time(value: Any) -> int:
    time = from_datetime(datetime.fromisoformat(value))
    if not 0 <= time <= _LAST_TIME:
        raise ValueError
    return time


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and storable(value)


# Neighbouring records repeat their names and contexts, and the scan for secrets is not free.
@lru_cache(maxsize=256)
def _is_name(value: Any) -> bool:
    return isinstance(value, str) and bool(checked_name("It", value))


@lru_cache(maxsize=256)
def _context(stored: str) -> str:
    value = json.loads(stored)
    if not isinstance(value, dict) or checked_context(value) != value:
        raise ValueError
    return stored


_TEXT = _field("text with no NUL or lone surrogate", _is_text)
_WORD = _field("a name", lambda value: _is_text(value) and 0 < len(value) <= 4096)
_NAME = _field("text of 1 to 256 characters", _is_name)
_ID = _field("an id of lower-case letters and digits", is_id)
_TIME = Field("a time such as 2031-04-05T06:07:08Z", _time, lambda time: iso(to_datetime(time)))
_CONTEXT = Field(
    "an object of names and text values", lambda value: _context(canonical_json(value)), json.loads
)
_OBJECT = _field("an object", lambda value: isinstance(value, dict), canonical_json, json.loads)
_SEQ = _number(1, 2**31 - 2)

_ADDRESS = {
    "instance": _NAME,
    "memory": _WORD,
    "owner": _TEXT,
    "scope": _CONTEXT,
    "notebook": _field('a notebook\'s id, or ""', lambda value: value == "" or is_id(value)),
}
_SOURCE = {"agent_digest": _WORD.or_null(), "source_commit": _WORD.or_null()}
_ENTRY = {
    "id": _ID,
    "version": _number(1, _LAST_TIME),
    "text": _field("text with no white space around it", lambda text: checked_text(text) == text),
    "key": _field("a key", lambda key: checked_key(key) == key).or_null(),
    **_ADDRESS,
    "position": _number(0, _LAST_TIME),
    "agent": _WORD,
    "written": _TIME,
    "expires": _TIME.or_null(),
    "run": _ID,
    **_SOURCE,
    "context": _CONTEXT,
    "actor": _NAME.or_null(),
}
_FIELDS: dict[str, dict[str, Field]] = {
    "overlays": {**_ADDRESS, "position": _number(0, _LAST_TIME)},
    "entries": _ENTRY,
    "history": {**_ENTRY, "ended": _TIME, "ended_by": _ID, "ended_how": _WORD},
    "runs": {
        "id": _ID,
        "instance": _NAME,
        "agent": _WORD.or_null(),
        "actor": _NAME.or_null(),
        "context": _CONTEXT,
        "started": _TIME,
        "finished": _TIME.or_null(),
        "status": _WORD.or_null(),
        "erased": _field("true or false", lambda value: type(value) is bool, int, bool),
    },
    "events": {
        "run": _ID,
        "seq": _SEQ,
        "type": _field("a type such as run.started", re.compile(r"[a-z_]+\.[a-z_.]+").fullmatch),
        "time": _TIME,
        "data": _OBJECT,
        "refs": _OBJECT.or_null(),
    },
    "texts": {"instance": _NAME, "digest": _WORD, "used": _TIME, "body": _TEXT},
    "sessions": {
        "id": _NAME,
        "instance": _NAME,
        "agent": _WORD,
        "context": _CONTEXT,
        "started": _TIME,
        "used": _TIME,
        "snapshot": _field(
            "what a session began with", shapes.is_snapshot, to_line, json.loads
        ).or_null(),
    },
    "messages": {"session": _NAME, "seq": _SEQ, "body": Field("JSON", to_line, json.loads)},
    "notebooks": {
        "id": _ID,
        "instance": _NAME,
        "agent": _WORD,
        "memory": _WORD,
        "scope": _CONTEXT,
        "context": _CONTEXT,
        "key": _NAME.or_null(),
        "label": _TEXT.or_null(),
        "created": _TIME,
        "expires": _TIME,
        **_SOURCE,
        "claim": _WORD.or_null(),
    },
}

TABLES = tuple(_FIELDS)
_KINDS = {table: "entry" if table == "entries" else table.removesuffix("s") for table in TABLES}
_TABLES = {kind: table for table, kind in _KINDS.items()}


def record_of(table: str, row: Fields) -> Fields:
    record = {"record": _KINDS[table]}
    for name, field in _FIELDS[table].items():
        value = row[name]
        record[name] = field.dump(value) if field.dump and value is not None else value
    return record


def row_of(record: Fields) -> tuple[str, Fields]:
    """A record's table and columns."""
    kind = record.get("record")
    if not isinstance(kind, str) or kind not in _TABLES:
        raise RefusedError(f"`record` must be one of {', '.join(_TABLES)}.", ADVICE)
    table = _TABLES[kind]
    fields = _FIELDS[table]
    row = {name: _loaded(kind, name, field, record) for name, field in fields.items()}
    if len(record) > len(fields) + 1:
        raise RefusedError(f"This {kind} has a field that is none of {', '.join(fields)}.", ADVICE)
    if table == "texts" and digest(row["body"]) != row["digest"]:
        raise RefusedError("This text's `body` does not match its `digest`.", ADVICE)
    if table == "events" and (fault := shapes.event_fault(record)):
        raise RefusedError(f"This event's `{fault}` is missing or has the wrong form.", ADVICE)
    return table, row


def _loaded(kind: str, name: str, field: Field, record: Fields) -> Any:
    if name not in record:
        raise RefusedError(f"This {kind} has no `{name}`.", ADVICE)
    if field.optional and record[name] is None:
        return None
    try:
        return field.load(record[name])
    except RefusedError as error:
        message = f"This {kind}'s `{name}` is refused. {error.message}"
        raise RefusedError(message, error.help) from None
    except (TypeError, ValueError, OverflowError, RecursionError):
        raise RefusedError(f"This {kind}'s `{name}` must be {field.expected}.", ADVICE) from None


def check_header(record: Fields) -> None:
    version = record.get("version")
    if (record.get("record"), record.get("format")) != ("header", FORMAT):
        raise not_an_export()
    if type(version) is not int or version < 1:
        raise RefusedError("The header's `version` must be a whole number from 1.", ADVICE)
    if version > VERSION:
        raise RefusedError(
            f"The export is from a newer release of spacekit; this one reads up to format version "
            f"{VERSION}.",
            "Upgrade spacekit.",
        )


def not_an_export() -> RefusedError:
    message = "This is not the header of a spacekit export."
    return RefusedError(message, "Pass a file that `spacekit store export` wrote.")
