"""What `validate` says of a Space's copies. It uses no network."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

from spacekit.authoring.vendoring.address import SourceAddress, in_one_repository
from spacekit.authoring.vendoring.copies import (
    Texts,
    copy_of,
    differing,
    digest_of,
    folder_of,
    pin_of,
    read_copy,
)
from spacekit.core.errors import RefusedError, SpacekitError
from spacekit.core.text import listed
from spacekit.definitions.findings import Finding
from spacekit.definitions.names import SPACE_FILE
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import Pin


def vendor_findings(source: Source, pins: Mapping[str, Pin]) -> list[Finding]:
    paths = source.paths() if pins else []
    found = []
    for pin in pins.values():
        try:
            SourceAddress.of(pin).check()
        except RefusedError as error:
            found.append(_finding(pin, "bad-setting", error.message, error.help))
            continue
        latest = latest_nearby(source, pin)
        if damage := damage_of(pin, read_copy(source, pin.name, paths), latest):
            found.append(damage)
        if pin.digest and latest is not None and digest_of(latest) != pin.digest:
            message = f"{pin.source} has changed since it was copied to {folder_of(pin.name)}."
            help = f"Run `spacekit vendor update {pin.name}`."
            if not latest:
                help = "It has no memories to copy now. If it has moved, change `from`."
            found.append(_finding(pin, "vendor-behind", message, help))
    return found


def without_unused_copies(findings: Iterable[Finding], pins: Mapping[str, Pin]) -> list[Finding]:
    """A copy comes whole, so a Space cannot delete the memories in it that it does not need."""
    return [one for one in findings if not (one.code == "unused-memory" and pin_of(one.path, pins))]


def damage_of(pin: Pin, copy: Texts, latest: Texts | None) -> Finding | None:
    """How the copy differs from its pin. If the source is still as pinned, it names the files."""
    folder, update = folder_of(pin.name), f"spacekit vendor update {pin.name}"
    if not copy or not pin.digest:
        message = f"The memories of '{pin.name}' have not been copied to {folder}."
        help = f"Run `{update}`, and commit the copy with its pin."
        return _finding(pin, "vendor-missing", message, help)
    if digest_of(copy) == pin.digest:
        return None
    known = latest and digest_of(latest) == pin.digest
    what = listed(differing(copy, latest), 5) if latest and known else f"A memory in {folder}"
    return _finding(
        pin,
        "vendor-edited",
        f"{what} was edited, added or deleted, so the copy differs from its pin.",
        f"Make the change in the source. `{update} --check` shows the difference, and --force in "
        "place of --check discards it.",
    )


def latest_nearby(source: Source, pin: Pin) -> Texts | None:
    """What an update would copy from a folder in the same repository; None for other sources.

    That folder is read as the Space is: from the disk, the index or the same commit.
    """
    source, address = source.underlying(), SourceAddress.of(pin)
    root = getattr(source, "root", None)
    if root is None or address.is_url or address.ref or pin.commit:
        return None
    if not in_one_repository(root, folder := address.folder(root)):
        return None
    with closing(_same_version(source, folder)) as other:
        try:
            return copy_of(other, pin.name)
        except SpacekitError:  # An update will say why.
            return {}


def _same_version(source: Source, folder: Path) -> Source:
    if isinstance(source, FolderSource):
        return FolderSource(folder)
    from spacekit.definitions.sources.git import IndexSource, RefSource

    if isinstance(source, IndexSource):
        return IndexSource(folder)
    return RefSource(folder, source.origin().commit or "HEAD")


def _finding(pin: Pin, code: str, message: str, help: str) -> Finding:
    return Finding.at(SPACE_FILE, pin.where, code, message, help)
