"""Every event, defined once. Erasure, imports, timelines and spans go by these definitions.

Give each field that holds text a type that says whose text it is: `UserText` or `Label`.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from msgspec import UNSET, Meta, Struct, UnsetType, convert

from spacekit.core.ids import ID_PATTERN

Event = dict[str, Any]
"""An event as callers get it: the fields of its definition, and those of `ENVELOPE`."""
ENVELOPE = ("v", "type", "run", "seq", "time", "instance", "agent")

NOT_PRIVATE = "not private"
UserText = Annotated[str, "said by a caller or a model"]
"""Erasure blanks it, so its field must allow None or be a list or a dict. Spans leave it out.

A field of any type that is neither marked nor a number is treated alike.
"""
Label = Annotated[str, NOT_PRIVATE]
"""A name from the Space's files, an operator's name, or spacekit's own words."""
GivenLabel = Annotated[Any, NOT_PRIVATE]
"""A label that is stored as the caller passed it, so perhaps not as a string."""
Id = Annotated[str, NOT_PRIVATE, Meta(pattern=ID_PATTERN)]
"""An id, or the digest of a text."""
Count = Annotated[int, NOT_PRIVATE, Meta(ge=0, le=2**63 - 1)]

DEFINITIONS: "dict[str, type[EventData]]" = {}
"""By the events' `type`."""


class PromptRefs(Struct):
    """The start of a prompt: the version of its marks, and the digests of its first two texts."""

    format: Count
    instructions: Id
    protocol: Id


class SectionRefs(Struct, omit_defaults=True):
    """What it takes, beside the fields of its event, to render one memory of a prompt again."""

    rank: Count
    description: str | None
    blocks: list[tuple[Id, str, tuple[tuple[str, str], ...]]]
    """For each block from the seed: the digest of its text, its tag and its attributes."""
    versions: dict[str, Count]
    """The version of each shown entry, unless that is 1."""
    shared: bool
    notice: str | None
    matches: Count = 0
    """How many of the event's entries, counted from the last, stand at the prompt's end."""


class EntryRefs(Struct):
    version: Count


class TracedHit(Struct, omit_defaults=True):
    """A hit without its text, so that erasure need not look for that in traces."""

    id: Label
    memory: Label
    source: Label
    score: float
    version: Count | None = None
    """Of an entry. It may be left out if it is 1, and under schema 1 most hits had none."""
    passage: Label | None = None
    """Of a seed's passage: its fingerprint, since the line in `id` moves. Schema 1 had none."""

    @classmethod
    def of_entry(cls, id: str, version: int, memory: str, score: float = 0) -> "TracedHit":
        return cls(id, memory, "runtime", score, version if version > 1 else None)


class EventData(Struct, kw_only=True, omit_defaults=True):
    """The fields of any event. A field that has its default value is left out."""

    type: ClassVar[str]
    refs: ClassVar[Any] = Any
    """The type of the references that are stored beside the event, in place of long texts."""
    quoted: ClassVar[tuple[str, ...]] = ()
    """The fields that are not stored with it. Readers take them from the entry or proposal."""

    actor: Label | None = None
    erased: bool = False

    def __init_subclass__(cls) -> None:
        if "type" in vars(cls):
            DEFINITIONS[cls.type] = cls


class RunStarted(EventData):
    type = "run.started"
    refs = PromptRefs | None
    context: dict[UserText, UserText]
    session: UserText | None
    notebook: UserText | None
    inputs: dict[UserText, UserText]
    commit: Label | None
    bundle: Label | None
    agent_digest: Label
    warnings: list[UserText]
    inputs_cut: bool = False
    review: bool = False
    paths: list[UserText] = []
    hook: Label | None = None
    text_removed: bool = False
    """Whether it had inputs, which the trace no longer keeps."""


class RunFinished(EventData):
    type = "run.finished"
    status: Label
    reason: UserText | None = None


class MemoryRead(EventData):
    type = "memory.read"
    refs = SectionRefs | None
    memory: Label
    shown: Count
    omitted: Count
    characters: Count
    entries: list[Id]
    load: Label
    digest: Label
    removed: Count | None = None
    mode: Label | None = None
    hits: list[TracedHit] | None = None
    notice: Label | UnsetType | None = UNSET
    chosen: dict[Id, Label] | None = None
    """Why each entry is shown, the most wanted first, where that is not plain from `load`."""
    commit: Label | None = None
    bundle: Label | None = None
    """Where its seed is from, if the rest of the prompt is a session's from other files."""
    seed: bool = False
    """Whether the prompt has its seed, or with `load: relevant` passages of it."""


