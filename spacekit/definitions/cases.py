"""`agents/<name>.tests.yaml`: what an agent must and must not be shown or recall."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from spacekit.core import limits
from spacekit.core.text import storable
from spacekit.core.times import checked_time, parsed_time, to_datetime
from spacekit.definitions.agent import MODES, Mode
from spacekit.definitions.content import check_conflicts, check_credentials
from spacekit.definitions.document import decode
from spacekit.definitions.examples import as_json
from spacekit.definitions.findings import (
    MOST_ERRORS,
    TOP,
    FileError,
    FilePosition,
    Finding,
    Report,
    errors,
)
from spacekit.definitions.names import AGENT, MEMORY, FileKind, is_hidden_or_temporary
from spacekit.definitions.settings import Settings
from spacekit.definitions.sources.source import Source, has_file
from spacekit.definitions.yaml_nodes import Node, parse_yaml

CASES = FileKind("cases file", AGENT.folder, ".tests.yaml")

KEYS = ("name", "context", "inputs", "paths", "session", "now", "given", "prompt", "recall")
GIVEN_KEYS = ("text", "key", "pin", "metadata", "stated", "retention_days", "context", "agent")
PROMPT_KEYS = ("has", "lacks", "max_characters")
RECALL_KEYS = ("query", "limit", "memory", "mode", "threshold", "finds", "misses")

_CUT = re.compile(r" #\w|(?<=\d),\d{3}")
_MISNAMED = re.compile(r"\.tests?\.ya?ml$", re.IGNORECASE)
_FORM = "Start each case with `- name: ...`, and give it a `prompt:` or a `recall:`."


class Expected(NamedTuple):
    text: str
    line: int


class Given(NamedTuple):
    """An entry to start with."""

    fields: Mapping[str, Any]
    """The arguments of `remember`."""
    context: Mapping[str, str]
    """Added to the case's context, whose values it overrides."""
    agent: str | None
    line: int


class PromptCheck(NamedTuple):
    has: tuple[Expected, ...]
    lacks: tuple[Expected, ...]
    max_characters: int | None
    line: int


class Search(NamedTuple):
    """What is left unset is as the agent reads its memories."""

    query: str
    limit: int | None = None
    memory: str | None = None
    mode: Mode | None = None
    threshold: float | None = None


class RecallCheck(NamedTuple):
    search: Search
    finds: tuple[Expected, ...]
    misses: tuple[Expected, ...]


class Case(NamedTuple):
    agent: str
    name: str
    line: int
    context: Mapping[str, str]
    inputs: Mapping[str, str]
    session: str | None
    now: datetime | None
    given: tuple[Given, ...]
    prompt: PromptCheck | None
    recalls: tuple[RecallCheck, ...]
    paths: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return CASES.path(self.agent)


class CasesFile(NamedTuple):
    cases: tuple[Case, ...] = ()
    """Those without errors."""
    findings: tuple[Finding, ...] = ()
    items: int = 0
    """The length of its list, if that could be read."""

    @property
    def unreadable(self) -> int:
        """How many cases have errors. A file that cannot be read at all counts as one."""
        return max(self.items - len(self.cases), 1) if errors(self.findings) else 0


def agents_with_cases(paths: Iterable[str]) -> list[str]:
    return sorted(filter(None, map(CASES.name_of, paths)))


def misnamed_cases(paths: Iterable[str]) -> Iterator[Finding]:
    for path in filter(_MISNAMED.search, paths):
        if not (CASES.name_of(path) or is_hidden_or_temporary(path)):
            message = "These cases are not run: the file is not agents/NAME.tests.yaml."
            yield Finding.at(
                path, TOP, "not-loaded", message, "Name it after its agent, beside it."
            )


