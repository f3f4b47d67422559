"""`space.test()` and `spacekit test`."""

from xml.etree import ElementTree

import pytest

from spacekit import DefinitionError, NotFoundError, RefusedError, Space
from tests.cases.support import AGENT, CASES, REWORDED, SPACE_FILES
from tests.runtime.recall.test_semantic import Letters
from tests.support import GITHUB_TOKEN, cli, cli_json, commit_all, git, snapshot, write_files


@pytest.fixture
def support_space(root):
    def opener(cases=CASES, files=None, **options):
        return Space.open(
            write_files(root, SPACE_FILES | {"agents/a.tests.yaml": cases} | (files or {})),
            **options,
        )

    return opener


def case(*lines):
    return "\n  ".join(("- name: n", "context: {user: 7}", *lines)) + "\n"


def only_failure(space):
    [result] = space.test().cases
    [failure] = result.failures
    return failure


def test_a_case_passes_and_no_store_is_touched(support_space, root, monkeypatch):
    monkeypatch.setenv("SPACEKIT_BEFORE_WRITE", "no.such:hook")
    space = support_space(CASES + case("given: [Likes tea.]", "prompt: {has: Likes tea.}"))
    before = snapshot(root)
    report = space.test()
    assert report.passed and [one.line for one in report.cases] == [1, 8]
    assert snapshot(root) == before and not (root / ".spacekit").exists()


def test_a_failure_says_where_what_and_what_came_instead(support_space):
    files = {"memory/solved.memory.md": REWORDED.replace("is slow", "is slow, I want help")}
    [result] = support_space(files=files).test().cases
    has, lacks, finds = result.failures
    assert [(one.line, one.check) for one in result.failures] == [
        (5, "has"),
        (6, "lacks"),
        (7, "finds"),
    ]
    assert has.expected == "one month's fee" and "in solved:4, which was not chosen" in has.message
    assert [seen.id for seen in has.got] == ["solved:7", "policy (seed)"] and has.got[0].score > 0
    assert lacks.got == has.got[:1] and "It finds nothing" in finds.message


def test_a_hit_past_the_limit_has_its_rank_named(support_space):
    space = support_space(case("recall: {query: slow line refund, limit: 1, finds: [month's fee]}"))
    assert "solved:4, which comes at rank 2 with 0." in only_failure(space).message


@pytest.mark.parametrize(
    ("check", "says"),
    [
        ("prompt: {has: [within 14 days]}", "No passage that the agent reads has that text."),
        ("prompt: {has: [WITHIN 30 days]}", "lacks"),
        ("prompt: {max_characters: 10}", "past the 10 expected"),
        ("recall: {query: returns, misses: [Returns]}", "which it should miss"),
        ("recall: [{query: slow, finds: router}, {query: slow, finds: fee}]", "does not find"),
        ("recall: {query: slow, threshold: 0.99, finds: router}", "comes at rank 1"),
        ("recall: {query: x, memory: nope, misses: x}", "not in the read set"),
        ("inputs: {qestion: x}\n  prompt: {lacks: [zebra]}", "has no input 'qestion'"),
    ],
)
def test_each_check_can_fail(support_space, check, says):
    assert says in only_failure(support_space(case(check))).message


def test_white_space_does_not_count(support_space):
    assert support_space(case('prompt: {has: ["come back within  30\\ndays"]}')).test().passed


def test_a_missing_scope_names_the_remedy_for_a_case(support_space):
    failure = only_failure(support_space("- {name: n, prompt: {has: Help}}"))
    assert failure.check == "error" and "`context: {user: VALUE}`" in failure.message


def test_given_entries_have_remembers_fields_and_pass_review(support_space):
    files = {"memory/notes.memory.md": "---\nscope: user\nspacekit: {review: required}\n---\n"}
    first = case(
        "now: 2031-05-20",
        "given:",
        "- {text: Old., key: k, stated: 2031-05-01}",
        "- {text: Chose blue., key: k, pin: yes, stated: 2031-05-12, metadata: {n: 1}}",
        "- {text: Not mine., context: {user: 8}}",
        """prompt: {has: ['key="k" pinned'], lacks: [Old., Not mine.]}""",
        "recall: {query: last week, finds: Chose blue.}",
    )
    second = case("prompt: {lacks: Chose blue.}").replace("name: n", "name: no entries are shared")
    report = support_space(first + second, files).test()
    assert [one.failures for one in report.cases] == [(), ()]


