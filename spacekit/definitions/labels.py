"""The other names that a file's header gives it: a title, aliases and tags.

These keys are the author's, often written for another program, so no shape of them is an error.
"""

import re

from spacekit.definitions.document import Document
from spacekit.definitions.findings import Location
from spacekit.definitions.settings import fold
from spacekit.text import storable

_KINDS = {"title": "title", "aliases": "alias", "alias": "alias", "tags": "tag", "tag": "tag"}
_BETWEEN_TAGS = re.compile(r",|(?<!\S)#")
_BARE_TAGS = re.compile(r"\s+(#\w.*)")


def read_labels(document: Document) -> tuple[str, ...]:
    """The distinct labels, in the header's order."""
    labels: list[str] = []
    lines = document.frontmatter.split("\n")
    pairs = document.header.value
    for key, (_, node) in pairs.items() if isinstance(pairs, dict) else ():
        kind = _KINDS.get(fold(key))
        if not kind:
            continue
        for item in node.value if isinstance(node.value, list) else [node]:
            text = item.value
            if text is None and kind == "tag":
                text = _bare_tags(item.where, lines)
            if not (isinstance(text, str) and storable(text)):
                continue
            if kind == "tag":
                labels += _BETWEEN_TAGS.split(text)
            elif kind == "alias" and item is node:  # In a list, "Lee, Kim" is one alias.
                labels += text.split(",")
            else:
                labels.append(text)
    return tuple(dict.fromkeys(filter(None, (" ".join(label.split()) for label in labels))))


def _bare_tags(where: Location, lines: list[str]) -> str | None:
    """The tags of `tags: #tea #green`, which YAML takes for a comment."""
    line = lines[where.line - 1] if where.line <= len(lines) else ""
    match = _BARE_TAGS.match(line, where.column - 1)
    return match[1] if match else None
