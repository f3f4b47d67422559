"""`store`: look after runtime memory."""

import io
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import typer

from spacekit import Entry, RefusedError
from spacekit.admin.counts import Counts
from spacekit.admin.entries.listing import OverlaySummary
from spacekit.admin.entries.undo import Undone
from spacekit.admin.store_admin import StoreAdmin
from spacekit.cli import options as opt
from spacekit.cli.inspect.show import print_entry
from spacekit.cli.maintain import backup, store_jobs
from spacekit.cli.options import read_text
from spacekit.cli.output import indented, note, pairs_as_text, print_json, progress, say, table
from spacekit.core import limits
from spacekit.core.ids import is_id
from spacekit.core.key_values import exact_pair, typed_pairs
from spacekit.core.text import count
from spacekit.runtime.input_checks import checked_items
from spacekit.runtime.tracing.timeline import counted

_HOW_TO_WRITE_CONTEXTS = (
    "Write user=7, with a comment on a line of its own. For several keys or an unusual value, "
    'write {"tenant": 1, "user": 7}.'
)
_DOUBTFUL = re.compile(r"""=|\s#|^["'“‘]|["”]$|["'”’]\s*[,;]""")
"""Without quotes around it, each of these may be part of a value, or else a remark or a slip."""

app = typer.Typer(
    help="List, correct, compact, erase, back up and restore entries.", no_args_is_help=True
)

EntryArgument = Annotated[str, typer.Argument(metavar="ID", help="The entry's id.")]


@app.command("list")
def list_(
    location: opt.Location,
    memory: opt.MemoryOption = None,
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Last written by this run.")] = None,
    text: Annotated[str | None, typer.Option(help="With this in the text or key.")] = None,
    words: Annotated[str | None, typer.Option(help="With all of these, in any order.")] = None,
    where: opt.WhereOption = None,
    since: opt.SinceOption = None,
    until: opt.UntilOption = None,
    history: Annotated[
        bool, typer.Option("--history", help="Add earlier versions, and forgotten entries.")
    ] = False,
    unclaimed: Annotated[
        bool, typer.Option("--unclaimed", help="List the overlays that no run can reach instead.")
    ] = False,
    limit: opt.LimitOption = 100,
    offset: opt.OffsetOption = 0,
    as_json: opt.JsonOption = False,
) -> None:
    """List an instance's live entries, newest first.

    Example: spacekit store list --context contract_id=88 --history
    """
    place: dict[str, Any] = {"memory": memory, "context": opt.pairs(context)}
    of_entries: dict[str, Any] = {"agent": agent, "run": run, "text": text, "words": words}
    of_entries |= {"where": opt.where(where), "since": since, "until": until}
    if unclaimed:
        if history or any(of_entries.values()):
            message = "it filters only by --memory and --context."
            raise typer.BadParameter(message, param_hint="--unclaimed")
        opt.space_path(location.space)  # Raises outside a Space: only files tell what is claimed.
    with location.open_store() as opened:
        admin = opened.store
        lost = partial(admin.overlays, **place, unclaimed=True)
        if unclaimed:
            _print_overlays(opt.paged(lost, limit, offset, "overlays"), as_json)
            return
        _print_entries(admin, place | of_entries, history, (limit, offset), as_json)
        for first in lost(limit=1):
            note(
                f"warning: Some entries are unclaimed, as in '{first.memory}': {first.unclaimed}. "
                "`spacekit store list --unclaimed` lists them."
            )


def _print_entries(
    admin: StoreAdmin, filters: dict[str, Any], history: bool, page: tuple[int, int], as_json: bool
) -> None:
    live = opt.paged(partial(admin.entries, **filters), *page, "entries")
    gone = opt.paged(partial(admin.removed, **filters), *page, "removed entries") if history else []
    ids = [entry.id for entry in live] + [past.entry.id for past in gone]
    pasts = {id: admin.history(id) if history else [] for id in ids}
    if as_json:
        versions = [past.as_dict() for id in ids for past in pasts[id]]
        listed = {"entries": [entry.as_dict() for entry in live]}
        print_json(listed | ({"history": versions} if history else {}))
        return
    current = {entry.id: entry for entry in live}
    for id in ids:
        if id in current:
            print_entry(current[id], current[id].memory)
        for past in reversed(pasts[id]):
            print_entry(past.entry, f"({past.how} by run {past.ended_by})", past.entry.memory)
    if not ids:
        note("No entries match.")


def _print_overlays(overlays: list[OverlaySummary], as_json: bool) -> None:
    if as_json:
        print_json({"overlays": [overlay.as_dict() for overlay in overlays]})
        return
    table(
        ["MEMORY", "OWNER", "SCOPE", "ENTRIES", "UNCLAIMED BECAUSE"],
        (
            [
                o.memory,
                o.owner or "(shared)",
                pairs_as_text(o.scope),
                str(o.entries),
                str(o.unclaimed),
            ]
            for o in overlays
        ),
    )


