"""Patterns of paths, as in coding agents' rule files and in the read option `paths`."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from spacekit.core import limits
from spacekit.definitions.settings import pairs_named
from spacekit.definitions.yaml_nodes import Node

HEADER_KEYS = ("applyTo", "globs", "paths")
"""Where Copilot, Cursor and Claude Code say which files a rule is for."""

_HEADER_KEY = re.compile(r"(?i)(?:apply[-_]?to|globs|paths):")
_BARE_VALUE = re.compile(r"(\w[\w-]*:[ \t]+|\s*-[ \t]+)([*{!\[].*?)(?:\s+#.*|\s*)")
_INNERMOST_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def with_globs_quoted(yaml: str) -> str:
    """Cursor writes `globs: *.ts,*.tsx`, which is not YAML. Each line keeps its number."""
    lines, under_key = [], False
    for line in yaml.split("\n"):
        if line[:1] not in " \t-#":
            under_key = bool(_HEADER_KEY.match(line))
        if under_key and (bare := _BARE_VALUE.fullmatch(line)):
            start, value = bare.groups()
            is_list = value.startswith("[") and value.endswith("]")
            if is_list or not value.startswith("["):  # Otherwise the list goes on below.
                globs = (one.strip("\"'") for one in split_globs(value[1:-1] if is_list else value))
                line = start + "'" + ",".join(globs).replace("'", "''") + "'"
        lines.append(line)
    return "\n".join(lines)


def split_globs(text: str) -> list[str]:
    """Split at commas, but not at one in braces, as in `*.{ts,tsx}`."""
    globs, start, depth = [], 0, 0
    for mark in re.finditer("[{},]", text):
        if mark[0] != ",":
            depth = depth + 1 if mark[0] == "{" else max(depth - 1, 0)
        elif not depth:
            globs.append(text[start : mark.start()])
            start = mark.end()
    return [glob.strip() for glob in (*globs, text[start:]) if glob.strip()]


def globs_in(nodes: Iterable[Node]) -> tuple[str, ...]:
    texts = (node.value for node in nodes if isinstance(node.value, str))
    return tuple(dict.fromkeys(glob for text in texts for glob in split_globs(text)))


def header_globs(header: Node) -> tuple[str, ...]:
    """The globs under any of the `HEADER_KEYS`."""
    return globs_in(item for pair in pairs_named(header, *HEADER_KEYS) for item in pair.node.items)


def problem_with(glob: str) -> str | None:
    """Why a path could not be compared with `glob`."""
    if not glob.isprintable() or len(glob) > limits.GLOB_CHARACTERS:
        return f"A glob must have at most {limits.GLOB_CHARACTERS:,} printable characters."
    if number_of_forms(glob) > limits.GLOB_FORMS:
        return f"The braces of this glob give more than {limits.GLOB_FORMS:,} forms."
    if glob == "!" or re.sub(r"\\.", "", glob).endswith("\\"):
        return f"'{glob}' is not a glob."
    return None


def number_of_forms(glob: str) -> int:
    number = 1
    while choices := _INNERMOST_BRACES.findall(glob):
        number *= math.prod(one.count(",") + 1 for one in choices)
        glob = _INNERMOST_BRACES.sub("", glob)
    return number


def any_matches(globs: tuple[str, ...], paths: Sequence[str]) -> bool:
    """The rules are those of `.gitignore`, with `{a,b}` for a choice.

    A regular expression for the whole path would take exponential time on some globs.
    """
    return any(_is_matched(_last_first(globs), path.lstrip("/").split("/")) for path in paths)


class _Form(NamedTuple):
    """A glob without braces."""

    is_negated: bool
    only_folders: bool
    parts: tuple[str, ...]
    """Each is `**`, or one name as `fnmatch` reads it."""

    @classmethod
    def of(cls, text: str) -> "_Form":
        pattern = re.sub(r"^\./", "/", text.removeprefix("!"))
        pattern = re.sub(r"\\(.)|\[\^", _as_in_fnmatch, pattern)
        parts = [part for part in pattern.split("/") if part]
        if "/" not in pattern.rstrip("/"):
            parts.insert(0, "**")
        only_folders = pattern.endswith("/") and not pattern.endswith("/**/")
        if parts[-1:] == ["**"]:
            parts.append("*")
        return cls(text.startswith("!"), only_folders, tuple(parts))

    def depths(self, names: Sequence[str]) -> Sequence[int]:
        """Each n for which it matches the first n names of the path, in rising order."""
        depths: Sequence[int] = [0]
        for part in self.parts:
            if part == "**":
                depths = range(depths[0], len(names) + 1)
            else:
                depths = [n + 1 for n in depths if n < len(names) and fnmatchcase(names[n], part)]
            if not depths:
                break
        return depths


def _as_in_fnmatch(mark: re.Match[str]) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", mark[1]) if mark[1] else "[!"


def _is_matched(last_first: Sequence[_Form], names: Sequence[str]) -> bool:
    """The last form that matches the file decides, or else the last that matches a folder of it."""
    by_folder = None
    for form in last_first:
        if not (depths := form.depths(names)):
            continue
        if depths[-1] == len(names) and not form.only_folders:
            return not form.is_negated
        if by_folder is None and 0 < depths[0] < len(names):
            by_folder = not form.is_negated
    return bool(by_folder)


@lru_cache(maxsize=1024)
def _last_first(globs: tuple[str, ...]) -> list[_Form]:
    return [_Form.of(form) for glob in globs for form in without_braces(glob)][::-1]


def without_braces(glob: str) -> Iterator[str]:
    if not (braces := _INNERMOST_BRACES.search(glob)):
        yield glob
        return
    for choice in braces[1].split(","):
        yield from without_braces(glob[: braces.start()] + choice.strip() + glob[braces.end() :])
