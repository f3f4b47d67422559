"""`session`: read conversations. No run is started, so their retention stays as it is."""

from functools import partial
from typing import Annotated

import typer

from spacekit.cli import options as opt
from spacekit.cli.output import indented, key_values, moment, note, print_json, say, table
from spacekit.runtime.admin.sessions import SessionSummary, role_and_text
from spacekit.text import one_line

app = typer.Typer(
    no_args_is_help=True, help="List and read conversations.\n\nExample: spacekit session list"
)

_HEADERS = ["ID", "AGENT", "CONTEXT", "STARTED", "LAST USED", "MESSAGES"]


@app.command("list")
def list_(
    agent: opt.AgentOption = None,
    context: opt.ContextOption = None,
    limit: opt.LimitOption = 100,
    offset: opt.OffsetOption = 0,
    space: opt.SpaceOption = None,
    store: opt.StoreOption = None,
    instance: opt.InstanceOption = "default",
    as_json: opt.JsonOption = False,
) -> None:
    """List the sessions, the last used first.

    Example: spacekit session list --context contract_id=88
    """
    with opt.open_store(space, store, instance) as opened:
        fetch = partial(opened.sessions.list, agent, opt.pairs(context))
        sessions = opt.paged(fetch, limit, offset, "sessions")
    if as_json:
        print_json({"sessions": [session.as_dict() for session in sessions]})
    else:
        table(_HEADERS, map(_cells, sessions))


@app.command()
def show(
    id: Annotated[str, typer.Argument(metavar="ID", help="The session's id.")],
    space: opt.SpaceOption = None,
    store: opt.StoreOption = None,
    instance: opt.InstanceOption = "default",
    as_json: opt.JsonOption = False,
) -> None:
    """Print one session's messages.

    Example: spacekit session show call-1
    """
    with opt.open_store(space, store, instance) as opened:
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
    return [one.id, one.agent, key_values(one.context), *times, f"{one.messages:,}"]
