"""`trace`: what happened in a run."""

from contextlib import suppress
from typing import Annotated

import typer

from spacekit.cli import options as opt
from spacekit.cli.output import indented, key_values, moment, print_json, say, table
from spacekit.runtime.recorder import Event
from spacekit.runtime.timeline import describe, is_failure, tally
from spacekit.runtime.traces import RunSummary


def trace(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id. By default the latest.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List recent runs instead.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing events as they happen.")
    ] = False,
    limit: opt.LimitOption = 20,
    space: opt.SpaceOption = None,
    store: opt.StoreOption = None,
    instance: opt.InstanceOption = "default",
    as_json: opt.JsonOption = False,
) -> None:
    """Show a run's reads, writes and refusals as a timeline.

    Example: spacekit trace --list
    """
    if listing and (run or follow):
        raise typer.BadParameter("it takes no RUN or --follow.", param_hint="--list")
    with opt.open_space(space, store, instance) as opened, suppress(KeyboardInterrupt):
        if listing:
            _print_runs(opened.traces.runs(limit=limit), as_json)
            return
        for event in opened.traces.follow(run) if follow else opened.traces.events(run):
            print_json(event) if as_json else print_event(event)


def print_event(event: Event) -> None:
    headline, *details = describe(event)
    style = "bold red" if is_failure(event) else "cyan"
    say((event["time"][11:23] + "Z  ", "dim"), (f"{event['type']:<19} ", style), headline)
    for detail in details:
        say(indented(detail, 17))


def _print_runs(runs: list[RunSummary], as_json: bool) -> None:
    if as_json:
        for run in runs:
            print_json(run.as_dict())
        return
    table(
        ["RUN", "STARTED", "BY", "STATUS", "CONTEXT", "EVENTS"],
        (
            [
                run.id,
                moment(run.started),
                run.agent or f"{run.actor} (person)",
                run.status,
                key_values(run.context | ({"session": run.session} if run.session else {})),
                tally(run.counts),
            ]
            for run in runs
        ),
    )
