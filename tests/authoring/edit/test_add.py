"""`add` and `attach`, with the files that people really have."""

import os
import shutil
import subprocess

import pytest

from spacekit import RefusedError, Space
from tests.support import BIN, cli, cli_json, notes_space, write_files

BODY = "# Title\r\n\r\nText with --- and *stars*.  \r\n"


@pytest.fixture
def space(root):
    with Space.open(write_files(root, notes_space()), ":memory:") as opened:
        yield opened


def add(space, tmp_path, name, header, **options):
    text = f"---\n{header}\n---\n".replace("\n", "\r\n") + BODY
    return space.edit.add([write_files(tmp_path, {name: text}) / name], **options)[0]


@pytest.mark.parametrize(
    ("header", "globs"),
    [
        ("globs: *.ts,*.tsx\nalwaysApply: false", ("*.ts", "*.tsx")),
        ("globs: **/*.{ts,tsx}, docs/**  # why", ("**/*.{ts,tsx}", "docs/**")),
        ('globs: [*.ts, "it\'s/*"]', ("*.ts", "it's/*")),
        ("globs: {src,lib}/**", ("{src,lib}/**",)),
        ('globs: ["*.ts", "*.js"]', ("*.ts", "*.js")),
        ("paths:\n  - **/*.go\n  - go.mod", ("**/*.go", "go.mod")),
        ("applyTo: '**/*.yaml, **/*.yml'", ("**/*.yaml", "**/*.yml")),
        ("applyTo: **", ("**",)),
        ("globs: *.ts\nalwaysApply: true", ()),
        ("globs:", ()),
    ],
)
def test_a_rule_comes_in_unchanged_with_its_globs(space, root, tmp_path, header, globs):
    assert add(space, tmp_path, "rule.mdc", header).notes == ()
    assert (root / "memory/rule.memory.md").read_bytes() == (tmp_path / "rule.mdc").read_bytes()
    notes = space.edit.attach("a", "rule").notes
    assert space.agent("a").read_of("rule").paths == ()
    assert ("--paths-from-header" in "".join(notes)) == bool(globs)
    notes = space.edit.attach("a", "rule", paths_from_header=True).notes
    assert space.agent("a").read_of("rule").paths == globs
    assert ("it is in every prompt" in "".join(notes)) != bool(globs)


@pytest.mark.parametrize(
    ("name", "header", "now", "said"),
    [
        (
            "x.md",
            "argument-hint: [order] [--fast|--slow]",
            'hint: "[order] [--fast|--slow]"',
            "quotes",
        ),
        ("x.md", "made: {{date}} {{time}}", 'made: "{{date}} {{time}}"', "quotes"),
        ("x.md", "description: Use when: asked\n  twice", '"Use when: asked twice"', "quotes"),
        ("x.md", "kind: meeting", "original_kind: meeting", "renamed"),
        ("x.agent.md", "model: [a, b]", "original_model: [a, b]", "renamed"),
        ("x.agent.md", "model:\n- a\n- b", "original_model:\r\n- a", "renamed"),
        ("x.agent.md", "memory: project", "original_memory: project", "renamed"),
    ],
)
def test_another_programs_header_is_mended_and_named(
    space, root, tmp_path, name, header, now, said
):
    edit = add(space, tmp_path, name, f"title: 'Kept'  # too\n{header}\nlast: 1")
    text = (root / edit.path).read_bytes().decode()
    assert text.startswith("---\r\ntitle: 'Kept'  # too\r\n") and now in text
    assert text.endswith(f"\r\nlast: 1\r\n---\r\n{BODY}")
    assert edit.notes[0].startswith(f"{edit.path}:3: ") and said in edit.notes[0]
    assert space.edit.add([tmp_path / name])[0].outcome == "unchanged"


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("x.md", "scope: [user"),
        ("x.md", "scope: whole project"),
        ("x.md", "title: A note\n  scope: user"),
        ("x.md", "kind: exmaples"),
        ("x.md", "retention_days: soon"),
        ("x.md", "spacekit: {review: required"),
        ("x.memory.md", "kind: meeting"),
        ("x.agent.md", "memory: notes"),
        ("x.agent.md", "memory:\n  read: [notes"),
    ],
)
def test_a_broken_setting_stays_an_error(space, tmp_path, name, header):
    with pytest.raises(RefusedError, match="Nothing was written"):
        add(space, tmp_path, name, header)


def test_skip_invalid_adds_the_rest_and_names_each(root, tmp_path):
    files = {
        "good.md": "Good.",
        "bad.md": "---\nscope: [\n---\n",
        "latin.md": b"caf\xe9",
        "needs.agent.md": "---\nmemory: {read: in/bad}\n---\n",
        "taken.md": "Other.",
    }
    write_files(root, notes_space() | {"memory/in/taken.memory.md": "Mine."})
    folder = write_files(tmp_path / "in", files)
    assert "--skip-invalid" in cli("add", folder, cwd=root, code=1).stderr
    (folder / "taken.md").rename(tmp_path / "taken.md")
    assert "--skip-invalid" in cli("add", folder, cwd=root, code=1).stderr
    assert "--skip-invalid" not in cli("add", folder / "bad.md", cwd=root, code=1).stderr
    (tmp_path / "taken.md").rename(folder / "taken.md")
    done = cli_json("add", folder, "--skip-invalid", "--attach", "a", cwd=root)["files"]
    skipped = {os.path.basename(one["path"]) for one in done if one["outcome"] == "skipped"}
    assert skipped == files.keys() - {"good.md"}
    assert all(one["notes"] for one in done if one["outcome"] == "skipped")
    assert "Good." in cli("prompt", "a", cwd=root).stdout


