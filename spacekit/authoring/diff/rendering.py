"""A diff in words: plain text for a terminal, and Markdown for a pull request."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from spacekit.authoring.case_results import CaseEffect, MovedPassage, RunsEffect
from spacekit.authoring.diff.compare import Affected, Diff, FileDiff, Setting
from spacekit.authoring.diff.renames import CALLERS_SHARE, DiffWarning
from spacekit.core.credentials import redact
from spacekit.core.text import backticks_for, count, one_line, shortened, visible

_Escaper = Callable[[str], str]
"""Makes users' text safe to print, as plain text or as Markdown."""

_LONGEST_VALUE = 200
_MOST_LINES, _LONGEST_LINE = 40, 500
_MOST_PASSAGES, _MOST_IDS = 20, 3
_LONGEST_COMMENT = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


class _Bullet(NamedTuple):
    line: str
    block: Sequence[str] = ()
    """Users' text, in lines that start with `-`, `+` or a space."""


def as_text(diffs: Mapping[str, Diff]) -> str:
    """`diffs` are by the path of their Space, which is empty if there is only that one."""
    lines: list[str] = []
    for space, diff in _worth_showing(diffs):
        lines += [*[""] * bool(lines), _title(space, diff, _plain)]
        for heading, items in _sections(diff, _plain):
            lines += ["", heading]
            for item in items:
                lines += [f"  {item.line}", *(f"      {line}" for line in _cut(item.block))]
    return "\n".join(lines) + "\n"


def as_markdown(diffs: Mapping[str, Diff]) -> str:
    """If it is too long for a comment, it goes without the changed text, and then is cut."""
    for with_blocks in (True, False):
        pieces = list(_markdown_pieces(diffs, with_blocks))
        fitting = sum(size <= _LONGEST_COMMENT for size in accumulate(map(len, pieces)))
        if fitting == len(pieces):
            break
    left_out = "" if with_blocks else "\nThis is shortened. `spacekit diff` shows all.\n"
    return "".join(pieces[:fitting]).lstrip() + left_out


def _markdown_pieces(diffs: Mapping[str, Diff], with_blocks: bool) -> Iterator[str]:
    for space, diff in _worth_showing(diffs):
        yield f"\n### {_title(space, diff, _code)}\n"
        for heading, items in _sections(diff, _code):
            yield f"\n#### {heading}\n\n"
            for item in items:
                block = _fenced(_cut(item.block)) if item.block and with_blocks else []
                yield "".join([f"- {item.line}\n", *(f"  {line}\n" for line in block)])


def _worth_showing(diffs: Mapping[str, Diff]) -> list[tuple[str, Diff]]:
    """Of many Spaces, those with something to say or, if there is none, one line for all."""
    telling = [(space, one) for space, one in diffs.items() if one.changed or one.errors]
    return telling or [("", next(iter(diffs.values())))]


def _cut(block: Sequence[str]) -> list[str]:
    lines = [shortened(visible(line), _LONGEST_LINE) for line in block[:_MOST_LINES]]
    more = len(block) - len(lines)
    return [*lines, f"… and {count(more, 'more line')}"] if more else lines


def _fenced(lines: list[str]) -> list[str]:
    fence = backticks_for("\n".join(lines), 3)
    return [f"{fence}diff", *lines, fence]


def _plain(text: str) -> str:
    return one_line(redact(text))


def _code(text: str) -> str:
    """A code span: unlike escapes, it also stops GitHub's mentions and automatic links."""
    text = _plain(text)
    fence = backticks_for(text)
    pad = " " if text.strip("` ") != text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def _title(space: str, diff: Diff, escape: _Escaper) -> str:
    new = escape(diff.new[:10]) if diff.new else "the work tree"
    changes = ("Changes" if diff.changed else "No changes") + (space and f" in {escape(space)}")
    return f"{changes} from {escape(diff.old[:10])} to {new}"


def _sections(diff: Diff, escape: _Escaper) -> Iterator[tuple[str, list[_Bullet]]]:
    bindings = (
        _line(
            f"{escape(one.agent)}: {one.status} {one.access} of {escape(one.memory)}",
            _settings(one.settings, escape),
        )
        for one in diff.bindings
    )
    leaks = [one for one in diff.warnings if one.code == CALLERS_SHARE]
    sections = {
        "Callers would share entries": [_warning(one, escape) for one in leaks],
        "Memories": [_Bullet(_change(one, "seed", escape), one.text) for one in diff.memories],
        "Agents": [_Bullet(_change(one, "instructions", escape), one.text) for one in diff.agents],
        "Bindings": list(map(_Bullet, bindings)),
        "Affected agents": [_Bullet(_affected(one, escape)) for one in diff.affected],
        "Cases": [_case(one, escape) for one in diff.cases],
        "Recent runs": list(_runs(diff.runs, escape)) if diff.runs else [],
        "Warnings": [_warning(one, escape) for one in diff.warnings if one not in leaks],
        "Errors": [_Bullet(f"{escape(str(one))} {escape(one.help)}") for one in diff.errors],
    }
    return ((heading, items) for heading, items in sections.items() if items)


