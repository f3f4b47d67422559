import pytest
from markdown_it import MarkdownIt

from spacekit import Space
from spacekit.authoring.diff.rendering import as_markdown, as_text
from tests.support import (
    GITHUB_TOKEN,
    WRITER,
    cli,
    cli_json,
    commit_all,
    git,
    notes_space,
    prompt_of,
    remember,
    shown,
    write_files,
)

NOTES, AGENT = "memory/notes.memory.md", "agents/a.agent.md"


@pytest.fixture
def space(open_space, root):
    space = open_space(notes_space() | {"agents/idle.agent.md": "Rest.\n"})
    commit_all(root)
    return space


def statuses(changes):
    return [(change.status, change.old_name, change.name) for change in changes]


def codes(found):
    return [one.code for one in found]


def rename(root, settings="", seed="Seed.\n"):
    (root / NOTES).unlink()
    memory = f"---\n{settings}\n---\n{seed}"
    write_files(root, {"memory/facts.memory.md": memory, AGENT: WRITER.replace("notes", "facts")})


def test_line_ends_are_no_change(space, root):
    write_files(root, {name: text.replace("\n", "\r\n") for name, text in notes_space().items()})
    assert not space.diff().changed
    assert as_text({"": space.diff()}).startswith("No changes")


def test_prompt_sizes_are_those_of_real_runs(space, root):
    before = len(prompt_of(space))
    write_files(root, {NOTES: "Seed.\nMore <b>.\n", "memory/new.memory.md": "New.\n"})
    found, after = space.diff(), len(prompt_of(space))
    assert statuses(found.memories) == [("added", None, "new"), ("changed", None, "notes")]
    assert (found.memories[1].lines_added, found.memories[1].lines_removed) == (1, 0)
    assert [tuple(vars(one).values()) for one in found.affected] == [
        ("a", ("notes",), before, after, after - before)
    ]
    assert not found.warnings


def test_bindings(space, root):
    agent = "---\nmemory:\n  read: [{name: notes, budget: 500}, new]\n---\nHelp.\n"
    write_files(root, {AGENT: agent, "memory/new.memory.md": "New.\n"})
    text = as_text({"": space.diff()})
    assert "a: added read of new\n  a: changed read of notes: budget 32000 -> 500\n" in text
    assert "a: removed write of notes" in text


@pytest.mark.parametrize("seed", ["Seed.\n", "Seed.\nMore.\n"])
def test_a_rename_warns_and_its_remedy_works(space, root, seed):
    remember(space, "A fact.")
    rename(root, seed=seed)
    found = space.diff()
    assert statuses(found.memories) == [("renamed", "notes", "facts")]
    assert (codes(found.warnings), found.bindings, shown(prompt_of(space))) == (["renamed"], (), [])
    remedy = found.warnings[0].help.split("`")[1]
    write_files(root, {"memory/facts.memory.md": f"---\n{remedy}\n---\nAll new.\n"})
    assert statuses(space.diff().memories) == statuses(found.memories)
    assert (space.diff().warnings, shown(prompt_of(space))) == ((), ["A fact."])


def test_dropping_an_earlier_name_warns(space, root):
    rename(root, "renamed_from: notes")
    commit_all(root)
    assert "'facts'" in space.diff("HEAD", "HEAD~").warnings[0].message
    write_files(root, {"memory/facts.memory.md": "Seed.\n"})
    assert "'notes'" in space.diff().warnings[0].message


def test_only_a_writers_rename_warns(space, root):
    git(root, "mv", AGENT, "agents/b.agent.md")
    git(root, "mv", "agents/idle.agent.md", "agents/lazy.agent.md")
    found = space.diff()
    assert statuses(found.agents) == [("renamed", "a", "b"), ("renamed", "idle", "lazy")]
    assert [warning.path for warning in found.warnings] == ["agents/b.agent.md"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("scope: []", "scope: user", ["scope"]),
        ("scope: []\nshared: true", "scope: []", ["shared"]),
        ("scope: [x, y]", "scope: x", ["callers-share", "scope"]),
        ("scope: [x, y]", "scope: [y, x]", []),
    ],
)
def test_settings_warn_exactly_when_entries_are_left_behind(open_space, root, old, new, expected):
    space, context = open_space(notes_space(old)), {"user": "1", "x": "2", "y": "3"}
    commit_all(root)
    remember(space, "A fact.", context=context)
    write_files(root, notes_space(new))
    assert codes(space.diff().warnings) == expected
    assert shown(prompt_of(space, context=context)) == ([] if expected else ["A fact."])


