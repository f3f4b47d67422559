"""`mcp`: serve an agent's memory to MCP clients."""

import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from spacekit.cli import options as opt
from spacekit.core.errors import needs_extra
from spacekit.integrations.git_user import with_git_user
from spacekit.integrations.mcp.tools import ClientOptions


def mcp(
    caller: opt.CallerOptions,
    location: opt.Location,
    agent: Annotated[
        str | None,
        typer.Argument(metavar="[AGENT]", help="The agent. With --http, by default any token's."),
    ] = None,
    review: opt.ReviewOption = False,
    max_bytes: Annotated[
        int | None,
        typer.Option(min=2000, metavar="N", help="Keep each result within this, in pages."),
    ] = None,
    synced: Annotated[
        bool, typer.Option("--synced", help="Leave out of read_memory what `sync` delivers.")
    ] = False,
    installed: Annotated[
        bool,
        typer.Option(
            "--installed", help="As `install` starts it: beside hooks, and for git's user.email."
        ),
    ] = False,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print a client's configuration, and stop.")
    ] = False,
    http: Annotated[
        bool, typer.Option("--http", help="Serve over HTTP, to the holders of tokens.")
    ] = False,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Listen here. By default 127.0.0.1.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="By default 8765. 0 picks a free one."),
    ] = None,
    allowed_host: opt.AllowedHostOption = None,
    allowed_origin: opt.AllowedOriginOption = None,
) -> None:
    """Serve an agent's memory over MCP, on standard input and output or over HTTP.

    Example: spacekit mcp support --context contract_id=88 --print-config
    """
    client = ClientOptions(max_bytes, synced, installed)
    if http:
        _refuse(
            "with --http, each token decides this.",
            {f"--{name}": value for name, value in caller._asdict().items()},
        )
        if print_config:
            raise typer.BadParameter(
                "this option does not go with --http.", param_hint="--print-config"
            )
        if host == "":  # The system would take it for every address.
            raise typer.BadParameter("the address to listen on is empty.", param_hint="--host")
        with needs_extra("mcp", "spacekit mcp"):
            from spacekit.integrations.mcp import http as mcp_http
        with location.open_space() as opened:
            mcp_http.serve(
                opened,
                agent,
                host=host or "127.0.0.1",
                port=8765 if port is None else port,
                allowed_hosts=allowed_host or (),
                allowed_origins=allowed_origin or (),
                review=review,
                client=client,
                on_ready=lambda url: print(url, flush=True),
            )
        return
    allowed = {"--allowed-host": allowed_host, "--allowed-origin": allowed_origin}
    _refuse("this option needs --http.", {"--host": host, "--port": port, **allowed})
    if agent is None:
        raise typer.BadParameter("name the agent to serve, or pass --http.", param_hint="AGENT")
    who = caller.of(agent, review)
    # --print-config needs it too: a client would hide why the server does not start.
    with needs_extra("mcp", "spacekit mcp"), _validators_on_first_use():
        from spacekit.integrations.mcp.server import serve_stdio
    with location.open_space() as opened:
        if print_config:
            from spacekit.integrations.mcp.server import client_config

            config = client_config(
                opened, who, opt.space_path(location.space), location.store, client
            )
            print(json.dumps(config, indent=2))
        else:
            # A KeyboardInterrupt would wait for the SDK's thread, which waits for the next line.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            if installed:
                who = who._replace(context=with_git_user(opened, agent, who.context or {}))
            serve_stdio(opened, who, client)


@contextmanager
def _validators_on_first_use() -> Iterator[None]:
    """The SDK defines hundreds of models as it is imported, and a server uses a few.

    A client waits for this start in each session. The setting is the whole process's, so it is the
    command's to change, and not the library's.
    """
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]


def _refuse(reason: str, options: dict[str, object]) -> None:
    for name, value in options.items():
        if value not in (None, []):
            raise typer.BadParameter(reason, param_hint=name)
