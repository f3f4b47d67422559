"""Write files whole: one, or several that all change or none does.

Editors take turns, and an edited file keeps its BOM and line ends.
"""

import codecs
import os
import re
import secrets
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from spacekit.core.errors import RefusedError, SpacekitError
from spacekit.core.text import lines_of


def write_all(files: Mapping[Path, bytes | None]) -> None:
    """Give each file its content, or delete it for None. After a failure, all are as they were.

    A link stays, and its target is written. Deleting removes the link itself.

    Old and new content is put beside each file first, so that only renames remain. A crash can
    still fall between two of those. They follow the order given, with deletions last, so that text
    which moves is always in one of its two files.
    """
    written = {str(path).casefold() for path, data in files.items() if data is not None}
    deleted = [path for path, data in files.items() if data is None]
    # On a disk that ignores letter case, a late deletion of `a.md` would take the new `A.md`.
    respelled = [path for path in deleted if str(path).casefold() in written]
    with _signals_held(), ExitStack() as leftovers, ExitStack() as undo:

        def delete(path: Path) -> None:
            with _writing(path):
                if not path.is_symlink():
                    _mode_of(path)  # Raises for a folder, which the rename would hide whole.
                os.replace(path, old := _temporary_beside(path, leftovers))
            undo.callback(os.replace, old, path)

        staged = []
        for path, data in files.items():
            if data is not None:
                with _writing(path):
                    target = Path(os.path.realpath(path))
                    _make_folder(target.parent, leftovers)
                    new = _staged(target, data, leftovers)
                    old = None
                    if target.exists():
                        old = _staged(target, target.read_bytes(), leftovers)
                staged.append((target, old, new))
        for path in respelled:
            delete(path)
        for target, old, new in staged:
            with _writing(target):
                os.replace(new, target)
            undo.callback(partial(os.replace, old, target) if old else target.unlink)
        for path in deleted:
            if path not in respelled:
                delete(path)
        undo.pop_all()


def remove_emptied_folders(files: Mapping[Path, bytes | None], top: Path) -> None:
    """After `write_all`: remove the folders below `top` that its deletions have left empty."""
    for path in (path for path, data in files.items() if data is None):
        for folder in path.parents:
            if top in folder.parents:
                _quietly(folder.rmdir)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends well.

    A link stays, and its target is written. The mode stays too, unless the file is to be `private`.
    """
    target = Path(os.path.realpath(path))
    with _writing(path), ExitStack() as leftovers:
        temporary = _temporary_beside(target, leftovers)
        with _synced_file(temporary, _mode_of(path), private) as file:
            yield file
        os.replace(temporary, target)


def _staged(target: Path, data: bytes, leftovers: ExitStack) -> Path:
    """A temporary file with `data`, which is ready to be renamed to `target`."""
    temporary = _temporary_beside(target, leftovers)
    with _synced_file(temporary, _mode_of(target)) as file:
        file.write(data)
    return temporary


def _temporary_beside(path: Path, leftovers: ExitStack) -> Path:
    """Its name is hidden, so that the watcher and validation pass over it."""
    temporary = path.parent / f".spacekit-{secrets.token_hex(8)}.tmp"
    leftovers.callback(_quietly, temporary.unlink)
    return temporary


@contextmanager
def _synced_file(path: Path, mode: int | None, private: bool = False) -> Iterator[BinaryIO]:
    with open(path, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as file:
        if mode is not None and not private:
            os.chmod(path, mode)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _make_folder(folder: Path, leftovers: ExitStack) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, leftovers)
        folder.mkdir()
        leftovers.callback(_quietly, folder.rmdir)  # It is empty only after a failure.


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpacekitError(
            f"Cannot write {path}: {error.strerror}.",
            "Check that its folder exists, is writable and has room.",
        ) from error


@contextmanager
def _signals_held() -> Iterator[None]:
    """Ctrl-C and a request to end take effect after the block."""
    received: list[int] = []
    try:
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                    number = getattr(signal, name, None)
                    if number and (usual := signal.getsignal(number)) is not None:
                        handlers.callback(signal.signal, number, usual)
                        signal.signal(number, lambda arrived, _: received.append(arrived))
            yield
    finally:
        for arrived in dict.fromkeys(received):
            signal.raise_signal(arrived)


def _mode_of(path: Path) -> int | None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):  # A rename would put a file in place of the pipe or the device.
        what = "a folder" if stat.S_ISDIR(mode) else "a pipe, a socket or a device"
        raise RefusedError(f"Cannot write {path}: it is {what}.", "Name a regular file.")
    return stat.S_IMODE(mode)


def first_bytes(path: Path) -> bytes:
    """Enough to tell what kind of file is about to be replaced. Empty if there is none."""
    if not os.path.isfile(path):
        return b""
    try:
        with path.open("rb") as file:
            return file.readline(100)
    except OSError as error:
        message = f"Cannot tell whether {path} may be replaced: {error.strerror}."
        raise RefusedError(message, "Check its permissions, or name another file.") from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Take turns with other threads and processes, with no lock file. Windows has no such lock."""
    if sys.platform == "win32":
        yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def encoding_of(data: bytes) -> str:
    """The codec that reads this file, and writes it back with a BOM only if it has one."""
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def line_end_of(text: str) -> str:
    """The end of its first line, which new lines get too."""
    return end[0] if (end := re.search(r"\r\n?|\n", text)) else "\n"


def encode_like(original: bytes, text: str) -> bytes:
    """`text`, an edit of the decoded `original`, with that file's BOM and line ends."""
    old_text = original.decode("utf-8-sig")
    old, usual = lines_of(old_text), line_end_of(old_text)
    unended = bool(old) and not old[-1].endswith(("\r", "\n"))
    if unended:
        old[-1] += usual
    bare, new = ([line.rstrip("\r\n") for line in lines] for lines in (old, lines_of(text)))
    most = min(len(old), len(new))
    head = next((n for n in range(most) if bare[n] != new[n]), most)
    tail = next((n for n in range(most - head) if bare[~n] != new[~n]), most - head)
    between = dict(zip(bare[head : len(old) - tail], old[head:], strict=False))
    middle = [between.get(line, line + usual) for line in new[head : len(new) - tail]]
    lines = old[:head] + middle + old[len(old) - tail :]
    if unended and lines:
        lines[-1] = lines[-1].rstrip("\r\n")
    # A lone surrogate passes here, so that the parser refuses it with a finding.
    return "".join(lines).encode(encoding_of(original), errors="surrogatepass")
