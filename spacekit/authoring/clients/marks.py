"""How generated text is marked with its source, and for Prettier to leave it alone.

A shared file has one block, with a part for each source. A rule file is one part as a whole. A mark
holds nothing that changes with the text, so that git merges the text as it merges its source. Marks
of version 1 hold a digest.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from spacekit.core.errors import RefusedError
from spacekit.core.text import digest, lines_of
from spacekit.definitions.document import split_document
from spacekit.definitions.findings import FileError
from spacekit.definitions.yaml_nodes import Node

_ADVICE = "Generated. Edit the source, and run `spacekit sync`."
_END = "<!-- spacekit:end -->"
_UNFORMATTED = "<!-- prettier-ignore-start -->", "<!-- prettier-ignore-end -->"
_BEGIN = re.compile(r"<!-- spacekit:begin space=(\S+) .*-->\s*")
_PART = re.compile(r"<!-- spacekit:(part|rule) source=(\S+) (?:digest=([0-9a-f]{8}) )?.*?-->\s*")


class MarkedText(NamedTuple):
    source: str
    """The path of a file, from the project's top."""
    text: str
    header: str = ""
    """The frontmatter, if it is a rule."""
    stated_digest: str | None = None
    """What a mark of version 1 says."""

    @property
    def digest(self) -> str:
        """It is no edit to trim white space, or to lay out a header as a formatter does."""
        settings: object = self.header
        with suppress(FileError):
            settings = _plain(split_document(self.header).header)
        return digest(f"{settings}\n{_trimmed(self.text) or self.source}")[:16]

    @property
    def is_as_stated(self) -> bool:
        return digest(_trimmed(self.header + self.text))[:8] == self.stated_digest


class SharedFile(NamedTuple):
    """A file that people write too. Their lines keep their own ends."""

    before: list[str]
    after: list[str]
    parts: list[MarkedText] | None = None
    """Those of its block, if it has one."""
    space: str | None = None


def block_text(space: str, parts: Iterable[MarkedText]) -> str:
    begin = f"<!-- spacekit:begin space={_quoted(space)} {_ADVICE} -->\n"
    texts = (
        f"\n<!-- spacekit:part source={_quoted(one.source)} -->\n\n{one.text}" for one in parts
    )
    return f"{begin}{_unformatted(''.join(texts))}{_END}\n"


def rule_text(rule: MarkedText) -> str:
    """The mark stands below the header, since a client looks for that on the first line."""
    mark = f"<!-- spacekit:rule source={_quoted(rule.source)} {_ADVICE} -->\n"
    return f"{rule.header}\n{mark}{_unformatted(rule.text)}"


def source_line(part: MarkedText) -> str:
    """For a rule that is made of several texts. It is no mark, and keeps them apart in a merge."""
    return f"<!-- From {_quoted(part.source)} -->\n\n"


def inert(text: str) -> str:
    """A source's text, in which no line can pass for a mark."""
    return re.sub(r"(?m)^(?=<!-- spacekit:)", " ", text)


def read_rule(text: str) -> MarkedText | None:
    """None for a file that `sync` did not write."""
    lines = lines_of(text) if "<!-- spacekit:rule " in text else []
    for number, line in enumerate(lines):
        if (mark := _PART.fullmatch(line)) and mark[1] == "rule":
            header, body = "".join(lines[:number]), _without_guard(lines[number + 1 :])
            above = header.rpartition("---\n")[2] if not mark[3] else ""
            return MarkedText(
                unquote(mark[2]), above + "".join(body), header.removesuffix(above), mark[3]
            )
    return None


def read_shared(path: str, text: str) -> SharedFile:
    lines = lines_of(text)
    begins = [(at, mark) for at, line in enumerate(lines) if (mark := _BEGIN.fullmatch(line))]
    ends = [at for at, line in enumerate(lines) if line.rstrip() == _END]
    if not (begins or ends):
        return SharedFile(lines, [])
    if len(begins) != 1 or len(ends) != 1 or ends[0] < begins[0][0]:
        raise RefusedError(
            f"{path} does not have one `spacekit:begin` line and one `spacekit:end` line after it.",
            "Mend the marks, or delete the generated text with them. Nothing was written.",
        )
    [(start, begin)], [end] = begins, ends
    parts = _parts(line.rstrip("\r\n") + "\n" for line in _without_guard(lines[start + 1 : end]))
    return SharedFile(lines[:start], lines[end + 1 :], parts, unquote(begin[1]))


def without_generated(path: str, data: bytes) -> bytes:
    """What people wrote of a file."""
    if b"<!-- spacekit:" not in data:
        return data
    text = data.decode("utf-8-sig", errors="surrogateescape")
    if read_rule(text):
        return b""
    before, after, parts, _ = read_shared(path, text)
    if parts is None:
        return data
    if before and not before[-1].strip():  # The blank line came with the block.
        before.pop()
    return "".join(before + after).encode(errors="surrogateescape")


def _parts(lines: Iterable[str]) -> list[MarkedText]:
    """Text above the first mark is a part with no source."""
    found: list[tuple[str, str | None, list[str]]] = [("", None, [])]
    for line in lines:
        if mark := _PART.fullmatch(line):
            found.append((unquote(mark[2]), mark[3], []))
        else:
            found[-1][2].append(line)
    parts = (MarkedText(source, "".join(text), "", stated) for source, stated, text in found)
    return [part for part in parts if part.source or part.text.strip()]


def _unformatted(text: str) -> str:
    return f"{_UNFORMATTED[0]}\n{text}\n{_UNFORMATTED[1]}\n"


def _without_guard(lines: list[str]) -> list[str]:
    """Less the lines that `_unformatted` put around them."""
    bare = [line.strip() for line in lines]
    if not set(_UNFORMATTED) <= set(bare):
        return lines
    first, last = bare.index(_UNFORMATTED[0]), len(bare) - 1 - bare[::-1].index(_UNFORMATTED[1])
    return [line for at, line in enumerate(lines) if at not in (first, last)]


def _trimmed(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.strip().split("\n"))


def _plain(node: Node) -> object:
    if isinstance(node.value, dict):
        return {key: _plain(pair.node) for key, pair in node.value.items()}
    return list(map(_plain, node.value)) if isinstance(node.value, list) else node.value


def _quoted(path: str) -> str:
    """White space would end the path, `>` the comment, and `@` would start an import."""
    return re.sub(
        r"[\s%>@]", lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), path
    )
