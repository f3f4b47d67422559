"""The rules of a write, on every store."""

import pytest

from spacekit import RefusedError
from tests.support import (
    commit_all,
    git,
    notes_space,
    prompt_of,
    remember,
    shown,
    snapshot,
    types,
)


def test_the_next_run_sees_a_fact_and_no_file_changes(open_space, root):
    space = open_space(notes_space())
    before = snapshot(root)
    with space.run("a") as run:
        prompt = run.prompt
        result = run.remember("  Prefers email.\n", key="contact")
        assert run.prompt == prompt
    entry = result.entry
    assert (result.outcome, entry.text, entry.key) == ("added", "Prefers email.", "contact")
    line = f'2030-03-17\n{entry.id[:7]} [key="contact"] Prefers email.\n'
    assert line in prompt_of(open_space())
    assert snapshot(root) == before


def test_provenance(open_space, root):
    space = open_space(notes_space())
    assert remember(space, "No git.").entry.commit is None
    commit = commit_all(root)
    with space.run("a") as run:
        entry = run.remember("Fact.").entry
    assert (entry.agent, entry.run, entry.commit) == ("a", run.id, commit)
    assert entry.agent_digest == space.agent("a").digest
    git(root, "pack-refs", "--all")
    assert remember(space, "Packed.").entry.commit == commit


def test_duplicates_and_keys(open_space):
    with open_space(notes_space()).run("a") as run:
        plain, keyed = run.remember("Tea."), run.remember("Tea.", key="drink")
        assert plain.entry.id != keyed.entry.id
        later = [
            run.remember("Tea."),
            run.remember("Tea.", key="drink"),
            run.remember("Coffee.", key="drink"),
            run.remember("Water.", replaces=keyed.entry.id),
            run.remember("Milk.", replaces=plain.entry.id),
        ]
        assert [result.outcome for result in later] == ["duplicate"] * 2 + ["replaced"] * 3
        assert [result.entry.key for result in later] == [None, "drink", "drink", "drink", None]
        assert {result.entry.id for result in later} == {plain.entry.id, keyed.entry.id}
        with pytest.raises(RefusedError, match="belongs to entry"):
            run.remember("Juice.", key="drink", replaces=plain.entry.id)
    space = open_space()
    assert shown(prompt_of(space)) == ["Water.", "Milk."]
    texts = [event["text"] for event in space.traces.events(run.id) if "text" in event]
    assert texts == ["Tea."] * 4 + ["Coffee.", "Water.", "Milk."]


def test_remember_many_is_all_or_nothing(open_space):
    space = open_space(notes_space("max_entries: 3"))
    with space.run("a") as run:
        for items in (["One.", ""], ["1", "2", "3", "4"], "One.", [{"txt": "One."}]):
            with pytest.raises(RefusedError):
                run.remember_many(items)
        assert space.store.entries() == []
        results = run.remember_many(["One.", {"text": "Two.", "key": "k"}, "One."])
    assert [result.outcome for result in results] == ["added", "added", "duplicate"]
    assert types(run.events).count("memory.refused") == 4
    assert types(run.events).count("memory.remembered") == 3


@pytest.mark.parametrize("text", ["", " \n", "a\0b", "a\ud800", "x" * 16_001, None, 7], ids=ascii)
def test_bad_text_is_refused_and_traced(open_space, text):
    with open_space(notes_space()).run("a") as run:
        with pytest.raises(RefusedError):
            run.remember(text)
        assert types(run.events)[-1] == "memory.refused"


def test_lengths_at_their_limits(open_space):
    space = open_space(notes_space("scope: [a, b, c, d, e]"), instance="𝕚" * 256)
    context = {key: "".join(chr(0x20000 + n * ord(key)) for n in range(256)) for key in "abcde"}
    assert remember(space, "x" * 16_000, "k" * 256, context=context).outcome == "added"
    with pytest.raises(RefusedError, match="256"):
        remember(space, "x", "k" * 257, context=context)
    with pytest.raises(RefusedError, match="256"):
        space.run("a", context=context | {"a": "v" * 257})
    with pytest.raises(RefusedError, match="instance"):
        open_space(instance="")


def test_a_full_overlay_refuses_additions_and_evicts_nothing(open_space):
    space = open_space(notes_space("max_entries: 2"))
    with space.run("a") as run:
        run.remember_many(["One.", {"text": "Two.", "key": "k"}])
        with pytest.raises(RefusedError, match=r"max_entries is 2.*Replace"):
            run.remember("Three.")
        assert run.remember("One.").outcome == "duplicate"
        assert run.remember("Deux.", key="k").outcome == "replaced"
    assert shown(prompt_of(space)) == ["One.", "Deux."]


def test_entries_expire_and_a_duplicate_starts_again(open_space, clock):
    space = open_space(notes_space("retention_days: 10\nmax_entries: 2"))
    with space.run("a") as run:
        run.remember_many(["Old.", "Renewed."])
    clock.advance(days=6)
    remember(space, "Renewed.")
    clock.advance(days=4)
    assert shown(prompt_of(space)) == ["Renewed."]
    assert remember(space, "Old.").outcome == "added"
    space = open_space(notes_space("retention_days: 1000"))
    clock.advance(days=6)
    with space.run("a") as run:
        assert (shown(run.prompt), run.events[1]["omitted"]) == (["Old."], 0)


def test_a_replacement_leaves_no_duplicate(open_space):
    space = open_space(notes_space())
    with space.run("a") as run:
        first, second = run.remember_many(["One.", "Two."])
        run.remember("One.", replaces=second.entry.id)
    assert [entry.id for entry in space.store.entries()] == [second.entry.id]
    assert run.events[-3]["entry"] == first.entry.id


@pytest.mark.parametrize("change", ["added", "forgotten", "expired", "erased"])
def test_a_write_allows_for_what_changed_since_the_run_read(open_space, clock, change):
    space = open_space(notes_space("max_entries: 3\nretention_days: 1"))
    first = remember(space, "First.").entry
    with space.run("a") as run:
        {
            "added": lambda: remember(space, "Other."),
            "forgotten": lambda: space.store.forget(first.id),
            "expired": lambda: clock.advance(days=1),
            "erased": lambda: space.store.erase(entry=first.id),
        }[change]()
        refused = [run.call("remember", {"text": f"Fact {n}."}).refused for n in range(4)]
    assert refused.count(False) == (1 if change == "added" else 3)
    with space.run("a") as run:
        assert (run.events[1]["shown"], run.events[1]["omitted"]) == (3, 0)
