"""`test`: run the cases."""

from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from spacekit.authoring.case_results import CaseResult
from spacekit.cli import options as opt
from spacekit.cli.findings import check_options, print_findings
from spacekit.cli.output import note, print_exact, print_json, say
from spacekit.definitions.findings import errors
from spacekit.text import count, one_line

Format = Literal["text", "json", "github", "junit"]


def test(
    agent: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help="By default every agent.")
    ] = None,
    keyword: Annotated[
        str | None, typer.Option("-k", metavar="TEXT", help="Only cases with this in their name.")
    ] = None,
    format: Annotated[Format, typer.Option(help="How to print the results.")] = "text",
    staged: Annotated[bool, typer.Option("--staged", help="Test the git index.")] = False,
    ref: Annotated[str | None, typer.Option("--ref", metavar="REF", help="Test a commit.")] = None,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Run the cases in agents/*.tests.yaml. At a repository's root, those of every Space below.

    Example: spacekit test support -k refund
    """
    from spacekit.authoring import case_formats
    from spacekit.trials.running import run_cases_below

    check_options(staged, ref, as_json, format)
    from_top = format in ("github", "junit")
    report = run_cases_below(space, agent, keyword, staged=staged, ref=ref, from_top=from_top)
    if as_json or format == "json":
        print_json(report.as_dict())
    elif format == "junit":
        print_exact(case_formats.junit(report))
    elif format == "github":
        for line in case_formats.github_annotations(report):
            print(line)
    else:
        print_findings(report.findings, {})
        print_failures(report.cases)
    wrong, asked_for_some = len(errors(report.findings)), agent is not None or bool(keyword)
    if report.cases or wrong:
        note(
            tally(report.cases) + (f", and {count(wrong, 'error')} in the files." if wrong else ".")
        )
    elif keyword:
        note(f"No cases have '{one_line(keyword)}' in their name.")
    else:
        note(f"No cases were found. Write some in agents/{one_line(agent or 'NAME')}.tests.yaml.")
    if not report.passed or (asked_for_some and not report.cases):
        raise typer.Exit(1)


def print_failures(cases: Sequence[CaseResult]) -> None:
    for case in cases:
        for failure in case.failures:
            place = f"{one_line(case.path)}:{failure.line}: "
            say((place, "bold"), ("failed", "bold red"), f" {one_line(case.name)}")
            for line in failure.describe():
                say(f"  {line}")


def tally(cases: Sequence[CaseResult]) -> str:
    failed = sum(not case.passed for case in cases)
    return (
        f"{failed:,} of {count(len(cases), 'case')} failed"
        if failed
        else f"{count(len(cases), 'case')} passed"
    )
