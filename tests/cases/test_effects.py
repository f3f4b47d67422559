"""What `diff` says of the changed text, of cases and of traced runs."""

import io
import json
import shutil

import pytest
from markdown_it import MarkdownIt

from spacekit import RefusedError, Space
from tests.cases.support import AGENT, REWORDED, SPACE_FILES
from tests.support import GITHUB_TOKEN, cli, cli_json, commit_all, git, write_files

POLICY = "memory/policy.memory.md"


@pytest.fixture
def support_space(root):
    commit_all(write_files(root, SPACE_FILES))
    return root


def moved(passages):
    return [(one.change, one.through, one.id) for one in passages]


@pytest.mark.slow
def test_a_change_of_the_same_size_shows_its_text(support_space):
    write_files(support_space, {POLICY: SPACE_FILES[POLICY].replace("30", "14")})
    for form in ("text", "markdown"):
        said = cli("diff", "--format", form, cwd=support_space).stdout
        assert "-within 30 days.\n" in said and "+within 14 days.\n" in said
        assert "+0 characters" not in said and "still passes" in said
    [change] = cli_json("diff", cwd=support_space)["memories"]
    assert change["text"] == [" Goods come back", "-within 30 days.", "+within 14 days."]


def test_a_case_names_the_passage_that_it_loses(support_space):
    write_files(support_space, {"memory/solved.memory.md": REWORDED})
    [effect] = Space.open(support_space).diff().cases
    assert (effect.passed_before, effect.passes) == (True, False)
    assert moved(effect.passages) == [
        ("lost", "prompt", "solved:4"),
        ("lost", "recall", "solved:4"),
    ]
    said = cli("diff", cwd=support_space).stdout
    assert "refunds get the example now fails" in said
    assert "- lost solved:4 in the prompt: [money-back] Q: I want a refund." in said


def test_moving_rewrapping_and_renaming_lose_nothing(support_space):
    git(support_space, "mv", "memory/solved.memory.md", "memory/done.memory.md")
    for suffix in ("agent.md", "tests.yaml"):
        (support_space / f"agents/a.{suffix}").unlink()
        write_files(
            support_space,
            {f"agents/b.{suffix}": SPACE_FILES[f"agents/a.{suffix}"].replace("solved", "done")},
        )
    write_files(support_space, {POLICY: "\n\n" + SPACE_FILES[POLICY].replace("back\n", "back ")})
    assert Space.open(support_space).diff().cases == ()


@pytest.mark.slow
def test_seed_text_cannot_leave_its_block_or_leak_a_credential(support_space):
    header = "---\nspacekit: {ignore: [credential]}\n---\n"
    text = f"{header}```\n@octocat <b>\n````\n{GITHUB_TOKEN}\x1b\n"
    write_files(support_space, {POLICY: text})
    outputs = [
        cli("diff", "--format", form, cwd=support_space).stdout
        for form in ("markdown", "text", "json")
    ]
    assert not any(GITHUB_TOKEN in said or "\x1b" in said for said in outputs)
    prose = [token.content for token in MarkdownIt().parse(outputs[0]) if token.type != "fence"]
    assert "@octocat" in outputs[0] and not any("octocat" in line for line in prose)


def test_a_comment_stays_within_githubs_limit(support_space):
    write_files(
        support_space, {f"memory/m{n}.memory.md": ("x" * 90 + "\n") * 50 for n in range(30)}
    )
    said = cli("diff", "--markdown", cwd=support_space).stdout
    assert len(said) < 65_536 and "m29" in said and "This is shortened" in said
    assert "and 10 more lines" in cli("diff", cwd=support_space).stdout


def traced(space):
    """The ids of a run that asks for a refund, one that recalls it, and one that does neither."""
    ids = []
    for question, query in ("zqu I want a refund", None), (None, "zqu refund"), ("slow", "slow"):
        inputs = {"question": question}
        with space.run("a", {"user": "zquser"}, inputs, prompt=bool(question)) as run:
            run.remember("zqu wants a refund")
            run.recall(query)
        ids.append(run.id)
    return ids


@pytest.mark.slow
def test_traces_alone_find_the_reworded_example(open_space, root, store):
    (support_space := write_files(root, SPACE_FILES)).joinpath("agents/a.tests.yaml").unlink()
    commit_all(support_space)
    asked, recalled, _ = traced(space := open_space())
    write_files(support_space, {"memory/solved.memory.md": REWORDED})
    space.store.export(before := io.StringIO())
    effect = space.diff(runs=10).runs
    assert (effect.tried, effect.different, effect.not_tried) == (3, (recalled, asked), ())
    assert moved(effect.passages) == [
        ("lost", "recall", "solved:4"),
        ("lost", "prompt", "solved:4"),
    ]
    assert space.diff(runs=1).runs.different == () and space.diff().runs is None
    for form in ("text", "markdown", "json"):
        said = cli(
            "diff", "--runs", "10", "--store", store, "--format", form, cwd=support_space
        ).stdout
        assert asked in said and "one month's fee" in said and "zqu" not in said
    assert (
        "2 of 3 runs would get"
        in cli("diff", "--runs", "9", "--store", store, cwd=support_space).stdout
    )
    space.store.export(after := io.StringIO())
    assert before.getvalue().split("\n")[1:] == after.getvalue().split("\n")[1:]


