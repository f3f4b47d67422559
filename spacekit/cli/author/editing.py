"""Commands that make and change memory and agent files, and the `example` group."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spacekit import SpacekitError
from spacekit.cli import options as opt
from spacekit.cli.options import read_text
from spacekit.cli.output import note, print_json, say, table
from spacekit.definitions.agent import Load, Mode
from spacekit.definitions.globs import split_globs
from spacekit.definitions.memory import Kind
from spacekit.store.drivers.default_store import default_path

if TYPE_CHECKING:
    from spacekit.authoring.edit.changes import Edit
    from spacekit.authoring.edit.editor import Editor

app = typer.Typer(no_args_is_help=True, help="Keep the items of a `kind: examples` memory.")

KeyArgument = Annotated[str, typer.Argument(metavar="KEY", help="The example's heading.")]


@contextmanager
def _open_editor(location: opt.Location, actor: str | None) -> Iterator["Editor"]:
    """Edits are traced if there is a store. A store that cannot be opened only gives a warning."""
    try:
        opened = location.open_space()
    except SpacekitError as error:
        opened = opt.open_files(location.space)  # Raises if the fault is the Space's.
        note(f"warning: Edits are not traced. {error}")
    with opened:
        yield opened.edit_as(actor, needs_store=False)


def _print_edit(edit: "Edit", as_json: bool) -> None:
    if as_json:
        print_json(edit.as_dict())
        return
    say(f"{edit.outcome} {edit.path}")
    for text in edit.notes:
        note(f"note: {text}")


def init(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="By default the current folder.")
    ] = None,
    space: Annotated[
        Path | None,
        typer.Option("--space", envvar="SPACEKIT_SPACE", metavar="PATH", help="The same as PATH."),
    ] = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Make a small working Space. Nothing is overwritten.

    Example: spacekit init my-space
    """
    from spacekit.authoring.clients.project import clients_with, rule_files_in
    from spacekit.authoring.edit.scaffold import FIRST_AGENT, HOOK_CONFIG, init_space
    from spacekit.definitions.sources.folder import FolderSource
    from spacekit.definitions.space_file import read_space_file

    folder = (path or space or Path()).expanduser()
    rules = rule_files_in(root := folder.resolve())
    files = init_space(folder, for_coding=bool(rules))
    store = str(default_path(root))
    where = [] if folder == Path() else ["--space", str(folder)]
    if as_json:
        made = {"space": str(root), "files": files, "store": store, "hook": HOOK_CONFIG}
        print_json(made | {"rule_files": rules})
        return
    for file in files:
        say(f"created {folder / file}")
    if name := read_space_file(FolderSource(root)).name:
        say(f"\nIts name is '{name}'. Spaces that share a store need different names.")
    say(f"\nRuntime memory will live in {store}, where git does not track it.")
    say("\nTo check each commit, put this in .pre-commit-config.yaml and run `pre-commit install`:")
    say("\n" + HOOK_CONFIG)
    step = ["install", *clients_with(rules)] if rules else ["prompt", FIRST_AGENT]
    if rules:
        say("This project has rule files for coding agents. They stay as they are.")
    say(f"Next: {shlex.join(['spacekit', *step, *where])}")


def new(
    location: opt.Location,
    what: Annotated[Literal["memory", "agent"], typer.Argument(metavar="memory|agent")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as billing/refunds.")],
    description: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")] = None,
    text: Annotated[str, typer.Option(help="The seed or the instructions.")] = "",
    scope: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="A memory's context key. Repeatable.")
    ] = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Let agents see each other's entries.")
    ] = False,
    retention_days: Annotated[
        int | None, typer.Option(metavar="N", help="How long a memory's entries live.")
    ] = None,
    kind: Annotated[Kind | None, typer.Option(help="What a memory holds.")] = None,
    as_json: opt.JsonOption = False,
    actor: opt.ActorOption = None,
) -> None:
    """Start a memory or an agent file.

    Example: spacekit new memory customer-notes --scope contract_id
    """
    if what == "agent" and (scope or shared or kind or retention_days is not None):
        raise typer.BadParameter("--scope, --shared, --retention-days and --kind are for a memory.")
    with _open_editor(location, actor) as edit:
        if what == "agent":
            made = edit.new_agent(name, description=description, instructions=text)
        else:
            made = edit.new_memory(
                name,
                description=description,
                scope=scope or None,
                shared=shared,
                retention_days=retention_days,
                kind=kind,
                seed=text,
            )
    _print_edit(made, as_json)


def add(
    location: opt.Location,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Markdown files or folders.")
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Another name for the one PATH.")
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            "--attach", metavar="AGENT", help="Let it read them, for the paths in their headers."
        ),
    ] = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Add the rest, and name each file with an error.")
    ] = False,
    as_json: opt.JsonOption = False,
    actor: opt.ActorOption = None,
) -> None:
    """Copy existing Markdown into the Space, with its body unchanged.

    Example: spacekit add AGENTS.md docs/notes
    """
    if name and len(paths) > 1:
        raise typer.BadParameter("--name takes a single PATH.", param_hint="--name")
    with _open_editor(location, actor) as edit:
        added = edit.add(paths, name, skip_invalid=skip_invalid, attach=agent)
    if as_json:
        print_json({"files": [one.as_dict() for one in added]})
        return
    for one in added:
        _print_edit(one, as_json=False)


