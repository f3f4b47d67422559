"""A seeded state machine: the real store against a simple model in memory."""

from datetime import timedelta
from itertools import count
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from spacekit import RefusedError, Space
from tests.stocked import exported, records
from tests.support import DAY, index_is_true, notes_space, shown

USERS = st.sampled_from(["7", "8"])
TEXTS = st.sampled_from(["Tea.", "Coffee.", "Water.", "Milk."])
KEYS = st.sampled_from([None, "a", "b"])
MOST, DAYS = 4, 10


class Fact(NamedTuple):
    id: str
    key: str | None
    text: str
    expires: float


@pytest.mark.slow
def test_the_store_behaves_as_its_model(open_space, clock):
    open_space(notes_space(f"scope: user\nmax_entries: {MOST}\nretention_days: {DAYS}"))
    instances = count()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.space = open_space(instance=f"i{next(instances)}")
            self.facts = {"7": [], "8": []}
            self.undoable = []  # The latest changes: run, user, and the facts before it.

        def teardown(self):
            copy = exported(self.space, only_instance=True)
            assert index_is_true(self.space)
            self.space.close()
            with Space.open_store(":memory:") as restored:
                restored.store.import_(copy.splitlines())
                assert records(exported(restored)) == records(copy)
                assert index_is_true(restored)

        def live(self, user):
            return [fact for fact in self.facts[user] if fact.expires > clock()]

        def put(self, user, run, old, new):
            self.undoable.append((run, user, self.facts[user]))
            self.facts[user] = [fact for fact in self.facts[user] if fact != old] + [new] * bool(
                new
            )

        @rule(user=USERS, text=TEXTS, key=KEYS, ticket=KEYS, with_prompt=st.booleans())
        def remember(self, user, text, key, ticket, with_prompt):
            live = self.live(user)
            old = next((f for f in live if f.key == key and (key or f.text == text)), None)
            with self.space.run("a", {"user": user, "ticket": ticket}, prompt=with_prompt) as run:
                if not old and len(live) >= MOST:
                    with pytest.raises(RefusedError, match="full"):
                        run.remember(text, key)
                    return
                result = run.remember(text, key)
            outcome = "added" if not old else "duplicate" if old.text == text else "replaced"
            assert (result.outcome, result.entry.id) == (
                outcome,
                old.id if old else result.entry.id,
            )
            self.put(user, run.id, old, Fact(result.entry.id, key, text, clock() + DAYS * DAY))

        @rule(user=USERS, which=st.integers(0, MOST), edit=st.booleans())
        def correct(self, user, which, edit):
            for old in self.live(user)[which : which + 1]:
                new = None
                if edit:
                    new = old._replace(
                        text=f"Edit {next(instances)}.", expires=clock() + DAYS * DAY
                    )
                    self.space.store.edit(old.id, new.text)
                else:
                    self.space.store.forget(old.id)
                self.put(user, self.space.traces.runs(limit=1)[0].id, old, new)

        @rule()
        def undo(self):
            if self.undoable:
                run, user, self.facts[user] = self.undoable.pop()
                planned = self.space.store.undo(run, dry_run=True)
                assert self.space.store.undo(run) == planned and planned.left == {}

        @rule(days=st.sampled_from([1, 4, 7]))
        def wait(self, days):
            clock.advance(days=days)

        @rule()
        def prune(self):
            expired = sum(len(self.facts[user]) - len(self.live(user)) for user in self.facts)
            assert self.space.store.prune()["entries"] == expired
            self.facts, self.undoable = {user: self.live(user) for user in self.facts}, []

        @rule()
        def prune_traces(self):
            clock.advance(seconds=1)
            planned = self.space.store.prune(older_than=timedelta(), dry_run=True)
            assert self.space.store.prune(older_than=timedelta()) == planned
            self.facts, self.undoable = {user: self.live(user) for user in self.facts}, []

        @rule(user=USERS)
        def erase(self, user):
            planned = self.space.store.erase(context={"user": user}, dry_run=True)
            assert self.space.store.erase(context={"user": user}) == planned
            assert planned["entries"] == len(self.facts[user])
            self.facts[user], self.undoable = [], []

        @invariant()
        def prompts_and_totals_agree(self):
            for user in self.facts:
                with self.space.run("a", {"user": user}) as run:
                    assert shown(run.prompt) == [fact.text for fact in self.live(user)]
                    assert run.events[1]["omitted"] == 0

    run_state_machine_as_test(Machine, settings=settings(max_examples=15, stateful_step_count=40))
