"""How users' text is spelled inside a prompt's marks."""

import re

from spacekit.core.text import one_line, visible

# Anything that a model could take for one of the marks, however it is spaced or cased.
_GAP = r"[\s/\\／\xad\u200b-\u200f\u2060\ufeff]*+"
_NAMES = "memory|seed|entry|entries|notice|example"
_MARK = rf"(?i)[<＜﹤](?={_GAP}(?:{_NAMES})(?![.@-]?\w))"
_FIRST_BRACKET = r"([\W\u115f\u1160\u3164\uffa0]*?)[\[［﹇]"
"""Before any letter. The four that are named count as letters, and are blank."""
_PLAIN_LABEL = r"(?i)(?! *(?:key|by|pinned|expires|erased)\b)[ -~]*?\]"
"""As in "[BUG-12] The export fails", which no one takes for a mark."""


def escape_marks(text: str) -> str:
    """Untrusted text, changed only where it could pass for a mark or drive a terminal."""
    text = visible(text)
    return text if text.isascii() and "<" not in text else re.sub(_MARK, "&lt;", text)


def escape_line(text: str) -> str:
    """An entry's text, which must keep to its line, and not begin like the marks before it."""
    if text.isascii() and "<" not in text and "[" not in text and text.isprintable():
        return text
    line = escape_marks(text)
    start = re.match(_FIRST_BRACKET, line)
    if start and not re.match(_PLAIN_LABEL, rest := line[start.end() :]):
        line = f"{start[1]}&#91;{rest}"
    return line.replace("\n", "\\n").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def escape_attribute(value: str) -> str:
    return escape_marks(one_line(value).replace('"', "&quot;")).replace(">", "&gt;")
