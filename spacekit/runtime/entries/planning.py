"""What writing one fact comes to: which entries it takes the place of, and which it must spare."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spacekit.core.errors import RefusedError
from spacekit.core.ids import is_id, new_id
from spacekit.core.times import DAY, SECOND, iso, to_datetime
from spacekit.runtime.bindings import Binding
from spacekit.runtime.entries.changes import Fact, Removal, check_personal_data
from spacekit.runtime.entries.duplicates import same_entries, slot_of
from spacekit.runtime.entries.entry import Outcome, metadata_in
from spacekit.runtime.entries.expiry import Retention, lasting_as_the_longest, outlasts
from spacekit.runtime.entries.metadata import checked_metadata
from spacekit.runtime.entries.pins import check_pin_limit
from spacekit.runtime.request import Request
from spacekit.store import entries
from spacekit.store.ledger import Ledger
from spacekit.store.overlays import Overlay
from spacekit.store.rows import MergedPart, Row, parts_in, stored_parts
from spacekit.store.traces import RunRow

_CLOCK_SKEW = 5 * 60 * SECOND
"""A caller's clock may be this far ahead."""


def key_of(replaced: Sequence[Row]) -> str | None:
    """The key that an entry takes over from those that it replaces."""
    return next((row.key for row in replaced if row.key), None)


def key_is_id(key: str | None, replaced: Sequence[Row]) -> bool:
    return bool(key) and any(row.key == key and row.key_is_id for row in replaced)


def metadata_of(replaced: Sequence[Row]) -> str | None:
    """All of their pairs. Where two have one key, the first entry's value stays."""
    distinct = {row.metadata: None for row in replaced if row.metadata}
    if len(distinct) < 2:
        return next(iter(distinct), None)
    pairs = (pair for stored in reversed(distinct) for pair in metadata_in(stored).items())
    return checked_metadata(dict(pairs))


def provenance_of(replaced: Sequence[Row], text: str) -> str | None:
    """`Row.merged_from`. To give one entry another text is to correct it, and no merge."""
    if len(replaced) < 2:
        return replaced[0].merged_from if replaced and replaced[0].text == text else None
    return stored_parts(
        MergedPart(row.id, row.context, row.version if row.merged_from else 0) for row in replaced
    )


def merged_row(rows: Sequence[Row], text: str, key: str | None) -> Row:
    """One entry for several, under the first's id, where nobody has stated the fact anew."""
    first = rows[0]
    merged = first._replace(
        position=max(row.position for row in rows),
        slot=slot_of(first.overlay, first.agent, key, text),
        key=key,
        own_key=first.own_key if key and first.key else 0,
        key_is_id=int(key_is_id(key, rows)),
        text=text,
        written=max(row.written for row in rows),  # Retention runs from it, so it is not now.
        stated=max(row.stated for row in rows),
        pinned=max(row.pinned for row in rows),
        metadata=metadata_of(rows),
        own_metadata=0,
        approval=None,
        merged_from=provenance_of(rows, text),
    )
    return lasting_as_the_longest(merged, rows)


class KeyGivenUp(NamedTuple):
    """An entry that a shorter-lived fact takes the key from."""

    row: Row
    """The entry without its key. It still counts as the write of the run that gave its text."""
    parts: list[Row]
    """The entry as it is, then any keyless one that has the same text and so merges into it."""


class WritePlan(NamedTuple):
    """A fact that has passed the rules, and what writing it comes to."""

    fact: Fact
    row: Row
    replaced: list[Row]
    repeated: list[Row]
    """Any other entry that the new one would repeat. It is forgotten."""
    warnings: list[str]
    key_given_up: KeyGivenUp | None = None
    is_superseded: bool = False
    """Whether the entry with its key was stated later, so that `row` only joins its history."""

    @property
    def outcome(self) -> Outcome:
        if not self.replaced:
            return "superseded" if self.is_superseded else "added"
        same = len(self.replaced) == 1 and self.replaced[0].content == self.row.content
        return "duplicate" if same else "replaced"


def retention_of(binding: Binding) -> Retention:
    notebook = binding.notebook
    return Retention(binding.memory.retention_days, notebook.expires if notebook else None)


