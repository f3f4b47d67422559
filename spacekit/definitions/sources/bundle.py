"""A Space as a bundle: a zip with a manifest, verified when it is opened and read in place."""

import io
import json
import os
import re
import stat
import struct
import sys
import threading
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from spacekit.core import limits
from spacekit.core.errors import NotFoundError, RefusedError, SpacekitError
from spacekit.core.text import digest, one_line
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import KINDS, SPACE_FILE, is_space_name, name_line
from spacekit.definitions.sources.source import Origin, Source

_FORMAT = 2
"""Format 2 adds `name`. A Space without one is still packed in format 1."""
MANIFEST = "manifest.json"

_SHA256 = re.compile("[0-9a-f]{64}")
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # Signature; lengths of the name and the extra field.


@dataclass(frozen=True)
class Manifest:
    """What a bundle holds, and where that came from."""

    files: Mapping[str, str]
    """The SHA-256 of each file, by path."""
    bindings: Mapping[str, Any]
    """Each agent's bindings, for people and pipelines to read. Runs use the agent files."""
    commit: str | None
    dirty: bool | None
    """Whether the files differed from `commit`. None if there is no commit."""
    name: str | None = field(default=None, kw_only=True)
    """The Space's name."""

    @cached_property
    def digest(self) -> str:
        """One digest over paths and content, such that `sha256sum` can check it.

        The Space's name decides which entries its runs may reach, so it counts as a file `name`.
        """
        files = {**self.files, "name": digest(self.name)} if self.name else self.files
        return digest("".join(f"{files[path]}  {path}\n" for path in sorted(files)))

    def as_dict(self) -> dict[str, Any]:
        return {
            **({"format": _FORMAT, "name": self.name} if self.name else {"format": 1}),
            "digest": self.digest,
            "commit": self.commit,
            "dirty": self.dirty,
            "files": dict(self.files),
            "bindings": dict(self.bindings),
        }

    def encode(self) -> bytes:
        text = json.dumps(self.as_dict(), indent=2, sort_keys=True, ensure_ascii=False)
        return text.encode() + b"\n"


