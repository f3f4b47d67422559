"""What a caller asks of a run, once it has been checked."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import Finding
from spacekit.definitions.names import AGENT, SESSION
from spacekit.definitions.sources.source import Origin
from spacekit.errors import ForbiddenError, RefusedError
from spacekit.runtime.delivery import Delivery
from spacekit.runtime.input_checks import checked_context, checked_inputs, optional_name
from spacekit.store.sessions import SessionRow
from spacekit.text import canonical_json

_PLAIN = Delivery()


class Request(Struct, frozen=True, dict=True):
    agent: Agent
    warnings: tuple[Finding, ...]
    """The warnings about the agent's file."""
    context: Mapping[str, str]
    inputs: Mapping[str, str]
    session: str | None
    notebook: str | None
    origin: Origin
    review: bool = False
    """Whether its writes wait for a person, whatever the memory's file says."""
    delivery: Delivery = _PLAIN

    @property
    def conversation(self) -> str | None:
        """The session whose prompt and messages the store keeps. A hook's client keeps its own."""
        return None if self.delivery.hook else self.session

    @property
    def keep_inputs_days(self) -> int:
        is_private = self.delivery.hook and not self.agent.keeps_hook_inputs
        return 0 if is_private else self.agent.keep_inputs_days

    @property
    def scope_context(self) -> dict[str, str]:
        """What scopes are resolved from: the context, and the session id under its own key."""
        return {**self.context, SESSION: self.session} if self.session else dict(self.context)

    @cached_property
    def stored_context(self) -> str:
        return canonical_json(self.scope_context)

    def check_owner(self, session: SessionRow, instance: str) -> None:
        """Refuse another caller's session. The error does not say whose it is."""
        same = {
            "instance": session.instance == instance,
            "agent": session.agent in self.agent.names,
            "context": session.context == self.stored_context,
        }
        if part := next((part for part in same if not same[part]), None):
            raise ForbiddenError(
                f"That session belongs to another {part}.",
                f"Continue it with the {part} that it began with, or use a new session id.",
            )


def request_for(
    catalog: Catalog,
    agent: str,
    context: Mapping[str, object] | None,
    inputs: Mapping[str, object] | None = None,
    session: str | None = None,
    notebook: str | None = None,
    review: bool = False,
    delivery: Delivery = _PLAIN,
) -> Request:
    checked = checked_context(context)
    if SESSION in checked:
        raise RefusedError(
            f"'{SESSION}' stands for the session id, so it cannot be a context key.",
            "Pass --session ID, or session=... in Python.",
        )
    parsed = catalog.require(AGENT, agent, catalog.parse_agent)
    return Request(
        agent=parsed.value(),
        warnings=parsed.findings,
        context=checked,
        inputs=checked_inputs(inputs),
        session=optional_name("The session id", session),
        notebook=optional_name("The notebook id", notebook),
        origin=catalog.source.origin(),
        review=bool(review),
        delivery=delivery,
    )
