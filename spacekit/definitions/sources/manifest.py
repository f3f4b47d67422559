"""The manifest of a bundle: what it holds, and where that came from."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from spacekit import limits
from spacekit.definitions.findings import FileError
from spacekit.definitions.names import KINDS
from spacekit.definitions.space_file import is_space_name
from spacekit.errors import RefusedError
from spacekit.text import digest, one_line

FORMAT = 2
"""It adds `name`. A Space without one is still packed in format 1."""
MANIFEST = "manifest.json"
MANIFEST_BYTES = 32 * 1024 * 1024

_SHA256 = re.compile("[0-9a-f]{64}")
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Manifest:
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
            **({"format": FORMAT, "name": self.name} if self.name else {"format": 1}),
            "digest": self.digest,
            "commit": self.commit,
            "dirty": self.dirty,
            "files": dict(self.files),
            "bindings": dict(self.bindings),
        }

    def encode(self) -> bytes:
        text = json.dumps(self.as_dict(), indent=2, sort_keys=True, ensure_ascii=False)
        return text.encode() + b"\n"


def decode_manifest(data: bytes, label: str) -> Manifest:
    """The manifest of the bundle `label`, if it is well formed and agrees with its own digest."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        raise damaged(label, f"{MANIFEST} is not JSON") from None
    match fields:
        case {"format": int(version)} if version > FORMAT:
            raise RefusedError(
                f"The bundle {label} has format {version}, newer than the format {FORMAT} that "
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
            (version == 1 or (version == FORMAT and is_space_name(fields.get("name"))))
            and (commit is None or _COMMIT.fullmatch(commit))
            and all(isinstance(one, str) and _SHA256.fullmatch(one) for one in files.values())
        ):
            name = fields["name"] if version == FORMAT else None
            manifest = Manifest(files, bindings, commit, dirty, name=name)
        case _:
            raise damaged(label, f"{MANIFEST} lacks a field, or has one of the wrong form")
    for path in manifest.files:
        if not is_packable(path):
            raise damaged(label, f"{quoted(path)} is outside the memories and agents of a Space")
    if manifest.digest != stated:
        raise damaged(label, f"the files that {MANIFEST} lists do not match its digest")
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
    elif index > MANIFEST_BYTES:
        limit = "32 MB for the manifest or the list of files"
    else:
        return
    raise RefusedError(
        f"{label} is past a bundle's limit of {limit}.", "Split the Space into smaller ones."
    )


def damaged(label: str, reason: str) -> RefusedError:
    return RefusedError(
        f"{label} is damaged, or is not a bundle: {reason}.",
        "Fetch it again, or make it anew with `spacekit pack`.",
    )


def quoted(path: str) -> str:
    return f"'{one_line(path[:300])}'"
