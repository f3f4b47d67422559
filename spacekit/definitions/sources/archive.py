"""Read the entries of an untrusted zip in place, within the limits of a bundle."""

import io
import os
import stat
import struct
import sys
import threading
import zipfile
import zlib
from pathlib import Path

from spacekit import limits
from spacekit.definitions.sources.manifest import (
    MANIFEST,
    MANIFEST_BYTES,
    check_limits,
    damaged,
    quoted,
)
from spacekit.errors import NotFoundError, RefusedError, SpacekitError

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # Signature; lengths of the name and the extra field.


class _IndexFile(io.FileIO):
    """A file that refuses an oversized zip index, which zipfile would read whatever its size."""

    def read(self, size: int | None = -1, /) -> bytes:
        check_limits(str(self.name), index=size or 0)
        data = super().read(-1 if size is None else size)
        # Halved, since a signature can occur by chance. The exact count follows the parse.
        check_limits(str(self.name), files=data.count(b"PK\1\2") // 2)
        return data


class Archive:
    """The file stays open, so a new bundle that is renamed over it disturbs no reader."""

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
            raise damaged(self.label, "it is not a whole zip file") from None
        size = sum(entry.file_size for entry in listed if entry.orig_filename != MANIFEST)
        check_limits(self.label, files=len(listed) - 1, size=size)
        length = os.fstat(self._file.fileno()).st_size
        if sum(entry.compress_size for entry in listed) > length:
            raise damaged(self.label, "its entries overlap, or are cut short")
        entries: dict[str, zipfile.ZipInfo] = {}
        for entry in listed:
            name = entry.orig_filename
            if entries.setdefault(name, entry) is not entry:
                raise damaged(self.label, f"it holds {quoted(name)} twice")
            if stat.S_ISLNK(entry.external_attr >> 16):
                raise damaged(self.label, f"{quoted(name)} is a link")
            if not 0 <= entry.header_offset < length:
                raise damaged(self.label, f"{quoted(name)} lies outside the file")
            most = MANIFEST_BYTES if name == MANIFEST else limits.FILE_BYTES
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
