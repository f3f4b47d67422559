"""What a caller asks of a run, once it has been checked."""

from collections.abc import Mapping
from typing import NamedTuple

from spacekit.definitions.agent import Agent
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.findings import Finding
from spacekit.definitions.names import AGENT
from spacekit.definitions.sources.source import Origin
from spacekit.errors import RefusedError
from spacekit.runtime.input_checks import SESSION, checked_context, checked_inputs, optional_name


class Request(NamedTuple):
    agent: Agent
    warnings: tuple[Finding, ...]
    """Those of the agent's file."""
    context: Mapping[str, str]
    inputs: Mapping[str, str]
    session: str | None
    notebook: str | None
    origin: Origin

    @property
    def scope_context(self) -> dict[str, str]:
        """What scopes are resolved from: the context, and the session id under its own key."""
        return {**self.context, **({SESSION: self.session} if self.session else {})}


def request_for(
    catalog: Catalog,
    agent: str,
    context: Mapping[str, object] | None,
    inputs: Mapping[str, object] | None = None,
    session: str | None = None,
    notebook: str | None = None,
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
    )
