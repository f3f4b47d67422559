"""`sync`: the clients' instruction files follow the Space, and people's own text stays."""

import json
import shutil
import subprocess

import frontmatter
import pytest

from spacekit import DefinitionError, RefusedError, Space
from spacekit.definitions.clients import CLAUDE_RULE
from tests.authoring.clients.conftest import CODER, FILES
from tests.authoring.clients.support import ALL, files_in, outcomes
from tests.support import BIN, cli, cli_json, commit_all, git, remember, write_files

RULES = (
    ".claude/rules/spacekit-go.md",
    ".cursor/rules/spacekit-go.mdc",
    ".github/instructions/spacekit-go.instructions.md",
)


def use(top, *clients):
    write_files(
        top, {"spacekit.toml": f'[clients]\nagent = "coder"\nuse = {json.dumps(clients)}\n'}
    )


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_each_client_gets_each_text_once_and_in_its_own_form(top, space):
    use(top, *ALL)
    remember(space, "An entry of one user.", agent="coder")
    made = ("AGENTS.md", "GEMINI.md", *RULES)
    assert outcomes(space.clients.sync()) == dict.fromkeys(made, "created")
    shared, gemini, *rules = ((top / path).read_text() for path in made)
    assert "Work in small steps." in shared and "Name things plainly." in shared
    assert "source=memory/style.memory.md" in shared
    assert "- `**/*.go`, `*.{mod,sum}`: `go` (`memory/go.memory.md`)" in shared
    assert "- `runbook` (`memory/runbook.memory.md`): When it is down" in shared
    assert "Wrap errors" not in shared and "Restart" not in shared
    assert "\n@./AGENTS.md\n" in gemini and "Name things" not in gemini
    assert frontmatter.loads(rules[0]).metadata == {"paths": ["**/*.go", "*.{mod,sum}"]}
    assert "\nalwaysApply: false\nglobs: **/*.go,**/*.mod,**/*.sum\n---\n" in rules[1]
    header = {"description": "Go: errors", "applyTo": "**/*.go,**/*.mod,**/*.sum"}
    assert frontmatter.loads(rules[2]).metadata == header
    assert all("-->\nWrap errors with context.\n" in rule for rule in rules)
    assert not any(b"one user" in (data or b"") for data in files_in(top).values())
    assert space.clients.sync().files == ()


def test_only_a_client_without_rules_needs_the_list_of_paths(top, space):
    use(top, "cursor")
    assert set(outcomes(space.clients.sync())) == {"AGENTS.md", RULES[1]}
    assert "*.go" not in (top / "AGENTS.md").read_text()


def test_the_output_depends_on_neither_the_order_of_clients_nor_the_folder(top, space, tmp_path):
    other = write_files(tmp_path / "elsewhere", FILES)
    use(top, *ALL)
    use(other, *ALL[::-1])
    space.clients.sync()
    cli("sync", cwd=other)
    assert files_in(top) | {"spacekit.toml": b""} == files_in(other) | {"spacekit.toml": b""}


@pytest.mark.parametrize(
    "own",
    [
        b"",
        b"\n",
        b"\xef\xbb\xbf",
        b"Mine.",
        b"Mine.\n\n\n",
        b"\xef\xbb\xbf# Mine\r\n\r\nText \r\n",
        b"a\r\nb\nc\x0cd",
    ],
)
def test_own_text_stays_byte_for_byte(top, space, own):
    write_files(top, {"AGENTS.md": own})
    use(top, "codex")
    space.clients.sync()
    synced = (top / "AGENTS.md").read_bytes()
    assert synced.startswith(own)
    (top / "AGENTS.md").write_bytes(synced + b"Below.\r\n")
    edit(top / "memory/style.memory.md", "plainly", "briefly")
    space.clients.sync()
    again = (top / "AGENTS.md").read_bytes()
    assert again.startswith(own) and again.endswith(b"Below.\r\n") and b"briefly" in again
    (top / "AGENTS.md").write_bytes(again.removesuffix(b"Below.\r\n"))
    use(top)
    space.clients.sync()
    assert (top / "AGENTS.md").read_bytes() == own


