"""`serve`: the JSON API and MCP, over HTTP."""

import logging
import os
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from spacekit.cli import options as opt
from spacekit.core.errors import needs_extra

_TIMES_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


def serve(
    location: opt.Location,
    host: opt.HostOption = "127.0.0.1",
    port: opt.PortOption = 8766,
    workers: Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Processes.")] = 1,
    allowed_host: opt.AllowedHostOption = None,
    allowed_origin: opt.AllowedOriginOption = None,
    model: Annotated[
        str | None, typer.Option(metavar="PROVIDER:NAME", help="The model of /v1/learn.")
    ] = None,
    base_url: opt.BaseUrlOption = None,
    digest: Annotated[
        str | None, typer.Option(metavar="HEX", help="The digest that a bundle must have.")
    ] = None,
) -> None:
    """Serve the JSON API and MCP to the holders of tokens. The first line printed is the address.

    Example: spacekit serve --port 8766
    """
    with ExitStack() as stack:
        if workers > 1 and not os.getenv(_TIMES_FOLDER):  # It is read as Prometheus is imported.
            os.environ[_TIMES_FOLDER] = stack.enter_context(tempfile.TemporaryDirectory())
        with needs_extra("server", "spacekit serve"):
            from spacekit import listener
            from spacekit.server import application

        opened = stack.enter_context(location.open_space(digest=digest))
        hosts = [*filter(None, [listener.host_name(host)]), *(allowed_host or ())]
        app = application(
            opened,
            allowed_hosts=hosts,
            allowed_origins=allowed_origin or (),
            model=model,
            base_url=base_url,
        )
        opened.check()
        logging.getLogger("spacekit.requests").setLevel(logging.INFO)
        # uvicorn raises the signal again once its requests are finished.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with suppress(KeyboardInterrupt):
            listener.serve(app, host, port, lambda url: print(url, flush=True), workers)
