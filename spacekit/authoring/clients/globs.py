"""A read's globs in each client's own dialect, and findings where a client would misread them.

In a read, they mean what they do in `.gitignore`.
"""

import re
from collections.abc import Iterator, Sequence

from spacekit.authoring.edit.foreign_headers import HeaderScope
from spacekit.core.text import listed
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.clients import CLIENTS, Client
from spacekit.definitions.findings import TOP, Finding
from spacekit.definitions.globs import without_braces
from spacekit.definitions.space_file import ClientSettings

_CODE = "client-glob"


def for_client(client: Client, globs: Sequence[str]) -> list[str]:
    if client.name == "claude":
        return list(map(_for_claude, globs))
    forms = (form for glob in globs if not glob.startswith("!") for form in without_braces(glob))
    return list(dict.fromkeys(one for form in forms for one in _spelled_out(form)))


def glob_below(folder: str, glob: str) -> str:
    """A glob that was written for this folder, from the project's top."""
    sign, pattern = "!" * glob.startswith("!"), glob.removeprefix("!")
    escaped = re.sub(r"[*?\[]|^!", r"[\g<0>]", folder).replace("[!]", "\\!").replace(",", "?")
    return f"{sign}{escaped}/{_from_top(pattern)}"


def _for_claude(glob: str) -> str:
    """Claude Code follows git, but never matches `./`, and finds `src/**` at any depth."""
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


def glob_findings(catalog: Catalog, settings: ClientSettings) -> Iterator[Finding]:
    if not ((file := catalog.parse_agent(settings.agent)) and (agent := file.draft)):
        return
    # These have rules for certain paths, and no `!` in their globs.
    clients = [CLIENTS[name] for name in settings.use if name != "claude"]
    titles = [client.title for client in clients if client.rules_folder]
    titles = [] if _CODE in file.ignore else titles
    for read in (read for read in agent.reads if read.paths):
        if all(glob.startswith("!") for glob in read.paths) and _CODE not in file.ignore:
            message = f"The globs of '{read.name}' only leave files out, so it applies to none."
            yield Finding.at(agent.path, read.where, _CODE, message, "Put `**` before them.")
        elif titles and (exceptions := [glob for glob in read.paths if glob.startswith("!")]):
            message = (
                f"{' and '.join(titles)} cannot leave out {listed(exceptions, 3)}, so there "
                f"'{read.name}' applies to those files too."
            )
            help = "List only the files that it is for, or name the exception in its text."
            yield Finding.at(agent.path, read.where, _CODE, message, help)
        memory = catalog.parse_memory(read.name)
        in_header = HeaderScope.of(memory).globs if memory and _CODE not in memory.ignore else ()
        if memory and memory.draft and in_header and set(in_header) != set(read.paths):
            message = (
                f"The globs in this header have no effect. Those that apply are the `paths` of "
                f"'{read.name}' in {agent.path}: {listed(read.paths, 3)}."
            )
            help = "Attach it again with --paths-from-header, or delete them from the header."
            yield Finding.at(memory.draft.path, TOP, _CODE, message, help)
