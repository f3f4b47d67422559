"""The export format: each stored row as one JSON object, and back again with every field checked.

Messages name the field and never repeat its value, which could be private.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Annotated, Any, NamedTuple, get_args

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.json import decode
from msgspec.structs import fields

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.core.text import canonical_json, digest, storable
from spacekit.core.times import from_datetime, iso, to_datetime
from spacekit.definitions.names import is_space_name
from spacekit.runtime.entries.changes import checked_key, checked_text
from spacekit.runtime.entries.metadata import checked_metadata
from spacekit.runtime.erasure_records import ErasureTarget
from spacekit.runtime.input_checks import CredentialError, checked_context, checked_name
from spacekit.runtime.prompt.snapshots import SessionSnapshot
from spacekit.runtime.tracing.events import ENVELOPE, Id, definition_of
from spacekit.store.rows import WRITE_TABLES, MergedPart, parts_in, stored_parts
from spacekit.store.transfer import Fields

FORMAT = "spacekit-export"
VERSION = 3
HEADER = {"record": "header", "format": FORMAT, "version": VERSION}
LINE_CHARACTERS = 64 * 1024 * 1024
"""Room for the largest seed with every character escaped."""
LONG_LINE_CHARACTERS = 1024**3
"""For a line that starts as a record: the most that either store holds in one value.

Traces of export 1 had a run's inputs whole, and a session refers to any number of entries.
"""
ADVICE = "Correct that line, or export the store again."

to_line = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
"""ASCII, so that no file encoding can damage it and no terminal obeys it. Keys keep their order."""

_LAST_TIME = from_datetime(datetime.fromisoformat("9999-01-01T00:00:00Z"))


class CheckedRow(NamedTuple):
    table: str
    row: Fields
    has_credential: bool
    """By today's rules, which may be stricter than those under which it was stored."""


class _Column(NamedTuple):
    """What a field needs beyond its type: a rule to pass, or another form in the store."""

    load: Callable[[Any], Any]
    dump: Callable[[Any], Any] = lambda value: value


def _passes(rule: Callable[[Any], Any], value: Any) -> Any:
    """A stored value has passed its rule before, so the rule must return it unchanged."""
    if rule(value) != value:
        raise RefusedError("It has white space around it, or an empty value.", ADVICE)
    return value


def _context(pairs: dict[str, str]) -> str:
    """Raises for a credential last, since a caller may allow that and no other fault."""
    secret = None
    for key, value in pairs.items():
        try:
            _passes(checked_context, {key: value})
        except CredentialError as error:
            _storable(value)
            secret = error
    if secret:
        raise secret
    return canonical_json(pairs)


def _storable(text: str) -> str:
    if not storable(text):
        raise RefusedError("It holds a NUL or a lone surrogate.", ADVICE)
    return text


def _time(text: str) -> int:
    with suppress(ValueError, OverflowError):
        if 0 <= (time := from_datetime(datetime.fromisoformat(text))) <= _LAST_TIME:
            return time
    raise RefusedError("It must be a time from 1970 on, such as 2031-04-05T06:07:08Z.", ADVICE)


_Text = Annotated[str, _Column(_storable)]
_ShortText = Annotated[_Text, Meta(min_length=1, max_length=4096)]
_Name = Annotated[str, _Column(partial(checked_name, "It"))]
_Time = Annotated[str, _Column(_time, lambda time: iso(to_datetime(time)))]
_Pairs = Annotated[dict[str, str], _Column(_context, json.loads)]
_Object = Annotated[dict[str, Any], _Column(canonical_json, json.loads)]
_Flag = Annotated[bool, _Column(int, bool)]
_Position = Annotated[int, Meta(ge=0, le=_LAST_TIME)]
_Sequence = Annotated[int, Meta(ge=1, le=2**31 - 2)]


class _Record(Struct, forbid_unknown_fields=True):
    pass