@pytest.mark.parametrize("path", ["AGENTS.md", *RULES])
def test_a_hand_edit_is_reported_and_kept(top, space, path):
    use(top, *ALL)
    space.clients.sync()
    edit(top / path, "plainly" if path == "AGENTS.md" else "context", "care")
    before = files_in(top)
    with pytest.raises(RefusedError, match=rf"{path}: .*edited by hand.* is memory/(style|go)\."):
        space.clients.sync()
    assert outcomes(space.clients.sync(check=True)) == {path: "edited"}
    with pytest.raises(RefusedError, match="edited by hand"):
        space.clients.uninstall(ALL)
    assert files_in(top) == before
    assert outcomes(space.clients.sync(force=True)) == {path: "changed"}
    assert "care" not in (top / path).read_text()


def test_the_same_edit_in_the_source_settles_it(top, space):
    use(top, "codex")
    space.clients.sync()
    for path in ("AGENTS.md", "memory/style.memory.md"):
        edit(top / path, "plainly", "briefly")
    assert space.clients.sync().files == ()


def test_a_checkout_with_other_line_ends_is_neither_stale_nor_edited(top, space):
    use(top, *ALL)
    space.clients.sync()
    for path, data in files_in(top).items():
        if data:
            (top / path).write_bytes(data.replace(b"\n", b"\r\n"))
    assert space.clients.sync(check=True).files == ()


def test_a_rule_goes_with_its_memory_and_other_rules_stay(top, space):
    write_files(top, {".cursor/rules/go.mdc": "Mine.\n", ".cursor/rules/odd.mdc": b"\xff\xfe"})
    use(top, *ALL)
    space.clients.sync()
    space.edit.detach("coder", "go")
    space.edit.delete_memory("go")
    assert outcomes(space.clients.sync()) == {"AGENTS.md": "changed"} | dict.fromkeys(
        RULES, "deleted"
    )
    assert (top / ".cursor/rules/go.mdc").read_text() == "Mine.\n"
    assert not (top / ".claude").exists()


def test_a_file_with_no_mark_is_never_overwritten(top, space):
    write_files(top, {RULES[0]: "Mine.\n"})
    use(top, "claude")
    with pytest.raises(RefusedError, match="in the way"):
        space.clients.sync(force=True)


def test_added_text_is_replaced_and_comes_back(top, space):
    originals = {
        "AGENTS.md": "# Shop\r\n\r\nRun the linter first.",
        "CLAUDE.md": "\ufeffAsk before deleting files.\n",
        ".cursorrules": "Prefer small functions.\n",
        ".cursor/rules/ts.mdc": "---\nglobs: *.ts,*.tsx\nalwaysApply: false\n---\nNo any type.\n",
        ".cursor/rules/all.mdc": "---\nglobs: *.c\nalwaysApply: true\n---\nKeep lines short.\n",
    }
    write_files(top, originals)
    space.edit.add([top / path for path in originals], attach="coder")
    before = files_in(top)
    assert not any(
        "twice" in text for text in space.clients.install(["claude", "cursor"], sync=True).warnings
    )
    outside = {p: d for p, d in files_in(top).items() if d and not p.startswith("memory/")}
    for text in (b"Run the linter", b"Ask before", b"Prefer small", b"Keep lines"):
        holders = [path for path, data in outside.items() for _ in range(data.count(text))]
        assert sorted(holders) == [CLAUDE_RULE, "AGENTS.md"]
    assert b"globs: **/*.ts,**/*.tsx\n" in outside[".cursor/rules/ts.mdc"]
    assert b"source=memory/ts.memory.md" in outside[".cursor/rules/ts.mdc"]
    assert ".cursor/rules/all.mdc" not in outside
    space.clients.uninstall(["claude", "cursor"])
    assert files_in(top) == before


def test_the_source_may_change_and_the_file_grow_between_add_and_sync(top, space):
    write_files(top, {"AGENTS.md": "Run the linter first.\n"})
    space.edit.add([top / "AGENTS.md"], attach="coder")
    edit(top / "memory/AGENTS.memory.md", "linter", "tests")
    write_files(top, {"AGENTS.md": "Above.\nRun the linter first.\nBelow.\n"})
    use(top, "codex")
    space.clients.sync()
    text = (top / "AGENTS.md").read_text()
    assert text.startswith("Above.\n<!-- spacekit:begin") and text.endswith("end -->\nBelow.\n")
    assert "Run the tests" in text and "linter" not in text
    space.clients.uninstall("codex")
    assert (top / "AGENTS.md").read_text() == "Above.\nRun the tests first.\nBelow.\n"