@pytest.mark.parametrize("old, new, warns", [(None, 30, True), (90, 9, True), (9, 90, False)])
def test_a_shorter_retention_is_said_to_hide_entries(open_space, root, old, new, warns):
    space = open_space(notes_space(f"retention_days: {old}" if old else ""))
    commit_all(root)
    write_files(root, notes_space(f"retention_days: {new}"))
    assert codes(space.diff().warnings) == ["retention"] * warns


def test_stating_that_callers_share_is_no_warning(space, root):
    write_files(root, notes_space("scope: []"))
    assert space.diff().warnings == ()


@pytest.mark.parametrize("new", ["", "scope: []", "scope: tenant"])
@pytest.mark.parametrize("renamed", [False, True])
def test_a_lost_scope_key_is_the_first_thing_said(open_space, root, new, renamed):
    space = open_space(notes_space("scope: [tenant, customer]"))
    commit_all(root)
    write_files(root, notes_space(new))
    if renamed:
        rename(root, f"{new}\nrenamed_from: notes")
    found = space.diff()
    assert codes(found.warnings) == ["callers-share", "scope"]
    for rendered in (as_text({"": found}), as_markdown({"": found})):
        _, heading, first, *_ = filter(None, rendered.splitlines())
        assert "Callers would share entries" in heading
        assert "customer would share the entries" in first


def test_a_removed_or_broken_memory_stops_its_agent(space, root):
    (root / NOTES).unlink()
    found = space.diff()
    assert (codes(found.warnings), codes(found.errors)) == (["removed"], ["missing-memory"])
    write_files(root, {NOTES: "---\nunclosed\n"})
    found = space.diff()
    assert (codes(found.warnings), codes(found.errors)) == ([], ["frontmatter"])
    assert "a: cannot run, through notes" in as_text({"": found})


def test_a_binding_to_an_earlier_name_is_told_the_new_one(space, root):
    rename(root, "renamed_from: notes")
    write_files(root, {AGENT: WRITER})
    assert [error.help for error in space.diff().errors] == [
        "It was renamed. Bind 'facts' instead."
    ]


def test_ranges_and_a_space_that_is_new(space, root):
    git(root, "switch", "-qc", "side")
    commit_all(write_files(root, {"memory/side.memory.md": "One.\n", "sub/" + AGENT: "Hi.\n"}))
    git(root, "switch", "-q", "main")
    commit_all(write_files(root, {"memory/main.memory.md": "Two.\n"}))
    assert statuses(space.diff("main...side").memories) == [("added", None, "side")]
    assert space.diff("main..side") == space.diff("main", "side")
    assert len(space.diff("main", "side").memories) == 2
    git(root, "switch", "-q", "side")
    with Space.open(root / "sub", ":memory:") as sub:
        assert statuses(sub.diff("main").agents) == [("added", None, "a")]


def test_users_text_stays_text_and_secrets_stay_out(space, root):
    description = f'description: "<b>`` [x](y)\\n# \\e[31m {GITHUB_TOKEN}"'
    write_files(root, notes_space(description) | {"memory/`<i>*x*|`.memory.md": "Odd.\n"})
    found = space.diff()
    html = MarkdownIt().render(as_markdown({"": found}))
    assert "<code>`&lt;i&gt;*x*|`</code>" in html
    assert not any(tag in html for tag in ("<b>", "<i>", "<a ", "<em>", "<h1>"))
    for form in (html, as_text({"": found}), str(found.as_dict())):
        assert GITHUB_TOKEN not in form
        assert "\x1b" not in form


def test_the_command(space, root):
    rename(root)
    assert cli_json("diff", cwd=root)["warnings"][0]["code"] == "renamed"
    assert "- renamed `notes` to `facts`" in cli("diff", "--markdown", cwd=root).stdout
    assert "names no commit" in cli("diff", "nope", cwd=root, code=1).stderr
    cli("diff", "--json", "--format", "markdown", cwd=root, code=2)


@pytest.mark.parametrize("setting", ["scope: user", "shared: true"])
def test_the_remedy_for_a_changed_setting(space, root, setting):
    write_files(root, notes_space(setting))
    [warning] = space.diff().warnings
    assert warning.help.startswith("Revert the change.")
    assert warning.help.split("`")[1::2] == [
        "spacekit store list --memory notes",
        "spacekit remember --from",
        "spacekit store erase",
    ]


def test_a_secret_in_a_binding_stays_out_of_the_json(space, root):
    write_files(root, {AGENT: WRITER.replace("notes", GITHUB_TOKEN)})
    report = str(space.diff().as_dict())
    assert "[redacted]" in report and GITHUB_TOKEN not in report
