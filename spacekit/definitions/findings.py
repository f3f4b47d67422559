"""A finding is one located problem in a file. Every output format renders this record."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from spacekit.core.credentials import redact
from spacekit.core.errors import SpacekitError
from spacekit.core.text import one_line

Severity = Literal["error", "warning"]

MOST_FINDINGS = 20
"""The most findings of one code in one file. More would only bury the rest."""
MOST_ERRORS = 1000
"""After this many errors a file is read no further, since it cannot be used anyway."""


class _Code(NamedTuple):
    severity: Severity
    summary: str
    ignorable: bool = True
    """Whether a file may silence this code. False for all that stop a run, so valid files run."""


def _fatal(summary: str) -> _Code:
    return _Code("error", summary, ignorable=False)


CODES = {
    "unreadable": _fatal("The file cannot be read, or is not a regular file."),
    "encoding": _fatal("The file is not UTF-8 text."),
    "limit": _fatal("A file or its frontmatter is past a limit."),
    "outside-space": _fatal("A name or a link leads out of the Space."),
    "bad-name": _fatal("A name is empty or holds characters that a name cannot have."),
    "frontmatter": _fatal("The frontmatter is unclosed, is not YAML, or is not a mapping."),
    "bad-toml": _fatal("`spacekit.toml` is not TOML."),
    "duplicate-key": _fatal("A key is set twice."),
    "bad-setting": _fatal("A setting has a value that it cannot take."),
    "unknown-setting": _fatal("A key is not known, where only known ones may stand."),
    "multiple-writes": _fatal("An agent has more than one write target."),
    "unknown-input": _fatal("`fields` weighs an input that the agent does not declare."),
    "missing-memory": _fatal("An agent binds a memory that does not exist."),
    "rename-conflict": _fatal("A name in `renamed_from` is still in use, or is claimed twice."),
    "bad-example": _fatal("An item of a `kind: examples` memory is malformed."),
    "bad-case": _fatal("A case is malformed, expects nothing, or is for no agent."),
    "name-collision": _fatal("Two names differ only in letter case or Unicode form."),
    "vendor-edited": _fatal("A memory in a pinned copy was edited, added or deleted."),
    "vendor-missing": _fatal("`spacekit.toml` pins a copy that is not there."),
    "misplaced-settings": _Code("error", "Settings stand in the body, where they have no effect."),
    "conflict-marker": _Code("error", "The file holds an unresolved merge conflict."),
    "credential": _Code("error", "The file holds what looks like a real credential."),
    "mistyped-setting": _Code(
        "warning", "A key or its value is close to a setting's, and has no effect."
    ),
    "cut-by-comment": _Code("warning", "YAML takes the end of a description for a comment."),
    "foreign-header": _Code(
        "warning", "A TOML or JSON header is not read, and reaches the prompt."
    ),
    "not-expanded": _Code("warning", "An import such as `@AGENTS.md` reaches the prompt as text."),
    "client-glob": _Code("warning", "A synced rule's globs do not mean to a client what they say."),
    "bad-ignore": _Code("warning", "`ignore` names a code that is unknown or cannot be silenced."),
    "not-loaded": _Code(
        "warning", "A file looks like a memory or agent, but is not loaded.", False
    ),
    "missing-optional": _Code("warning", "An agent reads an optional memory that does not exist."),
    "unused-memory": _Code("warning", "No agent reads or writes a memory."),
    "never-read": _Code("warning", "A memory is written, but no agent reads it."),
    "not-shared": _Code("warning", "One agent reads what another writes, and `shared` is unset."),
    "vendor-behind": _Code("warning", "A copy's source in the same repository has changed.", False),
    "large-prompt": _Code("warning", "Instructions and seeds pass 200,000 characters in a prompt."),
    "possible-password": _Code(
        "warning", "A value that is assigned to a password or a secret looks like a real one."
    ),
    "personal-data": _Code(
        "warning",
        "An example holds an e-mail address or a card number. It is an error in any seed that "
        "holds what its memory refuses.",
    ),
}


class FilePosition(NamedTuple):
    line: int = 1
    column: int = 1

    @classmethod
    def of(cls, text: str, offset: int) -> "FilePosition":
        return cls(text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


TOP = FilePosition()


@dataclass(frozen=True, order=True)
class Finding:
    """A problem at `line` and `column` (both from 1) of `path`. It never holds a credential."""

    path: str
    line: int
    column: int
    code: str
    severity: Severity
    message: str
    help: str

    @classmethod
    def at(cls, path: str, where: FilePosition, code: str, message: str, help: str) -> "Finding":
        message, help = one_line(redact(message)), one_line(redact(help))
        return cls(path, *where, code, CODES[code].severity, message, help)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return f"{one_line(self.path)}:{self.line}:{self.column}: {self.code}: {self.message}"


class DefinitionError(SpacekitError):
    """Memory or agent files have errors. `findings` lists them."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        *earlier, last = self.findings
        lines = [f"{finding} {finding.help}" for finding in earlier]
        super().__init__("\n".join([*lines, str(last)]), last.help)
        self.args = (self.findings,)


class FileError(Exception):
    """A problem after which nothing more can be learned from a file. It becomes a finding."""

    def __init__(self, code: str, message: str, help: str, where: FilePosition = TOP) -> None:
        self.code, self.message, self.help, self.where = code, message, help, where

    def finding(self, path: str) -> Finding:
        return Finding.at(path, self.where, self.code, self.message, self.help)


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


class Report:
    """Collects the findings of one file, less those that its author has silenced."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.ignore: frozenset[str] = frozenset()
        self.fatal = 0
        """How many errors have been added that cannot be silenced."""
        self._findings: set[Finding] = set()

    def add(self, where: FilePosition, code: str, message: str, help: str) -> None:
        if CODES[code].severity == "error" and not CODES[code].ignorable:
            self.fatal += 1
        self._findings.add(Finding.at(self.path, where, code, message, help))

    def add_error(self, error: FileError) -> None:
        self.add(error.where, error.code, error.message, error.help)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(sorted(found for found in self._findings if found.code not in self.ignore))
