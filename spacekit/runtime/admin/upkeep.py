"""Look after an instance's runtime memory: `space.store`."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, TextIO

from spacekit.definitions.canvas import Canvas
from spacekit.errors import RefusedError, StoreError
from spacekit.runtime.admin import undo as corrections
from spacekit.runtime.admin.unclaimed import Claims, agent_names, memory_names
from spacekit.runtime.admin.undo import Undone
from spacekit.runtime.entries.entry import Entry, entry_of, jsonable
from spacekit.runtime.input_checks import checked_filter, checked_page
from spacekit.runtime.instance import Instance
from spacekit.runtime.times import is_id, to_datetime
from spacekit.runtime.tracing.audit import action, actor_name
from spacekit.store import deleting, entries, listing, overlays, pruning
from spacekit.store.database import Transaction
from spacekit.store.listing import Selection
from spacekit.store.rows import Address, Ended
from spacekit.text import storable

Context = Mapping[str, object] | None
Progress = Callable[[int], object]


@dataclass(frozen=True)
class PastVersion:
    """What an entry was until a run or a person changed it."""

    entry: Entry
    ended: datetime
    ended_by: str
    """The run."""
    how: str
    """`replaced`, `renewed` (by a duplicate), `edited`, `forgotten` or `undone`."""

    def as_dict(self) -> dict[str, Any]:
        return self.entry.as_dict() | jsonable(
            {k: v for k, v in vars(self).items() if k != "entry"}
        )


@dataclass(frozen=True)
class OverlaySummary:
    memory: str
    owner: str | None
    scope: dict[str, str]
    notebook: str | None
    entries: int
    unclaimed: str | None
    """Why no run can reach these entries any more, if none can."""

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


class Upkeep:
    """Each change is traced with its `actor`. With `dry_run`, it only says what it would do."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def absent(self) -> str | None:
        """A sentence that says so, if the store has not been created. Asking does not create it."""
        database = self._instance.database
        return f"There is no store at {database.label}." if database.is_new() else None

    def entries(
        self,
        *,
        memory: str | None = None,
        agent: str | None = None,
        context: Context = None,
        run: str | None = None,
        text: str | None = None,
        id: str | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Entry]:
        """Live entries that match every given filter, newest first."""
        wanted = self._select(memory, agent, context, id, run, text)
        with self._instance.database.read() as tx:
            live = wanted._replace(live_at=self._instance.now())
            return [
                entry_of(*found) for found in listing.page(tx, live, *checked_page(limit, offset))
            ]

    def removed(
        self,
        *,
        memory: str | None = None,
        agent: str | None = None,
        context: Context = None,
        run: str | None = None,
        text: str | None = None,
        id: str | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[PastVersion]:
        """Like `entries`, for those that were forgotten or undone and are only in history."""
        wanted = self._select(memory, agent, context, id, run, text)
        with self._instance.database.read() as tx:
            return [
                _past(*found) for found in listing.gone(tx, wanted, *checked_page(limit, offset))
            ]

    def instances(self) -> list[str]:
        """The names of all instances that have used this store."""
        with self._instance.database.read() as tx:
            return listing.instances(tx)

    def history(self, id: str) -> list[PastVersion]:
        """An entry's earlier versions, oldest first."""
        with self._instance.database.read() as tx:
            pasts = entries.history(tx, [id]) if is_id(id) else []
            overlay = overlays.by_id(tx, pasts[0].row.overlay) if pasts else None
        if not overlay or overlay.address.instance != self._instance.name:
            return []
        return [_past(past, overlay.address) for past in pasts]

    def overlays(
        self,
        *,
        memory: str | None = None,
        context: Context = None,
        unclaimed: bool = False,
        limit: int = 100,
        offset: int = 0,
    ) -> list[OverlaySummary]:
        """The overlays that hold live entries; with `unclaimed`, those that no run can reach."""
        checked_page(limit, offset)
        wanted, claims = self._select(memory, None, context), self._claims()
        with self._instance.database.read() as tx:
            found = self._summaries(tx, wanted, claims, unclaimed)
            return list(islice(found, offset, offset + limit))

    def edit(
        self, id: str, text: str, *, actor: str | None = None, expected_run: str | None = None
    ) -> Entry:
        """Change one entry's text. Its id and key stay, and the old text goes to history.

        `expected_run` is the `Entry.run` that the caller saw. A later write is not overwritten.
        """
        with action(self._instance, actor) as act:
            entry = corrections.edit(act, self._instance.name, id, text)
            # Checked afterwards, while the edit holds the entry. Raising takes the edit back.
            if expected_run is not None and any(
                past.run == act.id and past.row.run != expected_run
                for past in entries.history(act.tx, [id])
            ):
                message = "The entry was changed while you were editing it, so nothing was saved."
                raise RefusedError(message, "Copy your text, and edit the new version.")
            return entry

    def forget(self, id: str, *, actor: str | None = None, dry_run: bool = False) -> Entry:
        """Move one entry to history. `undo` can bring it back; `erase` cannot be undone."""
        with action(self._instance, actor, dry_run) as act:
            entry = corrections.forget(act, self._instance.name, id)
        return entry  # noqa: RET504  A dry run leaves the block by an exception.

    def undo(self, run: str, *, actor: str | None = None, dry_run: bool = False) -> Undone:
        """Take back all that one run wrote, except what has been changed since."""
        claims = self._claims()
        with action(self._instance, actor, dry_run) as act:
            undone = corrections.undo(act, self._instance.name, run, claims)
        return undone  # noqa: RET504

    def erase(
        self,
        *,
        context: Context = None,
        entry: str | None = None,
        memory: str | None = None,
        agent: str | None = None,
        everything: bool = False,
        actor: str | None = None,
        dry_run: bool = False,
    ) -> dict[str, int]:
        """Delete for good all that matches every given filter. Returns the counts."""
        wanted = self._select(memory, agent, context, entry)
        if everything == (wanted != Selection(wanted.instance)):
            raise RefusedError(
                "Say what to erase: a context, an entry, a memory or an agent, or else everything.",
                "Pass --context KEY=VALUE, --entry, --memory or --agent; or --all by itself.",
            )
        with action(self._instance, actor, dry_run) as act:
            counts = deleting.erase(act.ledger, wanted)
            named = {"keys": sorted(wanted.context), "memory": memory, "of_agent": agent}
            act.recorder.add("store.erased", {"counts": counts, "entry": wanted.entry, **named})
        try:
            if not dry_run:
                self._instance.database.scrub()
        except StoreError as error:
            message = (
                f"The records are erased, but their bytes may still be on disk. {error.message}"
            )
            raise StoreError(message, f"{error.help} Then erase again.") from error
        return counts

    def prune(
        self,
        *,
        older_than: timedelta | None = None,
        actor: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> dict[str, int]:
        """Delete what has expired and, given an age, older traces and sessions."""
        instance, now = self._instance, self._instance.now()
        if older_than is not None and older_than < timedelta():
            raise RefusedError("The age is negative.", "Pass how old a trace must be to go.")
        age = None if older_than is None else min(now, older_than // timedelta(microseconds=1))
        job = pruning.Pruning(instance.name, now, None if age is None else now - age)
        if dry_run:
            with instance.database.snapshot() as tx:
                return job.preview(tx)
        actor, counts = actor_name(actor), Counter[str]()
        try:
            for batch in job.run(instance.database):
                counts.update(batch)
                if progress:
                    progress(counts.total())
                time.sleep(0.005)  # Lets a waiting writer in.
        finally:  # What an interrupted job has deleted is gone too.
            totals = {kind: counts[kind] for kind in pruning.KINDS}
            with action(instance, actor) as act:
                act.recorder.add("store.pruned", {"counts": totals})
        return totals

    def export(
        self, output: TextIO, *, only_instance: bool = False, progress: Progress | None = None
    ) -> dict[str, int]:
        """Write a consistent copy of the whole store as JSON Lines. Returns the counts."""
        from spacekit.runtime.backup.restore import export_store

        if absent := self.absent():  # An empty copy could take the place of a good backup.
            raise StoreError(f"{absent} Nothing was exported.", "Check --store and --space.")
        return export_store(self._instance, output, only_instance=only_instance, progress=progress)

    def import_(
        self, lines: Iterable[str], *, actor: str | None = None, progress: Progress | None = None
    ) -> dict[str, int]:
        """Add what an export holds and the store lacks, all or nothing. Returns the counts."""
        from spacekit.runtime.backup.restore import import_store

        return import_store(self._instance, lines, actor=actor, progress=progress)

    def _claims(self) -> Claims:
        return Claims(Canvas.load(self._instance.catalog))

    def _select(
        self,
        memory: str | None,
        agent: str | None,
        context: Context,
        entry: str | None = None,
        run: str | None = None,
        text: str | None = None,
    ) -> Selection:
        if not all(id is None or is_id(id) for id in (entry, run)) or not storable(text or ""):
            raise RefusedError("A filter is not an id, or not valid text.", "Check its spelling.")
        catalog = self._instance.catalog
        names = memory_names(catalog, memory), agent_names(catalog, agent)
        return Selection(self._instance.name, *names, checked_filter(context), (), entry, run, text)

    def _summaries(
        self, tx: Transaction, wanted: Selection, claims: Claims, only_unclaimed: bool
    ) -> Iterator[OverlaySummary]:
        for overlay in listing.overlays_of(tx, wanted.instance, wanted.memories, wanted.context):
            _, memory, owner, scope, notebook = overlay.address
            if (reason := claims.unclaimed(overlay.address)) or not only_unclaimed:
                overlay.count_to(tx, self._instance.now())
                if overlay.live:
                    place = memory, owner or None, json.loads(scope), notebook or None
                    yield OverlaySummary(*place, overlay.live, reason)


def _past(past: Ended, address: Address) -> PastVersion:
    return PastVersion(entry_of(past.row, address), to_datetime(past.time), past.run, past.how)
