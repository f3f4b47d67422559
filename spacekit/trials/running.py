"""Run the cases of a Space, or of every Space below a folder."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from spacekit.authoring.case_results import CaseReport
from spacekit.authoring.spaces_below import each_space
from spacekit.definitions.cases import CASES, agents_with_cases, misnamed_cases, read_cases
from spacekit.definitions.catalog import Catalog, given_name
from spacekit.definitions.names import AGENT
from spacekit.errors import NotFoundError
from spacekit.runtime.instance import Models
from spacekit.text import did_you_mean
from spacekit.trials.checks import run_case
from spacekit.trials.trial import Sandbox


def run_cases(
    catalog: Catalog,
    agents: Iterable[str] | None = None,
    keyword: str | None = None,
    models: Models | None = None,
) -> CaseReport:
    """The cases of `agents`, or of all, whose names have `keyword` in any letter case."""
    paths = catalog.source.paths() if agents is None else []
    files = [read_cases(catalog.source, name) for name in agents or agents_with_cases(paths)]
    findings = (*misnamed_cases(paths), *(one for file in files for one in file.findings))
    part = (keyword or "").casefold()
    cases = [case for file in files for case in file.cases if part in case.name.casefold()]
    with closing(Sandbox(catalog, models or Models())) as sandbox:
        results = tuple(run_case(sandbox, case) for case in cases)
    return CaseReport(results, findings, sum(file.unreadable for file in files))


def agent_meant(written: str) -> str:
    """An agent may be named by its cases' file too."""
    return given_name(CASES if str(written).endswith(CASES.suffix) else AGENT, written)


def run_cases_below(
    path: Path | None,
    agent: str | None = None,
    keyword: str | None = None,
    *,
    staged: bool = False,
    ref: str | None = None,
    from_top: bool = False,
) -> CaseReport:
    """For the Spaces that `each_space` gives. An `agent` must be in one of them."""
    wanted = None if agent is None else agent_meant(agent)
    reports, known = list[CaseReport](), list[str]()
    for _, source, prefix in each_space(path, staged=staged, ref=ref, from_top=from_top):
        catalog = Catalog(source)
        known += catalog.names(AGENT) if wanted else ()
        report = run_cases(catalog, wanted and [wanted], keyword)
        cases = tuple(replace(case, path=prefix + case.path) for case in report.cases)
        findings = tuple(replace(one, path=prefix + one.path) for one in report.findings)
        reports.append(replace(report, cases=cases, findings=findings))
    if wanted and wanted not in known:
        help = did_you_mean(wanted, known, "`spacekit list` shows the agents.")
        raise NotFoundError(f"There is no agent '{wanted}'.", help)
    return CaseReport.joined(reports)