def _decode_manifest(data: bytes, label: str) -> Manifest:
    """The manifest of the bundle `label`, if it is well formed and agrees with its own digest."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        raise _damaged(label, f"{MANIFEST} is not JSON") from None
    match fields:
        case {"format": int(version)} if version > _FORMAT:
            raise RefusedError(
                f"The bundle {label} has format {version}, newer than the format {_FORMAT} that "
                "this release reads.",
                "Upgrade spacekit here, or pack the Space with this release.",
            )
        case {
            "format": int(version),
            "digest": str(stated),
            "commit": str() | None as commit,
            "dirty": bool() | None as dirty,
            "files": dict(files),
            "bindings": dict(bindings),
        } if (
            (version == 1 or (version == _FORMAT and is_space_name(fields.get("name"))))
            and (commit is None or _COMMIT.fullmatch(commit))
            and all(isinstance(one, str) and _SHA256.fullmatch(one) for one in files.values())
        ):
            name = fields["name"] if version == _FORMAT else None
            manifest = Manifest(files, bindings, commit, dirty, name=name)
        case _:
            raise _damaged(label, f"{MANIFEST} lacks a field, or has one of the wrong form")
    for path in manifest.files:
        if not is_packable(path):
            raise _damaged(label, f"{quoted(path)} is outside the memories and agents of a Space")
    if manifest.digest != stated:
        raise _damaged(label, f"the files that {MANIFEST} lists do not match its digest")
    return manifest


def is_packable(path: str) -> bool:
    """Whether `path` is the one plain spelling of a memory's or an agent's path."""
    try:
        return any((name := kind.name_of(path)) and kind.name(path) == name for kind in KINDS)
    except FileError:
        return False


def check_limits(label: str, *, files: int = 0, size: int = 0, index: int = 0) -> None:
    """Refuse an oversized bundle. Packing and opening both call this, so what packs also opens."""
    if files > limits.BUNDLE_FILES:
        limit = f"{limits.BUNDLE_FILES:,} files"
    elif size > limits.BUNDLE_BYTES:
        limit = "1 GB, unpacked"
    elif index > limits.MANIFEST_BYTES:
        limit = "32 MB for the manifest or the list of files"
    else:
        return
    raise RefusedError(
        f"{label} is past a bundle's limit of {limit}.", "Split the Space into smaller ones."
    )


def _damaged(label: str, reason: str) -> RefusedError:
    return RefusedError(
        f"{label} is damaged, or is not a bundle: {reason}.",
        "Fetch it again, or make it anew with `spacekit pack`.",
    )


def quoted(path: str) -> str:
    return f"'{one_line(path[:300])}'"


class _IndexFile(io.FileIO):
    """A file that refuses an oversized zip index, which zipfile would read whatever its size."""

    def read(self, size: int | None = -1, /) -> bytes:
        check_limits(str(self.name), index=size or 0)
        data = super().read(-1 if size is None else size)
        # Halved, since a signature can occur by chance. The exact count follows the parse.
        check_limits(str(self.name), files=data.count(b"PK\1\2") // 2)
        return data


class _Archive:
    """Reads the entries of an untrusted zip in place, within the limits of a bundle.

    The file stays open, so a new bundle that is renamed over it disturbs no reader.
    """

    def __init__(self, path: Path) -> None:
        self.label = str(path)
        self._seeking = threading.Lock()
        try:
            if not stat.S_ISREG(path.stat().st_mode):  # Opening a named pipe would block.
                raise RefusedError(
                    f"{path} is not a bundle: it is not a regular file.",
                    "Give the file that `spacekit pack` wrote.",
                )
            self._file = _IndexFile(self.label)
        except OSError as error:
            failure = NotFoundError if isinstance(error, FileNotFoundError) else SpacekitError
            raise failure(
                f"Cannot open the bundle {path}: {error.strerror}.",
                "Check the path and its permissions, or make a bundle with `spacekit pack`.",
            ) from error
        try:
            self.entries = self._index()
        except BaseException:
            self.close()
            raise

    def stamp(self) -> tuple[int, int]:
        """It changes with each write into the open file."""
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_ctime_ns

    def _index(self) -> dict[str, zipfile.ZipInfo]:
        try:
            with zipfile.ZipFile(self._file) as opened:
                listed = opened.infolist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError):
            raise _damaged(self.label, "it is not a whole zip file") from None
        size = sum(entry.file_size for entry in listed if entry.orig_filename != MANIFEST)
        check_limits(self.label, files=len(listed) - 1, size=size)
        length = os.fstat(self._file.fileno()).st_size
        if sum(entry.compress_size for entry in listed) > length:
            raise _damaged(self.label, "its entries overlap, or are cut short")
        entries: dict[str, zipfile.ZipInfo] = {}
        for entry in listed:
            name = entry.orig_filename
            if entries.setdefault(name, entry) is not entry:
                raise _damaged(self.label, f"it holds {quoted(name)} twice")
            if stat.S_ISLNK(entry.external_attr >> 16):
                raise _damaged(self.label, f"{quoted(name)} is a link")
            if not 0 <= entry.header_offset < length:
                raise _damaged(self.label, f"{quoted(name)} lies outside the file")
            most = limits.MANIFEST_BYTES if name == MANIFEST else limits.FILE_BYTES
            if max(entry.file_size, entry.compress_size) > most:
                raise RefusedError(
                    f"{quoted(name)} in {self.label} is past the limit of {most >> 20} MB.",
                    "Make the bundle anew with `spacekit pack`.",
                )
        return entries

    def read(self, name: str) -> bytes | None:
        """The entry's content, or None if it is not what the index declares."""
        entry = self.entries[name]
        try:
            header = self._read_at(entry.header_offset, _LOCAL_HEADER.size)
            signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
            start = entry.header_offset + len(header) + name_length + extra_length
            data = self._read_at(start, entry.compress_size)
            if entry.compress_type == zipfile.ZIP_DEFLATED:  # Some artifact stores recompress.
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, entry.file_size + 1)
        except (struct.error, zlib.error):
            return None
        found = signature, len(data), zlib.crc32(data)
        return data if found == (b"PK\3\4", entry.file_size, entry.CRC) else None

    def _read_at(self, offset: int, size: int) -> bytes:
        """Threads and forked workers share the file's position, so a read must not rely on it."""
        if self._file.closed:
            raise SpacekitError(f"The bundle {self.label} is closed.", "Open it again.")
        try:
            if sys.platform == "win32":  # It has neither pread nor fork.
                with self._seeking:
                    self._file.seek(offset)
                    return os.read(self._file.fileno(), size)
            return os.pread(self._file.fileno(), size, offset)
        except OSError as error:
            raise SpacekitError(
                f"Cannot read the bundle {self.label}: {error.strerror}.",
                "Check the disk that holds it, then open it again.",
            ) from error

    def close(self) -> None:
        self._file.close()


