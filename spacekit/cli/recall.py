"""`recall`: search an agent's memory."""

from typing import Annotated

import typer

from spacekit import Hit
from spacekit.cli import options as opt
from spacekit.cli.output import indented, note, print_json, say
from spacekit.definitions.agent import Mode
from spacekit.runtime.recall.hit import RECALL_LIMIT
from spacekit.text import one_line


def recall(
    agent: opt.AgentArgument,
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY]", help="Plain words. Without it, page through.")
    ] = None,
    memory: Annotated[str | None, typer.Option(metavar="NAME", help="Only this memory.")] = None,
    limit: opt.LimitOption = RECALL_LIMIT,
    offset: opt.OffsetOption = 0,
    mode: Annotated[Mode | None, typer.Option(help="By default the agent's own.")] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="SCORE", help="The least score.")
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show each score's parts.")] = False,
    context: opt.ContextOption = None,
    inputs: opt.InputOption = None,
    session: opt.SessionOption = None,
    notebook: opt.NotebookOption = None,
    space: opt.SpaceOption = None,
    store: opt.StoreOption = None,
    instance: opt.InstanceOption = "default",
    as_json: opt.JsonOption = False,
) -> None:
    """Search the seeds and entries of an agent's read set.

    Example: spacekit recall support "refunds" --context contract_id=88
    """
    given = opt.pairs(context), opt.pairs(inputs, "--input")
    with (
        opt.open_space(space, store, instance) as opened,
        opened.run(agent, *given, session=session, notebook=notebook, prompt=False) as run,
    ):
        hits = run.recall(query, limit, mode, memory=memory, offset=offset, threshold=threshold)
    if as_json:
        print_json({"run": run.id, "hits": [hit.as_dict() for hit in hits]})
        return
    for hit in hits:
        _print_hit(hit, scored=bool(query and query.strip()), explain=explain)
    if not hits:
        note("Nothing matches.")


def _print_hit(hit: Hit, scored: bool, explain: bool) -> None:
    title = f"[{hit.key}]" if hit.key else " > ".join(hit.headings)
    place = f"{hit.memory} {hit.id}" if hit.source == "runtime" else hit.id
    say(
        (f"{hit.score:.2f}  " if scored else "", "bold"),
        (place, "cyan"),
        f"  {one_line(title)}".rstrip(),
    )
    say(indented(hit.text))
    if explain:
        parts = (
            f"{name} {' '.join(value) or '-' if isinstance(value, list) else value}"
            for name, value in hit.parts.items()
        )
        say((f"    = {', '.join(parts)}", "dim"))
