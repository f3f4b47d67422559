"""Put spacekit's settings into a TOML file of the project, and take them out without a trace."""

import tomllib
from collections.abc import Mapping
from typing import Any

from spacekit.authoring.clients.project import Project
from spacekit.authoring.clients.record import Record
from spacekit.authoring.toml_edit import Route, with_table
from spacekit.errors import RefusedError
from spacekit.text import lines_of

_OURS = "  # Added by `spacekit install`.\n"


def read(project: Project, path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(project.text(path) or "")
    except ValueError as error:
        message = f"{path}: The TOML is not valid: {error}."
        raise RefusedError(message, "Mend it. Nothing was written.") from None


def set_top_keys(project: Project, path: str, numbers: Mapping[str, int]) -> None:
    """In the place of those that it added before. A key that people have set keeps its value."""
    if (text := project.text(path)) is not None:
        own = "".join(line for line in lines_of(text) if not line.endswith(_OURS))
        project.set_text(path, own)
        new = (f"{k} = {v}{_OURS}" for k, v in numbers.items() if k not in read(project, path))
        project.set_text(path, "".join(new) + own)


def set_table(
    project: Project, record: Record, path: str, route: Route, values: Mapping[str, object] | None
) -> None:
    """None removes the table, and then the file if it was made for that."""
    before = project.text(path)
    if before is not None and not before.strip():
        record.was_empty[path] = before
    after = with_table(path, before or "", route, values)
    project.set_text(path, after or record.was_empty.pop(path, None))
