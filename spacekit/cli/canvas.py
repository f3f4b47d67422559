"""`list`: who reads and who writes what."""

from typing import Annotated

import typer

from spacekit.authoring.mermaid import mermaid
from spacekit.authoring.validation import check_bindings
from spacekit.cli import options as opt
from spacekit.cli.output import note, print_exact, print_json, say, table
from spacekit.credentials import redact, redact_json
from spacekit.definitions.findings import errors


def list_(
    as_mermaid: Annotated[
        bool, typer.Option("--mermaid", help="Print a Mermaid flowchart, for a README.")
    ] = False,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """List the agents and memories, with who reads and who writes what.

    Example: spacekit list --space sample_space
    """
    if as_json and as_mermaid:
        raise typer.BadParameter("--mermaid cannot go with --json.", param_hint="--mermaid")
    with opt.open_space(space, ":memory:") as opened:
        canvas = opened.canvas()
    if as_json:
        print_json(redact_json(canvas.as_dict()))
    elif as_mermaid:
        print_exact(mermaid(canvas))
    else:
        table(
            ["AGENT", "READS", "WRITES"],
            (
                [name, _joined([read.name for read in agent.reads]), redact(agent.write or "-")]
                for name, agent in canvas.agents.items()
            ),
        )
        say()
        table(
            ["MEMORY", "SCOPE", "READ BY", "WRITTEN BY"],
            (
                [
                    name,
                    _joined([*(memory.scope or ()), *(["(shared)"] if memory.shared else [])]),
                    _joined(canvas.readers(name)),
                    _joined(canvas.writers(name)),
                ]
                for name, memory in canvas.memories.items()
            ),
        )
    findings = sorted(check_bindings(canvas))
    for finding in findings:
        note(f"{finding.severity}: {finding} {finding.help}")
    if errors(findings):
        raise typer.Exit(1)


def _joined(names: list[str]) -> str:
    return redact(", ".join(names)) or "-"
