import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from spacekit import RefusedError, Space, SpacekitError
from spacekit.authoring.edit.editor import Editor
from spacekit.authoring.validate.checks import validate
from spacekit.core.files import write_all
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.sources.folder import FolderSource
from tests.support import (
    GITHUB_TOKEN,
    cli,
    cli_json,
    commit_all,
    notes_space,
    remember,
    snapshot,
    write_files,
)

AGENT = "agents/x.agent.md"


@pytest.fixture
def edit(root):
    write_files(root, {f"memory/{name}.memory.md": "Seed.\n" for name in ("a", "b", "no", "007")})
    return Editor(Catalog(FolderSource(root)))


def agent_file(header, end="\n"):
    return f"\ufeff---\n{header}\n---\nBody  \n---\nend".replace("\n", end).encode()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("on: é😀 # c", "on: é😀 # c\nmemory:\n  read:\n    - b"),
        ("Memory:\n    Read: [no,  007] # c", "Memory:\n    Read: [no,  007, b] # c"),
        ("memory:\n  read:\n  - 'a' # c\nz: 1", "memory:\n  read:\n  - 'a' # c\n  - b\nz: 1"),
        ("d:\t我\ufeff\t# c\nmemory: {read: [a]}", "d:\t我\ufeff\t# c\nmemory: {read: [a, b]}"),
        ("memory: {write: a}", "memory: {write: a, read: [b]}"),
        ("memory:\n  read: [\n    a,\n  ]", "memory:\n  read: [\n    a,\n    b,\n  ]"),
        ("d: |\n  # e\n\n# c", "d: |\n  # e\nmemory:\n  read:\n    - b\n\n# c"),
    ],
)
def test_attach_is_minimal_and_detach_undoes_it(edit, root, before, after, end):
    write_files(root, {AGENT: agent_file(before, end)})
    assert edit.attach("x", "b").outcome == "changed"
    assert (root / AGENT).read_bytes() == agent_file(after, end)
    assert edit.attach("x", "memory/b.memory.md").outcome == "unchanged"
    edit.detach("x", "b")
    assert (root / AGENT).read_bytes() == agent_file(before, end)


@pytest.mark.parametrize(
    "header",
    [
        "memory: # c",
        "memory:\n  read: # c\n  write: a",
        "memory:\n  read: a # c",
        "memory:\n  read: b # c",
        "memory:\n  read: [] # c",
        "memory:\n  read: ~ # c",
        "memory:\n  read: # c\n    name: a\n    limit: 9",
        "memory:\n  read:\n    - limit: 9 # c\n      name: b\n    - a",
        "memory:\n  read: [a, # c\n    {name: b, limit: 9}]",
        "{memory: {read: a}} # c",
    ],
)
def test_read_options_are_set_and_reset_in_any_layout(edit, root, header):
    write_files(root, {AGENT: agent_file("inputs: q\n" * (header[0] != "{") + header)})
    catalog = Catalog(FolderSource(root))
    edit.attach("x", "b", options={"budget": 5, "optional": True})
    edit.attach("x", "b", options={"budget": 6, "optional": None})
    read = catalog.agent("x").read_of("b")
    assert (read.budget, read.optional) == (6, False)
    edit.attach("x", "b", reset=True)
    read = catalog.agent("x").read_of("b")
    assert (read.budget, read.limit) == (32_000, 3)
    edit.detach("x", "b")
    assert not catalog.agent("x").read_of("b")
    assert b"# c" in (root / AGENT).read_bytes()


def test_refused_edits_write_nothing(edit, root):
    aliased = "---\nd: &d {read: [a]}\nmemory:\n  <<: *d\n---\n"
    write_files(root, {AGENT: agent_file("memory:\n  write: a"), "agents/y.agent.md": aliased})
    before = snapshot(root)
    for attempt, message in [
        (lambda: edit.attach("x", "absent"), "no memory"),
        (lambda: edit.attach("x", "b", write=True), "--replace"),
        (lambda: edit.attach("x", "b", options={"fields": {"q": 1}}), "unknown-input"),
        (lambda: edit.attach("x", "b", expected_digest="0"), "has changed"),
        (lambda: edit.attach("y", "b"), "merge key"),
        (lambda: edit.detach("x", "b"), "does not bind"),
        (lambda: edit.delete_memory("a"), "bound by x, y"),
        (lambda: edit.new_memory("a"), "exists"),
        (lambda: edit.new_memory("A"), "leave errors"),
        (lambda: edit.new_memory("../c"), "leads out"),
        (lambda: edit.new_memory("c", seed=GITHUB_TOKEN), "credential"),
    ]:
        with pytest.raises(SpacekitError, match=message):
            attempt()
    assert snapshot(root) == before
    edit.delete_memory("b")
    assert not (root / "memory/b.memory.md").exists()


