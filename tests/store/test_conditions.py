from contextlib import closing

import pytest

from spacekit.store.database import Conditions
from spacekit.store.deleting.statements import drop_where
from spacekit.store.drivers.location import database_at
from tests.support import notes_space, prompt_of


def narrowed(method, *arguments):
    where = Conditions("instance = ?", "default")
    getattr(where, method)(*arguments)
    return where


@pytest.mark.parametrize(
    "where",
    [
        Conditions("instance = ?", None),
        narrowed("holds", "context", {"user": None}),
        narrowed("add", "id = ?", None),
        narrowed("among", "id", []),
        narrowed("among", "id", [None]),
    ],
    ids=str,
)
def test_a_missing_value_does_not_widen_a_delete(open_space, store, where):
    prompt_of(open_space(notes_space("scope: []")), context={"user": "ann"})
    with closing(database_at(store, None)) as database, database.write() as tx:
        assert drop_where(tx, "runs", where) == []
        assert len(drop_where(tx, "runs", Conditions("instance = ?", "default"))) == 1