@pytest.mark.parametrize("story", ["changed there", "not attached", "never added", "not in use"])
def test_other_text_is_not_replaced(top, space, story):
    own = "Ask before deleting files.\nAlways run the linter.\n"
    write_files(top, {"CLAUDE.md": own})
    if story == "never added":
        write_files(top, {"memory/style.memory.md": own})
    else:
        space.edit.add([top / "CLAUDE.md"], attach=None if story == "not attached" else "coder")
    if story == "changed there":
        write_files(top, {"CLAUDE.md": (own := own.replace("Always", "Then"))})
    use(top, "cursor" if story == "not in use" else "claude")
    warnings = space.clients.sync().warnings
    assert (top / "CLAUDE.md").read_text().startswith(own)
    assert any("CLAUDE.md also has" in text for text in warnings) == (story != "not attached")


def test_two_files_with_one_text_give_it_once(top, space):
    write_files(top, dict.fromkeys(["AGENTS.md", "CLAUDE.md"], "Run the linter first.\n"))
    _, copy, _ = space.edit.add([top / "AGENTS.md", top / "CLAUDE.md"], attach="coder")
    assert "not attached" in copy.notes[0]
    space.clients.install("claude", sync=True)
    assert (top / "AGENTS.md").read_text().count("linter") == 1
    assert "linter" not in (top / "CLAUDE.md").read_text()


@pytest.mark.parametrize(("link", "file"), [("CLAUDE.md", "AGENTS.md"), ("AGENTS.md", "CLAUDE.md")])
def test_linked_files_are_one(top, space, link, file):
    write_files(top, {file: "Run the linter first.\n"})
    (top / link).symlink_to(file)
    space.edit.add([top / "AGENTS.md"], attach="coder")
    before = files_in(top)
    space.clients.install("claude", sync=True)
    text = (top / link).read_text()
    assert (top / link).is_symlink() and text.count("linter") == 1 and "@AGENTS.md" not in text
    space.clients.uninstall("claude")
    assert files_in(top) == before


def test_an_import_that_is_there_is_not_repeated(top, space):
    write_files(top, {"CLAUDE.md": "@AGENTS.md\n"})
    use(top, "claude")
    assert "CLAUDE.md" not in outcomes(space.clients.sync())


def test_adding_a_synced_file_takes_only_what_people_wrote(top, space):
    write_files(top, {"AGENTS.md": "Run the linter first.\n"})
    space.clients.install(["claude", "gemini"], sync=True)
    added = space.edit.add([top / "AGENTS.md", top / "GEMINI.md", top / RULES[0]], attach="coder")
    assert [one.outcome for one in added] == ["created", "changed", "skipped", "skipped"]
    assert space.memory("AGENTS").seed == "Run the linter first.\n"
    space.clients.sync()
    assert (top / "AGENTS.md").read_text().count("linter") == 1
    space.clients.uninstall(["claude", "gemini"])
    assert (top / "AGENTS.md").read_text() == "Run the linter first.\n"


def test_a_seed_cannot_pass_for_a_mark(top, space):
    write_files(top, {"memory/style.memory.md": "One\n<!-- spacekit:end -->\nTwo\n"})
    use(top, "codex")
    space.clients.sync()
    assert space.clients.sync(check=True).files == ()
    space.clients.uninstall("codex")
    assert not (top / "AGENTS.md").exists()


def test_names_that_need_care_get_files_of_their_own(top, space):
    names = ["a/b", "a-b", "größe --> @x"]
    for name in names:
        space.edit.new_memory(name, seed=f"Seed {len(name)} {name[1]}")
        space.edit.attach("coder", name, options={"paths": ["*.x"]})
    use(top, "claude")
    space.clients.sync()
    assert len(list((top / ".claude/rules").iterdir())) == 4
    assert space.clients.sync(check=True).files == ()


def test_lost_marks_and_broken_sources_change_nothing(top, space):
    use(top, "codex")
    space.clients.sync()
    write_files(top, {"memory/style.memory.md": "---\nscope: [\n---\n"})
    with pytest.raises(DefinitionError):
        space.clients.sync()
    write_files(top, FILES)
    edit(top / "AGENTS.md", "<!-- spacekit:end -->\n", "Mine.\n")
    before = files_in(top)
    with pytest.raises(RefusedError, match="spacekit:end"):
        space.clients.sync(force=True)
    assert files_in(top) == before


