"""`before_write`, and a memory's `refuse`."""

import pytest

from spacekit import Hold, Refuse, RefusedError, Rewrite, SpacekitError, Write
from spacekit.integrations.chat import Chat
from tests.mock_openai import Call, Failure, answer
from tests.support import (
    GITHUB_TOKEN,
    SEVEN,
    everything,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
    types,
)

AGENT = "---\nmemory: {read: notes, write: notes, tools: [remember, recall, forget, files]}\n---\n"
FILES = notes_space("", AGENT)
CARD = "4242 4242 4242 4242"
NO_CARDS = notes_space("spacekit: {refuse: [card, email]}", AGENT)


def test_it_is_told_of_each_write_by_an_agent_and_of_none_by_a_person(open_space):
    seen = []
    space = open_space(notes_space("scope: []"), before_write=seen.append).for_instance("other")
    with space.run("a", SEVEN, session="s") as run:
        id = run.remember(" Tea. ", "drink", pin=True, metadata={"n": 1}).entry.id
        space.store.edit(id, "Gin.")
        space.overlay("notes", "a").add("Rum.")
        run.forget(id)
    assert seen == [
        Write("Tea.", "drink", "notes", "a", SEVEN, {"n": 1}, "remember", (), True, "s"),
        Write("", None, "notes", "a", SEVEN, {}, "forget", (id,), None, "s"),
    ]


def test_a_hold_s_reason_is_for_the_reviewer(open_space):
    space = open_space(NO_CARDS, before_write=lambda write: Hold(f"Odd\0 {CARD} {GITHUB_TOKEN}"))
    with space.run("a") as run:
        reply = run.call("remember", {"text": "Tea."})
    [proposal] = space.review.pending()
    assert proposal.reason == "Odd\\x00 [redacted] [redacted]"
    assert proposal.id in reply and "Odd" not in reply and not reply.refused
    assert space.review.approve(proposal.id).outcome == "added"


def test_a_rewritten_text_is_all_that_is_stored(open_space):
    space = open_space(NO_CARDS, before_write=lambda w: Rewrite(w.text.replace(CARD, "a card")))
    with space.run("a") as run:
        entry = run.remember(f"Pays by {CARD}.").entry
        run.call("files", {"command": "create", "path": "/memories/a", "file_text": CARD})
        run.forget(entry.id)
    remember(space, f"Lost {CARD}.", review=True)
    assert (entry.text, run.events[2]["rewritten"]) == ("Pays by a card.", True)
    assert texts(space.review.pending()) == ["Lost a card."]
    assert shown(prompt_of(space)) == ["a card"] and CARD not in everything(space)


def raising(write):
    raise KeyError(write.text)


async def waiting(write):
    return None


@pytest.mark.parametrize(
    ("hook", "problem"),
    [
        (lambda write: Refuse("Not here."), "before_write refused it: Not here."),
        (lambda write: Rewrite(GITHUB_TOKEN), "credential"),
        (lambda write: Rewrite(CARD), "card number"),
        (lambda write: Rewrite(""), "empty"),
        (lambda write: Rewrite(None), "must be a string"),
        (lambda write: False, "returned bool"),
        (lambda write: Hold, "returned type"),
        (raising, "raised KeyError"),
        (waiting, "plain function"),
        ("no_such_module:check", "cannot be loaded"),
        ("json", "plain function"),
    ],
)
def test_anything_but_a_clear_yes_is_refused_and_traced(open_space, hook, problem):
    space = open_space(NO_CARDS, before_write=hook)
    with space.run("a") as run, pytest.raises(RefusedError, match=problem):
        run.remember("zqu")
    assert types(run.events)[2:] == ["memory.refused", "run.finished"]
    assert "zqu" not in everything(space)


def test_a_hook_that_cannot_be_loaded_fails_the_check_at_the_start(open_space):
    with pytest.raises(SpacekitError, match="No module named 'no_such_module'"):
        open_space(FILES, before_write="no_such_module:check").check()


def test_remember_many_stays_all_or_nothing(open_space):
    answers = {"Odd.": Hold("Odd."), "Bad.": Refuse("Bad.")}
    space = open_space(FILES, before_write=lambda write: answers.get(write.text))
    with space.run("a") as run:
        with pytest.raises(RefusedError, match="item 3"):
            run.remember_many(["Fine.", "Odd.", "Bad."])
        with pytest.raises(RefusedError, match="item 3"):
            run.remember_many(["Fine.", "Odd.", {"text": "X.", "replaces": "nothing"}])
        with pytest.raises(RefusedError, match="nothing else"):
            run.remember_many([{"text": "X.", "hold": "Why."}])
        assert space.store.entries() == space.review.pending() == []
        assert [one.outcome for one in run.remember_many(["Fine.", "Odd."])] == ["added", "held"]


def test_it_runs_outside_any_transaction_and_an_edit_loses_no_other_s(open_space, server):
    """The hook writes to the very overlay, which would wait for ever on a lock."""
    other, seen = open_space(FILES), []

    def hook(write):
        seen.append(write.text)
        remember(other, f"Aside {len(seen)}.")
        if len(seen) == 1:
            remember(other, "One\nTheirs", "/memories/a")

    remember(other, "One", "/memories/a")
    server.replies.append(answer(remember=[{"text": "Learned."}]))
    with open_space(before_write=hook).run("a") as run:
        edit = {"command": "insert", "path": "/memories/a", "insert_line": 0, "insert_text": "Ours"}
        run.call("files", edit)
        assert run.get("/memories/a").text == "Ours\nOne\nTheirs"
        run.remember_many(["Many."])
        run.learn("Hello.", "mock", base_url=server.url)
    assert seen == ["Ours\nOne", "Ours\nOne\nTheirs", "Many.", "Learned."]


