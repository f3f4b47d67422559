"""Erase for good: entries with their history and vectors, proposals, notebooks, sessions, tokens,
and what runs said."""

import time
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from spacekit import limits
from spacekit.definitions.names import AGENT, MEMORY
from spacekit.errors import RefusedError, StoreError
from spacekit.runtime.admin import erase_records, erase_warnings, listing
from spacekit.runtime.admin.counts import Counts, reported
from spacekit.runtime.admin.erase_entries import EntryEraser
from spacekit.runtime.admin.erase_survey import KINDS, Survey, survey
from spacekit.runtime.admin.listing import Context
from spacekit.runtime.erasures import hashed
from spacekit.runtime.input_checks import checked_filter, checked_items, item_of_batch
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.ownership import require_all_instances
from spacekit.runtime.recall.indexing import rebuild_spoiled
from spacekit.runtime.renames import Renames, require_known_names
from spacekit.runtime.tracing.audit import Action, action, actor_name
from spacekit.runtime.tracing.events import StoreErased
from spacekit.runtime.tracing.redaction import redact_run
from spacekit.store import (
    context_index,
    deleting,
    erasures,
    notebooks,
    sessions,
    spaces,
    traces,
    turns,
)
from spacekit.store.database import PAUSE_FOR_WRITERS, Database, batches
from spacekit.store.erasures import ALL_INSTANCES
from spacekit.store.listing import Selection, instances
from spacekit.text import one_line

SCRUB_SECONDS = 60
"""How long an erasure waits for readers who still see what it deleted."""


class Erased(Counts):
    """What an erasure took."""


class Filters(NamedTuple):
    """As the caller gave them."""

    context: Context = None
    contexts: Iterable[Mapping[str, object]] | None = None
    entry: str | None = None
    memory: str | None = None
    agent: str | None = None
    everything: bool = False
    exact: bool = False
    """As `Selection.exact`."""


class Erasure:
    """One call of `erase`. It takes one transaction for each context in each instance."""

    def __init__(
        self,
        instance: Instance,
        filters: Filters,
        all_instances: bool = False,
        only_instance: bool = False,
    ) -> None:
        if only_instance and all_instances:
            raise RefusedError("An erasure cannot be in one instance and in all.", "Ask for one.")
        self._instance, self._filters = instance, filters
        self._all_instances, self._only_instance = all_instances, only_instance
        self._targets = _targets(instance, filters)
        self._renames = Renames(instance.catalog)
        self._broken_merges: set[str] = set()
        self._edited_files: set[str] = set()

    def run(self, actor: str | None, dry_run: bool = False) -> Erased:
        here, actor = self._instance, actor_name(actor)
        targets = list(self._targets.values())
        with here.database.read() as tx:
            if self._all_instances:
                require_all_instances(tx, here.space, "Erase in one --instance at a time.")
            others = [] if self._only_instance else [n for n in instances(tx) if n != here.name]
            warnings = erase_warnings.unknown_keys(tx, targets)
            warnings += erase_warnings.words_left_by_entry(
                tx, targets[0], others if self._all_instances else []
            )
        totals, unmatched = Counter[str](), []
        for number, target in self._targets.items():
            copies = self._copies(target, [here.name, *(others if self._all_instances else ())])
            counts = Counter(self._take(here, target, actor, dry_run))
            for name in others if self._all_instances else ():
                if self._matches(name, target):  # The others' audit trails stay as they are.
                    counts.update(self._take(here.sibling(name), target, actor, dry_run))
            for copy in copies:
                counts.update(self._take(here.sibling(copy.instance), copy, actor, dry_run))
            totals.update(counts)
            if not counts.total():
                unmatched.append(number)
        found_any = bool(totals.total())
        warnings += erase_warnings.doubtful_names(here.catalog, targets[0], found_any=found_any)
        warnings += erase_warnings.broken_merges(sorted(self._broken_merges))
        warnings += erase_warnings.lines_left_in_files(sorted(self._edited_files))
        if len(self._targets) > 1:
            warnings += erase_warnings.unmatched(unmatched)
        if not (self._all_instances or (self._filters.everything and found_any)):
            matching = [n for n in others if any(self._matches(n, t) for t in targets)]
            warnings += erase_warnings.other_instances(matching)
        for warning in warnings:
            log.warning("%s", one_line(warning))
        if not dry_run:
            clean_up(here.database)
        return Erased(reported({kind: totals[kind] for kind in KINDS}), warnings)

    def _copies(self, target: Selection, names: Sequence[str]) -> list[Selection]:
        """Of an entry, in these instances: what its writer said the same under another id."""
        if not target.entry:
            return []
        with self._instance.database.read() as tx:
            found = erase_records.copies_of_id(tx, target.entry, names)
        return [target._replace(instance=name, entry=id) for id, name in found.items()]

    def _preview(self, instance: str, target: Selection) -> dict[str, int]:
        with self._instance.database.read() as tx:
            return survey(tx, target._replace(instance=instance)).counts()

    def _matches(self, instance: str, target: Selection) -> bool:
        return any(self._preview(instance, target).values())

    def _take(
        self, instance: Instance, target: Selection, actor: str, dry_run: bool
    ) -> dict[str, int]:
        if dry_run:
            return self._preview(instance.name, target)
        given, wanted = self._filters, target._replace(instance=instance.name)
        with action(instance, actor, claim=False) as act:
            turns.begin_upkeep(act.tx)
            if not wanted.entry:  # Its overlay's lock does that.
                turns.hold_off_writers(act.tx, [(instance.name, hashed(wanted.context).values())])
            found = survey(act.tx, wanted, act.ledger)
            self._edited_files |= erase_warnings.files_edited_since(act.tx, found.versions)
            # It is recorded even if nothing is found, since a backup may hold what it is for.
            covered = ALL_INSTANCES if self._all_instances else instance.name
            row = erase_records.target_of(act.tx, wanted, found).as_row(covered, instance.now())
            self._broken_merges |= carry_out(act, self._renames, wanted, found)
            erasures.add(act.tx, [row])
            counts, keys = found.counts(), sorted(wanted.context)
            act.recorder.add(
                StoreErased(reported(counts), given.entry, given.memory, given.agent, keys)
            )
        if len(self._targets) > 1:
            time.sleep(PAUSE_FOR_WRITERS)
        return counts


