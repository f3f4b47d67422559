"""What `sync`, `install` and `uninstall` did, or would do."""

import difflib
from dataclasses import asdict, dataclass
from typing import Any, Literal

from spacekit.authoring.changes import FileChange
from spacekit.credentials import redact
from spacekit.text import lines_of

ClientFileOutcome = Literal["created", "changed", "deleted", "edited"]


@dataclass(frozen=True)
class ClientFile:
    path: str
    """From the project's top."""
    outcome: ClientFileOutcome
    """`edited` is for generated text that was changed by hand, and is left so."""
    diff: str = ""
    """The lines that change, of a file of settings or one whose edit is dropped."""

    @classmethod
    def of(cls, path: str, change: FileChange, with_diff: bool) -> "ClientFile":
        outcome: ClientFileOutcome = "changed"
        if change.old is None or change.new is None:
            outcome = "created" if change.old is None else "deleted"
        if not with_diff:
            return cls(path, outcome)
        old, new = (
            lines_of((data or b"").decode("utf-8-sig")) for data in (change.old, change.new)
        )
        # Without context, since the lines around may hold another server's secret.
        lines = list(difflib.unified_diff(old, new, n=0))[2:]
        shown = (line.rstrip("\r\n") + "\n" for line in lines if not line.startswith("@@"))
        return cls(path, outcome, redact("".join(shown)))


@dataclass(frozen=True)
class Synced:
    files: tuple[ClientFile, ...]
    """Those that differ from what they should be. After a real run, those that were written."""
    warnings: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    """What the user must still do in a client, after `install`."""
    store_moved_to: str | None = None
    """Where `install` has put the default store, or would."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)
