"""The git repository around a Space, reached through git's own commands.

GitPython's object and index readers fail on SHA-256 repositories and on index version 4, so only
its command wrapper is used.
"""

import os
import re
import shlex
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

from spacekit.core.errors import NotFoundError, SpacekitError
from spacekit.core.text import one_line
from spacekit.definitions.sources.worktrees import git_folder, project_of, work_tree_top

_PATHS_IN_ONE_COMMAND = 500


class NoRepositoryError(SpacekitError):
    """There is no git program, or the folder is in no repository that git will use."""


class Repository:
    """The repository that holds `folder`. The folder itself need not exist any more."""

    def __init__(self, folder: Path) -> None:
        self.root = Path(os.path.realpath(folder))
        self._environment = {"GIT_LITERAL_PATHSPECS": "1", **_hook_environment(self.root)}
        self.top = next(one for one in (self.root, *self.root.parents) if os.path.isdir(one))
        status, output, problem = self._execute("rev-parse", "--show-toplevel")
        self.top = Path(os.path.realpath(os.fsdecode(output.removesuffix(b"\n"))))
        if status or not self.root.is_relative_to(self.top):
            raise _no_repository(self.root, problem)
        self.prefix = "".join(f"{part}/" for part in self.root.relative_to(self.top).parts)
        """What git puts before a path of the Space: empty, or ending in `/`."""

    def run(self, *arguments: str) -> bytes:
        """The output of a git command, started at the top of the work tree."""
        status, output, problem = self._execute(*arguments)
        if status:
            raise SpacekitError(
                f"`git {arguments[0]}` failed in {self.top}: {one_line(problem)}",
                "Check the repository with `git status` and `git fsck`.",
            )
        return output

    def find_commit(self, ref: str) -> str | None:
        """The id of the commit that `ref` names, if there is one."""
        if ref.startswith("-") or not re.fullmatch("[^\0\ud800-\udfff]{1,1024}", ref):
            return None
        # Two steps, since a suffix would become part of the pattern in a ref such as `:/fix`.
        for suffix in ("", "^{commit}"):
            status, output, _ = self._execute("rev-parse", "--verify", "--quiet", ref + suffix)
            ref = os.fsdecode(output).strip()
            if status or not re.fullmatch("[0-9a-f]+", ref):
                return None
        return ref

    def commit(self, ref: str) -> str:
        if found := self.find_commit(ref):
            return found
        if ref == "HEAD":
            raise NotFoundError(f"{self.top} has no commit yet.", "Commit the Space first.")
        raise NotFoundError(
            f"'{one_line(ref[:80])}' names no commit in {self.top}.",
            "Give a branch, a tag or a commit id. A shallow clone may need `git fetch` first.",
        )

    def merge_base(self, one: str, other: str) -> str:
        """The commit at which the histories of two commit ids parted."""
        status, output, _ = self._execute("merge-base", one, other)
        if status:
            raise NotFoundError(
                f"The commits {one[:10]} and {other[:10]} share no history in {self.top}.",
                "In a shallow clone, run `git fetch --unshallow`. Or give two refs, with no `...`.",
            )
        return output.decode().strip()

    def oldest_fetched(self) -> set[str]:
        """The commits at which the history of a shallow clone is cut. Any other has none."""
        path = os.fsdecode(self.run("rev-parse", "--git-path", "shallow").removesuffix(b"\n"))
        try:
            return set((self.top / path).read_text(encoding="ascii").split())
        except FileNotFoundError:
            return set()

    def start(self, *arguments: str) -> Any:
        """A running git command, with pipes for its input and output."""
        return self._call(arguments, as_process=True, istream=PIPE)

    def _execute(self, *arguments: str) -> tuple[int, bytes, str]:
        status, output, problem = self._call(
            arguments,
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
        )
        return status, output, problem

    def _call(self, arguments: tuple[str, ...], **options: Any) -> Any:
        missing = NoRepositoryError(
            "This needs the git program, and there is none on PATH.", "Install git."
        )
        try:
            from git import Git, GitCommandNotFound
        except ImportError as error:  # GitPython looks for git while it is imported.
            raise missing from error
        try:
            command = [Git.GIT_PYTHON_GIT_EXECUTABLE, *arguments]
            return Git(self.top).execute(command, env=self._environment, **options)
        except GitCommandNotFound as error:
            raise missing from error


def _no_repository(root: Path, problem: str) -> NoRepositoryError:
    top = work_tree_top(root)
    if not (top and problem) or "not a git repository (or any" in problem:
        said = f" Git says: {one_line(problem)}" if problem else ""
        return NoRepositoryError(
            f"{root} is not in a git repository.{said}",
            "Run `git init` and commit the Space, or pass the path of a clone.",
        )
    reason = problem.partition("To add an exception")[0].removeprefix("fatal: ")
    help = "Mend that, until `git status` works there."
    if "safe.directory" in problem:
        command = f"git config --global --add safe.directory {shlex.quote(top)}"
        help = f"Another user owns it. If you trust them, run `{one_line(command)}`."
    said = one_line(re.sub(r"\s*\n\s*", " ", reason).strip(" ."))
    return NoRepositoryError(f"Git will not use the repository at {top}: {said}.", help)


