"""Export and import."""

import gzip
import io
import json
import os
import pty
import re
import subprocess
from contextlib import nullcontext, suppress

import pytest

from spacekit import Space, SpacekitError, StoreError
from spacekit.admin.transfer.export_format import TABLES
from spacekit.runtime.tracing.timeline import describe
from spacekit.store import schema, transfer
from tests.stocked import ANN, FILES, exported, records, stock
from tests.support import (
    BIN,
    GITHUB_TOKEN,
    cli,
    cli_json,
    json_lines,
    notes_space,
    prompt_of,
    remember,
    shown,
    write_files,
)


@pytest.fixture
def other(root, tmp_path, clock):
    """The same Space on a second store, which is always SQLite."""
    with Space.open(write_files(root, FILES), tmp_path / "other.db", clock=clock) as space:
        yield space


@pytest.fixture
def lines(other, clock):
    stock(other, clock)
    return exported(other).splitlines()


def move(source, target):
    return target.store.import_(exported(source).splitlines())


def texts(space):
    return shown(prompt_of(space, context=ANN))


def changed(lines, kind, change):
    """The export with its first record of one kind or event type changed, and that line."""
    found = json_lines("\n".join(lines))
    at = next(n for n, one in enumerate(found) if kind in (one["record"], one.get("type")))
    return [*lines[:at], json.dumps(found[at] | change), *lines[at + 1 :]], at + 1


def test_every_table_is_exported_but_for_secrets_and_caches():
    created = re.findall(r"CREATE TABLE (\w+)", "".join(schema.MIGRATIONS))
    assert set(created) == set(schema.TABLES)  # `spaces` is exported where there are names.
    assert (
        set(created)
        - {"learners", "tokens", "vectors", "context_index", "segments", "segment_pages", "spaces"}
        == {*TABLES, "erasures", "forgotten"}
        == {*transfer.COLUMNS, "erasures"}
    )


def test_a_store_moves_and_comes_back_with_the_same_records(open_space, other, clock, root):
    run, space = stock(other, clock), open_space()
    first = exported(other)
    clock.advance(seconds=1)
    counts = space.store.import_(io.StringIO(first), actor="olga")
    assert dict(counts) | {"forgotten": 1} == json_lines(first)[-1]["counts"] | {
        "skipped": 0,
        "erased": 0,
    }
    assert all(counts[table] for table in TABLES)
    assert records(exported(space)) == records(first)
    [event] = space.traces.events()
    assert event.items() >= {"type": "store.imported", "actor": "olga", "counts": counts}.items()
    assert space.traces.replay(run.id).prompt == run.prompt
    assert texts(space) == texts(other)
    with Space.open(root, ":memory:", clock=clock) as third:
        move(space, third)
        assert records(exported(third)) == records(exported(space))


@pytest.mark.parametrize(
    "target", [{"context": ANN}, {"agent": "a"}, {"memory": "notes"}, {"everything": True}]
)
def test_a_store_can_be_restored_after_any_upkeep(open_space, other, clock, target):
    stock(other, clock)
    with other.run("a", ANN) as run:
        run.call("recall", {"query": "opens"})
        run.call("remember", {"text": ""})
    with pytest.raises(SpacekitError):
        other.run("a")
    other.tokens.revoke(other.tokens.create("a", ANN).id)
    other.notebooks.delete(other.notebooks.create("a", ANN).id)
    other.traces.record_edit("memory/notes.memory.md", "changed")
    other.store.erase(entry=other.store.entries()[0].id)
    other.store.erase(**target)
    other.store.prune()
    move(other, space := open_space())
    assert records(exported(space)) == records(exported(other))


def test_imported_history_is_pruned_when_it_expires(open_space, other, clock):
    other.store.forget(remember(other, "Private.", context=ANN).entry.id)
    move(other, space := open_space())
    clock.advance(days=90)
    assert space.store.prune()["history"] == 1
    assert "Private." not in exported(space)


