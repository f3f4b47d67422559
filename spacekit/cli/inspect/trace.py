"""`trace`, `replay` and `session`: what happened in a run, and what was said."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Annotated, Any

import typer

from spacekit import Event
from spacekit.admin.reports.sessions import SessionSummary, role_and_text
from spacekit.admin.reports.traces import RunStatus, RunSummary
from spacekit.cli import options as opt
from spacekit.cli import output
from spacekit.cli.output import indented, moment, note, pairs_as_text, print_json, say, table
from spacekit.core.text import one_line, shortened
from spacekit.runtime.tracing.timeline import describe, is_failure, tally

_TEXT_CHARACTERS = 60
app = typer.Typer(
    no_args_is_help=True, help="List and read conversations.\n\nExample: spacekit session list"
)
_HEADERS = ["ID", "AGENT", "CONTEXT", "STARTED", "LAST USED", "MESSAGES"]


def trace(
    location: opt.Location,
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run's id. By default the latest.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List recent runs instead.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing events as they happen.")
    ] = False,
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    session: opt.SessionOption = None,
    since: opt.SinceOption = None,
    until: opt.UntilOption = None,
    entry: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Runs that wrote or saw this entry, and which version."),
    ] = None,
    status: Annotated[
        RunStatus | None, typer.Option(help="Runs that ended so, are open, or had a call refused.")
    ] = None,
    limit: opt.LimitOption = 20,
    offset: opt.OffsetOption = 0,
    as_json: opt.JsonOption = False,
) -> None:
    """Show a run's reads, writes and refusals as a timeline. Filters show each run that matches.

    Example: spacekit trace --list --context contract_id=88 --since 2d
    """
    who: dict[str, Any] = {"agent": agent, "context": opt.pairs(context), "session": session}
    past: dict[str, Any] = {"since": since, "until": until, "entry": entry, "status": status}
    filtered = any([*who.values(), *past.values()])
    if run and (listing or filtered):
        raise typer.BadParameter("a run's id takes no --list and no filters.", param_hint="RUN")
    if follow and (listing or any(past.values())):
        raise typer.BadParameter("--follow shows only future events.", param_hint="--follow")
    # A store that is followed may be yet to get its first run.
    opener = location.open_any_store if follow else location.open_store
    with opener() as opened, suppress(KeyboardInterrupt):
        traces = opened.traces
        if follow:
            _print_events(traces.follow(run, **who), as_json)
        elif listing or filtered:
            runs = opt.paged(partial(traces.runs, **who, **past), limit, offset, "runs")
            if not runs:
                note("No runs match.")
            if listing:
                _print_runs(runs, as_json)
            else:
                for one in reversed(runs):
                    _print_events(traces.events(one.id), as_json, one)
        else:
            events = traces.events(run)
            _print_events(events, as_json, traces.summary(run or events[0]["run"]))


def replay(
    location: opt.Location,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")],
    as_json: opt.JsonOption = False,
) -> None:
    """Print the exact prompt of a past run, then its events.

    Example: spacekit replay 1maqb929h7g68ybz
    """
    with location.open_store() as opened:
        past, summary = opened.traces.replay(run), opened.traces.summary(run)
    if as_json:
        print_json(past.as_dict())
    else:
        output.print_exact(past.prompt or "(This run built no prompt.)\n")
        say(("\nEvents", "bold"))
        _print_events(past.events, as_json, summary)
    if not past.complete:
        note("warning: The replay is not complete: some of its text was erased or pruned.")


def _print_events(events: Iterable[Event], as_json: bool, run: RunSummary | None = None) -> None:
    if as_json:
        for event in events:
            print_json(event)
        return
    _print_timeline(events)
    for remark in _remarks(run) if run else ():
        say((f"This run {remark}", "yellow"))


def _remarks(run: RunSummary) -> Iterator[str]:
    for use in run.uses:
        version = f"version {use.version}" if use.version else "an unknown version"
        text = f": {one_line(shortened(use.text, _TEXT_CHARACTERS))}" if use.text else ""
        yield "proposed a change" if use.did == "proposed" else f"{use.did} {version}{text}"
    if run.undone_at:
        yield f"was undone by {one_line(run.undone_by or '')} at {output.moment(run.undone_at)}"


def _print_timeline(events: Iterable[Event]) -> None:
    for date, of_one_day in groupby(events, key=lambda event: event["time"][:10]):
        say((date, "dim"))
        for event in of_one_day:
            headline, *details = describe(event)
            style = "bold red" if is_failure(event) else "cyan"
            say((event["time"][11:23] + "Z  ", "dim"), (f"{event['type']:<19} ", style), headline)
            for detail in details:
                say(output.indented(detail, 17))


def _print_runs(runs: list[RunSummary], as_json: bool) -> None:
    if as_json:
        for run in runs:
            print_json(run.as_dict())
        return
    output.table(
        ["RUN", "STARTED", "BY", "STATUS", "CONTEXT", "EVENTS"],
        (
            [
                run.id,
                output.moment(run.started),
                run.agent or f"{run.actor} (person)",
                run.status,
                output.pairs_as_text(
                    run.context | ({"session": run.session} if run.session else {})
                ),
                "; ".join([tally(run.counts), *_remarks(run)]),
            ]
            for run in runs
        ),
    )


@app.command("list")
def list_(
    location: opt.Location,
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    limit: opt.LimitOption = 100,
    offset: opt.OffsetOption = 0,
    as_json: opt.JsonOption = False,
) -> None:
    """List the sessions, the last used first.

    Example: spacekit session list --context contract_id=88
    """
    with location.open_store() as opened:
        fetch = partial(opened.sessions.list, agent, opt.pairs(context))
        sessions = opt.paged(fetch, limit, offset, "sessions")
    if as_json:
        print_json({"sessions": [session.as_dict() for session in sessions]})
    else:
        table(_HEADERS, map(_cells, sessions))


@app.command()
def show(
    location: opt.Location,
    id: Annotated[str, typer.Argument(metavar="ID", help="The session's id.")],
    as_json: opt.JsonOption = False,
) -> None:
    """Print one session's messages.

    Example: spacekit session show call-1
    """
    with location.open_store() as opened:
        session, messages = opened.sessions.summary(id), opened.sessions.messages(id)
    if as_json:
        print_json({"session": session.as_dict(), "messages": messages})
        return
    table(_HEADERS, [_cells(session)])
    for number, message in enumerate(messages, 1):
        role, text = role_and_text(message)
        say((f"\n{number}  {one_line(role or '')}".rstrip(), "cyan"))
        say(indented(text))
    if not messages:
        note("It has no messages.")


def _cells(one: SessionSummary) -> list[str]:
    times = moment(one.started), moment(one.used)
    return [one.id, one.agent, pairs_as_text(one.context), *times, f"{one.messages:,}"]
