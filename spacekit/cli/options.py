"""What a command takes in: the options that many share, and text from a file or a pipe."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, AnyStr, NamedTuple, TextIO, TypeVar

import typer

from spacekit import NotFoundError, RefusedError, Space, SpacekitError
from spacekit.cli.output import note
from spacekit.core import limits
from spacekit.core.key_values import by_key, exact_pair
from spacekit.core.times import checked_period, written_age
from spacekit.definitions.sources.folder import nearest_space, space_from_top
from spacekit.runtime.entries.metadata import written_where
from spacekit.runtime.request import Caller

T = TypeVar("T")

AgentArgument = Annotated[str, typer.Argument(metavar="AGENT", help="The agent's name.")]
MemoryArgument = Annotated[str, typer.Argument(metavar="MEMORY", help="The memory's name.")]


def _from_project_top(space: Path | None) -> Path | None:
    """`:/PATH` starts at the project's top, as it does for git."""
    if space and space.parts[:1] == (":",):
        return space_from_top(Path.cwd(), Path(*space.parts[1:]))
    return space


SpaceOption = Annotated[
    Path | None,
    typer.Option(
        "--space",
        envvar="SPACEKIT_SPACE",
        metavar="PATH",
        callback=_from_project_top,
        help="The Space: a folder or a bundle. By default the nearest at or above this folder. "
        ":/PATH starts at the repository's top.",
    ),
]
StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="SPACEKIT_STORE",
        metavar="PATH-or-URL",
        help="The store. By default a file for the Space, which `store stats` names.",
    ),
]
InstanceOption = Annotated[
    str,
    typer.Option("--instance", envvar="SPACEKIT_INSTANCE", metavar="NAME", help="The deployment."),
]
ContextOption = Annotated[
    list[str] | None,
    typer.Option("--context", metavar="KEY=VALUE", help="A value to scope by. Repeatable."),
]
InputOption = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="KEY=VALUE", help="One of the run's inputs. Repeatable."),
]
SessionOption = Annotated[
    str | None, typer.Option("--session", metavar="ID", help="The conversation's id.")
]
AgentOption = Annotated[
    str | None, typer.Option("--agent", metavar="NAME", help="Only this agent.")
]
NotebookOption = Annotated[
    str | None, typer.Option("--notebook", metavar="ID", help="Use this notebook's entries.")
]
ActorOption = Annotated[
    str | None,
    typer.Option(
        "--actor",
        envvar="SPACEKIT_ACTOR",
        metavar="NAME",
        help="Who does this, for the trace. By default the system's user name.",
    ),
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LimitOption = Annotated[int, typer.Option("--limit", min=1, metavar="N", help="The most to show.")]
OffsetOption = Annotated[
    int, typer.Option("--offset", min=0, metavar="N", help="How many to skip.")
]
PinOption = Annotated[
    bool | None, typer.Option("--pin/--unpin", help="Show it in every prompt, or stop that.")
]
ReviewOption = Annotated[
    bool, typer.Option("--review", help="Hold the agent's writes until a person approves them.")
]
MemoryOption = Annotated[
    str | None, typer.Option("--memory", metavar="NAME", help="Only this memory.")
]
AllowedHostOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A name that clients reach the server by. Repeatable."),
]
AllowedOriginOption = Annotated[
    list[str] | None,
    typer.Option(metavar="ORIGIN", help="An Origin header to accept. Repeatable."),
]
IgnoreErasuresOption = Annotated[
    bool,
    typer.Option(
        "--ignore-erasures", help="Bring back what was erased, and withdraw those erasures."
    ),
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")]
BaseUrlOption = Annotated[
    str | None,
    typer.Option(
        "--base-url",
        metavar="URL",
        help="An OpenAI-compatible server, which needs no key. By default OPENAI_BASE_URL.",
    ),
]
TimeoutOption = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", help="How long to wait for each answer.")
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="KEY=VALUE",
        help="With this in its metadata; or a JSON object. Repeatable.",
    ),
]
RefOption = Annotated[
    str | None, typer.Option("--ref", metavar="REF", help="Take the Space's files from a commit.")
]
HostOption = Annotated[str, typer.Option("--host", help="The address to listen on.")]
PortOption = Annotated[int, typer.Option("--port", min=0, max=65535, help="0 picks a free one.")]


def _a_time(written: str | None) -> str | None:
    """The library reads it. This only makes a wrong one an error of usage, before any work."""
    with _as_usage_error():
        checked_period(0, written)
    return written


SinceOption = Annotated[
    str | None,
    typer.Option(
        "--since",
        metavar="TIME",
        callback=_a_time,
        help="From then on: a date or a time in UTC, or an age such as 2h.",
    ),
]
UntilOption = Annotated[
    str | None,
    typer.Option("--until", metavar="TIME", callback=_a_time, help="Up to and including then."),
]


