"""`before_write`: the caller's check of each write by an agent, made outside any transaction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from spacekit.errors import RefusedError, SpacekitError
from spacekit.runtime.entries.changes import Change, Removal, checked_text
from spacekit.runtime.entries.entry import metadata_in
from spacekit.runtime.input_checks import SESSION, checked_reason
from spacekit.runtime.instance import Instance, log
from spacekit.text import one_line

C = TypeVar("C", bound=Change)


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
    import inspect
    import pkgutil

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


def screened(
    instance: Instance, change: C, memory: str, agent: str, context: Mapping[str, str]
) -> C:
    """The change as the hook lets it pass. Anything but a clear answer refuses it."""
    try:
        hook = load_hook(instance)
    except SpacekitError as error:
        raise RefusedError(f"The write was refused: {error.message}", error.help) from error
    try:
        answer = hook(_write_of(change, memory, agent, context)) if hook else None
    except Exception as error:
        # Only the log gets the exception's message, since that could repeat the text.
        log.exception("before_write failed: %s", one_line(f"{type(error).__name__}: {error}"))
        raise _failure(f"it raised {type(error).__name__}") from error
    return cast(C, _as_answered(change, answer))


def _as_answered(change: Change, answer: object) -> Change:
    match answer:
        case None:
            return change
        case Hold():
            return change._replace(hold=checked_reason(answer.reason) or "before_write held it.")
        case Refuse():
            reason = checked_reason(answer.reason).rstrip(".") or "it gave no reason"
            raise RefusedError(f"before_write refused it: {reason}.", "Nothing was changed.")
        case Rewrite():
            if isinstance(change, Removal):
                return change
            text = checked_text(answer.text)
            return change._replace(text=text, rewritten=text != change.text)
    raise _failure(f"it returned {type(answer).__name__}, not None, Hold, Refuse or Rewrite")


def _write_of(change: Change, memory: str, agent: str, given: Mapping[str, str]) -> Write:
    context = dict(given)
    session, about = context.pop(SESSION, None), (change.key, memory, agent, context)
    if isinstance(change, Removal):
        return Write("", *about, {}, "forget", (change.id,) if change.id else (), None, session)
    metadata = metadata_in(change.metadata)
    return Write(change.text, *about, metadata, "remember", change.replaces, change.pin, session)


def _failure(how: str) -> RefusedError:
    message = f"The write was refused, because before_write failed: {how}."
    return RefusedError(message, "Nothing can be written until the application mends that.")
