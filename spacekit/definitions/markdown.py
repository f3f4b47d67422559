"""The block structure of a body. It is slow to get, so callers ask only when they need it."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt, rules_block

    parser = MarkdownIt("commonmark").enable("table").disable("inline")
    interrupts = ["paragraph", "reference"]
    rules = parser.block.ruler
    rules.at("table", partial(_as_one_token, rules_block.table, 2), {"alt": interrupts})
    quote = partial(_as_one_token, rules_block.blockquote, 1)
    rules.at("blockquote", quote, {"alt": [*interrupts, "list"]})
    parser.parse("x\n")  # Rules are compiled on first use, which is not safe between threads.
    return parser


def _as_one_token(
    rule: Callable[["StateBlock", int, int, bool], bool],
    first_lines: int,
    state: "StateBlock",
    start: int,
    end: int,
    silent: bool,
) -> bool:
    """Take a quote or a table as one token, since nothing needs what is inside.

    The stock rules take quadratic time on some quotes, and fill each short row of a wide table.
    """
    if not rule(state, start, end, True):
        return False
    if not silent:
        line, enders = start + first_lines, state.md.block.ruler.getRules("blockquote")
        while line < end and not state.isEmpty(line) and state.sCount[line] >= state.blkIndent:
            if any(ender(state, line, end, True) for ender in enders):
                break
            line += 1
        state.push(rule.__name__, "", 0).map = [start, line]
        state.line = line
    return True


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


def yaml_block_lines(token: "Token") -> list[int] | None:
    """The first line of a `yaml` code block, and the line after it. None for any other token."""
    is_yaml = token.type == "fence" and token.info.strip().lower() in ("yaml", "yml")
    return token.map if is_yaml else None