def test_links_that_are_not_followed_are_named(space, tmp_path):
    folder = write_files(tmp_path / "in", {"a.md": "A."})
    (folder / "linked").symlink_to(write_files(tmp_path / "far", {"b.md": "B."}))
    (folder / "gone.md").symlink_to("nowhere")
    added, gone, linked = space.edit.add([folder])
    assert (added.outcome, gone.outcome, linked.outcome) == ("created", "skipped", "skipped")
    assert "link to a folder" in linked.notes[0] and linked.path == str(folder / "linked")


def test_many_rules_are_attached_in_one_edit(space, tmp_path):
    rules = {f"rules/r{n}.mdc": f"---\nglobs: *.x{n}\n---\nRule {n}." for n in range(300)}
    write_files(tmp_path, rules | {".cursorrules": "Old rules."})
    paths = [tmp_path / ".cursorrules", tmp_path / "rules"]
    space.edit.add(paths, attach="a")
    assert len(space.agent("a").reads) == 302
    assert space.preview("a", paths=["a.x7"]).count("Rule ") == 1
    assert {edit.outcome for edit in space.edit.add(paths, attach="a")} == {"unchanged"}


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("---\ndescription: Lessons from ticket #77 about refunds\n---\n", "cut-by-comment", 2),
        ("---\ndescription: #77 and more\n---\n", "cut-by-comment", 2),
        ("Read\n\n@AGENTS.md\n", "not-expanded", 3),
        ("See @docs/style.md.", "not-expanded", 1),
        ("---\n---\nWe open: ![[Opening hours]]", "not-expanded", 3),
        ('+++\ntitle = "Tea"\n+++\nText', "foreign-header", 1),
        ('{"title": "Tea"}\nText', "foreign-header", 1),
        ('+++\nscope = "user"\n+++\nText', "misplaced-settings", 2),
        ('{\n  "title": "Tea",\n  "scope": "user"\n}\nText', "misplaced-settings", 3),
        ('{"scope": "user"}', "misplaced-settings", 1),
        ("---\ndescription: C# tips # a comment\n---\n", None, None),
        ('---\ndescription: "Ticket #77"\n---\n', None, None),
        ("`@AGENTS.md`, ann@example.md, @Override\n\n```\n@AGENTS.md\n```\n", None, None),
        ('{"kind": "Pod"}', None, None),
        ("---\nmode: x\nshares: 3\nscore: 9\n---\n", None, None),
    ],
)
def test_what_would_pass_unnoticed_has_a_finding(space, root, text, code, line):
    write_files(root, {"memory/notes.memory.md": text})
    assert [(one.code, one.line) for one in space.validate()] == [(code, line)] * bool(code)


def test_an_agents_file_has_the_same_checks(space, root):
    write_files(root, {"agents/b.agent.md": "---\nmode: plan\n---\n@AGENTS.md\n"})
    assert [(one.code, one.line) for one in space.validate()] == [("not-expanded", 4)]


def test_many_unused_memories_are_one_finding_in_the_text(root):
    write_files(root, notes_space() | {f"memory/m{n}.memory.md": "" for n in range(50)})
    text = cli("validate", cwd=root).stdout
    assert text.count("unused-memory") == 1 and "No agent uses 50 memories" in text
    assert len(cli_json("validate", cwd=root)["findings"]) == 50


def test_a_folder_of_code_is_not_taken_for_the_space(root):
    write_files(root, notes_space() | {"src/agents/planner.py": "", "src/memory/README.md": ""})
    assert "Seed." in cli("prompt", "a", cwd=root / "src/agents").stdout
    assert "notes" in cli("list", cwd=root / "src").stdout
    (root / "new/memory").mkdir(parents=True)
    cli("new", "memory", "first", cwd=root / "new")
    assert (root / "new/memory/first.memory.md").exists()


@pytest.mark.slow
def test_names_match_exactly_on_a_disk_that_ignores_case(tmp_path):
    """On a real exFAT disk. The mount is in a namespace of its own, which ends with the script."""
    if not (shutil.which("mount.exfat-fuse") and os.access("/dev/loop-control", os.W_OK)):
        pytest.skip("This needs root, exfat-fuse and exfatprogs.")
    write_files(tmp_path / "space", notes_space())
    script = f"""
        truncate -s 8M disk && mkfs.exfat disk && mkdir on || exit 1
        mount -t exfat-fuse -o loop disk on || exit 77
        trap 'cd .. && umount on' EXIT
        cp -r space/* on && cd on && test -f agents/A.agent.md || exit 1
        for name in a A; do {BIN}/spacekit prompt $name --store :memory: 2>&1; done
        {BIN}/spacekit new memory NOTES 2>&1; cat memory/notes.memory.md
    """
    done = subprocess.run(
        ["unshare", "--mount", "bash", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    if done.returncode == 77:
        pytest.skip(f"No disk can be mounted here: {done.stderr}")
    assert done.stdout.count("Seed.") == 2, done.stdout + done.stderr
    assert "There is no agent 'A'" in done.stdout and "name-collision" in done.stdout
