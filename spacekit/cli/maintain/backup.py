"""`store export`, `import` and `copy`: back a store up, restore it, or move its entries."""

import io
import shlex
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spacekit import RefusedError
from spacekit.admin.store_admin import ExportFormat
from spacekit.cli import options as opt
from spacekit.cli.output import note, print_json, progress, report_erased, say
from spacekit.core.text import count, one_line
from spacekit.runtime.tracing.timeline import counted

if TYPE_CHECKING:
    from spacekit.admin.transfer.importing import ImportPlan


def export(
    location: opt.Location,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write. By default stdout."),
    ] = None,
    only_instance: Annotated[
        bool, typer.Option("--only-instance", help="Leave out every instance but --instance.")
    ] = False,
    context: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Only what erasing this would take. Repeatable."),
    ] = None,
    all_instances: Annotated[
        bool, typer.Option("--all-instances", help="With --context: from every instance.")
    ] = False,
    format: Annotated[
        ExportFormat, typer.Option(help="With --context, markdown is a form to send to the person.")
    ] = "jsonl",
    erasures: Annotated[
        bool, typer.Option("--erasures", help="Only the records of erasures, to keep with backups.")
    ] = False,
    as_json: opt.JsonOption = False,
) -> None:
    """Write a consistent copy of the whole store, or of one person's part, while writers go on.

    Example: spacekit store export -o backup.jsonl
    """
    path = None if output == Path("-") else output
    what: dict[str, Any] = {"only_instance": only_instance, "all_instances": all_instances}
    what |= {"context": opt.pairs(context) or None, "format": format, "erasures": erasures}
    # A display would draw over the records if both went to the terminal.
    shown = progress("Exporting") if path or not sys.stdout.isatty() else nullcontext()
    with location.open_any_store() as opened, shown as report:
        if path:
            counts = opened.store.export_to(path, **what, progress=report)
        else:
            counts = opened.store.export(sys.stdout, **what, progress=report)
    summary = count(counts.get("erasures", 0), "erasure") if erasures else _summary(counts)
    if not path:
        note(f"Exported {summary}.")
    elif as_json:
        warnings = {"warnings": counts.warnings} if context else {}
        print_json({"path": str(path), **counts, **warnings})
    else:
        say(("Exported", "green"), f" {summary} to {one_line(str(path))}.")


def import_(
    location: opt.Location,
    file: Annotated[str, typer.Argument(metavar="FILE", help="An export, or - for stdin.")],
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Restore: make the export's instances equal to the export."),
    ] = False,
    ignore_erasures: opt.IgnoreErasuresOption = False,
    yes: opt.YesOption = False,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Add an export to the store: all of it or nothing, nothing twice, and nothing that was erased.

    Example: spacekit store import backup.jsonl --replace
    """

    def approve(plan: "ImportPlan") -> bool:
        if file == "-":
            advice = "With - it cannot ask, so add --yes."
            raise RefusedError(f"{_planned(plan)} Nothing was changed.", advice)
        opt.confirm(lambda: _planned(plan), yes=False)
        return True

    with (
        nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as raw,
        location.open_any_store() as opened,
        progress("Importing") as report,
    ):
        # Bad bytes get through as surrogates, so that the refusal names their own line.
        lines = io.TextIOWrapper(raw, "utf-8", "surrogateescape", newline="\n")
        counts = opened.store.import_(
            lines,
            actor=actor,
            progress=report,
            replace=replace,
            ignore_erasures=ignore_erasures,
            approve=None if yes else approve,
        )
    if as_json:
        print_json({**counts, "instances": counts.instances})
        return
    say(("Imported", "green"), f" {_summary(counts)}.")
    if counts["skipped"]:
        say(f"Skipped {count(counts['skipped'], 'record')} that the store already had.")
    report_erased(counts["erased"], "record")
    for name, entries in counts.instances.items():
        held = count(entries, "entry", "entries")
        say(f"The instance '{one_line(name)}' has the export's {held}.")
    _, store, instance = location
    if counts.instances and instance not in counts.instances:
        copy = shlex.join(["spacekit", "store", "copy", next(iter(counts.instances)), instance])
        note(
            f"warning: Records keep their instance, so '{instance}' got no entries. To give it "
            f"them, run{' with the same --store' if store else ''}: {copy}"
        )


def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="The instance to copy.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="The instance to add to.")],
    memory: opt.MemoryOption = None,
    context: opt.ContextOption = None,
    ignore_erasures: opt.IgnoreErasuresOption = False,
    actor: opt.ActorOption = None,
    space: opt.SpaceOption = None,
    store: opt.StoreOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Add one instance's live entries to another in the same store, and nothing twice.

    Example: spacekit store copy prod staging
    """
    with opt.Location(space, store, target).open_store() as opened, progress("Copying") as report:
        counts = opened.store.copy_from(
            source,
            memory=memory,
            context=opt.pairs(context),
            actor=actor,
            progress=report,
            ignore_erasures=ignore_erasures,
        )
    if as_json:
        print_json(counts)
        return
    say(("Copied", "green"), f" {count(counts['entries'], 'entry', 'entries')} to '{target}'.")
    if counts["skipped"]:
        say(f"Skipped {counts['skipped']:,} that it had, or had something newer for.")
    report_erased(counts["erased"], "entry", "entries")


def _planned(plan: "ImportPlan") -> str:
    lines = [
        f"This replaces all of the instance '{one_line(name)}', which has "
        f"{count(now, 'entry', 'entries')}, by {exported:,} from the export."
        for name, (now, exported) in plan.replaced.items()
    ]
    if plan.left_out:
        lines.append(
            f"It leaves out {count(plan.left_out, 'entry', 'entries')} that an erasure covers. If "
            "that erasure was a mistake, or was `erase --all`, pass --ignore-erasures."
        )
    if plan.erased:
        lines.append(f"The export's erasures delete for good: {counted(plan.erased)}.")
    return "\n".join(lines)


def _summary(counts: Mapping[str, int]) -> str:
    parts = [count(counts["entries"], "entry", "entries")]
    parts += [count(counts["history"], "earlier version")]
    parts += [count(counts[f"{kind}s"], kind) for kind in ("run", "session", "notebook")]
    rare = "proposal", "token", "erasure"
    parts += [count(counts[f"{kind}s"], kind) for kind in rare if counts.get(f"{kind}s")]
    return ", ".join(parts)
