"""`store compact`, `store index` and `store stats`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

import typer

from spacekit.admin.entries.compaction import Compacted
from spacekit.cli import options as opt
from spacekit.cli.output import (
    indented,
    moment,
    note,
    pairs_as_text,
    print_json,
    progress,
    say,
    table,
    tokens_used,
)
from spacekit.core import limits
from spacekit.core.text import count

_COLUMNS = {
    "ENTRIES": "entries",
    "OVERLAYS": "overlays",
    "PAST BUDGET": "past_budget",
    "NEAR MAX": "near_max_entries",
    "REFUSALS": "refusals",
    "FAILED READS": "failed_reads",
    "NO HIT": "empty_searches",
    "WAITING": "proposals",
}


def compact(
    location: opt.Location,
    memory: opt.MemoryArgument,
    context: opt.ContextOption = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A context key that may differ in a merge. Repeatable."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="PROVIDER:NAME",
            help="Also merge paraphrases and drop what is outdated. It gets the entries.",
        ),
    ] = None,
    base_url: opt.BaseUrlOption = None,
    timeout: opt.TimeoutOption = limits.MODEL_SECONDS,
    dry_run: opt.DryRunOption = False,
    yes: opt.YesOption = False,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Merge a memory's entries that say the same. `store undo` takes it back.

    Example: spacekit store compact customer-notes --dry-run
    """
    if base_url and not model:
        raise typer.BadParameter("name the model with --model.", param_hint="--base-url")

    def approve(plan: Compacted) -> bool:
        opt.confirm(lambda: "\n".join([*_changes(plan), _summary(plan, bool(model))]), yes)
        return True

    with location.open_store() as opened:
        result = opened.store.compact(
            memory,
            opt.pairs(context),
            model,
            ignore or (),
            dry_run,
            approve=approve,
            base_url=base_url,
            timeout=timeout,
            actor=actor,
        )
    if as_json:
        print_json(result.as_dict())
    else:
        for lines in _changes(result) if yes or dry_run else ():
            say(lines)
        for refusal in result.refused:
            note(f"refused: {refusal}")
        say(_summary(result, bool(model)))
    if result.failures:
        raise typer.Exit(1)


def _changes(result: Compacted) -> Iterator[str]:
    for change in result.changes:
        scope = pairs_as_text(change.entries[0].scope)
        what = (
            f"merge {change.reason} into {change.into}" if change.into else f"drop {change.reason}"
        )
        until = f"expires {moment(change.expires)}" if change.expires else ""
        yield "  ".join(filter(None, [what, scope, until, "(for review)" * change.held]))
        for entry in change.entries:
            yield f"  - {entry.id} {indented(entry.text).lstrip()}"
        if change.text:
            yield f"  + {change.into} {indented(change.text).lstrip()}"


def _summary(result: Compacted, with_model: bool) -> str:
    before = count(result.before, "entry", "entries")
    said = f"Nothing was compacted among {before} of '{result.memory}'."
    held = sum(change.held for change in result.changes)
    if len(result.changes) > held:
        verb = "Would compact" if result.dry_run else "Compacted"
        said = f"{verb} '{result.memory}' from {before} to {result.after:,}."
    if held:
        said += f" {'Would hold' if result.dry_run else 'Held'} {count(held, 'change')} for review."
    if with_model:
        said += f" {tokens_used(result.input_tokens, result.output_tokens)}"
    return f"{said} `spacekit store undo {result.run}` takes it back." if result.run else said


def index(
    location: opt.Location,
    memory: opt.MemoryOption = None,
    context: opt.ContextOption = None,
    embeddings: Annotated[
        bool | None,
        typer.Option(help="By default, for the memories that some agent searches by meaning."),
    ] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Drop the indexes of words first.")
    ] = False,
    as_json: opt.JsonOption = False,
) -> None:
    """Build search indexes and embeddings now, so that no request has to.

    Example: spacekit store index --memory notes --embeddings
    """
    with location.open_store() as opened, progress("Indexing") as advance:
        counts = opened.store.index(
            memory=memory,
            context=opt.pairs(context) or None,
            embeddings=embeddings,
            rebuild=rebuild,
            progress=advance,
        )
    if as_json:
        print_json(counts)
        return
    indexed = count(counts["indexed"], "entry", "entries")
    embedded = count(counts["embedded"], "text")
    say(f"Indexed {indexed} and embedded {embedded} in the instance '{opened.instance}'.")
    if counts["overlays"]:
        size = f"{counts['bytes'] / 1e6:,.1f} MB"
        say(f"The store holds {size} of index for {count(counts['overlays'], 'overlay')}.")
    else:
        note("No overlay here is large enough to need a stored index.")


def stats(
    location: opt.Location,
    since: opt.SinceOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Show where the store is, how full each memory is, what waits, and what has gone wrong.

    Example: spacekit store stats --since 24h
    """
    with location.open_store() as opened:
        found, store = opened.store.stats(since=since), opened.store.location
    if as_json:
        print_json(found.as_dict() | {"store": store})
        return
    table(
        ["MEMORY", *_COLUMNS, "OLDEST"],
        (
            [
                one.memory,
                *(f"{getattr(one, field):,}" for field in _COLUMNS.values()),
                str(timedelta(seconds=one.oldest_proposal_seconds or 0)) if one.proposals else "-",
            ]
            for one in found.memories
        ),
    )
    if found.other_refusals:
        say(f"And {count(found.other_refusals, 'refusal')} about no one memory.")
    if found.overdue:
        overdue = count(found.overdue, "record is", "records are")
        say(f"{overdue} overdue for deletion. They go as processes write, or by `store prune`.")
    say(f"The store is {store}, and has {found.store_bytes / 1e6:,.1f} MB.")