def test_more_than_a_page_keeps_its_order_and_totals(open_space, other, clock):
    with other.run("a", ANN) as run:
        for _ in range(2):
            run.remember_many(f"Fact {number}." for number in range(450))
    for number in range(40):
        with other.run("a", ANN, session="aB é"[number % 4] + str(number), prompt=False) as run:
            run.session.append(number)
    space, seen = open_space(), []
    counts = space.store.import_(exported(other).splitlines(), progress=seen.append)
    assert (counts["entries"], counts["history"], counts["messages"]) == (450, 450, 40)
    assert len(seen) > 2 and seen == sorted(seen) and seen[-1] == sum(counts.values())
    assert records(exported(space)) == records(exported(other))
    assert prompt_of(space, context=ANN) == prompt_of(other, context=ANN)
    clock.advance(days=91)
    assert prompt_of(space, context=ANN) == prompt_of(other, context=ANN)


def test_all_instances_are_exported_unless_one_is_asked_for(open_space):
    for name in ("default", "Prod", "eu"):
        remember(open_space(notes_space(), instance=name), f"Of {name}.")
    space = open_space(instance="eu")
    assert {r.get("instance") for r in records(exported(space))} == {"default", "Prod", "eu", None}
    narrow = records(exported(space, only_instance=True))
    assert {r.get("instance") for r in narrow} == {"eu", None}
    assert [r["text"] for r in narrow if "text" in r] == ["Of eu."]


def test_an_export_shows_one_moment_while_a_writer_goes_on(open_space, other):
    space = open_space(FILES)
    remember(space, "Before.", context=ANN)

    class Busy(io.StringIO):
        def write(self, text):
            if '"header"' not in text:
                remember(space, f"During {self.tell()}.", context=ANN)
            return super().write(text)

    space.store.export(output := Busy())
    assert other.store.import_(output.getvalue().splitlines())["runs"] == 1
    assert texts(other) == ["Before."]


def test_importing_again_adds_nothing_and_brings_nothing_back(open_space, lines, clock):
    space = open_space()
    total = sum(map(space.store.import_(lines).get, TABLES))
    clock.advance(seconds=1)
    remember(space, "Opens at 10.", "hours", context=ANN)
    space.store.forget(next(e.id for e in space.store.entries() if "tea" in e.text))
    before = records(exported(space))
    assert space.store.import_(lines) == dict.fromkeys([*TABLES, "erasures", "erased"], 0) | {
        "skipped": total
    }
    assert records(exported(space)) == before
    assert texts(space) == ["Opens at 10."]


@pytest.mark.parametrize("one_id", [True, False])
@pytest.mark.parametrize("ours_is_later", [True, False])
def test_the_later_of_two_writes_stays(open_space, other, clock, one_id, ours_is_later):
    space = open_space()
    if one_id:
        remember(other, "First.", "hours", context=ANN)
        move(other, space)
    for writer, text in zip(
        (other, space) if ours_is_later else (space, other), ("Earlier.", "Later."), strict=True
    ):
        clock.advance(seconds=1)
        remember(writer, text, "hours", context=ANN)
    move(other, space)
    assert texts(space) == ["Later."] and "left out" not in prompt_of(space, context=ANN)
    assert "Earlier." in [r["text"] for r in records(exported(space)) if r["record"] == "history"]
    assert move(other, space)["history"] == 0


def test_a_write_from_before_a_forget_stays_forgotten(open_space, other, clock):
    space, entry = open_space(), remember(other, "First.", "k", context=ANN).entry
    move(other, space)
    clock.advance(seconds=1)
    remember(other, "Second.", "k", context=ANN)
    clock.advance(seconds=1)
    space.store.forget(entry.id)
    assert move(other, space)["history"] == 1
    assert texts(space) == []