def carry_out(act: Action, renames: Renames, wanted: Selection, found: Survey) -> set[str]:
    """Erase what a survey has found and locked. Returns what `EntryEraser.erase` does."""
    deleting.drop_proposals(act.tx, found.proposals)
    broken_merges = EntryEraser(act, renames, found, restores_parts=wanted.exact).erase()
    _erase_the_rest(act, wanted, found)
    for key in sorted(wanted.context) if any(found.counts().values()) else ():
        context_index.keep_key(act.tx, key)
    return broken_merges


def clean_up(database: Database) -> None:
    """Call once an erasure has committed. It fails if the bytes may still be on disk."""
    rebuild_spoiled(database)  # Also what an interrupted `prune` has left.
    message = "The records are erased, but their bytes"
    try:
        if database.scrub(min(2, SCRUB_SECONDS)):
            return
        log.warning("%s are still on disk. Waiting for a reader, such as an export.", message)
        if database.scrub(SCRUB_SECONDS):
            return
    except StoreError as error:
        advice = f"{error.help} Then erase again."
        raise StoreError(f"{message} may still be on disk. {error.message}", advice) from error
    raise StoreError(
        f"{message} may still be on disk: a reader of {database.label} that began earlier, "
        f"such as an export, has not finished in {SCRUB_SECONDS} seconds.",
        "Let it finish, or stop it. Then erase again.",
    )


def _targets(instance: Instance, filters: Filters) -> dict[int, Selection]:
    """By their number among the `contexts`. All are checked here, before anything is erased."""
    context, contexts, entry, memory, agent, everything, exact = filters
    require_known_names(instance.catalog, MEMORY, memory)
    require_known_names(instance.catalog, AGENT, agent)
    common = listing.selection(instance, memory, agent, context, entry)
    if everything == (contexts is not None or common != Selection(instance.name)):
        raise RefusedError(
            "Say what to erase: a context, an entry, a memory or an agent, or else everything.",
            "Pass --context KEY=VALUE, --from, --entry, --memory or --agent; or --all by itself.",
        )
    if contexts is None:
        return {1: common._replace(exact=exact)}
    if isinstance(contexts, str | bytes | Mapping) or not isinstance(contexts, Iterable):
        raise RefusedError("`contexts` takes a list.", 'Pass [{"user": "7"}, {"user": "8"}].')
    distinct: dict[Hashable, tuple[int, Selection]] = {}
    for number, given in enumerate(checked_items("contexts", contexts, limits.CONTEXTS), 1):
        with item_of_batch(number, "Nothing was erased"):
            if not (own := checked_filter(given)):
                raise RefusedError("It is empty, and would match everybody.", "Take it out.")
            if any(own.get(key, value) != value for key, value in common.context.items()):
                raise RefusedError("It gives a key of `context` another value.", "Give it once.")
        pairs = {**common.context, **own}
        distinct.setdefault(frozenset(pairs.items()), (number, common._replace(context=pairs)))
    if not distinct:
        raise RefusedError("The list of contexts to erase is empty.", "Give at least one.")
    return dict(distinct.values())


def _erase_the_rest(act: Action, wanted: Selection, found: Survey) -> None:
    tx = act.tx
    deleting.drop_by_id(tx, "notebooks", found.notebooks)
    for id in found.shared_notebooks:
        notebooks.disown(tx, id)
    for batch in batches(found.sessions):
        sessions.delete(tx, batch)
    deleting.drop_by_id(tx, "tokens", found.tokens)
    if wanted.entry:
        traces.drop_inputs(tx, found.writing_runs())
    if wanted.entry or wanted.memories:
        return
    if wanted.agents or wanted.context:
        # A run that outlived an erasure has no context to be found by, and may have said more.
        for id in (*found.runs, *traces.erased_while_open(tx, wanted.instance)):
            redact_run(tx, id)
    else:
        for batch in batches(found.runs):
            traces.delete(tx, batch)
        deleting.drop_leftovers(tx, wanted.instance)
        spaces.release(tx, wanted.instance)
