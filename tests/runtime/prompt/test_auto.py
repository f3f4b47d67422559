"""`load: auto`, and what a run says when it leaves something out, on every store."""

import pytest

from tests.support import EIGHT, SEVEN, notes_space, prompt_of, shown, with_options, write_files

OLD = ["The dog is called Rex.", "Owns a red bicycle.", "Was born in Ghent."]


def auto(budget=1000):
    return notes_space("scope: user", with_options(f"load: auto, budget: {budget}"))


@pytest.fixture
def space(open_space):
    space = open_space(auto())
    with space.run("a", SEVEN) as run:
        run.remember("Is blind.", pin=True)
        run.remember_many(OLD)
        run.remember_many({"text": f"Setting {n} is on.", "key": f"s{n}"} for n in range(30))
        run.remember_many(f"Ticket {n} is pending." for n in range(60))
    return space


def ask(space, question, **options):
    with space.run("a", SEVEN, {"question": question}, **options) as run:
        assert space.traces.replay(run.id).prompt == run.prompt
        read, texts = run.events[1], shown(run.prompt)
        assert read["shown"] == len(texts) == len(set(texts))
        assert sum(len(text) + 60 for text in texts) <= 1000
        return run


@pytest.mark.parametrize("session", [None, "s"])
def test_while_everything_fits_the_bytes_are_those_of_full(open_space, root, session):
    space = open_space(auto() | {"agents/b.agent.md": with_options("budget: 1000, load: full")})
    write_files(root, notes_space("scope: user\nshared: true", auto()["agents/a.agent.md"]))
    for text in OLD:
        space.run("a", SEVEN, prompt=False).remember(text, text[:3], pin="dog" in text)
        first, second = (
            space.run(agent, SEVEN, {"question": "dog"}, session=session and agent)
            for agent in "ab"
        )
        assert first.prompt == second.prompt and first.warnings == []


def test_past_the_budget_each_kind_gets_a_share(space):
    run = ask(space, "Is the ticket for my dog pending?")
    read, texts = run.events[1], shown(run.prompt)
    by_id = {entry.id: entry.text for entry in space.store.entries()}
    reasons = {by_id[id]: reason for id, reason in read["chosen"].items()}
    assert reasons.keys() == set(texts) and texts[:2] == ["Is blind.", OLD[0]]
    assert [reasons[text] for text in ("Is blind.", OLD[0], "Setting 29 is on.")] == [
        *("pinned", "match", "keyed")
    ]
    assert "Ticket 59 is pending." in texts
    match, keyed, newest = map(list(reasons.values()).count, ("match", "keyed", "newest"))
    assert match > keyed + newest and newest
    assert read["omitted"] == 94 - len(texts)
    assert f"<notice>{read['omitted']} entries left out." in run.prompt and "Seed." in run.prompt


def test_many_matches_of_one_kind_hide_no_other(space):
    with space.run("a", SEVEN) as run:
        run.remember("Invoices go to the accountant in Ghent.", stated="2001-01-01")
        run.remember_many(f"Invoice {n} was resent." for n in range(100))
    assert "Invoices go to the accountant in Ghent." in ask(space, "Resend the invoice").prompt


def test_a_share_that_is_not_needed_goes_to_the_others(space):
    assert len(shown(ask(space, "").prompt)) >= 12


def test_a_long_entry_hides_no_others_and_can_still_match(space):
    with space.run("a", SEVEN) as run:
        run.remember("The boat. " * 50, stated="2001-01-01")
        run.remember("x" * 5000)
    texts = shown(ask(space, "boat").prompt)
    assert {("The boat. " * 50).strip(), "Ticket 59 is pending.", "Setting 29 is on."} <= set(texts)


def test_a_session_keeps_its_start_and_reads_only_the_matches_afresh(space):
    first = ask(space, "my dog", session="s")
    space.run("a", SEVEN).remember_many(["Sails a boat.", "Eats fish."])
    plain, later = ask(space, "zebra", session="s"), ask(space, "bicycle and boat", session="s")
    assert first.prompt.startswith(plain.prompt) and later.prompt.startswith(plain.prompt)
    kept = shown(plain.prompt)
    assert shown(first.prompt) == [*kept, OLD[0]]
    assert shown(later.prompt) == [*kept, OLD[1], "Sails a boat."]
    assert list(later.events[1]["chosen"].values()).count("match") == 2
    assert later.events[1]["omitted"] == 94 - len(kept) - 2 and later.warnings


def test_a_session_that_began_within_the_budget_gets_matches_once_it_is_past(open_space):
    space = open_space(auto())
    space.run("a", SEVEN).remember("First.")
    began = ask(space, "dog", session="s").prompt
    space.run("a", SEVEN).remember_many(OLD)
    assert ask(space, "dog", session="s").prompt == began
    space.run("a", SEVEN).remember_many(f"Ticket {n}." for n in range(30))
    assert shown(ask(space, "dog", session="s").prompt) == ["First.", OLD[0]]


def test_a_pinned_entry_that_is_corrected_stays_in_its_session(space):
    ask(space, "", session="s")
    space.store.edit(space.store.entries(text="blind")[0].id, "Is nearly blind.")
    assert shown(ask(space, "", session="s").prompt)[0] == "Is nearly blind."


@pytest.mark.parametrize("load", ["full", "auto"])
def test_each_run_is_told_and_the_log_once_for_an_overlay(open_space, caplog, load):
    space = open_space(notes_space("scope: user", with_options(f"load: {load}, budget: 200")))
    for user in (SEVEN, EIGHT):
        for number in range(8):
            with space.run("a", user) as run:
                assert bool(run.warnings) == (number > 2)
                run.remember(f"Ticket {number} is pending.")
    assert "leaves out 5 entries of 'notes'" in run.warnings[0]
    assert run.events[0]["warnings"] == run.warnings[:1]
    assert len(caplog.messages) == 2 and all("store compact" in m for m in caplog.messages)


def test_a_session_says_that_it_skips_a_new_memory(open_space, root):
    space = open_space(notes_space())
    began = prompt_of(space, session="s")
    agent = "---\nmemory: {read: [notes, more], write: notes}\n---\n"
    write_files(root, {"memory/more.memory.md": "More.", "agents/a.agent.md": agent})
    with space.run("a", session="s") as run:
        [warning] = run.warnings
        assert run.prompt == began and "'more' was added" in warning
