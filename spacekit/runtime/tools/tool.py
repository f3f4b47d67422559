"""What every tool has: a definition for the model, a reply, and the run that it acts on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.core.credentials import redact
from spacekit.core.errors import SpacekitError
from spacekit.core.text import listed
from spacekit.runtime.entries.entry import Entry, Remembered

if TYPE_CHECKING:
    from spacekit.runtime.recall.match import Match


def waits_for_review(held: Sequence[Entry]) -> str:
    """What a model is told of the changes that were held."""
    return (
        f"Held for review as proposal {listed([entry.id for entry in held])}. It takes effect only "
        "if a person approves it, and does not show in your memory until then. Do not repeat it."
    )


@dataclass(frozen=True)
class Tool:
    """A tool to offer to a model. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool = False
    """If False, the tool can also replace or remove entries."""


class Reply(str):
    """The text to give back to a model. `refused` tells whether the call was turned down."""

    refused: bool

    def __new__(cls, text: str, refused: bool = False) -> "Reply":
        reply = super().__new__(cls, text)
        reply.refused = refused
        return reply

    @classmethod
    def refusal(cls, error: SpacekitError) -> "Reply":
        return cls(redact(f"Refused: {error}"), refused=True)


class RunCalls(NamedTuple):
    """What a run lets its tools do. Each call is traced, and so is its refusal."""

    remember: Callable[..., Remembered]
    forget: Callable[..., Entry]
    search: "Callable[..., tuple[list[Match], str | None]]"
    similar_to: "Callable[[Entry], list[Match]]"
    file_command: Callable[..., str]


def schema_of(required: list[str], **properties: tuple[str, str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {
            name: {"type": kind, "description": description}
            for name, (kind, description) in properties.items()
        },
        "required": required,
        "additionalProperties": False,
    }
