"""Reading, remembering and tracing, on every store."""

import pytest

from spacekit import DefinitionError, RefusedError, SpacekitError
from tests.support import (
    WRITER,
    commit_all,
    git,
    notes_space,
    prompt_of,
    remember,
    shown,
    snapshot,
    types,
    write_files,
)

READER = "---\nmemory: {read: notes}\n---\n"


def with_options(options):
    return f"---\nmemory:\n  read: [{{name: notes, {options}}}]\n  write: notes\n---\n"


def test_the_next_run_sees_a_fact_and_no_file_changes(open_space, root):
    space = open_space(notes_space())
    before = snapshot(root)
    with space.run("a") as run:
        prompt = run.prompt
        result = run.remember("  Prefers email.\n", key="contact")
        assert run.prompt == prompt
    entry = result.entry
    assert (result.outcome, entry.text, entry.key) == ("added", "Prefers email.", "contact")
    line = f'<entry id="{entry.id}" date="2030-03-17" key="contact">Prefers email.</entry>'
    assert line in prompt_of(open_space())
    assert snapshot(root) == before


def test_events_are_the_same_live_and_stored(open_space):
    space, heard = open_space(notes_space("scope: user")), []
    with space.run("a", context={"user": 7}, on_event=heard.append) as run:
        entry = run.remember("Fact.").entry
        run.call("remember", {"text": " "})
    assert heard == run.events == space.traces.events(run.id) == space.traces.events()
    started, read, remembered, refused, finished = heard
    assert [event["seq"] for event in heard] == [1, 2, 3, 4, 5]
    assert {(e["v"], e["run"], e["instance"], e["agent"]) for e in heard} == {
        (1, run.id, "default", "a")
    }
    assert started["context"] == {"user": "7"}
    assert (read["memory"], read["shown"], read["omitted"], read["characters"]) == (
        "notes",
        0,
        0,
        6,
    )
    assert read["digest"] == space.memory("notes").digest
    assert (remembered["entry"], remembered["text"]) == (entry.id, "Fact.")
    assert (refused["type"], refused["reason"]) == ("memory.refused", "The text is empty.")
    assert (finished["type"], finished["status"]) == ("run.finished", "ok")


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


def test_the_budget_keeps_the_newest_and_counts_the_rest(open_space):
    space = open_space(notes_space(agent=with_options("budget: 220")))
    with space.run("a") as run:
        assert run.remember("Opens at 8").warnings == ()
        run.remember_many(f"Filler {n}" for n in range(5))
        assert "budget of 220" in run.call("remember", {"text": "Now opens at 9"})
    with space.run("a") as run:
        assert shown(run.prompt) == ["Filler 3", "Filler 4", "Now opens at 9"]
        assert "4 older entries left out" in run.prompt
        assert (run.events[1]["shown"], run.events[1]["omitted"]) == (3, 4)


def test_many_entries_come_back_in_order(open_space):
    space = open_space(notes_space(agent=with_options("budget: 1000000")))
    texts = [f"Fact {n}" for n in range(450)]
    with space.run("a") as run:
        run.remember_many(texts)
    assert shown(prompt_of(space)) == texts


def test_instances_agents_and_scopes_stay_apart(open_space):
    space = open_space(notes_space("scope: user") | {"agents/b.agent.md": WRITER})
    entry = remember(space, "Mine.", context={"user": 88}).entry
    assert shown(prompt_of(space, context={"user": "88", "other": "x"})) == ["Mine."]
    others = [(space, "b", "88"), (open_space(instance="Default"), "a", "88")]
    others += [(space, "a", user) for user in ("088", "88 ", "8", "8%", "88/..", "８８")]
    for other, agent, user in others:
        with other.run(agent, context={"user": user}) as run:
            assert shown(run.prompt) == []
            assert "no entry with that id" in run.call(
                "remember", {"text": "X", "replaces": entry.id}
            )


