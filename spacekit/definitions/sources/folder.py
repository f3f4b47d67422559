"""A Space as a folder on disk."""

import errno
import os
import re
import stat
import time
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path

from spacekit.core.errors import SpacekitError
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import KINDS, SPACE_FILE
from spacekit.definitions.sources.source import (
    BROKEN_LINK,
    NOT_A_FILE,
    Origin,
    Source,
    check_link_target,
    check_size,
)
from spacekit.definitions.sources.worktrees import git_file, git_folder, project_of, work_tree_top

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
NOT_AUTHORED = ("node_modules", "site-packages", "__pycache__")


def is_space(folder: Path) -> bool:
    return any(os.path.isdir(folder / kind.folder) for kind in KINDS)


def nearest_space(start: Path) -> Path | None:
    """The nearest Space at or above `start`, which is absolute.

    A folder whose `agents/` or `memory/` holds a program's code counts only if no other does.
    """
    candidates = [folder for folder in (start, *start.parents) if is_space(folder)]
    if len(candidates) > 1:
        return next(filterfalse(_holds_only_other_files, candidates), candidates[0])
    return candidates[0] if candidates else None


def space_from_top(start: Path, below: Path) -> Path:
    """The Space at `below` in the project around `start`, also from within a submodule."""
    places = [folder for folder in (start, *start.parents) if is_space(folder / below)]
    places = [
        top for top in places if (top / ".git").exists() and project_of(top / below) == top
    ] or [top for top in places if not _holds_only_other_files(top / below)]
    return (places[0] if places else project_of(start)) / below


def _holds_only_other_files(folder: Path) -> bool:
    has_others = False
    for kind in KINDS:
        for _, _, files in os.walk(folder / kind.folder):
            if any(name.endswith(kind.suffix) for name in files):
                return False
            has_others |= any(name[0] != "." and not name.endswith(".md") for name in files)
    return has_others and not (folder / SPACE_FILE).exists()


class FolderSource(Source):
    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self.label = str(self.root)
        self._listings: dict[str, tuple[int, set[str]]] = {}

    def read(self, path: str) -> bytes | None:
        try:
            target, status = self._follow(path)
            if not stat.S_ISREG(status.st_mode):  # Opening a named pipe would block.
                raise FileError(*NOT_A_FILE)
            if not self._is_spelled_as_on_disk(path):
                return None
            check_size(status.st_size)
            with open(target, "rb", buffering=0) as file:
                return file.readall()
        except UnicodeEncodeError:
            message = "This locale cannot spell the file's name."
            raise FileError("unreadable", message, "Set PYTHONUTF8=1.") from None
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise FileError(
                "unreadable",
                f"The file cannot be read: {error.strerror}.",
                "Check its permissions, and those of its folders.",
            ) from error

    def _is_spelled_as_on_disk(self, path: str) -> bool:
        """A disk that ignores letter case would open `a.agent.md` for `A.agent.md`."""
        above, slash, name = path.rpartition("/")
        other_case = (
            name.encode(errors="surrogateescape").swapcase().decode(errors="surrogateescape")
        )
        if not os.access(f"{self.label}/{above}{slash}{other_case}", os.F_OK):
            return True
        folder = self.label
        for part in path.split("/"):
            if not self._lists(folder, part):
                return False
            folder += os.sep + part
        return True

    def _lists(self, folder: str, name: str) -> bool:
        changed = os.stat(folder).st_mtime_ns
        listed_at, names = self._listings.get(folder, (0, set()))
        if listed_at != changed or name not in names:
            names = set(os.listdir(folder))
            names |= {unicodedata.normalize("NFC", one) for one in names}  # macOS may decompose.
            self._listings[folder] = changed, names
        return name in names

    def _follow(self, path: str) -> tuple[str, os.stat_result]:
        """Where `path` really is. Links are followed as long as they stay in the Space."""
        target = self.label
        for part in path.split("/"):
            target += os.sep + part
            status = os.lstat(target)
            if stat.S_ISLNK(status.st_mode):
                real = Path(os.path.realpath(target))
                inside = real.is_relative_to(self.root)
                check_link_target(real.relative_to(self.root).parts if inside else None)
                if not os.path.exists(real):
                    raise FileError(*BROKEN_LINK)
                target, status = str(real), os.stat(real)
        return target, status

    def paths(self) -> list[str]:
        return sorted(path for kind in KINDS for path in self.walk(kind.folder))

    def walk(self, path: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        """`path` if it is a file or is refused, else the files below it."""
        try:
            target, status = self._follow(path)
            if not stat.S_ISDIR(status.st_mode):
                yield path
            elif target not in above:  # A link back to a parent would never end.
                with os.scandir(target) as listing:
                    children = [(one.name, one.is_file(follow_symlinks=False)) for one in listing]
                for name, is_file in children:
                    if is_file:
                        yield f"{path}/{name}"
                    elif not name.startswith("."):
                        yield from self.walk(f"{path}/{name}", (*above, target))
        except FileError:
            yield path
        except OSError as error:
            if error.errno not in _ABSENT:
                raise SpacekitError(
                    f"Cannot list {self.root / path}: {error.strerror}.", "Check its permissions."
                ) from error

    def others(self) -> Iterator[str]:
        for folder, folders, files in os.walk(self.label):
            prefix = Path(folder).relative_to(self.root).as_posix() + "/"
            skipped = NOT_AUTHORED + (tuple(k.folder for k in KINDS) if prefix == "./" else ())
            folders[:] = [name for name in folders if name[0] != "." and name not in skipped]
            yield from (prefix.removeprefix("./") + name for name in files)

    def origin(self) -> Origin:
        return Origin(commit=_head_commit(self.label))


def _head_commit(folder: str) -> str | None:
    """The commit that is checked out around `folder`, from git's plain files if it has those.

    Every run records this, and starting git would cost more than the rest of the run.
    """
    if not (top := work_tree_top(folder)):
        return None
    git = git_folder(top)
    head = git_file(git, "HEAD")
    if head.startswith("ref: "):
        ref, common = head.removeprefix("ref: "), os.path.join(git, git_file(git, "commondir"))
        if ref == "refs/heads/.invalid":  # All that the file says in a reftable repository.
            tables = tuple(git_file(one, "reftable", "tables.list") for one in (git, common))
            return _reftable_head(top, tables, time.monotonic() // 60)
        head = git_file(common, ref)
        if not head:
            before, found, _ = (git_file(common, "packed-refs") + "\n").partition(f" {ref}\n")
            head = before.rpartition("\n")[2] if found else ""
    return head if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", head) else None


@lru_cache(maxsize=64)
def _reftable_head(top: str, tables: tuple[str, ...], minute: float) -> str | None:
    """Ask git. The last two arguments only say when to ask again.

    Each change of a ref names a new table in `tables`. `minute` ends a failure that has passed.
    """
    from spacekit.definitions.sources.repository import Repository

    try:
        return Repository(Path(top)).find_commit("HEAD")
    except SpacekitError:
        return None
