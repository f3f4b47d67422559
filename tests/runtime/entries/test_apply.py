"""Several changes at once, against the versions that they were planned for."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest

from spacekit import RefusedError
from spacekit.core.errors import ConflictError
from spacekit.runtime.entries.changes import Fact, Removal
from spacekit.runtime.entries.write_set import WriteSet
from spacekit.runtime.request import Caller, request_for
from spacekit.runtime.runs.start import RunStart
from spacekit.runtime.tracing.recorder import Recorder
from tests.support import notes_space, prompt_of, remember, shown, types


@pytest.fixture
def space(open_space):
    space = open_space(notes_space("scope: user\nretention_days: 9"))
    for key in "ab":
        remember(space, f"Old {key}.", key, context={"user": 1})
    return space


@pytest.fixture
def start(instance):
    """Start a run of user 1 from its parts, to have its write set at hand."""

    @contextmanager
    def start():
        request = request_for(instance.catalog, Caller("a", {"user": 1}))
        recorder = Recorder(instance, agent="a", context=request.scope_context)
        bindings = RunStart(instance, request, recorder, with_prompt=False).bindings
        write_set = WriteSet(instance, request, bindings, recorder, warn=list)
        yield SimpleNamespace(id=recorder.run.id, write_set=write_set)
        with recorder.transaction() as tx:
            recorder.finish(tx, "ok")

    return start


def plan(run):
    """Changes of every kind, and the versions that they expect."""
    a, b = run.write_set.keyed_from("")
    changes = [Fact("New a.", replaces=(a.id,)), Removal(b.id), Fact(f"By {run.id}.")]
    return changes, {a.id: a.version, b.id: b.version}


def texts(space):
    return shown(prompt_of(space, context={"user": 1}))


def test_adds_replacements_and_removals_commit_and_are_undone_together(space, start):
    with start() as run:
        applied = run.write_set.apply(*plan(run))
    assert [one.outcome for one in applied.remembered] == ["replaced", "added"]
    assert [entry.text for entry in applied.removed] == ["Old b."]
    assert types(space.traces.events(run.id))[1:-1] == [
        "memory.remembered",
        "memory.forgotten",
        "memory.remembered",
    ]
    assert texts(space) == ["New a.", f"By {run.id}."]
    space.store.undo(run.id)
    assert texts(space) == ["Old a.", "Old b."]


def test_a_refused_change_takes_the_others_with_it(space, start):
    with start() as run:
        changes, expected = plan(run)
        with pytest.raises(RefusedError, match="None of your entries"):
            run.write_set.apply([*changes, Removal(key="c")], expected)
    assert texts(space) == ["Old a.", "Old b."]
    assert types(space.traces.events(run.id)) == ["run.started", "run.finished"]


@pytest.mark.parametrize("meanwhile", ["replaced", "edited", "forgotten", "expired", "elsewhere"])
def test_nothing_changes_if_an_entry_is_not_as_expected(space, start, clock, meanwhile):
    with start() as run:
        changes, expected = plan(run)
        id = list(expected)[1]
        match meanwhile:
            case "replaced":
                remember(space, "Other b.", "b", context={"user": 1})
            case "edited":
                space.store.edit(id, "Other b.")
            case "forgotten":
                space.store.forget(id)
            case "expired":
                clock.advance(days=10)
            case "elsewhere":
                expected[remember(space, "Not yours.", context={"user": 2}).entry.id] = 1
        before = texts(space)
        with pytest.raises(ConflictError, match="changed or removed since it was read"):
            run.write_set.apply(changes, expected)
    assert texts(space) == before


def test_of_several_plans_for_one_state_one_is_applied(space, start):
    def apply(run, planned):
        with suppress(ConflictError):
            run.write_set.apply(*planned)
            return run.id

    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        runs = [stack.enter_context(start()) for _ in range(6)]
        [winner] = filter(None, pool.map(apply, runs, list(map(plan, runs))))
    assert texts(space) == ["New a.", f"By {winner}."]