def test_shared_entries_are_seen_by_all_and_changed_by_their_writer(open_space):
    space = open_space(notes_space("shared: true") | {"agents/b.agent.md": WRITER})
    first = remember(space, "Tea.", "drink").entry
    with space.run("b") as run:
        assert 'by="a">Tea.' in run.prompt
        assert run.remember("Tea.", key="drink").outcome == "added"
        with pytest.raises(RefusedError, match="written by 'a'"):
            run.remember("Coffee.", replaces=first.id)


@pytest.mark.parametrize(
    ("before", "after"),
    [("scope: user", "scope: []"), ("scope: user", "scope: team"), ("", "shared: true")],
)
def test_changed_settings_never_widen_the_audience(open_space, before, after):
    context = {"user": "7", "team": "7"}
    remember(open_space(notes_space(before)), "Private.", context=context)
    assert shown(prompt_of(open_space(notes_space(after)), context=context)) == []
    assert shown(prompt_of(open_space(notes_space(before)), context=context)) == ["Private."]


def test_renames_keep_entries_and_can_be_rolled_back(open_space, root):
    space = open_space(notes_space())
    old = remember(space, "Tea.", "drink").entry
    renamed = {
        "memory/facts.memory.md": "---\nrenamed_from: notes\n---\n",
        "agents/b.agent.md": "---\nrenamed_from: a\nmemory: {read: facts, write: facts}\n---\n",
    }
    write_files(root, renamed)
    with pytest.raises(DefinitionError, match="still exists"):
        space.run("b")
    for name in notes_space():
        (root / name).unlink()
    assert remember(space, "Coffee.", "drink", agent="b").entry.id == old.id
    remember(space, "New.", agent="b")
    assert shown(prompt_of(space, "b")) == ["Coffee.", "New."]
    assert shown(prompt_of(open_space(notes_space()))) == ["Coffee."]


@pytest.mark.parametrize("context", [None, {"user": None}, {"user": ""}, {"User": "7"}])
def test_a_missing_scope_key_stops_the_run_before_it_reads(open_space, context):
    space = open_space(notes_space("scope: user"))
    with pytest.raises(SpacekitError, match="--context user=VALUE"):
        space.run("a", context=context)
    events = space.traces.events()
    assert (types(events), events[-1]["status"]) == (["run.started", "run.finished"], "failed")


@pytest.mark.parametrize(("settings", "warned"), [("", True), ("scope: []", False)])
def test_writing_with_a_context_to_an_unscoped_memory_warns(open_space, caplog, settings, warned):
    with open_space(notes_space(settings)).run("a", context={"user": "7"}) as run:
        run.remember("Fact.")
    for place in (run.warnings, run.events, caplog.text):
        assert ("all callers share" in str(place)) == warned


@pytest.mark.parametrize("files", [{}, {"memory/notes.memory.md": b"\xff"}])
def test_an_unreadable_memory_stops_the_run_unless_optional(open_space, caplog, files):
    space = open_space(files | {"agents/a.agent.md": READER})
    with pytest.raises(DefinitionError):
        space.run("a")
    assert types(space.traces.events()) == ["run.started", "memory.read_failed", "run.finished"]
    with open_space({"agents/a.agent.md": with_options("optional: true")}).run("a") as run:
        assert "could not be read" in run.prompt
        assert types(run.events) == ["run.started", "memory.read_failed"]
        assert "'notes' was not read" in run.warnings[0]
        assert run.warnings[0] in caplog.text
        assert run.call("remember", {"text": "Fact."}).refused


def test_a_broken_memory_of_another_agent_does_no_harm(open_space):
    assert "Seed." in prompt_of(open_space(notes_space() | {"memory/x.memory.md": "---\n"}))


