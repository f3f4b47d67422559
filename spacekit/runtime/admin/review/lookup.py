"""Find a waiting proposal, and what it would be written with and onto today."""

import json
from typing import NamedTuple

from spacekit.definitions.names import SESSION
from spacekit.errors import NotFoundError, RefusedError
from spacekit.runtime.bindings import Binding, bind, bind_notebook, require_stated_scope
from spacekit.runtime.entries.duplicates import same_entries
from spacekit.runtime.entries.expiry import outlasts
from spacekit.runtime.entries.planning import retention_of
from spacekit.runtime.entries.proposing import changed_target
from spacekit.runtime.ids import is_id
from spacekit.runtime.instance import Instance
from spacekit.runtime.renames import Renames
from spacekit.runtime.request import Request, request_for
from spacekit.runtime.times import iso, to_datetime
from spacekit.store import overlays, proposals
from spacekit.store.database import Transaction
from spacekit.store.ledger import Ledger
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import Address


class Waiting(NamedTuple):
    rows: list[ProposalRow]
    """One for each run that made the proposal. The first is the one that an approval writes."""
    address: Address


def waiting(tx: Transaction, instance: Instance, id: str, now: int | None = None) -> Waiting:
    """Raises unless the proposal waits, and then says what became of it."""
    rows = proposals.with_ids(tx, [id]) if is_id(id) else []
    overlay = overlays.by_id(tx, rows[0].overlay) if rows else None
    if not overlay or overlay.address.instance != instance.name:
        raise NotFoundError(
            f"The instance '{instance.name}' has no proposal with that id.",
            "`spacekit review list` shows those that wait.",
        )
    now = instance.now() if now is None else now
    if still := [row for row in rows if row.waits(now)]:
        return Waiting(still, overlay.address)
    last = max(rows, key=lambda row: (row.decision != "withdrawn", row.decided or 0))
    if not last.decision:
        raise RefusedError(f"Proposal {id} has expired.", "The agent can propose it again.")
    raise RefusedError(
        f"Proposal {id} was already {last.decision} by {last.decided_by}, at "
        f"{iso(to_datetime(last.decided or 0))}.",
        f"`spacekit trace {last.decided_in}` shows that.",
    )


def writer_of(instance: Instance, renames: Renames, found: Waiting) -> tuple[Request, Binding]:
    """The proposing run's request and write set, by the Space's files as they are now."""
    row, address = found.rows[0], found.address
    agent, memory = renames.agent(row.agent), renames.memory(address.memory)
    if not agent or not memory:
        missing = f"memory '{address.memory}'" if agent else f"agent '{row.agent}'"
        raise RefusedError(
            f"The file of the {missing} is not at hand, so its rules cannot be checked.",
            "Pass --space, mend the file, or reject the proposal.",
        )
    context = json.loads(row.context)
    session = context.pop(SESSION, None)
    request = request_for(instance.catalog, agent.name, context, None, session)
    memory = instance.catalog.memory(memory.name)  # Raises if the file has errors.
    require_stated_scope(memory, request.context)
    binding = bind(instance.name, request.agent, memory, request.scope_context)
    if address.notebook:
        binding = bind_notebook(instance, binding, address.notebook)
    if request.agent.write != memory.name or address not in binding.addresses:
        raise RefusedError(
            f"The agent '{agent.name}' no longer writes to that overlay of '{memory.name}'.",
            "Its `write`, or the memory's `scope` or `shared`, has changed. Reject the proposal.",
        )
    return request, binding


def require_no_conflict(ledger: Ledger, row: ProposalRow, binding: Binding) -> None:
    advice = "Reject the proposal. If its text is right, put it in with `spacekit store edit`."
    if id := changed_target(ledger, row):
        message = f"There is a conflict: entry {id} has been changed or removed since the proposal."
        raise RefusedError(message, advice)
    if not row.text:
        return
    ids = [overlay.id for overlay in overlays.find(ledger.tx, binding.addresses)]
    days = row.retention_days
    end = retention_of(binding).end(ledger.now, days) if days else None
    for other in same_entries(ledger, ids, binding.writers, row.key, row.text):
        if not other.live(ledger.now) or other.id in dict(row.versions):
            continue
        if other.text == row.text and outlasts(other, end):
            message = f"There is a conflict: entry {other.id} now says the same, and for longer."
            raise RefusedError(message, advice)
        # An addition only repeats the same text, and takes only the key of what outlasts it.
        if row.key and (row.versions or not (other.text == row.text or outlasts(other, end))):
            message = f"There is a conflict: entry {other.id} has taken the proposal's key."
            raise RefusedError(message, advice)
