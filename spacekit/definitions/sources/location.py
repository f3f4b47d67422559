"""Choose the source for the path, ref or digest that a user passes as the Space."""

from pathlib import Path

from spacekit.core.errors import SpacekitError
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.source import Source


def source_at(
    path: Path, *, ref: str | None = None, staged: bool = False, digest: str | None = None
) -> Source:
    """A bundle if `path` is a file. Else that folder: on disk, at a ref, or in the git index."""
    if path.is_file():
        if staged or ref is not None:
            raise SpacekitError(f"{path} is a file, so it has no git refs.", "Pass a folder.")
        from spacekit.definitions.sources.bundle import BundleSource

        return BundleSource(path, digest)
    if digest is not None:
        raise SpacekitError(f"{path} is not a bundle, so it has no digest.", "Check the path.")
    if staged or ref is not None:
        from spacekit.definitions.sources.git import IndexSource, RefSource

        return IndexSource(path) if ref is None else RefSource(path, ref)
    return FolderSource(path)