class Planner:
    """For one writer, in overlays that the ledger holds. It writes nothing."""

    def __init__(
        self,
        ledger: Ledger,
        overlays: Mapping[int, Overlay],
        request: Request,
        binding: Binding,
        run: RunRow,
    ) -> None:
        self._ledger, self._overlays = ledger, overlays
        self._request, self._binding, self._run = request, binding, run
        self._retention = retention_of(binding)

    def plan(self, fact: Fact) -> WritePlan:
        """Check the fact against the rules of the memory and its entries."""
        check_personal_data(self._binding.memory, fact)
        fact, warnings = self._not_in_the_future(fact), list[str]()
        if fact.by_model and fact.key:
            fact = self._sparing_pinned_key(fact, warnings)
        key_given_up = self._key_of_hidden_entry(fact)
        replaced, repeated = self._to_replace(fact, with_hidden=not key_given_up)
        if fact.by_model:
            fact = self._sparing_repeated_pin(fact, replaced + repeated, warnings)
        if replaced and not fact.replaces and (keyed := replaced[0]).text != fact.text:
            if fact.is_stated_before(keyed.stated):
                row = self._earlier_version(fact, keyed)
                return WritePlan(fact, row, [], [], warnings, is_superseded=True)
            if not fact.is_moved_in and self._outlasts(keyed, fact):
                replaced, key_given_up = [], self._without_key(keyed)
                warnings.append(
                    f"Entry {keyed.id} lasts longer than this fact, which takes only its key. If "
                    "that entry no longer holds, name it in `replaces` or forget it."
                )
        row = self.new_row(fact, replaced, repeated)
        if not replaced:
            self._check_max_entries()
        check_pin_limit(self._ledger.tx, self._overlays.values(), row, replaced + repeated)
        return WritePlan(fact, row, replaced, repeated, warnings, key_given_up)

    def to_remove(self, removal: Removal) -> Row:
        if removal.id:
            return self._own(removal.id, "pass its `key`")
        if not (row := self.same(removal.key, "")):
            message = "None of your entries has that key."
            raise RefusedError(message, "Use a key or an id that your memory shows.")
        if row.pinned and removal.by_model:
            message = f"Entry {row.id} has that key, and is pinned."
            raise RefusedError(message, "If it no longer holds, forget it by its `id`.")
        return row

    def already_forgotten(self, removal: Removal) -> Row | None:
        """What the same caller has forgotten, for a program whose first call got no reply."""
        if removal.by_model or not (removal.key or is_id(removal.id)):
            return None
        tx, run, now = self._ledger.tx, self._run, self._ledger.now
        by = list(self._overlays), self._binding.writers, run.context
        return entries.last_forgotten(tx, removal.id, removal.key, *by, now)

    def same(self, key: str | None, text: str, with_hidden: bool = False) -> Row | None:
        """The writer's live entry with this key or, given none, with this text and no key.

        An entry is hidden if it is past a retention that its memory was given later.
        """
        for row in same_entries(self._ledger, self._overlays, self._binding.writers, key, text):
            if row.live(self._ledger.now) and (with_hidden or self.is_here(row)):
                return row
        return None

    def is_here(self, row: Row) -> bool:
        return row.overlay in self._overlays and self._overlays[row.overlay].shows(row)

    def new_row(self, fact: Fact, replaced: list[Row], repeated: list[Row]) -> Row:
        """The ledger gives the row its position and its version."""
        request, run, now = self._request, self._run, self._ledger.now
        if replaced:  # It stays under the names of its time, where a rollback of a rename finds it.
            overlay, id, agent = replaced[0].overlay, replaced[0].id, replaced[0].agent
        else:
            overlay, id, agent = next(iter(self._overlays)), new_id(), request.agent.name
        key = fact.key or key_of(replaced)
        metadata = fact.metadata or metadata_of(replaced)
        earlier = replaced + repeated
        said_again = [row for row in earlier if row.text == fact.text]
        # Another text under the same key is a new fact, which has no retention but its own.
        own_days = self._retention.own_days(
            fact.retention_days, earlier if fact.replaces else said_again
        )
        stated = now if fact.stated is None else fact.stated
        return Row(
            overlay=overlay,
            position=0,
            id=id,
            version=1,
            slot=slot_of(overlay, agent, key, fact.text),
            agent=agent,
            key=key,
            text=fact.text,
            written=now,
            expires=self._retention.end(now, own_days),
            run=run.id,
            agent_digest=request.agent.digest,
            source_commit=request.origin.commit,
            context=request.stored_context,
            actor=run.actor,
            own_key=int(fact.key is not None),
            stated=max([row.stated for row in said_again] + [stated]),
            pinned=int(any(row.pinned for row in earlier) if fact.pin is None else fact.pin),
            metadata=None if metadata == "{}" else metadata,
            own_metadata=int(fact.metadata is not None),
            merged_from=provenance_of(replaced, fact.text),
            retention_days=own_days,
            key_is_id=int(fact.key_is_id or key_is_id(key, earlier)),
        )

    def _not_in_the_future(self, fact: Fact) -> Fact:
        now = self._ledger.now
        if fact.stated is None or fact.stated <= now:
            return fact
        if fact.stated > now + _CLOCK_SKEW:
            raise RefusedError(
                f"`stated` is in the future: it is now {iso(to_datetime(now))}.",
                "Leave it out to mean now. A time without a zone is taken as UTC.",
            )
        return fact._replace(stated=None, stated_until=None)

    def _sparing_pinned_key(self, fact: Fact, warnings: list[str]) -> Fact:
        """A model reuses a key such as `allergy` for a second fact as readily as for a new one."""
        keyed = self.same(fact.key, "")
        if not keyed or not keyed.pinned or keyed.id in fact.replaces:
            return fact
        if keyed.text == fact.text and not fact.replaces:
            return fact
        warnings.append(
            f"Entry {keyed.id} is pinned, so it stays and keeps its key. This fact is kept beside "
            "it, without that key. If the pinned entry no longer holds, name it in `replaces`."
        )
        return fact._replace(key=None)

    def _sparing_repeated_pin(self, fact: Fact, earlier: list[Row], warnings: list[str]) -> Fact:
        """By only repeating a pinned entry, a model neither unpins it nor shortens its life."""
        for pinned in (row for row in earlier if row.pinned and row.id not in fact.replaces):
            fact = fact._replace(pin=fact.pin or None)
            if self._outlasts(pinned, fact):
                fact = fact._replace(retention_days=None)
                warnings.append(
                    f"Entry {pinned.id} is pinned, so `retention_days` can shorten its life only "
                    "if `replaces` names it."
                )
        return fact

    def _outlasts(self, row: Row, fact: Fact) -> bool:
        """Whether the row lasts longer than the retention that the fact itself gives."""
        days = fact.retention_days and self._retention.own_days(fact.retention_days, ())
        return bool(days and outlasts(row, self._retention.end(self._ledger.now, days)))

    def _earlier_version(self, fact: Fact, keyed: Row) -> Row:
        """It takes nothing over from the entry, which came after it."""
        row = self.new_row(fact, [], [])
        place = {name: getattr(keyed, name) for name in ("overlay", "id", "agent", "slot")}
        return row._replace(position=row.stated, **place)

    def _key_of_hidden_entry(self, fact: Fact) -> KeyGivenUp | None:
        """It is not replaced, so that it comes back if the retention was a mistake."""
        days, held = self._retention.memory_days, self._overlays.values()
        if days and fact.key and any(days * DAY < one.longest_life for one in held):
            keyed = self.same(fact.key, "", with_hidden=True)
            if keyed and not self.is_here(keyed) and (fact.replaces or keyed.text != fact.text):
                return self._without_key(keyed)
        return None

    def _without_key(self, keyed: Row) -> KeyGivenUp:
        parts = [keyed, twin] if (twin := self.same(None, keyed.text, True)) else [keyed]
        row = merged_row(parts, keyed.text, None)
        return KeyGivenUp(row._replace(approval=keyed.approval), parts)

    def _to_replace(self, fact: Fact, with_hidden: bool) -> tuple[list[Row], list[Row]]:
        """The entries whose place the fact takes, and any other that it would then repeat."""
        if not fact.replaces:
            return [same] if (same := self.same(fact.key, fact.text, with_hidden)) else [], []
        otherwise = "leave `replaces` out to add a new entry"
        first, *others = fact.replaces
        named = [self._own(first, otherwise)]
        if named[0].text == fact.text:  # A merge that is sent again finds its parts merged.
            merged = {part.id for part in parts_in(named[0].merged_from)}
            others = [id for id in others if id not in merged]
        named += [self._own(id, otherwise) for id in others]
        may_repeat = fact.key or not key_of(named)
        other = self.same(fact.key, fact.text, with_hidden) if may_repeat else None
        if not other or other.id in fact.replaces:
            return named, []
        if fact.key:
            message = f"That key belongs to entry {other.id}, not to entry {named[0].id}."
            raise RefusedError(message, "Pass either `key` or `replaces`.")
        return named, [other]

    def _own(self, id: str, otherwise: str) -> Row:
        """This writer's live entry with that id. Entries elsewhere are as good as absent."""
        row = entries.current(self._ledger.tx, [id]).get(id) if is_id(id) else None
        if not row or not self.is_here(row):
            message = f"There is no entry with that id in '{self._binding.memory.name}'."
            raise RefusedError(message, f"Use an id that your memory shows, or {otherwise}.")
        if row.agent not in self._binding.writers:
            raise RefusedError(
                f"Entry {id} was written by '{row.agent}', who alone may replace or forget it.",
                "Remember your correction as a new entry.",
            )
        return row

    def _check_max_entries(self) -> None:
        memory = self._binding.memory
        if sum(overlay.live for overlay in self._overlays.values()) >= memory.max_entries:
            raise RefusedError(
                f"The memory '{memory.name}' is full: max_entries is {memory.max_entries:,}.",
                "Replace an entry by naming it in `replaces`, forget one, or have the author raise "
                "max_entries.",
            )
