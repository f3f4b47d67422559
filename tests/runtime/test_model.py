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
from tests.support import DAY, FORGETTER, index_is_true, notes_space, shown, texts, with_options

USERS = st.sampled_from(["7", "8"])
TEXTS = st.sampled_from(["Tea.", "Coffee.", "tea", "coffee", "TEA."])
AGES = st.sampled_from([None, None, 0, 3, 30])
KEYS = st.sampled_from([None, "a", "b"])
OWN_DAYS = st.sampled_from([None, None, 2, 5])
MOST, DAYS = 5, 10


class Fact(NamedTuple):
    id: str
    key: str | None
    text: str
    expires: float
    stated: float
    pinned: bool
    days: int | None
    ticket: str | None


def wording(text):
    return text[0].lower() + text[1:].removesuffix(".")


def longest(facts):
    return None if None in (days := [fact.days for fact in facts]) else max(days)


@pytest.mark.slow
def test_the_store_behaves_as_its_model(open_space, clock):
    files = notes_space(f"scope: user\nshared: true\nmax_entries: {MOST}\nretention_days: {DAYS}")
    files["agents/a.agent.md"] = FORGETTER
    open_space(files | {"agents/pins.agent.md": with_options("budget: 0, load: auto")})
    instances = count()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.space = open_space(instance=f"i{next(instances)}")
            self.facts = {"7": [], "8": []}
            self.undoable = []  # The latest changes: run, user, and the facts before it.
            self.live_before, self.may_leave = [], lambda entry: False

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

        def named(self, user, *, key=None, ids=(), by_model):
            """Says what this step's call has named, and so may take out of the live entries."""
            self.may_leave = lambda entry: (
                entry.scope["user"] == user
                and (
                    entry.id in ids
                    or (key and entry.key == key and not (by_model and entry.pinned))
                )
            )

        def by_a_person(self):
            self.may_leave = lambda entry: True

        @rule(
            user=USERS,
            text=TEXTS,
            key=KEYS,
            ticket=KEYS,
            with_prompt=st.booleans(),
            pin=st.sampled_from([None, None, True, False]),
            age=AGES,
            days=OWN_DAYS,
        )
        def remember(self, user, text, key, ticket, with_prompt, pin, age, days):
            clock.advance(seconds=1)
            self.named(user, key=key, by_model=False)
            stated = clock() - (age or 0) * DAY
            given = None if age is None else datetime.fromtimestamp(stated, UTC)
            new = Fact("", key, text, 0, stated, pin, days, ticket)
            outcome, old, kept = self.expect(user, new)
            with self.space.run("a", {"user": user, "ticket": ticket}, prompt=with_prompt) as run:
                if outcome == "full":
                    with pytest.raises(RefusedError, match="full"):
                        run.remember(text, key, stated=given, retention_days=days)
                    return
                result = run.remember(text, key, pin=pin, stated=given, retention_days=days)
            assert result.outcome == outcome
            self.put_written(user, run, old, kept)

        @rule(user=USERS, text=TEXTS, key=KEYS, pin=st.booleans(), days=OWN_DAYS)
        def model_remembers(self, user, text, key, pin, days):
            clock.advance(seconds=1)
            self.named(user, key=key, by_model=True)
            arguments = {"text": text, "key": key, "pin": pin, "retention_days": days or 0}
            if (old := self.same(user, key, text)) and old.pinned and old.text != text:
                old = self.same(user, key := None, text)
            if old and old.pinned and days and old.expires > clock() + days * DAY:
                days = None
            new = Fact("", key, text, 0, clock(), pin or None, days, None)
            outcome, old, kept = self.expect(user, new)
            with self.space.run("a", {"user": user}) as run:
                reply = run.call("remember", arguments)
            assert reply.refused == (outcome == "full")
            if not reply.refused:
                assert all(f.text in (text, *texts(kept), *shown(reply)) for f in old)
                self.put_written(user, run, old, kept)

        def same(self, user, key, text):
            facts = self.live(user)
            return next((f for f in facts if f.key == key and (key or f.text == text)), None)

        def expect(self, user, new):
            """The outcome of a write, the facts that it changes, and what they become."""
            old, changed, kept = self.same(user, new.key, new.text), [], []
            if old and old.text == new.text:
                new = new._replace(days=new.days or old.days, stated=max(new.stated, old.stated))
            elif old and new.stated < old.stated:
                return "superseded", [], []
            new = new._replace(expires=clock() + (new.days or DAYS) * DAY)
            if old and old.text != new.text and new.days and old.expires > new.expires:
                changed = [old, *filter(None, [self.same(user, None, old.text)])]
                old, kept = None, [self.merged(changed, old)._replace(key=None)]
            if not old:
                outcome = "full" if len(self.live(user)) >= MOST else "added"
                return outcome, changed, [*kept, new._replace(pinned=bool(new.pinned))]
            new = new._replace(id=old.id, pinned=old.pinned if new.pinned is None else new.pinned)
            same = (old.text, old.pinned) == (new.text, new.pinned)
            return "duplicate" if same else "replaced", [old], [new]

        def merged(self, parts, into):
            return into._replace(
                expires=max(part.expires for part in parts),
                stated=max(part.stated for part in parts),
                pinned=any(part.pinned for part in parts),
                days=longest(parts),
            )

        def put_written(self, user, run, old, kept):
            [id] = (e["entry"] for e in run.events if e["type"] == "memory.remembered")
            assert all(fact.id in ("", id) for fact in kept[-1:])
            self.put(user, run.id, old, [fact._replace(id=fact.id or id) for fact in kept])

        @rule(user=USERS, key=st.sampled_from(["a", "b"]), by_id=st.booleans())
        def model_forgets(self, user, key, by_id):
            if not (old := self.same(user, key, "")):
                return
            self.named(user, **{"ids": [old.id]} if by_id else {"key": key}, by_model=True)
            with self.space.run("a", {"user": user}) as run:
                reply = run.call("forget", {"id": old.id} if by_id else {"key": key})
            assert reply.refused == (old.pinned and not by_id)
            if not reply.refused:
                self.put(user, run.id, [old], [])

        @rule(user=USERS, which=st.integers(0, 2), change=st.sampled_from(["text", "pin", None]))
        def correct(self, user, which, change):
            self.by_a_person()
            for old in self.live(user)[which : which + 1]:
                if not change:
                    self.space.store.forget(old.id)
                    self.put(user, self.space.traces.runs(limit=1)[0].id, [old], [])
                    return
                new = old._replace(expires=clock() + (old.days or DAYS) * DAY)
                if change == "text":
                    new = new._replace(text=f"Edit {next(instances)}.")
                    entry = self.space.store.edit(old.id, new.text)
                else:
                    new = new._replace(pinned=not old.pinned)
                    entry = self.space.store.edit(old.id, pin=new.pinned)
                self.undoable.append((entry.run, user, self.facts[user]))
                self.facts[user] = [new if fact == old else fact for fact in self.facts[user]]

        @rule(user=USERS, backwards=st.booleans(), most=st.integers(1, 3), by_model=st.booleans())
        def correct_or_merge_by_id(self, user, backwards, most, by_model):
            if not (parts := self.live(user)[:: -1 if backwards else 1][:most]):
                return
            clock.advance(seconds=1)
            text, ids = f"Merge {next(instances)}.", [part.id for part in parts]
            self.named(user, ids=ids, by_model=by_model)
            with self.space.run("a", {"user": user}) as run:
                if by_model:
                    reply = run.call("remember", {"text": text, "replaces": ",".join(ids)})
                    assert shown(reply)[: len(parts)] == texts(parts)
                else:
                    run.remember(text, replaces=ids)
            key, pinned = next((f.key for f in parts if f.key), None), any(f.pinned for f in parts)
            expires = clock() + (longest(parts) or DAYS) * DAY
            merged = Fact(ids[0], key, text, expires, clock(), pinned, longest(parts), None)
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
                return fact.key or wording(fact.text), across_tickets or fact.ticket

            old, new = [], []
            for change in done.changes:
                parts = [live[entry.id] for entry in change.entries]
                assert len(set(map(kind, parts))) == 1 and not any(part.key for part in parts)
                old, new = old + parts, [*new, self.merged(parts, live[change.into])]
            if done.run:
                self.put(user, done.run, old, new)
            plain = [kind(fact) for fact in self.live(user) if not fact.key]
            assert len(plain) == len(set(plain))

        @rule()
        def undo(self):
            self.by_a_person()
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
            assert self.space.store.prune()["entries"] <= expired  # Writes have pruned the others.
            assert self.space.store.stats().overdue == 0
            self.facts, self.undoable = {user: self.live(user) for user in self.facts}, []

        @rule()
        def prune_traces(self):
            clock.advance(seconds=1)
            planned = self.space.store.prune(older_than=timedelta(), dry_run=True)
            assert self.space.store.prune(older_than=timedelta()) == planned
            self.facts, self.undoable = {user: self.live(user) for user in self.facts}, []

        @rule(user=USERS)
        def erase(self, user):
            self.by_a_person()
            planned = self.space.store.erase(context={"user": user}, dry_run=True)
            assert self.space.store.erase(context={"user": user}) == planned
            assert len(self.live(user)) <= planned["entries"] <= len(self.facts[user])
            self.facts[user], self.undoable = [], []

        @invariant()
        def no_fact_is_lost(self):
            """This asks only the store, so it holds whatever the model above expects.

            A fact leaves by its own expiry, a person's action, or a call that names it. A copy may
            stand for it, so a compaction needs no excuse.
            """
            live = self.space.store.entries()
            for entry in self.live_before:
                if entry.expires.timestamp() > clock() and not self.may_leave(entry):
                    heirs = [one for one in live if one.scope == entry.scope]
                    assert wording(entry.text) in map(wording, texts(heirs))
            self.live_before, self.may_leave = live, lambda entry: False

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
                    (e.id, e.key, e.stated.timestamp(), e.expires.timestamp(), e.retention_days)
                    for e in stored
                ] == [(f.id, f.key, f.stated, f.expires, f.days) for f in self.live(user)]

    run_state_machine_as_test(Machine, settings=settings(max_examples=20, stateful_step_count=50))
