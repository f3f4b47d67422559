"""One record of our own, of mem0 or of LangGraph, as the arguments of `remember` and a context."""

import json
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import Any, Literal, NamedTuple, TextIO, get_args

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.core.text import canonical_json
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.metadata import is_plain

# What mem0's exports hold: from Python or TypeScript, self-hosted or from the hosted service.


_DAY_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def python_name(field: str) -> str:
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


class Pages:
    """The objects around the lists of records. Each user's are one answer, or several pages."""

    def __init__(self) -> None:
        self.relations = 0
        """How many edges of mem0's graph they have."""
        self._records, self._last_pages = Counter[int](), Counter[int]()
        """By the `count` that a page gives for its whole listing."""
        self._seen: set[int] = set()

    def note(self, fields: Mapping[str, Any], first: object, records: int) -> None:
        """`first` is the first record, by which a page that was saved twice counts once."""
        if isinstance(relations := fields.get("relations"), list):
            self.relations += len(relations)
        count, mark = fields.get("count"), hash(json.dumps(first))
        if type(count) is int and records and mark not in self._seen:
            self._seen.add(mark)
            self._records[count] += records
            self._last_pages[count] += not fields.get("next")

    def require_all(self) -> None:
        for count, records in self._records.items():
            if records != count * self._last_pages[count]:
                raise RefusedError(
                    f"The file lacks a page: mem0 counted {count:,} records for a listing, and the "
                    f"pages with that count hold {records:,}. Nothing was remembered.",
                    "Save every page until `next` is null, while nothing writes to mem0.",
                )


# One record of our own, of mem0 or of LangGraph, as the arguments of `remember` and a context.


FactFormat = Literal["spacekit", "mem0", "langgraph"]

