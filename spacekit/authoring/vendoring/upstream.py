"""Read and validate what a source offers now, from a folder or from git."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from spacekit.authoring.validate.checks import check_canvas
from spacekit.authoring.validate.finding_spaces import find_unloaded
from spacekit.authoring.vendoring.address import PROTOCOLS, SourceAddress, without_logins
from spacekit.authoring.vendoring.copies import Texts, copy_of, own_paths
from spacekit.core.errors import NotFoundError, RefusedError, SpacekitError
from spacekit.core.text import one_line, shortened
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import DefinitionError, errors
from spacekit.definitions.names import MEMORY
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.worktrees import work_tree_top
from spacekit.definitions.space_file import read_space_file

_GIT_SECONDS = 300
# These say how to reach a server. The other GIT_* variables may be a hook's, about its repository.
_KEPT_VARIABLES = re.compile(
    r"(?!GIT_)|GIT_(SSH|SSL_|HTTP_|PROXY_|EXEC_PATH|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY|VALUE))"
)
_NO_PROMPT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
_GIT_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.symlinks=true",
    "core.sparseCheckout=false",
    "maintenance.auto=false",
    "gc.auto=0",
)
_NO_FILTERS = "* -filter -text -ident -working-tree-encoding\n"


class _GitError(SpacekitError):
    """`message` is what git said."""


class Offer(NamedTuple):
    texts: Texts
    commit: str | None
    notes: tuple[str, ...]


class _FetchedCommit:
    """The commit that `ref` names at `url`, in a scratch folder. Git runs no hook and cannot ask.

    Both have passed `SourceAddress.check`.
    """

    def __init__(self, url: str, ref: str | None, scratch: Path) -> None:
        self._url, self._scratch = url, scratch
        self._folders: dict[str, Path] = {}
        try:
            try:
                self.commit = self._fetch(ref or "HEAD", "sha1")
            except _GitError as error:
                if "mismatched algorithms" not in error.message:
                    raise
                self.commit = self._fetch(ref or "HEAD", "sha256")
        except _GitError as error:
            raise SpacekitError(
                f"Cannot fetch {ref or 'HEAD'} from {url}. Git says: {error.message}",
                "Check the URL and the ref. Git may not prompt here, so a private repository needs "
                "a credential helper or an SSH agent.",
            ) from None

    def folder(self, path: str) -> Path:
        """The files below `path` in the commit, on disk. The repository's top is `.`."""
        if path not in self._folders:
            tree = f"{self.commit}:{'' if path == '.' else path}"
            target = self._scratch / f"files-{len(self._folders)}"
            target.mkdir()
            try:
                listing = self._git("ls-tree", "-r", tree, "--", MEMORY.folder)
            except _GitError:
                message = f"{self._url} has no folder '{path}' at {self.commit[:10]}."
                raise NotFoundError(message, "Check the path and the ref.") from None
            if re.search("^160000 ", listing, re.MULTILINE):
                message = f"The memories of {self._url} are in a submodule, which is not fetched."
                raise RefusedError(message, "Give the URL of the submodule's repository.")
            self._git("read-tree", tree)
            self._git(f"--work-tree={target}", "checkout-index", "--all")
            self._folders[path] = target
        return self._folders[path]

    def _fetch(self, ref: str, hashes: str) -> str:
        self._repository = self._scratch / f"{hashes}.git"
        (self._repository / "info").mkdir(parents=True)
        self._git("init", "--quiet", "--bare", "--template=", f"--object-format={hashes}")
        (self._repository / "info/attributes").write_text(_NO_FILTERS, encoding="utf-8")
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        try:
            self._git(*fetch, "--depth=1", "--", self._url, ref)
            ref = "FETCH_HEAD"
        except _GitError:
            if not re.fullmatch("[0-9a-fA-F]{4,64}", ref):
                raise
            # A server knows no shortened id, and may not serve a commit by its id at all.
            everything = ("refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
            self._git(*fetch, "--", self._url, *everything)
        return self._git("rev-parse", "--verify", f"{ref}^{{commit}}").strip()

    def _git(self, *arguments: str) -> str:
        settings = [part for setting in _GIT_SETTINGS for part in ("-c", setting)]
        try:
            process = subprocess.Popen(
                ["git", *settings, f"--git-dir={self._repository}", *arguments],
                cwd=self._scratch,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # With no terminal, ssh cannot ask either.
            )
        except FileNotFoundError:
            message = "This needs the git program, and there is none on PATH."
            raise SpacekitError(message, "Install git.") from None
        with process:
            try:
                output, problem = process.communicate(timeout=_GIT_SECONDS)
            except subprocess.TimeoutExpired:
                message = f"Git did not finish with {self._url} in {_GIT_SECONDS} seconds."
                raise SpacekitError(message, "Check the network, and try again.") from None
            finally:
                _stop(process)
        if process.returncode:
            raise _GitError(shortened(one_line(" ".join(without_logins(problem).split())), 400))
        return output


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if _KEPT_VARIABLES.match(name)}
    wanted = os.environ.get("GIT_ALLOW_PROTOCOL", ":".join(PROTOCOLS)).split(":")
    allowed = ":".join(protocol for protocol in PROTOCOLS if protocol in wanted)
    return kept | _NO_PROMPT | {"GIT_ALLOW_PROTOCOL": allowed, "LC_ALL": "C"}


