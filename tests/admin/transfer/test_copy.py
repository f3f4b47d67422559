"""`store copy`, and where an import's entries go."""

from dataclasses import replace

import pytest

from spacekit import NotFoundError, RefusedError
from tests.support import (
    EIGHT,
    SEVEN,
    cli,
    cli_json,
    everything,
    index_is_true,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
    write_files,
)


def test_a_copy_has_the_live_entries_and_a_life_of_its_own(open_space, clock):
    prod = open_space(notes_space("scope: user\nretention_days: 9"))
    staging = prod.for_instance("staging")
    with prod.run("a", SEVEN) as run:
        run.remember("Pinned.", "k", pin=True, metadata={"n": 1})
        run.remember("Old.", stated="2020-01-01")
        run.forget(run.remember("Forgotten.").entry.id)
    remember(prod, "Of eight.", context=EIGHT)
    assert staging.store.copy_from("default") == {
        "entries": 3,
        "overlays": 2,
        "skipped": 0,
        "erased": 0,
    }
    originals, copies = (
        sorted(one.store.entries(), key=lambda e: e.text) for one in (prod, staging)
    )
    assert [replace(one, id="", run="") for one in copies] == [
        replace(one, id="", run="") for one in originals
    ]
    assert shown(prompt_of(staging, context=SEVEN)) == ["Old.", "Pinned."]
    assert staging.traces.events(copies[0].run)[0]["source"] == "default"

    clock.advance(seconds=1)
    remember(staging, "Changed here.", "k", context=SEVEN)
    staging.store.forget(copies[0].id)
    remember(prod, "New there.", context=SEVEN)
    assert staging.store.copy_from("default")["entries"] == 1
    assert sorted(texts(staging.store.entries())) == ["Changed here.", "New there.", "Old."]
    assert "Pinned." in texts(prod.store.entries()) and index_is_true(prod)
    prod.store.import_(everything(prod).splitlines())
    prod.store.erase(context=SEVEN, all_instances=True)
    assert "Old." not in everything(prod)


def test_copying_back_changes_nothing(open_space):
    prod = open_space(notes_space())
    with prod.run("a") as run:
        run.remember_many(f"Fact {number}." for number in range(20))
    before = prod.store.entries()
    prod.for_instance("staging").store.copy_from("default")
    assert prod.store.copy_from("staging") == {
        "entries": 0,
        "overlays": 0,
        "skipped": 20,
        "erased": 0,
    }
    assert prod.store.entries() == before


def test_a_part_can_be_copied_and_a_wrong_name_cannot(open_space, caplog):
    prod = open_space(notes_space("scope: user"))
    for context in (SEVEN, EIGHT):
        remember(prod, f"Of {context['user']}.", context=context)
    staging = prod.for_instance("staging")
    with pytest.raises(NotFoundError, match="It has: default"):
        staging.store.copy_from("prod")
    with pytest.raises(RefusedError, match="itself"):
        prod.store.copy_from("default")
    staging.store.copy_from("default", context=SEVEN)
    assert texts(staging.store.entries()) == ["Of 7."]
    staging.store.copy_from("default", memory="nope")
    assert "no entries that match" in caplog.text


@pytest.mark.slow
def test_an_import_says_where_the_entries_went(root):
    write_files(root, notes_space())
    cli("remember", "a", "Kept.", "--instance", "prod", cwd=root)
    cli("store", "export", "-o", "all.jsonl", cwd=root)
    words = ("store", "import", "all.jsonl", "--store", "new.db", "--instance", "staging")
    done = cli(*words, cwd=root)
    assert "The instance 'prod' has the export's 1 entry." in done.stdout
    assert (
        "'staging' got no entries" in done.stderr
        and "spacekit store copy prod staging" in done.stderr
    )
    assert cli_json(*words, cwd=root)["instances"] == {"prod": 1}
    assert (
        "Copied 1 entry"
        in cli("store", "copy", "prod", "staging", "--store", "new.db", cwd=root).stdout
    )
    assert "Kept." in cli("prompt", "a", *words[3:], cwd=root).stdout