@pytest.mark.parametrize("review", [False, True])
def test_refused_data_is_stored_nowhere_and_never_echoed(open_space, server, caplog, review):
    space, said = open_space(NO_CARDS), []
    entry = remember(space, "Order 4242424242424241 of 2031-04-05, version 4.1.10.").entry
    server.replies.append(answer(remember=[{"text": f"Pays by {CARD}."}]))
    with space.run("a", inputs={"message": f"Mine is {CARD}."}, review=review) as run:
        for attempt in (
            lambda: run.remember(f"Pays by {CARD}."),
            lambda: run.remember("Pays.", key=CARD),
            lambda: run.remember("Pays.", metadata={"card": int(CARD.replace(" ", ""))}),
            lambda: space.store.edit(entry.id, CARD),
            lambda: space.overlay("notes", "a").add(CARD),
        ):
            with pytest.raises(RefusedError, match="card number") as caught:
                attempt()
            said.append(str(caught.value))
        said.append(run.call("files", {"command": "view", "path": f"/memories/{CARD}"}))
        said.append(run.call("recall", {"query": CARD}))
        said += run.learn("Hello.", "mock", base_url=server.url).refused
    assert CARD not in "".join([*said, everything(space), caplog.text])
    assert texts(space.store.entries()) == [entry.text] and space.review.pending() == []
    assert remember(space, "Call +44 20 7946 0958.").outcome == "added"  # It is not listed.


def test_validate_holds_a_seed_to_its_memory_s_refusals(open_space):
    seed = f"## One\n\nCard {CARD}, from kim@example.org.\n"
    header = "---\nkind: examples\nspacekit: {refuse: card}\n---\n"
    space = open_space(FILES | {"memory/notes.memory.md": header + seed})
    found = [(one.code, one.severity, one.line, one.column) for one in space.validate()]
    assert found == [("personal-data", "error", 7, 6), ("personal-data", "warning", 7, 32)]
    assert CARD not in str(space.validate())


@pytest.mark.parametrize(
    "setting", ["review: yes", "review:", "reveiw: required", "refuse: [cards]", "refuse: {a: b}"]
)
def test_a_mistyped_guard_stops_the_run(open_space, setting):
    with pytest.raises(SpacekitError, match="setting"):
        open_space(notes_space(f"spacekit:\n  {setting}")).run("a")


@pytest.mark.parametrize(
    ("header", "review", "refuse"),
    [
        ("review: required\nrefuse: [card]", "required", ("card",)),
        ("Review: Required\nREFUSE: card, US_SSN", "required", ("card", "us-ssn")),
        ("review: required\nspacekit: {review: none}", "required", ()),
        ("refuse: card\nspacekit: {refuse: [iban, card]}", "none", ("iban", "card")),
        ("review: 2031-01-01\nrefuse: [politely]", "none", ()),
        ("review: {by: kim}\nrefuse:", "none", ()),
        ("review: none\nrefuse: []\nreviews: required", "none", ()),
    ],
)
def test_guards_count_at_the_top_and_other_values_are_the_author_s(
    open_space, header, review, refuse
):
    space = open_space(notes_space(header))
    memory = space.memory("notes")
    assert (memory.review, memory.refuse, space.validate()) == (review, refuse, [])
    assert remember(space, "Tea.").outcome == ("held" if review == "required" else "added")


@pytest.mark.parametrize("header", ["review: requierd", "refuse: [card, emial]"])
def test_a_slip_in_a_guard_at_the_top_is_pointed_out(open_space, header):
    [finding] = open_space(notes_space(header)).validate()
    assert (finding.code, finding.severity) == ("mistyped-setting", "warning")


def test_kinds_may_be_listed_with_commas(open_space):
    space = open_space(notes_space("spacekit:\n  refuse: card, US_SSN"))
    assert space.memory("notes").refuse == ("card", "us-ssn")


@pytest.mark.parametrize("hook", [raising, lambda write: Refuse(f"Not {write.text}")])
def test_a_hook_s_own_words_do_not_echo_refused_data(open_space, caplog, hook):
    with pytest.raises(RefusedError) as caught:
        remember(open_space(NO_CARDS, before_write=hook), f"Pays by {CARD}.")
    assert "Pays by [redacted]" in f"{caught.value} {caplog.text}"
    assert CARD not in f"{caught.value} {caplog.text}"


def test_learn_neither_sends_refused_data_nor_repeats_a_server_s(open_space, server, caplog):
    space = open_space(NO_CARDS)
    server.replies.append(Failure(400, f"Cannot process {CARD}"))
    with space.run("a") as run:
        [failure] = run.learn(f"Mine is {CARD}.", "mock", base_url=server.url).failures
    assert CARD not in f"{failure} {server.requests} {everything(space)} {caplog.text}"


def test_chat_stores_a_call_as_it_was_rewritten(open_space, server):
    space = open_space(FILES, before_write=lambda write: Rewrite("Has [health]."))
    server.replies.append(Call("remember", {"text": "Has zqu. "}))
    with Chat(space, "a", model="mock", base_url=server.url, session="s") as chat:
        chat.send("Hello.", print)
    assert "Has [health]." in str(space.sessions.messages("s")) and "zqu" not in everything(space)