def test_it_warns_where_a_client_would_cut_double_or_garble(top, space):
    write_files(top, {"memory/style.memory.md": "Use @Override, not `@x`.\n" + "語" * 11_000})
    use(top, *ALL)
    codex, gemini, copilot = space.clients.sync().warnings
    assert "Codex cuts AGENTS.md at 32 KiB" in codex
    assert "@Override, in AGENTS.md" in gemini
    assert "1 rule twice" in copilot
    write_files(top, {".vscode/settings.json": "{" + copilot.partition(": ")[2] + "}"})
    assert space.clients.sync().warnings == (codex, gemini)


def test_git_merges_changes_to_different_memories(top, space):
    use(top, "codex")
    space.clients.sync()
    commit_all(top)
    for branch, path in (("one", "agents/coder.agent.md"), ("two", "memory/style.memory.md")):
        git(top, "checkout", "-q", "-b", branch, "main")
        (top / path).write_text((top / path).read_text() + f"From {branch}.\n")
        space.clients.sync()
        commit_all(top)
    git(top, "merge", "-q", "one")
    assert space.clients.sync(check=True).files == ()


def test_a_space_in_a_subfolder_writes_at_the_top_and_may_move(tmp_path):
    top = write_files(tmp_path, {f"ai/{path}": text for path, text in FILES.items()})
    commit_all(top)
    cli("install", "--sync", "claude", cwd=top)
    assert "source=ai/memory/style.memory.md" in (top / "AGENTS.md").read_text()
    shutil.copytree(top / "ai", top / "other")
    with Space.open(top / "other") as other, pytest.raises(RefusedError, match="Space in ai"):
        other.clients.sync()
    shutil.rmtree(top / "ai")
    cli("sync", cwd=top)
    assert "source=other/memory/go" in (top / RULES[0]).read_text()


def test_check_exits_with_1_while_files_are_stale(top):
    assert "spacekit install" in cli("sync", cwd=top, code=1).stderr
    use(top, "codex")
    assert "would create AGENTS.md" in cli("sync", "--check", cwd=top, code=1).stdout
    assert not (top / "AGENTS.md").exists()
    assert cli_json("sync", cwd=top / "memory")["files"][0]["outcome"] == "created"
    cli("sync", "--check", cwd=top)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('agent = "coder"\nuse = ["claud"]', "'use' must be a list of claude"),
        ('use = ["claude"]', "names no agent"),
        ('agent = "nobody"', "'nobody', which does not exist"),
        ('agent = "coder"\nuses = []', "no key 'uses'"),
    ],
)
def test_validate_checks_the_table(top, space, table, said):
    write_files(top, {"spacekit.toml": f"[clients]\n{table}\n"})
    [finding] = space.validate()
    assert said in finding.message


@pytest.mark.slow
def test_watch_keeps_the_files_in_step_and_outlives_an_error(top):
    use(top, "codex")
    command = [BIN / "spacekit", "watch", "--sync", "--json"]
    with subprocess.Popen(command, cwd=top, stdout=subprocess.PIPE) as watch:
        try:
            assert json.loads(watch.stdout.readline())["sync"]["files"][0]["path"] == "AGENTS.md"
            write_files(top, {"agents/coder.agent.md": "---\nmemory: [\n---\n"})
            assert json.loads(watch.stdout.readline())["sync"] is None
            write_files(top, {"agents/coder.agent.md": CODER + "And test.\n"})
            assert json.loads(watch.stdout.readline())["sync"]["files"]
            assert "And test." in (top / "AGENTS.md").read_text()
        finally:
            watch.terminate()


def added_and_installed(top, space, files, *clients):
    write_files(top, files)
    space.edit.add([top / path for path in files], attach="coder")
    return space.clients.install(clients, sync=True)


def test_the_same_words_written_again_later_stay(top, space):
    added_and_installed(top, space, {"CLAUDE.md": "Run the linter.\n"}, "claude")
    later = (top / "CLAUDE.md").read_text() + "For releases:\nRun the linter.\n"
    write_files(top, {"CLAUDE.md": later})
    assert space.clients.sync().files == ()


