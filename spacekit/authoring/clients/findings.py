"""Where a rule's globs would not mean to a client what its author thinks."""

from collections.abc import Iterator

from spacekit.authoring.clients.glob_dialects import lacks_exceptions
from spacekit.authoring.header_scope import HeaderScope
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.clients import CLIENTS
from spacekit.definitions.findings import TOP, Finding
from spacekit.definitions.space_file import ClientSettings
from spacekit.text import listed

_CODE = "client-glob"


def glob_findings(catalog: Catalog, settings: ClientSettings) -> Iterator[Finding]:
    if not ((file := catalog.parse_agent(settings.agent)) and (agent := file.draft)):
        return
    titles = [CLIENTS[name].title for name in settings.use if lacks_exceptions(CLIENTS[name])]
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
