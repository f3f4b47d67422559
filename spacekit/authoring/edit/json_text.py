"""Change JSON by splicing its text, so that comments, layout and line ends stay.

Clients' settings may hold comments and trailing commas, which `json` would refuse or drop.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

JsonPath = tuple[str | int, ...]
"""Keys, and positions in lists."""

_TOKEN = re.compile(
    r"""(?:\s|//[^\r\n]*+|/\*.*?\*/)*+("(?:[^"\\]|\\.)*+"|[{}\[\]:,]|[\w.+-]++|\Z)""",
    re.DOTALL,
)
_REST_OF_LINE = re.compile(r"(?:[ \t]|/\*[^\r\n]*?\*/)*+(?://[^\r\n]*+)?(?=[\r\n])")
_DEEPEST = 100


class NotJsonError(ValueError):
    def __init__(self, text: str, offset: int) -> None:
        self.line = text.count("\n", 0, offset) + 1


@dataclass(eq=False)
class JsonNode:
    data: Any
    start: int
    end: int
    first: int
    """Where its key starts, or the value itself in a list."""
    key: str | None = None
    comma: int | None = None
    """Where the comma after it stands."""
    children: list["JsonNode"] = field(default_factory=list)


class JsonText:
    def __init__(self, text: str) -> None:
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        self._step = indent[1] if (indent := re.search(r"\n([ \t]+)\"", text)) else "  "
        self._load(text)

    def find(self, route: JsonPath) -> JsonNode | None:
        """Of two equal keys the last counts, as it does for a client."""
        value: JsonNode | None = self.root
        for step in route:
            children = value.children if value else []
            keyed = (one for one in children[::-1] if one.key == step)
            value = children[step] if isinstance(step, int) else next(keyed, None)
        return value

    def source(self, value: JsonNode) -> str:
        return self.text[value.start : value.end]

    def replace(self, value: JsonNode, data: object) -> None:
        self.replace_source(value, self._written(data, self._indent(value.first)))

    def replace_source(self, value: JsonNode, source: str) -> None:
        self._splice((value.start, value.end, source))

    def add(self, parent: JsonNode, data: object, key: str | None = None) -> None:
        """As the last member of an object, or the last item of a list."""
        name = "" if key is None else f"{json.dumps(key)}: "
        if not parent.children:
            outer = self._indent(parent.start)
            indent, inner = outer + self._step, self.text[parent.start + 1 : parent.end - 1]
            at = parent.start + 1 + len(inner.rstrip())
            closing = "" if "\n" in self.text[at : parent.end] else self._line_end + outer
            self._splice((at, at, self._line(indent, name, data) + closing))
            return
        last = parent.children[-1]
        at, trailing = (last.end, "") if last.comma is None else (last.comma + 1, ",")
        if self._starts_line(last.first):
            entry = self._line(self._indent(last.first), name, data)
            at = rest.end() if (rest := _REST_OF_LINE.match(self.text, at)) else at
        else:
            entry = f" {name}{json.dumps(data, ensure_ascii=False)}"
        self._splice((last.end, last.end, "" if trailing else ","), (at, at, entry + trailing))

    def remove(self, parent: JsonNode, value: JsonNode) -> None:
        """The reverse of `add`. Comments around the value stay."""
        cuts, end = [(value.comma, value.comma + 1, "")] if value.comma else [], value.end
        before = self.text[: value.first].rstrip(" \t")
        if before.endswith("\n"):
            above = before.removesuffix("\n").removesuffix("\r")
            ends_line = _REST_OF_LINE.match(self.text, (value.comma or end - 1) + 1)
            is_safe = (ends_line and not ends_line[0].strip()) or "//" not in _last_line(above)
            before = above if is_safe else self.text[: value.first]
        if not value.comma and len(parent.children) > 1 and (comma := parent.children[-2].comma):
            cuts.append((comma, comma + 1, ""))
        self._splice(*sorted([*cuts, (len(before), end, "")]))

    def _line(self, indent: str, name: str, data: object) -> str:
        return f"{self._line_end}{indent}{name}{self._written(data, indent)}"

    def _written(self, data: object, indent: str) -> str:
        is_flat = isinstance(data, list) and all(isinstance(item, str) for item in data)
        text = json.dumps(data, indent=None if is_flat else self._step, ensure_ascii=False)
        return text.replace("\n", self._line_end + indent)

    def _starts_line(self, offset: int) -> bool:
        return not _last_line(self.text[:offset]).strip()

    def _indent(self, offset: int) -> str:
        line = _last_line(self.text[:offset])
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _splice(self, *changes: tuple[int, int, str]) -> None:
        """The changes are in the order of their places."""
        text = self.text
        for start, end, new in reversed(changes):
            text = text[:start] + new + text[end:]
        self._load(text)

    def _load(self, text: str) -> None:
        self.text = text
        tokens = self._tokens()
        self.root = self._value(next(tokens), tokens, 0)
        if (rest := next(tokens))[1]:
            raise NotJsonError(text, rest.start(1))

    def _tokens(self) -> Iterator[re.Match[str]]:
        at = 0
        while token := _TOKEN.match(self.text, at):
            yield token
            at = token.end()
        raise NotJsonError(self.text, len(self.text) - len(self.text[at:].lstrip()))

    def _value(self, token: re.Match[str], tokens: Iterator[re.Match[str]], depth: int) -> JsonNode:
        start, closing = token.start(1), {"{": "}", "[": "]"}.get(token[1])
        if not closing or depth > _DEEPEST:
            return JsonNode(self._scalar(token), start, token.end(), start)
        children: list[JsonNode] = []
        token = next(tokens)
        while token[1] != closing:
            if children and children[-1].comma is None:
                raise NotJsonError(self.text, token.start(1))
            key, first = None, token.start(1)
            if closing == "}":
                if not token[1].startswith('"') or next(tokens)[1] != ":":
                    raise NotJsonError(self.text, first)
                key, token = self._scalar(token), next(tokens)
            children.append(child := self._value(token, tokens, depth + 1))
            child.key, child.first = key, first
            if (token := next(tokens))[1] == ",":
                child.comma, token = token.start(1), next(tokens)
        items = [child.data for child in children]
        data = {child.key: child.data for child in children} if closing == "}" else items
        return JsonNode(data, start, token.end(), start, children=children)

    def _scalar(self, token: re.Match[str]) -> Any:
        try:
            return json.loads(token[1])
        except ValueError:
            raise NotJsonError(self.text, token.start(1)) from None


def _last_line(text: str) -> str:
    return text.rpartition("\n")[2]
