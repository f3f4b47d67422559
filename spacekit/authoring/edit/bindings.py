"""Change the bindings in an agent file's text, and find the agents that bind a memory."""

from collections.abc import Mapping
from contextlib import suppress

from spacekit.authoring.edit.yaml_text import UneditableError, ValueSpan, YamlPath, YamlText
from spacekit.core.errors import RefusedError
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.document import HANDLER, text_or_none
from spacekit.definitions.findings import FileError, errors
from spacekit.definitions.names import MEMORY
from spacekit.definitions.settings import fold

_READ, _WRITE = ("memory", "read"), ("memory", "write")


class BindingsEditor:
    """The text of one agent file, as it is being edited."""

    def __init__(self, text: str) -> None:
        text = text if HANDLER.detect(text) else "---\n---\n" + text
        start, end, _ = HANDLER.span(text)
        self._before, self._after = text[:start], text[end:]
        self._yaml = YamlText(text[start:end])

    @property
    def text(self) -> str:
        return self._before + self._yaml.text + self._after

    def read(self, memory: str, options: Mapping[str, object], reset: bool) -> None:
        """Bind `memory` for reading. An option of None goes back to its default."""
        yaml = self._yaml
        if not self._find(_READ, memory):
            yaml.append(_READ, memory)
        for key, value in options.items():
            if value is not None:
                if self._item(memory)[1].kind != "mapping":
                    yaml.make_list(_READ)
                    yaml.make_mapping(self._item(memory)[0], "name")
                yaml.set((*self._item(memory)[0], key), value)
        route, item = self._item(memory)
        kept = {"name", *(key for key, value in options.items() if value is not None)}
        present = [child.key for child in item.children if fold(child.key) not in kept]
        dropped = [key for key in present if reset or fold(key) in options]
        for key in dropped:
            yaml.remove((*route, key))
        if dropped:
            yaml.unwrap(route)

    def read_new(self, reads: Mapping[str, Mapping[str, object]]) -> None:
        """Bind memories that are not read yet, each with its options."""
        items = [{"name": name, **options} if options else name for name, options in reads.items()]
        self._yaml.append(_READ, *items)

    def write(self, memory: str) -> None:
        span = self._yaml.find(*_WRITE)
        single = span and span.kind == "list" and len(span.children) == 1
        self._yaml.set((*_WRITE, 0) if single else _WRITE, memory)

    def unbind(self, memory: str, read: bool, write: bool) -> bool:
        """Remove the read or write binding of `memory`, and return whether there was one."""
        before = self._yaml.text
        for route, wanted in ((_READ, read), (_WRITE, write)):
            while wanted and (found := self._find(route, memory)):
                self._yaml.remove(found[0])
        return self._yaml.text != before

    def _item(self, memory: str) -> tuple[YamlPath, ValueSpan]:
        if not (found := self._find(_READ, memory)):
            raise UneditableError
        return found

    def _find(self, route: YamlPath, memory: str) -> tuple[YamlPath, ValueSpan] | None:
        if not (span := self._yaml.find(*route)):
            return None
        listed = [((*route, index), item) for index, item in enumerate(span.children)]
        for at, item in listed if span.kind == "list" else [(route, span)]:
            named = next((one for one in item.children if fold(one.key) == "name"), item)
            with suppress(FileError):
                if named.kind == "scalar" and MEMORY.name(named.value) == memory:
                    return at, item
        return None


def require_unbound(catalog: Catalog, memory: str) -> None:
    """Refuse if an agent binds the memory, or may. Call it before the file is deleted."""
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
    broken = {
        name: text_or_none(file.data)
        for name, file in canvas.agent_files.items()
        if errors(file.findings) and name not in known
    }
    return [name for name, text in broken.items() if text is None or memory in text]
