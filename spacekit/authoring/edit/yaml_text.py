"""Change YAML by splicing its text, so that whatever is not changed keeps its spelling.

Loading and dumping would respell indents, long lines and flow lists, so the parser only locates.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from spacekit.definitions.settings import fold
from spacekit.definitions.yaml_nodes import NULLS

YamlPath = tuple[str | int, ...]
"""The way to a value: keys, whose case and separators do not count, and positions in lists."""

_PLAIN = re.compile(r"[^\W\d][\w./-]*( [\w./-]+)*")
_TYPED = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class UneditableError(Exception):
    """The YAML is written in a way that cannot be changed in one place."""


@dataclass
class ValueSpan:
    """Where a value starts and ends in the text, and where its key starts if it has one."""

    kind: str
    start: int
    end: int
    value: str = ""
    flow: bool = False
    key: str = ""
    key_start: int | None = None
    children: list["ValueSpan"] = field(default_factory=list)

    @property
    def first(self) -> int:
        return self.start if self.key_start is None else self.key_start


def inline(value: object) -> str:
    """A JSON value as one line of YAML that every reader takes the same way."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(k)}: {inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _TYPED:
        return value
    written = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", written)


class YamlText:
    """A YAML mapping, as `text` with `\\n` line ends."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._parse()

    def find(self, *route: str | int) -> ValueSpan | None:
        span: ValueSpan | None = self._root
        for step in route:
            if span is None:
                break
            if span.kind == "alias":
                raise UneditableError
            if isinstance(step, int):
                span = span.children[step]
            else:
                span = next((one for one in span.children if fold(one.key) == fold(step)), None)
        return span

    def set(self, route: YamlPath, value: object) -> None:
        """Give a key a value, adding the key and those above it as needed."""
        above, key, written = route[:-1], str(route[-1]), inline(value)
        parent = self.find(*above)
        if span := self.find(*route):
            if span.kind == "null" or (span.children and not span.flow):
                self._replace_value(span, " " + written)
            else:
                self._splice(span.start, span.end, written)
        elif parent is None:
            self.set(above, None)
            self.set(route, value)
        elif parent.kind == "null":
            self._add_first_entry(above, f"{key}: {written}", "{}")
        elif parent.kind == "mapping":
            self._add_entry(parent, f"{key}: {written}")
        else:
            raise UneditableError

    def append(self, route: YamlPath, first: object, *more: object) -> None:
        """Add items to a list. A single value that is there becomes the list's first item."""
        if not self.find(*route):
            self.set(route, None)
        if self._get(route).kind == "null":
            self._add_first_entry(route, inline(first), "[]")
        else:
            self.make_list(route)
            more = (first, *more)
        if more:
            self._add_entry(self._get(route), *map(inline, more))

    def make_list(self, route: YamlPath) -> None:
        span = self._get(route)
        if span.kind == "list":
            return
        if span.kind == "alias":
            raise UneditableError
        written = self.text[span.start : span.end]
        if self._get(route[:-1]).flow:
            self._splice(span.start, span.end, f"[{written}]")
        elif "\n" in self.text[span.first : span.start]:
            self._splice(span.start, span.end, "- " + written.replace("\n", "\n  "))
        else:
            indent = self._indent(span.first) + self._indent_step()
            self._splice(self._colon(span), span.start, f"\n{indent}- ")

    def make_mapping(self, route: YamlPath, key: str) -> None:
        """Turn the list item `x` into `key: x`."""
        span = self._get(route)
        if span.kind != "mapping":
            pair = f"{key}: {self.text[span.start : span.end]}"
            self._splice(
                span.start, span.end, f"{{{pair}}}" if self._get(route[:-1]).flow else pair
            )

    def unwrap(self, route: YamlPath) -> None:
        """Turn the list item `key: x` back into `x`, if that is all that it holds."""
        span = self._get(route)
        if len(span.children) == 1 and not self._comments(span.start, span.end):
            only = span.children[0]
            self._splice(span.start, span.end, self.text[only.start : only.end])

    def remove(self, route: YamlPath) -> None:
        """Take out a key or an item, and whatever that leaves empty. Comments stay."""
        if not (span := self.find(*route)):
            return
        parent = self._get(route[:-1])
        if len(parent.children) == 1 and route[:-1]:
            self.remove(route[:-1])
            return
        index = parent.children.index(span)
        following = parent.children[index + 1 : index + 2]
        start = span.first
        if parent.kind == "list" and not parent.flow:
            start = self._masked.rindex("-", 0, start)
        line = self._line_start(start)
        alone = not self.text[line:start].strip()
        if not parent.flow and alone:
            end = self._line_end(span.end)
        elif parent.flow and alone and (rest := self._rest_of_line(span)):
            end = rest.end()
        else:
            start = parent.children[index - 1].end if index and not following else start
            end = following[0].first if following else span.end
            indent = self._indent(span.first)
            kept = "".join(f" {comment}\n{indent}" for comment in self._comments(start, end))
            self._splice(start, end, kept if self.text[start - 1] != " " else kept[1:])
            return
        kept = "".join(f"{self._indent(start)}{one}\n" for one in self._comments(line, end))
        self._splice(line, end, kept)

    def _rest_of_line(self, span: ValueSpan) -> re.Match[str] | None:
        return re.compile(r" *,? *(#.*)?\n").match(self._masked, span.end)

    def _get(self, route: YamlPath) -> ValueSpan:
        if not (span := self.find(*route)):
            raise UneditableError
        return span

    def _add_first_entry(self, route: YamlPath, entry: str, brackets: str) -> None:
        """Put a first entry where there is no value yet."""
        span = self._get(route)
        if not route:
            self._splice(len(self.text), len(self.text), entry + "\n")
        elif self._get(route[:-1]).flow:
            self._replace_value(span, f" {brackets[0]}{entry}{brackets[1]}")
        else:
            indent = self._indent(span.first) + self._indent_step()
            end = self._line_end(span.end)
            line = f"{indent}{'- ' if brackets == '[]' else ''}{entry}\n"
            self._splice(self._colon(span), end, self.text[span.end : end] + line)

    def _add_entry(self, parent: ValueSpan, *entries: str) -> None:
        entry = ", ".join(entries)
        if not parent.children:
            self._splice(parent.end - 1, parent.end - 1, entry)
            return
        last = parent.children[-1]
        if parent.flow:
            alone = not self.text[self._line_start(last.first) : last.first].strip()
            if alone and (rest := self._rest_of_line(last)):
                comma = "," if rest[0].lstrip().startswith(",") else ""
                after = self.text[last.end : rest.end()] + self._indent(last.first) + entry
                self._splice(last.end, rest.end(), f"{'' if comma else ','}{after}{comma}\n")
            else:
                self._splice(last.end, last.end, f", {entry}")
            return
        lead = self._indent(last.first)
        if parent.kind == "list":
            dash = self._masked.rindex("-", 0, last.first)
            gap = self.text[dash + 1 : last.first]
            lead = f"{self._indent(dash)}-{' ' if gap.strip(' ') else gap}"
        end = self._line_end(last.end)
        self._splice(end, end, "".join(f"{lead}{one}\n" for one in entries))

    def _replace_value(self, span: ValueSpan, written: str) -> None:
        colon, indent = self._colon(span), self._indent(span.first)
        kept = "".join(f"\n{indent}{comment}" for comment in self._comments(colon, span.end))
        self._splice(colon, span.end, written + kept)

    def _comments(self, start: int, end: int) -> list[str]:
        found = re.compile("#.*").finditer(self._masked, start, end)
        return [self.text[comment.start() : comment.end()] for comment in found]

    def _colon(self, span: ValueSpan) -> int:
        return self._masked.index(":", span.first) + 1

    def _line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def _line_end(self, offset: int) -> int:
        return self.text.index("\n", offset) + 1

    def _indent(self, offset: int) -> str:
        return " " * (offset - self._line_start(offset))

    def _indent_step(self) -> str:
        """One level of indentation, as the file's author writes it."""
        found = re.search(r"^[^\s#].*\n( +)[^\s#]", self._masked, re.MULTILINE)
        return found[1] if found else "  "

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]
        self._parse()

    def _parse(self) -> None:
        try:
            parsed: list[Any] = list(yaml.parse(self.text, yaml.CSafeLoader))
        except yaml.YAMLError:
            raise UneditableError from None
        # Marks count characters, but libyaml does not count a U+FEFF at the very start.
        if parsed[-1].end_mark.index != len(self.text):
            raise UneditableError
        spaced = self.text.replace("\t", " ")
        masked = list(spaced)  # With scalars blotted out, what is left is syntax and comments.
        for event in parsed:
            start, end = event.start_mark.index, event.end_mark.index
            if isinstance(event, yaml.ScalarEvent) and (event.value or event.style):
                masked[start:end] = re.sub(r"\S", "x", spaced[start:end])
        self._masked = re.sub("#.*", lambda found: "#" * len(found[0]), "".join(masked))
        stream = iter(parsed[2:])
        self._root = self._span(next(stream), stream) if parsed[2:] else ValueSpan("null", 0, 0)

    def _span(self, event: Any, stream: Iterator[Any]) -> ValueSpan:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            return ValueSpan("alias", start, end)
        if isinstance(event, yaml.ScalarEvent):
            null = not event.style and event.value in NULLS
            end = start + len(self.text[start:end].rstrip())
            return ValueSpan("null" if null else "scalar", start, end, event.value)
        kind = "mapping" if isinstance(event, yaml.MappingStartEvent) else "list"
        span = ValueSpan(kind, start, end, flow=bool(event.flow_style))
        for event in stream:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            child = self._span(event, stream)
            if kind == "mapping":
                key, child = child, self._span(next(stream), stream)
                child.key, child.key_start = key.value, key.start
                if child.kind == "null" and not child.value:  # It has no position of its own.
                    child.start = child.end = self._masked.find(":", key.end) + 1
            span.children.append(child)
        span.end = event.end_mark.index if span.flow else span.children[-1].end
        return span
