"""`before_write`: the caller's check of each write by an agent, made outside any transaction."""

import inspect
import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

from spacekit.core.errors import RefusedError, SpacekitError
from spacekit.core.text import one_line
from spacekit.definitions.names import SESSION
from spacekit.runtime.entries.changes import C, Change, Removal, checked_text
from spacekit.runtime.entries.entry import metadata_in
from spacekit.runtime.input_checks import checked_reason
from spacekit.runtime.instance import Instance, log


class HookFailedError(RefusedError):
    """`before_write` gave no answer, so the same write may pass once that is mended."""


@dataclass(frozen=True)
class Write:
    """What an agent is about to write."""

    text: str
    """Empty for a removal."""
    key: str | None
    memory: str
    agent: str
    context: dict[str, str]
    metadata: dict[str, Any]
    action: Literal["remember", "forget"] = "remember"
    targets: tuple[str, ...] = ()
    """The ids that were given of entries to replace or forget."""
    pin: bool | None = None
    session: str | None = None


@dataclass(frozen=True)
class Hold:
    """Make the write a proposal. The reviewer gets the reason, and the model does not."""

    reason: str = ""


@dataclass(frozen=True)
class Refuse:
    """Store nothing. The caller or the model gets the reason, and so does the trace."""

    reason: str = ""


@dataclass(frozen=True)
class Rewrite:
    """Write this text instead. A removal goes ahead as it is."""

    text: str


BeforeWrite = Callable[[Write], Hold | Refuse | Rewrite | None]


def load_hook(instance: Instance) -> Callable[[Write], object] | None:
    """A hook that is given by name is imported on first use, since it may load a classifier."""
    if (hook := instance.before_write) is None:
        return None
    if isinstance(hook, str):
        try:
            hook = pkgutil.resolve_name(hook.strip())
        except Exception as error:  # Importing runs the module, which may raise anything.
            raise SpacekitError(
                one_line(f"before_write cannot be loaded ({type(error).__name__}: {error})."),
                "Write it as module:function, and install the module or put it on PYTHONPATH.",
            ) from error
    if not callable(hook) or inspect.iscoroutinefunction(hook):
        message = "before_write must be a plain function that takes the write."
        raise SpacekitError(message, "Name one as module:function, and do not make it `async`.")
    return hook


@dataclass(frozen=True)
class WriteCheck:
    """The hook, for one writer's changes to one memory."""

    instance: Instance
    memory: str
    refused_kinds: Collection[str]
    """The memory's `refuse`. The hook's own words must not repeat such data either."""
    agent: str
    context: Mapping[str, str]

    def passed(self, change: C) -> C:
        """The change as the hook lets it pass. Anything but a clear answer refuses it."""
        try:
            hook = load_hook(self.instance)
        except SpacekitError as error:
            message = f"The write was refused: {error.message}"
            raise HookFailedError(message, error.help) from error
        try:
            answer = hook(self._write_of(change)) if hook else None
        except Exception as error:
            # Only the log gets the exception's message, since that could repeat the text.
            said = checked_reason(error, self.refused_kinds)
            log.error("before_write raised %s: %s", type(error).__name__, one_line(said))
            raise _failure(f"it raised {type(error).__name__}") from error
        return cast(C, self._as_answered(change, answer))

    def _write_of(self, change: Change) -> Write:
        context = dict(self.context)
        session = context.pop(SESSION, None)
        write = Write("", change.key, self.memory, self.agent, context, {}, session=session)
        if isinstance(change, Removal):
            return replace(write, action="forget", targets=(change.id,) if change.id else ())
        metadata, ids = metadata_in(change.metadata), change.replaces
        return replace(write, text=change.text, metadata=metadata, targets=ids, pin=change.pin)

    def _as_answered(self, change: Change, answer: object) -> Change:
        match answer:
            case None:
                return change
            case Hold():
                reason = checked_reason(answer.reason, self.refused_kinds)
                return change._replace(hold=reason or "before_write held it.")
            case Refuse():
                reason = checked_reason(answer.reason, self.refused_kinds).rstrip(".")
                message = f"before_write refused it: {reason or 'it gave no reason'}."
                raise RefusedError(message, "Nothing was changed.")
            case Rewrite():
                if isinstance(change, Removal):
                    return change
                text = checked_text(answer.text)
                return change._replace(text=text, rewritten=text != change.text)
        raise _failure(f"it returned {type(answer).__name__}, not None, Hold, Refuse or Rewrite")


def _failure(how: str) -> RefusedError:
    message = f"The write was refused, because before_write failed: {how}."
    return HookFailedError(message, "Nothing can be written until the application mends that.")
