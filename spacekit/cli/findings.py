"""What `validate`, `watch` and `test` share."""

from collections.abc import Mapping, Sequence

import typer

from spacekit import Finding
from spacekit.cli.output import say
from spacekit.text import one_line, visible

_LONGEST_EXCERPT = 160


def check_options(staged: bool, ref: str | None, as_json: bool, format: str) -> None:
    if staged and ref is not None:
        raise typer.BadParameter("--staged cannot go with --ref.", param_hint="--staged")
    if as_json and format not in ("text", "json"):
        raise typer.BadParameter(f"--json cannot go with --format {format}.", param_hint="--json")


def print_findings(findings: Sequence[Finding], excerpts: Mapping[Finding, str]) -> None:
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
