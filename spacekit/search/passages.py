"""Split a seed into the pieces that search can return."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from spacekit.core.text import digest
from spacekit.definitions.examples import Example
from spacekit.definitions.markdown import blocks
from spacekit.definitions.memory import Memory

_JOINED_LENGTH = 700
"""Blocks under one heading are joined up to this many characters."""
LONGEST_PASSAGE = 2400
"""A block with more characters than this is split."""
_LONGEST_TITLE = 200
"""How many characters of a heading the passages below it repeat."""


class Passage(NamedTuple):
    """Lines `line` to `end_line` of a memory's file."""

    text: str
    headings: tuple[str, ...]
    line: int
    end_line: int
    example: Example | None = None
    piece: int = 1
    """Tells apart the passages that start on one long line."""

    @property
    def fingerprint(self) -> str:
        """Stands for it in traces, wherever in the seed it moves."""
        return digest(self.text)[:12]

    @property
    def searched(self) -> str:
        """What a query is matched against."""
        about = self.example.description if self.example else None
        return "\n".join(filter(None, (*self.headings, about, self.text)))


def passages(memory: Memory) -> list[Passage]:
    """Split a seed. Each example stays whole, and any text before the first is split as usual."""
    lines = memory.seed.split("\n")
    if memory.examples:
        lines = lines[: memory.examples[0].line - memory.seed_line]
    notes = [
        part._replace(line=part.line + memory.seed_line, end_line=part.end_line + memory.seed_line)
        for passage in _sections(lines, title_counts=not memory.examples)
        for part in _shortened(passage)
    ]
    return notes + [Passage(e.text, (e.key,), e.line, e.end_line, e) for e in memory.examples]


def _sections(lines: list[str], title_counts: bool) -> Iterator[Passage]:
    """Split at headings and blocks. No line of text is lost, whatever the parser makes of it."""
    tokens = blocks("\n".join(lines))
    starts: dict[int, tuple[int, int, str] | None] = {0: None}
    for index, token in enumerate(tokens):
        if token.map and token.type == "heading_open" and not token.level:
            starts[token.map[0]] = int(token.tag[1]), token.map[1], tokens[index + 1].content
        elif token.map and (not token.level or (token.level, token.type) == (1, "list_item_open")):
            starts[token.map[0]] = None
    trail: dict[int, str] = {}
    first, size, lone_heading = 0, 0, None
    for start, end in pairwise([*starts, len(lines)]):
        heading, length = starts[start], sum(map(len, lines[start:end]))
        if heading or size + length > _JOINED_LENGTH:
            if passage := _trimmed(lines, first, start, tuple(trail.values())):
                lone_heading = None
                yield passage
            first, size = start, 0
        if heading:
            level, first, title = heading
            if lone_heading and level <= max(trail):  # With no text below, it is a passage itself.
                yield lone_heading
            trail = {above: text for above, text in trail.items() if above < level}
            lone_heading = _trimmed(lines, start, first, tuple(trail.values()))
            trail[level] = title[:_LONGEST_TITLE]
            if len(title) > _LONGEST_TITLE:  # Often a paragraph above `---`, so keep it as text.
                first, size = start, length
        else:
            size += length
    if last := _trimmed(lines, first, len(lines), tuple(trail.values())):
        yield last
    elif title_counts and lone_heading:
        yield lone_heading


def _trimmed(lines: list[str], start: int, end: int, headings: tuple[str, ...]) -> Passage | None:
    if not (filled := [number for number in range(start, end) if lines[number].strip()]):
        return None
    return Passage("\n".join(lines[filled[0] : filled[-1] + 1]), headings, filled[0], filled[-1])


def _shortened(passage: Passage) -> Iterator[Passage]:
    line, piece = passage.line, 1
    for text in split_text(passage.text, LONGEST_PASSAGE):
        body = text.rstrip("\n")
        if body.strip():
            yield Passage(body, passage.headings, line, line + body.count("\n"), piece=piece)
        line, piece = line + text.count("\n"), 1 if "\n" in text else piece + 1


def split_text(text: str, most: int) -> Iterator[str]:
    """Pieces of at most `most` characters that add up to `text`, cut where it hurts least."""
    start = 0
    while len(text) - start > most:
        cuts = (text.rfind(gap, start + most // 2, start + most) for gap in ("\n", ". ", " "))
        end = next((cut + 1 for cut in cuts if cut >= 0), start + most)
        yield text[start:end]
        start = end
    yield text[start:]
