"""Edit the files of a Space. Each edit is validated first, and is written atomically."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from spacekit.authoring.edit import changes
from spacekit.authoring.edit.adding import AddPlan
from spacekit.authoring.edit.bindings import BindingsEditor, require_unbound
from spacekit.authoring.edit.bodies import (
    checked_metadata,
    with_body,
    with_example,
    without_example,
)
from spacekit.authoring.edit.changes import Edit, FileChange, notes_of
from spacekit.authoring.edit.foreign_headers import HeaderScope
from spacekit.authoring.edit.scaffold import new_file
from spacekit.authoring.edit.yaml_text import UneditableError
from spacekit.authoring.validate.checks import validate
from spacekit.authoring.vendoring.copies import pin_of, require_own
from spacekit.core.errors import NotFoundError, RefusedError
from spacekit.core.files import encode_like, write_all
from spacekit.core.text import did_you_mean
from spacekit.definitions.agent import READ_KEYS, Agent
from spacekit.definitions.catalog import (
    Catalog,
    Definition,
    Parsed,
    given_name,
    parse_agent,
    parse_memory,
)
from spacekit.definitions.document import decode, with_lf_line_ends
from spacekit.definitions.examples import Example
from spacekit.definitions.findings import DefinitionError, Finding, errors
from spacekit.definitions.memory import Memory
from spacekit.definitions.names import AGENT, MEMORY, FileKind
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.space_file import read_space_file


class StoredEntries(Protocol):
    """What a store holds of a memory whose file is to be deleted."""

    def erase(self, memory: str) -> None: ...

    def notes(self, names: Sequence[str]) -> tuple[str, ...]:
        """What the author should know of the entries that stay under these names."""


class Editor:
    """An edit that would add an error is refused. One that leaves or mends an error is not."""

    def __init__(
        self,
        catalog: Catalog,
        on_change: Callable[[str, str], object] | None = None,
        stored: StoredEntries | None = None,
    ) -> None:
        """`on_change` gets the path and the outcome of each file that an edit has changed."""
        self._catalog, self._stored, self._on_change = catalog, stored, on_change

    def new_memory(
        self,
        name: str,
        *,
        description: str | None = None,
        scope: Sequence[str] | None = None,
        shared: bool = False,
        retention_days: int | None = None,
        kind: str | None = None,
        seed: str = "",
    ) -> Edit:
        settings = {
            "description": description,
            "scope": scope,
            "shared": shared or None,
            "retention_days": retention_days,
            "kind": kind,
        }
        return self._create(MEMORY, name, new_file(settings, seed))

    def new_agent(
        self, name: str, *, description: str | None = None, instructions: str = ""
    ) -> Edit:
        return self._create(AGENT, name, new_file({"description": description}, instructions))

    def set_seed(self, memory: str, text: str, *, expected_digest: str | None = None) -> Edit:
        """Replace the seed. `expected_digest` is the `Memory.digest` that the caller saw."""
        with self._editing() as folder:
            old, before = self._memory(memory, expected_digest)
            return self._save(folder, before, FileChange(old, with_body(old, text)))

    def set_instructions(
        self, agent: str, text: str, *, expected_digest: str | None = None
    ) -> Edit:
        """Replace the instructions. `expected_digest` is the `Agent.digest` that the caller saw."""
        with self._editing() as folder:
            old, before = self._agent(agent, expected_digest)
            return self._save(folder, before, FileChange(old, with_body(old, text)))

    def restore_agent(self, agent: str, data: bytes, *, expected_digest: str) -> Edit:
        """Internal: take back an edit, by the bytes that the file had before it."""
        with self._editing() as folder:
            old, before = self._agent(agent, expected_digest)
            return self._save(folder, before, FileChange(old, data))

    def is_copy(self, path: str) -> bool:
        """Internal: whether the file is a copy of another Space's, which no edit may change."""
        return bool(pin_of(path, read_space_file(self._catalog.source).pins))

    def findings_with_body(self, file: Agent | Memory, text: str) -> list[Finding]:
        """Internal: the file's findings if its body were `text`. Nothing is written."""
        with self._editing() as folder:
            require_own(folder, [file.path])
            preview = changes.Preview(folder)
            preview.files[file.path] = with_body(changes.current(folder, file.path) or b"", text)
        return [found for found in validate(Catalog(preview)) if found.path == file.path]

    def delete_memory(self, name: str, *, erase: bool = False) -> Edit:
        """Delete the file of a memory that no agent binds.

        `erase` erases this instance's entries of it too. The notes name any entries that stay.
        """
        with self._editing() as folder:
            found = self._catalog.require(MEMORY, name, self._catalog.parse_memory).draft
            name = given_name(MEMORY, name)
            require_own(folder, [MEMORY.path(name)])
            require_unbound(self._catalog, name)
            if erase and self._stored:
                self._stored.erase(name)  # First, while the file still tells its earlier names.
            path = MEMORY.path(name)
            self._write(folder, {path: FileChange(changes.current(folder, path), None)})
        notes = self._stored.notes(found.names if found else [name]) if self._stored else ()
        return Edit(name, path, "deleted", notes)

    def add(
        self,
        paths: Iterable[str | os.PathLike[str]],
        name: str | None = None,
        *,
        skip_invalid: bool = False,
        attach: str | None = None,
    ) -> list[Edit]:
        """Copy Markdown files and folders in, with their bodies byte for byte.

        If one is refused, none is copied, unless `skip_invalid`. `attach` names an agent that is
        to read the memories, each for the paths that its header names.
        """
        with self._editing() as folder:
            adding = AddPlan(folder, skip_invalid)
            for given in paths:
                adding.plan(Path(given), name)
            adding.leave_out_invalid()
            if attach is not None:
                adding.attach(*self._agent(attach))
            record = adding.record_of_origins()
            try:
                warnings = self._write(folder, adding.planned, record)
            except RefusedError as error:
                raise adding.with_advice(error) from None
        return adding.edits(warnings)

    def attach(
        self,
        agent: str,
        memory: str,
        *,
        read: bool | None = None,
        write: bool = False,
        replace: bool = False,
        options: Mapping[str, object] | None = None,
        reset: bool = False,
        expected_digest: str | None = None,
        paths_from_header: bool = False,
    ) -> Edit:
        """Bind an existing memory: for reading, unless only `write` is asked for. The options of
        one that is read already can be set even if it has no file.

        `replace` allows `write` to displace another write target. `options` sets read options,
        where None restores the default; `reset` restores all that are not given.
        `expected_digest` is the `Agent.digest` that the caller saw. `paths_from_header` takes the
        option `paths` from the memory's `applyTo`, `globs` or `paths`.
        """
        options = dict(options or {})
        if unknown := [key for key in options if key not in READ_KEYS[1:]]:
            help = did_you_mean(unknown[0], READ_KEYS[1:], f"Use {', '.join(READ_KEYS[1:])}.")
            raise RefusedError(f"'{unknown[0]}' is not a read option.", help)
        read = not write if read is None else read
        with self._editing() as folder:
            old, before = self._agent(agent, expected_digest)
            name, notes = given_name(MEMORY, memory), list[str]()
            header, catalog = HeaderScope(), self._catalog
            if write or not before.read_of(name) or catalog.parse_memory(name):
                header = HeaderScope.of(catalog.require(MEMORY, name, catalog.parse_memory))
            if paths_from_header:
                options = {"paths": None, **header.options(before), **options}
                notes += filter(None, [header.remark(name, before)])
            elif read and header.globs and "paths" not in options and not before.read_of(name):
                notes.append(header.offer(name))
            if not read and (options or reset) and not before.read_of(name):
                raise RefusedError(
                    f"Read options were given, but '{before.name}' would not read '{name}'.",
                    "Pass --read as well, or read=True in Python.",
                )
            if write and before.write not in (None, name) and not replace:
                raise RefusedError(
                    f"'{before.name}' already writes to '{before.write}', and can write to one "
                    "memory only.",
                    "To change that, pass --replace, or replace=True in Python.",
                )
            bindings = BindingsEditor(decode(old))
            if read or options or reset:
                bindings.read(name, options, reset)
            if write and before.write != name:
                bindings.write(name)
            expected = bool(read or before.read_of(name)), name if write else before.write
            edit = self._rebind(folder, old, before, bindings, name, expected)
        if write and not expected[0]:
            notes.append(
                f"'{before.name}' writes to '{name}' but does not read it. Add --read for both."
            )
        return edit._replace(notes=(*notes, *edit.notes))

    def detach(
        self,
        agent: str,
        memory: str,
        *,
        read: bool = True,
        write: bool = True,
        expected_digest: str | None = None,
    ) -> Edit:
        """Take a memory, which need not exist, out of the read set, the write set or both."""
        with self._editing() as folder:
            old, before = self._agent(agent, expected_digest)
            name, bindings = given_name(MEMORY, memory), BindingsEditor(decode(old))
            reads, writes = bool(before.read_of(name)), before.write == name
            if not (bindings.unbind(name, read, write) or (read and reads) or (write and writes)):
                verb = "bind" if read == write else "read" if read else "write to"
                others = [other for other in before.memories if other != name]
                raise NotFoundError(
                    f"'{before.name}' does not {verb} '{name}'.",
                    did_you_mean(name, others, "`spacekit list` shows its bindings."),
                )
            expected = reads and not read, None if write and writes else before.write
            return self._rebind(folder, old, before, bindings, name, expected)

    def examples(self, memory: str) -> tuple[Example, ...]:
        """The items of a `kind: examples` memory. This also works on a bundle or a ref."""
        return _of_examples(self._catalog.memory(memory)).examples

    def add_example(
        self,
        memory: str,
        key: str,
        text: str,
        *,
        type: str | None = None,
        feedback_id: str | None = None,
        description: str | None = None,
        metadata: Mapping[str, object] | str | None = None,
    ) -> Edit:
        """Add an item, or update the one with this key. A setting of None stays, and "" goes."""
        given: dict[str, object] = {
            "type": type,
            "feedback_id": feedback_id,
            "description": description,
            "metadata": metadata if metadata in (None, "") else checked_metadata(metadata),
        }
        settings = {name: value for name, value in given.items() if value is not None}
        key = key.strip()
        text = with_lf_line_ends(text).rstrip().lstrip("\n")
        with self._editing() as folder:
            old, before, items = self._examples(memory)
            new = encode_like(old, with_example(decode(old), items.get(key), key, text, settings))
            parsed = parse_memory(before.name, new)
            found = {item.key: item for item in parsed.draft.examples} if parsed.draft else {}
            texts = {name: item.text for name, item in items.items()} | {key: text}
            if parsed.draft and {name: item.text for name, item in found.items()} != texts:
                raise RefusedError(
                    f"The example would not read back from {before.path} as one item.",
                    "Give a key of one line. In the text, use ### for headings and close each "
                    "code fence.",
                )
            if found and found[key].metadata != (given["metadata"] or found[key].metadata):
                raise RefusedError(
                    "The metadata would not read back as given.",
                    "Keep it within 64 KB and 32 levels, and put very long numbers in quotes.",
                )
            return self._save(folder, before, FileChange(old, new))

    def remove_example(self, memory: str, key: str) -> Edit:
        with self._editing() as folder:
            old, before, items = self._examples(memory)
            if not (item := items.get(key.strip())):
                raise NotFoundError(
                    f"There is no example '{key}' in {before.path}.",
                    did_you_mean(key, items, "`spacekit example list` shows the keys."),
                )
            new = encode_like(old, without_example(decode(old), item))
            return self._save(folder, before, FileChange(old, new))

    @contextmanager
    def _editing(self) -> Iterator[FolderSource]:
        try:
            with changes.editing(self._catalog.source) as folder:
                yield folder
        except UneditableError:
            raise RefusedError(
                "The YAML uses an alias, a merge key or a layout that this edit cannot keep.",
                "Nothing was written. Make the change in a text editor.",
            ) from None

    def _create(self, kind: FileKind, name: str, data: bytes) -> Edit:
        with self._editing() as folder:
            name = given_name(kind, name)
            path = kind.path(name)
            if changes.current(folder, path) is not None:
                raise RefusedError(f"{path} already exists.", "Edit it, or choose another name.")
            self._write(folder, {path: FileChange(None, data)})
        return Edit(name, path, "created")

    def _agent(self, written: str, digest: str | None = None) -> tuple[bytes, Agent]:
        return _as_seen(self._catalog.require(AGENT, written, self._catalog.parse_agent), digest)

    def _memory(self, written: str, digest: str | None = None) -> tuple[bytes, Memory]:
        return _as_seen(self._catalog.require(MEMORY, written, self._catalog.parse_memory), digest)

    def _examples(self, written: str) -> tuple[bytes, Memory, dict[str, Example]]:
        data, memory = self._memory(written)
        return data, memory, {item.key: item for item in _of_examples(memory).examples}

    def _rebind(
        self,
        folder: FolderSource,
        old: bytes,
        before: Agent,
        bindings: BindingsEditor,
        name: str,
        expected: tuple[bool, str | None],
    ) -> Edit:
        """Save, if the parser finds what is `expected`: whether `name` is read, and the target."""
        new = encode_like(old, bindings.text)
        if after := parse_agent(before.name, new).draft:
            others = [[read for read in one.reads if read.name != name] for one in (before, after)]
            # Of several write targets the parser gives the first, so the next may surface.
            surfaced = expected[1] is None and before.write == name and after.write != name
            found = bool(after.read_of(name)), None if surfaced else after.write
            if found != expected or others[0] != others[1]:
                raise UneditableError
        return self._save(folder, before, FileChange(old, new))

    def _save(self, folder: FolderSource, file: Agent | Memory, change: FileChange) -> Edit:
        warnings = self._write(folder, {file.path: change})
        return Edit(file.name, file.path, change.outcome, notes_of(warnings))

    def _write(
        self,
        folder: FolderSource,
        planned: Mapping[str, FileChange],
        record: Mapping[Path, bytes | None] = {},
    ) -> list[Finding]:
        """Returns the warnings that the changes add. `record` is written too, and is not traced."""
        require_own(folder, (path for path, one in planned.items() if one.new != one.old))
        warnings = changes.check(folder, planned)
        write_all({**changes.files_to_write(folder, planned), **record})
        for path, change in planned.items():
            if self._on_change and change.outcome != "unchanged":
                self._on_change(path, change.outcome)
        return warnings


def _as_seen(file: Parsed[Definition], digest: str | None) -> tuple[bytes, Definition]:
    """The file's bytes and value, even with errors. Refused if it no longer has the `digest`."""
    if file.draft is None:
        raise DefinitionError(errors(file.findings))
    if digest not in (None, file.draft.digest):
        raise changes.changed_meanwhile(file.draft.path)
    return file.data or b"", file.draft


def _of_examples(memory: Memory) -> Memory:
    if memory.kind != "examples":
        raise RefusedError(
            f"The memory '{memory.name}' does not hold examples.",
            "Set `kind: examples` in it, or run `spacekit new memory NAME --kind examples`.",
        )
    return memory
