"""Read a file of facts: its JSON, and each record of our own, of mem0 or of LangGraph.

mem0's records may come from Python or TypeScript, self-hosted or from the hosted service.
"""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from itertools import islice
from typing import Any, Literal, NamedTuple, TextIO, get_args

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.core.text import canonical_json
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.metadata import is_plain

FactFormat = Literal["spacekit", "mem0", "langgraph"]

_NOT_JSON = object()
"""Stands for a line of JSON Lines that cannot be read."""
_WRAPPERS = ("results", "items", "memories")
_DECODER = json.JSONDecoder()
_START_OF_A_VALUE = re.compile(r"[^\s\ufeff]")
"""Files that were joined with `cat` can each have a BOM."""
_OPENS_MANY_RECORDS = re.compile(rf'^[\s\ufeff]*(\[|\{{\s*$)|"({"|".join(_WRAPPERS)})"\s*:\s*\[')
"""A list, an object that wraps one, or an indented object, whose lines are no records."""
_LINES_OF_A_RECORD = 100
"""How far any other value is followed past its line, before that line counts as damaged."""
_DAY_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_MEM0_BOOKKEEPING = {"id", "memory", "hash", "metadata", "score", "created_at", "updated_at"}
_TEXT_FIELDS = ("text", "content", "memory", "fact", "data")
_ID = re.compile(r"[0-9]([^0-9]*[0-9]|$)")
"""A key of LangGraph can be a name, as `diet`. An id has two digits, or one at its end."""
_HOW_TO_WRITE = {
    "spacekit": 'Write one object on each line, as {"text": "Prefers email.", "key": "contact"}.',
    "mem0": "Save what `get_all()` returns, with `json.dump`.",
    "langgraph": "Save `[item.dict() for item in store.search(...)]`, with `json.dump`.",
}


class FactRecord(NamedTuple):
    item: object
    """As `remember_many` takes it."""
    context: Mapping[str, object]
    owner: str | None = None
    """Whose it was in the other program, as JSON."""
    is_owner_mapped: bool = False
    folder: str = ""
    """What else kept its key apart from an equal one there."""
    left_out: str | None = None
    """What it is counted as, if it no longer held there."""
    key_is_id: bool = False


def _snake_case(field: str) -> str:
    """The TypeScript client has `userId` for `user_id`."""
    return re.sub(r"(?<=[a-z0-9])[A-Z]", lambda capital: f"_{capital[0].lower()}", field)


def _last_day(details: Mapping[str, Any]) -> date | None:
    """The day until which a record holds. The self-hosted TypeScript one has it in `metadata`."""
    if not (given := details.get("expiration_date") or details.get("expirationDate")):
        return None
    text, days = str(given).strip(), set[date]()
    with suppress(ValueError):
        return datetime.fromisoformat(text).date()
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            days.add(datetime.strptime(re.sub(r"[\s/.,-]+", " ", text), form).date())  # noqa: DTZ007
    if len(days) == 1:
        return days.pop()
    problem = "could have the day or the month first" if days else "is not a date"
    raise RefusedError(f"Its expiration_date {problem}.", "Write it as 2031-04-05.")


class Mem0Pages:
    """The objects around the lists of records. Each user's are one answer, or several pages."""

    def __init__(self) -> None:
        self.relations = 0
        """How many edges of mem0's graph they have."""
        self._records, self._last_pages = Counter[int](), Counter[int]()
        """By the `count` that a page gives for its whole listing."""
        self._seen: set[int] = set()

    def unwrap(self, value: object) -> list[object]:
        """The records in an object such as `{"results": [...]}`, or else just the value."""
        if isinstance(value, dict):
            for name in _WRAPPERS:
                if isinstance(value.get(name), list):
                    self._count(value, value[name])
                    return list(value[name])
        return [value]

    def _count(self, page: Mapping[str, Any], records: list[object]) -> None:
        if isinstance(relations := page.get("relations"), list):
            self.relations += len(relations)
        # A page that was saved twice is known by its first record, and counts once.
        count, first = page.get("count"), hash(json.dumps(records[:1]))
        if type(count) is int and records and first not in self._seen:
            self._seen.add(first)
            self._records[count] += len(records)
            self._last_pages[count] += not page.get("next")

    def require_all(self) -> None:
        for count, records in self._records.items():
            if records != count * self._last_pages[count]:
                raise RefusedError(
                    f"The file lacks a page: mem0 counted {count:,} records for a listing, and the "
                    f"pages with that count hold {records:,}. Nothing was remembered.",
                    "Save every page until `next` is null, while nothing writes to mem0.",
                )