def _stop(process: "subprocess.Popen[str]") -> None:
    """Ctrl-C does not reach a process in another session, nor the helpers that it started."""
    if process.poll() is None:
        if sys.platform == "win32":
            process.kill()
        else:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Upstreams:
    """Fetches each ref once, so that all Spaces of one update get the same commit."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._fetched: dict[tuple[str, str | None], _FetchedCommit] = {}

    def offer(self, space: Path, pin: str, address: SourceAddress) -> Offer:
        address.check()
        folder, commit = self._locate(space, address)
        source = FolderSource(folder)
        label = f"{address.path} in {address.source}" if address.path else address.source
        _require_valid(source, label)
        if not (texts := copy_of(source, pin)):
            raise NotFoundError(
                f"{label} has no memories of its own to copy.",
                "Name the folder that holds memory/. Within a repository, give it with --path.",
            )
        notes = tuple(
            f"'{other}' is left out, since {label} copies it from elsewhere. If you need it, add "
            "it from its own source."
            for other in read_space_file(source).pins
        )
        return Offer(texts, commit, notes)

    def _locate(self, space: Path, address: SourceAddress) -> tuple[Path, str | None]:
        url, path = address.source, PurePosixPath(address.path or "").as_posix()
        if not address.is_url:
            given, folder = Path(os.path.realpath(space / url)), address.folder(space)
            if not os.path.isdir(given):
                raise NotFoundError(
                    f"There is no folder {given}.", "Give a Space's folder or a git URL."
                )
            if not folder.is_relative_to(given):
                message = f"The path '{path}' is a link that leads out of {url}."
                raise RefusedError(message, "Give the folder that it leads to.")
            if _is_bare_repository(given):
                url = str(given)
            elif not address.ref:
                _require_other(space, folder)
                return folder, None
            elif top := work_tree_top(given):
                url, path = top, folder.relative_to(top).as_posix()
            else:
                message = f"{given} is not in a git repository, so it has no refs."
                raise RefusedError(message, "Leave the ref out.")
        key = url, address.ref
        if key not in self._fetched:
            self._fetched[key] = _FetchedCommit(*key, Path(tempfile.mkdtemp(dir=self._scratch)))
        return self._fetched[key].folder(path), self._fetched[key].commit


def _is_bare_repository(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _require_other(space: Path, folder: Path) -> None:
    if folder == space or folder.is_relative_to(space / MEMORY.folder):
        raise RefusedError(
            "A Space cannot copy its own memories.", "Give the folder of another Space."
        )


def _require_valid(source: FolderSource, label: str) -> None:
    """Only what is copied counts: a broken agent in the source stops nobody."""
    paths = own_paths(source)
    found = check_canvas(Canvas.load(Catalog(source), paths))
    found += [one for one in find_unloaded(source, paths) if one.code == "outside-space"]
    found += read_space_file(source).findings  # It tells which memories are the source's own.
    if problems := errors(found):
        error = DefinitionError(sorted(problems))
        raise RefusedError(
            f"Nothing was copied, since {label} has errors:\n{error.message}", error.help
        )
