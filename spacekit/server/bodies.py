"""What requests hold. These give only each field's type, and the library checks its value."""

from itertools import islice
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from spacekit.admin.reports.traces import RunStatus
from spacekit.core import limits
from spacekit.core.key_values import by_key, exact_pair
from spacekit.definitions.agent import Mode

T = TypeVar("T")
# Without `fail_fast`, a million wrong items would each get an error, which takes gigabytes.
ListOf = Annotated[list[T], Field(fail_fast=True)]
ObjectOf = Annotated[dict[str, T], Field(fail_fast=True)]
Plain = str | int | float | bool | None
ContextField = ObjectOf[str | int]
DaysField = int | float | str


class Body(BaseModel):
    """Each field may be left out or null, unless it is required."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _few_unknown_fields(cls, given: Any) -> Any:
        """Each would get an error too, and only the first is told."""
        if isinstance(given, dict) and len(given) > (most := len(cls.model_fields) + 1):
            return dict(islice(given.items(), most))
        return given

    def given(self, *without: type[BaseModel]) -> dict[str, Any]:
        """The fields that have a value, as keyword arguments, less those of other models."""
        others = {name for model in without for name in model.model_fields}
        return {k: v for k, v in vars(self).items() if v is not None and k not in others}


class CallerBody(Body):
    context: ContextField | None = None
    """The keys that a service's token leaves open."""
    session: str | None = None


class RunBody(CallerBody):
    inputs: ObjectOf[Plain] | None = None
    notebook: str | None = None
    review: bool | None = None
    """Whether its writes wait for a person."""


class PromptBody(RunBody):
    paths: ListOf[str] | None = None
    max_characters: int | None = None


class RememberBody(RunBody):
    text: str
    key: str | None = None
    replaces: str | ListOf[str] | None = None
    pin: bool | None = None
    metadata: ObjectOf[Plain] | None = None
    stated: str | None = None
    """ISO 8601."""
    retention_days: DaysField | None = None


class LearnBody(RunBody):
    messages: list[Any] | str
    """As a framework or an SDK makes them."""


class RecallBody(RunBody):
    query: str | None = None
    """With none, it pages through all that the agent reads."""
    limit: int | None = None
    offset: int | None = None
    mode: Mode | None = None
    memory: str | None = None
    threshold: float | None = None
    where: ObjectOf[Plain | ListOf[Plain]] | None = None
    since: str | None = None
    until: str | None = None
    rerank: bool | None = None


class ForgetBody(RunBody):
    id: str | None = None
    key: str | None = None


class CallBody(RunBody):
    name: str
    arguments: dict[str, Any] | str | None = None
    """As the model gave them: an object, or its JSON."""


class MessagesBody(Body):
    context: ContextField | None = None
    messages: list[Any]


class NotebookBody(CallerBody):
    label: str | None = None
    retention_days: DaysField | None = None
    key: str | None = None
    """A live notebook with this key is returned, and no second one is made."""


class EditBody(Body):
    context: ContextField | None = None
    """With a service's token: whose entry it is."""
    text: str | None = None
    pin: bool | None = None
    expected_run: str | None = None
    """The entry's `run` as you saw it. If it has changed since, the reply is 409."""


class ApproveBody(Body):
    text: str | None = None
    """In place of the agent's."""


class RejectBody(Body):
    reason: str | None = None


class UndoBody(Body):
    dry_run: bool | None = None


class ExportBody(Body):
    context: ContextField | None = None
    """One person's part. With none, an operator gets the whole instance."""
    format: Literal["jsonl", "markdown"] | None = None


class EraseBody(UndoBody):
    context: Annotated[ContextField, Field(min_length=1)] | None = None
    """Never empty: a key that was lost on the way must not widen an erasure."""
    contexts: ListOf[ContextField] | None = None
    entry: str | None = None
    memory: str | None = None
    agent: str | None = None
    everything: bool | None = None


PairsField = list[Annotated[str, StringConstraints(pattern=r"^[^=]+=")]]


class ContextQuery(Body):
    model_config = ConfigDict(strict=False)

    context: PairsField | None = None
    """`KEY=VALUE`, once for each key."""

    def pairs(self) -> dict[str, str]:
        return by_key("context", (exact_pair("context", one) for one in self.context or ()))


class CallerQuery(ContextQuery):
    session: str | None = None


class PageQuery(ContextQuery):
    limit: int = Field(100, ge=1, le=limits.PAGE_ITEMS)
    offset: int = Field(0, ge=0, le=10**9)


class CallerPageQuery(CallerQuery, PageQuery):
    pass


class ProposalsQuery(PageQuery):
    memory: str | None = None
    agent: str | None = None
    run: str | None = None


class EntriesQuery(ProposalsQuery):
    id: str | None = None
    text: str | None = None
    words: str | None = None
    where: list[str] | None = None
    """`KEY=VALUE` or a JSON object, to match the metadata."""
    since: str | None = None
    until: str | None = None


class StatsQuery(Body):
    since: str | None = None


class RunsQuery(PageQuery):
    agent: str | None = None
    session: str | None = None
    entry: str | None = None
    status: RunStatus | None = None
    people: bool | None = None
    """Only people's actions, or only agents' runs."""
    since: str | None = None
    until: str | None = None
