"""The block structure of a body. It is slow to get, so callers ask only when they need it."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable("table").disable("inline")
    parser.parse("x\n")  # Rules are compiled on first use, which is not safe between threads.
    return parser


def blocks(body: str) -> list["Token"]:
    return _parser().parse(body)


def code_lines(body: str) -> set[int]:
    """The lines, from 0, that are inside code blocks."""
    if "```" not in body and "~~~" not in body and "    " not in body:
        return set()
    return {
        line
        for token in blocks(body)
        if token.type in ("fence", "code_block") and token.map
        for line in range(*token.map)
    }
