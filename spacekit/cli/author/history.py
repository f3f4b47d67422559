"""`diff` and `blame`: what changed, and who changed it."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from spacekit import Space
from spacekit.authoring.diff.blame import SeedLine
from spacekit.authoring.diff.compare import spaces_in_either
from spacekit.authoring.diff.rendering import as_markdown, as_text
from spacekit.authoring.validate.finding_spaces import name_below, place_meant
from spacekit.cli import options as opt
from spacekit.cli.inspect.show import print_entries
from spacekit.cli.output import note, print_exact, print_json, print_json_of_spaces, say
from spacekit.core.text import one_line
from spacekit.definitions.sources.folder import is_space
from spacekit.runtime.instance import OtherSpaceError, SearchModelChoice

DiffFormat = Literal["text", "json", "markdown"]


def diff(
    location: opt.Location,
    old: Annotated[
        str, typer.Argument(metavar="[REF]", help="The older commit, or a range: main...HEAD.")
    ] = "HEAD",
    new: Annotated[
        str | None,
        typer.Argument(metavar="[REF]", help="The newer commit. By default the work tree."),
    ] = None,
    form: Annotated[DiffFormat | None, typer.Option("--format", help="How to print it.")] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")
    ] = False,
    runs: Annotated[
        int | None,
        typer.Option(metavar="N", help="Also try the last N traced runs on both versions."),
    ] = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Say what a change means: for text, bindings, prompts, cases and deployed entries.

    At a repository's root, it covers every Space below.

    Example: spacekit diff main...HEAD --markdown
    """
    forms = {form, "json" if as_json else None, "markdown" if markdown else None} - {None}
    if len(forms) > 1:
        raise typer.BadParameter("choose one of --format, --json and --markdown.")
    space, store, instance = location
    store = ":memory:" if runs is None else store
    path, is_one = place_meant(space and space.expanduser())
    top = path or Path.cwd()
    folders = [top] if is_one else spaces_in_either(top, old, new)
    found = {}
    for folder in folders:
        name = name_below(top, folder)
        if not (is_one or is_space(folder)):  # Only a commit has it.
            from spacekit.cases.comparing import diff_with_effects  # Search is slow to import.

            found[name] = diff_with_effects(folder, old, new, None, SearchModelChoice())
            continue
        with Space.open(folder, store, instance) as opened:
            try:
                found[name] = opened.diff(old, new, runs=runs)
            except OtherSpaceError as error:
                if len(folders) == 1:
                    raise
                note(f"No runs were tried for {name or 'the top'}. {error.message}")
                found[name] = opened.diff(old, new)
    if "json" in forms:
        print_json_of_spaces({name: one.as_dict() for name, one in found.items()})
    else:
        print_exact(as_markdown(found) if "markdown" in forms else as_text(found))


def blame(
    location: opt.Location,
    name: opt.MemoryArgument,
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    limit: opt.LimitOption = 100,
    offset: opt.OffsetOption = 0,
    as_json: opt.JsonOption = False,
) -> None:
    """Show the commit behind each line of a seed, and the run behind each entry.

    Example: spacekit blame customer-notes
    """
    with location.open_space() as opened:
        memory, lines = opened.memory(name), opened.blame(name)
        found = opened.store.entries(
            memory=name, agent=agent, context=opt.pairs(context), limit=limit + 1, offset=offset
        )
    entries, more = found[:limit][::-1], len(found) > limit
    if as_json:
        print_json(
            {
                "memory": memory.name,
                "path": memory.path,
                "seed": [line.as_dict() for line in lines],
                "partial": any(line.partial for line in lines),
                "entries": [entry.as_dict() for entry in entries],
                "more": more,
            }
        )
        return
    say(("Seed", "bold"), (f" ({memory.path})", "dim"))
    _print_seed(lines)
    print_entries(entries, location.instance, offset + limit if more else None)


def _print_seed(lines: list[SeedLine]) -> None:
    if not lines:
        say("(empty)")
        return
    authors = {line.author: one_line(line.author or "")[:40] for line in lines}
    width, digits = max(map(len, authors.values())), len(str(lines[-1].line))
    for line in lines:
        commit = "^" * line.partial + line.commit[:10] if line.commit else "uncommitted"
        date = line.date.date().isoformat() if line.date else ""
        about = f" {authors[line.author]:{width}}  {date:10}  {line.line:{digits}}  "
        say((f"{commit:11}", "cyan"), (about, "dim"), line.text)
    if any(line.partial for line in lines):
        say(
            "The history is partial: in this shallow clone, a line marked ^ may be older than its "
            "commit. Run `git fetch --unshallow`."
        )