def read_cases(source: Source, agent: str) -> CasesFile:
    path = CASES.path(agent)
    try:
        data = source.read(path)
    except FileError as error:
        return CasesFile(findings=(error.finding(path),))
    if data is None:
        return CasesFile()
    file = parse_cases(agent, data)
    # A file with only comments needs no agent.
    if file == CasesFile() or has_file(source, AGENT.path(agent)):
        return file
    message = f"These cases are for the agent '{agent}', which does not exist."
    help = "Give the file its agent's name, or delete it."
    return CasesFile(
        (), (Finding.at(path, TOP, "bad-case", message, help), *file.findings), file.items
    )


@lru_cache(maxsize=256)  # `watch` and `pack` both validate the cases and then run them.
def parse_cases(agent: str, data: bytes) -> CasesFile:
    report, items = Report(CASES.path(agent)), 0
    try:
        text = decode(data)
        check_credentials(text, report)
        check_conflicts(text, report)
        document, _ = parse_yaml(text, 1, limits.FILE_BYTES)
        cases = tuple(_cases(agent, document, text.split("\n"), report))
        items = len(document.value or ())
    except FileError as error:
        if error.code == "frontmatter":
            error.code, error.help = "bad-case", _FORM if "---" in error.help else error.help
        report.add_error(error)
        cases = ()
    leaks = any(finding.code == "credential" for finding in report.findings)
    return CasesFile(() if leaks else cases, report.findings, items)


def _cases(agent: str, document: Node, text: list[str], report: Report) -> Iterator[Case]:
    if not isinstance(document.value, list | None):
        raise FileError("bad-case", "The file is not a list of cases.", _FORM, document.where)
    lines: dict[str, int] = {}
    for node in document.value or ():
        if (errors_before := report.fatal) > MOST_ERRORS:
            return
        case = _case(agent, node, report)
        _check_uncut(node, text, report)
        if report.fatal > errors_before:
            continue
        if problem := _problem(case, lines.get(case.name)):
            report.add(node.where, "bad-case", *problem)
        else:
            lines[case.name] = case.line
            yield case


def _case(agent: str, node: Node, report: Report) -> Case:
    settings = Settings(report, node, KEYS, within="A case")
    prompt = settings.node("prompt")
    for name in ("prompt", "recall"):
        if name in settings and not settings.items(name):
            _expects_nothing(settings.where(name), name, "something to expect", report)
    return Case(
        agent,
        settings.text("name") or "",
        node.where.line,
        _texts_by_key(settings, "context"),
        _texts_by_key(settings, "inputs"),
        settings.text("session"),
        _now(settings),
        tuple(_given(one, report) for one in settings.items("given")),
        _prompt(prompt, report) if prompt else None,
        tuple(_recall(one, report) for one in settings.items("recall")),
        _paths(settings),
    )


def _check_uncut(node: Node, lines: list[str], report: Report) -> None:
    """YAML cuts `ticket #77` and `[1,000 EUR]` short, and what is left may pass by chance."""
    if isinstance(node.value, str):
        line = "".join(lines[node.where.line - 1 : node.where.line])
        end = node.where.column - 1 + len(node.value)
        if (
            node.plain
            and node.value
            and line.endswith(node.value, 0, end)
            and _CUT.match(line, end)
        ):
            message = f"YAML ends this text after '{node.value[-40:]}'."
            report.add(node.where, "bad-case", message, "Put the whole text in quotes.")
    elif isinstance(node.value, dict):
        for pair in node.value.values():
            _check_uncut(pair.node, lines, report)
    else:
        for item in node.value or ():
            _check_uncut(item, lines, report)


def _problem(case: Case, earlier_line: int | None) -> tuple[str, str] | None:
    if not (case.prompt or case.recalls):
        return "This case expects nothing, so it could never fail.", _FORM
    if not case.name:
        return "This case has no name.", "Add `name:`, and say what it protects."
    if earlier_line:
        return f"A case on line {earlier_line} has this name too.", "Give each its own name."
    return None


