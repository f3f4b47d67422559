"""The messages of runs that continue one conversation."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from spacekit.core import limits
from spacekit.core.errors import NotFoundError, RefusedError
from spacekit.runtime.input_checks import checked_items
from spacekit.runtime.instance import Instance
from spacekit.store import sessions
from spacekit.store.sessions import SessionRow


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
        values = checked_items("messages", messages, limits.MESSAGES)
        try:
            bodies = [json.dumps(value, allow_nan=False) for value in values]
        except (TypeError, ValueError, RecursionError) as error:
            message = f"A message is not a JSON value: {error}."
            raise RefusedError(message, "Pass dicts, lists, text, numbers or None.") from None
        if any(len(body) > limits.MESSAGE_CHARACTERS for body in bodies):
            message = "A message is past the limit of 30 MB as JSON."
            raise RefusedError(message, "Keep large content elsewhere, and append a reference.")
        if _too_deep(values):
            message = f"A message is nested past the limit of {limits.MESSAGE_DEPTH} levels."
            raise RefusedError(message, "Append it as text.")
        with self._instance.database.write() as tx:
            if not sessions.append(tx, self._row, bodies, self._instance.now()):
                raise NotFoundError("The session was erased or pruned.", "Start a new run.")


def _too_deep(values: list[Any]) -> bool:
    for _ in range(limits.MESSAGE_DEPTH + 1):
        if not (nested := [value for value in values if isinstance(value, dict | list | tuple)]):
            return False
        values = [v for one in nested for v in (one.values() if isinstance(one, dict) else one)]
    return True