def _hook_environment(root: Path) -> dict[str, str]:
    """Restate the variables that git gives a hook, so that they hold for `root` in any folder."""
    given = {
        name: value
        for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        if (value := os.environ.get(name))
    }
    # If a hook has changed folder, git itself finds a relative index from the top.
    found = {name: os.path.abspath(path) for name, path in given.items() if os.path.exists(path)}
    top = work_tree_top(root) if given else None
    if "GIT_DIR" in given and "GIT_WORK_TREE" not in given:
        # With GIT_DIR alone, git takes the folder it starts in for the top of the work tree.
        found["GIT_WORK_TREE"] = str(top or Path.cwd())
        if top:
            found["GIT_DIR"] = os.path.join(top, ".git")
    if not top:
        return found
    if tree := found.get("GIT_WORK_TREE") if "GIT_WORK_TREE" in given else None:
        real = Path(os.path.realpath(tree))
        if root.is_relative_to(real) and real.is_relative_to(top):
            return found  # No other repository lies between that work tree and the Space.
        found |= {"GIT_DIR": os.path.join(top, ".git"), "GIT_WORK_TREE": top}
    if index := given.get("GIT_INDEX_FILE"):
        own = os.path.realpath(git_folder(top))
        if _is_foreign(found.get("GIT_INDEX_FILE") or os.path.join(top, index), own):
            found["GIT_INDEX_FILE"] = os.path.join(own, "index")
    return found


def _is_foreign(index: str, own: str) -> bool:
    """Whether `index` is of another repository, as when a hook looks into a submodule."""
    folder = os.path.realpath(os.path.dirname(index))
    # `.git/index` cannot be meant for a work tree whose `.git` is a file.
    return folder != own and (os.path.isfile(folder) or os.path.isfile(f"{folder}/HEAD"))


class Blobs:
    """Reads any number of objects through two lasting processes. Safe between threads."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._lock = threading.Lock()
        self._processes: dict[str, Any] = {}
        self._owner = os.getpid()

    def read(self, id: str, check_size: Callable[[int], None]) -> bytes:
        """The object's content, unless `check_size` raises on its size."""
        if self._owner != os.getpid():  # A forked child must not share its parent's pipes.
            self._lock, self._processes, self._owner = threading.Lock(), {}, os.getpid()
        with self._lock:
            check_size(self._ask("--batch-check", id)[0])
            return self._ask("--batch", id)[1]

    def _ask(self, mode: str, id: str) -> tuple[int, bytes]:
        # A process is reused only after a whole answer, so half of one cannot pass for the next.
        process = self._processes.pop(mode, None) or self._repository.start("cat-file", mode)
        try:
            process.stdin.write(f"{id}\n".encode())
            process.stdin.flush()
            _, _, written = process.stdout.readline().split()
            size = int(written)
            wanted = size + 1 if mode == "--batch" else 0
            if len(data := process.stdout.read(wanted)) != wanted:
                raise EOFError
        except (OSError, ValueError, EOFError) as error:
            raise SpacekitError(
                f"Git cannot read the object {id} in {self._repository.top}.",
                "Check the repository with `git fsck`, or clone it again.",
            ) from error
        self._processes[mode] = process
        return size, data[:-1]

    def close(self) -> None:
        with self._lock:
            self._processes.clear()  # GitPython ends and reaps a process once it is dropped.


def ignored_among(files: Iterable[Path]) -> set[Path]:
    """The files that git ignores. Such a file is one person's, and must not reach a commit.

    Each must exist, and goes by its own repository. A link counts with what it leads to.
    """
    by_top = defaultdict[Path, dict[str, list[Path]]](lambda: defaultdict(list))
    for file in files:
        for real in (file.absolute().parent.resolve() / file.name, file.resolve()):
            top = project_of(real.parent)
            by_top[top][real.relative_to(top).as_posix()].append(file)
    ignored = set[Path]()
    for top, by_path in by_top.items():
        if not (top / ".git").exists():
            continue
        for start in range(0, len(by_path), _PATHS_IN_ONE_COMMAND):
            paths = list(by_path)[start : start + _PATHS_IN_ONE_COMMAND]
            listing = "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *paths
            with suppress(NoRepositoryError):
                for path in os.fsdecode(Repository(top).run(*listing)).split("\0"):
                    ignored.update(by_path.get(path, ()))
    return ignored