def _space_name(name: str) -> str:
    if not is_space_name(name):
        raise RefusedError("No Space can have that name.", ADVICE)
    return name


class _SpaceLine(_Record):
    """Only an instance that belongs to a Space has one. Counts name them only if there are any."""

    instance: _Name
    name: Annotated[str, _Column(_space_name)]


class _OverlayLine(_Record):
    instance: _Name
    memory: _ShortText
    owner: _Text
    scope: _Pairs
    notebook: Annotated[str, Meta(pattern=r"^[0-9a-z]{0,64}\Z")]
    position: _Position


class _Part(_Record):
    id: Id
    context: dict[str, str]
    version: _Position = 0


def _load_parts(parts: list[Fields]) -> str:
    return stored_parts(
        MergedPart(part["id"], canonical_json(part["context"]), part.get("version", 0))
        for part in parts
    )


def _dump_parts(stored: str) -> list[Fields]:
    return [
        {"id": id, "context": json.loads(context), **({"version": version} if version else {})}
        for id, context, version in parts_in(stored)
    ]


_VersionNumber = Annotated[int, Meta(ge=1, le=_LAST_TIME)]
_EntryText = Annotated[str, _Column(partial(_passes, checked_text))]
_Key = Annotated[str, _Column(partial(_passes, checked_key))]
_EntryMetadata = Annotated[dict[str, Any], _Column(checked_metadata, json.loads)]
_Parts = Annotated[list[_Part], _Column(_load_parts, _dump_parts)]


class _EntryLine(_OverlayLine):
    id: Id
    version: _VersionNumber
    text: _EntryText
    key: _Key | None
    agent: _ShortText
    written: _Time
    expires: _Time | None
    run: Id
    agent_digest: _ShortText | None
    source_commit: _ShortText | None
    context: _Pairs
    actor: _Name | None
    own_key: _Flag
    stated: _Time
    pinned: _Flag
    metadata: _EntryMetadata | None
    own_metadata: _Flag
    merged_from: _Parts | None
    approval: Id | None
    retention_days: Annotated[int, Meta(ge=0, le=limits.RETENTION_DAYS)] | None
    key_is_id: _Flag


class _HistoryLine(_EntryLine):
    ended: _Time
    ended_by: Id
    ended_how: _ShortText
    due: _Time | None


class _ProposalLine(_OverlayLine):
    id: Id
    run: Id
    entry: Id
    targets: Annotated[list[tuple[Id, _VersionNumber]], _Column(canonical_json, json.loads)]
    agent: _ShortText
    text: _EntryText | None
    key: _Key | None
    pin: _Flag | None
    metadata: _EntryMetadata | None
    stated: _Time
    retention_days: Annotated[int, Meta(ge=1, le=limits.RETENTION_DAYS)] | None
    written: _Time
    expires: _Time | None
    agent_digest: _ShortText | None
    source_commit: _ShortText | None
    context: _Pairs
    actor: _Name | None
    merged_from: _Parts | None
    reason: _Text
    decision: Annotated[str, Meta(pattern=r"^(approved|rejected|withdrawn)\Z")] | None
    decided: _Time | None
    decided_in: Id | None
    decided_by: _Name | None
    remark: _Text | None
    due: _Time | None
    key_is_id: _Flag


class _RunLine(_Record):
    id: Id
    instance: _Name
    agent: _ShortText | None
    actor: _Name | None
    context: _Pairs
    started: _Time
    finished: _Time | None
    status: _ShortText | None
    erased: _Flag


class _EventLine(_Record):
    run: Id
    seq: _Sequence
    type: Annotated[str, Meta(pattern=r"^[a-z_]+\.[a-z_.]+\Z")]
    time: _Time
    data: _Object
    refs: _Object | None
    due: _Time | None


class _TextLine(_Record):
    instance: _Name
    digest: _ShortText
    used: _Time
    body: _Text


