"""Seeded mixes of writes, erasures, exports, imports, copies and moving in, over two stores.

Each text is said once, so the test knows of each whether an erasure has covered it.
"""

import io
import json
import random
import re
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

import pytest

from spacekit import Space
from tests.stocked import exported
from tests.support import index_is_true, notes_space, texts

pytestmark = pytest.mark.slow

USERS, INSTANCES = ("ann", "bob", "cy"), ("default", "staging")


class Said(NamedTuple):
    user: str
    time: float


class Place(NamedTuple):
    instance: str
    text: str


class Backup(NamedTuple):
    lines: list[str]
    held: set[Place]
    erased: set[Place]


class Store:
    """A real store, beside what it should hold."""

    def __init__(self, space):
        self.space, self.held, self.erased = space, set(), set()

    def gain(self, places):
        self.held = (self.held | places) - self.erased

    def lose(self, places):
        self.erased |= places
        self.held -= places

    def check(self):
        for instance in INSTANCES:
            space = self.space.for_instance(instance)
            held = {place.text for place in self.held if place.instance == instance}
            assert sorted(texts(space.store.entries(limit=1000))) == sorted(held)
            readable = set(re.findall(r"zqu\d+", exported(space, only_instance=True)))
            assert readable == held


class World:
    def __init__(self, stores, clock, seed):
        self.stores, self.clock, self.chance = stores, clock, random.Random(seed)
        self.said, self.numbers, self.backups, self.source = {}, count(), [], []

    def step(self):
        self.clock.advance(seconds=1)
        actions = [self.write] * 4 + [self.export, self.import_, self.import_, self.copy]
        actions += [self.erase_user, self.erase_entry, self.replace, self.add_to_source]
        action = self.chance.choice([*actions, self.move_in])
        store, instance = self.chance.choice(self.stores), self.chance.choice(INSTANCES)
        action(store, store.space.for_instance(instance), instance)
        store.check()

    def say(self):
        text, user = f"zqu{next(self.numbers)}", self.chance.choice(USERS)
        self.said[text] = Said(user, self.clock())
        return text, {"user": user}

    def write(self, store, space, instance):
        text, context = self.say()
        with space.run("a", context, {"question": text}) as run:
            run.recall(text)
            run.remember(text, self.chance.choice([None, text]))
        store.gain({Place(instance, text)})

    def reach(self, instance):
        everywhere = self.chance.random() < 0.5
        return everywhere, INSTANCES if everywhere else [instance]

    def erase_user(self, store, space, instance):
        user, (everywhere, reached) = self.chance.choice(USERS), self.reach(instance)
        space.store.erase(context={"user": user}, all_instances=everywhere)
        theirs = [text for text, said in self.said.items() if said.user == user]
        store.lose({Place(one, text) for one in reached for text in theirs})

    def erase_entry(self, store, space, instance):
        if entries := sorted(space.store.entries(limit=1000), key=lambda entry: entry.text):
            entry, (everywhere, reached) = self.chance.choice(entries), self.reach(instance)
            space.store.erase(entry=entry.id, all_instances=everywhere)
            store.lose({Place(one, entry.text) for one in reached})

    def export(self, store, space, instance):
        only_erasures = self.chance.random() < 0.2
        lines = exported(space, erasures=only_erasures).splitlines()
        self.backups.append(
            Backup(lines, set() if only_erasures else {*store.held}, {*store.erased})
        )

    def import_(self, store, space, instance, replace=False):
        if not self.backups:
            return
        backup = self.chance.choice(self.backups)
        has_data = [r for r in map(json.loads, backup.lines) if r["record"] != "erasure"]
        replaced = {record.get("instance") for record in has_data} - {None} if replace else set()
        space.store.import_(backup.lines, replace=bool(replaced))
        store.held = {place for place in store.held if place.instance not in replaced}
        store.lose(backup.erased)
        store.gain(backup.held)

    def replace(self, store, space, instance):
        self.import_(store, space, instance, replace=True)

    def copy(self, store, space, instance):
        [source] = set(INSTANCES) - {instance}
        if copied := {Place(instance, one.text) for one in store.held if one.instance == source}:
            space.store.copy_from(source)
            store.gain(copied)

    def add_to_source(self, store, space, instance):
        text, context = self.say()
        stated = datetime.fromtimestamp(self.clock(), UTC).isoformat()
        self.source.append({"text": text, "context": context, "stated": stated})

    def move_in(self, store, space, instance):
        if self.source:
            space.store.remember_from("a", io.StringIO("\n".join(map(json.dumps, self.source))))
            store.gain({Place(instance, record["text"]) for record in self.source})


@pytest.mark.parametrize("seed", range(6))
def test_no_erased_text_returns_and_no_other_is_lost(open_space, root, clock, seed):
    first = open_space(notes_space("scope: user"))
    with Space.open(root, ":memory:", clock=clock) as second:
        world = World([Store(first), Store(second)], clock, seed)
        for store in world.stores:
            world.write(store, store.space, "default")
        for _ in range(100):
            world.step()
        assert all(store.erased and index_is_true(store.space) for store in world.stores)
