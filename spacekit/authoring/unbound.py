"""Make sure that no agent binds a memory, before its file is deleted."""

from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.document import decode
from spacekit.definitions.findings import FileError, errors
from spacekit.errors import RefusedError


def require_unbound(catalog: Catalog, memory: str) -> None:
    canvas = Canvas.load(catalog)
    if users := sorted({*canvas.readers(memory), *canvas.writers(memory)}):
        message = f"The memory '{memory}' is bound by {', '.join(users)}."
        raise RefusedError(message, "Detach it first.")
    for agent in agents_that_may_bind(canvas, memory):
        [error, *_] = errors(canvas.agent_files[agent].findings)
        raise RefusedError(
            f"The agent '{agent}' may bind '{memory}', but its file has an error. {error}",
            "Mend that file first.",
        )


def agents_that_may_bind(canvas: Canvas, memory: str) -> list[str]:
    """Those whose files have errors, so that their bindings are not known."""
    known = {*canvas.readers(memory), *canvas.writers(memory)}
    broken = (name for name, file in canvas.agent_files.items() if errors(file.findings))
    return [a for a in broken if a not in known and _may_name(canvas.agent_files[a].data, memory)]


def _may_name(data: bytes | None, memory: str) -> bool:
    try:
        return data is None or memory in decode(data)
    except FileError:
        return True
