"""Turn the memories of a source into the files of a copy."""

from contextlib import suppress

from spacekit.authoring.vendoring.copies import Texts, folder_of, pin_of, text_of
from spacekit.definitions.document import HANDLER
from spacekit.definitions.names import MEMORY
from spacekit.definitions.parser import parse_memory
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import read_space_file
from spacekit.errors import RefusedError


def own_paths(source: Source) -> list[str]:
    """What is in memory/, less the source's own copies: two Spaces may then copy each other."""
    pins = read_space_file(source).pins
    return [p for p in source.paths() if p.split("/")[0] == MEMORY.folder and not pin_of(p, pins)]


def copy_of(source: Source, pin: str) -> Texts:
    return {
        folder_of(pin) + path.partition("/")[2]: _renamed_within(pin, name, text_of(source, path))
        for path in own_paths(source)
        if (name := MEMORY.name_of(path))
    }


def _renamed_within(pin: str, name: str, text: str) -> str:
    """Put the prefix on `renamed_from`, or it would claim the entries of the Space's own memory."""
    if not (earlier := _earlier_names(name, text)):
        return text
    from spacekit.authoring.yaml_edit import UneditableError, YamlText

    wanted = [f"{pin}/{old}" for old in earlier]
    start, end, _ = HANDLER.span(text)
    with suppress(UneditableError):
        header = YamlText(text[start:end])
        header.set(("renamed_from",), wanted)
        changed = text[:start] + header.text + text[end:]
        if _earlier_names(name, changed) == wanted:
            return changed
    raise RefusedError(
        f"'renamed_from' in the source's {MEMORY.path(name)} cannot take the prefix '{pin}/'.",
        "Write it there as a plain list of short names, with no YAML anchor or merge key.",
    )


def _earlier_names(name: str, text: str) -> list[str]:
    memory = parse_memory(name, text.encode()).draft
    return list(memory.renamed_from) if memory else []
