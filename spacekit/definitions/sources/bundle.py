"""A Space as a bundle: verified when it is opened, and read in place."""

from pathlib import Path

from spacekit import text
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import SPACE_FILE
from spacekit.definitions.sources.archive import Archive
from spacekit.definitions.sources.manifest import (
    MANIFEST,
    Manifest,
    damaged,
    decode_manifest,
    quoted,
)
from spacekit.definitions.sources.source import Origin, Source
from spacekit.definitions.space_file import name_line
from spacekit.errors import RefusedError


class BundleSource(Source):
    """Safe between threads and forks. It keeps no content, and checks each read again."""

    def __init__(self, path: Path, digest: str | None = None) -> None:
        """Verify the bundle at `path`. With `digest`, refuse any other content."""
        self._archive = Archive(path)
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
            raise damaged(self.label, f"it has no {MANIFEST}")
        data = self._archive.read(MANIFEST)
        if data is None:
            raise damaged(self.label, f"{MANIFEST} does not match its checksum")
        return decode_manifest(data, self.label)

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
            raise damaged(self.label, f"{MANIFEST} does not list {quoted(min(unlisted))}")
        if missing := listed - held:
            raise damaged(self.label, f"{quoted(min(missing))} is missing")
        for path in listed:
            if self._verified(path) is None:
                raise damaged(self.label, f"{quoted(path)} does not match its digest")

    def require_unchanged(self) -> None:
        if (stamp := self._archive.stamp()) != self._verified_at:
            self._check_files()
            self._verified_at = stamp

    def _verified(self, path: str) -> bytes | None:
        data = self._archive.read(path)
        return data if data is not None and text.digest(data) == self.manifest.files[path] else None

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
