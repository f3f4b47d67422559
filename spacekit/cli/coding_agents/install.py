"""`install`, `uninstall` and `sync`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spacekit import Space
from spacekit.cli import options as opt
from spacekit.cli.output import indented, note, print_json, say
from spacekit.core.text import count, one_line
from spacekit.definitions.clients import CLIENTS

if TYPE_CHECKING:
    from spacekit.authoring.clients.writing import Synced

_WOULD = {"created": "would create", "changed": "would change", "deleted": "would delete"}

ClientsArgument = Annotated[
    list[str], typer.Argument(metavar="CLIENT...", help=f"Any of {', '.join(CLIENTS)}.")
]
DropEditsOption = Annotated[
    bool, typer.Option("--force", help="Drop hand edits of generated text, and show each.")
]


def install(
    clients: ClientsArgument,
    agent: Annotated[
        str | None,
        typer.Option("--agent", metavar="AGENT", help="Needed if the Space has several."),
    ] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Also write the instructions and seeds as rule files.")
    ] = False,
    context: opt.ContextOption = None,
    review: opt.ReviewOption = False,
    command: Annotated[
        str, typer.Option(metavar="TEXT", help="How a client starts spacekit: 'uv run spacekit'.")
    ] = "spacekit",
    dry_run: opt.DryRunOption = False,
    force: DropEditsOption = False,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Give coding agents an agent's memory and tools, in settings that can be committed.

    Example: spacekit install claude codex --agent coder
    """
    with _open(space) as opened:
        done = opened.clients.install(
            clients,
            agent,
            context=opt.pairs(context),
            review=review,
            command=command,
            dry_run=dry_run,
            force=force,
            sync=sync,
        )
    _report(done, as_json, is_written=not dry_run)


def uninstall(
    clients: ClientsArgument,
    dry_run: opt.DryRunOption = False,
    force: DropEditsOption = False,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Take spacekit out of coding agents' files, and put back what was there. Entries stay.

    Example: spacekit uninstall codex
    """
    with _open(space) as opened:
        done = opened.clients.uninstall(clients, dry_run=dry_run, force=force)
    _report(done, as_json, is_written=not dry_run)


def sync(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="With --force: drop only the edits in these."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit with 1 if a file is stale.")
    ] = False,
    force: DropEditsOption = False,
    space: opt.SpaceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Write the instructions and seeds into the files of the clients in spacekit.toml.

    Example: spacekit sync --check
    """
    if files and not force:
        raise typer.BadParameter("files are named only for --force.", param_hint="FILE")
    given = [file.absolute() if file.exists() else file for file in files or ()]
    with _open(space) as opened:
        done = opened.clients.sync(check=check, force=given or force)
    _report(done, as_json, is_written=not check)
    edited = [file for file in done.files if file.outcome == "edited"]
    if stale := done.files if check else edited:
        advice = "`spacekit sync` says what to do." if edited else "Run `spacekit sync`."
        note(f"{count(len(stale), 'file is', 'files are')} stale. {advice}")
        raise typer.Exit(1)


def _open(space: Path | None) -> Space:
    from spacekit.authoring.validate.finding_spaces import space_for_clients

    return opt.open_files(space or space_for_clients())


def _report(done: "Synced", as_json: bool, is_written: bool) -> None:
    if as_json:
        print_json(done.as_dict())
        return
    if not (done.files or done.store_moved_to):
        say("Nothing to change.")
    print_synced(done, is_written)
    if done.store_moved_to:
        say(f"{'moved' if is_written else 'would move'} the store to {done.store_moved_to}")
    if done.steps:
        say(
            f"\n{'Commit these files. Then each' if is_written else 'Each'} user must do this once:"
        )
    for step in done.steps:
        say(f"- {step}")


def print_synced(done: "Synced", is_written: bool = True, indent: str = "") -> None:
    for file in done.files:
        verb = file.outcome if is_written else _WOULD.get(file.outcome)
        verb = "edited by hand:" if file.outcome == "edited" else verb
        say(f"{indent}{verb} {one_line(file.path)}")
        if file.diff:
            say((indented(file.diff.rstrip("\n")), "dim"))
    for warning in done.warnings:
        note(f"warning: {warning}")
