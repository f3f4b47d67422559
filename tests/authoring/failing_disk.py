"""Make each step of a write fail in turn."""

import os
from itertools import count

import pytest

from spacekit import SpacekitError

PROBLEMS = [OSError(28, "No space left"), KeyboardInterrupt()]


def state_of(top):
    """Each file, folder and link below `top`, with its mode and content."""
    return {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in top.rglob("*")
    }


def fail_at_each_step(top, problem, change):
    """Check that nothing changes if any one sync or rename fails. Returns how many there are."""
    before, step = state_of(top), 0
    while True:
        calls = count()

        def failing(real, step=step, calls=calls):
            def call(*arguments):
                if next(calls) == step:
                    raise problem
                real(*arguments)

            return call

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", failing(os.fsync))
            patch.setattr(os, "replace", failing(os.replace))
            try:
                change()
            except (SpacekitError, KeyboardInterrupt):
                assert next(calls) > step, "it failed by itself"
                assert state_of(top) == before
            else:
                assert next(calls) == step, "a failure was swallowed"
                assert state_of(top) != before
                return step
        step += 1
