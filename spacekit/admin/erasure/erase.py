"""Erase for good: entries with their history and vectors, proposals, notebooks, sessions, tokens,
and what runs said.

Each erasure leaves a record. This module makes it, and finds what another store's record covers.
"""

import json
import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from spacekit.admin.counts import Counts
from spacekit.admin.entries import listing
from spacekit.admin.entries.listing import Context
from spacekit.admin.erasure.entries import EntryEraser
from spacekit.admin.erasure.what_is_erased import (
    ErasureSurvey,
    doubtful_names,
    files_edited_since,
    other_instances,
    survey,
    unknown_keys,
    words_left_by_entry,
)
from spacekit.core import limits
from spacekit.core.errors import RefusedError, SpacekitError, StoreError
from spacekit.core.text import count, listed, one_line
from spacekit.definitions.names import AGENT, MEMORY
from spacekit.runtime.bindings import Renames, require_known_names
from spacekit.runtime.erasure_records import (
    ErasedEntry,
    ErasureRecord,
    Erasures,
    ErasureTarget,
    hashed_context,
)
from spacekit.runtime.input_checks import checked_filter, checked_items, item_of_batch
from spacekit.runtime.instance import Instance, log, of_other_spaces, require_all_instances
from spacekit.runtime.recall.indexing import rebuild_spoiled
from spacekit.runtime.tracing.audit import Action, action, actor_name
from spacekit.runtime.tracing.events import StoreErased
from spacekit.runtime.tracing.redaction import redact_run
from spacekit.store import (
    context_index,
    entries,
    forgetting,
    merges,
    notebooks,
    overlays,
    proposals,
    sessions,
    spaces,
    traces,
)
from spacekit.store.context_index import HashedPair
from spacekit.store.database import PAUSE_FOR_WRITERS, Database, Transaction, batches
from spacekit.store.deleting import erasures, statements
from spacekit.store.deleting.erasures import ALL_INSTANCES
from spacekit.store.listing import Selection, instances, overlays_of
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import FOREVER, Row

SCRUB_SECONDS = 60
"""How long an erasure waits for readers who still see what it deleted."""


class ErasureFilters(NamedTuple):
    """What to erase, as the caller gave it."""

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
        filters: ErasureFilters,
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

    def run(self, actor: str | None, dry_run: bool = False) -> Counts:
        here, actor = self._instance, actor_name(actor)
        targets = list(self._targets.values())
        with here.database.read() as tx:
            if self._all_instances:
                require_all_instances(tx, here.space, "Erase in one --instance at a time.")
            others = [] if self._only_instance else [n for n in instances(tx) if n != here.name]
            also_in = others if self._all_instances else []
            warnings = unknown_keys(tx, targets)
            warnings += words_left_by_entry(tx, targets[0], also_in)
        totals, unmatched = Counter[str](), []
        for number, target in self._targets.items():
            copies = self._copies_of_entry(target, [here.name, *also_in])
            counts = Counter(self._erase_in(here, target, actor, dry_run))
            for name in also_in:
                if self._matches(name, target):  # The others' audit trails stay as they are.
                    counts.update(self._erase_in(here.sibling(name), target, actor, dry_run))
            for copy in copies:
                counts.update(self._erase_in(here.sibling(copy.instance), copy, actor, dry_run))
            totals.update(counts)
            if not counts.total():
                unmatched.append(number)
        found_any = bool(totals.total())
        warnings += doubtful_names(here.catalog, targets[0], found_any=found_any)
        warnings += self._what_remains()
        if unmatched and len(self._targets) > 1:
            numbers = listed([*map(str, unmatched)])
            warnings.append(f"Of the contexts, counted from 1, these match nothing: {numbers}.")
        if not (self._all_instances or (self._filters.everything and found_any)):
            matching = [n for n in others if any(self._matches(n, t) for t in targets)]
            warnings += other_instances(matching)
        for warning in warnings:
            log.warning("%s", one_line(warning))
        if not dry_run:
            scrub_erased(here.database)
        return Counts(dict(totals), warnings)

    def _what_remains(self) -> Iterator[str]:
        if runs := sorted(self._broken_merges):
            yield (
                "A merged entry was erased because one of its parts was. `spacekit store list "
                "--history` shows its other parts. While the trace of the run that merged them is "
                f"kept, `spacekit store undo` brings them back: {listed(runs)}."
            )
        if ids := sorted(self._edited_files):
            yield (
                "Others have since edited files that the erased runs wrote, so erased lines may "
                "stay in them. Read them with `spacekit store list`, and erase them with --entry: "
                f"{listed(ids)}."
            )

    def _copies_of_entry(self, target: Selection, names: Sequence[str]) -> list[Selection]:
        """The copies that these instances have of the entry to erase, under other ids."""
        if not target.entry:
            return []
        with self._instance.database.read() as tx:
            found = _copies_of_id(tx, target.entry, names)
        return [target._replace(instance=name, entry=id) for id, name in found.items()]

    def _preview(self, instance: str, target: Selection) -> dict[str, int]:
        with self._instance.database.read() as tx:
            return survey(tx, target._replace(instance=instance)).counts()

    def _matches(self, instance: str, target: Selection) -> bool:
        return any(self._preview(instance, target).values())

    def _erase_in(
        self, instance: Instance, target: Selection, actor: str, dry_run: bool
    ) -> dict[str, int]:
        if dry_run:
            return self._preview(instance.name, target)
        given, wanted = self._filters, target._replace(instance=instance.name)
        with action(instance, actor, claim=False) as act:
            erasures.begin_bulk_job(act.tx)
            if not wanted.entry:  # For one entry, the lock on its overlay holds writers off.
                pairs = hashed_context(wanted.context).values()
                erasures.hold_off_writers(act.tx, [(instance.name, pairs)])
            found = survey(act.tx, wanted, act.ledger)
            self._edited_files |= files_edited_since(act.tx, found.versions)
            # It is recorded even if nothing is found, since a backup may hold what it is for.
            covered = ALL_INSTANCES if self._all_instances else instance.name
            row = _target_of(act.tx, wanted, found).as_row(covered, instance.now())
            self._broken_merges |= erase_found(act, self._renames, wanted, found)
            erasures.add(act.tx, [row])
            counts, keys = found.counts(), sorted(wanted.context)
            act.recorder.add(StoreErased(counts, given.entry, given.memory, given.agent, keys))
        if len(self._targets) > 1:
            time.sleep(PAUSE_FOR_WRITERS)
        return counts


