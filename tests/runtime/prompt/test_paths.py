"""The read option `paths`."""

import asyncio

import pytest

from spacekit import RefusedError
from spacekit.definitions.catalog import parse_agent
from spacekit.definitions.globs import any_matches
from tests.support import (
    cli,
    cli_json,
    git,
    notes_space,
    prompt_of,
    shown,
    with_options,
    write_files,
)

FILES = notes_space("description: Go", with_options('paths: ["**/*.go", go.mod]'))


def test_it_is_in_the_prompt_only_for_a_matching_path(open_space):
    space = open_space(FILES)
    with space.run("a") as run:
        run.remember_many(["Plain.", {"text": "Pinned.", "pin": True}])
        assert run.recall("seed")
    for paths in (None, [], ["main.tf"]):
        prompt = prompt_of(space, paths=paths)
        assert "Seed." not in prompt and shown(prompt) == ["Pinned."]
        assert "it is for **/*.go, go.mod. Use `recall`" in prompt
    with space.run("a", paths=["main.tf", "cmd/main.go"]) as run:
        assert "Seed." in run.prompt and len(shown(run.prompt)) == 2
    assert run.events[0]["paths"] == ["main.tf", "cmd/main.go"]
    assert space.traces.replay(run.id).prompt == run.prompt == space.preview("a", paths="x.go")


def test_each_run_of_a_session_goes_by_its_own_paths(open_space):
    space = open_space(FILES)
    prompts = [prompt_of(space, session="s", paths=[path]) for path in ("a.tf", "a.go", "b.tf")]
    assert ["Seed." in prompt for prompt in prompts] == [False, True, False]


def test_a_path_may_be_written_in_any_usual_way(open_space, root):
    space = open_space(notes_space("", with_options("paths: src/*.go")))
    for path in ("src/a.go", "./src/a.go", "src\\a.go", "x/../src/a.go", root / "src/a.go"):
        assert "Seed." in prompt_of(space, paths=path), path
    with pytest.raises(RefusedError, match="must be a path"):
        space.run("a", paths=[7])

    async def in_asyncio():
        async with space.arun("a", paths=["src/a.go"]) as run:
            return run.prompt

    assert "Seed." in asyncio.run(in_asyncio())


@pytest.mark.parametrize(
    ("globs", "matching", "other"),
    [
        ("**/*.go", "a.go x/y/a.go .hidden/a.go", "a.got go"),
        ("*.ts", "a.ts src/a.ts", "a.tsx"),
        ("src/**/*.{ts,tsx}", "src/a.ts src/x/a.tsx", "lib/src/a.ts src/a.js"),
        ("{a,b{1,2}}/*", "a/x b2/x", "b/x"),
        ("./docs/", "docs/a.md", "x/docs/a.md"),
        ("** !*.lock", "a x/y", "x/a.lock"),
    ],
)
def test_globs(globs, matching, other):
    assert all(any_matches(tuple(globs.split()), [path]) for path in matching.split())
    assert not any_matches(tuple(globs.split()), other.split())


@pytest.mark.parametrize(
    "written", ["{a: b}", "[[a]]", '[""]', '"a\\\\"', "'" + "{a,b}" * 11 + "'"]
)
def test_a_bad_glob_is_an_error_of_the_file(written):
    [finding] = parse_agent("a", with_options(f"paths: {written}").encode()).findings
    assert finding.code == "bad-setting"


def test_the_command_and_cases_take_paths(root):
    cases = (
        "- {name: go, paths: [a.go], prompt: {has: Seed.}}\n- {name: no, prompt: {lacks: Seed.}}"
    )
    write_files(root, FILES | {"agents/a.tests.yaml": cases})
    assert "Seed." in cli("prompt", "a", "--path", "a.tf", "--path", "a.go", cwd=root).stdout
    assert [case["passed"] for case in cli_json("test", cwd=root)["cases"]] == [True, True]


@pytest.mark.parametrize(
    "glob",
    [
        *("*.go", "/a.go", "src/", "src", "src/**", "**/x/*.go", "src/**/a.go", "x/", "?.go"),
        *("[ab].go", "[!a].go", "[^a].go", "\\*.go", "**/x", "src/*/", "s*c/x", "**"),
    ],
)
def test_a_glob_means_what_it_does_to_git(tmp_path, glob):
    paths = ["a.go", "c.go", "*.go", "src/a.go", "src/x/a.go", "lib/src/b.go", "x", "lib/x/y/z"]
    git(write_files(tmp_path, {".gitignore": glob} | dict.fromkeys(paths, "")), "init")
    ignored = git(tmp_path, "ls-files", "--others", "--ignored", "--exclude-standard").split()
    assert {path for path in paths if any_matches((glob,), [path])} == {*ignored} - {".gitignore"}