def test_detach_mends_a_file(edit, root):
    write_files(root, {AGENT: agent_file("memory:\n  read: [gone, lost]\n  write: [a, b]")})
    edit.detach("x", "gone")
    edit.detach("x", "a")
    assert (root / AGENT).read_bytes() == agent_file("memory:\n  read: [lost]\n  write: [b]")


def test_edits_at_once_are_all_kept(edit, root):
    write_files(root, {AGENT: "Help.\n"})
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: edit.attach("x", name), ["a", "b", "no", "007"]))
    assert len(Catalog(FolderSource(root)).agent("x").reads) == 4


def test_a_write_keeps_mode_and_link_and_survives_a_failure(root, monkeypatch):
    target, link = write_files(root, {"t": "old"}) / "t", root / "link"
    target.chmod(0o640)
    link.symlink_to("t")
    write_all({link: b"new"})
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(SpacekitError, match="Cannot write"):
        write_all({link: b"lost"})
    assert snapshot(root) == {target: b"new", link: b"new"}


def test_add_copies_bytes_and_points_out_settings(edit, root, tmp_path):
    data = b"---\r\nScope: team\r\n---\r\nText"
    write_files(tmp_path, {"in/sub/n.md": data, "in/.hidden.md": "", "in/z.md": GITHUB_TOKEN})
    with pytest.raises(SpacekitError, match=r"in/z\.md:1:1: credential"):
        edit.add([tmp_path / "in"])
    assert not (root / "memory/in").exists()
    (tmp_path / "in/z.md").unlink()
    [added] = edit.add([tmp_path / "in"])
    assert (root / "memory/in/sub/n.memory.md").read_bytes() == data
    assert "'Scope' now acts as a setting" in added.notes[0]
    with pytest.raises(SpacekitError, match="would replace"):
        edit.add([tmp_path / "in/sub/n.md"], name="a")


@pytest.mark.slow
def test_init_gives_a_clean_space_that_runs(root):
    made = cli_json("init", cwd=root)
    assert yaml.safe_load(made["hook"])["repos"][0]["hooks"][0]["id"] == "spacekit-validate"
    assert validate(Catalog(FolderSource(root))) == []
    assert not cli("remember", "assistant", "Likes tea.", cwd=root).stderr
    assert "Likes tea." in cli("prompt", "assistant", cwd=root).stdout
    assert "already a Space" in cli("init", root, code=1).stderr
    cli("new", "memory", 'q"<b>', cwd=root)
    done = cli("attach", "assistant", 'q"<b>', "--write", "--replace", cwd=root)
    assert "does not read it" in done.stderr
    chart = cli("list", "--mermaid", cwd=root).stdout
    assert 'm2[("q#34;#60;b#62;")]' in chart and "a0 ==>|write| m2" in chart


@pytest.mark.slow
def test_attach_turns_rerank_on_and_off(root):
    write_files(root, notes_space())

    def rerank_after(*flags):
        cli("attach", "a", "notes", *flags, cwd=root)
        return cli_json("list", cwd=root)["agents"][0]["read"][0]["rerank"]

    assert rerank_after("--rerank") is True
    assert rerank_after("--limit", "5") is True
    assert rerank_after("--no-rerank") is False


@pytest.mark.parametrize("kind", ["bundle", "ref"])
def test_a_bundle_or_a_ref_cannot_be_edited(root, tmp_path, kind):
    commit_all(write_files(root, notes_space("kind: examples") | {"more.md": "More.\n"}))
    bundle = tmp_path / "space.zip"
    cli("pack", "-o", bundle, cwd=root)
    before = snapshot(tmp_path)
    path, ref = (bundle, None) if kind == "bundle" else (root, "HEAD")
    with Space.open(path, ":memory:", ref=ref) as space:
        for method, *arguments in [
            ("new_memory", "m"),
            ("new_agent", "b"),
            ("delete_memory", "notes"),
            ("add", [root / "more.md"]),
            ("attach", "a", "notes"),
            ("detach", "a", "notes"),
            ("add_example", "notes", "k", "Text."),
            ("remove_example", "notes", "k"),
        ]:
            with pytest.raises(SpacekitError, match="is read-only"):
                getattr(space.edit, method)(*arguments)
        assert space.edit.examples("notes") == ()
    assert snapshot(tmp_path) == before


def test_a_file_in_the_spaces_own_folders_keeps_its_place(edit, root):
    files = {"memory/sub/plain.md": "One.", "memory/sub/x.memory.md": "", "agents/bot.md": "Help."}
    added = edit.add(write_files(root, files) / path for path in files)
    assert [(one.path, one.outcome) for one in added] == [
        ("memory/sub/plain.memory.md", "created"),
        ("memory/sub/x.memory.md", "unchanged"),
        ("agents/bot.agent.md", "created"),
    ]


