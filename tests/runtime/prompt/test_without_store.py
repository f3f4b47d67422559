"""`preview(entries=False)`."""

import pytest

from spacekit import Space, StoreError
from tests.support import notes_space, remember, with_options, write_files


@pytest.mark.parametrize("options", ["load: auto", "load: relevant"])
def test_it_has_instructions_and_seeds_and_says_what_is_missing(root, tmp_path, options):
    write_files(root, notes_space("", with_options(options) + "Be brief.\n"))
    with Space.open(root, tmp_path / "no/such/store.db") as space:
        with pytest.raises(StoreError):
            space.preview("a")
        prompt = space.preview("a", inputs={"q": "seed"}, session="s", entries=False)
    assert "Be brief." in prompt and "Seed." in prompt and "they are missing" in prompt
    with Space.open(root, tmp_path / "store.db") as space:
        remember(space, "A seed of doubt.")
        assert space.preview("a", inputs={"q": "seed"}, session="s", entries=False) == prompt
