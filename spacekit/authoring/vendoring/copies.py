"""The memories that a Space holds for a pin, their digest, and how a source's become a copy."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from spacekit.core.errors import RefusedError
from spacekit.core.text import digest
from spacekit.definitions.catalog import parse_memory
from spacekit.definitions.document import HANDLER, decode
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import MEMORY, SPACE_FILE
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import read_space_file

Texts = Mapping[str, str]
"""Whole memory files by their path in the Space, decoded so that line ends do not count."""

_UNREADABLE = "(This file cannot be read as text.)"


def folder_of(pin: str) -> str:
    return f"{MEMORY.folder}/{pin}/"


def pin_of(path: str, pins: Iterable[str]) -> str | None:
    """The pin whose copy would hold the file at `path`."""
    return next((pin for pin in pins if path.startswith(folder_of(pin))), None)


def read_copy(source: Source, pin: str, paths: Iterable[str]) -> Texts:
    folder = folder_of(pin)
    return {p: _text_of(source, p) for p in paths if p.startswith(folder) and MEMORY.name_of(p)}


def _text_of(source: Source, path: str) -> str:
    """Validation says what is wrong with an unreadable file. Here it only has to differ."""
    try:
        return decode(source.read(path) or b"")
    except FileError:
        return _UNREADABLE


def digest_of(texts: Texts) -> str:
    """Pins hold this, so it must stay the same in every release."""
    lines = "".join(f"{digest(texts[path])} {path}\n" for path in sorted(texts))
    return digest(lines.encode(errors="surrogatepass"))


def differing(old: Texts, new: Texts) -> list[str]:
    return sorted(path for path in {*old, *new} if old.get(path) != new.get(path))


def require_own(source: Source, paths: Iterable[str]) -> None:
    """Refuse to change, add or delete a file of a copy."""
    pins = read_space_file(source).pins
    for path in paths:
        if pin := pin_of(path, pins):
            raise RefusedError(
                f"{path} is part of the copy '{pin}', which {SPACE_FILE} pins.",
                f"Make the change in the source, then run `spacekit vendor update {pin}`. To drop "
                f"the whole copy, run `spacekit vendor remove {pin}`.",
            )


def own_paths(source: Source) -> list[str]:
    """What is in memory/, less the source's own copies: two Spaces may then copy each other."""
    pins = read_space_file(source).pins
    return [p for p in source.paths() if p.split("/")[0] == MEMORY.folder and not pin_of(p, pins)]


def copy_of(source: Source, pin: str) -> Texts:
    return {
        folder_of(pin) + path.partition("/")[2]: _renamed_within(pin, name, _text_of(source, path))
        for path in own_paths(source)
        if (name := MEMORY.name_of(path))
    }


def _renamed_within(pin: str, name: str, text: str) -> str:
    """Put the prefix on `renamed_from`, or it would claim the entries of the Space's own memory."""
    if not (earlier := _earlier_names(name, text)):
        return text
    from spacekit.authoring.edit.yaml_text import UneditableError, YamlText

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
