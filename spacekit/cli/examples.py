"""`example`: the items of a `kind: examples` memory."""

import sys
from typing import Annotated

import typer

from spacekit.cli import options as opt
from spacekit.cli.editing import editor, report
from spacekit.cli.output import print_json, table
from spacekit.cli.reading import read_text

app = typer.Typer(no_args_is_help=True, help="Keep the items of a `kind: examples` memory.")

KeyArgument = Annotated[str, typer.Argument(metavar="KEY", help="The example's heading.")]


@app.command()
def add(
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
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
    store: opt.StoreOption = None,
    instance: opt.InstanceOption = "default",
    actor: opt.ActorOption = None,
) -> None:
    """Add an example, or update the one with this key. An empty value clears a setting.

    Example: spacekit example add solved-tickets late-parcel "Offer a refund." --type escalation
    """
    if text is None and sys.stdin.isatty():
        raise typer.BadParameter("give the example as an argument or on stdin.", param_hint="TEXT")
    with editor(space, store, instance, actor) as edit:
        done = edit.add_example(
            memory,
            key,
            read_text("-") if text in (None, "-") else str(text),
            type=type,
            feedback_id=feedback_id,
            description=description,
            metadata=metadata,
        )
    report(done, as_json)


@app.command("list")
def list_(
    memory: opt.MemoryArgument, space: opt.SpaceOption = None, as_json: opt.JsonOption = False
) -> None:
    """List a memory's examples.

    Example: spacekit example list solved-tickets
    """
    with opt.open_space(space, ":memory:") as opened:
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
    memory: opt.MemoryArgument,
    key: KeyArgument,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
    store: opt.StoreOption = None,
    instance: opt.InstanceOption = "default",
    actor: opt.ActorOption = None,
) -> None:
    """Remove an example.

    Example: spacekit example remove solved-tickets late-parcel
    """
    with editor(space, store, instance, actor) as edit:
        done = edit.remove_example(memory, key)
    report(done, as_json)
