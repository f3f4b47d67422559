"""The index that outlives a process. Its sizes are made small, so that a few entries fill it."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

from spacekit import RefusedError, Space, StoreError
from spacekit.runtime.recall import indexing
from spacekit.search import cache
from spacekit.search.index import Index
from spacekit.store import search_index
from spacekit.store.drivers.location import database_at
from tests.runtime.recall.test_semantic import SEMANTIC, Letters, vectors_in
from tests.support import (
    DAY,
    EIGHT,
    SEVEN,
    cli,
    cli_json,
    notes_space,
    remember,
    texts,
    with_options,
)

WORDS = "tea teapot coffee invoice invoicing refund Jäger router postgres postgresql 茶".split()  # noqa: SIM905
NOTES = [f"Memo {n} on {WORDS[n % 11]} and {WORDS[n % 7]}." for n in range(70)]


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    """Five entries in memory, and about twenty in a segment."""
    monkeypatch.setattr(indexing, "MOST_IN_MEMORY", 1200)
    monkeypatch.setattr(indexing, "SEGMENT_SIZE", 4500)


@pytest.fixture
def indexed(monkeypatch):
    """The texts that any index has been given."""
    given, add = [], Index.add
    monkeypatch.setattr(Index, "add", lambda index, text: given.append(text) or add(index, text))
    return given


def filled(open_space, files=None, context=None, **options):
    space = open_space(files or notes_space("scope: []"), **options)
    with space.run("a", context, prompt=False) as run:
        run.remember_many(NOTES)
    return space


def search(space, query="tea", context=None, **options):
    with space.run("a", context, prompt=False) as run:
        return run.recall(query, 100, **options)


def stored(store):
    """All that the store holds of indexes."""
    with closing(database_at(store, None)) as database, database.read() as tx:
        pages = b"".join(bytes(data) for (data,) in tx.run("SELECT data FROM segment_pages"))
        return pages, [ids.split() for (ids,) in tx.run("SELECT entries FROM segments")]


def in_memory(open_space, monkeypatch, *arguments, **options):
    """What a new process finds when it indexes everything itself."""
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "MOST_IN_MEMORY", 10**9)
        patch.setattr(search_index, "of_overlay", lambda tx, overlay: [])
        with open_space() as space:
            return search(space, *arguments, **options)


def test_writes_index_nothing_and_a_second_process_only_what_is_new(open_space, store, indexed):
    space = filled(open_space)
    assert not indexed and stored(store) == (b"", [])
    first = search(space)
    indexed.clear()
    assert search(open_space()) == first
    space.store.forget(first[0].id)
    remember(space, "More tea.")
    assert len(search(open_space())) == len(first)
    assert [text for text in indexed if "Seed" not in text and "notes" not in text] == ["More tea."]


def test_a_small_overlay_stores_no_words(open_space, store):
    remember(space := open_space(notes_space()), "Tea.")
    assert texts(search(space)) == ["Tea."] and space.store.index()["overlays"] == 0
    assert stored(store) == (b"", [])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_any_history_is_searched_as_by_a_new_index(open_space, clock, monkeypatch, seed):
    chance, files = random.Random(seed), notes_space("retention_days: 40")
    writer, warm, seldom = filled(open_space, files), open_space(), open_space()
    runs, backup = [], io.StringIO()

    def days_ago(days):
        return datetime.fromtimestamp(clock() - days * DAY, UTC)

    def write(number):
        with writer.run("a", {"user": chance.choice("78")}, prompt=False) as run:
            runs.append(run.id)
            for _ in range(number):
                run.remember(
                    " ".join(chance.choices(WORDS, k=3)),
                    chance.choice([None, None, *"abcdef"]),
                    stated=chance.choice([None, None, days_ago(chance.randrange(30))]),
                    metadata=chance.choice([None, {"kind": "x"}]),
                )

    def some(number):
        live = [entry.id for entry in writer.store.entries(limit=1000)]
        return chance.sample(live, min(number, len(live)))

    def restore():
        if backup.getvalue():
            writer.store.import_(backup.getvalue().splitlines())
        else:
            writer.store.export(backup)

    steps = [
        *[lambda: write(1), lambda: write(9), lambda: writer.store.forget_many(some(1))] * 3,
        lambda: write(70),
        lambda: writer.store.forget_many(some(55)),
        lambda: [writer.store.edit(id, f"Edited {chance.choice(WORDS)}") for id in some(2)],
        lambda: runs and writer.store.undo(chance.choice(runs)),
        lambda: [writer.store.erase(entry=id) for id in some(1)],
        lambda: writer.store.erase(context={"user": "7"}),
        lambda: writer.store.compact("notes"),
        lambda: clock.advance(days=chance.choice([-3, 9, 20])),
        writer.store.prune,
        writer.store.index,
        restore,
    ]
    for number in range(50):
        with suppress(RefusedError):
            chance.choice(steps)()
        query = chance.choice([None, "last week", *(" ".join(chance.sample(WORDS, 2)),) * 4])
        options = chance.choice([{}, {}, {"where": {"kind": "x"}}])
        expected = in_memory(open_space, monkeypatch, query, **options)
        with open_space() as new:
            for space in chance.sample([warm, new, *[seldom] * (number % 8 == 0)], 2):
                assert search(space, query, **options) == expected, number


@pytest.mark.slow
def test_segments_stay_few_and_drop_what_is_gone(open_space, store):
    space = open_space(notes_space())
    for number in range(300):
        remember(space, f"Tea {number}.", key=str(number % 60))
        search(space, "coffee")
    held = stored(store)[1]
    assert len(held) <= 8 and sum(map(len, held)) <= 2 * 60


def test_another_users_index_moves_no_score(open_space):
    space = filled(open_space, notes_space("scope: user"), SEVEN)
    before = search(space, "teapots", SEVEN)
    filled(open_space, notes_space("scope: user"), EIGHT).store.index()
    assert search(open_space(), "teapots", SEVEN) == before


@pytest.mark.parametrize("fate", ["live", "replaced", "forgotten", "inherited key", "expired"])
def test_erased_words_leave_the_index(open_space, store, clock, indexed, fate):
    space = filled(open_space)
    with space.run("a", SEVEN) as run:
        entry = run.remember("Plays zquarnet.", "zqukey", retention_days=1).entry
        run.remember_many(f"More {text}" for text in NOTES[:9] if fate == "live")
    if fate == "inherited key":
        space.run("a", EIGHT).remember("Plays harp.", replaces=entry.id)
    space.store.index()
    assert b"zqu" in stored(store)[0] and search(warm := open_space(), "zqukey")
    if fate == "replaced":
        remember(space, "Plays flute.", "zqukey", context=SEVEN)
    if fate == "forgotten":
        space.store.forget(entry.id)
    if fate == "expired":
        clock.advance(days=2)
        space.store.prune()
    else:
        space.store.erase(context=SEVEN)
    assert b"zqu" not in stored(store)[0]
    indexed.clear()
    assert search(open_space(), "zquarnet zqukey") == search(warm, "zquarnet zqukey") == []
    assert set(texts(search(warm, "memo"))) >= set(NOTES)
    assert not set(indexed) & set(NOTES), "the erasure has indexed the rest again"
    if "://" not in store:
        space.store.erase(everything=True)  # The traces of those searches have the words too.
        assert not any(b"zqu" in file.read_bytes() for file in Path(store).parent.glob("store.db*"))


@pytest.mark.usefixtures("only_prune_deletes")
def test_pruning_keeps_the_index_whole_and_a_later_erasure_finishes_it(
    open_space, store, clock, indexed
):
    def interrupt(done):
        raise KeyboardInterrupt

    space = open_space(notes_space("scope: []"))
    space.run("a", SEVEN).remember("Plays zquarnet.", retention_days=1)
    before = search(filled(open_space))
    clock.advance(days=2)
    with pytest.raises(KeyboardInterrupt):
        space.store.prune(progress=interrupt)
    indexed.clear()
    assert texts(search(open_space())) == texts(before) and not set(indexed) & set(NOTES)
    assert search(open_space(), "zquarnet") == [] and b"zqu" in stored(store)[0]
    space.store.erase(context=SEVEN)
    assert b"zqu" not in stored(store)[0]


def test_an_index_goes_with_its_overlay_or_notebook(open_space, store):
    space = filled(open_space, notes_space("scope: user"), SEVEN)
    notebook = space.notebooks.create("a", EIGHT)
    with space.run("a", EIGHT, notebook=notebook.id) as run:
        run.remember_many(NOTES)
    assert space.store.index()["overlays"] == 2
    space.notebooks.delete(notebook.id)
    space.store.erase(context=SEVEN)
    assert stored(store) == (b"", [])


def test_words_that_are_erased_while_they_are_indexed_are_not_saved(open_space, store, monkeypatch):
    space, pages = open_space(notes_space()), Index.pages
    erased = [remember(space, "Plays zquarnet.").entry.id]
    filled(open_space)

    def erase_meanwhile(index):
        if erased:
            open_space().store.erase(entry=erased.pop())
        return pages(index)

    monkeypatch.setattr(Index, "pages", erase_meanwhile)
    assert len(search(space, "memo zquarnet")) == len(NOTES)
    assert b"memo" in stored(store)[0] and b"zqu" not in stored(store)[0]


def test_an_interrupted_job_is_resumed(open_space, store, monkeypatch):
    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        filled(open_space).store.index(progress=interrupt)
    [first] = stored(store)[1]
    assert search(open_space()) == in_memory(open_space, monkeypatch)
    assert first in stored(store)[1] and sum(map(len, stored(store)[1])) == len(NOTES)


@pytest.mark.slow
def test_searches_and_writes_at_once_lose_nothing(open_space, monkeypatch):
    shared = filled(open_space)
    spaces = [shared, shared, open_space(), open_space()]

    def work(worker):
        for number in range(15):
            entry = remember(spaces[worker], f"Tea w{worker}n{number}.", f"k{worker}{number % 4}")
            assert search(spaces[worker], f"w{worker}n{number}")[0].text == entry.entry.text
            assert len(search(spaces[worker], "memo", threshold=0.2)) >= len(NOTES)
            if number % 5 == worker:
                spaces[worker].store.erase(entry=entry.entry.id)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert search(shared) == in_memory(open_space, monkeypatch)


def test_a_store_that_takes_no_index_is_still_searched(open_space, monkeypatch, caplog, indexed):
    def refuse(*_):
        raise StoreError("The disk is full.", "Free some space.")

    monkeypatch.setattr(search_index, "add_segment", refuse)
    space = filled(open_space)
    assert search(space) == in_memory(open_space, monkeypatch)
    assert "index was not saved, so searches may be slow. The disk is full." in caplog.text
    indexed.clear()
    remember(space, "More tea.")
    assert "More tea." in texts(search(space)) and indexed == ["More tea."]
    with pytest.raises(StoreError, match="disk is full"):
        space.store.index()


def test_a_damaged_index_is_named_and_can_be_rebuilt(open_space, store):
    before = search(space := filled(open_space))
    with closing(database_at(store, None)) as database, database.write() as tx:
        tx.run("DELETE FROM segment_pages")
    with pytest.raises(StoreError, match="store index --rebuild"):
        search(open_space())
    assert space.store.index(rebuild=True)["indexed"] == len(NOTES)
    assert search(open_space()) == before


def test_the_largest_index_outlasts_smaller_ones(open_space, monkeypatch):
    monkeypatch.setattr(cache, "CACHE_BYTES", 20_000)
    space = filled(open_space, notes_space("scope: user"), SEVEN)
    search(space, context=SEVEN)
    for user in range(10, 30):
        remember(space, "Tea.", context={"user": user})
        search(space, context={"user": user})
    monkeypatch.setattr(search_index, "of_overlay", None)  # Reading it again would fail.
    assert search(space, context=SEVEN)


def test_store_index_leaves_a_first_search_only_its_query(open_space, store, indexed):
    files = notes_space(agent=SEMANTIC) | {"memory/unread.memory.md": "Never searched."}
    space, steps = filled(open_space, files, embedder=Letters()), []
    counts = space.store.index(progress=steps.append)
    assert counts == {"overlays": 1, "indexed": 70, "embedded": 71, "bytes": counts["bytes"]}
    assert counts["bytes"] > len(stored(store)[0]) and steps == sorted(steps) and steps[-1] == 141
    assert space.store.index() == counts | {"indexed": 0, "embedded": 0}
    indexed.clear()
    assert search(open_space(embedder=(model := Letters())), mode="hybrid")
    assert model.seen == ["tea"] and not set(indexed) & set(NOTES)


def test_store_index_embeds_what_it_is_told_to(open_space, store):
    files = notes_space("scope: user", with_options("mode: keyword"))
    space = filled(open_space, files, SEVEN, embedder=Letters())
    assert space.store.index(context=EIGHT, embeddings=True)["indexed"] == vectors_in(store) == 0
    assert space.store.index(memory="notes")["indexed"] == 70 and vectors_in(store) == 0
    assert space.store.index(embeddings=True)["embedded"] == vectors_in(store) == 70
    with Space.open_store(store) as without_files:
        assert without_files.store.index(rebuild=True)["indexed"] == 70


@pytest.mark.slow
def test_the_command_builds_what_later_commands_use(open_space, root, store):
    with open_space(notes_space()).run("a") as run:
        assert "No overlay here" in cli("store", "index", "--store", store, cwd=root).stderr
        run.remember_many(f"Tea {number}." for number in range(400))
    said = cli("store", "index", "--store", store, cwd=root).stdout
    assert "Indexed 400 entries and embedded 0 texts" in said and "for 1 overlay." in said
    [held] = stored(store)[1]
    hits = cli_json("recall", "a", "tea 7", "--store", store, cwd=root)["hits"]
    assert hits[0]["text"] == "Tea 7." and stored(store)[1] == [held]