@pytest.mark.parametrize("story", ["moved", "renamed and edited", "deleted"])
def test_an_added_text_follows_its_memory_or_is_named_as_lost(top, space, story):
    added_and_installed(top, space, {"CLAUDE.md": "Run the linter.\n"}, "claude")
    space.edit.detach("coder", "CLAUDE")
    (top / "memory/CLAUDE.memory.md").unlink()
    texts = {
        "moved": "Run the linter.\n",
        "renamed and edited": "---\nrenamed_from: CLAUDE\n---\nLint.\n",
    }
    write_files(top, {"memory/project.memory.md": texts.get(story, "Other.")})
    space.clients.sync()
    warnings = space.clients.uninstall("claude").warnings
    restored = {"moved": b"Run the linter.\n", "renamed and edited": b"Lint.\n"}
    assert files_in(top).get("CLAUDE.md") == restored.get(story)
    assert any("CLAUDE.md had is not put back" in text for text in warnings) == (story == "deleted")


def test_the_same_text_for_other_files_is_no_copy(top, space):
    headers = {
        "a": "alwaysApply: false",
        "b": "alwaysApply: true",
        "c": "globs: *.c",
        "d": "globs: *.d",
    }
    rules = {
        f".cursor/rules/{name}.mdc": f"---\n{headers[name]}\n---\nNo secrets.\n" for name in headers
    }
    write_files(top, rules)
    space.edit.add([top / ".cursor/rules"], attach="coder")
    space.edit.detach("coder", "rules/d")
    space.clients.install("cursor", sync=True)
    assert "No secrets." in (top / "AGENTS.md").read_text()
    assert (top / ".cursor/rules/d.mdc").read_text() == rules[".cursor/rules/d.mdc"]


def test_a_copilot_rule_keeps_its_scope(top, space):
    rule = "---\napplyTo: '*.ts'\nexcludeAgent: x\n---\nNo any.\n"
    files = {
        ".github/instructions/ts.instructions.md": rule.replace("\n", "\r\n"),
        ".github/instructions/ask.instructions.md": "Only when asked.\n",
    }
    added_and_installed(top, space, files, "copilot", "cursor")
    assert b'applyTo: "**/*.ts"\r\nexcludeAgent: x\r\n---' in (top / next(iter(files))).read_bytes()
    assert "excludeAgent" not in (top / ".cursor/rules/spacekit-ts.mdc").read_text()
    assert "Only when asked" not in (top / "AGENTS.md").read_text()


def test_the_shared_file_never_imports_itself_and_a_quoted_import_is_none(top, space):
    write_files(top, {"GEMINI.md": "```\n@./AGENTS.md\n```\n"})
    added_and_installed(top, space, {"CLAUDE.md": "@AGENTS.md\n\nBe brief.\n"}, "claude", "gemini")
    assert "@AGENTS.md" not in (top / "AGENTS.md").read_text()
    assert (top / "GEMINI.md").read_text().count("@./AGENTS.md") == 2


def test_a_linked_rule_stays_and_is_warned_of(top, space):
    write_files(
        top, {"ai/c.mdc": "---\nglobs: *.c\n---\nCheck each malloc.\n", ".cursor/rules/.keep": ""}
    )
    (top / ".cursor/rules/c.mdc").symlink_to("../../ai/c.mdc")
    space.edit.add([top / ".cursor/rules"], attach="coder")
    assert any(
        "c.mdc also has" in text for text in space.clients.install("cursor", sync=True).warnings
    )


def test_settings_that_no_longer_fit_the_table_are_warned_of(top, space):
    space.clients.install(["claude", "codex"], sync=True)
    (top / "agents/coder.agent.md").rename(top / "agents/dev.agent.md")
    write_files(top, {"spacekit.toml": '[clients]\nagent = "dev"\nuse = ["codex"]\n'})
    claude, codex = space.clients.sync().warnings
    assert "`spacekit uninstall claude`" in claude and "still starts the agent 'coder'" in codex


def test_a_merge_conflict_is_called_one(top, space):
    use(top, "codex")
    space.clients.sync()
    edit(
        top / "AGENTS.md",
        "Name things",
        "<<<<<<< HEAD\nOne\n=======\nTwo\n>>>>>>> two\nName things",
    )
    with pytest.raises(RefusedError, match="merge conflict"):
        space.clients.sync()


