"""The interface through which a Space's files are read, wherever they are kept."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from spacekit.core import limits
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import STATE_FOLDER

# Arguments of a FileError, so that a folder and a git commit report these alike.
BROKEN_LINK = ("unreadable", "The path is a broken link.", "Mend or delete the link.")
NOT_A_FILE = ("unreadable", "The path is not a regular file.", "Replace it with a Markdown file.")


class Origin(NamedTuple):
    """Which version of a Space a source holds, as far as that is known."""

    commit: str | None = None
    bundle: str | None = None


class Source(Protocol):
    """The files of one Space. Paths are relative to the Space and use `/`."""

    label: str
    """How messages name this source."""

    def read(self, path: str) -> bytes | None:
        """The file's content, or None if there is none. Raises FileError if it is refused."""

    def paths(self) -> list[str]:
        """Every file below `memory/` and `agents/`, sorted."""

    def others(self) -> Iterable[str]:
        """The other files at any depth, to find misplaced files and further Spaces among them.

        A source may leave out what is hidden or is not the authors' own, such as `node_modules`.
        """
        return ()

    def origin(self) -> Origin:
        return Origin()

    def require_unchanged(self) -> None:
        """Raise if files that must never change have."""
        return

    def underlying(self) -> "Source":
        """The source that knows where the files are, if this one only wraps another."""
        return self

    def close(self) -> None:
        """Release the files or processes that the source keeps open, if any."""
        return


class NoFiles(Source):
    """The source of a store that was opened by itself."""

    label = "a store that was opened without its Space"

    def read(self, path: str) -> None:
        return None

    def paths(self) -> list[str]:
        return []


def has_file(source: Source, path: str) -> bool:
    """True also for a file that is there but is refused."""
    try:
        return source.read(path) is not None
    except FileError:
        return True


def check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise FileError(
            "limit",
            f"The file has {size:,} bytes, past the limit of 5 MB.",
            "Split it into several memories.",
        )


def check_link_target(parts: tuple[str, ...] | None) -> None:
    """Refuse a link whose target, as `parts` below the Space, is outside (None) or private."""
    if parts is None or {STATE_FOLDER, ".git"} & set(parts):
        raise FileError(
            "outside-space",
            "The path is a link that leads out of the Space.",
            "Move the target into the Space, or replace the link with a copy.",
        )
