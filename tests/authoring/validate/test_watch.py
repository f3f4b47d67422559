"""The real watcher, with the system's events and with polling."""

import errno
import json
import os
import shutil
import signal
import subprocess
import threading

import pytest
from watchdog.observers.api import BaseObserver

from spacekit import Space
from spacekit.definitions import catalog
from tests.support import BIN, commit_all, git, notes_space, remember, write_files

NOTES = "memory/notes.memory.md"
QUIET = 0.9


@pytest.fixture
def space(root):
    files = notes_space() | {"AGENTS.md": "Rules."}
    write_files(root, files | {"agents/b.agent.md": "---\nmemory: {read: rules}\n---\n"})
    (root / "memory/rules.memory.md").symlink_to("../AGENTS.md")
    with Space.open(root) as space:
        yield space


@pytest.fixture(params=[False, True], ids=["events", "polling"])
def watcher(request, space):
    with space.watch(poll=request.param) as watcher:
        first = watcher.next()
        assert (first.changes, first.agents, first.findings) == ((), ("a", "b"), ())
        yield watcher


def changes(report):
    return {change.path: change.change for change in report.changes}


@pytest.mark.slow
def test_an_atomic_save_is_one_update_and_parses_one_file(watcher, root, monkeypatch):
    parsed, parse = [], catalog.parse_memory
    monkeypatch.setattr(catalog, "parse_memory", lambda *a: parsed.append(a[0]) or parse(*a))
    write_files(root, {"memory/tmp123": "---\nscop: user\n---\n"})
    os.replace(root / "memory/tmp123", root / NOTES)
    report = watcher.next(10)
    assert (changes(report), report.agents) == ({NOTES: "changed"}, ("a",))
    assert [finding.code for finding in report.findings] == ["mistyped-setting"]
    assert watcher.next(QUIET) is None
    assert parsed == ["notes"]


def test_what_is_no_change_gives_no_update(watcher, space, root):
    (root / NOTES).write_bytes((root / NOTES).read_bytes())
    write_files(root, {"memory/.notes.memory.md.swp": "x", "memory/notes.memory.md~": "x"})
    remember(space, "Fact.")
    assert watcher.next(QUIET) is None


@pytest.mark.slow
def test_links_and_new_folders_are_watched(watcher, root):
    write_files(root, {"AGENTS.md": "New rules."})
    assert watcher.next(10).agents == ("b",)
    for change, text in (("added", "One."), ("changed", "Two.")):
        write_files(root, {"memory/deep/er/x.memory.md": text})
        assert changes(watcher.next(10)) == {"memory/deep/er/x.memory.md": change}


@pytest.mark.slow
def test_a_misplaced_file_is_seen_in_any_folder(space, root):
    write_files(root, {"docs/old/keep.txt": ""})
    with space.watch() as watcher:
        watcher.next()
        for path in ("x.memory.md", "docs/old/x.memory.md", "docs/new/x.agent.md"):
            write_files(root, {path: "Lost."})
            found = [(finding.path, finding.code) for finding in watcher.next(10).findings]
            assert found == [(path, "not-loaded")]
            (root / path).unlink()
            assert watcher.next(10).findings == ()


def test_the_first_file_of_a_linked_folder_is_seen(space, root):
    (root / "docs/faq").mkdir(parents=True)
    (root / "memory/faq").symlink_to("../docs/faq")
    with space.watch() as watcher:
        watcher.next()
        write_files(root, {"docs/faq/x.memory.md": "One."})
        assert changes(watcher.next(10)) == {"memory/faq/x.memory.md": "added"}


@pytest.mark.slow
@pytest.mark.parametrize("gone", ["memory", "."])
def test_an_edit_is_seen_after_a_branch_without_the_folder(watcher, root, gone):
    write_files(root.parent, {"keep": ""})
    commit_all(root.parent)
    git(root.parent, "checkout", "-q", "-b", "bare")
    git(root.parent, "rm", "-rq", root / gone)
    commit_all(root.parent)
    assert changes(watcher.next(10))[NOTES] == "removed"
    git(root.parent, "checkout", "-q", "main")
    report = watcher.next(10)
    assert (changes(report)[NOTES], report.findings) == ("added", ())
    write_files(root, {NOTES: "Edited."})
    assert changes(watcher.next(10)) == {NOTES: "changed"}


def test_an_edit_is_seen_after_a_copy_takes_the_spaces_place(watcher, root):
    shutil.copytree(root.rename(root.with_name("old")), root, symlinks=True)
    write_files(root, {NOTES: "Edited."})
    assert changes(watcher.next(10)) == {NOTES: "changed"}


def test_a_link_is_followed_anew_when_its_way_changes(space, root):
    write_files(root, {"docs/rules.md": "Rules."})
    (root / "AGENTS.md").unlink()
    (root / "AGENTS.md").symlink_to("docs/rules.md")
    with space.watch() as watcher:
        watcher.next()
        write_files(root, {"saved": "New rules."})
        (root / "saved").replace(root / "AGENTS.md")
        assert watcher.next(10).agents == ("b",)


def test_running_out_of_watches_warns_once_then_polls(space, root, monkeypatch, caplog):
    def exhausted(*arguments, **options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr(BaseObserver, "schedule", exhausted)
    with space.watch() as watcher:
        watcher.next()
        write_files(root, {NOTES: "Edited."})
        assert changes(watcher.next(10)) == {NOTES: "changed"}
    assert caplog.text.count("polling instead") == 1


def test_another_thread_can_close_it(watcher):
    threading.Timer(0.1, watcher.close).start()
    assert list(watcher) == []


def test_the_command_flushes_lines_and_ends_cleanly(space, root):
    command = [BIN / "spacekit", "watch", "--json"]
    with subprocess.Popen(command, cwd=root, stdout=-1, stderr=-1, text=True) as process:
        try:
            assert json.loads(process.stdout.readline())["findings"] == []
            (root / NOTES).unlink()
            report = json.loads(process.stdout.readline())
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert report["changes"] == [{"path": NOTES, "change": "removed"}]
    assert (report["agents"], report["findings"][0]["code"]) == (["a"], "missing-memory")
