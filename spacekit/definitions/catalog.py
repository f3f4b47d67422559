"""Parse memory and agent files, and load those of a source by name.

This is the one parser. Runs, validation, packing and the watcher all read files through it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

from msgspec import Struct, structs

from spacekit.core.errors import NotFoundError, RefusedError
from spacekit.core.text import did_you_mean, one_line
from spacekit.definitions.agent import Agent, read_agent
from spacekit.definitions.content import check_conflicts, check_credentials
from spacekit.definitions.document import Document, decode, split_document
from spacekit.definitions.findings import DefinitionError, FileError, Finding, Report, errors
from spacekit.definitions.memory import Memory, read_memory
from spacekit.definitions.names import AGENT, MEMORY, FileKind, is_hidden_or_temporary
from spacekit.definitions.settings import fold
from spacekit.definitions.sources.source import Source, has_file

Definition = TypeVar("Definition", Memory, Agent)

_BESIDE_SETTINGS = {
    "credential",
    "bad-example",
    "rename-conflict",
    "multiple-writes",
    "unknown-input",
}
"""The errors that leave no doubt about which settings a file has."""


class Parsed(Struct, Generic[Definition], frozen=True):
    """The result of parsing one memory or agent file."""

    draft: Definition | None
    """The value as far as it could be read, with defaults for bad settings. Never run it."""
    findings: tuple[Finding, ...]
    ignore: frozenset[str] = frozenset()
    data: bytes | None = None
    """The file's bytes, if it could be read."""
    mentions_rename: bool = False
    """Whether `renamed_from` stands anywhere in the frontmatter, even under another setting."""

    def __repr__(self) -> str:
        return f"Parsed({self.draft!r}, {self.findings!r})"  # `data` may hold a credential.

    def hides_earlier_names(self) -> bool:
        """Whether the file has errors that may have kept its `renamed_from` from being read."""
        codes = {finding.code for finding in errors(self.findings)} - _BESIDE_SETTINGS
        if not self.mentions_rename:
            codes -= {"bad-setting", "bad-name", "outside-space"}  # Those are another setting's.
        return self.draft is None or bool(codes)

    def value(self) -> Definition:
        """The value, if the file has no errors."""
        if found := errors(self.findings):
            raise DefinitionError(found)
        assert self.draft is not None
        return self.draft


def parse_memory(name: str, data: bytes) -> Parsed[Memory]:
    return _parse(name, data, Report(MEMORY.path(name)), read_memory)


def parse_agent(name: str, data: bytes) -> Parsed[Agent]:
    return _parse(name, data, Report(AGENT.path(name)), read_agent)


def _parse(
    name: str, data: bytes, report: Report, read: Callable[[str, Document, Report], Definition]
) -> Parsed[Definition]:
    draft, frontmatter = None, ""
    try:
        text = decode(data)
        check_credentials(text, report)
        check_conflicts(text, report)
        document = split_document(text)
        frontmatter = document.frontmatter
        draft = read(name, document, report)
    except FileError as error:
        report.add_error(error)
    mentions_rename = "renamedfrom" in fold(frontmatter)
    return Parsed(draft, report.findings, report.ignore, data, mentions_rename)


class Catalog:
    """Each call reads the file as it is now, and parses it only if its content has changed."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._parsed: dict[str, Parsed[Any]] = {}

    def names(self, kind: FileKind) -> list[str]:
        return sorted(name for path in self.source.paths() if (name := kind.name_of(path)))

    def parse_memory(self, name: str) -> Parsed[Memory] | None:
        """The memory's file with its findings, or None if there is no such file."""
        return self._parse(MEMORY, name, parse_memory)

    def parse_agent(self, name: str) -> Parsed[Agent] | None:
        return self._parse(AGENT, name, parse_agent)

    def memory(self, written: str) -> Memory:
        """The memory that a caller named. Raises if it is missing or has errors."""
        return self.require(MEMORY, written, self.parse_memory).value()

    def agent(self, written: str) -> Agent:
        return self.require(AGENT, written, self.parse_agent).value()

    def require(
        self, kind: FileKind, written: str, parse: Callable[[str], Parsed[Definition] | None]
    ) -> Parsed[Definition]:
        name = given_name(kind, written)
        if parsed := parse(name):
            return parsed
        known = self.names(kind)
        listed = f"It has: {', '.join(known[:20])}." if known else f"Create {kind.path(name)}."
        raise NotFoundError(
            f"There is no {kind.noun} '{name}' in {self.source.label}.",
            did_you_mean(name, known, listed),
        )

    def bound(self, agent: Agent, name: str) -> Parsed[Memory]:
        """A memory that `agent` binds. Raises if it is missing."""
        if parsed := self.parse_memory(name):
            return parsed
        read = agent.read_of(name)
        # Listing the Space costs more than a run, and every run may miss an optional memory.
        paths = [] if read and read.optional else self.source.paths()
        finding = missing_memory(agent, name, list(filter(None, map(MEMORY.name_of, paths))))
        stem = f"{MEMORY.folder}/{name}."
        for path in paths:
            if (
                path.startswith(stem)
                and not MEMORY.name_of(path)
                and not is_hidden_or_temporary(path)
            ):
                help = f"{one_line(path)} is not loaded. Rename it to {MEMORY.path(name)}."
                finding = replace(finding, help=help)
        raise DefinitionError([finding])

    def _parse(
        self, kind: FileKind, name: str, parse: Callable[[str, bytes], Parsed[Definition]]
    ) -> Parsed[Definition] | None:
        path = kind.path(name)
        try:
            data = self.source.read(path)
        except FileError as error:
            return Parsed(None, (error.finding(path),))
        if data is None:
            self._parsed.pop(path, None)
            return None
        known = self._parsed.get(path)
        if known is None or known.data != data:
            known = self._parsed[path] = parse(name, data)
        parsed: Parsed[Definition] = known
        if parsed.draft and (conflicts := self._rename_conflicts(kind, parsed.draft)):
            return structs.replace(parsed, findings=parsed.findings + conflicts)
        return parsed

    def _rename_conflicts(self, kind: FileKind, value: Memory | Agent) -> tuple[Finding, ...]:
        return tuple(
            Finding.at(
                value.path,
                value.locations["renamed_from"],
                "rename-conflict",
                f"'renamed_from' names '{old}', but {kind.path(old)} still exists.",
                "Delete or rename that file, or take the name out of 'renamed_from'.",
            )
            for old in value.renamed_from
            if has_file(self.source, kind.path(old))
        )


def given_name(kind: FileKind, written: str) -> str:
    """The name that a caller means by `written`."""
    try:
        return kind.name(str(written))
    except FileError as error:
        raise RefusedError(one_line(error.message), error.help) from None


def missing_memory(agent: Agent, name: str, known: list[str]) -> Finding:
    create = f"Create {MEMORY.path(name)}, or take it out of the agent."
    return Finding.at(
        agent.path,
        agent.where(name),
        "missing-memory",
        f"The memory '{name}' does not exist.",
        did_you_mean(name, known, create),
    )
