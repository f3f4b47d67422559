"""`validate`, `test` and `watch`."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spacekit import Finding, Space, SpacekitError
from spacekit.authoring.case_results import CaseResult
from spacekit.authoring.validate.all_spaces import validate_spaces
from spacekit.cli import options as opt
from spacekit.cli.coding_agents.install import print_synced
from spacekit.cli.output import note, print_exact, print_json, say
from spacekit.core.text import count, listed, one_line, visible
from spacekit.definitions.findings import errors

if TYPE_CHECKING:
    from spacekit.authoring.clients.writing import Synced

_LONGEST_EXCERPT = 160
_MOST_UNUSED = 10
"""More unused memories than this are summed up, so that they bury no other finding."""

StagedOption = Annotated[bool, typer.Option("--staged", help="Take the files from the git index.")]
CasesFormat = Literal["text", "json", "github", "junit"]

FindingsFormat = Literal["text", "json", "github", "sarif"]


def _check_options(staged: bool, ref: str | None, as_json: bool, format: str) -> None:
    if staged and ref is not None:
        raise typer.BadParameter("--staged cannot go with --ref.", param_hint="--staged")
    if as_json and format not in ("text", "json"):
        raise typer.BadParameter(f"--json cannot go with --format {format}.", param_hint="--json")


def _print_findings(findings: Sequence[Finding], excerpts: Mapping[Finding, str]) -> None:
    unused = [finding for finding in findings if finding.code == "unused-memory"]
    if len(unused) > _MOST_UNUSED:
        findings = [finding for finding in findings if finding.code != "unused-memory"]
        paths = listed([one_line(finding.path) for finding in unused], 3)
        message = f" No agent uses {len(unused):,} memories: {paths}."
        say(("warning[unused-memory]", "bold yellow"), message)
        help = "Bind each with `spacekit attach AGENT MEMORY`, or delete it. --json lists them all."
        say(("  help: ", "cyan"), help)
    for finding in findings:
        colour = "bold red" if finding.severity == "error" else "bold yellow"
        say(
            (f"{one_line(finding.path)}:{finding.line}:{finding.column}: ", "bold"),
            (f"{finding.severity}[{finding.code}]", colour),
            f" {finding.message}",
        )
        line = excerpts.get(finding, "").replace("\t", " ")
        if line.strip() and len(line) <= _LONGEST_EXCERPT:
            say((f"{finding.line:>6} | ", "dim"), line)
            say(("       | ", "dim"), " " * len(visible(line[: finding.column - 1])), ("^", colour))
        say(("  help: ", "cyan"), finding.help)


def test(
    agent: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help="By default every agent.")
    ] = None,
    keyword: Annotated[
        str | None, typer.Option("-k", metavar="TEXT", help="Only cases with this in their name.")
    ] = None,
    format: Annotated[CasesFormat, typer.Option(help="How to print the results.")] = "text",
    staged: StagedOption = False,
    ref: opt.RefOption = None,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Run the cases in agents/*.tests.yaml. At a repository's root, those of every Space below.

    Example: spacekit test support -k refund
    """
    from spacekit.authoring.validate import formats
    from spacekit.cases.running import run_cases_below

    _check_options(staged, ref, as_json, format)
    from_top = format in ("github", "junit")
    report = run_cases_below(space, agent, keyword, staged=staged, ref=ref, from_top=from_top)
    if as_json or format == "json":
        print_json(report.as_dict())
    elif format == "junit":
        print_exact(formats.junit(report))
    elif format == "github":
        for line in formats.github_case_annotations(report):
            print(line)
    else:
        _print_findings(report.findings, {})
        _print_failures(report.cases)
    wrong, asked_for_some = len(errors(report.findings)), agent is not None or bool(keyword)
    if report.cases or wrong:
        note(
            _cases_summary(report.cases)
            + (f", and {count(wrong, 'error')} in the files." if wrong else ".")
        )
    elif keyword:
        note(f"No cases have '{one_line(keyword)}' in their name.")
    else:
        note(f"No cases were found. Write some in agents/{one_line(agent or 'NAME')}.tests.yaml.")
    if not report.passed or (asked_for_some and not report.cases):
        raise typer.Exit(1)


def _print_failures(cases: Sequence[CaseResult]) -> None:
    for case in cases:
        for failure in case.failures:
            place = f"{one_line(case.path)}:{failure.line}: "
            say((place, "bold"), ("failed", "bold red"), f" {one_line(case.name)}")
            for line in failure.describe():
                say(f"  {line}")


def _cases_summary(cases: Sequence[CaseResult]) -> str:
    failed = sum(not case.passed for case in cases)
    return (
        f"{failed:,} of {count(len(cases), 'case')} failed"
        if failed
        else f"{count(len(cases), 'case')} passed"
    )


def validate(
    format: Annotated[FindingsFormat, typer.Option(help="How to print the findings.")] = "text",
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    staged: StagedOption = False,
    ref: opt.RefOption = None,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Check a Space's files. At a repository's root, check every Space below.

    Example: spacekit validate --staged
    """
    _check_options(staged, ref, as_json, format)
    for_code_host = format in ("github", "sarif")
    result = validate_spaces(space, staged=staged, ref=ref, from_top=for_code_host)
    findings = result.findings
    if as_json or format == "json":
        print_json({"findings": [finding.as_dict() for finding in findings]})
    elif format == "text":
        _print_findings(findings, result.excerpts)
        checked = count(len(result.spaces), "staged Space" if staged else "Space")
        note(f"{_findings_summary(findings)} in {checked}.")
    else:
        from spacekit.authoring.validate import formats

        if format == "sarif":
            print_json(formats.sarif(findings))
        else:
            for finding in findings:
                print(formats.github_annotation(finding))
    if findings if strict else errors(findings):
        raise typer.Exit(1)


def watch(
    poll: Annotated[
        bool, typer.Option("--poll", help="Poll, for network folders and containers.")
    ] = False,
    test: Annotated[bool, typer.Option(help="Run the cases that a change affects.")] = True,
    sync: Annotated[
        bool, typer.Option("--sync", help="Also keep the coding agents' files in step.")
    ] = False,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Report each change: what changed, which agents that affects, the findings, and their cases.

    Example: spacekit watch --json
    """
    with (
        suppress(KeyboardInterrupt),
        opt.open_files(space) as opened,
        opened.watch(poll=poll, test=test) as watcher,
    ):
        for report in watcher:
            synced = _synced(opened) if sync else None
            if as_json:
                print_json(
                    report.as_dict() | ({"sync": synced and synced.as_dict()} if sync else {})
                )
                continue
            say((time.strftime("%H:%M:%S  "), "dim"), (_findings_summary(report.findings), "bold"))
            for change in report.changes:
                say(f"  {change.change} {one_line(change.path)}")
            if report.agents:
                say(f"  {'affects' if report.changes else 'agents:'} {', '.join(report.agents)}")
            _print_findings(report.findings, {})
            _print_failures(report.cases)
            if report.cases:
                say(f"  {_cases_summary(report.cases)}")
            if synced:
                print_synced(synced, indent="  ")


def _synced(space: Space) -> "Synced | None":
    """A failure ends no watch, since the next edit may mend it."""
    try:
        return space.clients.sync()
    except SpacekitError as error:
        note(f"error: Not synced. {error}")
        return None


def _findings_summary(findings: Sequence[Finding]) -> str:
    wrong = len(errors(findings))
    if not findings:
        return "No findings"
    return f"{count(wrong, 'error')} and {count(len(findings) - wrong, 'warning')}"
