"""What the `vendor` commands report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from spacekit.authoring.text_diff import changed_lines
from spacekit.authoring.vendoring.copies import Texts, differing
from spacekit.definitions.names import MEMORY
from spacekit.definitions.space_file import Pin

VendorStatus = Literal["added", "updated", "removed", "current", "behind", "edited", "missing"]


class CopyChange(NamedTuple):
    path: str
    outcome: str
    """`created`, `changed` or `deleted`."""
    lines: tuple[str, ...]
    """The diff, with credentials redacted."""


@dataclass(frozen=True)
class Vendored:
    """One pin and its copy, as they are after the call."""

    space: Path
    name: str
    source: str
    ref: str | None
    path: str | None
    digest: str | None
    commit: str | None
    status: VendorStatus
    memories: tuple[str, ...]
    changes: tuple[CopyChange, ...] = ()
    """What was done to the files, or with `check` what an update would do."""
    notes: tuple[str, ...] = ()

    @property
    def needs_update(self) -> bool:
        return self.status in ("behind", "edited", "missing")

    def as_dict(self) -> dict[str, Any]:
        return {
            "space": str(self.space),
            "name": self.name,
            "from": self.source,
            "ref": self.ref,
            "path": self.path,
            "digest": self.digest,
            "commit": self.commit,
            "status": self.status,
            "memories": list(self.memories),
            "changes": [{**one._asdict(), "lines": list(one.lines)} for one in self.changes],
            "notes": list(self.notes),
        }


def report(
    space: Path,
    pin: Pin,
    status: VendorStatus,
    copy: Texts,
    changes: tuple[CopyChange, ...] = (),
    notes: tuple[str, ...] = (),
) -> Vendored:
    memories = tuple(sorted(filter(None, map(MEMORY.name_of, copy))))
    pinned = pin.name, pin.source, pin.ref, pin.path, pin.digest, pin.commit
    return Vendored(space, *pinned, status, memories, changes, notes)


def changes_between(old: Texts, new: Texts) -> tuple[CopyChange, ...]:
    return tuple(
        CopyChange(
            path,
            "created" if path not in old else "changed" if path in new else "deleted",
            tuple(changed_lines(old.get(path, ""), new.get(path, ""))),
        )
        for path in differing(old, new)
    )
