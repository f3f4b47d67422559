"""A Space as git holds it: in a commit, or in the index."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from spacekit.core.errors import NotFoundError
from spacekit.core.text import one_line
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import KINDS
from spacekit.definitions.sources.folder import NOT_AUTHORED
from spacekit.definitions.sources.repository import Blobs, Repository
from spacekit.definitions.sources.source import (
    BROKEN_LINK,
    NOT_A_FILE,
    Origin,
    Source,
    check_link_target,
    check_size,
)

_LINK, _SUBMODULE, _UNMERGED = "120000", "160000", "unmerged"
_MOST_LINKS = 40


class _GitEntry(NamedTuple):
    mode: str
    id: str


class _GitSource(Source):
    """Files in git. They are listed once, and each one's content is read when it is asked for."""

    def __init__(
        self, repository: Repository, items: dict[str, _GitEntry], label: str, commit: str | None
    ) -> None:
        for path, item in items.items():
            if item.mode == _SUBMODULE and repository.prefix.startswith(f"{path}/"):
                raise NotFoundError(
                    f"{repository.top / path} is a submodule that is not checked out.",
                    "Run `git submodule update --init` first.",
                )
        self.root = repository.root
        self.label = label
        self._commit = commit
        self._blobs = Blobs(repository)
        self._items = {
            path.removeprefix(repository.prefix): item
            for path, item in items.items()
            if path.startswith(repository.prefix)
        }
        self._folders: dict[str, set[str]] = {"": set()}
        for path in self._items:
            while path:
                path, _, name = path.rpartition("/")
                self._folders.setdefault(path, set()).add(name)

    def read(self, path: str) -> bytes | None:
        target = self.resolve(path)
        if target is None:
            return None
        if target in self._folders:
            raise FileError(*NOT_A_FILE)
        return self._blobs.read(self._items[target].id, check_size)

    def resolve(self, path: str) -> str | None:
        """Where `path` really is, if anywhere. Links are followed while they stay in the Space."""
        target = ""
        for part in path.split("/"):
            target = f"{target}/{part}" if target else part
            item = self._items.get(target)
            if item and item.mode == _LINK:
                target = self._link_target(target)
                item = self._items.get(target)
                if not item and target not in self._folders:
                    raise FileError(*BROKEN_LINK)
            if item:
                _check_item(item)
            elif target not in self._folders:
                return None
        return target

    def _link_target(self, link: str) -> str:
        """What `realpath` would give in a checkout, with no look at the disk."""
        root = PurePosixPath(self.root.as_posix())
        here, ahead, followed = root, link.split("/")[::-1], 0
        while ahead:
            part = ahead.pop()
            here = here.parent if part == ".." else here / part
            inside = here.is_relative_to(root)
            item = self._items.get(here.relative_to(root).as_posix()) if inside else None
            if item and item.mode == _LINK:
                if (followed := followed + 1) > _MOST_LINKS:
                    raise FileError(*BROKEN_LINK)
                written = os.fsdecode(self._blobs.read(item.id, _check_link_size))
                here = here.parent
                ahead += reversed(PurePosixPath(written).parts)
            elif item:
                _check_item(item)
        parts = here.relative_to(root).parts if here.is_relative_to(root) else None
        check_link_target(parts)
        return "/".join(parts or ())

    def paths(self) -> list[str]:
        return sorted(path for kind in KINDS for path in self._walk(kind.folder, ()))

    def _walk(self, path: str, above: tuple[str, ...]) -> Iterator[str]:
        """`path` if it is a file or is refused, else the files below it."""
        try:
            target = self.resolve(path)
        except FileError:
            yield path
            return
        if target in self._items:
            yield path
        elif target is not None and target not in above:  # A link to a parent would never end.
            for name in self._folders[target]:
                item = self._items.get(f"{target}/{name}" if target else name)
                if item and item.mode not in (_LINK, _SUBMODULE):
                    yield f"{path}/{name}"
                elif not name.startswith("."):
                    yield from self._walk(f"{path}/{name}", (*above, target))

    def others(self) -> Iterator[str]:
        own = {kind.folder for kind in KINDS}
        for path, item in self._items.items():
            parts = path.split("/")
            skipped = any(name.startswith(".") or name in NOT_AUTHORED for name in parts[:-1])
            if not (skipped or parts[0] in own or item.mode == _SUBMODULE):
                yield path

    def origin(self) -> Origin:
        return Origin(commit=self._commit)

    def close(self) -> None:
        self._blobs.close()


class RefSource(_GitSource):
    """The Space at `folder`, in the commit that `ref` names now."""

    def __init__(self, folder: Path, ref: str) -> None:
        repository = Repository(folder)
        commit = repository.commit(ref)
        listing = repository.run("ls-tree", "-r", "-z", commit, "--", repository.prefix or ".")
        items = {}
        for record in os.fsdecode(listing).split("\0")[:-1]:
            about, _, path = record.partition("\t")
            mode, _, id = about.split()
            items[path] = _GitEntry(mode, id)
        super().__init__(repository, items, f"{repository.root} at {one_line(ref)}", commit)


class IndexSource(_GitSource):
    """The Space at `folder`, as the next commit would hold it."""

    def __init__(self, folder: Path) -> None:
        repository = Repository(folder)
        nothing = repository.run("hash-object", "-t", "tree", os.devnull).decode().strip()
        # Unlike `ls-files`, this leaves out what `git add -N` announced and no commit will hold.
        options = ("--cached", "--ita-invisible-in-index", "--ignore-submodules=none", "-z")
        listing = repository.run("diff-index", *options, nothing, "--", repository.prefix or ".")
        fields = os.fsdecode(listing).split("\0")[:-1]
        items = {}
        for about, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, id, status = about.split()
            items[path] = _GitEntry(_UNMERGED if status == "U" else mode, id)
        label = f"{repository.root} as staged"
        super().__init__(repository, items, label, repository.find_commit("HEAD"))


def _check_item(item: _GitEntry) -> None:
    if item.mode == _SUBMODULE:
        raise FileError(
            "unreadable",
            "The path is in a submodule, whose files this repository does not hold.",
            "Copy the files into the Space.",
        )
    if item.mode == _UNMERGED:
        raise FileError(
            "unreadable",
            "The file has an unresolved merge conflict in the index.",
            "Resolve the conflict, then `git add` the file.",
        )


def _check_link_size(size: int) -> None:
    if size > 4096:  # No system could check out a longer one.
        raise FileError(*BROKEN_LINK)
