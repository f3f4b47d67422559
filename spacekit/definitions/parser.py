"""The one parser. Runs, validation, packing and the watcher all read files through it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

from spacekit.definitions.agent import Agent, read_agent
from spacekit.definitions.content import check_conflicts, check_credentials
from spacekit.definitions.document import Document, decode, split
from spacekit.definitions.findings import DefinitionError, FileError, Finding, Report, errors
from spacekit.definitions.memory import Memory, read_memory
from spacekit.definitions.names import AGENT, MEMORY
from spacekit.definitions.settings import fold

T = TypeVar("T", Memory, Agent)

_BESIDE_SETTINGS = {
    "credential",
    "bad-example",
    "rename-conflict",
    "multiple-writes",
    "unknown-input",
}
"""The errors that leave no doubt about which settings a file has."""


class Parsed(Struct, Generic[T], frozen=True):
    """The result of parsing one memory or agent file."""

    draft: T | None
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

    def value(self) -> T:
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
    name: str, data: bytes, report: Report, read: Callable[[str, Document, Report], T]
) -> Parsed[T]:
    draft, frontmatter = None, ""
    try:
        text = decode(data)
        check_credentials(text, report)
        check_conflicts(text, report)
        document = split(text)
        frontmatter = document.frontmatter
        draft = read(name, document, report)
    except FileError as error:
        report.add_error(error)
    mentions_rename = "renamedfrom" in fold(frontmatter)
    return Parsed(draft, report.findings, report.ignore, data, mentions_rename)
