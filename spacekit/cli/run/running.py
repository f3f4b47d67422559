"""`prompt` and `remember`: commands that each start and finish one run."""

import json
import shutil
import sys
import tempfile
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from spacekit import RefusedError, Remembered, Space
from spacekit.cli import options as opt
from spacekit.cli.options import named, opened_text, read_text
from spacekit.cli.output import note, print_exact, print_json, progress, report_erased, say
from spacekit.core.text import count, one_line
from spacekit.runtime.request import Delivery, checked_cap

if TYPE_CHECKING:
    from spacekit.admin.transfer.moving_in import MovedIn

_HELD = "What is held waits for a person. `spacekit review list` shows it."


def prompt(
    caller: opt.CallerOptions,
    location: opt.Location,
    agent: opt.AgentArgument,
    inputs: opt.InputOption = None,
    as_json: opt.JsonOption = False,
    ref: opt.RefOption = None,
    paths: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="PATH", help="A file that the run is about. Repeatable."),
    ] = None,
    max_characters: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Leave out what is past this length, and say so."),
    ] = None,
) -> None:
    """Print an agent's prompt: its instructions, the protocol and its memory.

    Example: spacekit prompt support --context contract_id=88
    """
    who, given = caller.of(agent), opt.pairs(inputs, "--input")
    delivery = Delivery(cap=checked_cap(max_characters))
    with location.open_space(ref=ref) as opened:
        run = opened.run_for(who, given, delivery, paths=paths, prompt=True)
        run.close()
    if as_json:
        print_json({"run": run.id, "prompt": run.prompt, "events": run.events})
    else:
        print_exact(run.prompt)


def remember(
    caller: opt.CallerOptions,
    location: opt.Location,
    agent: opt.AgentArgument,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="The fact. By default standard input.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="K", help="Replace the entry that has this key.")
    ] = None,
    replaces: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Replace this entry. Repeat it to merge into the first."),
    ] = None,
    pin: opt.PinOption = None,
    metadata: Annotated[
        str | None, typer.Option(metavar="JSON", help="Your own flat object. No model sees it.")
    ] = None,
    stated: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it was stated. By default now.")
    ] = None,
    retention_days: Annotated[
        int | None, typer.Option(metavar="N", help="Keep it no longer than this.")
    ] = None,
    many: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Many facts, as JSON or JSON Lines, kept all or none. - is stdin.",
        ),
    ] = None,
    format: Annotated[
        Literal["spacekit", "mem0", "langgraph"], typer.Option(help="Whose records --from has.")
    ] = "spacekit",
    map: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="FIELD=KEY",
            help="Take a context key from a field, or a position in the namespace. Repeatable.",
        ),
    ] = None,
    dry_run: opt.DryRunOption = False,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Go on without the records that are refused.")
    ] = False,
    ignore_erasures: opt.IgnoreErasuresOption = False,
    review: opt.ReviewOption = False,
    inputs: opt.InputOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Keep a fact in an agent's write set.

    Example: spacekit remember support "Prefers email." --key contact --context contract_id=88
    """
    fields: dict[str, Any] = {"key": key, "replaces": replaces, "pin": pin, "stated": stated}
    fields["metadata"] = None if metadata is None else opt.json_object(metadata, "--metadata")
    fields["retention_days"] = retention_days
    if many and any(value is not None for value in (text, *fields.values())):
        message = "--from takes no TEXT, --key, --pin or the like: put those in its lines."
        raise typer.BadParameter(message, param_hint="--from")
    if not many and text is None and sys.stdin.isatty():
        raise typer.BadParameter("give the fact as an argument or on stdin.", param_hint="TEXT")
    who, given = caller.of(agent, review), opt.pairs(inputs, "--input")
    if many:
        how = {"format": format, "map": opt.pairs(map, "--map"), "skip_invalid": skip_invalid}
        how |= {"ignore_erasures": ignore_erasures, "dry_run": dry_run, "inputs": given}
        with location.open_space() as opened:
            _remember_from(opened, many, as_json, **who._asdict(), **how)
        return
    if format != "spacekit" or map or dry_run or skip_invalid or ignore_erasures:
        message = "--format, --map, --dry-run, --skip-invalid and --ignore-erasures need --from."
        raise typer.BadParameter(message, param_hint="--from")
    fact = read_text("-") if text in (None, "-") else str(text)
    with location.open_space() as opened, opened.run_for(who, given) as run:
        result = run.remember(fact, **fields)
    if as_json:
        print_json({"run": run.id, **result.as_dict()})
        return
    say(f"{result.outcome} {result.entry.id} in {run.agent.write}")
    if result.entry.held:
        note(_HELD)


def _remember_from(space: Space, path: str, as_json: bool, **options: Any) -> None:
    """Each result of our own format is listed. They wait in a file, as there may be very many."""
    lists_each = options["format"] == "spacekit"
    with tempfile.TemporaryFile("w+", encoding="utf-8") as listing, opened_text(path) as file:

        def list_result(result: Remembered) -> None:
            if as_json:
                listing.write((", " if listing.tell() else "") + json.dumps(result.as_dict()))
            else:
                print(result.outcome, result.entry.id, "in", result.entry.memory, file=listing)

        try:
            with progress("Remembering") as report:
                options |= {"progress": report, "on_result": list_result if lists_each else None}
                moved = space.store.remember_from(file=file, **options)
        except RefusedError as error:
            raise RefusedError(_with_path(path, error.message), error.help) from None
        listing.seek(0)
        if as_json:
            fields = {"run": moved.runs[0] if len(moved.runs) == 1 else None, **moved.as_dict()}
            sys.stdout.write(json.dumps(fields).removesuffix("}") + ', "results": [')
        shutil.copyfileobj(listing, sys.stdout)
    if as_json:
        print("]}")
    elif not lists_each or moved.dry_run or moved.refused or moved.contexts > 1:
        say(_summary(moved))
    _report_the_rest(path, moved)
    if moved.dry_run and moved.refused and not options["skip_invalid"]:
        raise typer.Exit(1)


def _with_path(path: str, message: str) -> str:
    """`Line 3: ...` becomes `facts.jsonl:3: ...`, which editors can open."""
    return f"{path}:{message.removeprefix('Line ')}" if message.startswith("Line ") else message


def _summary(moved: "MovedIn") -> str:
    counts = ((name.replace("_", " "), number) for name, number in moved.counts.items())
    outcomes = ", ".join(f"{number:,} {name}" for name, number in counts if number)
    records = count(sum(moved.counts.values()), "record")
    start = "Dry run, nothing was kept. " if moved.dry_run else ""
    return f"{start}{records} for {count(moved.contexts, 'context')}: {outcomes or 'none'}."


def _report_the_rest(path: str, moved: "MovedIn") -> None:
    for one in moved.refused:
        note(one_line(f"refused: {path}:{one.line}: item {one.record}: {one.message} {one.help}"))
    report_erased(moved.counts["erased"], "record")
    if not any(moved.counts.values()):
        note(f"warning: {named(path)} holds no facts.")
    if moved.counts["held"] and not moved.dry_run:
        note(_HELD)
