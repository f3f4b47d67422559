"""From a PostgreSQL store's URL to libpq's parameters. No message shows a part of a password."""

import os
import re
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo

from spacekit.errors import StoreError
from spacekit.text import did_you_mean

# Stricter than libpq, which takes part of a password with a bare @ or / for a host or a database,
# and then prints it.
_URL = re.compile(r"[\w+]+(://(?:[^@/?:=]*(?::[^@/?]*)?@)?[^@/?=]*(?:/[^@?=:]*)?)(?:\?([^@]*))?")
_DEFAULTS = {
    "fallback_application_name": "spacekit",
    # Without these, a call to a machine that has vanished waits for a quarter of an hour or more.
    "keepalives_idle": "4",
    "keepalives_interval": "1",
    "keepalives_count": "4",
    "tcp_user_timeout": "8000",
}


def parse(url: str) -> tuple[dict[str, Any], str]:
    """libpq's parameters, and the name of the schema."""
    if match := _URL.fullmatch(url):
        pairs = (match[2] or "").split("&")
        ours = [pair for pair in pairs if pair.startswith("schema=")]
        name = ours[-1].removeprefix("schema=") if ours else "spacekit"
        query = "&".join(pair for pair in pairs if pair not in ours)
        with suppress(psycopg.Error, UnicodeError):  # Their text quotes the URL.
            parameters = conninfo_to_dict(f"postgresql{match[1]}?{query}")
            port = str(parameters.get("port", ""))
            if re.fullmatch(r"[0-9,]*", port) and re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", name):
                timeout = {"connect_timeout": os.getenv("PGCONNECT_TIMEOUT") or "4"}
                return _DEFAULTS | timeout | parameters | {"client_encoding": "UTF8"}, name
        _refuse_unknown_parameter(pairs)
    raise StoreError(
        "The store's URL is not valid. It is not shown, since it may hold a password.",
        "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?schema=NAME. Percent-encode any of "
        "@ / ? & = % and space in a value, and use a-z, 0-9 and _ in the schema's name.",
    )


def _refuse_unknown_parameter(pairs: list[str]) -> None:
    known = ["schema", *(option.keyword.decode() for option in Conninfo.get_defaults())]
    for pair in pairs:
        if "password" in pair.lower():  # What follows could be the rest of one with a bare &.
            return
        if (named := re.match(r"([A-Za-z_-]{1,40})=", pair)) and named[1] not in known:
            raise StoreError(
                f"The store's URL has the unknown parameter '{named[1]}'.",
                did_you_mean(named[1], known, "Take it out: only libpq's and `schema` are known."),
            )
