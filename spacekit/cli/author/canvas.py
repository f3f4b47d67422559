"""`list`: who reads and who writes what, as tables or as a Mermaid flowchart."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from spacekit.authoring.validate.checks import check_bindings
from spacekit.authoring.validate.finding_spaces import each_space, name_below, place_meant
from spacekit.cli import options as opt
from spacekit.cli.output import note, print_exact, print_json_of_spaces, say, table
from spacekit.core.credentials import redact, redact_json
from spacekit.core.text import one_line
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import Finding, errors


def _mermaid(canvas: Canvas) -> str:
    """Arrows follow the text: from a memory to its readers, and from a writer to its memory."""
    bound = (name for agent in canvas.agents.values() for name in agent.memories)
    ids = {name: f"m{n}" for n, name in enumerate(dict.fromkeys([*canvas.memories, *bound]))}
    lines = [f'a{n}["{_label(name)}"]' for n, name in enumerate(canvas.agents)]
    for name, node in ids.items():
        missing = "" if name in canvas.memory_files else " (missing)"
        lines.append(f'{node}[("{_label(name)}{missing}")]')
    for n, agent in enumerate(canvas.agents.values()):
        for read in agent.reads:
            arrow = "-.->" if read.optional else "-->"
            label = "read" if read.load == "auto" else f"read, {read.load}"
            label += ", for some paths" if read.paths else ""
            lines.append(f"{ids[read.name]} {arrow}|{label}| a{n}")
        if agent.write:
            lines.append(f"a{n} ==>|write| {ids[agent.write]}")
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def _label(name: str) -> str:
    """Entity codes keep a name from being read as Mermaid, Markdown or HTML."""
    return re.sub(r"[^\w /.-]|(?<![^\W_])_", lambda found: f"#{ord(found[0])};", redact(name))


def list_(
    as_mermaid: Annotated[
        bool, typer.Option("--mermaid", help="Print a Mermaid flowchart, for a README.")
    ] = False,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """List the agents and memories, with who reads and who writes what.

    At a repository's root, it lists every Space below.

    Example: spacekit list --space sample_space
    """
    if as_json and as_mermaid:
        raise typer.BadParameter("--mermaid cannot go with --json.", param_hint="--mermaid")
    canvases = dict(_canvases(space))
    if as_mermaid and "" in canvases:  # A README takes one chart.
        canvases = {"": canvases[""]}
    if as_json:
        print_json_of_spaces({at: redact_json(one.as_dict()) for at, one in canvases.items()})
    findings: list[Finding] = []
    for number, (path, canvas) in enumerate(canvases.items()):
        if path and not as_json:
            print("\n" * bool(number), end="")
            say((f"{'%% ' * as_mermaid}{one_line(path)}/", "bold cyan"))
        if as_mermaid:
            print_exact(_mermaid(canvas))
        elif not as_json:
            _print_tables(canvas)
        prefix = path and f"{path}/"
        findings += (replace(one, path=prefix + one.path) for one in sorted(check_bindings(canvas)))
    for finding in findings:
        note(f"{finding.severity}: {finding} {finding.help}")
    if errors(findings):
        raise typer.Exit(1)


def _canvases(space: Path | None) -> Iterator[tuple[str, Canvas]]:
    """Each with the path of its Space, from the folder that is meant."""
    path, is_one = place_meant(space := space and space.expanduser())
    for folder, source, _ in each_space(space):
        name = "" if is_one else name_below(path or Path.cwd(), folder)
        yield name, Canvas.load(Catalog(source))


def _print_tables(canvas: Canvas) -> None:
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


def _joined(names: list[str]) -> str:
    return redact(", ".join(names)) or "-"
