"""What a person's filters select, and the values that lists of history and overlays are made of."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypedDict

from spacekit.core import limits
from spacekit.core.as_json import AsJson, jsonable
from spacekit.core.errors import RefusedError
from spacekit.core.ids import is_id
from spacekit.core.text import storable
from spacekit.core.times import GivenTime, checked_period, to_datetime
from spacekit.definitions.canvas import Canvas, by_any_name
from spacekit.definitions.catalog import Parsed
from spacekit.definitions.names import AGENT, MEMORY
from spacekit.runtime.bindings import Renames, names_to_match
from spacekit.runtime.entries.entry import Entry, entry_of, whole_id
from spacekit.runtime.entries.metadata import Metadata, checked_entry_filter
from spacekit.runtime.input_checks import checked_filter, checked_page
from spacekit.runtime.instance import Instance
from spacekit.store import entries, overlays
from spacekit.store.database import Transaction
from spacekit.store.listing import Selection, live_page, overlays_of, shapes_of
from spacekit.store.overlays import Overlay, hidden_until
from spacekit.store.rows import SHARED, Address, Ended

Context = Mapping[str, object] | None

_PUNCTUATION = ".,;:!?()[]`\"'“”‘’"


@dataclass(frozen=True)
class PastVersion:
    """What an entry was until a run or a person changed it."""

    entry: Entry
    ended: datetime
    ended_by: str
    """The id of the run that ended it."""
    how: str
    """`replaced`, `renewed` (by a duplicate), `edited`, `merged`, `forgotten` or `undone`."""

    def as_dict(self) -> dict[str, Any]:
        ending = {"ended": self.ended, "ended_by": self.ended_by, "how": self.how}
        return self.entry.as_dict() | jsonable(ending)


@dataclass(frozen=True)
class OverlaySummary(AsJson):
    memory: str
    owner: str | None
    scope: dict[str, str]
    notebook: str | None
    entries: int
    unclaimed: str | None
    """Why no run can reach these entries any more, if none can."""


class EntryQuery(TypedDict, total=False):
    """The filters of every list of entries. An entry must match all that are given."""

    memory: str | None
    agent: str | None
    context: Context
    id: str | None
    run: str | None
    """The run that last wrote it."""
    text: str | None
    """A phrase. Like `words`, it ignores case and accents, and also finds an entry by its id."""
    words: str | None
    """They may stand in any order."""
    where: Metadata | None
    since: GivenTime | None
    until: GivenTime | None
    """This, `since` and `where` are those of `Run.recall`."""


def selection(
    instance: Instance,
    memory: str | None = None,
    agent: str | None = None,
    context: Context = None,
    id: str | None = None,
    run: str | None = None,
    text: str | None = None,
    words: str | None = None,
    where: Metadata | None = None,
    since: GivenTime | None = None,
    until: GivenTime | None = None,
) -> Selection:
    """Check the fields of an `EntryQuery`, and put them in the store's terms."""
    for name, given in ("entry", id), ("run", run):
        if given is not None and not is_id(given):
            message = f"The {name} to match is not an id."
            raise RefusedError(message, "An id has only lower-case letters and digits.")
    if not storable(f"{text}{words}"):
        raise RefusedError("The text to match holds a NUL or a lone surrogate.", "Take that out.")
    if len(f"{text or ''}{words or ''}") > limits.FILTER_CHARACTERS:
        message = f"The text to match has more than {limits.FILTER_CHARACTERS:,} characters."
        raise RefusedError(message, "Give a part of it.")
    return Selection(
        instance.name,
        memories=names_to_match(instance.catalog, MEMORY, memory),
        agents=names_to_match(instance.catalog, AGENT, agent),
        context=checked_filter(context),
        entry=whole_id(instance, id),
        run=run,
        text=text,
        words=_words_to_match(words),
        entry_filter=checked_entry_filter(where, checked_period(instance.now(), since, until)),
    )


def _words_to_match(words: str | None) -> tuple[str, ...]:
    """Punctuation around a word is not part of it. A phrase in double quotes stays whole."""
    typed = re.findall(r'["“„]([^"“”„]+)["“”]|(\S+)', words or "")
    found = dict.fromkeys(phrase or word.strip(_PUNCTUATION) or word for phrase, word in typed)
    if len(found) > limits.FILTER_WORDS:
        message = f"There are more than {limits.FILTER_WORDS} words to match."
        raise RefusedError(message, "Give fewer.")
    return tuple(found)


