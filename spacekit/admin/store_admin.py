"""Look after an instance's runtime memory: `space.store`."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO, TypedDict, Unpack, get_args

from spacekit.admin.counts import Counts
from spacekit.admin.entries import editing, listing
from spacekit.admin.entries.compaction import Compacted
from spacekit.admin.entries.listing import Context, EntryQuery, OverlaySummary, PastVersion
from spacekit.admin.entries.undo import Undone, undo
from spacekit.admin.erasure.erase import Erasure, ErasureFilters
from spacekit.admin.erasure.prune import prune
from spacekit.core import limits
from spacekit.core.credentials import redact
from spacekit.core.errors import RefusedError
from spacekit.core.times import GivenTime
from spacekit.definitions.canvas import Canvas
from spacekit.definitions.names import is_space_name
from spacekit.runtime.bindings import Renames
from spacekit.runtime.entries.entry import Entry, whole_id
from spacekit.runtime.input_checks import checked_name, checked_page
from spacekit.runtime.instance import Instance, Progress, belongs_to
from spacekit.runtime.request import Caller, request_for
from spacekit.runtime.tracing.audit import action, actor_name
from spacekit.runtime.tracing.events import SpaceRenamed
from spacekit.store import merges, spaces
from spacekit.store.listing import Selection, instances, removed_page

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from spacekit.admin.reports.stats import Figures, Stats
    from spacekit.admin.transfer.export import Export
    from spacekit.admin.transfer.importing import Imported, ImportPlan
    from spacekit.admin.transfer.moving_in import MovedIn
    from spacekit.admin.transfer.moving_in_formats import FactFormat
    from spacekit.runtime.entries.entry import Remembered


ExportFormat = Literal["jsonl", "markdown"]


class ExportOptions(TypedDict, total=False):
    only_instance: bool
    context: Context
    """Just what `erase` would take with this and `all_instances`, and with the same `warnings`."""
    all_instances: bool
    format: ExportFormat
    """`markdown` needs a `context`."""
    erasures: bool
    """Only the records of erasures."""


class StoreAdmin:
    """Each change is traced with its `actor`. With `dry_run`, it only says what it would do."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    @property
    def location(self) -> str:
        """The store's file, or its URL without a password."""
        return self._instance.database.label

    def absent(self) -> str | None:
        """A sentence that says so, if the store has not been created. Asking does not create it."""
        database = self._instance.database
        return f"There is no store at {database.label}." if database.is_new() else None

    def entries(
        self, *, limit: int = 100, offset: int = 0, **query: Unpack[EntryQuery]
    ) -> list[Entry]:
        """Live entries that match every given filter, newest first."""
        wanted = listing.selection(self._instance, **query)
        return listing.live_entries(self._instance, wanted, limit, offset)

    def removed(
        self, *, limit: int = 100, offset: int = 0, **query: Unpack[EntryQuery]
    ) -> list[PastVersion]:
        """Like `entries`, for those that were forgotten or undone and are only in history."""
        wanted = listing.selection(self._instance, **query)
        with self._instance.database.read() as tx:
            page = removed_page(tx, wanted, self._instance.now(), *checked_page(limit, offset))
        return [listing.past_version(past, address) for past, address in page]

    def instances(self) -> list[str]:
        """The names of all instances that have used this store."""
        with self._instance.database.read() as tx:
            return instances(tx)

    def history(self, id: str) -> list[PastVersion]:
        """An entry's earlier versions, oldest first."""
        wanted = Selection(self._instance.name, entry=whole_id(self._instance, id))
        return listing.past_versions(self._instance, wanted)

    def merged_into(self, id: str) -> str | None:
        """Internal: the id of the entry that this one has become a part of."""
        with self._instance.database.read() as tx:
            return row.id if (row := merges.went_into(tx, [id]).get(id)) else None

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
        wanted = listing.selection(self._instance, memory, context=context)
        canvas, now = Canvas.load(self._instance.catalog), self._instance.now()
        with self._instance.database.read() as tx:
            found = listing.summaries(tx, wanted, canvas, now, unclaimed)
            return list(islice(found, offset, offset + limit))

    def stats(self, *, since: GivenTime | None = None) -> "Stats":
        """Figures for each memory. Those from traces count from `since`, or else in all of them."""
        from spacekit.admin.reports.stats import StatsCounter

        return StatsCounter(self._instance).run(since)

    def figures(self) -> "Figures":
        """Internal: what the page shows beside `stats`."""
        from spacekit.admin.reports.stats import Figures

        return Figures(self._instance)

    def edit(
        self,
        id: str,
        text: str | None = None,
        *,
        actor: str | None = None,
        expected_run: str | None = None,
        pin: bool | None = None,
    ) -> Entry:
        """Change one entry's text or pin. Its id, key, date and place stay.

        `expected_run` is the `Entry.run` that the caller saw. A later write is not overwritten.
        """
        return editing.edit(self._instance, id, text, pin, actor, expected_run)

    def forget(self, id: str, *, actor: str | None = None, dry_run: bool = False) -> Entry:
        """Move one entry to history. `undo` can bring it back; `erase` cannot be undone."""
        return self.forget_many([id], actor=actor, dry_run=dry_run)[0]

    def forget_many(
        self, ids: Iterable[str], *, actor: str | None = None, dry_run: bool = False
    ) -> list[Entry]:
        """`forget` all of these entries or none, in one action."""
        return editing.forget(self._instance, ids, actor, dry_run)

    def compact(
        self,
        memory: str,
        context: Context = None,
        model: "Model | str | None" = None,
        ignore: Iterable[str] = (),
        dry_run: bool = False,
        *,
        approve: Callable[[Compacted], bool] | None = None,
        base_url: str | None = None,
        timeout: float = limits.MODEL_SECONDS,
        actor: str | None = None,
    ) -> Compacted:
        """Merge the copies among a memory's entries. A `model` also merges and drops by meaning.

        Only entries of one overlay, writer and context are taken together; `ignore` names context
        keys that may differ. `approve` gets the plan. Unless it returns True, this is a dry run.
        """
        from spacekit.admin.entries.compaction import Compaction

        actor, asker = actor_name(actor), None
        if model is not None:
            from spacekit.llm import Asker

            asker = Asker(model, base_url, timeout)
        job = Compaction(self._instance, memory, context, ignore, asker)
        job.plan()
        if not dry_run and (approve is None or not job.result.changes or approve(job.result)):
            job.apply(actor)
        return job.result

    def undo(self, run: str, *, actor: str | None = None, dry_run: bool = False) -> Undone:
        """Take back all that one run wrote or proposed. What was changed since stays as it is."""
        renames = Renames(self._instance.catalog)
        renames.read_all_files()
        return undo(self._instance, renames, run, actor, dry_run)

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
        contexts: Iterable[Mapping[str, object]] | None = None,
        all_instances: bool = False,
        only_instance: bool = False,
    ) -> Counts:
        """Delete for good all that matches every given filter. Returns the counts.

        `contexts` erases many callers, each as `context` would. The result's `warnings` say what
        may have been missed. With `only_instance`, they say nothing of other instances.
        """
        filters = ErasureFilters(context, contexts, entry, memory, agent, everything)
        return Erasure(self._instance, filters, all_instances, only_instance).run(actor, dry_run)

    def prune(
        self,
        *,
        older_than: timedelta | None = None,
        actor: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        apply_retention: bool = False,
    ) -> dict[str, int]:
        """Delete what is due and, given an age, older traces, sessions and forgotten entries.

        `apply_retention` also deletes what a memory's `retention_days` hides since it was lowered.
        """
        return prune(self._instance, older_than, apply_retention, actor, dry_run, progress)

    def rename_space(self, old: str, new: str, *, actor: str | None = None) -> str:
        """Make the instance, which belongs to the Space `old`, belong to `new`. No file changes.

        Returns the id under which that is traced.
        """
        instance = self._instance
        if not all(is_space_name(name) and redact(name) == name for name in (old, new)):
            raise RefusedError(
                f"A Space's name is 1 to {limits.NAME_CHARACTERS} printable characters, with no "
                "space around them and no credential.",
                "Write it as in spacekit.toml.",
            )
        if old == new:
            raise RefusedError("The new name is the old one.", "Pass the old name, then the new.")
        instance.read_name_again()
        if instance.space not in (None, old, new):
            raise RefusedError(
                f"This Space is '{instance.space}', which is neither the old name nor the new.",
                "Run the command in the Space that is being renamed.",
            )
        with action(instance.without_files(), actor) as act:
            if not spaces.rename(act.tx, instance.name, old, new):
                if owner := spaces.name_of(act.tx, instance.name):
                    message = f"{belongs_to(instance.name, owner)}, and not to '{old}'."
                    raise RefusedError(message, "Check the old name, --instance and --store.")
                raise RefusedError(
                    f"The instance '{instance.name}' belongs to no Space yet.",
                    "The first name that writes to it gets it. Check --instance and --store.",
                )
            act.recorder.add(SpaceRenamed(old, new))
        return act.id

    def index(
        self,
        *,
        memory: str | None = None,
        context: Context = None,
        embeddings: bool | None = None,
        rebuild: bool = False,
        progress: Progress | None = None,
    ) -> dict[str, int]:
        """Build the search indexes and embeddings that a first search would. It changes no entry.

        By default, only memories that some agent searches by meaning get `embeddings`. Returns how
        many entries were `indexed` and texts `embedded`, and the `overlays` and `bytes` of index.
        """
        from spacekit.admin.entries.index_ahead import IndexAhead

        wanted = listing.selection(self._instance, memory, context=context)
        return IndexAhead(self._instance, progress).run(wanted, embeddings, rebuild)

    def export(
        self, output: TextIO, *, progress: Progress | None = None, **what: Unpack[ExportOptions]
    ) -> Counts:
        """Write a consistent copy of the whole store as JSON Lines. Returns the counts."""
        return self._export(**what).write(output, progress)

    def export_to(
        self,
        path: str | os.PathLike[str],
        *,
        progress: Progress | None = None,
        **what: Unpack[ExportOptions],
    ) -> Counts:
        """`export` to a private file that appears only when it is whole.

        It replaces nothing but an earlier export of its kind, and not even that if it is empty.
        """
        return self._export(**what).write_file(Path(path), progress)

    def _export(
        self,
        only_instance: bool = False,
        context: Context = None,
        all_instances: bool = False,
        format: ExportFormat = "jsonl",
        erasures: bool = False,
    ) -> "Export":
        from spacekit.admin.transfer.export import ErasuresExport, StoreExport
        from spacekit.admin.transfer.personal_export import PersonalExport

        if only_instance and all_instances:
            raise RefusedError("An export cannot be of one instance and of all.", "Ask for one.")
        if format not in get_args(ExportFormat) or (format != "jsonl" and context is None):
            message = "An export's format is jsonl or, for one person, markdown."
            raise RefusedError(message, "For markdown, pass --context KEY=VALUE too.")
        if erasures and context is not None:
            raise RefusedError("The erasures are no one person's.", "Leave --context out.")
        if context is None:
            return (ErasuresExport if erasures else StoreExport)(self._instance, only_instance)
        wanted, as_markdown = listing.selection(self._instance, context=context), format != "jsonl"
        return PersonalExport(self._instance, wanted, all_instances, only_instance, as_markdown)

    def import_(
        self,
        lines: Iterable[str],
        *,
        actor: str | None = None,
        progress: Progress | None = None,
        replace: bool = False,
        ignore_erasures: bool = False,
        approve: "Callable[[ImportPlan], bool] | None" = None,
    ) -> "Imported":
        """Add what an export holds and the store lacks, all or nothing. Returns the counts.

        Records keep their instance. The result's `instances` has the entries of each in the export.
        What was erased stays out, and the export's own erasures are applied, unless
        `ignore_erasures`. `replace` first empties the export's instances. If anything would be
        deleted, `approve` gets the plan, and must return True.
        """
        from spacekit.admin.transfer.importing import Import, ImportOptions

        options = ImportOptions(replace, ignore_erasures, approve, actor, progress)
        return Import(self._instance, options).run(lines)

    def copy_from(
        self,
        source: str,
        *,
        memory: str | None = None,
        context: Context = None,
        actor: str | None = None,
        progress: Progress | None = None,
        ignore_erasures: bool = False,
    ) -> dict[str, int]:
        """Add the live entries of the instance `source` to this one, under new ids.

        `memory` and `context` pick overlays. A repeat adds only what is new. Returns the counts.
        """
        from spacekit.admin.transfer.copying import copy_entries

        wanted = listing.selection(self._instance, memory, context=context)
        wanted = wanted._replace(instance=checked_name("The instance name", source))
        return copy_entries(self._instance, wanted, ignore_erasures, actor, progress)

    def remember_from(
        self,
        agent: str,
        file: TextIO,
        *,
        format: "FactFormat" = "spacekit",
        map: Mapping[str, str] | Mapping[int, str] | None = None,
        context: Context = None,
        inputs: Context = None,
        session: str | None = None,
        notebook: str | None = None,
        review: bool = False,
        dry_run: bool = False,
        skip_invalid: bool = False,
        ignore_erasures: bool = False,
        progress: Progress | None = None,
        on_result: "Callable[[Remembered], object] | None" = None,
    ) -> "MovedIn":
        """Have `agent` remember the records of a JSON or JSON Lines file, each in its own context.

        `map` gives the context key for a field of mem0, or for a position in LangGraph's namespace.
        One refused record stops them all, unless `skip_invalid`. `on_result` gets each write.
        """
        from spacekit.admin.transfer.moving_in import MoveInOptions, MovingIn

        caller = Caller(agent, context, session, notebook, review)
        common = request_for(self._instance.catalog, caller, inputs)
        options = MoveInOptions(
            format, map, dry_run, skip_invalid, ignore_erasures, progress, on_result
        )
        return MovingIn(self._instance, common, options).run(file)