@pytest.mark.slow
def test_force_names_what_it_drops_and_takes_paths(top, space):
    use(top, *ALL)
    space.clients.sync()
    edit(
        top / "AGENTS.md", "Name things", "<<<<<<< HEAD\nOne\n=======\nTwo\n>>>>>>> b\nName things"
    )
    edit(top / RULES[1], "context", "care")
    refusal = cli("sync", cwd=top, code=1).stderr
    assert "AGENTS.md: generated text has a merge conflict" in refusal and RULES[1] in refusal
    assert "no edit" in cli("sync", "--force", RULES[0], cwd=top, code=1).stderr
    done = cli("sync", "--force", "../AGENTS.md", cwd=top / "memory", code=1)
    assert "changed AGENTS.md" in done.stdout and f"edited by hand: {RULES[1]}" in done.stdout
    assert "care" in (top / RULES[1]).read_text() and "<<<" not in (top / "AGENTS.md").read_text()
    done = cli("sync", "--force", cwd=top)
    assert "-Wrap errors with care." in done.stdout and f"{RULES[1]}: --force drops" in done.stderr


@pytest.mark.slow
def test_a_new_clone_tells_stale_text_from_a_committed_edit(top, space, tmp_path):
    use(top, *ALL)
    space.clients.sync()
    commit_all(top)
    for number in range(15):  # Nobody syncs.
        write_files(top, {"memory/go.memory.md": f"Rule {number}.\n"})
        commit_all(top)
    edit(top / "AGENTS.md", "plainly", "by hand")
    commit_all(top)
    git(tmp_path, "clone", "-q", top, "clone")
    with Space.open(tmp_path / "clone") as clone:
        expected = {"AGENTS.md": "edited"} | dict.fromkeys(RULES, "changed")
        assert outcomes(clone.clients.sync(check=True)) == expected


@pytest.mark.parametrize(
    ("glob", "for_claude", "for_others"),
    [
        ("src/api/", "src/api/", "src/api/**"),
        ("/Makefile", "/Makefile", "Makefile,Makefile/**"),
        ("./src/**", "/src/**", "src/**"),
        ("src/**", "src/**/*", "src/**"),
        ("*.go", "*.go", "**/*.go"),
        ("docs/", "docs/", "**/docs/**"),
        ("src/api", "src/api", "src/api,src/api/**"),
    ],
)
def test_a_glob_is_written_in_each_clients_dialect(top, space, glob, for_claude, for_others):
    space.edit.attach("coder", "go", options={"paths": [glob]})
    use(top, *ALL)
    space.clients.sync()
    claude, cursor, copilot = ((top / path).read_text() for path in RULES)
    assert frontmatter.loads(claude)["paths"] == [for_claude]
    assert frontmatter.loads(copilot)["applyTo"] == for_others
    assert f"\nglobs: {for_others}\n" in cursor


def test_a_glob_that_cannot_mean_the_same_is_a_finding(top, space):
    space.edit.attach("coder", "go", options={"paths": ["*.go", "!**/*_test.go"]})
    use(top, "claude")
    assert space.validate() == []
    use(top, *ALL)
    [finding] = space.validate()
    assert "Cursor and Copilot cannot leave out !**/*_test.go" in finding.message
    assert finding.message in str(space.clients.sync().warnings)
    assert "_test" not in (top / RULES[2]).read_text()


def test_globs_in_a_rules_source_say_where_they_live(top, space):
    rule = {".cursor/rules/ts.mdc": "---\nglobs: *.ts\n---\nNo any.\n"}
    assert not added_and_installed(top, space, rule, "cursor").warnings[1:]
    assert not space.validate()
    edit(top / "memory/ts.memory.md", "*.ts", "*.tsx")
    [finding] = space.validate()
    assert "agents/coder.agent.md" in finding.message and finding.code == "client-glob"
    assert finding.message in str(space.clients.sync().warnings)
    cli("attach", "coder", "ts", "--paths-from-header", cwd=top)
    space.clients.sync()
    assert space.validate() == [] and "**/*.tsx" in (top / ".cursor/rules/ts.mdc").read_text()


