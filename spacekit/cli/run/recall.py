"""`recall`, `similar` and `get`: look into an agent's memory."""

from typing import Annotated, Any

import typer

from spacekit import Hit, Run
from spacekit.cli import options as opt
from spacekit.cli.inspect.show import print_entry
from spacekit.cli.output import indented, note, print_json, say
from spacekit.core.text import one_line
from spacekit.definitions.agent import Mode
from spacekit.runtime.recall.hit import RECALL_LIMIT


def recall(
    caller: opt.CallerOptions,
    location: opt.Location,
    agent: opt.AgentArgument,
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY]", help="Plain words. Without it, page through.")
    ] = None,
    memory: opt.MemoryOption = None,
    limit: opt.LimitOption = RECALL_LIMIT,
    offset: opt.OffsetOption = 0,
    mode: Annotated[Mode | None, typer.Option(help="By default the agent's own.")] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="SCORE", help="The least score.")
    ] = None,
    rerank: Annotated[
        bool | None,
        typer.Option(help="Let a cross-encoder reorder the best. By default as the agent does."),
    ] = None,
    where: opt.WhereOption = None,
    since: opt.SinceOption = None,
    until: opt.UntilOption = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show each score's parts.")] = False,
    inputs: opt.InputOption = None,
    as_json: opt.JsonOption = False,
    ref: opt.RefOption = None,
) -> None:
    """Search the seeds and entries of an agent's read set.

    Example: spacekit recall support "refunds" --context contract_id=88
    """
    who, given = caller.of(agent), opt.pairs(inputs, "--input")
    options: dict[str, Any] = {"where": opt.where(where), "since": since, "until": until}
    options |= {"memory": memory, "offset": offset, "threshold": threshold, "rerank": rerank}
    with location.open_space(ref=ref) as opened, opened.run_for(who, given) as run:
        hits = run.recall(query, limit, mode, **options)
    _print_hits(run, hits, as_json, scored=bool(query and query.strip()), explain=explain)


def similar(
    caller: opt.CallerOptions,
    location: opt.Location,
    agent: opt.AgentArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A fact that might be remembered.")],
    as_json: opt.JsonOption = False,
) -> None:
    """Find the agent's own entries that a fact may repeat or contradict.

    Example: spacekit similar support "Prefers email." --context contract_id=88
    """
    with location.open_space() as opened, opened.run_for(caller.of(agent)) as run:
        hits = run.similar(text)
    _print_hits(run, hits, as_json, scored=True, explain=False)


def get(
    caller: opt.CallerOptions,
    location: opt.Location,
    agent: opt.AgentArgument,
    key: Annotated[str, typer.Argument(metavar="KEY", help="The entry's key.")],
    as_json: opt.JsonOption = False,
) -> None:
    """Show the agent's own entry that has a key.

    Example: spacekit get support contact --context contract_id=88
    """
    with location.open_space() as opened, opened.run_for(caller.of(agent)) as run:
        entry = run.get(key)
    if as_json:
        print_json({"run": run.id, "entry": entry and entry.as_dict()})
    elif entry:
        print_entry(entry)
    else:
        note("No entry has that key.")


def _print_hits(run: Run, hits: list[Hit], as_json: bool, scored: bool, explain: bool) -> None:
    if as_json:
        found = [hit.as_dict() for hit in hits]
        print_json({"run": run.id, "hits": found, "warnings": run.warnings})
        return
    for hit in hits:
        _print_hit(hit, scored, explain)
    if not hits:
        note("Nothing matches.")


def _print_hit(hit: Hit, scored: bool, explain: bool) -> None:
    title = f"[{hit.key}]" if hit.key else " > ".join(hit.headings)
    place = f"{hit.memory} {hit.id}" if hit.source == "runtime" else hit.id
    say(
        (f"{hit.score:.2f}  " if scored else "", "bold"),
        (place, "cyan"),
        (f"  {hit.stated.date()}" if hit.stated else "", "dim"),
        "  pinned" * hit.pinned,
        f"  {one_line(title)}".rstrip(),
    )
    say(indented(hit.text))
    if explain:
        parts = (
            f"{name} {' '.join(value) or '-' if isinstance(value, list) else value}"
            for name, value in hit.parts.items()
        )
        say((f"    = {', '.join(parts)}", "dim"))