class _SessionLine(_Record):
    id: _Name
    instance: _Name
    agent: _ShortText
    context: _Pairs
    started: _Time
    used: _Time
    snapshot: Annotated[SessionSnapshot, _Column(to_line, json.loads)] | None


class _MessageLine(_Record):
    session: _Name
    seq: _Sequence
    body: Annotated[Any, _Column(to_line, json.loads)]


class _NotebookLine(_Record):
    id: Id
    instance: _Name
    agent: _ShortText
    memory: _ShortText
    scope: _Pairs
    context: _Pairs
    key: _Name | None
    label: _Text | None
    created: _Time
    expires: _Time
    agent_digest: _ShortText | None
    source_commit: _ShortText | None
    claim: _ShortText | None
    due: _Time | None


class _TokenLine(_Record):
    """Only one person's export has these, without their secrets. An import passes over them."""

    id: Id
    instance: _Name
    agent: _ShortText
    context: _Pairs
    label: _Text | None
    created: _Time
    expires: _Time | None
    review: _Flag


def _fingerprint(text: str) -> int:
    if not -(2**63) <= (number := int(text)) < 2**63:
        raise RefusedError("It does not fit 64 bits.", ADVICE)
    return number


def _target(text: str) -> str:
    target = decode(text, type=ErasureTarget)
    if target.is_everything:
        raise RefusedError("It would erase everything, which no export asks for.", ADVICE)
    return text


class _ForgottenLine(_Record):
    instance: _Name
    fingerprint: Annotated[str, Meta(pattern=r"^-?[0-9]{1,19}\Z"), _Column(_fingerprint, str)]
    time: _Time


class _ErasureLine(_Record):
    id: Id
    instance: Annotated[str, _Column(lambda name: name and checked_name("It", name))]
    """Empty for all instances."""
    time: _Time
    target: Annotated[str, _Column(_target)]
    """JSON in a text, so that a program with no 64-bit numbers does not round its hashes."""


_RECORDS: dict[str, tuple[str, type[_Record]]] = {
    "overlays": ("overlay", _OverlayLine),
    "entries": ("entry", _EntryLine),
    "history": ("history", _HistoryLine),
    "proposals": ("proposal", _ProposalLine),
    "runs": ("run", _RunLine),
    "events": ("event", _EventLine),
    "texts": ("text", _TextLine),
    "sessions": ("session", _SessionLine),
    "messages": ("message", _MessageLine),
    "notebooks": ("notebook", _NotebookLine),
    "tokens": ("token", _TokenLine),
    "spaces": ("space", _SpaceLine),
    "forgotten": ("forgotten", _ForgottenLine),
    "erasures": ("erasure", _ErasureLine),
}
"""For each table: what `record` says on its lines, and their other fields."""
TABLES = tuple(_RECORDS)[: tuple(_RECORDS).index("tokens")]
"""What every copy of a store counts."""
_ENTRY_OF_VERSION_1: Fields = {
    **dict.fromkeys(["own_key", "pinned", "own_metadata"], False),
    **dict.fromkeys(["metadata", "merged_from", "approval"]),
}
_SINCE_VERSION_3 = {
    "entries": ["retention_days"],
    "history": ["retention_days", "due"],
    **{table: ["due"] for table in ("proposals", "events", "notebooks")},
}
_UUID = re.compile(r"[0-9a-f-]{8}(-[0-9a-f-]{4}){3}-[0-9a-f-]{12}")
_TABLE_OF = {kind: table for table, (kind, _) in _RECORDS.items()}


def record_of(table: str, row: Fields) -> Fields:
    kind, definition = _RECORDS[table]
    record = {"record": kind} | {name: row[name] for name in definition.__struct_fields__}
    for name, column in _columns(definition).items():
        if row[name] is not None:
            record[name] = column.dump(row[name])
    return record


