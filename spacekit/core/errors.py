"""Every expected failure is one of these. Each says what failed, where, and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager


class SpacekitError(Exception):
    """An expected failure. `message` says what failed and where; `help` says what to do."""

    def __init__(self, message: str, help: str = "") -> None:
        super().__init__(message, help)
        self.message = message
        self.help = help

    def __str__(self) -> str:
        return f"{self.message} {self.help}".rstrip()


class NotFoundError(SpacekitError):
    """Nothing has the given name or id."""


class RefusedError(SpacekitError):
    """A call broke a rule, and nothing was changed."""

    item: int | None = None
    """Which item of a batch broke the rule, counted from 1."""


class ForbiddenError(RefusedError):
    """A caller asked for what is another's, or for what its token does not allow."""


class ConflictError(RefusedError):
    """An entry is no longer at the version that a change was planned for."""


class ErasedError(RefusedError):
    """What a run writes for was erased after the run began."""


class StoreError(SpacekitError):
    """The store cannot be reached, read or written."""


class ModelError(SpacekitError):
    """A language model cannot be reached, or did not finish its reply."""

    def __str__(self) -> str:
        """The message may end with a server's words, which need not end a sentence."""
        return f"{self.message.rstrip('.')}. {self.help}".rstrip()


class BadAnswerError(ModelError):
    """A model answered, but not as it was asked to."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import in the block into one line that says how to install `extra`."""
    try:
        yield
    except ImportError as error:
        raise SpacekitError(
            f"{feature} needs the '{extra}' extra (cannot import {error.name}).",
            f'Install it from a checkout of spacekit: pip install ".[{extra}]"',
        ) from error
