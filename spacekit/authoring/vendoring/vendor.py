"""`space.vendor`: add, update, list and remove the copies of other Spaces' seeds."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

from spacekit.authoring.diff.lines import changed_lines
from spacekit.authoring.vendoring.address import SourceAddress, address_to_pin
from spacekit.authoring.vendoring.copies import Texts, differing, digest_of, folder_of, read_copy
from spacekit.authoring.vendoring.findings import damage_of, latest_nearby
from spacekit.authoring.vendoring.plan import VendorPlan, planning, valid_pins
from spacekit.authoring.vendoring.upstream import Offer, Upstreams
from spacekit.core.credentials import redact
from spacekit.core.errors import NotFoundError, RefusedError, SpacekitError
from spacekit.core.text import did_you_mean, listed, one_line
from spacekit.definitions.findings import TOP, FileError
from spacekit.definitions.names import MEMORY, SPACE_FILE
from spacekit.definitions.sources.source import Source
from spacekit.definitions.space_file import Pin, check_pin_name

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


def _vendored(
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


def _changes_between(old: Texts, new: Texts) -> tuple[CopyChange, ...]:
    return tuple(
        CopyChange(
            path,
            "created" if path not in old else "changed" if path in new else "deleted",
            tuple(changed_lines(old.get(path, ""), new.get(path, ""))),
        )
        for path in differing(old, new)
    )


class Vendor:
    """A call that is refused, or that fails, has changed no file."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def add(
        self,
        name: str,
        source: str | os.PathLike[str],
        *,
        ref: str | None = None,
        path: str | None = None,
    ) -> Vendored:
        """Copy the memories of the Space at `source`, a folder or a git URL, to `memory/NAME/`.

        `ref` is a branch, a tag or a commit. `path` is the Space's folder within the source.
        """
        with planning([self._source]) as [plan], _upstreams() as upstreams:
            _require_free(plan, name)
            address = address_to_pin(plan.root, os.fspath(source), ref, path)
            offer, old = upstreams.offer(plan.root, name, address), plan.copy(name)
            if lost := _lost(old, offer.texts):
                raise RefusedError(
                    f"{folder_of(name)} already holds memories of this Space: {listed(lost, 5)}.",
                    "Move them away, or choose another name. Nothing was written.",
                )
            return _plan_copy(plan, Pin(name, *address, None, None, TOP), old, offer, "added")

    def update(
        self, name: str | None = None, *, check: bool = False, force: bool = False
    ) -> Sequence[Vendored]:
        """Bring one copy, or every one, up to its source.

        `check` only reports. `force` discards what was edited in place.
        """
        return update_spaces([self._source], name, check=check, force=force)

    def list(self) -> Sequence[Vendored]:
        """The pins. Nothing is fetched, so only a source in this repository shows as `behind`."""
        source, found = self._source, []
        root = getattr(source, "root", None) or Path(source.label)
        pins = valid_pins(source)
        paths = source.paths() if pins else []
        for pin in pins.values():
            with _about(root, pin):
                SourceAddress.of(pin).check()
            copy = read_copy(source, pin.name, paths)
            found.append(_vendored(root, pin, _status(pin, copy, latest_nearby(source, pin)), copy))
        return found

    def remove(self, name: str, *, force: bool = False) -> Vendored:
        """Delete a copy that no agent needs, and its pin. Stored entries stay."""
        with planning([self._source]) as [plan]:
            _require_known(name, plan.pins)
            pin, old = plan.pins[name], plan.copy(name)
            if not force:
                _require_unedited(plan, pin, old, {})
            notes = plan.set_copy(old, {})
            plan.set_pin(name, None)
            try:
                SourceAddress.of(pin).check()
            except RefusedError:  # It was written by hand, and may hold a credential.
                pin = pin._replace(source="[redacted]", ref=None, path=None)
            return _vendored(plan.root, pin, "removed", {}, _changes_between(old, {}), notes)


