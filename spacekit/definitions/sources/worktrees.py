"""Where a folder is in its repository, by git's own small files. Git is not started."""

import os
import re
from pathlib import Path
from typing import NamedTuple


def work_tree_top(folder: str | Path) -> str | None:
    """The nearest folder with a `.git`, at or above the absolute `folder`. Git is not started."""
    folder = os.fspath(folder)
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def project_of(space: Path) -> Path:
    """The top of the Space's repository, or else the Space. A home folder is no project."""
    top = work_tree_top(space)
    return Path(top) if top and top != os.path.realpath(os.path.expanduser("~")) else space


def git_folder(top: str) -> str:
    """Where git keeps the `HEAD` and the index of the work tree at `top`."""
    git = os.path.join(top, ".git")
    if os.path.isfile(git):  # A linked worktree or a submodule.
        return os.path.join(top, git_file(git).removeprefix("gitdir: "))
    return git


def git_file(*parts: str) -> str:
    """The text of one of git's small files, which is empty if it cannot be read."""
    try:
        with open(os.path.join(*parts), "rb", buffering=0) as file:
            return os.fsdecode(file.readall()).strip()
    except OSError:
        return ""


class GitPlace(NamedTuple):
    top: Path
    below: Path
    """The way from `top` to the folder."""
    own: Path
    """The git folder of this work tree."""
    common: Path
    """The one that all worktrees share. In the main checkout, it is `own`."""


def git_place(folder: Path) -> GitPlace | None:
    """None outside a repository, and in a copied worktree whose git folder is not there."""
    if not (top := work_tree_top(folder)) or not git_file(git := git_folder(top), "HEAD"):
        return None
    common = os.path.join(git, git_file(git, "commondir"))
    own, shared = (Path(os.path.realpath(path)) for path in (git, common))
    return GitPlace(Path(top), folder.relative_to(top), own, shared)


def same_place_in_main_checkout(folder: Path) -> Path | None:
    """None unless `folder` is in a linked worktree. The place need not exist.

    A bare repository has no main checkout, so a folder in it stands for one.
    """
    if not (place := git_place(folder)) or place.own == place.common:
        return None
    common = place.common
    if named := re.search(
        r"(?m)^\s*worktree\s*=\s*\"?(.*?)\"?\s*$", git_file(str(common), "config")
    ):
        main = Path(os.path.realpath(common / named[1]))  # As a submodule has it.
    else:
        main = common.parent if common.name == ".git" else common / "spacekit"
    return main / place.below
