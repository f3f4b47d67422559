"""The `remember` tool."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.entries.entry import Entry, EntryVersion
from spacekit.runtime.prompt.rendering import Section, section_text
from spacekit.runtime.tools.arguments import ids_in
from spacekit.runtime.tools.tool import RunCalls, Tool, schema_of, waits_for_review
from spacekit.text import shortened

if TYPE_CHECKING:
    from spacekit.runtime.recall.match import Match

_OUTCOMES = {
    "added": "Remembered as entry {}.",
    "duplicate": "Already remembered as entry {} (duplicate).",
    "replaced": "Replaced entry {}.",
}
_HINT_CHARACTERS = 500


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
            key=("string", "A short name for its subject. The same key replaces the earlier fact."),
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
        return waits_for_review([result.entry])
    entry, said = result.entry, _OUTCOMES[result.outcome]
    if len(set(ids)) > 1:
        said = "Merged them into entry {}."
    if entry.pinned:
        said += " It is pinned."
    elif "pin" in arguments and result.outcome == "replaced":
        said += " It is not pinned."
    return " ".join([said.format(entry.id), *result.warnings]) + _hint(entry, run.similar_to(entry))


def _hint(entry: Entry, similar: "list[Match]") -> str:
    """The entries in the prompt's own marks, so with the same guard on their text."""
    items = [match.item for match in similar if isinstance(match.item, EntryVersion)]
    if not items:
        return ""
    memory = similar[0].memory
    shown = tuple(replace(item, text=shortened(item.text, _HINT_CHARACTERS)) for item in items)
    return (
        "\nThese entries are similar, and were kept:\n"
        + section_text(Section(memory.name, rank=0, entries=shown))
        + "If one of them says the same or no longer holds, merge it: call `remember` with the "
        f'text that should stay, and `replaces` set to both ids, as "{items[0].id},{entry.id}". '
        "Otherwise do nothing."
    )
