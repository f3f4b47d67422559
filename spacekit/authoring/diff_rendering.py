"""A diff in words: plain text for a terminal, and Markdown for a pull request."""

import json
import re
from collections.abc import Callable, Iterator

from spacekit.authoring.diff import Affected, Change, Diff, Setting
from spacekit.credentials import redact
from spacekit.text import count, one_line

Quote = Callable[[str], str]
"""Makes users' text safe to print, as plain text or as Markdown."""

_LONGEST_VALUE = 200


def as_text(diff: Diff) -> str:
    lines = [_title(diff, _plain)]
    for heading, items in _sections(diff, _plain):
        lines += ["", heading, *(f"  {item}" for item in items)]
    return "\n".join(lines) + "\n"


def as_markdown(diff: Diff) -> str:
    lines = [f"### {_title(diff, _code)}"]
    for heading, items in _sections(diff, _code):
        lines += ["", f"#### {heading}", "", *(f"- {item}" for item in items)]
    return "\n".join(lines) + "\n"


def _plain(text: str) -> str:
    return one_line(redact(text))


def _code(text: str) -> str:
    """A code span: unlike escapes, it also stops GitHub's mentions and automatic links."""
    text = _plain(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if text.strip("` ") != text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _title(diff: Diff, quote: Quote) -> str:
    new = quote(diff.new[:10]) if diff.new else "the work tree"
    return f"{'Changes' if diff.changed else 'No changes'} from {quote(diff.old[:10])} to {new}"


def _sections(diff: Diff, quote: Quote) -> Iterator[tuple[str, list[str]]]:
    sections = {
        "Memories": [_change(change, "seed", quote) for change in diff.memories],
        "Agents": [_change(change, "instructions", quote) for change in diff.agents],
        "Bindings": [
            _line(
                f"{quote(one.agent)}: {one.status} {one.access} of {quote(one.memory)}",
                _settings(one.settings, quote),
            )
            for one in diff.bindings
        ],
        "Affected agents": [_affected(one, quote) for one in diff.affected],
        "Warnings": [f"{quote(one.message)} {quote(one.help)}" for one in diff.warnings],
        "Errors": [f"{quote(str(one))} {quote(one.help)}" for one in diff.errors],
    }
    return ((heading, items) for heading, items in sections.items() if items)


def _line(subject: str, details: list[str]) -> str:
    return f"{subject}: {'; '.join(details)}" if details else subject


def _change(change: Change, body: str, quote: Quote) -> str:
    old = f"{quote(change.old_name)} to " if change.old_name else ""
    details = []
    if change.lines_added and change.lines_removed:
        details = [f"{body} +{change.lines_added:,} -{change.lines_removed:,} lines"]
    elif moved := change.lines_added or change.lines_removed:
        details = [f"{body} {'+' if change.lines_added else '-'}{count(moved, 'line')}"]
    elif change.body_changed:
        details = [f"{body} reordered"]
    details += _settings(change.settings, quote)
    return _line(f"{change.status} {old}{quote(change.name)}", details)


def _settings(settings: tuple[Setting, ...], quote: Quote) -> list[str]:
    return [f"{one.name} {_value(one.old, quote)} -> {_value(one.new, quote)}" for one in settings]


def _value(value: object, quote: Quote) -> str:
    if value is None:
        return "unset"
    text = json.dumps(value, ensure_ascii=False)
    return quote(text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…")


def _affected(one: Affected, quote: Quote) -> str:
    if one.delta is not None:
        size = f"prompt {one.delta:+,} characters ({one.before or 0:,} -> {one.after or 0:,})"
    elif one.after is not None:
        size = f"runs again, with a prompt of {count(one.after, 'character')}"
    else:
        size = "cannot run"
    through = f", through {', '.join(map(quote, one.memories))}" if one.memories else ""
    return f"{quote(one.agent)}: {size}{through}"
