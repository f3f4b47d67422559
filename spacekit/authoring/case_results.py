"""What `spacekit.cases` reports: the results of cases, and the effects of a change on them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from spacekit.core.text import one_line, shortened
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import Finding, errors

_LONGEST_EXCERPT = 100


@dataclass(frozen=True)
class Seen:
    """Something that a prompt showed or a search found."""

    id: str
    """As a hit's. For a whole seed or an entry, the memory's name and a word."""
    text: str
    score: float | None = None

    def __str__(self) -> str:
        score = "" if self.score is None else f"{self.score:.2f}  "
        text = shortened(" ".join(self.text[: 10 * _LONGEST_EXCERPT].split()), _LONGEST_EXCERPT)
        return one_line(f"{score}{self.id}  {text}".rstrip())


@dataclass(frozen=True)
class CaseFailure:
    line: int
    check: str
    """The key in the file, such as `finds`, or `error` if the case could not run."""
    expected: str | int | None
    message: str
    got: tuple[Seen, ...] = ()

    def describe(self) -> list[str]:
        """The message, and then a line for each thing that came instead."""
        return [one_line(self.message), *(f"  {seen}" for seen in self.got)]


@dataclass(frozen=True)
class CaseResult:
    agent: str
    name: str
    path: str
    line: int
    failures: tuple[CaseFailure, ...]

    @property
    def passed(self) -> bool:
        return not self.failures

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"passed": self.passed}


@dataclass(frozen=True)
class CaseReport:
    cases: tuple[CaseResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Mistakes in the cases' files. A case that has one is not run."""
    unreadable: int = 0
    """How many such cases there are."""

    @classmethod
    def joined(cls, reports: Sequence["CaseReport"]) -> "CaseReport":
        return cls(
            tuple(case for report in reports for case in report.cases),
            tuple(finding for report in reports for finding in report.findings),
            sum(report.unreadable for report in reports),
        )

    @property
    def failed(self) -> list[CaseResult]:
        return [case for case in self.cases if not case.passed]

    @property
    def passed(self) -> bool:
        return not (self.failed or errors(self.findings))

    def as_dict(self) -> dict[str, Any]:
        return {
            "cases": [case.as_dict() for case in self.cases],
            "findings": [finding.as_dict() for finding in self.findings],
        }


RunCases = Callable[[Catalog, Iterable[str] | None], CaseReport]
"""Runs the cases of these agents, or of all."""


@dataclass(frozen=True)
class MovedPassage:
    """A passage of a seed that only one of two versions gives."""

    change: Literal["gained", "lost"]
    through: Literal["prompt", "recall"]
    id: str
    """As a hit's, in the version that gives it."""
    headings: tuple[str, ...]
    text: str


@dataclass(frozen=True)
class CaseEffect:
    """A case, as the newer version has it, that gets other passages or has another outcome."""

    agent: str
    name: str
    passed_before: bool
    passes: bool
    passages: tuple[MovedPassage, ...]


@dataclass(frozen=True)
class RunsPassage(MovedPassage):
    runs: tuple[str, ...]
    """The ids of the runs that gain or lose it, newest first."""


@dataclass(frozen=True)
class RunsEffect:
    """It holds runs' ids and seeds' text, and nothing that a user said."""

    tried: int
    different: tuple[str, ...]
    """The runs that would get other passages."""
    not_tried: tuple[str, ...]
    """Those whose agent or memory is missing or broken in one of the versions."""
    passages: tuple[RunsPassage, ...]
    """Those of the most runs first."""