_MEM0_BOOKKEEPING = {"id", "memory", "hash", "metadata", "score", "created_at", "updated_at"}
_TEXT_FIELDS = ("text", "content", "memory", "fact", "data")
_ID = re.compile(r"[0-9]([^0-9]*[0-9]|$)")
"""A key of LangGraph can be a name, as `diet`. An id has two digits, or one at its end."""
HOW_TO_WRITE = {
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


class RecordReader:
    """`fields` gives the context key for a field of mem0, or for a position in a namespace."""

    def __init__(self, format: FactFormat, fields: Mapping[Any, str] | None, today: date) -> None:
        if format not in get_args(FactFormat):
            raise RefusedError(
                "There is no such format.", f"Use {', '.join(get_args(FactFormat))}."
            )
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
        if self._format == "spacekit":
            return _own(data)
        if (other := _format_of(data)) != self._format:
            help = f"Pass --format {other}." if other else HOW_TO_WRITE[self._format]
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
        data = {python_name(name): value for name, value in given.items()}
        metadata = data.get("metadata") or {}
        if not isinstance(metadata, dict):
            raise RefusedError("Its metadata is not an object.", HOW_TO_WRITE["mem0"])
        others = {k: v for k, v in data.items() if k not in _MEM0_BOOKKEEPING and v is not None}
        details, last_day = metadata | others, _last_day(metadata | others)
        user = details.get("user_id", details.get("userId"))
        mapped = {
            name if (name := python_name(field)) in details else field: key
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
        is_mapped = "user_id" in map(python_name, mapped)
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


# Users whom another program kept apart must not come to share an overlay by mistake.


class Owners:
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


# Read the records of a JSON or JSON Lines file one by one, however large it is.
#
# A list at the top, or directly in that, stands for its items. So does an object that only wraps a
# list of records, as mem0's `{"results": [...]}` does.


_CHUNK = 256 * 1024
_MOST_AT_ONCE = 8 * 1024 * 1024
_WRAPPERS = ("results", "items", "memories")
_SPACE = re.compile(r"[\s\ufeff]*")
_LIST = re.compile(rf'\[|(\{{)\s*"(?:{"|".join(_WRAPPERS)})"\s*:\s*\[')
_END_OF_LINE = re.compile(r"[^\S\n]*(\n|\Z)")
_decode = json.JSONDecoder().raw_decode


class Value(NamedTuple):
    line: int
    data: Any
    is_json: bool = True
    """False for a line of JSON Lines that cannot be read."""


class BrokenFileError(RefusedError):
    """It is not clear where the next record starts."""

    def __init__(self, line: int, problem: str = "The JSON is not valid here.") -> None:
        super().__init__(f"Line {line}: {problem}", "Mend the file, or export it again.")


class Values:
    def __init__(
        self, file: TextIO, on_wrapper: Callable[[Mapping[str, Any], Any, int], None]
    ) -> None:
        """`on_wrapper` gets the fields around a list, with its first item and its length."""
        self._file, self._text, self._at, self._line = file, "", 0, 1
        self._on_wrapper = on_wrapper

    def __iter__(self) -> Iterator[Value]:
        while self._peek():
            if opening := _LIST.match(self._text, self._at):
                self._move_to(opening.end())
                first, length = yield from self._items()
                if opening[1]:
                    self._on_wrapper(self._other_fields(), first, length)
            else:
                yield from self._whole_value()

    def _items(self) -> Generator[Value, None, tuple[Any, int]]:
        first, length = None, 0
        while not self._take("]"):
            if length and not self._take(","):
                raise BrokenFileError(self._line)
            self._peek()
            line, value = self._line, self._required_value()
            first, length = first if length else value, length + 1
            yield from self._unwrapped(line, value)
        return first, length

    def _other_fields(self) -> dict[str, Any]:
        fields = {}
        while not self._take("}"):
            name = self._value_after(",")
            fields[str(name)] = self._value_after(":")
        return fields

    def _value_after(self, mark: str) -> Any:
        if not self._take(mark):
            raise BrokenFileError(self._line)
        return self._required_value()

    def _unwrapped(self, line: int, data: Any) -> Iterator[Value]:
        lists = [data.get(key) for key in _WRAPPERS] if isinstance(data, dict) else [data]
        records = next((one for one in lists if isinstance(one, list)), None)
        if records is not None and isinstance(data, dict):
            self._on_wrapper(data, next(iter(records), None), len(records))
        return (Value(line, record) for record in ([data] if records is None else records))

    def _whole_value(self) -> Iterator[Value]:
        line, found = self._line, self._value()
        if found and _END_OF_LINE.match(self._text, found[1]):
            self._move_to(found[1])
            yield from self._unwrapped(line, found[0])
            return
        end = self._text.find("\n", self._at) + 1 or len(self._text)
        if (
            self._text[self._at : end].strip() == "{"
        ):  # The lines below are no records of their own.
            raise BrokenFileError(line, "The object that starts here is not valid JSON.")
        self._move_to(end)
        yield Value(line, None, is_json=False)

    def _required_value(self) -> Any:
        if not (self._peek() and (found := self._value())):
            raise BrokenFileError(self._line)
        self._move_to(found[1])
        return found[0]

    def _value(self) -> tuple[Any, int] | None:
        """The value that starts here, and where it ends."""
        while True:
            try:
                return _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = self._text.find("\n", error.pos) < 0
            except (ValueError, RecursionError):
                return None
            room = limits.RECORD_CHARACTERS - (len(self._text) - self._at)
            if may_be_cut and room <= 0:
                raise BrokenFileError(self._line, "The record is past the limit of 64 MB.")
            if not (may_be_cut and self._read(min(len(self._text), room, _MOST_AT_ONCE))):
                return None

    def _take(self, mark: str) -> bool:
        if is_next := self._peek() == mark:
            self._at += 1
        return is_next

    def _peek(self) -> str:
        """The next character that is no white space. It leaves a chunk ahead, if there is one."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move_to(space.end() if space else self._at)
            if len(self._text) - self._at >= _CHUNK or not self._read(4 * _CHUNK):
                return self._text[self._at : self._at + 1]

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _read(self, size: int) -> bool:
        if more := self._file.read(size):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
