"""List proposals and decide on them: `space.review`."""

import json

from spacekit.definitions.names import SESSION
from spacekit.errors import SpacekitError, StoreError
from spacekit.runtime.admin import listing
from spacekit.runtime.admin.review import deciding
from spacekit.runtime.admin.review.lookup import Waiting, require_no_conflict, waiting, writer_of
from spacekit.runtime.admin.review.proposal import Decision, Proposal
from spacekit.runtime.entries.entry import Entry, entry_of
from spacekit.runtime.entries.proposing import proposed_fact
from spacekit.runtime.input_checks import checked_page
from spacekit.runtime.instance import Instance
from spacekit.runtime.recall.hit import Hit
from spacekit.runtime.recall.modes import Modes
from spacekit.runtime.recall.similar import similar
from spacekit.runtime.renames import Renames
from spacekit.runtime.times import to_datetime
from spacekit.store import entries, proposals
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger

_MOST_SIMILAR = 3


class Review:
    """Each decision is traced with its `actor`, and `space.store.undo` takes it back."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def pending(
        self,
        *,
        memory: str | None = None,
        agent: str | None = None,
        context: listing.Context = None,
        run: str | None = None,
        limit: int = 10**9,
        offset: int = 0,
    ) -> list[Proposal]:
        """The waiting proposals that match every given filter, oldest first."""
        instance, renames = self._instance, Renames(self._instance.catalog)
        wanted, now = listing.selection(instance, memory, agent, context, run=run), instance.now()
        with instance.database.read() as tx:
            ids = proposals.waiting_ids(tx, wanted, now, *checked_page(limit, offset))
            page = [waiting(tx, instance, id, now) for id in ids]
            targets = [_targets(tx, found, now) for found in page]
        modes = Modes(instance, wait=False)
        return [
            _proposal(found, its_targets, *self._similar_and_conflict(modes, renames, found))
            for found, its_targets in zip(page, targets, strict=True)
        ]

    def count_up_to(self, most: int) -> int:
        """Internal: how many proposals wait. It is cheap enough for every page."""
        with self._instance.database.read() as tx:
            return proposals.count_in_instance(tx, self._instance.name, self._instance.now(), most)

    def approve(self, id: str, text: str | None = None, *, actor: str | None = None) -> Decision:
        """Make the proposed change, with `text` in place of the agent's if it is given.

        It must pass the memory's rules as they are now, and find its targets as it left them.
        """
        return deciding.approve(self._instance, id, text, actor)

    def reject(self, id: str, reason: str | None = None, *, actor: str | None = None) -> Decision:
        """Take the proposal out of the queue. Nothing else changes."""
        return deciding.reject(self._instance, id, reason, actor)

    def _similar_and_conflict(
        self, modes: Modes, renames: Renames, found: Waiting
    ) -> tuple[list[Hit], str | None]:
        instance, row, hits = self._instance, found.rows[0], list[Hit]()
        try:
            request, binding = writer_of(instance, renames, found)
            matches = similar(modes, request.agent, binding, row.text) if row.text else []
            targets = dict(row.versions)
            hits = [match.hit() for match in matches if match.id not in targets][:_MOST_SIMILAR]
            with instance.database.read() as tx:
                require_no_conflict(Ledger(tx, instance.now()), row, binding)
        except StoreError:
            raise
        except SpacekitError as error:
            return hits, error.message
        return hits, None


def _targets(tx: Transaction, found: Waiting, now: int) -> list[Entry]:
    kept = entries.versions(tx, wanted := found.rows[0].versions, now)
    return [entry_of(kept[version], found.address) for version in wanted if version in kept]


def _proposal(
    found: Waiting, targets: list[Entry], hits: list[Hit], conflict: str | None
) -> Proposal:
    row, address = found.rows[0], found.address
    context, ends = json.loads(row.context), [one.expires for one in found.rows]
    fact = proposed_fact(row)
    fact["text"] = row.text or (targets[0].text if targets else "")
    fact["key"] = row.key or next((entry.key for entry in targets if entry.key), None)
    fact["metadata"] = fact["metadata"] or {}
    return Proposal(
        id=row.id,
        action="forget" if row.is_removal else "replace" if row.versions else "add",
        **fact,
        memory=address.memory,
        scope=json.loads(address.scope),
        notebook=address.notebook or None,
        agent=row.agent,
        run=row.run,
        session=context.pop(SESSION, None),
        context=context,
        time=to_datetime(row.written),
        expires=None if None in ends else to_datetime(max(filter(None, ends))),
        repeats=len(found.rows) - 1,
        reason=row.reason,
        replaces=targets,
        similar=hits,
        conflict=conflict,
    )
