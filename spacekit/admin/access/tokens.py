"""Bearer tokens, each for one instance, and for an agent or an operator: `space.tokens`."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import cast, get_args

from spacekit.admin.access.rights import OwnSessionsAndNotebooks, Role, Token, TokenKind
from spacekit.admin.access.user_entries import UserEntries
from spacekit.core.errors import ForbiddenError, NotFoundError, RefusedError
from spacekit.core.ids import is_id, new_id
from spacekit.core.text import canonical_json, digest, listed, storable
from spacekit.core.times import iso, microseconds, to_datetime
from spacekit.definitions.names import AGENT, SESSION
from spacekit.runtime.bindings import bind_all, names_to_match
from spacekit.runtime.input_checks import checked_context, checked_filter, optional_name
from spacekit.runtime.instance import Instance, log
from spacekit.runtime.request import Caller, Request
from spacekit.runtime.runs.startup_checks import StartupChecks
from spacekit.runtime.tracing.audit import action, actor_name
from spacekit.runtime.tracing.events import TokenCreated, TokenRevoked
from spacekit.store import tokens
from spacekit.store.tokens import TokenRow

_PREFIX = "spacekit_"
_SECRET_LENGTH = 52  # 260 random bits cannot be guessed, so one fast hash is enough.
_ONLY_AGENTS: tuple[TokenKind] = ("agent",)
_LONGEST = timedelta(days=36_500)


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
        any_keys: Iterable[str] = (),
        own_entries: bool = False,
    ) -> Token:
        """Make a token that lasts for `expires`, or until it is revoked. Its secret is `.token`.

        With `review`, its holder's writes wait for a person. With `any_keys` it is a service's:
        each request supplies those keys of the context, so it is only for a trusted backend.
        With `own_entries` too, it can list, correct, erase and export each caller's entries.
        """
        keys = [any_keys] if isinstance(any_keys, str) else any_keys
        stand_ins, fixed = checked_context(dict.fromkeys(keys, "any")), checked_context(context)
        if any("=" in key for key in stand_ins):
            raise RefusedError("--any takes a key, with no value.", "Fix a value with --context.")
        if both := stand_ins.keys() & {*fixed, *([SESSION] if session else [])}:
            message = f"'{min(both)}' cannot be both fixed and supplied by each request."
            raise RefusedError(message, "Give it to --context or to --any.")
        if own_entries and (session or not stand_ins.keys() - {SESSION}):
            message = (
                "--own-entries is for a service's token, and reaches all of a user's sessions."
            )
            raise RefusedError(message, "Pass --any KEY for the user, and no --session.")
        checks, open_keys = StartupChecks(self._instance), sorted(stand_ins)
        some_session = stand_ins.pop(SESSION, session)
        request = checks.request(Caller(agent, fixed | stand_ins, some_session))
        kept = {key: value for key, value in request.scope_context.items() if key not in open_keys}
        row, secret = self._new_row(expires, label)
        row = row._replace(agent=request.agent.name, context=canonical_json(kept))
        row = row._replace(review=int(bool(review)), any_keys=canonical_json(open_keys))
        row = row._replace(own_entries=int(bool(own_entries)))
        _warn_of_shared_entries(self._instance, request, fixed, open_keys)
        with action(self._instance, actor) as act:
            if session:
                checks.check_session(act.tx, request)
            tokens.create(act.tx, row)
            act.recorder.add(TokenCreated(row.id, row.agent, any_keys=open_keys))
        return _token(row, row.created, secret)

    def create_for_operator(
        self,
        role: Role,
        *,
        expires: timedelta | None = None,
        label: str | None = None,
        actor: str | None = None,
    ) -> Token:
        """Make a token that can `view` this instance, or also `manage` it.

        Its changes are traced under its `label`, or else under the `actor` who makes it.
        """
        if role not in get_args(Role):
            raise RefusedError("There is no such role.", f"Use {' or '.join(get_args(Role))}.")
        row, secret = self._new_row(expires, label)
        row = row._replace(role=role, actor=row.label or actor_name(actor))
        with action(self._instance, actor) as act:
            tokens.create(act.tx, row)
            act.recorder.add(TokenCreated(row.id, row.agent, role=role))
        return _token(row, row.created, secret)

    def _new_row(self, expires: timedelta | None, label: str | None) -> tuple[TokenRow, str]:
        """A row that is for nobody yet, and its secret."""
        if expires is not None and not (
            isinstance(expires, timedelta) and timedelta(0) < expires <= _LONGEST
        ):
            raise RefusedError(
                f"A token's life must be above zero, and at most {_LONGEST.days:,} days.",
                "Pass an age such as 90d (a timedelta in Python), or none for no expiry.",
            )
        now, secret = self._instance.now(), _PREFIX + new_id(_SECRET_LENGTH)
        row = TokenRow(
            id=new_id(),
            hash=digest(secret),
            instance=self._instance.name,
            agent="",
            context="{}",
            label=optional_name("The label", label),
            created=now,
            expires=now + microseconds(expires) if expires else None,
            review=0,
        )
        return row, secret

    def own_sessions_and_notebooks(self, caller: Caller) -> OwnSessionsAndNotebooks:
        """Internal: the sessions and notebooks of one caller."""
        return OwnSessionsAndNotebooks(self._instance, caller)

    def own_entries(self, caller: Caller) -> UserEntries:
        """Internal: the entries of one of a service's users."""
        return UserEntries(self._instance, caller)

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
            act.recorder.add(TokenRevoked(row.id, row.agent, json.loads(row.any_keys), row.role))
        return _token(row, instance.now())

    def verify(
        self, secret: str, agent: str | None = None, *, kinds: Collection[TokenKind] = _ONLY_AGENTS
    ) -> Token:
        """The live token of this instance, and of `agent` if given, that has this secret.

        A service's or an operator's token passes only if it is of one of the `kinds`.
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
        if token.kind not in kinds:
            message = f"The token {row.id} is of the kind '{token.kind}'."
            raise ForbiddenError(message, f"This needs one of the kind {' or '.join(kinds)}.")
        return token


def _warn_of_shared_entries(
    instance: Instance, request: Request, fixed: Collection[str], open_keys: Sequence[str]
) -> None:
    """Warn where a service's token names callers that a memory does not keep apart."""
    for name, binding in bind_all(instance, request).bound.items():
        scope = set(binding.memory.scope or ())
        if open_keys and not scope and name == request.agent.write:
            log.warning(
                "All callers of this token share the entries of '%s', whatever their %s. If that "
                "is not meant, replace any `scope: []` in %s with `scope: [%s]`.",
                *(name, listed(open_keys), binding.memory.path, listed(open_keys)),
            )
        if scope & set(open_keys) and (unused := sorted(set(fixed) - scope)):
            log.warning(
                "The memory '%s' is not kept apart by %s, so this token reaches the entries of any "
                "%s, whatever their %s. Add that to its `scope` if you meant it to.",
                *(name, listed(unused), listed(sorted(scope & set(open_keys))), listed(unused)),
            )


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
        any_keys=tuple(json.loads(row.any_keys)),
        role=cast(Role | None, row.role),
        actor=row.actor,
        own_entries=bool(row.own_entries),
    )