class RecordReader:
    """`fields` gives the context key for a field of mem0, or for a position in a namespace."""

    def __init__(self, format: FactFormat, fields: Mapping[Any, str] | None, today: date) -> None:
        if format not in get_args(FactFormat):
            raise RefusedError("There is no such format.", f"Use {', '.join(_HOW_TO_WRITE)}.")
        self._format, self._today = format, today
        self._fields = {str(field): key for field, key in (fields or {}).items()}
        self._found_keys: set[str] | None = None
        """The context keys that some record has had a value for, once one is read."""
        if self._fields and format == "spacekit":
            message = "--map is for the formats mem0 and langgraph."
            raise RefusedError(message, 'Pass --format, or give each record a "context".')
        if format == "langgraph" and not all(f.isdecimal() and len(f) < 4 for f in self._fields):
            message = "For langgraph, --map takes a position in the namespace, counted from 0."
            raise RefusedError(message, 'For ["memories", "ann"], pass --map 1=user.')
        if len(set(self._fields.values())) < len(self._fields):
            raise RefusedError("--map gives one context key twice.", "Map one field to each key.")

    def read(self, data: Any) -> FactRecord:
        if data is _NOT_JSON:
            raise RefusedError("This line is not JSON.", _HOW_TO_WRITE[self._format])
        if self._format == "spacekit":
            return _own(data)
        if (other := _format_of(data)) != self._format:
            help = f"Pass --format {other}." if other else _HOW_TO_WRITE[self._format]
            raise RefusedError(f"It is not a record of {self._format}.", help)
        record = self._mem0(data) if self._format == "mem0" else self._langgraph(data)
        keys = {key for key, value in record.context.items() if value is not None}
        self._found_keys = keys.union(self._found_keys or ())
        return record

    def require_mapped_fields(self) -> None:
        """After the last record: a field that none of them has was probably mistyped."""
        for field, key in self._fields.items():
            if self._found_keys is not None and key not in self._found_keys:
                message = f"No record has {self._named(field)}. Nothing was remembered."
                raise RefusedError(message, "Check --map, as in user_id=user or 1=user.")

    def how_to_give(self, key: str) -> str:
        """The advice for a record that has no value for this key of the context."""
        for field, mapped in self._fields.items():
            if mapped == key:
                return f"Give the record {self._named(field)}."
        sources = {"mem0": f"--map user_id={key}", "langgraph": f"--map POSITION={key}"}
        source = sources.get(self._format, 'a "context" in each record')
        return f"Give it with {source}, or for all with --context {key}=VALUE."

    def _named(self, field: str) -> str:
        is_mem0 = self._format == "mem0"
        return f"the field '{field}'" if is_mem0 else f"a position {field} in its namespace"

    def _mem0(self, given: dict[str, Any]) -> FactRecord:
        """Its id becomes the key, so that a later export replaces what has changed."""
        data = {_snake_case(name): value for name, value in given.items()}
        metadata = data.get("metadata") or {}
        if not isinstance(metadata, dict):
            raise RefusedError("Its metadata is not an object.", _HOW_TO_WRITE["mem0"])
        others = {k: v for k, v in data.items() if k not in _MEM0_BOOKKEEPING and v is not None}
        details, last_day = metadata | others, _last_day(metadata | others)
        user = details.get("user_id", details.get("userId"))
        mapped = {
            name if (name := _snake_case(field)) in details else field: key
            for field, key in self._fields.items()
        }
        context = {key: details.pop(field, None) for field, key in mapped.items()}
        item = _item(data["memory"], data.get("id"), data, details)
        left_out = "left_out" if data.get("replaced_by") else None
        if last_day and last_day < self._today:
            left_out = "expired"
        elif last_day:
            item["retention_days"] = min((last_day - self._today).days + 1, limits.RETENTION_DAYS)
        owner = None if user is None else json.dumps(user)
        is_mapped = "user_id" in map(_snake_case, mapped)
        return FactRecord(item, context, owner, is_mapped, left_out=left_out, key_is_id=True)

    def _langgraph(self, data: dict[str, Any]) -> FactRecord:
        namespace = dict(enumerate(data["namespace"]))
        context = {key: namespace.pop(int(at), None) for at, key in self._fields.items()}
        folder = "/".join(map(str, namespace.values()))
        text, details = _text_and_details(data["value"])
        details = ({"namespace": folder} if folder else {}) | details
        owner = json.dumps(list(context.values()) if context else data["namespace"])
        item = _item(text, data.get("key"), data, details)
        is_id = bool(_ID.search(str(data.get("key"))))
        return FactRecord(item, context, owner, bool(context), folder, key_is_id=is_id)


def _format_of(data: Any) -> FactFormat | None:
    if isinstance(data, dict) and "memory" in data:
        return "mem0"
    if isinstance(data, dict) and "value" in data and isinstance(data.get("namespace"), list):
        return "langgraph"
    return None


def _own(data: Any) -> FactRecord:
    if other := _format_of(data):
        raise RefusedError(f"It looks like a record of {other}.", f"Pass --format {other}.")
    if not (isinstance(data, dict) and "context" in data):
        return FactRecord(data, {})
    return FactRecord({name: data[name] for name in data if name != "context"}, data["context"])


def _item(
    text: object, key: object, data: Mapping[str, Any], details: Mapping[str, Any]
) -> dict[str, Any]:
    """The text is as of its last change, so that is its date. JavaScript has its own names."""
    times = (data.get(name) for name in ("updated_at", "updatedAt", "created_at", "createdAt"))
    flat = {name: value if is_plain(value) else _as_json(value) for name, value in details.items()}
    return {
        "text": text,
        "key": key,
        "stated": next(filter(None, times), None),
        "metadata": flat or None,
    }