def test_reading_and_writing_are_granted_separately(open_space):
    space = open_space(notes_space(agent="---\nmemory: {write: notes}\n---\n"))
    remember(space, "Fact.")
    assert "Fact." not in prompt_of(space) and "Seed." not in prompt_of(space)
    with open_space({"agents/b.agent.md": READER}).run("b") as run:
        assert "remember" not in [tool.name for tool in run.tools]
        assert "remember`" not in run.prompt
        assert run.call("remember", {"text": "Fact."}).refused
        with pytest.raises(RefusedError, match="no write set"):
            run.remember("Fact.")


def test_each_run_sees_the_files_as_they_are_then(open_space, root):
    space = open_space(notes_space())
    assert prompt_of(space) == prompt_of(space)
    write_files(root, {"memory/notes.memory.md": "---\n\n---\nDees.\n"})
    assert "Dees." in prompt_of(space)


def test_what_rarely_changes_comes_first(open_space):
    agent = "---\nmemory: {read: [notes, style], write: notes}\n---\nHelp.\n"
    prompt = prompt_of(open_space(notes_space(agent=agent) | {"memory/style.memory.md": "Brief."}))
    places = [prompt.index(part) for part in ("Help.", "# Memory", "Brief.", "Seed.")]
    assert places == sorted(places)


@pytest.mark.parametrize(
    "arguments",
    [None, {}, [], "{", {"text": None}, {"text": ["a"]}, {"text": "a", "memory": "b"}, {1: 2}],
)
def test_bad_calls_get_advice(open_space, arguments):
    with open_space(notes_space()).run("a") as run:
        reply = run.call("remember", arguments)
    assert reply.refused and "remember(text, key?, replaces?)" in reply
    assert "memory.refused" in types(run.events)


def test_empty_optional_arguments_are_absent(open_space):
    with open_space(notes_space()).run("a") as run:
        assert "Remembered" in run.call("remember", {"text": "A.", "key": "", "replaces": None})
        assert "duplicate" in run.call("remember", '{"text": "A."}')


def test_how_a_run_ends(open_space):
    space = open_space(notes_space())
    with pytest.raises(KeyError), space.run("a", on_event=lambda event: 1 / 0) as run:
        run.remember("Kept.")
        raise KeyError("private")
    assert (run.events[-1]["status"], run.events[-1]["reason"]) == ("failed", "KeyError")
    assert shown(prompt_of(space)) == ["Kept."]
    with pytest.raises(SpacekitError, match="has finished"):
        run.remember("Late.")
    space.close()
    with pytest.raises(SpacekitError, match="closed"):
        space.run("a")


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


def test_mistyped_settings_warn_the_run(open_space):
    agent = "---\ninput: q\nmemory: {read: notes}\n---\n"
    with open_space(notes_space("scop: user", agent)).run("a") as run:
        assert [warning.split(". ")[-1] for warning in run.warnings] == [
            "Did you mean 'inputs'?",
            "Did you mean 'scope'?",
        ]


def test_a_misnamed_file_is_pointed_out(open_space):
    space = open_space({"agents/a.agent.md": READER, "memory/notes.memory.md.txt": ""})
    with pytest.raises(DefinitionError, match=r"notes\.memory\.md\.txt is not loaded"):
        space.run("a")


@pytest.mark.parametrize("change", ["added", "forgotten", "expired", "erased"])
def test_a_write_allows_for_what_changed_since_the_run_read(open_space, clock, change):
    space = open_space(notes_space("max_entries: 3\nretention_days: 1"))
    first = remember(space, "First.").entry
    with space.run("a") as run:
        {
            "added": lambda: remember(space, "Other."),
            "forgotten": lambda: space.store.forget(first.id),
            "expired": lambda: clock.advance(days=1),
            "erased": lambda: space.store.erase(memory="notes"),
        }[change]()
        refused = [run.call("remember", {"text": f"Fact {n}."}).refused for n in range(4)]
    assert refused.count(False) == (1 if change == "added" else 3)
    with space.run("a") as run:
        assert (run.events[1]["shown"], run.events[1]["omitted"]) == (3, 0)
