"""A token's rights: whose runs it starts, and what it may see and change."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from spacekit.admin.entries.notebooks import Notebook, Notebooks
from spacekit.admin.reports.sessions import Sessions, SessionSummary
from spacekit.core.as_json import jsonable
from spacekit.core.errors import ForbiddenError, NotFoundError, RefusedError
from spacekit.core.text import listed
from spacekit.definitions.names import SESSION
from spacekit.runtime.bindings import bind_all, scope_values
from spacekit.runtime.input_checks import checked_context, checked_page, optional_name
from spacekit.runtime.instance import Instance
from spacekit.runtime.request import Caller, request_for

Role = Literal["view", "manage"]
TokenKind = Literal["agent", "service", "view", "manage"]


@dataclass(frozen=True)
class Token:
    id: str
    agent: str
    """Empty for an operator's."""
    instance: str
    context: dict[str, str]
    session: str | None
    label: str | None
    created: datetime
    expires: datetime | None
    expired: bool
    token: str | None = field(default=None, repr=False)
    """The secret. Only what `create` returns has it."""
    review: bool = False
    """Whether its holder's writes wait for a person."""
    any_keys: tuple[str, ...] = ()
    """Of a service's token: the context keys that each request supplies."""
    role: Role | None = None
    """Of an operator's token."""
    actor: str | None = None
    """Of an operator's token: the name under which its changes are traced."""
    own_entries: bool = False
    """Of a service's token: whether it can list, correct, erase and export one user's entries."""

    @property
    def kind(self) -> TokenKind:
        return self.role or ("service" if self.any_keys else "agent")

    @property
    def caller(self) -> Caller:
        return self.caller_with(None)

    def caller_with(
        self,
        context: Mapping[str, object] | None,
        session: str | None = None,
        notebook: str | None = None,
        review: bool = False,
    ) -> Caller:
        """For one request. It may repeat what the token fixes, and must supply its `any_keys`."""
        if self.role:
            raise ForbiddenError("An operator's token starts no runs.", "Use an agent's token.")
        given, session = checked_context(context), optional_name("The session id", session)
        fixed = self.context | ({SESSION: self.session} if self.session else {})
        for key, value in [*given.items(), *([(SESSION, session)] if session else [])]:
            if fixed.get(key, value) != value:
                message = f"The token fixes '{key}', and a request cannot change it."
                raise ForbiddenError(message, "Leave it out.")
        if given.keys() - {*self.context, *self.any_keys}:
            help = f"Give only {listed(self.any_keys)}." if self.any_keys else "Leave it out."
            raise ForbiddenError("The context has a key that the token does not allow.", help)
        supplied = {*given, *([SESSION] if session else [])}
        if missing := [key for key in self.any_keys if key not in supplied]:
            message = f"With this token, each request must supply {listed(missing)}."
            raise RefusedError(message, "Give it a value that is not empty.")
        given |= self.context
        return Caller(self.agent, given, self.session or session, notebook, self.review or review)

    def require_own_entries(self) -> None:
        if not self.own_entries:
            message = f"The token {self.id} was not made with --own-entries."
            raise ForbiddenError(message, "Make a service's token with that option.")

    def one_user(self, context: Mapping[str, object] | None, *, to_erase: bool = False) -> Caller:
        """Whose own entries a request is about, in all of their sessions."""
        self.require_own_entries()
        if to_erase and self.review:
            message = "This token's changes wait for review, so it cannot erase."
            raise ForbiddenError(message, "Use a token that was made without --review.")
        keys = tuple(key for key in self.any_keys if key != SESSION)
        return replace(self, any_keys=keys).caller_with(context)

    def as_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "token" or value}
        return jsonable(fields) | {"kind": self.kind}


class OwnSessionsAndNotebooks:
    """What an agent's token can see of sessions and notebooks. Another's is as good as absent."""

    def __init__(self, instance: Instance, caller: Caller) -> None:
        self._instance, self._sessions = instance, Sessions(instance)
        self._request = request_for(instance.catalog, caller)

    def sessions(self, *, limit: int, offset: int) -> list[SessionSummary]:
        request = self._request
        return self._sessions.list(
            request.agent.name, request.scope_context, limit=limit, offset=offset, exact=True
        )

    def session(self) -> SessionSummary:
        """The one that the caller names."""
        if SESSION in self._request.scope_context and (found := self.sessions(limit=1, offset=0)):
            return found[0]
        raise NotFoundError("You have no session with that id.", "Check the id and the context.")

    def messages(self, *, limit: int, offset: int) -> list[Any]:
        return self._sessions.messages(self.session().id, limit=limit, offset=offset)

    def notebooks(self, *, limit: int = 10**9, offset: int = 0) -> list[Notebook]:
        """Those that were made with the caller's context, and that its runs can use."""
        checked_page(limit, offset)
        request = self._request
        binding = bind_all(self._instance, request).bound.get(request.agent.write or "")
        scope = scope_values(binding.memory, request.scope_context) if binding else None
        made = Notebooks(self._instance).list(request.agent.name, request.context, exact=True)
        return [notebook for notebook in made if notebook.scope == scope][offset : offset + limit]

    def delete_notebook(self, id: str, actor: str) -> Notebook:
        if self._request.review:
            message = "This token's changes wait for review, so it cannot delete a notebook."
            raise ForbiddenError(message, "Let the notebook expire, or use another token.")
        if not any(notebook.id == id for notebook in self.notebooks()):
            raise NotFoundError(
                "You have no notebook with that id.", "Check the id and the context."
            )
        return Notebooks(self._instance).delete(id, actor=actor)