def _warning(warning: DiffWarning, escape: _Escaper) -> _Bullet:
    return _Bullet(f"{escape(warning.message)} {escape(warning.help)}")


def _case(case: CaseEffect, escape: _Escaper) -> _Bullet:
    outcome = "passes" if case.passes else "fails"
    when = "still" if case.passes == case.passed_before else "now"
    title = f"{escape(case.agent)}: {escape(case.name)} {when} {outcome}"
    return _Bullet(title, [f"{_sign(one)} {_moved(one)}: {_words(one)}" for one in case.passages])


def _runs(runs: RunsEffect, escape: _Escaper) -> Iterator[_Bullet]:
    if not (runs.tried or runs.not_tried):
        yield _Bullet("The instance has no traced runs. Check --store and --instance.")
        return
    yield _Bullet(
        f"{len(runs.different):,} of {count(runs.tried, 'run')} would get different memory"
    )
    if runs.not_tried:
        why = "could not be tried, since a file is missing or broken, or the inputs are gone"
        yield _Bullet(f"{count(len(runs.not_tried), 'run')} {why}: {_ids(runs.not_tried)}")
    for one in runs.passages[:_MOST_PASSAGES]:
        title = f"{count(len(one.runs), 'run')} {escape(_moved(one))}: {_ids(one.runs)}"
        yield _Bullet(title, [f"{_sign(one)} {_words(one)}"])
    if (more := len(runs.passages) - _MOST_PASSAGES) > 0:
        yield _Bullet(f"{count(more, 'more passage')}, which --json lists")


def _sign(passage: MovedPassage) -> str:
    return "+" if passage.change == "gained" else "-"


def _moved(passage: MovedPassage) -> str:
    where = "the prompt" if passage.through == "prompt" else "recall"
    return one_line(f"{passage.change} {passage.id} in {where}")


def _words(passage: MovedPassage) -> str:
    heading = f"[{' > '.join(passage.headings)}] " if passage.headings else ""
    return " ".join(f"{heading}{passage.text}".split())


def _ids(runs: Sequence[str]) -> str:
    return ", ".join(runs[:_MOST_IDS]) + (", …" if len(runs) > _MOST_IDS else "")


def _line(subject: str, details: list[str]) -> str:
    return f"{subject}: {'; '.join(details)}" if details else subject


def _change(change: FileDiff, body: str, escape: _Escaper) -> str:
    old = f"{escape(change.old_name)} to " if change.old_name else ""
    details = []
    if change.lines_added and change.lines_removed:
        details = [f"{body} +{change.lines_added:,} -{change.lines_removed:,} lines"]
    elif moved := change.lines_added or change.lines_removed:
        details = [f"{body} {'+' if change.lines_added else '-'}{count(moved, 'line')}"]
    elif change.body_changed:
        details = [f"{body} reordered"]
    details += _settings(change.settings, escape)
    return _line(f"{change.status} {old}{escape(change.name)}", details)


def _settings(settings: tuple[Setting, ...], escape: _Escaper) -> list[str]:
    return [
        f"{one.name} {_value(one.old, escape)} -> {_value(one.new, escape)}" for one in settings
    ]


def _value(value: object, escape: _Escaper) -> str:
    if value is None:
        return "unset"
    text = json.dumps(value, ensure_ascii=False)
    return escape(text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…")


def _affected(one: Affected, escape: _Escaper) -> str:
    if one.delta == 0 and one.after:
        size = f"other text or settings, with a prompt of the same size ({one.after:,})"
    elif one.delta is not None:
        size = f"prompt {one.delta:+,} characters ({one.before or 0:,} -> {one.after or 0:,})"
    elif one.after is not None:
        size = f"runs again, with a prompt of {count(one.after, 'character')}"
    else:
        size = "cannot run"
    through = f", through {', '.join(map(escape, one.memories))}" if one.memories else ""
    return f"{escape(one.agent)}: {size}{through}"
