"""Runs that continue one conversation."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from spacekit import limits
from spacekit.errors import NotFoundError, RefusedError
from spacekit.runtime.bindings import Binding
from spacekit.runtime.instance import Instance
from spacekit.runtime.prompt.selection import FRESH, Reading, totals
from spacekit.runtime.prompt.snapshots import References, Unpacker
from spacekit.runtime.request import Request
from spacekit.store import entries, sessions
from spacekit.store.database import Transaction
from spacekit.store.rows import Row
from spacekit.store.sessions import SessionRow
from spacekit.text import canonical_json, count

_MESSAGE_DEPTH = 200
"""Python's stack bounds JSON, so a deeper message could be written and then never read."""


class Session:
    """The messages of a conversation: `run.session`. They are kept as given."""

    def __init__(self, instance: Instance, row: SessionRow) -> None:
        self._instance, self._row = instance, row
        self.id: str = row.id

    def messages(self) -> list[Any]:
        """All messages, in the order in which they were appended."""
        with self._instance.database.read() as tx:
            return [json.loads(body) for body in sessions.messages(tx, self._row)]

    def append(self, message: object) -> None:
        """Add one JSON value."""
        self.extend([message])

    def extend(self, messages: Iterable[object]) -> None:
        """Add several JSON values: all or none, with no other run's between them."""
        if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
            raise RefusedError("extend takes a list.", "For one message, call append.")
        values = list(messages)
        try:
            bodies = [json.dumps(value, allow_nan=False) for value in values]
        except (TypeError, ValueError, RecursionError) as error:
            message = f"A message is not a JSON value: {error}."
            raise RefusedError(message, "Pass dicts, lists, text, numbers or None.") from None
        if any(len(body) > limits.MESSAGE_CHARACTERS for body in bodies):
            message = "A message is past the limit of 30 MB as JSON."
            raise RefusedError(message, "Keep large content elsewhere, and append a reference.")
        if _too_deep(values):
            message = f"A message is nested past the limit of {_MESSAGE_DEPTH} levels."
            raise RefusedError(message, "Append it as text.")
        with self._instance.database.write() as tx:
            if not sessions.append(tx, self._row, bodies, self._instance.now()):
                raise NotFoundError("The session was erased or pruned.", "Start a new run.")


def _too_deep(values: list[Any]) -> bool:
    for _ in range(_MESSAGE_DEPTH + 1):
        if not (nested := [value for value in values if isinstance(value, dict | list | tuple)]):
            return False
        values = [v for one in nested for v in (one.values() if isinstance(one, dict) else one)]
    return True


def check_owner(row: SessionRow, instance: str, request: Request) -> None:
    """The error does not say whose the session is, since the caller may be anyone."""
    same = {
        "instance": row.instance == instance,
        "agent": row.agent in (request.agent.name, *request.agent.renamed_from),
        "context": row.context == canonical_json(request.scope_context),
    }
    for part in same:
        if not same[part]:
            raise RefusedError(
                f"That session belongs to another {part}.",
                f"Continue it with the {part} that it began with, or use a new session id.",
            )


def snapshot_of(references: References, bound: Mapping[str, Binding]) -> str:
    """What later runs of the session are to show again."""
    kept = [
        {
            "address": bound[reading.section.memory].addresses[0].digest(),
            "fields": reading.fields,
            "refs": refs,
        }
        for reading, refs in references.readings
        if reading.section.memory in bound and reading.section.rank != FRESH
    ]
    names = [reading.section.memory for reading, _ in references.readings]
    return json.dumps(
        {"instructions": references.head["instructions"], "names": names, "kept": kept}
    )


class Beginning:
    """What a session began with, less what has been removed since."""

    def __init__(self, tx: Transaction, row: SessionRow, now: int) -> None:
        snapshot = json.loads(row.snapshot or "")
        self._tx, self._now = tx, now
        self._unpacker = Unpacker(tx, row.instance)
        self._kept = {kept["address"]: kept for kept in snapshot["kept"]}
        self._names = set(snapshot["names"])
        [self.instructions] = self._unpacker.texts([snapshot["instructions"]])

    @property
    def whole(self) -> bool:
        """False if texts that it needs were pruned. The session must then begin again."""
        return not self._unpacker.lacks_text

    def had(self, names: Iterable[str]) -> bool:
        return not self._names.isdisjoint(names)

    def reading(self, binding: Binding) -> Reading | None:
        """None if the memory now leads to another overlay, as with a notebook or a new scope."""
        digests = (address.digest() for address in binding.addresses)
        if not (kept := next(filter(None, map(self._kept.get, digests)), None)):
            return None
        fields = kept["fields"] | {"memory": binding.memory.name}
        section = self._unpacker.section(fields, kept["refs"])
        current = entries.current(self._tx, fields["entries"])
        standing = tuple(
            row
            for row in section.entries
            if isinstance(row, Row) and (now := current.get(row.id))
            if (now.text, now.key) == (row.text, row.key) and now.live(self._now)
        )
        notice = section.notice
        if gone := len(section.entries) - len(standing):
            changed = count(gone, "entry", "entries")
            notice = f"{notice or ''} {changed} changed or removed during this session.".strip()
        section = section._replace(entries=standing, notice=notice)
        return Reading(section, fields | totals(section) | {"removed": gone})
