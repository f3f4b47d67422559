"""Where a pin's seeds come from, and which such places are refused."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from spacekit.core import credentials
from spacekit.core.errors import RefusedError
from spacekit.definitions.sources.worktrees import work_tree_top
from spacekit.definitions.space_file import Pin

PROTOCOLS = ("https", "ssh", "http", "git", "file")

_URL = re.compile(r"[^/\\:]{2,}:")  # As git tells a URL from a path. One letter is a drive.
_HOST = r"(\w[\w.+-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])"
_ALLOWED_URL = re.compile(
    rf"({'|'.join(PROTOCOLS)})://{_HOST}(:\d+)?/.*|file:///.+|{_HOST}:(?![:-]|//).+"
)
_LOGIN = re.compile(r"https?://.*[@?#]|(?!file:)(\w+://)?+[^/:]*:(?!//)[^/]*@", re.IGNORECASE)
_REF = re.compile(r"(?!.*\.\.|.*@\{)[^-+\s:^~?*\[\\][^\s:^~?*\[\\]{0,255}")


class SourceAddress(NamedTuple):
    source: str
    ref: str | None = None
    path: str | None = None

    @classmethod
    def of(cls, pin: Pin) -> "SourceAddress":
        return cls(pin.source, pin.ref, pin.path)

    @property
    def is_url(self) -> bool:
        return bool(_URL.match(self.source))

    def folder(self, space: Path) -> Path:
        """The Space that is meant, unless the source is a URL."""
        return Path(os.path.realpath(space / self.source / (self.path or "")))

    def check(self) -> None:
        """No message repeats a value, since it may hold a credential of an unknown form."""
        given = [value for value in self if value is not None]
        if not all(value and value.isprintable() for value in given):
            raise RefusedError(
                "The source, its ref or its path is empty or holds control characters.",
                "Give a folder or a git URL.",
            )
        if any(map(credentials.first, given)) or (self.is_url and _LOGIN.match(self.source)):
            raise RefusedError(
                "The source holds a login or a query, and spacekit.toml is committed.",
                "Give the plain URL. Git takes the login from a credential helper or an SSH key.",
            )
        if self.source.startswith("-") or (self.is_url and not _ALLOWED_URL.fullmatch(self.source)):
            raise RefusedError(
                "The source is neither a folder nor a git URL of a kind that is fetched.",
                f"Use {', '.join(f'{one}://' for one in PROTOCOLS)} or user@host:path. Start an "
                "unusual folder's name with ./.",
            )
        if self.ref and not _REF.fullmatch(self.ref):
            raise RefusedError("The ref is not valid.", "Give a branch, a tag or a commit id.")
        if self.path and re.search(r"^[/-]|[\\:]|(^|/)\.\.(/|$)", self.path):
            raise RefusedError(
                "The path does not name a folder within the source.",
                "Give the Space's folder from the source's top, such as spaces/shared.",
            )


def address_to_pin(space: Path, source: str, ref: str | None, path: str | None) -> SourceAddress:
    """A folder is looked for from the Space, then from here, and is written from the Space."""
    address = SourceAddress(source, ref, path)
    address.check()
    if address.is_url:
        return address
    given = Path(os.path.expanduser(source))
    found = next(filter(os.path.isdir, (space / given, given)), space / given)
    folder = Path(os.path.realpath(found))
    if given.is_absolute() and not in_one_repository(space, folder):
        return address._replace(source=folder.as_posix())
    written = Path(os.path.relpath(folder, space)).as_posix()
    unusual = written.startswith("-") or _URL.match(written)
    return address._replace(source=f"./{written}" if unusual else written)


def in_one_repository(one: Path, other: Path) -> bool:
    top = work_tree_top(one)
    return top is not None and top == work_tree_top(other)


def without_logins(text: str) -> str:
    """Git's messages may quote a URL into which its settings have put a login."""
    return credentials.redact(re.sub(r"(?<=://)[^\s/]*@", "", text))
