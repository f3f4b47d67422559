"""The items of a `kind: examples` memory: one for each `##` section."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.core import limits
from spacekit.definitions.findings import MOST_ERRORS, FileError, FilePosition, Report
from spacekit.definitions.markdown import blocks, yaml_block_lines
from spacekit.definitions.settings import Settings
from spacekit.definitions.yaml_nodes import Node, parse_yaml

if TYPE_CHECKING:
    from markdown_it.token import Token

_TYPES = ("episodic", "escalation")
KEYS = ("type", "feedback_id", "description", "metadata")

_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


class Example(NamedTuple):
    """One item. It spans `line` to `end_line` of the file, its heading included."""

    key: str
    text: str
    type: str | None
    feedback_id: str | None
    description: str | None
    metadata: Mapping[str, Any]
    line: int
    end_line: int


def parse_examples(body: str, body_line: int, report: Report) -> tuple[Example, ...]:
    tokens, lines = blocks(body), body.split("\n")[:-1]
    starts = [
        (index, token.map[0])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.markup == "##" and not token.level and token.map
    ]
    ends = [line for _, line in starts[1:]] + [len(lines)]
    examples: dict[str, Example] = {}
    expanded = 0
    for (index, start), end in zip(starts, ends, strict=False):
        key, where = tokens[index + 1].content.strip(), FilePosition(body_line + start)
        settings, text_start, size = _settings(tokens[index + 3 : index + 4], body_line, report)
        if (expanded := expanded + size) > limits.FILE_BYTES:
            message = "The `yaml` blocks are past the limit of 5 MB, aliases counted as expanded."
            report.add(where, "limit", message, "Use fewer aliases, or split the file.")
            break
        if report.fatal > MOST_ERRORS:
            break
        text = "\n".join(lines[text_start or start + 1 : end]).strip("\n").rstrip()
        example = _example(key, text, settings, where.line, body_line + end - 1)
        if problem := _problem(example, examples.get(key)):
            report.add(where, "bad-example", *problem)
        examples.setdefault(key, example)
    _check_last_fence(tokens, lines, body_line, report)
    return tuple(examples.values())


def _settings(
    following: list["Token"], body_line: int, report: Report
) -> tuple[Settings, int, int]:
    """The `yaml` block that opens an example, the body line after it (or 0), and its size."""
    node, after, size = None, 0, 0
    for token in following:
        if lines := yaml_block_lines(token):
            start, after = lines
            try:
                node, size = parse_yaml(token.content, body_line + start + 1)
            except FileError as error:
                report.add(error.where, "bad-example", error.message, error.help)
    return Settings(report, node, KEYS, within="An example's `yaml` block"), after, size


def _example(key: str, text: str, settings: Settings, line: int, end_line: int) -> Example:
    type, metadata = settings.node("type"), settings.node("metadata")
    if metadata and not isinstance(metadata.value, dict):
        settings.reject("metadata", "a mapping", "Write it as `metadata: {product: router}`.")
        metadata = None
    return Example(
        key,
        text,
        settings.pick("type", type, _TYPES) if type else None,
        settings.text("feedback_id"),
        settings.text("description"),
        as_json(metadata) if metadata else {},
        line,
        end_line,
    )


def _problem(example: Example, earlier: Example | None) -> tuple[str, str] | None:
    if not example.key:
        return "This example's heading is empty.", "Write its key after the ##."
    if earlier:
        message = f"The example '{example.key}' is also on line {earlier.line}."
        return message, "Give each example its own heading."
    if not example.text:
        return f"The example '{example.key}' has no text.", "Write it below the heading."
    if example.type == "episodic" and not example.feedback_id:
        message = f"The episodic example '{example.key}' has no feedback_id."
        return message, "Add the id of the feedback that it came from."
    return None


def _check_last_fence(
    tokens: list["Token"], lines: list[str], body_line: int, report: Report
) -> None:
    """Report a code fence that is never closed, since it would swallow every later example."""
    for token in tokens[-1:]:
        if token.type == "fence" and token.map:
            start, end = token.map
            if end - start == 1 or not lines[end - 1].lstrip().startswith(token.markup):
                message, help = "This code fence is never closed.", f"Close it with {token.markup}."
                report.add(FilePosition(body_line + start), "bad-example", message, help)


def as_json(node: Node) -> Any:
    """A node as a JSON value. A scalar that JSON would not read as such stays text."""
    if isinstance(node.value, dict):
        return {key: as_json(pair.node) for key, pair in node.value.items()}
    if isinstance(node.value, list):
        return [as_json(item) for item in node.value]
    if node.plain and node.value and _JSON_SCALAR.fullmatch(node.value):
        return json.loads(node.value)
    return node.value
