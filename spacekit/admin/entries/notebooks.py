"""Overlays made on purpose, with a label and an expiry: `space.notebooks`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product

from spacekit.core import limits
from spacekit.core.as_json import AsJson
from spacekit.core.ids import new_id
from spacekit.core.text import canonical_json, digest
from spacekit.core.times import DAY, to_datetime
from spacekit.definitions.names import AGENT, MEMORY, SESSION
from spacekit.runtime.bindings import names_to_match, require_notebook, scope_values, write_target
from spacekit.runtime.input_checks import checked_days, checked_filter, optional_name
from spacekit.runtime.instance import Instance
from spacekit.runtime.request import Caller, request_for
from spacekit.runtime.tracing.audit import action
from spacekit.runtime.tracing.events import NotebookCreated, NotebookDeleted
from spacekit.store import notebooks, overlays
from spacekit.store.database import Transaction
from spacekit.store.deleting import statements
from spacekit.store.notebooks import NotebookRow


@dataclass(frozen=True)
class Notebook(AsJson):
    id: str
    agent: str
    memory: str
    scope: dict[str, str]
    label: str | None
    key: str | None
    created: datetime
    expires: datetime
    entries: int
    """How many live entries it holds."""
    agent_digest: str | None
    """The digest of the agent's file when the notebook was made. Later revisions can use it too."""


class Notebooks:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def create(
        self,
        agent: str,
        context: Mapping[str, object] | None = None,
        *,
        label: str | None = None,
        retention_days: int = 30,
        key: str | None = None,
        session: str | None = None,
        actor: str | None = None,
    ) -> Notebook:
        """Make a notebook on the agent's write set, or return the live one that has this `key`."""
        advice = "That is how many days a notebook is kept."
        retention_days = checked_days(retention_days, limits.NOTEBOOK_DAYS, advice)
        instance, key = self._instance, optional_name("The key", key)
        request = request_for(instance.catalog, Caller(agent, context, session))
        memory = instance.catalog.bound(request.agent, write_target(request.agent)).value()
        scope, now = canonical_json(scope_values(memory, request.scope_context)), instance.now()
        # A key is unique through its claim, which may have been made under earlier names.
        claims = [
            digest(canonical_json([instance.name, writer, name, scope, key]))
            for writer, name in product(request.agent.names, memory.names)
            if key
        ]
        row = NotebookRow(
            id=new_id(),
            instance=instance.name,
            agent=request.agent.name,
            memory=memory.name,
            scope=scope,
            context=request.stored_context,
            key=key,
            label=optional_name("The label", label),
            created=now,
            expires=now + retention_days * DAY,
            agent_digest=request.agent.digest,
            source_commit=request.origin.commit,
            claim=next(iter(claims), None),
            due=now + retention_days * DAY,
        )
        with action(instance, actor) as act:
            while not (found := notebooks.claimed(act.tx, claims, now)):
                if notebooks.create(act.tx, row):  # Else another process has just won the race.
                    act.recorder.add(NotebookCreated(row.id, row.memory))
                    break
            return _notebook(act.tx, found or row, now)

    def list(
        self,
        agent: str | None = None,
        context: Mapping[str, object] | None = None,
        *,
        exact: bool = False,
    ) -> list[Notebook]:
        """The live notebooks, newest first. With `exact`, their context has no other keys."""
        instance, now = self._instance, self._instance.now()
        agents = names_to_match(instance.catalog, AGENT, agent)
        with instance.database.read() as tx:
            rows = notebooks.matching(tx, instance.name, agents, wanted := checked_filter(context))
            if exact:
                rows = [one for one in rows if json.loads(one.context).keys() <= {*wanted, SESSION}]
            return [_notebook(tx, row, now) for row in rows if row.expires > now]

    def newest_on(self, memory: str, context: Mapping[str, str], most: int) -> Sequence[Notebook]:
        """Internal: the start of `list`, for one memory."""
        instance, now = self._instance, self._instance.now()
        names, wanted = names_to_match(instance.catalog, MEMORY, memory), checked_filter(context)
        with instance.database.read() as tx:
            rows = notebooks.newest_live(tx, instance.name, names, wanted, now, most)
            return [_notebook(tx, row, now) for row in rows]

    def get(self, id: str) -> Notebook:
        with self._instance.database.read() as tx:
            row = require_notebook(tx, self._instance.name, id)
            return _notebook(tx, row, self._instance.now())

    def delete(self, id: str, *, actor: str | None = None, dry_run: bool = False) -> Notebook:
        """Delete a notebook with its entries and their history. This cannot be undone."""
        if dry_run:
            return self.get(id)
        with action(self._instance, actor) as act:
            row = require_notebook(act.tx, self._instance.name, id, lock=True)
            notebook = _notebook(act.tx, row, act.ledger.now)
            statements.drop_notebook(act.tx, row)
            act.recorder.add(NotebookDeleted(id, row.memory, notebook.entries))
        return notebook


def _notebook(tx: Transaction, row: NotebookRow, now: int) -> Notebook:
    return Notebook(
        id=row.id,
        agent=row.agent,
        memory=row.memory,
        scope=json.loads(row.scope),
        label=row.label,
        key=row.key,
        created=to_datetime(row.created),
        expires=to_datetime(row.expires),
        entries=sum(one.live for one in overlays.find_counted(tx, [row.address], now, None)),
        agent_digest=row.agent_digest,
    )
