"""What a service can do for one of its users: list, correct, erase and export their entries.

All of it reaches only what the token's agent wrote under exactly that context, in any session.
Ids are whole here, since the start of one could be that of another caller's too.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO, Unpack

from spacekit.admin.counts import Counts
from spacekit.admin.entries import listing
from spacekit.admin.entries.editing import require_unchanged
from spacekit.admin.entries.listing import EntryQuery, PastVersion
from spacekit.admin.erasure.erase import Erasure, ErasureFilters
from spacekit.admin.erasure.what_is_erased import ErasureSurvey, survey
from spacekit.admin.transfer.personal_export import PersonalExport, words_of_others
from spacekit.core.errors import ForbiddenError, NotFoundError, RefusedError
from spacekit.core.ids import is_id
from spacekit.definitions.names import SESSION
from spacekit.runtime.entries.entry import Entry, Remembered, version_of
from spacekit.runtime.instance import Instance
from spacekit.runtime.request import Caller, request_for
from spacekit.runtime.runs.run import Run
from spacekit.runtime.runs.startup_checks import StartupChecks
from spacekit.store.database import Transaction
from spacekit.store.deleting import statements
from spacekit.store.entries import all_versions
from spacekit.store.listing import Selection, live_page
from spacekit.store.rows import Address, Row
from spacekit.store.transfer import Fields


class UserEntries:
    """`caller` is from `Token.one_user`."""

    def __init__(self, instance: Instance, caller: Caller) -> None:
        self._instance, self._caller = instance, caller
        self._agent = instance.catalog.agent(caller.agent)
        self._reached = self._own_selection()

    def history(self, id: str) -> list[PastVersion]:
        pasts = listing.past_versions(self._instance, self._reached._replace(entry=id))
        return [replace(past, entry=self._own_part(past.entry)) for past in pasts]

    def entries(
        self, *, limit: int = 100, offset: int = 0, **query: Unpack[EntryQuery]
    ) -> list[Entry]:
        """As `space.store.entries`. The context is always the caller's."""
        if query.pop("agent", None) not in (None, *self._agent.names):
            raise ForbiddenError("The token reaches no other agent's entries.", "Leave it out.")
        if (id := query.pop("id", None)) is not None and not is_id(id):
            return []
        wanted = self._own_selection(**query)._replace(entry=id)
        found = listing.live_entries(self._instance, wanted, limit, offset)
        return list(map(self._own_part, found))

    def _own_selection(self, **query: Unpack[EntryQuery]) -> Selection:
        query["agent"], query["context"] = self._caller.agent, self._caller.context
        return listing.selection(self._instance, **query)._replace(exact=True, with_merges=False)

    def correct(
        self,
        id: str,
        text: str | None = None,
        pin: bool | None = None,
        expected_run: str | None = None,
    ) -> tuple[str, Remembered]:
        """In a run of the agent, since the text is an end user's. Also returns the run's id."""
        if text is None and pin is None:
            raise RefusedError("A correction needs a `text` or a `pin`.", "Give one.")
        row, address = self._live(id)
        if (text or "").strip() != row.text:
            require_unchanged(row, expected_run)
        caller = self._caller._replace(session=self._session_for(row), notebook=address.notebook)
        request = request_for(self._instance.catalog, caller)
        with Run(self._instance, request, False, None) as run:
            result = run.correct(version_of(row), text, pin)
        return run.id, replace(result, entry=self._own_part(result.entry, id))

    def erase(self, entry: str | None, actor: str, dry_run: bool = False) -> Counts:
        """One entry, or else all with their sessions and traced inputs. Returns the counts."""
        if entry is not None and not self._has_had(entry):
            raise no_such_entry()
        filters = ErasureFilters(
            self._caller.context, entry=entry, agent=self._agent.name, exact=True
        )
        return Erasure(self._instance, filters, only_instance=True).run(actor, dry_run)

    def export(self, output: TextIO, format: str = "jsonl") -> None:
        _OwnExport(self._instance, self._reached, False, True, format != "jsonl").write(
            output, None
        )

    def _own_part(self, entry: Entry, id: str | None = None) -> Entry:
        """In an overlay that callers share, it may have another's key or metadata."""
        if self._reached.context.items() <= entry.scope.items():
            return entry
        with self._instance.database.read() as tx:
            words = words_of_others(tx, self._reached, all_versions(tx, [id or entry.id]))
        metadata = {
            name: value for name, value in entry.metadata.items() if (name, value) not in words
        }
        return replace(entry, key=None if entry.key in words else entry.key, metadata=metadata)

    def _live(self, id: str) -> tuple[Row, Address]:
        with self._instance.database.read() as tx:
            wanted = listing.only_live(tx, self._instance, self._reached._replace(entry=id))
            for found in live_page(tx, wanted, 1, 0) if is_id(id) else ():
                return found
        raise no_such_entry()

    def _has_had(self, id: str) -> bool:
        """What was forgotten or only proposed can be erased too."""
        with self._instance.database.read() as tx:
            return is_id(id) and any(survey(tx, self._reached._replace(entry=id)).counts().values())

    def _session_for(self, row: Row) -> str | None:
        """The entry's own, if the agent cannot run without one."""
        needs_one = StartupChecks(self._instance).is_scoped_by(self._agent.name, SESSION)
        return json.loads(row.context).get(SESSION) if needs_one else None


def no_such_entry() -> NotFoundError:
    return NotFoundError("There is no entry with that id.", "Check the id and the context.")


class _OwnExport(PersonalExport):
    """No operator reads it first, so it has nothing that is another's, or meant for a reviewer."""

    def found_in(self, tx: Transaction, wanted: Selection) -> ErasureSurvey:
        found = super().found_in(tx, wanted)
        return found._replace(
            versions=set(statements.versions_in(tx, wanted)),
            proposals=set(statements.proposals_in(tx, wanted)),
        )

    def rows(self, tx: Transaction) -> Iterator[tuple[str, Fields]]:
        for table, row in super().rows(tx):
            yield table, row | {"reason": "", "remark": None} if table == "proposals" else row