def test_runs_that_cannot_be_tried_are_counted_and_erased_ones_ask_nothing(support_space):
    ids = traced(space := Space.open(support_space))
    write_files(support_space, {"agents/a.agent.md": AGENT.replace("policy", "missing")})
    assert space.diff(runs=10).runs.not_tried == tuple(ids[::-1])
    write_files(support_space, SPACE_FILES | {"memory/solved.memory.md": REWORDED})
    space.store.erase(context={"user": "zquser"})
    assert space.diff(runs=10).runs.different == ()


def test_with_no_store_none_is_made(support_space):
    write_files(support_space, {POLICY: "Other."})
    assert "no traced runs" in cli("diff", "--runs", "5", cwd=support_space).stdout
    assert not (support_space / ".spacekit").exists()
    with pytest.raises(RefusedError, match="from 1 to"):
        Space.open(support_space).diff(runs=0)


@pytest.mark.slow
def test_diff_and_list_cover_a_repository_of_spaces(tmp_path):
    for name in ("changed", "gone", "same"):
        write_files(tmp_path / "apps" / name, SPACE_FILES)
    commit_all(tmp_path)
    assert cli("diff", cwd=tmp_path).stdout.startswith("No changes from")
    write_files(tmp_path / "apps/changed", {POLICY: "Other."})
    write_files(tmp_path / "new", SPACE_FILES)
    shutil.rmtree(tmp_path / "apps/gone")
    spaces = {one["path"]: one["changed"] for one in cli_json("diff", cwd=tmp_path)["spaces"]}
    assert spaces == {"apps/changed": True, "apps/gone": True, "apps/same": False, "new": True}
    commit_all(tmp_path)
    said = cli("diff", "HEAD~...HEAD", "--markdown", cwd=tmp_path).stdout
    assert said.count("### Changes in `") == 3 and "apps/same" not in said
    listed = json.loads(cli("list", "--json", cwd=tmp_path).stdout)["spaces"]
    assert [one["path"] for one in listed] == ["apps/changed", "apps/same", "new"]
    assert cli("list", "--space", "apps", cwd=tmp_path).stdout.startswith("changed/\nAGENT")
    (tmp_path / "new" / POLICY).unlink()
    assert "new/agents/a.agent.md:4" in cli("list", cwd=tmp_path, code=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "at_the_root", [{"agents/planner.py": ""}, SPACE_FILES], ids=["code", "space"]
)
def test_what_stands_at_the_root_hides_no_space_below(tmp_path, at_the_root):
    write_files(tmp_path / "below", SPACE_FILES)
    commit_all(write_files(tmp_path, at_the_root))
    write_files(tmp_path / "below", {POLICY: "Other."})
    assert "Changes in below" in cli("diff", cwd=tmp_path).stdout
    for command, own_field in ("diff", "changed"), ("list", "agents"):
        printed = cli_json(command, cwd=tmp_path)
        assert [one["path"] for one in printed["spaces"]] == ["below"]
        assert (own_field in printed) == (at_the_root is SPACE_FILES)


def test_runs_are_tried_for_the_space_that_has_the_instance(tmp_path):
    for name in ("ours", "theirs"):
        write_files(tmp_path / name, SPACE_FILES | {"spacekit.toml": f'name = "{name}"'})
    commit_all(tmp_path)
    traced(Space.open(tmp_path / "ours", tmp_path / "store.db"))
    ours, theirs = cli_json("diff", "--runs", "5", "--store", "store.db", cwd=tmp_path)["spaces"]
    assert ours["runs"]["tried"] == 3 and theirs["runs"] is None


def test_a_new_name_deleted_cases_and_a_broken_file_are_reported(support_space):
    commit_all(write_files(support_space, {"spacekit.toml": 'name = "billing"'}))
    write_files(support_space, {"spacekit.toml": 'name = "payments"', "agents/a.tests.yaml": ""})
    found = Space.open(support_space).diff()
    assert [one.code for one in found.warnings] == ["space-renamed", "cases-removed"]
    write_files(support_space, SPACE_FILES | {"spacekit.toml": "name = payments"})
    assert "bad-toml" in cli("diff", cwd=support_space).stdout


def test_a_case_that_cannot_run_loses_no_passage(support_space):
    write_files(support_space, {"agents/a.agent.md": AGENT.replace("[question]", "[message]")})
    [effect] = Space.open(support_space).diff().cases
    assert (effect.passed_before, effect.passes, effect.passages) == (True, False, ())
