"""What replies hold, for the OpenAPI document: the fields of the matching command's `--json`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, RootModel
from starlette.responses import Response

from spacekit import Entry, Hit, Notebook, Proposal, Tool
from spacekit.runtime.admin import traces
from spacekit.runtime.admin.review.proposal import Decision
from spacekit.runtime.admin.sessions import SessionSummary
from spacekit.runtime.admin.stats import Stats
from spacekit.runtime.admin.undo import result
from spacekit.runtime.entries.remembered import Outcome
from spacekit.server.bodies import PageQuery
from spacekit.server.problems import json_response

_EVERY_FIELD = ConfigDict(
    json_schema_serialization_defaults_required=True, use_attribute_docstrings=True
)


class Reply(BaseModel):
    model_config = _EVERY_FIELD


class Event(Reply):
    """Its other fields depend on its `type`."""

    model_config = ConfigDict(extra="allow")
    v: int
    type: str
    run: str
    seq: int
    time: datetime
    instance: str
    agent: str | None


class RunReply(Reply):
    run: str


class PromptReply(RunReply):
    prompt: str
    events: list[Event]


class EntryReply(Reply):
    entry: Entry


class ForgetReply(RunReply, EntryReply):
    pass


class RememberReply(RunReply, EntryReply):
    outcome: Outcome
    warnings: list[str]


class LearnReply(RunReply):
    added: list[Entry]
    replaced: list[Entry]
    duplicates: list[Entry]
    forgotten: list[Entry]
    held: list[Entry]
    refused: list[str]
    failures: list[str]
    """Which messages nothing was learned from, and why. It is safe to send them again."""
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, kw_only=True)
class PastVersion(Entry):
    ended: datetime
    ended_by: str
    how: str


class HistoryReply(EntryReply):
    history: list[PastVersion]


class RecallReply(RunReply):
    hits: list[Hit]
    warnings: list[str]


class CallReply(RunReply):
    reply: str
    """The text to give back to the model."""
    refused: bool


class ToolsReply(RunReply):
    tools: list[Tool]


class Page(Reply):
    next_offset: int | None
    """The `offset` of the next page, if there is one."""


class SessionsReply(Page):
    sessions: list[SessionSummary]


class MessagesReply(Page):
    session: SessionSummary
    messages: list[Any]


class NotebooksReply(Page):
    notebooks: list[Notebook]


class EntriesReply(Page):
    entries: list[Entry]


@dataclass(frozen=True, kw_only=True)
class Run(traces.RunSummary):
    run: str


class RunsReply(Page):
    runs: list[Run]


class ReplayReply(RunReply):
    prompt: str | None
    events: list[Event]
    complete: bool


class ProposalsReply(Page):
    proposals: list[Proposal]


@dataclass(frozen=True, kw_only=True)
class Undone(result.Undone):
    changed: bool = False


class NotebookReply(RootModel[Notebook]):
    model_config = _EVERY_FIELD


class DecisionReply(RootModel[Decision]):
    model_config = _EVERY_FIELD


class UndoReply(RootModel[Undone]):
    model_config = _EVERY_FIELD


class StatsReply(RootModel[Stats]):
    model_config = _EVERY_FIELD


class EraseReply(Reply):
    counts: dict[str, int]
    dry_run: bool
    warnings: list[str]


class HealthReply(Reply):
    ok: bool


def page_of(
    name: str, fetch: Callable[..., list[Any]], query: PageQuery, **more: object
) -> Response:
    found = fetch(limit=query.limit + 1, offset=query.offset)
    items = [one.as_dict() if hasattr(one, "as_dict") else one for one in found[: query.limit]]
    onward = query.offset + query.limit if len(found) > query.limit else None
    return json_response({name: items, "next_offset": onward, **more})