@app.command()
def edit(
    location: opt.Location,
    id: EntryArgument,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="The new text. - is standard input.")
    ] = None,
    pin: opt.PinOption = None,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Change one entry's text or pin. It keeps its date, and the old text goes to history.

    Example: spacekit store edit gebr8f0ahbae "Prefers a call."
    """
    if text is None and pin is None:
        raise typer.BadParameter("give the new text, --pin or --unpin.", param_hint="TEXT")
    with location.open_store() as opened:
        before = opened.store.entries(id=id) if is_id(id) else []
        entry = opened.store.edit(id, read_text("-") if text == "-" else text, actor=actor, pin=pin)
    done = "unchanged" if before == [entry] else "edited"
    print_json({"entry": entry.as_dict()}) if as_json else say(f"{done} {id} in {entry.memory}")


@app.command()
def forget(
    location: opt.Location,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The entries' ids.")],
    yes: opt.YesOption = False,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Remove entries, all or none. Their text is deleted after 30 days, unless this is undone.

    Example: spacekit store forget gebr8f0ahbae
    """
    with location.open_store() as opened:
        step = partial(opened.store.forget_many, ids, actor=actor)
        opt.confirm(lambda: "This will forget:\n" + _texts(step(dry_run=True)), yes)
        entries = step()
    if as_json:
        print_json({"entries": [one.as_dict() for one in entries]})
    else:
        say("\n".join(f"forgot {entry.id} in {entry.memory}" for entry in entries))


def _texts(entries: list[Entry]) -> str:
    return "\n".join(f"  {entry.id}\n{indented(entry.text)}" for entry in entries)


@app.command()
def undo(
    location: opt.Location,
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    dry_run: opt.DryRunOption = False,
    yes: opt.YesOption = False,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Take back all that one run wrote or proposed. What was changed since stays as it is.

    Example: spacekit store undo 1maqb929h7g68ybz
    """
    with location.open_store() as opened:
        step = partial(opened.store.undo, run, actor=actor)
        opt.confirm(lambda: _undone(step(dry_run=True), True), yes or dry_run)
        undone = step(dry_run=dry_run)
    print_json(undone.as_dict()) if as_json else say(_undone(undone, dry_run))


def _undone(undone: Undone, planned: bool) -> str:
    done = [
        ("remove", "removed", undone.removed),
        ("restore", "restored", [id for id in undone.restored if id not in undone.repeated]),
        ("keep", "kept", [f"{id}: run {run} wrote it too" for id, run in undone.repeated.items()]),
        ("withdraw its earlier write of", "withdrew its earlier write of", undone.withdrawn),
        ("withdraw proposal", "withdrew proposal", undone.withdrawn_proposals),
        ("reopen proposal", "reopened proposal", undone.reopened_proposals),
        ("leave", "left", [f"{id}: {why}" for id, why in undone.left.items()]),
    ]
    entries = {*undone.removed, *undone.restored, *undone.withdrawn}
    proposals = {*undone.withdrawn_proposals, *undone.reopened_proposals}
    changed = count(len(entries), "entry", "entries")
    changed += f" and {count(len(proposals), 'proposal')}" * bool(proposals)
    lines = [f"{'Would undo' if planned else 'Undid'} run {undone.run}: {changed}."]
    if not undone.changed:
        lines = [f"There is nothing to undo of run {undone.run}."]
    for verb, past, items in done:
        lines += [f"{f'would {verb}' if planned else past} {item}" for item in items]
    # Only an undo that is carried out logs its warnings.
    return "\n  ".join(lines + [f"warning: {warning}" for warning in undone.warnings if planned])


@app.command()
def erase(
    location: opt.Location,
    context: opt.ContextOption = None,
    many: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Many contexts: a JSON list, or a KEY=VALUE or a JSON object on each line. "
            "- is standard input.",
        ),
    ] = None,
    entry: Annotated[str | None, typer.Option(metavar="ID", help="Only this entry.")] = None,
    memory: opt.MemoryOption = None,
    agent: opt.AgentOption = None,
    everything: Annotated[bool, typer.Option("--all", help="The whole instance.")] = False,
    all_instances: Annotated[
        bool, typer.Option("--all-instances", help="In every instance of the store.")
    ] = False,
    dry_run: opt.DryRunOption = False,
    yes: opt.YesOption = False,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Delete for good all that belongs to a context, an entry, a memory, an agent or the instance.

    Example: spacekit store erase --context user=7
    """
    if many == "-" and not (yes or dry_run):
        raise typer.BadParameter("with - it cannot ask, so add --yes.", param_hint="--from")
    contexts = None if many is None else _contexts_in(many)
    with location.open_store() as opened:
        step = partial(
            opened.store.erase,
            context=opt.pairs(context),
            entry=entry,
            memory=memory,
            agent=agent,
            everything=everything,
            actor=actor,
            contexts=None if contexts is None else list(contexts.values()),
            all_instances=all_instances,
        )
        try:
            _delete(
                "erase", step, None if all_instances else opened.instance, dry_run, yes, as_json
            )
        except RefusedError as error:
            where = f"{many}:{list(contexts)[error.item - 1]}: " if contexts and error.item else ""
            raise RefusedError(where + error.message, error.help) from None


def _contexts_in(path: str) -> dict[str, Any]:
    """The contexts in a file, each under its place: a line's number, or an item of a JSON list."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        try:
            items = ((f" item {number}", one) for number, one in enumerate(json.loads(text), 1))
        except (ValueError, RecursionError) as error:
            message = (
                f"{path} starts as a JSON list but is not one, so nothing was erased: {error}."
            )
            raise RefusedError(message, _HOW_TO_WRITE_CONTEXTS) from None
    else:
        lines = enumerate(map(str.strip, io.StringIO(text)), 1)
        items = ((str(number), line) for number, line in lines if line and line[0] != "#")
    taken = checked_items("contexts", items, limits.CONTEXTS)
    return {place: _context_in(item, f"{path}:{place}") for place, item in taken}


def _context_in(item: object, place: str) -> object:
    if not isinstance(item, str):
        return item
    item = item[1:-1] if re.fullmatch(r"""\"[^"]*"|'[^']*'|“[^”]*”|‘[^’]*’""", item) else item
    with suppress(ValueError, RecursionError, RefusedError):
        if not re.match(r"\w[^=]*=", item):
            return json.loads(item)
        key, written = map(str.strip, exact_pair("line", item))
        [(key, value)] = typed_pairs("line", item) if written else [(key, "")]
        is_quoted = value == written[1:-1] and not any(one in value for one in written[-1:])
        if is_quoted or (value == written and not _DOUBTFUL.search(value)):
            return {key: value}
    message = f"{place}: This is not a context, so nothing was erased."
    raise RefusedError(message, _HOW_TO_WRITE_CONTEXTS)


