"""The configuration with which an MCP client starts the stdio server, from any folder."""

import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from spacekit import Space
from spacekit.integrations.mcp.tools import DEFAULT_OPTIONS, ClientOptions
from spacekit.runtime.instance import log
from spacekit.runtime.request import Caller

_SECRET = re.compile("password|secret|scram_")


def client_config(
    space: Space,
    caller: Caller,
    path: Path,
    store: str | None,
    client: ClientOptions = DEFAULT_OPTIONS,
) -> dict[str, Any]:
    """`path` and `store` are what `space` was opened with."""
    request = space.startup.request(caller)
    options = [
        ("--space", _absolute(path)),
        ("--store", store and _shareable(store)),
        ("--instance", space.instance),
        *(("--context", f"{key}={value}") for key, value in request.context.items()),
        ("--session", request.session),
        ("--notebook", request.notebook),
        ("--max-bytes", client.max_bytes and str(client.max_bytes)),
    ]
    # -P keeps the client's working folder off the import path.
    arguments = ["-P", "-m", "spacekit", "mcp", request.agent.name]
    arguments += [part for name, value in options if value for part in (name, value)]
    arguments += ["--review"] * caller.review + ["--synced"] * client.synced
    arguments += ["--installed"] * client.installed
    server = {"command": sys.executable, "args": arguments, **_environment()}
    return {"mcpServers": {"spacekit-" + request.agent.name.replace("/", "-"): server}}


def _environment() -> dict[str, Any]:
    """A client passes few variables on, so the server would otherwise lack the hook and models."""
    variables = {}
    if hook := os.getenv("SPACEKIT_BEFORE_WRITE"):
        variables["SPACEKIT_BEFORE_WRITE"] = hook
        if folders := os.getenv("PYTHONPATH"):
            variables["PYTHONPATH"] = os.pathsep.join(map(_absolute, folders.split(os.pathsep)))
    for name in ("SPACEKIT_EMBEDDER", "SPACEKIT_RERANKER"):
        if model := os.getenv(name):
            variables[name] = _absolute(model) if os.path.exists(_absolute(model)) else model
    return {"env": variables} if variables else {}


def _absolute(path: str | Path) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _shareable(store: str) -> str:
    """The store as it may stand in a file that is often committed."""
    if not store.startswith(("postgresql://", "postgres://")):
        return store if store == ":memory:" else _absolute(store)
    # The driver has accepted the URL, so no @, / or ? stands bare in its password.
    base, _, query = store.partition("?")
    kept = [pair for pair in query.split("&") if not _SECRET.search(unquote(pair.split("=")[0]))]
    public = re.sub(r"(://[^:@/]*):[^@/]*@", r"\1@", base) + "?" + "&".join(kept)
    if public != f"{base}?{query}":
        log.warning(
            "The store's password is left out. Put it in ~/.pgpass, or give the server PGPASSWORD "
            "in the client's `env`."
        )
    return public.removesuffix("?")