def _texts_by_key(settings: Settings, name: str) -> dict[str, str]:
    if not (node := settings.node(name)):
        return {}
    pairs = node.value if isinstance(node.value, dict) else None
    if pairs is None or any(not isinstance(pair.node.value, str) for pair in pairs.values()):
        help = f"Write it as `{name}: {{key: value}}`, with a value that has a comma in quotes."
        settings.reject(name, "a mapping with a text for each key", help)
        return {}
    return {key: str(pair.node.value) for key, pair in pairs.items()}


def _paths(settings: Settings) -> tuple[str, ...]:
    nodes = settings.items("paths")
    if not all(isinstance(node.value, str) for node in nodes):
        settings.reject("paths", "a list of paths", "Write it as `paths: [cmd/main.go]`.")
    return tuple(str(node.value) for node in nodes)


def _now(settings: Settings) -> datetime | None:
    if not (written := settings.text("now")):
        return None
    if not (moment := parsed_time(written)) or not 1970 < moment.year < 3000:
        settings.reject("now", "a date or a time", "Write it as 2031-05-20 or 2031-05-20T14:00.")
        return None
    return to_datetime(checked_time("now", moment) or 0)


def _given(node: Node, report: Report) -> Given:
    if isinstance(node.value, str):
        return Given({"text": node.value}, {}, None, node.where.line)
    errors_before, settings = report.fatal, Settings(report, node, GIVEN_KEYS, within="An entry")
    metadata, agent = settings.node("metadata"), settings.node("agent")
    fields = {
        "text": settings.text("text"),
        "key": settings.text("key"),
        "pin": settings.flag("pin") or None,
        "metadata": as_json(metadata) if metadata else None,
        "stated": settings.text("stated"),
        "retention_days": settings.whole("retention_days", 1, limits.RETENTION_DAYS),
    }
    if not fields["text"] and report.fatal == errors_before:
        report.add(node.where, "bad-case", "This entry has no text.", "Add `text:`.")
    writer = settings.file_name("agent", agent, AGENT) if agent else None
    return Given(fields, _texts_by_key(settings, "context"), writer, node.where.line)


def _prompt(node: Node, report: Report) -> PromptCheck:
    errors_before, settings = report.fatal, Settings(report, node, PROMPT_KEYS, within="`prompt:`")
    most = settings.whole("max_characters", 1, 10**9)
    line = settings.where("max_characters").line
    check = PromptCheck(_expected(settings, "has"), _expected(settings, "lacks"), most, line)
    if not (check.has or check.lacks or most) and report.fatal == errors_before:
        _expects_nothing(node.where, "prompt", "`has`, `lacks` or `max_characters`", report)
    return check


def _recall(node: Node, report: Report) -> RecallCheck:
    errors_before, settings = report.fatal, Settings(report, node, RECALL_KEYS, within="`recall:`")
    memory, mode = settings.node("memory"), settings.node("mode")
    search = Search(
        settings.text("query") or "",
        settings.whole("limit", 1, limits.HITS),
        settings.file_name("memory", memory, MEMORY) if memory else None,
        settings.pick("mode", mode, MODES) if mode else None,
        settings.number("threshold", 1),
    )
    check = RecallCheck(search, _expected(settings, "finds"), _expected(settings, "misses"))
    if report.fatal == errors_before and not search.query:
        report.add(node.where, "bad-case", "This `recall:` has no query.", "Add `query:`.")
    if report.fatal == errors_before and not (check.finds or check.misses):
        _expects_nothing(node.where, "recall", "`finds` or `misses`", report)
    return check


def _expects_nothing(where: FilePosition, name: str, keys: str, report: Report) -> None:
    message = f"This `{name}:` expects nothing, so it could never fail."
    report.add(where, "bad-case", message, f"Give it {keys}.")


def _expected(settings: Settings, name: str) -> tuple[Expected, ...]:
    found = []
    for node in settings.items(name):
        if isinstance(node.value, str) and node.value.strip() and storable(node.value):
            found.append(Expected(node.value, node.where.line))
        else:
            help = "Put each in quotes, above all one that holds `: `."
            settings.reject(name, "a list of pieces of text", help, node)
    return tuple(found)
