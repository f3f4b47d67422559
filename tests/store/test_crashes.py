"""Processes that are killed lose nothing that they acknowledged."""

import itertools
import multiprocessing
import os
import random
import signal
import time
from contextlib import closing, suppress

import pytest

from spacekit import RefusedError, Space
from spacekit.store import schema
from spacekit.store.drivers.location import database_at
from tests.support import notes_space, prompt_of, remember, shown

pytestmark = pytest.mark.slow

WRITERS = 8
KILLS = 64

# Children of a server that has done the imports start at once, so kills land in real work.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [__name__, "spacekit.space", "spacekit.store.drivers.postgres", "spacekit.admin.review"]
)


def write_for_ever(root, store, name, user, receipts):
    with Space.open(root, store) as space, open(receipts, "ab", buffering=0) as file:
        for number in itertools.count():
            with space.run("a", {"user": user}, prompt=False) as run:
                run.remember(f"{name}-{number}")
                file.write(f"{name}-{number}\n".encode())
                run.remember_many([f"{name}-{number}-{half}" for half in "ab"])
                file.write(f"{name}-{number}-a\n{name}-{number}-b\n".encode())


def kill_again_and_again(work, root, store, receipts):
    """Returns the lines that the workers wrote to `receipts`."""
    chance, names = random.Random(4), itertools.count()
    receipts.touch()

    def start():
        name = next(names)
        arguments = (root, store, name, str(name % 3), receipts)
        writer = processes.Process(target=work, args=arguments, daemon=True)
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
    return receipts.read_text().split("\n")[:-1]


def test_killed_writers_keep_every_acknowledged_entry_once(open_space, root, store, tmp_path):
    space = open_space(notes_space("scope: user"))
    acknowledged = set(kill_again_and_again(write_for_ever, root, store, tmp_path / "receipts"))
    entries = space.store.entries(limit=100_000)
    texts = {entry.text for entry in entries}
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
    with closing(database_at(store, None)) as database, database.read() as tx:
        assert tx.run("SELECT sum(live) FROM overlays") == [(len(entries),)]


def propose_and_approve_for_ever(root, store, name, user, receipts):
    """All workers approve the oldest proposals, so they race for each."""
    with Space.open(root, store) as space, open(receipts, "ab", buffering=0) as file:
        for number in itertools.count():
            with suppress(RefusedError), space.run("a", {"user": user}, prompt=False) as run:
                file.write(f"held {run.remember(f'{name}-{number}').entry.id}\n".encode())
            for proposal in space.review.pending(limit=2):
                with suppress(RefusedError):
                    file.write(f"approved {space.review.approve(proposal.id).proposal}\n".encode())


def test_killed_processes_lose_no_proposal_and_approve_none_twice(
    open_space, root, store, tmp_path
):
    space = open_space(notes_space("scope: user\nspacekit: {review: required}"))
    lines = kill_again_and_again(propose_and_approve_for_ever, root, store, tmp_path / "receipts")
    held, approved = ([line.split()[1] for line in lines if line[0] == kind] for kind in "ha")
    entries = [entry.id for entry in space.store.entries(limit=100_000)]
    waiting = [proposal.id for proposal in space.review.pending()]
    assert approved and len(set(approved)) == len(approved) and set(approved) <= set(entries)
    assert set(held) <= {*entries, *waiting} and not set(entries) & set(waiting)
    events = [e for run in space.traces.runs(limit=100_000) for e in space.traces.events(run.id)]
    for type, ids in ("review.approved", entries), ("memory.held", entries + waiting):
        assert sorted(e["proposal"] for e in events if e["type"] == type) == sorted(ids)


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
