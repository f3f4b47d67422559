"""What replies hold, for the OpenAPI document: the fields of the matching command's `--json`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, RootModel
from starlette.responses import Response

from spacekit import Entry, Hit, Notebook, Proposal, Tool
from spacekit.admin.entries import undo
from spacekit.admin.reports import traces
from spacekit.admin.reports.sessions import SessionSummary
from spacekit.admin.reports.stats import Stats
from spacekit.admin.review import Decision
from spacekit.runtime.entries.entry import Outcome
from spacekit.server.bodies import PageQuery
from spacekit.server.problems import json_response

_EVERY_FIELD = ConfigDict(
    json_schema_serialization_defaults_required=True, use_attribute_docstrings=True
)


class BaseReply(BaseModel):
    model_config = _EVERY_FIELD


class EventReply(BaseReply):
    """Its other fields depend on its `type`."""

    model_config = ConfigDict(extra="allow")
    v: int
    type: str
    run: str
    seq: int
    time: datetime
    instance: str
    agent: str | None


class RunReply(BaseReply):
    run: str


class PromptReply(RunReply):
    prompt: str
    events: list[EventReply]


class EntryReply(BaseReply):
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
class PastVersionReply(Entry):
    ended: datetime
    ended_by: str
    how: str


class HistoryReply(EntryReply):
    history: list[PastVersionReply]


class RecallReply(RunReply):
    hits: list[Hit]
    warnings: list[str]


class CallReply(RunReply):
    reply: str
    """The text to give back to the model."""
    refused: bool


class ToolsReply(RunReply):
    tools: list[Tool]


class PageReply(BaseReply):
    next_offset: int | None
    """The `offset` of the next page, if there is one."""


class SessionsReply(PageReply):
    sessions: list[SessionSummary]


class MessagesReply(PageReply):
    session: SessionSummary
    messages: list[Any]


class NotebooksReply(PageReply):
    notebooks: list[Notebook]


class EntriesReply(PageReply):
    entries: list[Entry]


class RunsReply(PageReply):
    runs: list[traces.RunSummary]


class ReplayReply(RunReply):
    prompt: str | None
    events: list[EventReply]
    complete: bool


class ProposalsReply(PageReply):
    proposals: list[Proposal]


@dataclass(frozen=True, kw_only=True)
class UndoneReply(undo.Undone):
    changed: bool = False


class NotebookReply(RootModel[Notebook]):
    model_config = _EVERY_FIELD


class DecisionReply(RootModel[Decision]):
    model_config = _EVERY_FIELD


class UndoReply(RootModel[UndoneReply]):
    model_config = _EVERY_FIELD


class StatsReply(RootModel[Stats]):
    model_config = _EVERY_FIELD


class EraseReply(BaseReply):
    counts: dict[str, int]
    dry_run: bool
    warnings: list[str]


class HealthReply(BaseReply):
    ok: bool


def page_of(
    name: str, fetch: Callable[..., list[Any]], query: PageQuery, **more: object
) -> Response:
    found = fetch(limit=query.limit + 1, offset=query.offset)
    items = [one.as_dict() if hasattr(one, "as_dict") else one for one in found[: query.limit]]
    onward = query.offset + query.limit if len(found) > query.limit else None
    return json_response({name: items, "next_offset": onward, **more})