@pytest.mark.usefixtures("only_prune_deletes")
def test_an_export_leaves_out_what_has_expired(open_space, other, clock):
    remember(other, "Old.", "k", context=ANN)
    clock.advance(days=91)
    remember(other, "New.", "k", context=ANN)
    space = open_space()
    assert move(other, space)["entries"] == 1
    assert records(exported(space)) == records(exported(other))


def test_a_later_export_completes_an_open_run(open_space, other):
    space = open_space()
    with other.run("a", ANN) as run:
        move(other, space)
        run.remember("Late.")
    move(other, space)
    assert records(exported(space)) == records(exported(other))


def test_messages_never_join_another_conversation(open_space, lines, caplog):
    space = open_space()
    prompt_of(space, context={"user": "eve"}, session="Chat 1")
    counts = space.store.import_(lines)
    assert (counts["sessions"], counts["messages"], counts["skipped"] >= 4) == (0, 0, True)
    assert "another session" in caplog.text


def test_a_bom_crlf_and_blank_lines_are_fine(open_space, lines):
    space = open_space()
    space.store.import_(io.StringIO("\ufeff" + "\r\n\r\n".join(lines) + "\r\n \n", newline=""))
    assert records(exported(space)) == records("\n".join(lines))


BAD = [
    ("header", {"version": 99}, "newer release"),
    ("header", {"format": "other"}, "not the header"),
    ("entry", {"record": "vector"}, "`record`"),
    ("entry", {"text": ""}, "empty"),
    ("entry", {"text": "a\0"}, "NUL"),
    ("entry", {"text": "\ud800"}, "surrogate"),
    ("entry", {"text": "a" * 16_001}, "16,000"),
    ("entry", {"text": f"Use {GITHUB_TOKEN}\0"}, "NUL"),
    ("entry", {"context": {GITHUB_TOKEN: "\0"}}, "NUL"),
    ("entry", {"key": "k" * 257}, "256"),
    ("entry", {"id": '"><memory'}, "`id`"),
    ("entry", {"version": 2**63}, "`version`"),
    ("entry", {"written": "0001-01-01T00:00:00Z"}, "`written`"),
    ("entry", {"scope": {"user": 7}}, "`scope`"),
    ("entry", {"slot": 1}, "none of"),
    ("text", {"body": "Other."}, "digest"),
    ("memory.read", {"data": {"memory": "notes"}}, "`data.shown`"),
    ("memory.remembered", {"refs": {"version": "1"}}, "`refs.version`"),
    ("event", {"run": "elsewhere"}, "follow"),
    ("message", {"body": float("nan")}, "`body`"),
    ("footer", {"counts": {}}, "counts"),
]


def test_a_bad_record_names_its_line_and_nothing_is_imported(open_space, lines):
    space = open_space()
    cases = [(*changed(lines, kind, change), word) for kind, change, word in BAD]
    cases += [
        ([], 1, "not the header"),
        (lines[:-1], len(lines), "cut"),
        ([*lines[:5], lines[5][:20]], 6, "JSON"),
        ([lines[0], "[" * 100_000], 2, "JSON"),
        (lines + lines, len(lines) + 1, "follows the footer"),
    ]
    for bad, line, word in cases:
        with pytest.raises(SpacekitError, match=rf"line {line}\. .*{re.escape(word)}") as caught:
            space.store.import_(bad)
        assert GITHUB_TOKEN not in str(caught.value)
    assert len(exported(space).splitlines()) == 2


def test_an_entry_cannot_be_moved_to_another_scope(open_space, lines):
    space = open_space()
    space.store.import_(lines)
    bad, line = changed(lines, "entry", {"scope": {"user": "eve"}})
    with pytest.raises(SpacekitError, match=f"line {line}.*another instance, memory or scope"):
        space.store.import_(bad)


def variants(value):
    """`value` with one part, at any depth, left out or of another type."""
    yield from (None, -1, "\0", [[]], {"a": 1})
    if isinstance(value, dict):
        for name, inner in value.items():
            yield {key: kept for key, kept in value.items() if key != name}
            yield from (value | {name: variant} for variant in variants(inner))
    elif isinstance(value, list) and value:
        yield from ([variant, *value[1:]] for variant in variants(value[0]))


