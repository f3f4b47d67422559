"""Processes that are killed lose nothing that they acknowledged."""

import itertools
import multiprocessing
import os
import random
import signal
import time

from spacekit import Space
from spacekit.store import schema
from tests.support import notes_space, prompt_of, remember, shown

WRITERS = 8
KILLS = 64

# Children of a server that has done the imports start at once, so kills land in real work.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([__name__, "spacekit.space", "spacekit.store.postgres"])


def write_for_ever(root, store, name, user, receipts):
    with Space.open(root, store) as space, open(receipts, "ab", buffering=0) as file:
        for number in itertools.count():
            with space.run("a", {"user": user}, prompt=False) as run:
                run.remember(f"{name}-{number}")
                file.write(f"{name}-{number}\n".encode())
                run.remember_many([f"{name}-{number}-{half}" for half in "ab"])
                file.write(f"{name}-{number}-a\n{name}-{number}-b\n".encode())


def test_killed_writers_keep_every_acknowledged_entry_once(open_space, root, store, tmp_path):
    space = open_space(notes_space("scope: user"))
    receipts, chance, names = tmp_path / "receipts", random.Random(4), itertools.count()
    receipts.touch()

    def start():
        name = next(names)
        arguments = (root, store, name, str(name % 3), receipts)
        writer = processes.Process(target=write_for_ever, args=arguments, daemon=True)
        writer.start()
        return writer

    writers = [start() for _ in range(WRITERS)]
    try:
        for kill in range(KILLS):
            size, deadline = receipts.stat().st_size, time.monotonic() + 30
            # The first kills meet the migration. Each later one waits for the others to recover.
            while kill >= WRITERS and receipts.stat().st_size == size:
                assert time.monotonic() < deadline
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.06))
            victim = writers.pop(chance.randrange(WRITERS))
            victim.kill()
            victim.join()
            assert victim.exitcode == -signal.SIGKILL
            writers.append(start())
    finally:
        for writer in writers:
            writer.kill()
            writer.join()

    entries = space.store.entries(limit=100_000)
    texts = {entry.text for entry in entries}
    acknowledged = set(receipts.read_text().split("\n")[:-1])
    assert len(acknowledged) >= KILLS - WRITERS
    assert acknowledged <= texts
    assert len(texts) == len(entries)
    first, second = ({text[:-1] for text in texts if text.endswith(half)} for half in "ab")
    assert first == second
    events = [
        (event["entry"], event["text"])
        for run in space.traces.runs(limit=100_000)
        for event in space.traces.events(run.id)
        if event["type"] == "memory.remembered"
    ]
    assert sorted(events) == sorted((entry.id, entry.text) for entry in entries)
    with space._instance.database.read() as tx:
        assert tx.run("SELECT sum(live) FROM overlays") == [(len(entries),)]


def die_in_a_migration(root, store):
    migrate = schema.migrate

    def migrate_and_die(*arguments):
        migrate(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    schema.MIGRATIONS.append("CREATE TABLE later (a INTEGER); DELETE FROM entries")
    schema.migrate = migrate_and_die
    Space.open(root, store).check()


def test_a_killed_migration_leaves_the_store_as_it_was(open_space, root, store, monkeypatch):
    def interrupt():
        child = processes.Process(target=die_in_a_migration, args=(root, store))
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL

    space = open_space(notes_space())
    interrupt()  # While the store is being made.
    remember(space, "Fact.")
    interrupt()
    assert shown(prompt_of(open_space())) == ["Fact."]
    upgrade = [*schema.MIGRATIONS, "CREATE TABLE later (a INTEGER)"]
    monkeypatch.setattr(schema, "MIGRATIONS", upgrade)
    assert shown(prompt_of(open_space())) == ["Fact."]
