"""How users' text is spelled inside a prompt's marks."""

import re

from spacekit.text import one_line, visible

# Anything that a model could take for one of the marks, however it is spaced or cased.
_GAP = r"[\s/\\／\xad\u200b-\u200f\u2060\ufeff]*+"
_NAMES = "memory|seed|entry|entries|notice|example"
_MARK = rf"(?i)[<＜﹤](?={_GAP}(?:{_NAMES})(?![.@-]?\w))"


def escape_marks(text: str) -> str:
    """Untrusted text, changed only where it could pass for a mark or drive a terminal."""
    text = visible(text)
    return text if text.isascii() and "<" not in text else re.sub(_MARK, "&lt;", text)


def escape_attribute(value: str) -> str:
    return escape_marks(one_line(value).replace('"', "&quot;")).replace(">", "&gt;")
