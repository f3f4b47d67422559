"""Change the text below a file's frontmatter: all of it, or one example."""

import json
from collections.abc import Mapping

from spacekit.authoring.edit.yaml_text import YamlText
from spacekit.core.errors import RefusedError
from spacekit.core.files import encode_like
from spacekit.core.text import lines_of
from spacekit.definitions.document import HANDLER, decode, split_document, with_lf_line_ends
from spacekit.definitions.examples import Example
from spacekit.definitions.markdown import blocks, yaml_block_lines


def with_body(data: bytes, body: str) -> bytes:
    frontmatter = split_document(decode(data)).frontmatter
    body = with_lf_line_ends(body)
    if body and not body.endswith("\n"):
        body += "\n"
    if not frontmatter and HANDLER.detect(body):
        raise RefusedError(
            "The text starts with `---`, so it would be read as the file's settings.",
            "For a rule at the top, write `***`. Change settings in a text editor.",
        )
    return encode_like(data, frontmatter + body)


def checked_metadata(metadata: object) -> dict[str, object]:
    """A JSON object, from a mapping or from its JSON text."""
    try:
        given = json.loads(metadata) if isinstance(metadata, str) else metadata
        value = json.loads(
            json.dumps(dict(given) if isinstance(given, Mapping) else given, allow_nan=False)
        )
    except (TypeError, ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise RefusedError(
            "An example's metadata must be a JSON object.", 'Write it as {"product": "router"}.'
        )
    return value


def with_example(
    file: str, old: Example | None, key: str, text: str, settings: Mapping[str, object]
) -> str:
    """`file` with the item added at its end, or in place of `old`. An empty setting is removed."""
    if old:
        before, section, after = _around(file, old)
    else:
        gap = "" if file.endswith("\n\n") else "\n"
        before, section, after = file + gap, f"## {key}\n\n", ""
    heading, rest = section.split("\n", 1)
    lead, opening, block, closing, rest = _opening_block(rest)
    if settings:
        yaml = YamlText(block)
        for name, value in settings.items():
            if not value:
                yaml.remove((name,))
            elif not old or getattr(old, name) != value:
                yaml.set((name,), value)
        block = yaml.text
    # A `yaml` block that opens the text would be read as settings, so an empty one goes first.
    if not opening and (block or _opening_block(text + "\n")[1]):
        lead, opening, closing = "\n", "```yaml\n", "```\n"
        rest = "\n" + rest.lstrip("\n")
    if old and old.text:
        start = len(rest) - len(rest.lstrip("\n"))
        rest = rest[:start] + text + rest[start + len(old.text) :]
    else:
        rest = f"\n{text}\n\n" if after else f"\n{text}\n"
    return f"{before}{heading}\n{lead}{opening}{block}{closing}{rest}{after}"


def without_example(file: str, old: Example) -> str:
    before, _, after = _around(file, old)
    return before + after if after or not before.endswith("\n\n") else before[:-1]


def _around(file: str, example: Example) -> tuple[str, str, str]:
    lines = lines_of(file)
    start, end = example.line - 1, example.end_line
    return "".join(lines[:start]), "".join(lines[start:end]), "".join(lines[end:])


def _opening_block(text: str) -> tuple[str, str, str, str, str]:
    """Split at a leading `yaml` block, if any: blank lines, fence, YAML, fence and the rest."""
    for token in blocks(text)[:1]:
        if place := yaml_block_lines(token):
            lines, (start, end) = lines_of(text), place
            lead, block, rest = lines[:start], lines[start + 1 : end - 1], lines[end:]
            return "".join(lead), lines[start], "".join(block), lines[end - 1], "".join(rest)
    return "", "", "", "", text
