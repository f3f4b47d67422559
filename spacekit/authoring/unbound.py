"""Make sure that no agent binds a memory, before its file is deleted."""

from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.document import decode
from spacekit.definitions.findings import FileError, errors
from spacekit.definitions.names import AGENT
from spacekit.errors import RefusedError


def require_unbound(catalog: Catalog, memory: str) -> None:
    canvas = Canvas.load(catalog)
    if users := sorted({*canvas.readers(memory), *canvas.writers(memory)}):
        message = f"The memory '{memory}' is bound by {', '.join(users)}."
        raise RefusedError(message, "Detach it first.")
    for agent, parsed in canvas.agent_files.items():
        if (found := errors(parsed.findings)) and _may_name(catalog, agent, memory):
            raise RefusedError(
                f"The agent '{agent}' may bind '{memory}', but its file has an error. {found[0]}",
                "Mend that file first.",
            )


def _may_name(catalog: Catalog, agent: str, memory: str) -> bool:
    try:
        return memory in decode(catalog.source.read(AGENT.path(agent)) or b"")
    except FileError:
        return True
