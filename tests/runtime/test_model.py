"""A seeded state machine: the real store against a simple model in memory."""

from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from spacekit import RefusedError, Space
from tests.stocked import exported, records
from tests.support import DAY, index_is_true, notes_space, shown, texts, with_options

USERS = st.sampled_from(["7", "8"])
TEXTS = st.sampled_from(["Tea.", "Coffee.", "tea", "COFFEE!", "Tea!"])
AGES = st.sampled_from([None, None, 0, 3, 30])
KEYS = st.sampled_from([None, "a", "b"])
MOST, DAYS = 5, 10


class Fact(NamedTuple):
    id: str
    key: str | None
    text: str
    expires: float
    stated: float
    pinned: bool
    days: int
    ticket: str | None


@pytest.mark.slow
def test_the_store_behaves_as_its_model(open_space, clock):
    files = notes_space(f"scope: user\nshared: true\nmax_entries: {MOST}\nretention_days: {DAYS}")
    open_space(files | {"agents/pins.agent.md": with_options("budget: 0, load: auto")})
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
            """A new fact goes after all that were stated no later."""
            self.undoable.append((run, user, self.facts[user]))
            kept = [fact for fact in self.facts[user] if fact not in old]
            self.facts[user] = sorted(kept + new, key=lambda fact: fact.stated)

        @rule(
            user=USERS,
            text=TEXTS,
            key=KEYS,
            ticket=KEYS,
            with_prompt=st.booleans(),
            pin=st.sampled_from([None, None, True, False]),
            age=AGES,
            days=st.sampled_from([DAYS, DAYS, 2]),
        )
        def remember(self, user, text, key, ticket, with_prompt, pin, age, days):
            clock.advance(seconds=1)
            live, stated = self.live(user), clock() - (age or 0) * DAY
            old = next((f for f in live if f.key == key and (key or f.text == text)), None)
            given = None if age is None else datetime.fromtimestamp(stated, UTC)
            with self.space.run("a", {"user": user, "ticket": ticket}, prompt=with_prompt) as run:
                if not old and len(live) >= MOST:
                    with pytest.raises(RefusedError, match="full"):
                        run.remember(text, key)
                    return
                result = run.remember(text, key, pin=pin, stated=given, retention_days=days)
            pinned = bool(old and old.pinned) if pin is None else pin
            same = old and (old.text, old.pinned) == (text, pinned)
            assert result.outcome == ("added" if not old else "duplicate" if same else "replaced")
            assert not old or result.entry.id == old.id
            id, expires = result.entry.id, clock() + days * DAY
            self.put(
                user, run.id, [old], [Fact(id, key, text, expires, stated, pinned, days, ticket)]
            )

        @rule(user=USERS, which=st.integers(0, 2), change=st.sampled_from(["text", "pin", None]))
        def correct(self, user, which, change):
            for old in self.live(user)[which : which + 1]:
                if not change:
                    self.space.store.forget(old.id)
                    self.put(user, self.space.traces.runs(limit=1)[0].id, [old], [])
                    return
                new = old._replace(expires=clock() + old.days * DAY)
                if change == "text":
                    new = new._replace(text=f"Edit {next(instances)}.")
                    entry = self.space.store.edit(old.id, new.text)
                else:
                    new = new._replace(pinned=not old.pinned)
                    entry = self.space.store.edit(old.id, pin=new.pinned)
                self.undoable.append((entry.run, user, self.facts[user]))
                self.facts[user] = [new if fact == old else fact for fact in self.facts[user]]

        @rule(user=USERS, backwards=st.booleans())
        def merge(self, user, backwards):
            if len(parts := self.live(user)[:: -1 if backwards else 1][:3]) < 2:
                return
            clock.advance(seconds=1)
            text = f"Merge {next(instances)}."
            with self.space.run("a", {"user": user}) as run:
                run.remember(text, replaces=[part.id for part in parts])
            key, pinned = next((f.key for f in parts if f.key), None), any(f.pinned for f in parts)
            merged = Fact(parts[0].id, key, text, clock() + DAYS * DAY, clock(), pinned, DAYS, None)
            self.put(user, run.id, parts, [merged])

        @rule(user=USERS, across_tickets=st.booleans())
        def compact(self, user, across_tickets):
            """The store picks the merges. The model says what each may be, and which must be."""
            live = {fact.id: fact for fact in self.live(user)}
            options = {"context": {"user": user}, "ignore": ["ticket"] * across_tickets}
            planned = self.space.store.compact("notes", dry_run=True, **options)
            done = self.space.store.compact("notes", **options)
            assert done.changes == planned.changes and done.failures == []

            def kind(fact):
                return fact.key or fact.text.lower().strip(".!"), across_tickets or fact.ticket

            old, new = [], []
            for change in done.changes:
                parts = [live[entry.id] for entry in change.entries]
                assert len(set(map(kind, parts))) == 1 and not any(part.key for part in parts)
                [entry] = self.space.store.entries(id=change.into)
                one_period = len({part.days for part in parts}) == 1
                expires = (max if one_period else min)(part.expires for part in parts)
                assert all(part.expires <= expires for part in parts if part.pinned)
                merged = live[change.into]._replace(
                    expires=expires,
                    stated=max(part.stated for part in parts),
                    pinned=any(part.pinned for part in parts),
                    days=(expires - entry.time.timestamp()) / DAY,
                )
                old, new = old + parts, [*new, merged]
            if done.run:
                self.put(user, done.run, old, new)
            plain = [(kind(fact), fact.days) for fact in self.live(user) if not fact.key]
            assert len(plain) == len(set(plain)) or done.warnings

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
                    assert texts(run.recall(limit=99))[1:] == shown(run.prompt)
                pinned = [fact.text for fact in self.live(user) if fact.pinned]
                assert shown(self.space.preview("pins", {"user": user})) == pinned
                stored = self.space.store.entries(context={"user": user})[::-1]
                assert [
                    (e.id, e.key, e.stated.timestamp(), e.expires.timestamp()) for e in stored
                ] == [(fact.id, fact.key, fact.stated, fact.expires) for fact in self.live(user)]

    run_state_machine_as_test(Machine, settings=settings(max_examples=20, stateful_step_count=50))