@pytest.mark.slow
def test_whatever_is_imported_can_be_read(root, other, clock):
    remember(other, "One.", context=ANN)
    with other.run("a", ANN, session="s") as run:
        run.remember("Two.")
    lines, accepted = exported(other).splitlines(), 0
    for at, record in enumerate(map(json.loads, lines)):
        if record["record"] != "session" and record.get("run") != run.id:
            continue
        names = record.keys() & {"data", "refs", "snapshot"}
        for variant in (record | {name: one} for name in names for one in variants(record[name])):
            with Space.open(root, ":memory:", clock=clock) as space:
                try:
                    space.store.import_([*lines[:at], json.dumps(variant), *lines[at + 1 :]])
                except SpacekitError:
                    continue
                accepted += 1
                assert all(map(describe, space.traces.replay(run.id).events))
                assert "Help." in prompt_of(space, context=ANN, session="s")
    assert accepted


def test_the_commands_move_a_store_outside_any_space(lines, store, tmp_path):
    file, source = tmp_path / "copy.jsonl", ("--store", tmp_path / "other.db")
    for _ in range(2):
        assert cli_json("store", "export", "-o", file, *source, cwd=tmp_path)["entries"] == 7
    assert file.stat().st_mode & 0o777 == 0o600
    assert cli_json("store", "import", file, "--store", store, cwd=tmp_path)["entries"] == 7
    piped = cli("store", "export", "--store", store, cwd=tmp_path).stdout
    assert records(piped) == records("\n".join(lines))
    again = cli("store", "import", "-", *source, stdin=piped, cwd=tmp_path)
    assert "Imported 0 entries" in again.stdout and again.stderr == ""
    damaged = piped.encode().replace(b"Opens at 9", b"Opens at \xff")
    done = cli("store", "import", "-", *source, stdin=damaged, cwd=tmp_path, code=1)
    assert "UTF-8" in done.stderr


@pytest.mark.parametrize(
    "save", [lambda t: t.encode("utf-16"), lambda t: gzip.compress(t.encode())]
)
def test_an_export_that_is_no_longer_utf8_is_named_as_such(lines, other, tmp_path, save):
    (file := tmp_path / "copy").write_bytes(save("\n".join(lines)))
    done = cli("store", "import", file, "--store", "new.db", cwd=tmp_path, code=1)
    assert "line 1. It is not UTF-8" in done.stderr
    with file.open(encoding="utf-8") as text, pytest.raises(SpacekitError, match="not UTF-8"):
        other.store.import_(text)


def test_a_failed_export_leaves_every_file_as_it_was(tmp_path):
    earlier = b'{"record":"header","format":"spacekit-export"}\n'
    write_files(tmp_path, {"copy.jsonl": earlier, "store.db": "No database. " * 100})
    command = ("store", "export", "--store", "store.db", "-o")
    assert "not a database" in cli(*command, "copy.jsonl", cwd=tmp_path, code=1).stderr
    assert "not an export" in cli(*command, "store.db", cwd=tmp_path, code=1).stderr
    assert sorted(os.listdir(tmp_path)) == ["copy.jsonl", "store.db"]
    assert (tmp_path / "copy.jsonl").read_bytes() == earlier


def test_progress_goes_to_the_terminal_and_not_into_the_export(lines, tmp_path):
    screen, terminal = pty.openpty()
    command = [BIN / "spacekit", "store", "export", "--store", tmp_path / "other.db"]
    environment = os.environ | {"TERM": "xterm"}
    output = subprocess.check_output(command, stderr=terminal, cwd=tmp_path, env=environment)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as drawn:
        assert b"Exporting" in drawn.read(4096)
    assert output.decode().splitlines() == lines