class BundleSource(Source):
    """Safe between threads and forks. It keeps no content, and checks each read again."""

    def __init__(self, path: Path, digest: str | None = None) -> None:
        """Verify the bundle at `path`. With `digest`, refuse any other content."""
        self._archive = _Archive(path)
        self.label = self._archive.label
        self._verified_at = self._archive.stamp()
        try:
            self.manifest = self._read_manifest()
            if digest is not None:
                self._check_pin(digest)
            self._check_files()
        except BaseException:
            self.close()
            raise

    def _read_manifest(self) -> Manifest:
        if MANIFEST not in self._archive.entries:
            raise _damaged(self.label, f"it has no {MANIFEST}")
        data = self._archive.read(MANIFEST)
        if data is None:
            raise _damaged(self.label, f"{MANIFEST} does not match its checksum")
        return _decode_manifest(data, self.label)

    def _check_pin(self, pinned: str) -> None:
        if pinned.strip().lower().removeprefix("sha256:") != self.manifest.digest:
            raise RefusedError(
                f"The bundle {self.label} has the digest {self.manifest.digest}, "
                f"not the pinned {quoted(pinned)}.",
                "Deploy the bundle that was pinned, or pin the whole digest that `pack` printed.",
            )

    def _check_files(self) -> None:
        listed, held = self.manifest.files.keys(), self._archive.entries.keys() - {MANIFEST}
        if unlisted := held - listed:
            raise _damaged(self.label, f"{MANIFEST} does not list {quoted(min(unlisted))}")
        if missing := listed - held:
            raise _damaged(self.label, f"{quoted(min(missing))} is missing")
        for path in listed:
            if self._verified(path) is None:
                raise _damaged(self.label, f"{quoted(path)} does not match its digest")

    def require_unchanged(self) -> None:
        if (stamp := self._archive.stamp()) != self._verified_at:
            self._check_files()
            self._verified_at = stamp

    def _verified(self, path: str) -> bytes | None:
        data = self._archive.read(path)
        return data if data is not None and digest(data) == self.manifest.files[path] else None

    def read(self, path: str) -> bytes | None:
        if path == SPACE_FILE and self.manifest.name:  # All that a bundle keeps of that file.
            return name_line(self.manifest.name).encode()
        if path not in self.manifest.files:
            return None
        data = self._verified(path)
        if data is None:
            raise FileError(
                "unreadable",
                f"The bundle {self.label} was changed after it was opened.",
                "Open it again. To replace a bundle in use, rename the new file over it.",
            )
        return data

    def paths(self) -> list[str]:
        return sorted(self.manifest.files)

    def origin(self) -> Origin:
        return Origin(commit=self.manifest.commit, bundle=self.manifest.digest)

    def close(self) -> None:
        self._archive.close()
