"""`notebook`: sets of entries that are made for one task, and expire."""

from functools import partial
from typing import Annotated

import typer

from spacekit import Notebook
from spacekit.cli import options as opt
from spacekit.cli.output import moment, note, pairs_as_text, print_json, say, table
from spacekit.core.text import count

app = typer.Typer(help="Create, list and delete notebooks.", no_args_is_help=True)


@app.command()
def create(
    location: opt.Location,
    agent: opt.AgentArgument,
    label: Annotated[str | None, typer.Option(metavar="L", help="What it is for.")] = None,
    retention_days: Annotated[int, typer.Option(metavar="N", help="From 1 to 365.")] = 30,
    key: Annotated[
        str | None,
        typer.Option(metavar="K", help="Return the live notebook with this key, if any."),
    ] = None,
    context: opt.ContextOption = None,
    session: opt.SessionOption = None,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Make a notebook on an agent's write set, and print its id.

    Example: spacekit notebook create support --label "Office move" --context contract_id=88
    """
    with location.open_space() as opened:
        notebook = opened.notebooks.create(
            agent,
            opt.pairs(context),
            label=label,
            retention_days=retention_days,
            key=key,
            session=session,
            actor=actor,
        )
    if as_json:
        print_json(notebook.as_dict())
    else:
        say(notebook.id)
        note(f"It expires at {moment(notebook.expires)}. Pass --notebook {notebook.id} to use it.")


@app.command("list")
def list_(
    location: opt.Location,
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """List the live notebooks, newest first.

    Example: spacekit notebook list --agent support
    """
    with location.open_store() as opened:
        notebooks = opened.notebooks.list(agent, opt.pairs(context))
    if as_json:
        print_json({"notebooks": [notebook.as_dict() for notebook in notebooks]})
        return
    table(
        ["ID", "AGENT", "SCOPE", "ENTRIES", "EXPIRES", "LABEL"],
        (
            [
                n.id,
                n.agent,
                pairs_as_text(n.scope),
                str(n.entries),
                moment(n.expires),
                n.label or "",
            ]
            for n in notebooks
        ),
    )


@app.command()
def delete(
    location: opt.Location,
    id: Annotated[str, typer.Argument(metavar="ID", help="The notebook's id.")],
    yes: opt.YesOption = False,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Delete a notebook and its entries for good.

    Example: spacekit notebook delete 7m2kq0c9x4ta
    """
    with location.open_store() as opened:
        step = partial(opened.notebooks.delete, id, actor=actor)
        opt.confirm(lambda: f"This will delete {_described(step(dry_run=True))}.", yes)
        notebook = step()
    print_json(notebook.as_dict()) if as_json else say(f"deleted {_described(notebook)}")


def _described(notebook: Notebook) -> str:
    label = f" '{notebook.label}'" if notebook.label else ""
    return (
        f"the notebook {notebook.id}{label} and its {count(notebook.entries, 'entry', 'entries')}"
    )
