"""`chat`: talk to an agent in the terminal."""

import os
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from spacekit import Event
from spacekit.cli import options as opt
from spacekit.cli.options import read_line
from spacekit.cli.output import indented, note
from spacekit.core.errors import ModelError
from spacekit.core.text import visible
from spacekit.runtime.tracing.timeline import describe


def chat(
    caller: opt.CallerOptions,
    location: opt.Location,
    agent: opt.AgentArgument,
    message: Annotated[
        str | None, typer.Argument(metavar="[MESSAGE]", help="Send this one message, and end.")
    ] = None,
    message_option: Annotated[
        str | None, typer.Option("--message", "-m", metavar="TEXT", help="The same as MESSAGE.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="PROVIDER:NAME", help="By default the agent's `model`."),
    ] = None,
    base_url: opt.BaseUrlOption = None,
    input: opt.InputOption = None,
    review: opt.ReviewOption = False,
) -> None:
    """Talk to an agent, and watch it use its memory. Piped input gives one message a line.

    Example: spacekit chat support --context contract_id=88 --model openai:gpt-5.4
    """
    if message is not None and message_option is not None:
        raise typer.BadParameter("give the message once.", param_hint="--message")
    single = message_option if message is None else message
    if single is not None and not single.strip():
        raise typer.BadParameter("the message is empty.", param_hint="MESSAGE")
    who, inputs = caller.of(agent, review), opt.pairs(input, "--input")
    os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    from spacekit.integrations.chat import Chat

    screen = _Screen()
    with (
        location.open_space() as opened,
        Chat(
            opened,
            model=model,
            base_url=base_url,
            inputs=inputs,
            on_event=screen.event,
            **who._asdict(),
        ) as conversation,
    ):
        for text in _messages() if single is None else [single]:
            try:
                conversation.send(text, screen.write)
            except ModelError as error:
                if single is not None or not sys.stdin.isatty():
                    raise
                screen.end_line()
                note(f"error: {error}")  # Ending here would lose the conversation so far.
            finally:
                screen.end_line()


def _messages() -> Iterator[str]:
    if not sys.stdin.isatty():
        lines = (one.decode("utf-8-sig", "surrogateescape").strip() for one in iter(read_line, b""))
        yield from filter(None, lines)
        return
    note("Type a message. Ctrl-D ends the chat.")
    while True:
        print("> ", end="", file=sys.stderr, flush=True)
        if not (line := read_line()):
            note("")
            return
        if text := line.decode(sys.stdin.encoding, "replace").strip():
            yield text


class _Screen:
    """Replies on stdout and events on stderr, never on one line."""

    def __init__(self) -> None:
        self._in_line = False

    def write(self, text: str) -> None:
        if text:
            print(visible(text), end="", flush=True)
            self._in_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._in_line:
            self.write("\n")

    def event(self, event: Event) -> None:
        family, _, what = event["type"].partition(".")
        if family == "memory":
            self.end_line()
            headline, *details = describe(event)
            title = f"[{what.replace('_', ' ')}] {headline}".rstrip()
            note("\n".join([title, *map(indented, details)]))
