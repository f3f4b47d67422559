"""The `remember` tool."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from spacekit.core.text import shortened
from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import Entry, EntryVersion
from spacekit.runtime.entries.expiry import FOR_GOOD
from spacekit.runtime.prompt.rendering import Section, section_text
from spacekit.runtime.tools.arguments import ids_in
from spacekit.runtime.tools.tool import RunCalls, Tool, schema_of, waits_for_review

if TYPE_CHECKING:
    from spacekit.runtime.recall.match import Match

_OUTCOMES = {
    "added": "Remembered as entry {}.",
    "duplicate": "Already remembered as entry {} (duplicate).",
    "replaced": "Replaced entry {}.",
}
_HINT_CHARACTERS = 500
_QUOTED_CHARACTERS = 20_000
"""Of all the texts that one write replaced."""


def define(agent: Agent, write_set: Memory | None) -> Tool:
    description = f"Keep one lasting fact in the memory '{agent.write}' for later runs."
    if write_set and write_set.description:
        description += f" What belongs there: {write_set.description}"
    return Tool(
        "remember",
        description,
        schema_of(
            ["text"],
            text=("string", "The fact, worded to make sense on its own. No secrets."),
            key=(
                "string",
                "A short name for its subject. The same key replaces the earlier fact, unless that "
                "is pinned or outlasts `retention_days`.",
            ),
            replaces=(
                "string",
                "The id of an entry that this fact corrects. To merge several, their ids with "
                "commas between them.",
            ),
            pin=("boolean", "true shows it in every prompt. false, with `replaces`, unpins it."),
            retention_days=("integer", "For a fact that holds only so long: the days to keep it."),
        ),
    )


def serve(run: RunCalls, replaces: str = "", retention_days: int = 0, **arguments: Any) -> str:
    ids = ids_in(replaces)
    # A strict tool mode may fill in 0 and false, so to unpin, a model must also name the entry.
    if not ids and not arguments.get("pin"):
        arguments.pop("pin", None)
    result = run.remember(replaces=ids, retention_days=retention_days or None, **arguments)
    if result.entry.held:
        return " ".join([waits_for_review([result.entry]), *result.warnings])
    entry, said = result.entry, _OUTCOMES[result.outcome]
    if len(set(ids)) > 1:
        said = "Merged them into entry {}."
    if entry.pinned:
        said += " It is pinned."
    elif "pin" in arguments and result.outcome == "replaced":
        said += " It is not pinned."
    if entry.retention_days and entry.expires and not retention_days:
        said += (
            f" It expires on {entry.expires.date()}, since the earlier entry had a time limit. If "
            f'it now holds for good, remember it again with `replaces` "{entry.id}" and '
            f"`retention_days` {FOR_GOOD}."
        )
    lines = [" ".join([said.format(entry.id), *result.warnings])]
    if replaced := result.replaced:
        quoted = _quoted(entry.memory, replaced, _QUOTED_CHARACTERS // len(replaced))
        lines.append(
            f"It took the place of:\n{quoted}If that still holds and the new text lacks it, "
            "remember it again as a fact of its own."
        )
    return "\n".join([*lines, *_hint(entry, run.similar_to(entry))])


def _quoted(memory: str, entries: Sequence[EntryVersion], characters: int) -> str:
    """The entries in the prompt's own marks, so with the same guard on their text."""
    shown = tuple(replace(one, text=shortened(one.text, characters)) for one in entries)
    return section_text(Section(memory, rank=0, entries=shown))


def _hint(entry: Entry, similar: "list[Match]") -> list[str]:
    items = [match.item for match in similar if isinstance(match.item, EntryVersion)]
    if not items:
        return []
    return [
        "These entries were kept, and the new fact may repeat them or make them untrue:\n"
        + _quoted(similar[0].memory.name, items, _HINT_CHARACTERS)
        + "If one of them says the same or no longer holds, merge it: call `remember` with the "
        f'text that should stay, and `replaces` set to both ids, as "{items[0].id},{entry.id}". '
        "Otherwise do nothing."
    ]
