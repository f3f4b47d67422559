"""How a run starts and ends, and what it is granted, on every store."""

import pytest

from spacekit import DefinitionError, RefusedError, SpacekitError
from tests.support import (
    READER,
    notes_space,
    prompt_of,
    remember,
    shown,
    types,
    with_options,
    write_files,
)


@pytest.mark.parametrize("context", [None, {"user": None}, {"user": ""}, {"User": "7"}])
def test_a_missing_scope_key_stops_the_run_before_it_reads(open_space, context):
    space = open_space(notes_space("scope: user"))
    with pytest.raises(SpacekitError, match="--context user=VALUE"):
        space.run("a", context=context)
    events = space.traces.events()
    assert (types(events), events[-1]["status"]) == (["run.started", "run.finished"], "failed")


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
