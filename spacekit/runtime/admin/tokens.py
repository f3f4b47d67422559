"""Bearer tokens, each bound to an instance, an agent and a context: `space.tokens`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from spacekit.definitions.names import AGENT
from spacekit.errors import NotFoundError, RefusedError
from spacekit.runtime.ids import is_id, new_id
from spacekit.runtime.input_checks import SESSION, checked_filter, optional_name
from spacekit.runtime.instance import Instance
from spacekit.runtime.renames import names_to_match
from spacekit.runtime.runs.startup_checks import Caller, StartupChecks
from spacekit.runtime.times import iso, jsonable, to_datetime
from spacekit.runtime.tracing.audit import action
from spacekit.runtime.tracing.events import TokenCreated, TokenRevoked
from spacekit.store import tokens
from spacekit.store.tokens import TokenRow
from spacekit.text import digest, storable

_PREFIX = "spacekit_"
_SECRET_LENGTH = 52  # 260 random bits cannot be guessed, so one fast hash is enough.
_LONGEST = timedelta(days=36_500)


@dataclass(frozen=True)
class Token:
    id: str
    agent: str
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

    @property
    def caller(self) -> Caller:
        return Caller(self.agent, self.context, self.session, review=self.review)

    def as_dict(self) -> dict[str, Any]:
        return jsonable({k: v for k, v in vars(self).items() if k != "token" or v})


class Tokens:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def create(
        self,
        agent: str,
        context: Mapping[str, object] | None = None,
        *,
        session: str | None = None,
        expires: timedelta | None = None,
        label: str | None = None,
        actor: str | None = None,
        review: bool = False,
    ) -> Token:
        """Make a token that lasts for `expires`, or until it is revoked. Its secret is `.token`.

        With `review`, its holder's writes wait for a person.
        """
        if expires is not None and not (
            isinstance(expires, timedelta) and timedelta(0) < expires <= _LONGEST
        ):
            raise RefusedError(
                f"A token's life must be above zero, and at most {_LONGEST.days:,} days.",
                "Pass an age such as 90d (a timedelta in Python), or none for no expiry.",
            )
        instance, now = self._instance, self._instance.now()
        checks = StartupChecks(instance)
        request = checks.request(Caller(agent, context, session))
        secret = _PREFIX + new_id(_SECRET_LENGTH)
        row = TokenRow(
            id=new_id(),
            hash=digest(secret),
            instance=instance.name,
            agent=request.agent.name,
            context=request.stored_context,
            label=optional_name("The label", label),
            created=now,
            expires=now + expires // timedelta(microseconds=1) if expires else None,
            review=int(bool(review)),
        )
        with action(instance, actor) as act:
            checks.check_session(act.tx, request)
            tokens.create(act.tx, row)
            act.recorder.add(TokenCreated(row.id, row.agent))
        return _token(row, now, secret)

    def list(
        self, agent: str | None = None, context: Mapping[str, object] | None = None
    ) -> list[Token]:
        """The tokens, newest first, expired ones too."""
        instance, agents = self._instance, names_to_match(self._instance.catalog, AGENT, agent)
        with instance.database.read() as tx:
            rows = tokens.matching(tx, instance.name, agents, checked_filter(context))
        return [_token(row, instance.now()) for row in rows]

    def revoke(self, id: str, *, actor: str | None = None) -> Token:
        """Delete the token with this id. Every server refuses its next call."""
        instance = self._instance
        with action(instance, actor) as act:
            if not (is_id(id) and (row := tokens.delete(act.tx, instance.name, id))):
                raise NotFoundError(
                    f"The instance '{instance.name}' has no token with that id.",
                    "Pass an id that `spacekit token list` shows, and not the token itself.",
                )
            act.recorder.add(TokenRevoked(row.id, row.agent))
        return _token(row, instance.now())

    def verify(self, secret: str, agent: str | None = None) -> Token:
        """The live token of this instance, and of `agent` if given, that has this secret.

        The reason for a refusal is for the operator. Do not pass it on to the caller.
        """
        instance, advice = self._instance, "Make another with `spacekit token create`."
        with instance.database.read() as tx:
            row = tokens.with_hash(tx, digest(secret)) if storable(secret) else None
        if row is None:
            raise RefusedError("The token is unknown or was revoked.", advice)
        token = _token(row, instance.now())
        if row.instance != instance.name:
            message = f"The token {row.id} is for the instance '{row.instance}'"
            raise RefusedError(f"{message}, not '{instance.name}'.", advice)
        if agent is not None and row.agent != agent:
            message = f"The token {row.id} is for the agent '{row.agent}', not '{agent}'."
            raise RefusedError(message, advice)
        if token.expires and token.expired:
            raise RefusedError(f"The token {row.id} expired at {iso(token.expires)}.", advice)
        return token


def _token(row: TokenRow, now: int, secret: str | None = None) -> Token:
    context = json.loads(row.context)
    session = context.pop(SESSION, None)
    return Token(
        id=row.id,
        agent=row.agent,
        instance=row.instance,
        context=context,
        session=session,
        label=row.label,
        created=to_datetime(row.created),
        expires=None if row.expires is None else to_datetime(row.expires),
        expired=row.expires is not None and row.expires <= now,
        token=secret,
        review=bool(row.review),
    )
