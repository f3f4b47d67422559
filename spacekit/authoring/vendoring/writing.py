"""Change files in several folders: all of them, or none."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from spacekit.atomic_files import write_atomically


def write_all(files: Mapping[Path, bytes | None]) -> None:
    """None deletes a file. Old and new content is put beside each first, so only renames remain."""
    with _signals_held(), ExitStack() as leftovers, ExitStack() as undo:
        staged = []
        for path, data in files.items():
            old, new = _spare_name(path), _spare_name(path)
            _make_folder(path.parent, leftovers)
            for spare in (old, new):
                leftovers.callback(_discard, spare)
            if data is not None:
                write_atomically(new, data)
            if existed := path.exists():
                shutil.copy2(path, old)
                if data is not None:
                    shutil.copymode(path, new)
            staged.append((path, old if existed else None, None if data is None else new))
        # Deletions come first: a new name may differ from an old one only in letter case.
        for path, before, after in sorted(staged, key=lambda one: one[2] is not None):
            _put(after, path)
            undo.callback(_put, before, path)
        undo.pop_all()


def _put(content: Path | None, path: Path) -> None:
    if content is None:
        path.unlink(missing_ok=True)
    else:
        os.replace(content, path)


def _spare_name(path: Path) -> Path:
    return path.with_name(f".spacekit-{secrets.token_hex(8)}.tmp")


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _make_folder(folder: Path, leftovers: ExitStack) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, leftovers)
        folder.mkdir()
        leftovers.callback(remove_if_empty, folder)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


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