def longest_line(start: str) -> int:
    """The limit on a line that starts like this."""
    starts_of_records = tuple(f'{{"record":"{kind}",' for kind in _TABLE_OF)
    return LONG_LINE_CHARACTERS if start.startswith(starts_of_records) else LINE_CHARACTERS


def row_of(record: Fields, version: int) -> CheckedRow:
    """A record of this version of the format, as the store has it."""
    row = dict(record)
    kind = row.pop("record", None)
    if not isinstance(kind, str) or kind not in _TABLE_OF:
        raise RefusedError(f"`record` must be one of {', '.join(_TABLE_OF)}.", ADVICE)
    table = _TABLE_OF[kind]
    definition, has_credential = _RECORDS[table][1], False
    if version == 1 and issubclass(definition, _EntryLine):
        row = _ENTRY_OF_VERSION_1 | {"stated": row.get("written")} | row
    if version < 3:
        row = dict.fromkeys(_SINCE_VERSION_3.get(table, ())) | row
    if version < 3 and table in WRITE_TABLES:  # As the store's migration has it.
        row = {"key_is_id": bool(_UUID.fullmatch(str(row.get("key"))))} | row
    _check(kind, row, definition)
    if table == "events":
        _check(kind, row["data"], definition_of(row["type"]), "data")
        _check(kind, row["refs"], definition_of(row["type"]).refs, "refs")
        if hidden := row["data"].keys() & ENVELOPE:
            raise RefusedError(f"This event's `data.{min(hidden)}` is not allowed.", ADVICE)
    for name, column in _columns(definition).items():
        try:
            if row[name] is not None or name == "body":  # A message may be JSON's null.
                row[name] = column.load(row[name])
        except CredentialError:
            has_credential = True
            row[name] = row[name] if isinstance(row[name], str) else canonical_json(row[name])
        except RefusedError as error:
            message = f"This {kind}'s `{name}` is refused. {error.message}"
            raise RefusedError(message, error.help) from None
        except (ValueError, RecursionError):
            raise RefusedError(f"This {kind}'s `{name}` is not valid JSON.", ADVICE) from None
    if table == "proposals" and row["text"] is None and row["targets"] == "[]":
        raise RefusedError("This proposal has neither `text` nor `targets`.", ADVICE)
    if table == "erasures" and not digest(row["target"]).startswith(row["id"]):
        raise RefusedError("This erasure's `target` does not match its `id`.", ADVICE)
    if table == "texts" and digest(row["body"]) != row["digest"]:
        raise RefusedError("This text's `body` does not match its `digest`.", ADVICE)
    return CheckedRow(table, row, has_credential)


@cache
def _columns(definition: type[_Record]) -> dict[str, _Column]:
    def column_in(annotation: object) -> _Column | None:
        if isinstance(annotation, _Column):
            return annotation
        return next(filter(None, map(column_in, get_args(annotation))), None)

    return {field.name: found for field in fields(definition) if (found := column_in(field.type))}


def _check(kind: str, value: object, definition: Any, within: str = "") -> None:
    """Raise msgspec's complaint in the words of an export."""
    try:
        convert(value, definition)
        return
    except UnicodeError:
        message = f"This {kind} has a field whose name is not valid text."
    except ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        path = within + place.removesuffix("`").replace("[...]", "")
        if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
            message = f"This {kind} has no `{f'{path}.{missing[1]}'.lstrip('.')}`."
        elif problem.startswith("Object contains unknown field"):  # Its name could be private.
            known = ", ".join(definition.__struct_fields__)
            message = f"This {kind} has a field that is none of {known}."
        else:
            message = f"This {kind}'s `{path.lstrip('.')}` is not valid. {problem}."
    raise RefusedError(message, ADVICE)


def version_in(record: Fields) -> int:
    """The version of the format that a header names."""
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
    return version


def not_an_export() -> RefusedError:
    message = "This is not the header of a spacekit export."
    return RefusedError(message, "Pass a file that `spacekit store export` wrote.")
