"""The changes to one Space's copies and pins, worked out and checked before any is written."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spacekit.authoring.diff.renames import entries_left_behind, find_renames
from spacekit.authoring.edit import changes
from spacekit.authoring.edit.changes import FileChange
from spacekit.authoring.edit.toml_text import with_table
from spacekit.authoring.vendoring.copies import Texts, differing, folder_of, read_copy
from spacekit.core.errors import RefusedError
from spacekit.core.files import encode_like, remove_emptied_folders, write_all
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.document import decode, text_or_none
from spacekit.definitions.findings import DefinitionError, errors
from spacekit.definitions.names import MEMORY, SPACE_FILE
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import Pin, read_space_file


def valid_pins(source: Source) -> Mapping[str, Pin]:
    file = read_space_file(source)
    if found := errors(file.findings):
        error = DefinitionError(found)
        raise RefusedError(f"In {source.label}: {error.message}", error.help)
    return file.pins


class VendorPlan:
    def __init__(self, folder: FolderSource) -> None:
        self.root, self._folder = folder.root, folder
        self._space_file = changes.current(folder, SPACE_FILE)
        self.pins = valid_pins(folder)
        self._pins_text = decode(self._space_file or b"")
        self._changes: dict[str, FileChange] = {}

    def copy(self, pin: str) -> Texts:
        return read_copy(self._folder, pin, self._folder.walk(folder_of(pin).rstrip("/")))

    def set_pin(self, pin: str, values: Mapping[str, str | None] | None) -> None:
        self._pins_text = with_table(SPACE_FILE, self._pins_text, ("vendor", pin), values)
        new = encode_like(self._space_file or b"", self._pins_text) if self._pins_text else None
        if new != self._space_file:
            self._changes[SPACE_FILE] = FileChange(self._space_file, new)

    def set_copy(self, old: Texts, new: Texts) -> tuple[str, ...]:
        """Returns warnings about the stored entries that the change would leave behind."""
        planned = {}
        for path in differing(old, new):
            self._require_no_link(path)
            before = changes.current(self._folder, path) if path in old else None
            if text_or_none(before) not in (old.get(path), None):
                raise changes.changed_meanwhile(path)
            after = new[path].encode() if path in new else None
            if before and after and text_or_none(before) is not None:
                after = encode_like(before + b"\n" * (before[-1] not in b"\r\n"), new[path])
            planned[path] = FileChange(before, after)
        self._changes |= planned
        return self._entries_left(planned) if old and planned else ()

    def check(self) -> None:
        """Refuse what would add an error to the Space, such as a binding that leads nowhere."""
        if not self._changes:
            return
        try:
            changes.check(self._folder, self._changes)
        except RefusedError as error:
            help = error.help
            if "missing-memory" in error.message:
                help = f"{help} Change the agent's file first, then repeat this."
            raise RefusedError(f"In {self.root}: {error.message}", help) from None

    def files(self) -> dict[Path, bytes | None]:
        return changes.files_to_write(self._folder, self._changes)

    def _require_no_link(self, path: str) -> None:
        for part in (Path(path), *Path(path).parents[:-2]):
            if os.path.islink(self.root / part):
                raise RefusedError(
                    f"{self.root / part} is a link, and a copy is not written through one.",
                    "Delete the link, or choose another name. Nothing was written.",
                )

    def _entries_left(self, planned: Mapping[str, FileChange]) -> tuple[str, ...]:
        preview = changes.Preview(self._folder)
        catalog = Catalog(preview)
        before = Canvas.load(catalog)
        preview.files = {path: change.new for path, change in planned.items()}
        after = Canvas.load(catalog)
        left = entries_left_behind(before, after, find_renames(before, after, MEMORY), {})
        return tuple(one.message for one in left)


@contextmanager
def planning(sources: Sequence[Source]) -> Iterator[list[VendorPlan]]:
    """A plan for each Space. If the block ends well, all are checked and then written together."""
    by_label = {source.label: source for source in sources}
    with ExitStack() as locks:
        folders = {  # Locked in one order, so that two updates cannot deadlock.
            label: locks.enter_context(changes.editing(by_label[label]))
            for label in sorted(by_label)
        }
        plans = [VendorPlan(folders[label]) for label in by_label]
        yield plans
        for plan in plans:
            plan.check()
        write_all(files := {path: data for plan in plans for path, data in plan.files().items()})
        for plan in plans:
            remove_emptied_folders(files, plan.root / MEMORY.folder)
