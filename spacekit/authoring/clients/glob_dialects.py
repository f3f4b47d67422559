"""A read's globs, which mean what they do in `.gitignore`, in each client's own dialect."""

import re
from collections.abc import Iterator, Sequence

from spacekit.definitions.clients import Client
from spacekit.definitions.globs import without_braces


def for_client(client: Client, globs: Sequence[str]) -> list[str]:
    if client.name == "claude":
        return list(map(_for_claude, globs))
    forms = (form for glob in globs if not glob.startswith("!") for form in without_braces(glob))
    return list(dict.fromkeys(one for form in forms for one in _spelled_out(form)))


def lacks_exceptions(client: Client) -> bool:
    """Whether it has rules for certain paths, and no `!` in their globs."""
    return bool(client.rules_folder) and client.name != "claude"


def below(folder: str, glob: str) -> str:
    """A glob that was written for this folder, from the project's top."""
    sign, pattern = "!" * glob.startswith("!"), glob.removeprefix("!")
    escaped = re.sub(r"[*?\[]|^!", r"[\g<0>]", folder).replace("[!]", "\\!").replace(",", "?")
    return f"{sign}{escaped}/{_from_top(pattern)}"


def _for_claude(glob: str) -> str:
    """It has git's rules, but never matches `./`, and takes `src/**` for any folder `src`."""
    glob = re.sub(r"^(!?)\./", r"\1/", glob)
    return f"{glob}/*" if re.fullmatch(r"!?[^/]+/\*\*", glob) else glob


def _spelled_out(form: str) -> Iterator[str]:
    """Cursor and Copilot compare a file's whole path. A name without a suffix may be a folder's."""
    pattern = _from_top(form)
    if pattern.endswith("/"):
        yield f"{pattern.removesuffix('**/')}**"
        return
    yield pattern
    if not re.search(r"[^/]\.[^/]+$|\*\*(/\*)?$", pattern):
        yield f"{pattern}/**"


def _from_top(pattern: str) -> str:
    if "/" in pattern.rstrip("/") or pattern == "**":
        return re.sub(r"^\.?/", "", pattern)
    return f"**/{pattern}"
