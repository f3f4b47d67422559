"""The table of commands, and the one error boundary."""

import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from spacekit import SpacekitError, __version__
from spacekit.cli.options import with_groups_spelled_out
from spacekit.cli.output import note

_WRONG_USAGE = 2

# Name: (group in the help, module, function or Typer app). Only the one in use is imported.
COMMANDS = {
    "init": ("Author", "author.editing", "init"),
    "new": ("Author", "author.editing", "new"),
    "add": ("Author", "author.editing", "add"),
    "attach": ("Author", "author.editing", "attach"),
    "detach": ("Author", "author.editing", "detach"),
    "example": ("Author", "author.editing", "app"),
    "vendor": ("Author", "author.vendor", "app"),
    "list": ("Author", "author.canvas", "list_"),
    "validate": ("Author", "author.checking", "validate"),
    "test": ("Author", "author.checking", "test"),
    "watch": ("Author", "author.checking", "watch"),
    "diff": ("Author", "author.history", "diff"),
    "blame": ("Author", "author.history", "blame"),
    "install": ("Coding agents", "coding_agents.install", "install"),
    "uninstall": ("Coding agents", "coding_agents.install", "uninstall"),
    "sync": ("Coding agents", "coding_agents.install", "sync"),
    "hook": ("Coding agents", "coding_agents.hook", "hook"),
    "pack": ("Deploy", "deploy.bundles", "pack"),
    "verify": ("Deploy", "deploy.bundles", "verify"),
    "serve": ("Deploy", "deploy.serve", "serve"),
    "prompt": ("Run", "run.running", "prompt"),
    "remember": ("Run", "run.running", "remember"),
    "recall": ("Run", "run.recall", "recall"),
    "similar": ("Run", "run.recall", "similar"),
    "get": ("Run", "run.recall", "get"),
    "learn": ("Run", "run.learn", "learn"),
    "chat": ("Run", "run.chat", "chat"),
    "mcp": ("Run", "run.mcp", "mcp"),
    "show": ("Inspect", "inspect.show", "show"),
    "insights": ("Inspect", "inspect.insights", "insights"),
    "trace": ("Inspect", "inspect.trace", "trace"),
    "replay": ("Inspect", "inspect.trace", "replay"),
    "session": ("Inspect", "inspect.trace", "app"),
    "ui": ("Inspect", "inspect.ui", "ui"),
    "review": ("Maintain", "maintain.review", "app"),
    "store": ("Maintain", "maintain.store", "app"),
    "notebook": ("Maintain", "maintain.notebooks", "app"),
    "token": ("Maintain", "maintain.tokens", "app"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"spacekit {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Memory for LLM agents: Markdown in git, and what they learn about each user.

    \b
    Start with these:
      spacekit init       Make a Space, the folder of agents and their memories
      spacekit chat       Talk to an agent that remembers
      spacekit install    Give coding agents that memory
      spacekit trace      See what the last run read and wrote
      spacekit ui         See and correct it all in a browser

    Options follow the command. Example: spacekit prompt support --context contract_id=88
    """


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _as_typed(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _as_typed(super().get_params(ctx))


def _as_typed(parameters: list[Any]) -> list[Any]:
    """typer would show a flag as taking a `<bool>`, and `[RUN]` in two pairs of brackets."""
    for one in parameters:
        if isinstance(one, TyperOption) and one.is_flag:
            one.metavar = ""
        elif isinstance(one, TyperArgument) and one.metavar:
            one.metavar = one.metavar.strip("[].")
    return parameters


def build(names: Sequence[str] = tuple(COMMANDS)) -> typer.Typer:
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in names:
        group, module, attribute = COMMANDS[name]
        command = getattr(import_module(f"spacekit.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            for member in command.registered_commands:
                member.cls = _Command
                member.callback = member.callback and with_groups_spelled_out(member.callback)
            app.add_typer(command, name=name, cls=_Group, rich_help_panel=group)
        else:
            app.command(name, cls=_Command, rich_help_panel=group)(with_groups_spelled_out(command))
    return app


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"{record.levelname.lower()}: {record.getMessage()}")


def run_command() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    logger = logging.getLogger("spacekit")
    logger.handlers, logger.propagate = [_WarningHandler()], False
    named = [name for name in sys.argv[1:2] if name in COMMANDS]
    try:
        # On Windows, typer would expand `%NAME%`, `$$`, `~` and `*` in the text to remember.
        build(named or tuple(COMMANDS))(prog_name="spacekit", windows_expand_args=False)
    except SystemExit as stop:
        if named == ["hook"] and stop.code == _WRONG_USAGE:  # A client would block the prompt.
            sys.exit(1)
        raise
    except SpacekitError as error:
        note(f"error: {error.message}" + (f"\nhelp: {error.help}" if error.help else ""))
        sys.exit(1)
    except OSError as error:
        note(f"error: {error.filename or 'the system refused'}: {error.strerror or error}")
        sys.exit(1)
