import pytest

from tests import page


@pytest.fixture
def served():
    """Starts `spacekit ui`. As a fixture, it gives its tests the `server` marker."""
    return page.served