def update_spaces(
    spaces: Sequence[Source], name: str | None = None, *, check: bool = False, force: bool = False
) -> list[Vendored]:
    """`Vendor.update` for several Spaces, of which all change or none does."""
    with planning(spaces) as plans, _upstreams() as upstreams:
        if name is not None:
            _require_known(name, {known for plan in plans for known in plan.pins})
        return [
            _update(plan, pin, upstreams, check, force)
            for plan in plans
            for pin in plan.pins.values()
            if name in (None, pin.name)
        ]


def _update(plan: VendorPlan, pin: Pin, upstreams: Upstreams, check: bool, force: bool) -> Vendored:
    with _about(plan.root, pin):
        offer = upstreams.offer(plan.root, pin.name, SourceAddress.of(pin))
    old = plan.copy(pin.name)
    status = _status(pin, old, offer.texts)
    if check:
        return _vendored(plan.root, pin, status, old, _changes_between(old, offer.texts))
    if not force:
        _require_unedited(plan, pin, old, offer.texts)
    return _plan_copy(plan, pin, old, offer, "current" if status == "current" else "updated")


def _plan_copy(
    plan: VendorPlan, pin: Pin, old: Texts, offer: Offer, status: VendorStatus
) -> Vendored:
    notes = plan.set_copy(old, offer.texts)
    if status == "current" and offer.commit != pin.commit:
        notes += ("The pin moves to a newer commit, which has the same memories.",)
    pin = pin._replace(digest=digest_of(offer.texts), commit=offer.commit)
    address = {"from": pin.source, "ref": pin.ref, "path": pin.path}
    plan.set_pin(pin.name, {**address, "digest": pin.digest, "commit": pin.commit})
    notes += () if status == "current" else offer.notes
    return _vendored(plan.root, pin, status, offer.texts, _changes_between(old, offer.texts), notes)


def _status(pin: Pin, copy: Texts, latest: Texts | None) -> VendorStatus:
    if damage := damage_of(pin, copy, latest):
        return "missing" if damage.code == "vendor-missing" else "edited"
    return "current" if latest in (None, copy) else "behind"


def _lost(old: Texts, new: Texts) -> list[str]:
    return [path for path in differing(old, new) if path in old]


def _require_unedited(plan: VendorPlan, pin: Pin, old: Texts, new: Texts) -> None:
    if digest_of(old) != pin.digest and (lost := _lost(old, new)):
        raise RefusedError(
            f"{plan.root / folder_of(pin.name)} is not the copy that was pinned, so work in these "
            f"files could be lost: {one_line(listed(lost, 5))}. Nothing was written.",
            f"`spacekit vendor update {pin.name} --check` shows how it differs from the source. "
            "Move what you need out of it, then pass --force, or force=True in Python.",
        )


def _require_free(plan: VendorPlan, name: str) -> None:
    try:
        check_pin_name(name)
    except FileError as error:
        raise RefusedError(one_line(redact(error.message)), error.help) from None
    for taken in plan.pins:
        if taken.casefold() == name.casefold():
            raise RefusedError(
                f"{SPACE_FILE} already pins '{taken}'.",
                f"Run `spacekit vendor update {taken}`. For another source or ref, first change "
                f"it in {SPACE_FILE}.",
            )


def _require_known(name: str, known: Collection[str]) -> None:
    if name not in known:
        help = did_you_mean(name, known, "`spacekit vendor list` shows the names.")
        raise NotFoundError(f"No copy is named '{one_line(redact(name))}'.", help)


@contextmanager
def _upstreams() -> Iterator[Upstreams]:
    with TemporaryDirectory(prefix="spacekit-", ignore_cleanup_errors=True) as scratch:
        yield Upstreams(Path(scratch))


@contextmanager
def _about(space: Path, pin: Pin) -> Iterator[None]:
    """Say which of many pins an error is about."""
    try:
        yield
    except SpacekitError as error:
        message = f"{space / SPACE_FILE}:{pin.where.line}: {error.message}"
        raise type(error)(message, error.help) from None