@pytest.mark.parametrize("ignored", ["CLAUDE.md", ".claude/", "AGENTS.md"])
def test_no_text_moves_from_or_to_a_file_that_git_ignores(top, space, ignored):
    write_files(top, {"CLAUDE.md": "Ask before deleting files.\n"})
    space.edit.add([top / "CLAUDE.md"], attach="coder")
    write_files(top, {".gitignore": ignored})
    space.clients.install("claude", sync=True)
    assert (top / "CLAUDE.md").read_text().startswith("Ask before deleting files.\n")


def test_claude_keeps_the_imports_that_it_had(top, space):
    write_files(top, {"AGENTS.md": "By hand.\n", "docs/db.md": "Tables.\n"})
    own = "@AGENTS.md\n\nSee @docs/db.md, not `@docs/db.md`.\n"
    added_and_installed(top, space, {"CLAUDE.md": own}, "claude")
    assert "\n@AGENTS.md\n" in (top / "CLAUDE.md").read_text()
    assert "See @../../docs/db.md, not `@docs/db.md`." in (top / CLAUDE_RULE).read_text()
    assert space.clients.sync().files == ()


@pytest.mark.parametrize(
    ("ignored", "own", "line"),
    [
        (".claude/", "CLAUDE.md", "@AGENTS.md"),
        ("CLAUDE.md", "CLAUDE.md", "@AGENTS.md"),
        (".claude/CLAUDE.md", ".claude/CLAUDE.md", "@../AGENTS.md"),
    ],
)
def test_claude_imports_the_text_where_git_would_not_share_its_rule(top, space, ignored, own, line):
    write_files(top, {".gitignore": f"{ignored}\n", own: "Mine.\n"})
    use(top, "claude")
    space.clients.sync()
    assert f"\n{line}\n" in (top / own).read_text() and not (top / CLAUDE_RULE).exists()
    assert space.clients.sync().files == ()


def test_imports_lead_to_the_same_files_in_every_clone(top, space):
    write_files(top, {"Makefile": "", ".claude/Justfile": ""})
    commit_all(top)
    text = "See @../docs/style.md, @notes.local.md and @Justfile. Ask @ann of @types/node.\n"
    added_and_installed(top, space, {".claude/CLAUDE.md": text}, "claude")
    assert (
        "See @../../docs/style.md, @../../.claude/notes.local.md and @../../.claude/Justfile. "
        "Ask @ann of @types/node."
    ) in (top / CLAUDE_RULE).read_text()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("agents/coder.agent.md", "web/**", "*/**"),
        ("memory/web/CLAUDE.memory.md", "modules", "grids"),
    ],
)
def test_a_nested_rule_that_was_changed_is_delivered_and_named(top, space, file, old, new):
    added_and_installed(top, space, {"web/CLAUDE.md": "Use CSS modules.\n"}, "claude")
    rule = top / ".claude/rules/spacekit-web-CLAUDE.md"
    assert not rule.exists()
    edit(top / file, old, new)
    assert "differ now, so Claude Code gets both" in str(space.clients.sync().warnings)
    assert new in rule.read_text()
    assert ("web/CLAUDE" in str(space.clients.uninstall("claude").warnings)) == (new == "grids")


def test_the_first_texts_of_two_branches_merge(top, space):
    write_files(top, {"CLAUDE.md": "Mine.\n", "memory/style.memory.md": ""})
    edit(top / "agents/coder.agent.md", "Work in small steps.\n", "")
    space.clients.install(["claude", "cursor"], sync=True)
    commit_all(top)
    changes = {
        "one": {"agents/coder.agent.md": CODER.replace("mod,sum", "mod")},
        "two": {
            "memory/style.memory.md": "Be plain.\n",
            "memory/go.memory.md": FILES["memory/go.memory.md"].replace("Go: ", "Of "),
        },
    }
    for branch, files in changes.items():
        git(top, "checkout", "-q", "-b", branch, "main")
        write_files(top, files)
        space.clients.sync()
        commit_all(top)
    git(top, "merge", "-q", "--no-edit", "one")
    assert space.clients.sync(check=True).files == ()


def test_globs_that_only_leave_out_get_a_finding(top, space):
    edit(top / "agents/coder.agent.md", '"**/*.go", "*.{mod,sum}"', '"!*_test.go"')
    use(top, "claude")
    assert "applies to none" in str(space.validate())