class MemoryReadFailed(EventData):
    type = "memory.read_failed"
    refs = SectionRefs | None
    memory: Label
    reason: UserText | None
    optional: bool


class MemoryRecalled(EventData):
    type = "memory.recalled"
    query: UserText | None
    memory: GivenLabel
    mode: Label | None
    hits: list[TracedHit]
    text_removed: bool = False
    notice: Label | None = None
    """Why it went by keyword, where it would have gone by meaning too."""


class MemoryRefused(EventData):
    type = "memory.refused"
    memory: Label | None
    reason: UserText | None


class EntryChanged(EventData):
    """A change to an entry, which `undo` can take back."""

    memory: Label
    entry: Id


class EntryWritten(EntryChanged, kw_only=True):
    refs = EntryRefs
    quoted = ("text", "key")
    text: UserText | None = None
    key: UserText | UnsetType | None = UNSET


class MemoryRemembered(EntryWritten):
    type = "memory.remembered"
    outcome: Label
    warnings: list[Label]
    rewritten: bool = False


class MemoryEdited(EntryWritten):
    type = "memory.edited"


class MemoryForgotten(EntryChanged):
    type = "memory.forgotten"


class MemoryMerged(EntryChanged):
    """The entry went to history as a part of the entry `into`."""

    type = "memory.merged"
    into: Id


class AboutProposal(EventData):
    memory: Label
    proposal: Id


class MemoryHeld(AboutProposal):
    type = "memory.held"
    quoted = ("text", "key", "reason")
    targets: list[Id]
    """The entries that it would replace or, if it is a removal, forget."""
    removal: bool
    rewritten: bool = False
    text: UserText | None = None
    key: UserText | None = None
    reason: UserText | None = None


class ProposalDecided(AboutProposal):
    proposed_in: Id


class ReviewApproved(ProposalDecided):
    """It follows the changes that the approval made."""

    type = "review.approved"
    entry: Id
    corrected: bool


class ReviewRejected(ProposalDecided):
    type = "review.rejected"
    quoted = ("reason",)
    reason: UserText | None = None


class MemoryLearned(EventData):
    """It follows the changes that one `learn` made."""

    type = "memory.learned"
    memory: Label
    model: Label
    input_tokens: Count
    output_tokens: Count
    digest: UserText | None = None
    """By this a repeat is known. It could confirm a guess at the messages."""


class StoreCompacted(EventData):
    """It follows the changes that one `compact` made."""

    type = "store.compacted"
    memory: Label
    before: Count
    after: Count
    failures: Count
    model: Label | None
    input_tokens: Count
    output_tokens: Count


class StoreUndone(EventData):
    type = "store.undone"
    undone: Id
    removed: list[Id]
    restored: list[Id]
    left: list[Id]
    withdrawn: list[Id] = []
    withdrawn_proposals: list[Id] = []
    reopened_proposals: list[Id] = []


class BulkChange(EventData):
    counts: dict[Label, Count]


class StoreErased(BulkChange):
    type = "store.erased"
    entry: Id | None
    memory: GivenLabel
    of_agent: GivenLabel
    keys: list[Label]


class StorePruned(BulkChange):
    type = "store.pruned"


class StoreImported(BulkChange):
    type = "store.imported"
    replaced: list[Label] = []
    """The instances that it made equal to the export."""


class StoreCopied(BulkChange):
    type = "store.copied"
    source: Label


class SpaceRenamed(EventData):
    type = "space.renamed"
    old: Label
    new: Label


class NotebookCreated(EventData):
    type = "notebook.created"
    notebook: Id
    memory: Label


class NotebookDeleted(NotebookCreated):
    type = "notebook.deleted"
    entries: Count


class TokenCreated(EventData):
    """It has neither the token's context nor its label, since people's actions outlive erasure."""

    type = "token.created"
    token: Id
    token_agent: Label
    any_keys: list[Label] = []
    role: Label | None = None


class TokenRevoked(TokenCreated):
    type = "token.revoked"


class FileEdited(EventData):
    type = "file.edited"
    path: GivenLabel
    outcome: GivenLabel


def definition_of(event_type: str) -> type[EventData]:
    """A type that this release does not know has only the fields of any event."""
    return DEFINITIONS.get(event_type, EventData)


def typed(event: Mapping[str, Any]) -> EventData:
    return convert(event, definition_of(event["type"]))