def test_a_copy_to_a_file_replaces_only_an_earlier_copy(open_space, other, tmp_path):
    space, path = open_space(), tmp_path / "copy.jsonl"
    with pytest.raises(SpacekitError, match="no store"):
        space.store.export_to(path)
    assert not path.exists()
    remember(other, "Fact.", context=ANN)
    for _ in range(2):
        assert other.store.export_to(str(path))["entries"] == 1
    assert path.read_text() == exported(other) and path.stat().st_mode & 0o777 == 0o600
    space.check()
    with pytest.raises(SpacekitError, match="nothing to export"):
        space.store.export_to(path)
    with pytest.raises(SpacekitError, match="not an export"):
        other.store.export_to(tmp_path / "other.db")
    assert path.read_text() == exported(other)


@pytest.mark.parametrize(
    "change",
    [
        {"zqprivate": 1},
        {"zqprivate\ud800": 1},
        {"id": "zqprivate!"},
        {"written": "zqprivate"},
        {"version": "zqprivate"},
        {"scope": {"zqprivate": 7}},
        {"record": "zqprivate"},
    ],
    ids=ascii,
)
def test_a_refusal_repeats_nothing_of_the_record(other, lines, change):
    with pytest.raises(SpacekitError, match="Nothing was imported") as caught:
        other.store.import_(changed(lines, "entry", change)[0])
    assert "zqprivate" not in str(caught.value)


def test_what_a_better_scanner_would_refuse_is_restored_with_a_warning(
    open_space, other, monkeypatch, caplog
):
    theirs = {"user": GITHUB_TOKEN}
    with monkeypatch.context() as laxer_days:
        laxer_days.setattr("spacekit.core.credentials.first", lambda text: None)
        with other.run("a", theirs, session=GITHUB_TOKEN) as run:
            run.remember(f"Use {GITHUB_TOKEN}", key=GITHUB_TOKEN)
    space = open_space()
    assert move(other, space)["entries"] == 1
    assert records(exported(space)) == records(exported(other))
    assert "credential was restored from line" in caplog.text and GITHUB_TOKEN not in caplog.text
    assert space.store.erase(context=theirs)["entries"] == 1


@pytest.mark.slow
def test_a_trace_that_kept_a_huge_input_is_exported_and_restored(open_space, root, tmp_path, clock):
    path, question = tmp_path / "copy.jsonl", "я" * 13_000_000
    with Space.open(write_files(root, FILES), ":memory:", clock=clock) as old:
        with pytest.MonkeyPatch.context() as schema_1:
            schema_1.setattr("spacekit.core.limits.TRACED_INPUT_BYTES", 10**9)
            old.run("a", ANN, {"question": question}).close()
        old.store.export_to(path)
    assert path.stat().st_size > 64 * 1024**2
    with path.open(encoding="utf-8") as file:
        (space := open_space()).store.import_(file)
    [run] = space.traces.runs(people=False)
    assert space.traces.events(run.id)[0]["inputs"]["question"] == question
    path.unlink()


@pytest.mark.parametrize("fails", [False, True])
def test_a_progress_callback_can_read_and_the_import_stays_whole(open_space, other, fails):
    other.run("a", ANN).remember_many(f"Fact {number}." for number in range(700))
    lines = exported(other).splitlines()[: -1 if fails else None]
    with Space.open_store(":memory:") as in_memory:
        for space in (open_space(), in_memory):
            seen = []

            def look(done, space=space, seen=seen):
                seen.append(space.store.entries(limit=1))
                with suppress(StoreError):  # SQLite refuses a write from inside another.
                    space.traces.record_edit("memory/notes.memory.md", "changed")

            with pytest.raises(SpacekitError, match="cut") if fails else nullcontext():
                space.store.import_(lines, progress=look)
            assert len(seen) > 3
            assert len(space.store.entries(limit=1000)) == (0 if fails else 700)
            space.store.erase(everything=True)
            assert "Fact" not in exported(space)