def test_adding_the_spaces_own_folder_doubles_nothing(edit, root):
    write_files(root, {"memory/sub/plain.md": "One.\n"} | notes_space("scope: user"))
    added = edit.add([root / "memory", root / "agents"])
    assert [one.path for one in added if one.outcome != "unchanged"] == [
        "memory/sub/plain.memory.md"
    ]
    assert not any(one.notes for one in added)


def test_list_prints_warnings_on_stderr(root):
    done = cli("list", cwd=write_files(root, notes_space("scop: user")))
    assert "warning: memory/notes.memory.md:2:1: mistyped-setting" in done.stderr
    assert "Did you mean 'scope'?" in done.stderr and "warning" not in done.stdout


@pytest.mark.parametrize("form", [[], ["--json"], ["--mermaid"]])
def test_list_echoes_no_secret(root, form):
    agent = f"---\nmemory: {{read: {GITHUB_TOKEN}, write: {GITHUB_TOKEN}}}\n---\n"
    write_files(root, notes_space(f"description: Use {GITHUB_TOKEN}", agent))
    done = cli("list", *form, cwd=root, code=1)
    assert "redacted" in done.stdout and GITHUB_TOKEN not in done.stdout + done.stderr


def test_deleting_a_memory_tells_of_its_entries_or_erases_them(open_space, root):
    space = open_space(notes_space())
    assert space.edit.new_memory("new") and space.edit.delete_memory("new").notes == ()
    assert space.store.absent()
    for instance in ("default", "prod"):
        remember(space.for_instance(instance), "Fact.")
    space.edit.detach("a", "notes")
    here, there = space.edit.delete_memory("notes").notes
    assert "'default' still has 1 entry" in here and "new file of that name" in here
    assert "`spacekit store erase --memory notes --instance prod`" in there
    write_files(root, {"memory/later.memory.md": "---\nrenamed_from: notes\n---\n"})
    assert space.edit.delete_memory("later", erase=True).notes == (there,)
    assert space.store.entries() == []


@pytest.mark.parametrize(
    "broken",
    ["---\nmemory: {read: [notes}\n---\n", "---\nmemory: {reed: notes}\n---\n", b"\xff\xfe\0"],
)
def test_a_memory_that_a_broken_agent_may_bind_is_not_deleted(root, broken):
    with Space.open(write_files(root, notes_space(agent=broken)), ":memory:") as space:
        with pytest.raises(RefusedError, match="'a' may bind 'notes'"):
            space.edit.delete_memory("notes")
        write_files(root, {"agents/a.agent.md": "---\nmemory: {read: [other}\n---\n"})
        assert space.edit.delete_memory("notes").outcome == "deleted"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("header", ["", "\ufeff---\n# Kept.\ndescription:   'As typed'\n---\n"])
def test_a_new_seed_keeps_the_rest_of_its_file(root, header, end):
    path = write_files(root, {"memory/m.memory.md": ""}) / "memory/m.memory.md"
    path.write_bytes(f"{header}One.\nTwo.\n".replace("\n", end).encode())
    space = Space.open(root)
    assert space.edit.set_seed("m", "One.\r\nThree.").outcome == "changed"
    assert path.read_bytes() == f"{header}One.\nThree.\n".replace("\n", end).encode()
    assert space.edit.set_seed("m", space.memory("m").seed).outcome == "unchanged"


def test_a_refused_text_writes_nothing(root):
    write_files(root, {"memory/m.memory.md": "Old.\n", "agents/a.agent.md": "Old.\n"})
    edit, before = Space.open(root).edit, snapshot(root)
    for set_text, name in (edit.set_seed, "m"), (edit.set_instructions, "a"):
        with pytest.raises(RefusedError, match="has changed"):
            set_text(name, "New.", expected_digest="another")
        with pytest.raises(RefusedError, match="read as the file's settings"):
            set_text(name, "---\nshared: true\n---\nNew.")
        with pytest.raises(RefusedError, match="would leave errors"):
            set_text(name, f"The key is {GITHUB_TOKEN}")
    assert snapshot(root) == before


def test_commands_trace_their_edits_only_where_there_is_a_store(root):
    write_files(root, {"agents/a.agent.md": "Help.\n"})
    cli("new", "memory", "m", cwd=root)
    assert not (root / ".spacekit").exists()
    with Space.open(root, instance="eu") as space:
        space.run("a").close()
        cli("attach", "a", "m", "--instance", "eu", "--actor", "lee", cwd=root)
        [event] = space.traces.events()
    assert (event["actor"], event["path"]) == ("lee", "agents/a.agent.md")


@pytest.mark.parametrize("store", ["agents/a.agent.md", "mysql://db/x", "missing/store.db"])
def test_a_store_that_fails_stops_no_edit(root, store):
    write_files(root, {"agents/a.agent.md": "Help.\n"})
    done = cli("new", "memory", "m", cwd=root, env={"SPACEKIT_STORE": store})
    assert "not traced" in done.stderr and (root / "memory/m.memory.md").exists()
