"""The rules of `remember`: what may be stored, and when a write adds, repeats or replaces."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from spacekit import limits
from spacekit.errors import RefusedError
from spacekit.runtime.bindings import Binding, live_notebook
from spacekit.runtime.entries.entry import Entry, entry_of
from spacekit.runtime.input_checks import check_text, optional_name
from spacekit.runtime.times import DAY, is_id, new_id
from spacekit.store import entries
from spacekit.store.ledger import Ledger
from spacekit.store.rows import Row, slot_of

Outcome = Literal["added", "duplicate", "replaced"]


@dataclass(frozen=True)
class Remembered:
    """The result of a `remember`. The entry is durable."""

    entry: Entry
    outcome: Outcome
    warnings: tuple[str, ...] = ()


class Fact(NamedTuple):
    """What a caller asked to remember, once it has been checked."""

    text: str
    key: str | None
    replaces: str | None


class Provenance(NamedTuple):
    """The last columns of a `Row`."""

    run: str
    agent_digest: str | None
    source_commit: str | None
    context: str
    actor: str | None = None


def checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise RefusedError(
            f"The text must be a string, not {type(text).__name__}.", "Pass the fact as a sentence."
        )
    text = text.strip()
    if not text:
        raise RefusedError("The text is empty.", "Pass the fact as a sentence.")
    if len(text) > limits.ENTRY_CHARACTERS:
        raise RefusedError(
            f"The text has {len(text):,} characters, past the limit of "
            f"{limits.ENTRY_CHARACTERS:,} for an entry.",
            "Shorten it, or split it into several facts.",
        )
    check_text("The text", text)
    return text


def checked_key(key: object) -> str | None:
    return optional_name("The key", key.strip() if isinstance(key, str) else key)


def checked_fact(text: object, key: object = None, replaces: object = None) -> Fact:
    checked = checked_key(key)
    if key is not None and not checked:
        raise RefusedError("The key is empty.", "Give it 1 to 256 characters, or leave it out.")
    return Fact(checked_text(text), checked, optional_name("`replaces`", replaces))


def fact_from(item: object) -> Fact:
    """One item of `remember_many`: a string, or a mapping of `remember`'s arguments."""
    if not isinstance(item, Mapping):
        return checked_fact(item)
    if "text" not in item or not item.keys() <= set(Fact._fields):
        raise RefusedError(
            'An item must have "text", and may have "key" and "replaces" but nothing else.',
            'Write it as {"text": "Prefers email.", "key": "contact"}.',
        )
    return checked_fact(item["text"], checked_key(item.get("key")), item.get("replaces"))


def new_row(
    binding: Binding,
    provenance: Provenance,
    overlay: int,
    now: int,
    fact: Fact,
    old: Row | None = None,
) -> Row:
    id, agent = (old.id, old.agent) if old else (new_id(), binding.writers[0])
    days = binding.memory.retention_days
    expires = now + days * DAY if days else None
    if notebook := binding.notebook:
        expires = min(expires or notebook.expires, notebook.expires)
    slot = slot_of(overlay, agent, fact.key, fact.text)
    return Row(overlay, 0, id, 1, slot, agent, fact.key, fact.text, now, expires, *provenance)


class Writer:
    """One agent's writes to its overlay on one memory, within one transaction."""

    def __init__(self, ledger: Ledger, binding: Binding, provenance: Provenance) -> None:
        self.ledger, self.binding, self.provenance = ledger, binding, provenance
        if notebook := binding.notebook:  # It may have gone since the run started.
            live_notebook(ledger.tx, notebook.instance, notebook.id, ledger.now, lock=True)
        self.overlays = {held.id: held for held in ledger.hold(binding.addresses, create=True)}

    @property
    def live(self) -> int:
        return sum(overlay.live for overlay in self.overlays.values())

    def entry(self, row: Row) -> Entry:
        return entry_of(row, self.overlays[row.overlay].address)

    def remember(self, fact: Fact) -> tuple[Row, Outcome]:
        old = self._target(fact)
        key = fact.key or (old.key if old else None)
        outcome: Outcome = "added"
        if old:
            outcome = "duplicate" if (old.text, old.key) == (fact.text, key) else "replaced"
        else:
            self._check_room()
        how = "renewed" if outcome == "duplicate" else "replaced"
        # Replacing in place, under the names of the time, keeps the entry there for a rollback.
        overlay, now = old.overlay if old else next(iter(self.overlays)), self.ledger.now
        row = new_row(self.binding, self.provenance, overlay, now, fact._replace(key=key), old)
        return self.ledger.append(row, old, how), outcome

    def twin(self, fact: Fact) -> Row | None:
        """The entry that a replacement by id would make a duplicate, and that must go first."""
        old = self._target(fact) if fact.replaces and not fact.key else None
        return self.same(None, fact.text) if old and not old.key and old.text != fact.text else None

    def forget(self, row: Row) -> None:
        self.ledger.remove(row, self.provenance.run, "forgotten")

    def same(self, key: str | None, text: str = "") -> Row | None:
        """This writer's live entry with that key or, given no key, with that text and no key."""
        for overlay, writer in product(self.overlays, self.binding.writers):
            for row in entries.in_slot(self.ledger.tx, slot_of(overlay, writer, key, text)):
                if row.is_same(overlay, writer, key, text) and row.live(self.ledger.now):
                    return row
        return None

    def own(self, id: str, otherwise: str) -> Row:
        """This writer's live entry with that id. Entries elsewhere are as good as absent."""
        row = entries.current(self.ledger.tx, [id]).get(id) if is_id(id) else None
        if not row or row.overlay not in self.overlays or not row.live(self.ledger.now):
            message = f"There is no entry with that id in '{self.binding.memory.name}'."
            raise RefusedError(message, f"Use an id that your memory shows, or {otherwise}.")
        if row.agent not in self.binding.writers:
            raise RefusedError(
                f"Entry {id} was written by '{row.agent}', who alone may replace or forget it.",
                "Remember your correction as a new entry.",
            )
        return row

    def _target(self, fact: Fact) -> Row | None:
        if not fact.replaces:
            return self.same(fact.key, fact.text)
        old = self.own(fact.replaces, "leave `replaces` out to add a new entry")
        if fact.key and (holder := self.same(fact.key)) and holder.id != old.id:
            raise RefusedError(
                f"That key belongs to entry {holder.id}, not to entry {old.id}.",
                "Pass either `key` or `replaces`.",
            )
        return old

    def _check_room(self) -> None:
        memory = self.binding.memory
        if self.live >= memory.max_entries:
            raise RefusedError(
                f"The memory '{memory.name}' is full: max_entries is {memory.max_entries:,}.",
                "Replace an entry by its `key` or with `replaces`, forget one, or have the "
                "author raise max_entries.",
            )
