"""Checks on the text of a memory or agent file, apart from its settings."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import groupby, islice, pairwise

from spacekit.core import credentials
from spacekit.definitions.document import ZERO_WIDTH, Document
from spacekit.definitions.findings import MOST_FINDINGS, TOP, FilePosition, Report
from spacekit.definitions.markdown import code_lines
from spacekit.definitions.settings import fold
from spacekit.definitions.yaml_nodes import Node

# The `---` of frontmatter, also as a word processor's dashes or as TOML's `+++`.
_FENCE = re.compile(ZERO_WIDTH + r"\s*+([-–—]{2,}+|[–—]|\+{3})\s*+(ya?ml)?\s*+$")
_YAML_LINE = re.compile(r"\s*$|\s|#|- |[\w\"' -]+[:=]")
_TOML_HEADER = re.compile(ZERO_WIDTH + r"\s*+\+{3}[^\S\n]*+\n")
_JSON_START = re.compile(ZERO_WIDTH + r"\s*+(?:;;;\s*+)?(?=\{)")


def check_credentials(text: str, report: Report) -> None:
    for found in islice(credentials.find(text), MOST_FINDINGS):
        report.add(
            FilePosition.of(text, found.start),
            # An error would stop every run over what may be a sample in a seed.
            "possible-password" if found.kind == credentials.PASSWORD else "credential",
            f"This looks like a real credential ({found.kind}).",
            "Remove it and rotate it. In documentation, use a placeholder such as ${API_KEY}.",
        )


def check_conflicts(text: str, report: Report) -> None:
    # One character is found far faster than seven.
    if not (("<" in text and "<<<<<<<" in text) or (">" in text and ">>>>>>>" in text)):
        return
    code = code_lines(text)
    lines = [
        (number, line[0])
        for number, line in enumerate(text.split("\n"))
        if re.match("<{7}( |$)|>{7} ", line) and number not in code
    ]
    starts = [number for number, mark in lines if mark == "<"]
    for number in (starts or [number for number, _ in lines])[:MOST_FINDINGS]:
        report.add(
            FilePosition(number + 1),
            "conflict-marker",
            "A merge conflict is not resolved.",
            "Keep the right text, and delete the <<<<<<<, ======= and >>>>>>> lines.",
        )


def check_uncut_description(document: Document, node: Node | None, report: Report) -> None:
    """YAML ends `description: Lessons from ticket #77` at the `#`."""
    if not (node and node.plain and " #" in document.frontmatter):
        return
    line = document.frontmatter.split("\n")[node.where.line - 1]
    if cut := re.compile(r"(?<!\S)#[^\s#]").search(line, node.where.column - 1):
        report.add(
            FilePosition(node.where.line, cut.start() + 1),
            "cut-by-comment",
            "YAML takes the rest of this line for a comment, so the description ends here.",
            "Put the whole text in quotes. For a comment, write a space after the #.",
        )


def check_misplaced(document: Document, keys: tuple[str, ...], report: Report) -> None:
    """Find settings outside YAML frontmatter. Ignoring a `scope` would mix users' entries."""
    line = _json_setting(document, keys) or _setting_in_body(document, keys)
    if line:
        report.add(
            FilePosition(line),
            "misplaced-settings",
            "These settings are not in frontmatter at the top of the file, so they have no effect.",
            "Put them first in the file, as YAML between two lines of `---`. If they are only "
            "text, put them in a code fence or set `spacekit: {ignore: [misplaced-settings]}`.",
        )
    elif language := _header_language(document):
        report.add(
            TOP,
            "foreign-header",
            f"This {language} header is not read, so it reaches the prompt as text.",
            "Write it as YAML between two lines of `---`, or delete it.",
        )


def _header_language(document: Document) -> str | None:
    if _TOML_HEADER.match(document.text):
        return "TOML"
    header, rest = _json_start(document)
    return "JSON" if header and rest.strip() else None


def _json_start(document: Document) -> tuple[dict[str, object], str]:
    """The object that a file starts with, and the text after it."""
    if start := _JSON_START.match(document.text):
        with suppress(ValueError, RecursionError):
            header, end = json.JSONDecoder().raw_decode(document.text, start.end())
            return header, document.text[end:]
    return {}, ""


def _json_setting(document: Document, keys: tuple[str, ...]) -> int | None:
    """The line of a setting in a JSON header. A seed that is only JSON is data, as a rule."""
    header, rest = _json_start(document)
    names = {*map(fold, keys)} if rest.strip() else {"scope"}
    for key in header:
        if fold(key) in names:
            return FilePosition.of(document.text, max(document.text.find(f'"{key}"'), 0)).line
    return None


def _setting_in_body(document: Document, keys: tuple[str, ...]) -> int | None:
    setting = _setting_pattern(keys)
    if not setting.search("\n" + document.body):
        return None
    lines = document.body.split("\n")
    suspects = [
        number
        for block in _yaml_blocks(lines, at_top=document.body_line == 1)
        for number in block
        if setting.match("\n" + lines[number])
    ]
    code = code_lines(document.body) if suspects else set()
    return next((document.body_line + number for number in suspects if number not in code), None)


@cache
def _setting_pattern(keys: tuple[str, ...]) -> re.Pattern[str]:
    names = "|".join(key.replace("_", "[-_ ]?") for key in keys)
    not_prose = "(?! ?[A-Za-z]++ [A-Za-z])"
    start = f"(?=(?i:[ \"'{''.join(key[0] for key in keys)}]))"  # Most lines fail here, at once.
    return re.compile(rf"\n{start} {{0,3}}+[\"']?(?i:{names})[\"']? ?[:=]{not_prose}")


def _yaml_blocks(lines: list[str], at_top: bool) -> Iterator[list[int]]:
    """Runs of YAML-like lines that are fenced as frontmatter would be, if only on one side."""

    def shape(number: int) -> str:
        if _FENCE.match(lines[number]):
            return "fence"
        return "yaml" if _YAML_LINE.match(lines[number]) else "text"

    runs = [(kind, list(numbers)) for kind, numbers in groupby(range(len(lines)), shape)]
    before = "fence" if at_top else "text"
    for (kind, numbers), (after, _) in pairwise([*runs, ("text", [])]):
        # Prose after a rule leaves a blank line, or starts with a capital.
        unclosed = lines[numbers[0]][:1].islower()
        if kind == "yaml" and before == "fence" and (after == "fence" or unclosed):
            yield numbers
        before = kind