def erase_found(act: Action, renames: Renames, wanted: Selection, found: ErasureSurvey) -> set[str]:
    """Erase what a survey has found and locked. Returns what `EntryEraser.erase` does."""
    statements.drop_proposals(act.tx, found.proposals)
    broken_merges = EntryEraser(act, renames, found, restores_parts=wanted.exact).erase()
    _erase_the_rest(act, wanted, found)
    for key in () if found.is_empty else sorted(wanted.context):
        context_index.keep_key(act.tx, key)
    return broken_merges


def _erase_the_rest(act: Action, wanted: Selection, found: ErasureSurvey) -> None:
    tx = act.tx
    statements.drop_by_id(tx, "notebooks", found.notebooks)
    for id in found.shared_notebooks:
        notebooks.disown(tx, id)
    for batch in batches(found.sessions):
        sessions.delete(tx, batch)
    statements.drop_by_id(tx, "tokens", found.tokens)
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
        statements.drop_leftovers(tx, wanted.instance)
        spaces.release(tx, wanted.instance)


def scrub_erased(database: Database) -> None:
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


def _targets(instance: Instance, filters: ErasureFilters) -> dict[int, Selection]:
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


def _target_of(tx: Transaction, wanted: Selection, found: ErasureSurvey) -> ErasureTarget:
    """What the record of this erasure says. Call it before anything is deleted."""
    entry = _erased_entry(tx, wanted.entry, found) if wanted.entry else None
    context = hashed_context(wanted.context)
    return ErasureTarget(context, wanted.memories, wanted.agents, entry, wanted.exact)


def _erased_entry(tx: Transaction, id: str, found: ErasureSurvey) -> ErasedEntry:
    versions = entries.versions(tx, [(one.id, one.version) for one in found.versions]).values()
    proposed = proposals.with_ids(tx, {one.id for one in found.proposals})
    rows: list[Row | ProposalRow] = [*versions, *proposed]
    held = filter(None, (overlays.by_id(tx, one) for one in sorted({row.overlay for row in rows})))
    if not (addresses := {overlay.id: overlay.address for overlay in held}):
        return ErasedEntry(id)
    fingerprints = set[int]()
    for row in rows:
        address = addresses[row.overlay]
        fingerprints.add(forgetting.of_version(address, row))
        said = {(row.key, row.text or ""), (row.key, ""), (None, row.text or "")} - {(None, "")}
        fingerprints.update(forgetting.of_fact(address, row.agent, *one) for one in said)
    parts = merges.still_merged_parts(tx, [row for row in versions if row.id == id]) - {id}
    home = next((addresses[row.overlay] for row in rows if row.id == id), address)
    return ErasedEntry(
        id,
        tuple(sorted(parts)),
        tuple(sorted({row.id for row in versions} - parts - {id})),
        tuple(found.writing_runs()),
        tuple(sorted(fingerprints)),
        home.memory,
        hashed_context(json.loads(home.scope)),
    )


def selections_for_records(
    tx: Transaction, records: Sequence[ErasureRecord], instances: Sequence[str]
) -> Iterator[Selection]:
    """What to erase in these instances, for records that were made in another store."""
    for record in records:
        for instance in filter(record.is_for, instances):
            if wanted := _selection(tx, record, instance):
                yield from (wanted._replace(entry=id) for id in _own_ids(record, instance))
    yield from _copies_covered(tx, records, instances)