class Location(NamedTuple):
    """The options that say which Space, store and instance a command works on."""

    space: SpaceOption = None
    store: StoreOption = None
    instance: InstanceOption = "default"

    def open_space(self, *, ref: str | None = None, digest: str | None = None) -> Space:
        return Space.open(space_path(self.space), self.store, self.instance, ref=ref, digest=digest)

    def open_any_store(self) -> Space:
        """For commands that need no files: given a store, they work outside any Space too."""
        if self.store and not self.space and not nearest_space(Path.cwd()):
            return Space.open_store(self.store, self.instance)
        return self.open_space()

    def open_store(self) -> Space:
        """Like `open_any_store`, but a mistyped store is pointed out, and is not created."""
        if self.store:
            with self.open_any_store() as opened:
                if absent := opened.store.absent():
                    note(f"warning: {absent} It is treated as empty. Check --store.")
                    return self._replace(store=":memory:").open_any_store()
        return self.open_any_store()


class CallerOptions(NamedTuple):
    """The options that say whose run it is."""

    context: ContextOption = None
    session: SessionOption = None
    notebook: NotebookOption = None

    def of(self, agent: str, review: bool = False) -> Caller:
        return Caller(agent, pairs(self.context), self.session, self.notebook, review)


def with_groups_spelled_out(command: Callable[..., None]) -> Callable[..., None]:
    """typer has no groups of options. So it is shown each group's options, after the command's own,
    in the place of a parameter that is a `Location` or `CallerOptions`.
    """
    own = dict(inspect.signature(command).parameters)
    groups = {
        name: own.pop(name).annotation
        for name in list(own)
        if own[name].annotation is Location or own[name].annotation is CallerOptions
    }

    @wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field) for field in group._fields))
        command(**values)

    shared = [
        one for group in groups.values() for one in inspect.signature(group).parameters.values()
    ]
    parameters = [*own.values(), *shared]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def space_path(space: Path | None) -> Path:
    if found := space or nearest_space(Path.cwd()):
        return found
    raise NotFoundError(
        f"There is no Space at or above {Path.cwd()}: no folder there holds memory/ or agents/.",
        "Pass --space PATH, or make one with `spacekit init`.",
    )


def open_files(space: Path | None) -> Space:
    """For commands that need no store."""
    return Space.open(space_path(space), ":memory:")


def pairs(given: list[str] | None, option: str = "--context") -> dict[str, str]:
    with _as_usage_error(option):
        found = by_key(option, (exact_pair(option, item) for item in given or ()))
    for key, value in found.items() if option == "--context" else ():
        if (key, value) != (key.strip(), value.strip()):
            item = f"{key}={value}"
            note(f"warning: The white space in {item!r} counts: a context is compared exactly.")
    return found


def age(written: str) -> timedelta:
    with _as_usage_error():
        return written_age(written)


@contextmanager
def _as_usage_error(option: str | None = None) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def json_object(written: str, option: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(written), dict):
            return value
    message = """write it as a JSON object in quotes: '{"category": "food"}'."""
    raise typer.BadParameter(message, param_hint=option)


def where(items: list[str] | None) -> dict[str, list[Any]] | None:
    with _as_usage_error("--where"):
        return written_where(items)


def paged(fetch: Callable[..., list[T]], limit: int, offset: int, what: str) -> list[T]:
    """One page, with a note if there is another."""
    found = fetch(limit=limit + 1, offset=offset)
    if len(found) > limit:
        note(f"There are more {what}. Pass --offset {offset + limit} for the next page.")
    return found[:limit]


def confirm(plan: Callable[[], str], yes: bool) -> None:
    """Show what a command will do and ask, unless --yes was given."""
    if yes:
        return
    note(plan())
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = read_line()
    if not sys.stdin.isatty():
        note("")
    if answer.strip().lower() not in (b"y", b"yes"):
        raise RefusedError("Nothing was changed.", "Answer y, or pass --yes.")


def read_text(path: str) -> str:
    """Of a file, or of standard input for `-`."""
    with opened_text(path) as file:
        return _within_limit(file.read(limits.INPUT_CHARACTERS + 1), named(path))


def read_stdin() -> bytes:
    return _within_limit(sys.stdin.buffer.read(limits.INPUT_CHARACTERS + 1), named("-"))


def read_line() -> bytes:
    """Of standard input. It is empty at the end."""
    return _within_limit(sys.stdin.buffer.readline(limits.INPUT_CHARACTERS + 1), "The line")


def _within_limit(text: AnyStr, what: str) -> AnyStr:
    if len(text) > limits.INPUT_CHARACTERS:
        message = f"{what} is past the limit of {limits.INPUT_CHARACTERS:,} characters."
        raise RefusedError(message, "Give less at a time.")
    return text


@contextmanager
def opened_text(path: str) -> Iterator[TextIO]:
    """A file, or standard input for `-`."""
    try:
        with open(0 if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            yield file
    except UnicodeDecodeError:
        raise SpacekitError(f"{named(path)} is not UTF-8 text.", "Save it as UTF-8.") from None


def named(path: str) -> str:
    return "Standard input" if path == "-" else path