def hidden_by_retention(tx: Transaction, instance: Instance, wanted: Selection) -> dict[str, int]:
    """`Selection.hidden_until`, by the Space's files as they are now."""
    addresses = wanted.addresses or (address for _, address in shapes_of(tx, wanted.instance))
    names = set(wanted.memories or (address.memory for address in addresses))
    renames, now = Renames(instance.catalog), instance.now()
    days = {name: renames.retention_days(name) for name in names}
    return {name: hidden_until(now, days[name]) for name in sorted(names) if days[name]}


def only_live(tx: Transaction, instance: Instance, wanted: Selection) -> Selection:
    hidden = hidden_by_retention(tx, instance, wanted)
    return wanted._replace(live_at=instance.now(), hidden_until=hidden)


def live_entries(instance: Instance, wanted: Selection, limit: int, offset: int) -> list[Entry]:
    with instance.database.read() as tx:
        page = live_page(tx, only_live(tx, instance, wanted), *checked_page(limit, offset))
    return [entry_of(row, address) for row, address in page]


def past_versions(instance: Instance, wanted: Selection) -> list[PastVersion]:
    """Of the wanted entry, oldest first: those that the wanted agents wrote in its context."""
    id = wanted.entry
    with instance.database.read() as tx:
        pasts = entries.history(tx, [id], instance.now()) if id and is_id(id) else []
        overlay = overlays.by_id(tx, pasts[0].row.overlay) if pasts else None
    if not overlay or overlay.address.instance != instance.name:
        return []
    return [past_version(past, overlay.address) for past in pasts if wanted.has_writer(past.row)]


def past_version(past: Ended, address: Address) -> PastVersion:
    return PastVersion(entry_of(past.row, address), to_datetime(past.time), past.run, past.how)


def summaries(
    tx: Transaction, wanted: Selection, canvas: Canvas, now: int, only_unclaimed: bool
) -> Iterator[OverlaySummary]:
    """The wanted overlays that hold live entries."""
    shapes, memories = None, by_any_name(canvas.memories)
    if only_unclaimed:  # Overlays of one shape are claimed alike, so one stands for all.
        shapes = [
            shape
            for shape, address in shapes_of(tx, wanted.instance)
            if address.memory in (wanted.memories or [address.memory])
            and why_unclaimed(canvas, address)
        ]
    for overlay in overlays_of(tx, wanted, shapes):
        memory = memories.get(overlay.address.memory)
        overlay.count_to(tx, now, memory.retention_days if memory else None)
        if overlay.live:
            yield summary_of(overlay, canvas)


def summary_of(overlay: Overlay, canvas: Canvas) -> OverlaySummary:
    _, memory, owner, scope, notebook = overlay.address
    place = memory, owner or None, json.loads(scope), notebook or None
    return OverlaySummary(*place, overlay.live, why_unclaimed(canvas, overlay.address))


def why_unclaimed(canvas: Canvas, address: Address) -> str | None:
    """Why no run can reach this overlay since the files changed. None if one can, or may."""
    memory, agent = canvas.memory_once_named(address.memory), canvas.agent_once_named(address.owner)
    if not memory:
        no_files = not (canvas.memory_files or canvas.agent_files)
        unknown = no_files or _any_hides_names(canvas.memory_files)
        return None if unknown else f"there is no memory '{address.memory}'"
    if json.loads(address.scope).keys() != set(memory.scope or ()):
        return "the memory's scope has changed"
    if not address.notebook and memory.shared != (address.owner == SHARED):
        return "the memory's `shared` has changed"
    if address.owner == SHARED:
        bound = canvas.readers(memory.name) or canvas.writers(memory.name)
        unknown = len(canvas.agents) < len(canvas.agent_files)
        return None if bound or unknown else "no agent binds the memory"
    if not agent:
        broken = _any_hides_names(canvas.agent_files)
        return None if broken else f"there is no agent '{address.owner}'"
    return None if memory.name in agent.memories else f"'{agent.name}' no longer binds it"


def _any_hides_names(files: Mapping[str, Parsed[Any]]) -> bool:
    return any(file.hides_earlier_names() for file in files.values())
