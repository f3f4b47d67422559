"""`vendor`: copies of the seeds of other Spaces."""

import os
from pathlib import Path
from typing import Annotated

import typer

from spacekit.authoring.validate.finding_spaces import each_space
from spacekit.authoring.vendoring.vendor import Vendor, Vendored, update_spaces
from spacekit.cli import options as opt
from spacekit.cli.output import note, print_json, say, table
from spacekit.core.text import count, one_line

app = typer.Typer(
    no_args_is_help=True,
    help="Copy the memories of another Space, and pin them.\n\nExample: spacekit vendor list",
)

NameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="The copy's name, which is its folder in memory/.")
]
DiscardEditsOption = Annotated[
    bool, typer.Option("--force", help="Discard what was edited in a copy.")
]

_NONE = "No memories are copied from another Space. `spacekit vendor add` does that."
_STYLES = {"+": "green", "-": "red"}


@app.command()
def add(
    name: NameArgument,
    source: Annotated[str, typer.Argument(metavar="FROM", help="A Space's folder, or a git URL.")],
    ref: Annotated[
        str | None,
        typer.Option("--ref", metavar="REF", help="The branch, tag or commit to follow."),
    ] = None,
    path: Annotated[
        str | None, typer.Option("--path", metavar="PATH", help="The Space's folder within FROM.")
    ] = None,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Copy another Space's memories to memory/NAME/, and pin them in spacekit.toml.

    Example: spacekit vendor add company ../policies
    """
    with opt.open_files(space) as opened:
        added = opened.vendor.add(name, source, ref=ref, path=path)
    _print_copy(added, as_json)


@app.command()
def update(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Only this copy. By default every one.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit 1 if a copy needs an update.")
    ] = False,
    force: DiscardEditsOption = False,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Bring copies up to their sources, all or none. At a repository's root, in every Space.

    Example: spacekit vendor update company --check
    """
    copies = update_spaces(
        [one.source for one in each_space(space)], name, check=check, force=force
    )
    if as_json:
        print_json({"copies": [copy.as_dict() for copy in copies]})
    elif not copies:
        note(_NONE)
    else:
        for copy in copies:
            _show(copy, lines=True)
    if stale := sum(copy.needs_update for copy in copies):
        note(f"{count(stale, 'copy needs', 'copies need')} `spacekit vendor update`.")
        raise typer.Exit(1)


@app.command("list")
def list_(space: opt.SpaceOption = None, as_json: opt.JsonOption = False) -> None:
    """List the copies and their pins, with no network. At a repository's root, of every Space.

    Example: spacekit vendor list
    """
    copies = [copy for one in each_space(space) for copy in Vendor(one.source).list()]
    if as_json:
        print_json({"copies": [copy.as_dict() for copy in copies]})
    elif not copies:
        note(_NONE)
    else:
        rows = ((_folder(one), one.status, str(len(one.memories)), _origin(one)) for one in copies)
        table(("COPY", "STATUS", "MEMORIES", "FROM"), rows)


@app.command()
def remove(
    name: NameArgument,
    force: DiscardEditsOption = False,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Delete a copy that no agent needs, and its pin. Stored entries stay.

    Example: spacekit vendor remove company
    """
    with opt.open_files(space) as opened:
        removed = opened.vendor.remove(name, force=force)
    _print_copy(removed, as_json)


def _print_copy(copy: Vendored, as_json: bool) -> None:
    if as_json:
        print_json(copy.as_dict())
    else:
        _show(copy, lines=False)


def _show(copy: Vendored, *, lines: bool) -> None:
    status = (copy.status, "yellow" if copy.needs_update else "green")
    say(f"{one_line(_folder(copy))}: ", status, f", from {_origin(copy)}")
    for change in copy.changes:
        say((f"  {change.outcome} {one_line(change.path)}", "bold" if lines else ""))
        for line in change.lines if lines else ():
            say((f"    {one_line(line)}", _STYLES.get(line[:1], "")))
    for text in copy.notes:
        note(f"note: {text}")


def _folder(copy: Vendored) -> str:
    here = Path(os.path.realpath(Path.cwd()))
    space = copy.space.relative_to(here) if copy.space.is_relative_to(here) else copy.space
    return (space / "memory" / copy.name).as_posix()


def _origin(copy: Vendored) -> str:
    details = ", ".join(filter(None, (copy.path, copy.ref, copy.commit and copy.commit[:10])))
    return f"{copy.source} ({details})" if details else copy.source
