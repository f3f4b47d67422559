"""YAML as a tree of located nodes whose scalars keep their spelling.

Nothing is resolved to a type here, so `no`, `007` and `2031-02-30` are all just text until a
setting asks for a number or a truth value.
"""

from typing import Any, NamedTuple

import yaml
from msgspec import Struct

from spacekit.core import limits
from spacekit.definitions.findings import FileError, FilePosition

NULLS = ("", "~", "null", "Null", "NULL")


class Node(NamedTuple):
    value: "str | list[Node] | dict[str, KeyedNode] | None"
    where: FilePosition
    plain: bool = False
    """Whether the value is a scalar written without quotes."""

    @property
    def pairs(self) -> "dict[str, KeyedNode]":
        """Those of a mapping. Any other node has none."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> "list[Node]":
        """Those of a list. A single value is a list of one."""
        return self.value if isinstance(self.value, list) else [self]


class KeyedNode(NamedTuple):
    key: FilePosition
    node: Node


class _Built(Struct):
    """A Struct, since it is made for each node and a NamedTuple takes far longer to make."""

    node: Node
    size: int
    depth: int


def parse_yaml(
    text: str, first_line: int, most: int = limits.FRONTMATTER_BYTES
) -> tuple[Node, int]:
    """The tree of `text`, which starts on `first_line`, and its size with aliases expanded."""
    if len(text.encode()) > most:
        raise _too_large(FilePosition(first_line), most)
    try:
        return _Builder(text, first_line, most).document()
    except yaml.YAMLError as error:
        raise _explain(error, text, first_line) from None
    except UnicodeDecodeError:  # libyaml decodes the % escapes of a tag without checking them.
        message = "The YAML is not valid: a tag's % escapes are not UTF-8."
        help = "If this is text that starts with !, put it in quotes."
        raise FileError("frontmatter", message, help, FilePosition(first_line)) from None


class _Builder:
    """Builds from parser events, so that limits hold before anything is expanded."""

    def __init__(self, text: str, first_line: int, most: int) -> None:
        self._next = yaml.CSafeLoader(text).get_event
        self._first_line, self._most = first_line, most
        self._anchors: dict[str, _Built] = {}

    def document(self) -> tuple[Node, int]:
        self._next()
        if isinstance(self._next(), yaml.StreamEndEvent):
            return Node(None, FilePosition(self._first_line)), 0
        built = self._build(self._next(), 0)
        self._next()
        if not isinstance(event := self._next(), yaml.StreamEndEvent):
            raise FileError(
                "frontmatter",
                "A second YAML document starts here.",
                "Put `---` on a line of its own to close the frontmatter.",
                self._where(event),
            )
        return built.node, built.size

    def _where(self, event: Any) -> FilePosition:
        mark = event.start_mark
        return FilePosition(self._first_line + mark.line, mark.column + 1)

    def _build(self, event: Any, level: int) -> _Built:
        where = self._where(event)
        if isinstance(event, yaml.AliasEvent):
            built = self._alias(event.anchor, where)
        elif isinstance(event, yaml.ScalarEvent):
            plain = not event.style
            value = None if plain and event.value in NULLS else event.value
            built = _Built(Node(value, where, plain), len(event.value) + 1, 0)
        elif level < limits.FRONTMATTER_DEPTH:
            built = self._collection(isinstance(event, yaml.MappingStartEvent), where, level)
        else:
            raise _too_deep(where)
        if level + built.depth > limits.FRONTMATTER_DEPTH:
            raise _too_deep(where)
        if event.anchor:
            self._anchors[event.anchor] = built
        return built

    def _alias(self, anchor: str | None, where: FilePosition) -> _Built:
        if anchor not in self._anchors:
            raise FileError(
                "frontmatter",
                f"'*{anchor}' refers to an anchor that is not defined above it.",
                "If this is text that starts with *, put it in quotes.",
                where,
            )
        return self._anchors[anchor]

    def _collection(self, is_mapping: bool, where: FilePosition, level: int) -> _Built:
        children, size, depth = [], 0, 0
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            child = self._build(event, level + 1)
            children.append(child.node)
            size, depth = size + max(child.size, 1), max(depth, child.depth)
            if size > self._most:
                raise _too_large(where, self._most)
        return _Built(Node(_mapping(children) if is_mapping else children, where), size, depth + 1)


def _mapping(children: list[Node]) -> dict[str, KeyedNode]:
    pairs: dict[str, KeyedNode] = {}
    bases: list[Node] = []
    for key, node in zip(children[::2], children[1::2], strict=True):
        name = key.value if isinstance(key.value, str) else f"(key at {key.where})"
        if name == "<<" and key.plain:
            bases += node.items
        elif name in pairs:
            raise duplicate_key(name, pairs[name].key, key.where)
        else:
            pairs[name] = KeyedNode(key.where, node)
    merged: dict[str, KeyedNode] = {}
    for base in reversed(bases):  # Of the mappings merged with `<<`, the first wins.
        merged |= base.pairs
    return merged | pairs


def duplicate_key(name: str, first: FilePosition, second: FilePosition) -> FileError:
    return FileError(
        "duplicate-key",
        f"'{name}' is set twice, on line {first.line} and line {second.line}.",
        "Keep one of them.",
        second,
    )


def _too_large(where: FilePosition, most: int) -> FileError:
    in_header = most == limits.FRONTMATTER_BYTES
    size = f"{most >> 10} KB" if in_header else f"{most >> 20} MB"
    message = f"The YAML is past the limit of {size}, with aliases counted as expanded."
    help = "Move long text into the body." if in_header else "Use fewer aliases."
    return FileError("limit", message, help, where)


def _too_deep(where: FilePosition) -> FileError:
    message = f"The YAML is nested past the limit of {limits.FRONTMATTER_DEPTH} levels."
    return FileError("limit", message, "Flatten it.", where)


def _explain(error: yaml.YAMLError, text: str, first_line: int) -> FileError:
    """Say in an author's words what the YAML parser stumbled on."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem, mark = error.problem or "", error.problem_mark
        if "nesting" in problem:  # libyaml's own limit, which its look-ahead meets before ours.
            return _too_deep(FilePosition(first_line + mark.line))
        if error.context_mark and ("expected ':'" in problem or mark.index >= len(text)):
            mark = error.context_mark
        row, column = mark.line, mark.column
    else:
        problem = "it holds a control character"
        before = text.encode()[: getattr(error, "position", 0)].decode(errors="ignore")
        row, column = (number - 1 for number in FilePosition.of(before, len(before)))
    line = "".join(text.split("\n")[row : row + 1])
    indent = line[: len(line) - len(line.lstrip())]
    if "\t" in indent:
        problem, help = "a tab is used to indent", "Indent with spaces."
    elif "mapping values are not allowed" in problem and line.count(":") > 1:
        problem = "a value holds ': '"
        help = 'Put the value in quotes, as in description: "Tea: a guide".'
    else:
        help = (
            "Write `key: value` with a space after the colon, line up the indents, and put "
            "values with special characters in quotes."
        )
    where = FilePosition(first_line + row, column + 1)
    return FileError("frontmatter", f"The YAML is not valid: {problem}.", help, where)
