"""The name by which a Space claims an instance."""

from spacekit.definitions.findings import DefinitionError, errors
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import read_space_file


def space_name(source: Source) -> str | None:
    """None only if the Space surely has no name. An error in the file may be hiding one."""
    file = read_space_file(source)
    if file.name is None and (found := errors(file.findings)):
        raise DefinitionError(found)
    return file.name
