"""Read the records of a JSON or JSON Lines file one by one, however large it is.

A list at the top, or directly in that, stands for its items. So does an object that only wraps a
list of records, as mem0's `{"results": [...]}` does.
"""

import json
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, NamedTuple, TextIO

from spacekit import limits
from spacekit.errors import RefusedError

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