def _text_and_details(value: Any) -> tuple[object, dict[str, Any]]:
    """LangGraph's value is any object. LangMem nests its text under `content`."""
    if not isinstance(value, dict):
        return value, {}
    for field in _TEXT_FIELDS:
        rest = {name: value[name] for name in value if name != field}
        if isinstance(value.get(field), str):
            return value[field], rest
        if field == "content" and isinstance(value.get(field), dict):
            text, details = _text_and_details(value[field])
            return text, rest | details
    return _as_json(value) if value else "", {}


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


class SourceUsers:
    """Users whom another program kept apart must not come to share an overlay by mistake."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._share = memory, False
        self._first: dict[str, tuple[str, str]] = {}
        """The owner and folder of each overlay's first record, by its scope value."""
        self._joined_folders: tuple[str, str] | None = None

    def note(self, record: FactRecord, scope: Mapping[str, str]) -> None:
        """Raises where the memory's file does not say who shares, or no user can be told apart."""
        memory, owner = self._memory, record.owner
        if owner is None:
            return
        first, folder = self._first.setdefault(canonical_json(scope), (owner, record.folder))
        if first == owner:
            if folder != record.folder:
                self._joined_folders = self._joined_folders or (folder, record.folder)
            return
        if memory.scope is None or (memory.scope and not record.is_owner_mapped):
            raise RefusedError(
                f"The records of several users or namespaces would share one overlay of "
                f"'{memory.name}'. Nothing was remembered.",
                f"Set `scope: user` in {memory.path} and pass --map, such as user_id=user or "
                "1=user. If sharing is meant, set `scope: []`.",
            )
        self._share = True

    def warnings(self) -> Iterator[str]:
        if self._joined_folders:
            one, other = self._joined_folders
            yield (
                f"Namespaces that differ outside --map, as '{one}' and '{other}' do, share an "
                "overlay. If those are different users, --map names the wrong position."
            )
        if self._share:
            yield (
                f"The scope of '{self._memory.name}' does not keep all users or namespaces apart, "
                "so some see one another's entries."
            )


def records_in(file: TextIO, pages: Mem0Pages) -> Iterator[tuple[int, object]]:
    """Each record, or `_NOT_JSON`, with the line on which the JSON value that holds it starts.

    A list at the top, or directly in that, stands for its items.
    """
    for line, value in _json_values(file):
        for item in value if isinstance(value, list) else [value]:
            records = item if isinstance(item, list) else pages.unwrap(item)
            yield from ((line, record) for record in records)


def _json_values(file: TextIO) -> Iterator[tuple[int, object]]:
    """Line by line, until a list spans lines. From there, the rest of the file is read whole."""
    lines = enumerate(iter(lambda: file.readline(limits.JSON_CHARACTERS + 1), ""), 1)
    ahead = deque[tuple[int, str]]()
    """The lines that were read only to see whether a record goes on."""
    while taken := ahead.popleft() if ahead else next(lines, None):
        line, text = taken
        values = _values_in(text, line)
        if isinstance(values, _Invalid) and _OPENS_MANY_RECORDS.search(text):
            if values.breaks_off:
                text += "".join(later for _, later in ahead) + file.read(limits.JSON_CHARACTERS)
                values = _values_in(text, line)
            if isinstance(values, _Invalid):  # To skip it would lose an unknown number of records.
                message = f"Line {values.line}: The JSON is not valid here."
                raise RefusedError(message, "Mend the file, or export it again.")
            yield from values
            return
        used = 0
        while isinstance(values, _Invalid) and values.breaks_off and used < _LINES_OF_A_RECORD:
            ahead.extend(islice(lines, 1 if used == len(ahead) else 0))
            if used == len(ahead):
                break
            text, used = text + ahead[used][1], used + 1
            values = _values_in(text, line)
        if isinstance(values, _Invalid):
            yield line, _NOT_JSON
        else:
            for _ in range(used):
                ahead.popleft()
            yield from values


class _Invalid(NamedTuple):
    line: int
    breaks_off: bool
    """Whether the text only ends too soon, so that further lines may complete it."""


def _values_in(text: str, first_line: int) -> list[tuple[int, object]] | _Invalid:
    """Each with its line. `json.dump` in a loop writes values with nothing between them."""
    _require_within_limit(text, first_line)
    values, line, start, end = list[tuple[int, object]](), first_line, 0, 0
    while found := _START_OF_A_VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            return _Invalid(first_line + error.lineno - 1, error.pos == len(text))
        except (ValueError, RecursionError):
            return _Invalid(line, False)
        values.append((line, value))
    return values


def _require_within_limit(text: str, line: int) -> None:
    if len(text) > limits.JSON_CHARACTERS:
        raise RefusedError(
            f"Line {line}: The JSON that starts here is past the limit of 64 MB.",
            "JSON Lines may be of any size, so put one record on each line: `jq -c '.[]' FILE` "
            "does that for a list, and `jq -c '.results[]' FILE` for an answer of mem0.",
        )