def _own_ids(record: ErasureRecord, instance: str) -> Sequence[str | None]:
    """An entry that was gone at its erasure has no fingerprints, so its copy goes by its id."""
    if not (entry := record.target.entry):
        return [None]
    derived = [] if entry.fingerprints else [forgetting.id_of_copy(instance, entry.id)]
    return [entry.id, *entry.parts, *derived]


def _copies_of_id(tx: Transaction, id: str, instances: Sequence[str]) -> dict[str, str]:
    """The id of each copy of an entry, with its instance. The entry itself may be long gone."""
    found, records = {}, []
    for instance in instances:
        for one in (id, forgetting.id_of_copy(instance, id)):
            wanted = Selection(instance, entry=one)
            if (there := survey(tx, wanted)).versions or there.proposals:
                found[one] = instance
                target = _target_of(tx, wanted, there)
                records.append(ErasureRecord(target.as_row(ALL_INSTANCES, FOREVER), target))
    # A merge goes with its part. Erasing it by its own id would take its other parts too.
    merged = {id for one in records if one.target.entry for id in one.target.entry.merges}
    for copy in _copies_covered(tx, records, instances):
        if copy.entry and copy.entry not in merged:
            found[copy.entry] = copy.instance
    found.pop(id, None)
    return found


def _copies_covered(
    tx: Transaction, records: Sequence[ErasureRecord], instances: Sequence[str]
) -> list[Selection]:
    """The entries that are copies of erased ones. Each overlay that may have some is read once."""
    homes = defaultdict[tuple[str, tuple[tuple[str, int], ...]], list[ErasureRecord]](list)
    for record in records:
        if (entry := record.target.entry) and entry.memory:
            homes[entry.memory, tuple(entry.scope.items())].append(record)
    found = {}
    for (memory, scope), its_records in homes.items():
        if (values := _context_of_hashes(tx, dict(scope))) is None:
            continue
        known = Erasures(its_records)
        for instance in instances:
            for overlay in overlays_of(tx, Selection(instance, (memory,), context=values)):
                for row in entries.of_overlay(tx, overlay.id):
                    for record in known.of_version(overlay.address, row):
                        one = _selection(tx, record, instance)
                        if one and _is_a_copy(record, row):
                            found[row.id] = one._replace(entry=row.id)
    return list(found.values())


def _is_a_copy(record: ErasureRecord, row: Row) -> bool:
    """Erasing by the record's own ids takes its parts, and the merges that it went into."""
    entry = record.target.entry
    return bool(entry and row.id not in (entry.id, *entry.parts, *entry.merges))


def _selection(tx: Transaction, record: ErasureRecord, instance: str) -> Selection | None:
    target = record.target
    if (context := _context_of_hashes(tx, target.context)) is None:
        return None
    filters = target.memories, target.agents, context
    return Selection(instance, *filters, stated_until=record.row.time, exact=target.exact)


def _context_of_hashes(tx: Transaction, hashes: Mapping[str, int]) -> dict[str, str] | None:
    """The context behind some hashes. None if the store has no row with one of them."""
    values = {}
    for key, hash in hashes.items():
        if (value := context_index.value_of(tx, HashedPair(key, hash))) is None:
            return None
        values[key] = value
    return values


class DeletedMemory:
    """What becomes of a memory's entries when its file is deleted."""

    def __init__(self, instance: Instance, actor: str | None = None) -> None:
        self._instance, self._actor = instance, actor

    def erase(self, memory: str) -> None:
        if not self._instance.database.is_new():
            Erasure(self._instance, ErasureFilters(memory=memory)).run(self._actor)

    def notes(self, names: Sequence[str]) -> tuple[str, ...]:
        try:
            live = self._live_entries(names)
        except SpacekitError as error:
            return (f"Any entries of '{names[0]}' stay in the store. {error.message}",)
        return tuple(
            f"The instance '{instance}' still has {count(number, 'entry', 'entries')} of '{name}', "
            "which a new file of that name would get back. To erase them, run `spacekit store "
            f"erase --memory {shlex.quote(name)} --instance {shlex.quote(instance)}`."
            for (instance, name), number in live.items()
            if number
        )

    def _live_entries(self, names: Sequence[str]) -> Counter[tuple[str, str]]:
        """By instance and name."""
        live, database = Counter[tuple[str, str]](), self._instance.database
        if database.is_new():
            return live
        with database.read() as tx:
            closed = of_other_spaces(tx, self._instance.space)
            for instance in (name for name in instances(tx) if name not in closed):
                for overlay in overlays_of(tx, Selection(instance, tuple(names))):
                    overlay.count_to(tx, self._instance.now())
                    live[instance, overlay.address.memory] += overlay.live
        return live