def test_an_entry_that_cannot_be_given_fails_on_its_line(support_space):
    files = {"agents/a.agent.md": AGENT.replace("  write: notes\n", "")}
    failure = only_failure(support_space(case("given:", "- Tea.", "prompt: {has: Tea.}"), files))
    assert failure.line == 4 and "`agent:`" in failure.message


def test_cases_use_the_spaces_models(support_space):
    space = support_space(
        case("recall: {query: abc, mode: semantic, finds: Goods}"), embedder=Letters()
    )
    assert space.test().passed


@pytest.mark.parametrize(
    ("text", "line", "code"),
    [
        (case(), 1, "bad-case"),
        (case("prompt: {}"), 3, "bad-case"),
        (case("prompt: {has: []}"), 3, "bad-case"),
        (case("recall: {query: x}"), 3, "bad-case"),
        (case("recall: {finds: x}"), 3, "bad-case"),
        (case("prompt: {has: x}", "given: [{key: k}]"), 4, "bad-case"),
        (case("prompt: {has: x}") * 2, 4, "bad-case"),
        ("- prompt: {has: x}", 1, "bad-case"),
        ("name: n\nprompt: {has: x}", 1, "bad-case"),
        (case("prompt: {has: [x}"), 3, "bad-case"),
        (case("prompt:", "  has:", "  - See ticket #77 for the rule"), 5, "bad-case"),
        (case("prompt: {has: [up to 1,000 EUR]}  # A comment"), 3, "bad-case"),
        (case("prompt:", "recall: {query: x, finds: x}"), 3, "bad-case"),
        (case("prompt: {hsa: x}"), 3, "unknown-setting"),
        (case("promt: {has: x}"), 3, "unknown-setting"),
        (case("prompt: {has: [' ']}"), 3, "bad-setting"),
        (case("prompt:", "  has:", "  - Q: why"), 5, "bad-setting"),
        (case("prompt: {has: x}", "inputs: {question: Hello, there}"), 4, "bad-setting"),
        (case("prompt: {has: x}", "now: soon"), 4, "bad-setting"),
        (case(f"prompt: {{has: {GITHUB_TOKEN}}}"), 3, "credential"),
        ("#" * 6_000_000, 1, "limit"),
    ],
    ids=range(21),
)
def test_a_mistake_is_an_error_for_validate_and_test(support_space, text, line, code):
    report = (space := support_space(text)).test()
    assert [(one.path, one.line, one.code) for one in report.findings] == [
        ("agents/a.tests.yaml", line, code)
    ]
    assert list(report.findings) == space.validate() and not report.passed


def test_a_file_as_people_save_it_runs(support_space):
    large = "".join(CASES.replace("refunds get", f"{number} get") for number in range(400))
    report = support_space(("\ufeff---\n" + large).replace("\n", "\r\n")).test()
    assert len(large) > 64 * 1024 and len(report.cases) == 400 and report.passed


@pytest.mark.parametrize(
    ("path", "code"), [("agents/b.tests.yaml", "bad-case"), ("agents/a.test.yml", "not-loaded")]
)
def test_cases_that_would_never_run_are_found(support_space, path, code):
    space = support_space(files={path: CASES})
    assert [(one.path, one.code) for one in space.validate()] == [(path, code)]
    assert list(space.test().findings) == space.validate()


@pytest.mark.slow
def test_cases_are_picked_by_agent_and_name(support_space, root):
    space = support_space(
        files={"agents/b.agent.md": "Help.", "agents/b.tests.yaml": case("prompt: {has: x}")}
    )
    assert [one.agent for one in space.test("a").cases] == ["a"]
    assert [one.agent for one in space.test(keyword="REFUND").cases] == ["a"]
    with pytest.raises(NotFoundError):
        space.test("c")
    assert "1 case passed." in cli("test", "agents/a.tests.yaml", cwd=root).stderr
    assert "No cases have 'zebra'" in cli("test", "-k", "zebra", cwd=root, code=1).stderr
    assert "no agent 'c'" in cli("test", "c", cwd=root, code=1).stderr


def test_a_new_space_has_no_cases_until_one_is_uncommented(tmp_path):
    cli("init", "support_space", cwd=tmp_path)
    root = tmp_path / "support_space"
    assert "No cases were found" in cli("test", cwd=root).stderr
    assert (root / "spacekit.toml").read_text().endswith('name = "support_space"\n')
    file = root / "agents/assistant.tests.yaml"
    file.write_text(file.read_text().replace("\n#", "\n"))
    assert "1 case passed" in cli("test", cwd=root).stderr


