from types import SimpleNamespace

import pytest

from spacekit import Space
from tests.server.support import FILES, serving
from tests.support import write_files


@pytest.fixture
def space(root, store):
    with Space.open(write_files(root, FILES), store) as opened:
        yield opened


@pytest.fixture
def tokens(space):
    """One of each kind. `other` is another tenant's."""
    return SimpleNamespace(
        agent=space.tokens.create("a", {"tenant": "t1", "user": "ann"}),
        service=space.tokens.create("a", {"tenant": "t1"}, any_keys=["user"]),
        own=space.tokens.create("a", {"tenant": "t1"}, any_keys=["user"], own_entries=True),
        other=space.tokens.create("a", {"tenant": "t2"}, any_keys=["user"]),
        view=space.tokens.create_for_operator("view"),
        manage=space.tokens.create_for_operator("manage", label="olga"),
    )


@pytest.fixture
def served(space, root, store, server):
    """As a fixture of this name, it gives its tests the `server` marker."""
    with serving(root, store, "--model", "mock", "--base-url", server.url) as served:
        yield served
