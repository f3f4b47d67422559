"""`ui`: the Space in a browser."""

import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from spacekit.cli import options as opt
from spacekit.cli.output import exit_at_once
from spacekit.core.errors import needs_extra
from spacekit.core.text import one_line
from spacekit.definitions.sources.folder import nearest_space


def ui(
    location: opt.Location,
    host: opt.HostOption = "127.0.0.1",
    port: opt.PortOption = 8764,
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the first link in a browser.")
    ] = True,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Let every link only view.")
    ] = False,
    user: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:view]",
            help="Print a link for this person. NAME:manage:INSTANCE limits it. Repeatable.",
        ),
    ] = None,
    allowed_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that browsers reach the page by. Repeatable."),
    ] = None,
    ref: opt.RefOption = None,
    actor: opt.ActorOption = None,
) -> None:
    """See and manage a Space in the browser. The first line printed is your link.

    Example: spacekit ui --user kim --user lee:view --no-open
    """
    from spacekit.authoring.edit.scaffold import start_if_empty

    with needs_extra("ui", "spacekit ui"):
        from spacekit import listener
        from spacekit.ui.access import links_for
        from spacekit.ui.app import application

    links = links_for(actor, user or [], read_only)

    def announce(url: str) -> None:
        first, *others = links
        labelled = [f"{one_line(link.label)}: {link.url(url)}" for link in others]
        print(first.url(url), *labelled, sep="\n", flush=True)
        if open_browser:
            import webbrowser

            threading.Thread(target=webbrowser.open, args=[first.url(url)], daemon=True).start()

    if not (read_only or ref):
        start_if_empty(location.space or nearest_space(Path.cwd()) or Path())
    with location.open_space(ref=ref) as opened:
        if location.store and (absent := opened.store.absent()):
            # A mistyped path would look like no data.
            print(one_line(f"{absent} An empty one is made."), file=sys.stderr)
        opened.traces.mark()  # A store that is out of reach is an error now, not on each page.
        hosts = [listener.host_name(host), *map(listener.checked_host, allowed_host or ())]
        app = application(opened, links, hosts)
        with suppress(KeyboardInterrupt):
            listener.serve(app, host, port, announce)
    exit_at_once()
