"""Write a prompt as text.

A replay renders stored sections with this code, so the marks are a stored format: to change
them, raise `FORMAT` and keep this renderer for old traces. Other wording is stored with the run.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.entries.escaping import escape_attribute, escape_marks
from spacekit.runtime.times import DAY, to_datetime

FORMAT = 2
"""Format 1 has no `expires`, and neither have the entries that it shows."""

_MATCHES = "More entries, which match this run's input."


class Block(NamedTuple):
    """Text from a seed: all of it, a passage, or an example."""

    text: str
    tag: str = "seed"
    attributes: tuple[tuple[str, str], ...] = ()


class Section(NamedTuple):
    """What a prompt shows of one memory."""

    memory: str
    rank: int
    """Sections are sorted by this: the less often one changes, the earlier it stands."""
    description: str | None = None
    blocks: tuple[Block, ...] = ()
    entries: tuple[EntryVersion | str, ...] = ()
    """Oldest first. A bare id stands for an entry whose text is gone."""
    shared: bool = False
    notice: str | None = None
    matches: tuple[EntryVersion | str, ...] = ()
    """More entries. They stand at the prompt's end, so that a session's prompt starts the same."""

    def versions(self) -> list[EntryVersion]:
        return [one for one in self.entries + self.matches if isinstance(one, EntryVersion)]


def render(instructions: str, protocol: str, sections: Iterable[Section]) -> str:
    ordered = sorted(sections, key=lambda section: section.rank)
    ordered += [
        Section(one.memory, one.rank, entries=one.matches, shared=one.shared, notice=_MATCHES)
        for one in ordered
        if one.matches
    ]
    return "\n".join(part for part in (instructions, protocol, *map(section_text, ordered)) if part)


def section_text(section: Section, score: str | None = None) -> str:
    about = ("name", section.memory), ("description", section.description), ("score", score)
    parts = [f"<memory{_attributes(about)}>\n"]
    parts += [
        f"<{block.tag}{_attributes(block.attributes)}>\n{block.text}</{block.tag}>\n"
        for block in section.blocks
    ]
    if section.notice:
        parts.append(f"<notice>{escape_marks(section.notice)}</notice>\n")
    if section.entries:
        lines = [entry_text(entry, section.shared) for entry in section.entries]
        parts += ["<entries>\n", *lines, "</entries>\n"]
    return "".join([*parts, "</memory>\n"])


def entry_text(entry: EntryVersion | str, shared: bool) -> str:
    if isinstance(entry, str):
        return f'<entry id="{entry}" missing="erased or pruned"></entry>\n'
    more = ""
    if entry.key or shared:
        more = _attributes([("key", entry.key), ("by", entry.agent if shared else None)])
    if entry.pinned:
        more += ' pinned="true"'
    if entry.expires:
        more += f' expires="{_date(entry.expires // DAY)}"'
    date = _date(entry.stated // DAY)
    return f'<entry id="{entry.id}" date="{date}"{more}>{escape_marks(entry.text)}</entry>\n'


def as_data(entry: EntryVersion) -> dict[str, object]:
    """What a prompt shows of an entry, for a model that is given JSON."""
    shown = {"id": entry.id, "date": _date(entry.stated // DAY), "key": entry.key}
    expires = entry.expires and _date(entry.expires // DAY)
    fields = shown | {"pinned": entry.pinned, "expires": expires, "text": entry.text}
    return {name: value for name, value in fields.items() if value}


def _attributes(pairs: Iterable[tuple[str, str | None]]) -> str:
    return "".join(f' {name}="{escape_attribute(value)}"' for name, value in pairs if value)


@lru_cache(maxsize=1024)
def _date(day: int) -> str:
    return to_datetime(day * DAY).date().isoformat()
