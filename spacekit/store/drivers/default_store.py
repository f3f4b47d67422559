"""Where a Space's store is when nobody names one.

In a git repository it is in the common git folder. `git clean -x` leaves that alone, and all
worktrees share it. A `.spacekit/` folder that exists goes first, since it may be a mounted volume.
"""

import logging
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spacekit.core.errors import StoreError
from spacekit.definitions.names import STATE_FOLDER
from spacekit.definitions.sources.folder import FolderSource, is_space
from spacekit.definitions.sources.worktrees import GitPlace, git_place, same_place_in_main_checkout
from spacekit.definitions.space_file import read_space_file
from spacekit.store.drivers import sqlite_file

_log = logging.getLogger("spacekit")

_FILE = "store.db"
_FOLDER_IN_GIT = "spacekit"
_MADE_BY_SPACEKIT = {".gitignore", _FILE, f"{_FILE}-wal", f"{_FILE}-shm"}


class _Places(NamedTuple):
    """Where the store of one Space can be."""

    in_checkouts: list[Path]
    """In a `.spacekit/` folder: the main checkout's first, and the Space's own last."""
    in_git: Path | None = None
    in_outer_git: Sequence[Path] = ()
    """A repository around its own had it before `git init` was run further in."""

    def stores_in_git(self) -> list[Path]:
        return [one for one in (self.in_git, *self.in_outer_git) if one and os.path.lexists(one)]


def default_path(space: Path) -> Path:
    """Raises if the Space has two stores, since a run would miss what the other holds."""
    return _choose(_places(space))


def _choose(places: _Places) -> Path:
    with_folder = [path for path in places.in_checkouts if os.path.lexists(path.parent)]
    found = [path for path in with_folder if os.path.lexists(path)] or with_folder[:1]
    found[:0] = places.stores_in_git()
    if len(found) > 1:
        raise _two_stores(*found[:2])
    return found[0] if found else places.in_git or places.in_checkouts[-1]


def _places(space: Path) -> _Places:
    own = space / STATE_FOLDER / _FILE
    if not (place := git_place(space)):
        return _Places([own])
    shared, outer = place.common / _FOLDER_IN_GIT / place.below / _FILE, []
    inner = place
    while inner.top.name and (around := git_place(inner.top.parent)):
        outer.append(around.common / _FOLDER_IN_GIT / space.relative_to(around.top) / _FILE)
        inner = around
    if not (main := same_place_in_main_checkout(space)):
        return _Places([own], shared, outer)
    if len({read_space_file(FolderSource(one)).name for one in (space, main)} - {None}) < 2:
        return _Places([main / STATE_FOLDER / _FILE, own], shared, outer)
    _log.warning(
        "The Space in %s has another name, so this worktree has a store of its own, which "
        "`git worktree remove` deletes. To keep its memory, pass --store.",
        main,
    )
    return _Places([own], place.own / _FOLDER_IN_GIT / place.below / _FILE)


def _two_stores(kept: Path, other: Path) -> StoreError:
    if not os.path.lexists(other):
        return StoreError(
            f"This Space has a store at {kept}, and the folder {other.parent} asks for another.",
            f"Remove that folder. Or, if the store belongs there, stop what uses it and move "
            f"{_FILE} into it, with any {_FILE}-wal.",
        )
    away = other.parent if other.parent.name == STATE_FOLDER else other
    return StoreError(
        f"This Space has two stores: {kept} and {other}.",
        f"To join them, stop what uses them and run {_joining(kept, other)}. Then move {away} "
        "away. Access tokens are not carried over.",
    )


def _joining(kept: Path, other: Path) -> str:
    source, target = (f"--store {shlex.quote(str(path))}" for path in (other, kept))
    return f"`spacekit store export {source} | spacekit store import - {target}`"


def path_to_open(space: Path) -> Path:
    """`default_path`, unless the Space was moved and would start afresh beside its old store."""
    store = default_path(space)
    if os.path.lexists(store) or not (place := git_place(space)):
        return store
    name = read_space_file(FolderSource(space)).name
    for left in _stores_without_space(place):
        if name and name in sqlite_file.space_names(left):
            store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            raise StoreError(
                f"The Space '{name}' has been moved, and its store is still at {left}.",
                f"Stop what uses it, and move that file, with any {_FILE}-wal, to {store.parent}.",
            )
        if not name:
            _log.warning(
                "%s is the store of a folder that has no Space. If this Space was moved from "
                "there, get its entries back with %s.",
                *(left, _joining(store, left)),
            )
    return store


def left_by_earlier_space(folder: Path) -> Path | None:
    """The store in a git folder that a new Space at this path would take for its own."""
    return next(iter(_places(folder).stores_in_git()), None)


def _stores_without_space(place: GitPlace) -> list[Path]:
    stores = place.common / _FOLDER_IN_GIT
    found = (path for path in stores.rglob(_FILE) if path.parent.name != STATE_FOLDER)
    return sorted(one for one in found if not is_space(place.top / one.parent.relative_to(stores)))


class Move(NamedTuple):
    old: Path
    new: Path
    obstacle: str | None
    """Why the store stays where it is, if it does."""


def move_into_git_folder(space: Path, *, dry_run: bool) -> Move | None:
    """Put a store of a `.spacekit/` folder out of reach of `git clean`. None if there is none."""
    places = _places(space)
    old, new = _choose(places), places.in_git
    if not new or old.parent.name != STATE_FOLDER or not os.path.lexists(old):
        return None
    if old.is_symlink() or old.parent.is_symlink():
        return Move(old, new, "it is a link")
    if os.path.ismount(old.parent) or os.path.ismount(old):
        return Move(old, new, "it is mounted")
    if not set(os.listdir(old.parent)) <= _MADE_BY_SPACEKIT:
        return Move(old, new, "its folder holds other files too")
    try:
        with sqlite_file.held_alone(old):
            if not dry_run:
                new.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                old.rename(new)  # It fails across mounts, where a copy would not be atomic.
                old.with_name(f"{_FILE}-shm").unlink(missing_ok=True)  # A killed process left it.
    except sqlite_file.InUseError:
        return Move(old, new, "it is open")
    except OSError as error:
        return Move(old, new, f"it cannot be moved ({error.strerror})")
    if not dry_run and set(os.listdir(old.parent)) <= {".gitignore"}:
        (old.parent / ".gitignore").unlink(missing_ok=True)
        old.parent.rmdir()
    return Move(old, new, None)
