"""Read conversations without a run, which would count as a use: `space.sessions`."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spacekit.admin.entries import listing
from spacekit.core.as_json import AsJson
from spacekit.core.errors import NotFoundError
from spacekit.core.times import to_datetime
from spacekit.definitions.names import SESSION
from spacekit.runtime.input_checks import checked_filter, checked_page
from spacekit.runtime.instance import Instance
from spacekit.store import sessions
from spacekit.store.database import Conditions, Transaction
from spacekit.store.sessions import SessionRow


@dataclass(frozen=True)
class SessionSummary(AsJson):
    id: str
    agent: str
    context: dict[str, str]
    started: datetime
    used: datetime
    """When a run last used it. Pruning goes by this."""
    messages: int


class Sessions:
    """Looking changes nothing, and leaves no trace."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def summary(self, id: str) -> SessionSummary:
        with self._instance.database.read() as tx:
            return _summary(*self._find(tx, id))

    def messages(self, id: str, *, limit: int = 10**9, offset: int = 0) -> list[Any]:
        """One session's messages, in the order in which they were appended."""
        with self._instance.database.read() as tx:
            found = sessions.messages(tx, self._find(tx, id)[0], *checked_page(limit, offset))
        return [json.loads(body) for body in found]

    def _find(self, tx: Transaction, id: str) -> tuple[SessionRow, int]:
        name, checked = self._instance.name, checked_filter({SESSION: id})[SESSION]
        for found in sessions.matching(
            tx, Conditions("id = ? AND instance = ?", checked, name), 1, 0
        ):
            return found
        message = f"The instance '{name}' has no session with that id."
        raise NotFoundError(message, "`spacekit session list` shows the ids.")

    def list(
        self,
        agent: str | None = None,
        context: listing.Context = None,
        *,
        limit: int = 100,
        offset: int = 0,
        exact: bool = False,
    ) -> list[SessionSummary]:
        """The sessions that match every given filter, the last used first.

        With `exact`, their context has no other keys.
        """
        wanted = listing.selection(self._instance, agent=agent, context=context)
        with self._instance.database.read() as tx:
            where = wanted._replace(exact=exact).callers_rows(tx, "sessions")
            found = sessions.matching(tx, where, *checked_page(limit, offset))
        return [_summary(row, messages) for row, messages in found]


def _summary(row: SessionRow, messages: int) -> SessionSummary:
    context = {key: value for key, value in json.loads(row.context).items() if key != SESSION}
    times = to_datetime(row.started), to_datetime(row.used)
    return SessionSummary(row.id, row.agent, context, *times, messages)


def role_and_text(message: Any) -> tuple[str | None, str]:
    """A message for people to read. Unless it is a plain one, it is shown whole, as JSON."""
    is_plain = isinstance(message, dict) and message.keys() == {"role", "content"}
    if is_plain and all(isinstance(value, str) for value in message.values()):
        return message["role"], message["content"]
    return None, json.dumps(message, ensure_ascii=False, indent=2)