def attach(
    location: opt.Location,
    agent: opt.AgentArgument,
    memory: opt.MemoryArgument,
    write: Annotated[bool, typer.Option("--write", help="Make it the write target.")] = False,
    read: Annotated[bool, typer.Option("--read", help="With --write: read it too.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="With --write: displace another write target.")
    ] = False,
    load: Annotated[Load | None, typer.Option(help="How it reaches the prompt.")] = None,
    budget: Annotated[
        int | None, typer.Option(metavar="N", help="Characters of entries in the prompt.")
    ] = None,
    optional: Annotated[
        bool | None, typer.Option("--optional/--required", help="Whether runs go on without it.")
    ] = None,
    mode: Annotated[Mode | None, typer.Option(help="How matches are found.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="The most matches.")] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="SCORE", help="The least score, from 0 to 1.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", "--fields", metavar="INPUT=WEIGHT", help="An input's weight. Repeatable."
        ),
    ] = None,
    rerank: Annotated[
        bool | None,
        typer.Option("--rerank/--no-rerank", help="Whether a model reorders the best matches."),
    ] = None,
    paths: Annotated[
        list[str] | None,
        typer.Option(
            "--paths", "--path", metavar="GLOB", help="Load it only for these. Repeatable."
        ),
    ] = None,
    paths_from_header: Annotated[
        bool,
        typer.Option("--paths-from-header", help="Take those from its applyTo, globs or paths."),
    ] = False,
    reset: Annotated[
        bool, typer.Option("--reset", help="Restore the read options that are not given.")
    ] = False,
    as_json: opt.JsonOption = False,
    actor: opt.ActorOption = None,
) -> None:
    """Add a memory to an agent's read set, change its read options, or write to it.

    Example: spacekit attach support customer-notes --read --write
    """
    if replace and not write:
        raise typer.BadParameter("--replace needs --write.", param_hint="--replace")
    if paths and paths_from_header:
        raise typer.BadParameter("it cannot go with --paths.", param_hint="--paths-from-header")
    given = {
        "load": load,
        "budget": budget,
        "optional": optional,
        "mode": mode,
        "limit": limit,
        "threshold": threshold,
        "fields": _weights(fields) or None,
        "rerank": rerank,
        "paths": [glob for written in paths or () for glob in split_globs(written)] or None,
    }
    options = {key: value for key, value in given.items() if value is not None}
    with _open_editor(location, actor) as edit:
        done = edit.attach(
            agent,
            memory,
            read=read or None,
            write=write,
            replace=replace,
            options=options,
            reset=reset,
            paths_from_header=paths_from_header,
        )
    _print_edit(done, as_json)


def _weights(fields: list[str] | None) -> dict[str, float]:
    try:
        weights = {key: float(value) for key, value in opt.pairs(fields, "--field").items()}
    except ValueError:
        raise typer.BadParameter("each weight must be a number.", param_hint="--field") from None
    return {key: int(value) if value.is_integer() else value for key, value in weights.items()}


def detach(
    location: opt.Location,
    agent: opt.AgentArgument,
    memory: opt.MemoryArgument,
    read: Annotated[bool, typer.Option("--read", help="Only stop reading it.")] = False,
    write: Annotated[bool, typer.Option("--write", help="Only stop writing to it.")] = False,
    as_json: opt.JsonOption = False,
    actor: opt.ActorOption = None,
) -> None:
    """Take a memory out of an agent's read and write sets. Its file and entries stay.

    Example: spacekit detach support house-style
    """
    with _open_editor(location, actor) as edit:
        done = edit.detach(agent, memory, read=read or not write, write=write or not read)
    _print_edit(done, as_json)


@app.command("add")
def add_example(
    location: opt.Location,
    memory: opt.MemoryArgument,
    key: KeyArgument,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="The example. By default standard input.")
    ] = None,
    type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="episodic or escalation.")
    ] = None,
    feedback_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The feedback behind an episodic example.")
    ] = None,
    description: Annotated[str | None, typer.Option(metavar="TEXT", help="What it shows.")] = None,
    metadata: Annotated[str | None, typer.Option(metavar="JSON", help="A JSON object.")] = None,
    as_json: opt.JsonOption = False,
    actor: opt.ActorOption = None,
) -> None:
    """Add an example, or update the one with this key. An empty value clears a setting.

    Example: spacekit example add solved-tickets late-parcel "Offer a refund." --type escalation
    """
    if text is None and sys.stdin.isatty():
        raise typer.BadParameter("give the example as an argument or on stdin.", param_hint="TEXT")
    with _open_editor(location, actor) as edit:
        done = edit.add_example(
            memory,
            key,
            read_text("-") if text in (None, "-") else str(text),
            type=type,
            feedback_id=feedback_id,
            description=description,
            metadata=metadata,
        )
    _print_edit(done, as_json)


@app.command("list")
def list_(
    memory: opt.MemoryArgument, space: opt.SpaceOption = None, as_json: opt.JsonOption = False
) -> None:
    """List a memory's examples.

    Example: spacekit example list solved-tickets
    """
    with opt.open_files(space) as opened:
        items = opened.edit.examples(memory)
    if as_json:
        print_json({"examples": [item._asdict() for item in items]})
        return
    table(
        ["KEY", "TYPE", "FEEDBACK", "DESCRIPTION"],
        (
            [one.key, one.type or "-", one.feedback_id or "-", one.description or "-"]
            for one in items
        ),
    )


@app.command()
def remove(
    location: opt.Location,
    memory: opt.MemoryArgument,
    key: KeyArgument,
    as_json: opt.JsonOption = False,
    actor: opt.ActorOption = None,
) -> None:
    """Remove an example.

    Example: spacekit example remove solved-tickets late-parcel
    """
    with _open_editor(location, actor) as edit:
        done = edit.remove_example(memory, key)
    _print_edit(done, as_json)
