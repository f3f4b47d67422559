"""Write files so that a crash leaves the old content or the new."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from spacekit.errors import RefusedError, SpacekitError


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
