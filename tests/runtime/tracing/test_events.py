"""What follows from the definitions of events."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from types import NoneType
from typing import NewType, get_args

import pytest
from msgspec import Struct, UnsetType, ValidationError, convert, defstruct
from msgspec.structs import fields

from spacekit import Entry, NotFoundError, RefusedError
from spacekit.runtime.entries.changes import Fact
from spacekit.runtime.tracing import events
from spacekit.runtime.tracing.events import DEFINITIONS, EventData, Label, UserText
from spacekit.runtime.tracing.recorder import Recorder
from spacekit.runtime.tracing.redaction import without_user_text
from spacekit.runtime.tracing.timeline import describe
from tests.stocked import exported
from tests.support import REPOSITORY, WRITER, notes_space, prompt_of


def is_unmarked_text(annotation):
    if hasattr(annotation, "__metadata__") and isinstance(annotation.__metadata__[0], str):
        return False
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return any(is_unmarked_text(field.type) for field in fields(annotation))
    if parts := get_args(annotation):
        return any(map(is_unmarked_text, parts))
    return annotation not in (bool, int, float, NoneType, UnsetType)


@pytest.mark.parametrize("type", DEFINITIONS)
def test_each_event_marks_its_text_and_is_in_the_manual(type):
    assert not is_unmarked_text(DEFINITIONS[type])
    manual = (REPOSITORY / "docs/reference/events.md").read_text(encoding="utf-8")
    [row] = re.findall(rf"^\| [^|]*`{re.escape(type)}`.*", manual, re.MULTILINE)
    own = set(DEFINITIONS[type].__struct_fields__) - set(EventData.__struct_fields__)
    assert [name for name in own if f"`{name}`" not in row] == []


@pytest.mark.parametrize("type", DEFINITIONS)
def test_each_field_still_fits_its_type_once_it_is_blanked(type):
    def fits_when_blank(field):
        for value in ("text", ["text"], {"key": "text"}):
            with suppress(ValidationError):
                convert(value, field.type)
                convert(without_user_text(type, {field.name: value})[field.name], field.type)
                return True
        return without_user_text(type, {field.name: "text"}) == {field.name: "text"}

    assert [field.name for field in fields(DEFINITIONS[type]) if not fits_when_blank(field)] == []


@pytest.mark.parametrize("kind", [list[Fact], Entry, NewType("Name", str), Mapping, set, bytes])
def test_a_field_of_any_other_type_counts_as_users_text(monkeypatch, kind):
    monkeypatch.setitem(DEFINITIONS, "a.b", defstruct("New", [("field", kind)], bases=(EventData,)))
    assert without_user_text("a.b", {"field": ["private"]}) == {"field": []}


def test_text_may_be_of_a_subclass_of_str(open_space):
    class Text(str):
        def strip(self):
            return Text(super().strip())

    space = open_space(notes_space())
    with space.run("a") as run:
        entry = run.remember(Text("Tea."), Text("drink")).entry
        assert run.recall(Text("tea"), mode=Text("keyword"), memory=Text("notes"))
    edited = space.store.edit(Text(entry.id), Text("Green tea."))
    assert space.store.undo(Text(edited.run)).restored == [entry.id]
    assert space.traces.events(run.id) == run.events
    assert space.store.erase(agent=Text("a"))["entries"] == 1


class Quote(Struct):
    words: str


@pytest.fixture
def new_event(monkeypatch):
    monkeypatch.setattr(events, "DEFINITIONS", dict(DEFINITIONS))

    class Noted(EventData):
        type = "memory.noted"
        memory: Label
        number: int
        marked: UserText | None
        unmarked: str | None
        nested: list[Quote]

    return Noted


def test_a_new_event_is_erased_described_and_imported_with_no_more_code(
    open_space, instance, new_event
):
    space = open_space(notes_space("scope: user"))
    recorder = Recorder(instance, agent="a", context={"user": "ann"})
    with recorder.transaction() as tx:
        recorder.add(new_event("notes", 3, "zqu1", "zqu2", [Quote("zqu3")]))
        recorder.finish(tx, "ok")
    assert describe(recorder.events[0]) == ["memory notes, nested 0, number 3"]
    copy = exported(space)
    with pytest.raises(RefusedError, match=r"`data\.number` is not valid"):
        space.store.import_(io.StringIO(copy.replace('"number":3', '"number":"3"')))
    space.store.erase(context={"user": "ann"})
    assert "zqu" in copy and "zqu" not in exported(space)  # No random id has a "u".
    kept = {"memory": "notes", "number": 3, "marked": None, "nested": [], "erased": True}
    assert space.traces.events(recorder.run.id)[0].items() >= kept.items()


@pytest.mark.parametrize("type", ["run.finished", "other.release"])
def test_a_field_that_no_definition_has_is_erased(open_space, type):
    space = open_space(notes_space("scope: user"))
    prompt_of(space, context={"user": "ann"})
    copy = exported(space).replace('{"status":"ok"}', '{"status":"ok","more":"private"}')
    space.store.erase(everything=True)
    space.store.import_(copy.replace("run.finished", type).splitlines(), ignore_erasures=True)
    assert "private" in exported(space)
    space.store.erase(context={"user": "ann"})
    assert "private" not in exported(space)


def test_erasure_takes_the_names_of_inputs_and_the_notebook(open_space):
    agent = WRITER.replace("memory:", "inputs: [question]\nmemory:")
    space, ann = open_space(notes_space("scope: user", agent)), {"user": "ann"}
    prompt_of(space, context=ann, inputs={"anns_diagnosis": "x"})
    with pytest.raises(NotFoundError, match="no notebook"):
        space.run("a", ann, notebook="anns notebook")
    space.store.erase(context=ann)
    assert "anns" not in exported(space)
