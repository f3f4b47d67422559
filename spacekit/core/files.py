"""Write files whole, one editor at a time, and with the line ends that they had."""

import codecs
import os
import re
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from spacekit.core.errors import RefusedError, SpacekitError


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends well.

    A link stays, and its target is written. The mode stays too, unless the file is to be `private`.
    """
    target = Path(os.path.realpath(path))
    # Hidden, so that the watcher and validation pass over it.
    temporary = target.parent / f".spacekit-{secrets.token_hex(8)}.tmp"
    try:
        mode = _mode_of(path)
        opener = partial(os.open, mode=0o600 if private else 0o666)
        with open(temporary, "xb", opener=opener) as file:
            if mode is not None and not private:
                os.chmod(temporary, mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise SpacekitError(
            f"Cannot write {path}: {error.strerror}.",
            "Check that its folder exists, is writable and has room.",
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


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


# Edit authors' files one editor at a time, and keep their line ends.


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


def encode_like(original: bytes, text: str) -> bytes:
    """`text`, an edit of the decoded `original`, with that file's BOM and line ends."""
    bom = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    old = original.removeprefix(bom).splitlines(keepends=True)
    new = text.encode(errors="surrogatepass").splitlines()  # The parser refuses a surrogate.
    first_end = re.search(rb"\r\n?|\n", original)
    usual = first_end[0] if first_end else b"\n"
    unended = bool(old) and not old[-1].endswith((b"\r", b"\n"))
    if unended:
        old[-1] += usual
    bare, most = [line.rstrip(b"\r\n") for line in old], min(len(old), len(new))
    head = next((n for n in range(most) if bare[n] != new[n]), most)
    tail = next((n for n in range(most - head) if bare[~n] != new[~n]), most - head)
    between = dict(zip(bare[head : len(old) - tail], old[head:], strict=False))
    middle = [between.get(line, line + usual) for line in new[head : len(new) - tail]]
    lines = old[:head] + middle + old[len(old) - tail :]
    if unended and lines:
        lines[-1] = lines[-1].rstrip(b"\r\n")
    return bom + b"".join(lines)
