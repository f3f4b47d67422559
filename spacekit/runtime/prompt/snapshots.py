"""A prompt as parts, and the compact form in which traces and sessions keep those parts."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from spacekit.runtime.prompt import rendering as prompt
from spacekit.runtime.prompt.rendering import Block, Section
from spacekit.runtime.prompt.selection import Reading
from spacekit.store import entries, texts
from spacekit.store.database import Transaction
from spacekit.store.rows import Row
from spacekit.text import digest

GAP = "[erased or pruned]\n"


class Layout(NamedTuple):
    instructions: str
    protocol: str
    readings: list[Reading]

    def render(self) -> str:
        sections = (reading.section for reading in self.readings)
        return prompt.render(self.instructions, self.protocol, sections)


class References:
    """A layout's parts as references, and the texts that those refer to."""

    def __init__(self, layout: Layout) -> None:
        self.bodies: dict[str, str] = {}
        self.head = {
            "format": prompt.FORMAT,
            "instructions": self._text(layout.instructions),
            "protocol": self._text(layout.protocol),
        }
        self.readings = [(reading, self._section(reading.section)) for reading in layout.readings]

    def _text(self, text: str) -> str:
        key = digest(text)
        self.bodies[key] = text
        return key

    def _section(self, section: Section) -> dict[str, Any]:
        """What it takes, beside the fields of its event, to render `section` again."""
        rows = [entry for entry in section.entries if isinstance(entry, Row)]
        return {
            "rank": section.rank,
            "description": section.description,
            "blocks": [[self._text(block.text), *block[1:]] for block in section.blocks],
            "versions": {row.id: row.version for row in rows if row.version > 1},
            "shared": section.shared,
            "notice": section.notice,
        }


class Unpacker:
    """The reverse of `References`. What is gone is marked as a gap."""

    def __init__(self, tx: Transaction, instance: str) -> None:
        self._tx, self._instance = tx, instance
        self.lacks_text = False
        self.lacks_entry = False

    def texts(self, digests: Iterable[str]) -> list[str]:
        wanted = list(digests)
        found = texts.load(self._tx, self._instance, wanted)
        self.lacks_text |= not found.keys() >= set(wanted)
        return [found.get(key, GAP) for key in wanted]

    def section(self, fields: Mapping[str, Any], refs: Mapping[str, Any]) -> Section:
        wanted = [(id, refs["versions"].get(id, 1)) for id in fields.get("entries", ())]
        rows = entries.versions(self._tx, wanted)
        self.lacks_entry |= not rows.keys() >= set(wanted)
        bodies = self.texts(key for key, _, _ in refs["blocks"])
        return Section(
            fields["memory"],
            refs["rank"],
            refs["description"],
            tuple(
                Block(body, tag, tuple(map(tuple, attributes)))
                for body, (_, tag, attributes) in zip(bodies, refs["blocks"], strict=True)
            ),
            tuple(rows.get(version, version[0]) for version in wanted),
            refs["shared"],
            refs["notice"],
        )
