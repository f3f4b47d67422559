"""Split a file's bytes into frontmatter and body."""

import re
from typing import NamedTuple

from frontmatter.default_handlers import BaseHandler

from spacekit.definitions.findings import TOP, FileError, FilePosition
from spacekit.definitions.globs import with_globs_quoted
from spacekit.definitions.yaml_nodes import Node, parse_yaml

ZERO_WIDTH = r"[\ufeff\u200b]*+"
"""What pasting can leave unseen at the start of a text. It must not hide a header."""


class Document(NamedTuple):
    text: str
    """The whole file, with `\\n` line ends and a final one."""
    header: Node
    """The frontmatter as a mapping, which is empty if the file has none."""
    body: str
    body_line: int

    @property
    def frontmatter(self) -> str:
        """All the text before the body."""
        return self.text[: len(self.text) - len(self.body)]


class _FrontmatterHandler(BaseHandler):
    """Splits without losing a character, where the stock handler strips and guesses."""

    FM_BOUNDARY = re.compile(rf"{ZERO_WIDTH}(?:\s*\n)?-{{3,}}[^\S\n]*(?:#[^\n]*)?\n")
    _CLOSING = re.compile(r"\n-{3,}[^\S\n]*\n")

    def span(self, text: str) -> tuple[int, int, int]:
        """Where the YAML starts and ends, and where the body starts."""
        opening = self.FM_BOUNDARY.match(text)
        assert opening, "call detect() first"
        closing = self._CLOSING.search(text, opening.end() - 1)
        if not closing:
            raise FileError(
                "frontmatter",
                "The frontmatter that opens here is never closed.",
                "Add a line with `---` after the settings. For a rule at the top, write `***`.",
                FilePosition(text.count("\n", 0, opening.end())),
            )
        return opening.end(), closing.start() + 1, closing.end()

    def split(self, text: str) -> tuple[str, str]:
        """The YAML, which is empty if there is no frontmatter, and the body."""
        if not self.detect(text):
            return "", text
        start, end, body = self.span(text)
        return text[start:end], text[body:]


HANDLER = _FrontmatterHandler()

_LFS_POINTER = re.compile(
    r"\s*+version https?://(?:(?:git-lfs|hawser)\.github\.com/spec/v|git-media\.io/v/)\d++"
    r"(?:\s++ext-\S++ \S++)*+\s++oid \w++:[0-9a-f]++\s++size \d++\s*+"
)


def decode(data: bytes) -> str:
    """The text of a file, the same whichever line ends it was saved with."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(error.object[: error.start].decode(errors="ignore")) from None
    if b"\0" in data:
        raise _not_utf8(text.partition("\0")[0])
    text = with_lf_line_ends(text)
    if is_lfs_pointer(text):
        raise FileError(
            "unreadable",
            "The file is a Git LFS pointer, and does not hold the text that it stands for.",
            "In a checkout, run `git lfs pull`. For --ref and --staged, keep the text in git "
            "itself: `git lfs untrack` the file's pattern, then `git add --renormalize .`.",
        )
    return text if text.endswith("\n") or not text else text + "\n"


def text_or_none(data: bytes | None) -> str | None:
    """None if there is no file, or it is not text."""
    try:
        return None if data is None else decode(data)
    except FileError:
        return None


def with_lf_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def is_lfs_pointer(text: str) -> bool:
    """Whether the whole text is what Git LFS commits in place of a file."""
    return bool(_LFS_POINTER.fullmatch(text))


def _not_utf8(good: str) -> FileError:
    where = FilePosition.of(good, len(good))
    return FileError("encoding", "The file is not UTF-8 text.", "Save it as UTF-8.", where)


def parse_header(yaml: str, first_line: int) -> Node:
    try:
        return parse_yaml(yaml, first_line)[0]
    except FileError:
        if (quoted := with_globs_quoted(yaml)) == yaml:
            raise
    return parse_yaml(quoted, first_line)[0]


def split_document(text: str) -> Document:
    if not HANDLER.detect(text):
        return Document(text, Node({}, TOP), text, 1)
    yaml, body = HANDLER.split(text)
    body_line = text.count("\n", 0, len(text) - len(body)) + 1
    header = parse_header(yaml, body_line - 1 - yaml.count("\n"))
    # YAML takes headings for comments. Spaced out or nested, they are text between two rules.
    headings = header.value is None and re.search(r"^##+ |\A\n+# ", yaml, re.MULTILINE)
    if headings or not isinstance(header.value, dict | None):
        raise FileError(
            "frontmatter",
            "The block between the `---` lines is not a list of `key: value` settings.",
            "Put a space after each colon. If this is body text, delete the first `---`.",
            header.where,
        )
    return Document(text, header if header.value else Node({}, TOP), body, body_line)
