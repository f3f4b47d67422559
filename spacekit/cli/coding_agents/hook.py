"""`hook`: what a coding agent runs at a session's start, and for each prompt."""

import queue
import sys
import threading
from collections.abc import Callable
from typing import Annotated

import typer

from spacekit import StoreError
from spacekit.cli import options as opt
from spacekit.cli.options import read_stdin
from spacekit.cli.output import exit_at_once, note, print_json
from spacekit.core import limits
from spacekit.definitions.clients import CLIENTS, client_named
from spacekit.integrations.hooks import HookEvent, memory_for, reason_for


def hook(
    location: opt.Location,
    agent: opt.AgentArgument,
    client: Annotated[
        str, typer.Option("--client", metavar="CLIENT", help=f"One of {', '.join(CLIENTS)}.")
    ],
    context: opt.ContextOption = None,
) -> None:
    """Read a coding agent's event on standard input, and print the JSON that gives it memory.

    Example: spacekit hook coder --client claude
    """

    def read_memory() -> str:
        with location.open_space() as opened:
            return memory_for(opened, agent, opt.pairs(context), event)

    event = HookEvent(client_named(client))
    try:
        event = HookEvent.read(event.client, b"" if sys.stdin.isatty() else read_stdin())
        reply = event.reply(_in_time(read_memory))
    except Exception as error:  # noqa: BLE001  Whatever it is, the user's session must go on.
        note(f"error: {reason_for(error)}")
        reply = event.failure(error)
    print_json(reply)
    exit_at_once()


def _in_time(job: Callable[[], str]) -> str:
    """The user waits for the hook. A job that is given up on ends with the process."""
    done = queue.SimpleQueue[str | Exception]()

    def work() -> None:
        try:
            done.put(job())
        except Exception as error:  # noqa: BLE001  It is raised again below.
            done.put(error)

    threading.Thread(target=work, daemon=True).start()
    try:
        result = done.get(timeout=limits.HOOK_SECONDS)
    except queue.Empty:
        raise StoreError(
            f"It took more than {limits.HOOK_SECONDS} seconds.",
            "The store may be busy or out of reach. If it is large, run `spacekit store index`.",
        ) from None
    if isinstance(result, Exception):
        raise result
    return result
