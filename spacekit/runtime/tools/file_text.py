"""Show and edit the text of the `files` tool's files."""

from collections import Counter
from collections.abc import Mapping

from spacekit.core.errors import RefusedError
from spacekit.core.text import one_line, visible

ROOT = "/memories"

_PAGE_CHARACTERS = 20_000
_MOST_LISTED = 500


def is_file(key: str | None) -> bool:
    """Whether the entry with this key is one of the tool's files."""
    return bool(key and key.startswith(f"{ROOT}/"))


def _with_lf(text: str) -> str:
    """A view shows no line ends, so an edit must match whichever the text has."""
    return text.replace("\r\n", "\n")


def _lines(text: str) -> list[str]:
    return _with_lf(text).removesuffix("\n").split("\n")


def numbered(path: str, text: str, wanted: list[int] | None) -> str:
    lines = _lines(text)
    if wanted and any(wanted) and len(wanted) != 2:  # A strict tool mode may fill in zeros.
        raise RefusedError("`view_range` must be [first, last].", "-1 stands for the last line.")
    first, last = wanted if wanted and any(wanted) else (1, -1)
    if not 1 <= first <= len(lines) or (last < first and last != -1):
        raise RefusedError("`view_range` is outside the file.", f"It has lines 1 to {len(lines)}.")
    shown, size = [f"Here's the content of {path} with line numbers:"], 0
    for number, line in enumerate(lines[first - 1 : None if last == -1 else last], first):
        if size > _PAGE_CHARACTERS:
            shown.append(f"There is more: view it with view_range [{number}, {last}].")
            break
        shown.append(f"{number:6}\t{visible(line)}")
        size += len(shown[-1])
    return "\n".join(shown)


def handed_back(files: Mapping[str, str]) -> str:
    """What deleted files held, for a model that may be about to rewrite them from an old view."""
    text = ""
    for number, path in enumerate(files):
        if len(text) > _PAGE_CHARACTERS:
            text += f"\nAnd {len(files) - number} more."
            break
        text += "\n" + numbered(path, files[path], None)
    return text and f"\nWhat was deleted follows. A rewrite should keep what others added.{text}"


def listing(folder: str, files: Mapping[str, int]) -> str:
    """Sizes and paths, two levels deep."""
    sizes = Counter({folder: 0})
    for path, size in files.items():
        parts = path.removeprefix(folder).split("/")
        for depth in range(1, min(len(parts), 3) + 1):
            sizes[folder + "/".join(parts[:depth])] += size
    lines = [f"{sizes[path]}\t{one_line(path)}" for path in sorted(sizes)]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"And {len(lines) - _MOST_LISTED} more. View a subfolder."]
    head = f"The files and directories up to 2 levels deep in {folder}, with their characters:"
    return "\n".join([head, *lines])


def replaced(text: str, old: str, new: str) -> str:
    text, old, new = map(_with_lf, (text, old, new))
    if old not in text:
        advice = "View the file, since another run may have changed it, and copy the text exactly."
        raise RefusedError("No replacement was made: `old_str` is not in the file.", advice)
    if text.find(old) != text.rfind(old):
        advice = "Add the text around it, so that it is unique."
        raise RefusedError("No replacement was made: `old_str` occurs more than once.", advice)
    return text.replace(old, new)


def inserted(text: str, after: int, added: str) -> str:
    lines = _lines(text)
    if not 0 <= after <= len(lines):
        advice = f"Give a line from 0 (the start) to {len(lines)} (the end)."
        raise RefusedError("`insert_line` is outside the file.", advice)
    return "\n".join([*lines[:after], *_lines(added), *lines[after:]])