@app.command()
def prune(
    location: opt.Location,
    older_than: Annotated[
        str | None,
        typer.Option(
            metavar="AGE", help="Also delete older traces, sessions and forgotten entries: 90d."
        ),
    ] = None,
    apply_retention: Annotated[
        bool,
        typer.Option(
            "--apply-retention", help="Also delete what a lowered retention_days has hidden."
        ),
    ] = False,
    dry_run: opt.DryRunOption = False,
    yes: opt.YesOption = False,
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Delete now all of an instance that is due, such as expired entries.

    Example: spacekit store prune --older-than 90d --dry-run
    """
    age = None if older_than is None else opt.age(older_than)
    with location.open_store() as opened:

        def step(dry_run: bool) -> dict[str, int]:
            with progress("Pruning") as advance:
                prune = partial(opened.store.prune, apply_retention=apply_retention)
                return prune(older_than=age, actor=actor, dry_run=dry_run, progress=advance)

        _delete("prune", step, opened.instance, dry_run, yes, as_json)


@app.command("rename-space")
def rename_space(
    location: opt.Location,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The name that the instance has.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The new name in spacekit.toml.")],
    actor: opt.ActorOption = None,
    as_json: opt.JsonOption = False,
) -> None:
    """Hand an instance, with all its entries, over to its Space's new name.

    Example: spacekit store rename-space billing payments --instance prod
    """
    with location.open_store() as opened:
        run = opened.store.rename_space(old, new, actor=actor)
    if as_json:
        print_json({"instance": opened.instance, "old": old, "new": new, "run": run})
    else:
        say(f"The instance '{opened.instance}' now belongs to the Space '{new}'.")


def _delete(
    verb: str,
    step: Callable[..., Mapping[str, int]],
    instance: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    def said(counts: Mapping[str, int], planned: bool) -> str:
        start = f"Would {verb}" if planned else f"{verb.capitalize()}d"
        place = f"the instance '{instance}'" if instance else "all instances"
        return f"{start} in {place}: {counted(counts)}."

    opt.confirm(lambda: said(step(dry_run=True), True), yes or dry_run)
    counts = step(dry_run=dry_run)
    warnings = {"warnings": counts.warnings} if isinstance(counts, Counts) else {}
    if as_json:
        print_json({"counts": dict(counts), "dry_run": dry_run, **warnings})
    else:
        say(said(counts, dry_run))


app.command("stats")(store_jobs.stats)
app.command("compact")(store_jobs.compact)
app.command("index")(store_jobs.index)
app.command("export")(backup.export)
app.command("import")(backup.import_)
app.command("copy")(backup.copy)