def test_a_new_space_packs_after_its_agent_is_renamed(tmp_path):
    assert "Its name is 'shop-space'" in cli("init", "shop/space", cwd=tmp_path).stdout
    agents = tmp_path / "shop/space/agents"
    (agents / "assistant.agent.md").rename(agents / "bot.agent.md")
    cli("pack", "-o", tmp_path / "b.zip", cwd=agents)


def test_an_entry_that_should_be_lacking_is_named(support_space):
    failure = only_failure(support_space(case("given: [Likes tea.]", "prompt: {lacks: tea}")))
    assert [(one.id, one.text) for one in failure.got] == [("notes (entry)", "Likes tea.")]


@pytest.mark.slow
def test_each_format_covers_every_space_below_the_root(tmp_path):
    named = CASES.replace("refunds get the example", '"a, b: <c> \\e[31m\\n::x"')
    write_files(tmp_path / "good", SPACE_FILES)
    write_files(tmp_path / "bad", SPACE_FILES | {"memory/solved.memory.md": REWORDED})
    write_files(tmp_path / "bad", {"agents/a.tests.yaml": named + case()})
    commit_all(tmp_path)
    cases = cli_json("test", cwd=tmp_path, code=1)["cases"]
    assert [(one["path"], one["line"], one["passed"]) for one in cases] == [
        ("bad/agents/a.tests.yaml", 1, False),
        ("good/agents/a.tests.yaml", 1, True),
    ]
    done = cli("test", cwd=tmp_path, code=1)
    assert "bad/agents/a.tests.yaml:5: failed" in done.stdout and "\x1b" not in done.stdout
    assert "1 of 2 cases failed, and 1 error in the files." in done.stderr
    lines = cli("test", "--format", "github", cwd=tmp_path / "bad", code=1).stdout.splitlines()
    assert len(lines) == 3 and all(line.startswith("::error file=bad/agents/") for line in lines)
    suites = ElementTree.fromstring(cli("test", "--format", "junit", cwd=tmp_path, code=1).stdout)
    assert [suites.get(total) for total in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "The prompt lacks" in suites.find("*/*/failure").text


@pytest.mark.slow
def test_staged_and_ref_test_what_git_holds(support_space, root):
    support_space()
    commit_all(root)
    write_files(root, {"memory/solved.memory.md": REWORDED})
    cli("test", "--staged", cwd=root)
    git(root, "add", ".")
    write_files(root, SPACE_FILES)
    cli("test", "--staged", cwd=root, code=1)
    cli("test", "--ref", "HEAD", cwd=root)


def test_pack_refuses_failing_cases_and_leaves_them_out(support_space, root, tmp_path):
    bundle = tmp_path / "b.zip"
    assert "agents/a.tests.yaml" not in support_space().pack(bundle).files
    before, space = bundle.read_bytes(), support_space(files={"memory/solved.memory.md": REWORDED})
    with pytest.raises(RefusedError, match=r"(?s)1 case failed.*a.tests.yaml:5.*--no-test"):
        space.pack(bundle)
    assert bundle.read_bytes() == before
    cli("pack", "-o", bundle, "--no-test", cwd=root)
    assert bundle.read_bytes() != before
    with pytest.raises(DefinitionError):
        support_space(case()).pack(bundle)


def test_watch_reruns_the_cases_that_a_change_affects(support_space, root):
    writer = "---\nmemory: {write: notes}\n---\n"
    files = {
        "agents/b.agent.md": "---\nmemory: {read: policy}\n---\n",
        "agents/b.tests.yaml": case("given: {text: x, agent: w}", "prompt: {has: Goods}"),
        "agents/w.agent.md": writer,
    }

    def after(path, text):
        write_files(root, {path: text})
        return [(one.agent, one.passed) for one in watcher.next(20).cases]

    with support_space(files=files).watch() as watcher:
        assert len(watcher.next().cases) == 2
        assert after("memory/solved.memory.md", REWORDED) == [("a", False)]
        assert after("agents/a.tests.yaml", case("prompt: {has: Goods}")) == [("a", True)]
        assert after("agents/w.agent.md", "Writes nothing.") == [("b", False)]
        write_files(root, {"spacekit.toml": "name = 7"})
        assert "spacekit.toml" in {finding.path for finding in watcher.next(20).findings}
