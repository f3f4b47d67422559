"""A bearer token, and what each kind lets its holder do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from spacekit.definitions.names import SESSION
from spacekit.errors import ForbiddenError, RefusedError
from spacekit.runtime.input_checks import checked_context, optional_name
from spacekit.runtime.runs.startup_checks import Caller
from spacekit.runtime.times import jsonable
from spacekit.text import listed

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
