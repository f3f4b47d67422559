"""Memory and agent files, as people really write and save them."""

import dataclasses
import os
import pickle

import pytest

from spacekit import DefinitionError, NotFoundError, Space, SpacekitError
from spacekit.definitions.catalog import parse_agent, parse_memory
from tests.support import GITHUB_TOKEN, notes_space, prompt_of, write_files

CLEAN = (
    "---\ndescription: Tea\nscope: user\nretention_days: 30\nshared: true\n---\nBoil.\n\nPour.\n"
)
CONFLICT = "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> other\n"


def memory(text):
    return parse_memory("m", text.encode() if isinstance(text, str) else text)


def agent(header):
    return parse_agent("a", f"---\n{header}\n---\nHelp.\n".encode())


def only(parsed):
    [finding] = parsed.findings
    return finding


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        "\ufeff\ufeff\u200b" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n  \n" + CLEAN,
        CLEAN.replace("---\n", "--- \t\n"),
        CLEAN.rstrip(),
        CLEAN.replace("scope", "Scope"),
        CLEAN.replace("retention_days", "retention-days"),
        CLEAN.replace("retention_days", "retentionDays"),
        CLEAN.replace("30", '"30"'),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("user", "[user]"),
        CLEAN.replace("scope: user", "base: &b {scope: user}\n<<: *b"),
        CLEAN.replace("Tea", "Tea\ncontent: faq\nhandler: desk\non: call\nupdated: 2031-02-30"),
    ],
)
def test_a_file_as_saved_equals_the_clean_one(text):
    parsed = memory(text)
    assert parsed.findings == ()
    assert parsed.value() == memory(CLEAN).value()
    assert parsed.value().seed == "Boil.\n\nPour.\n"


def test_settings_and_defaults():
    value = memory(CLEAN).value()
    assert (value.scope, value.shared, value.retention_days) == (("user",), True, 30)
    value = memory("Text").value()
    assert (value.scope, value.shared, value.max_entries, value.kind) == (
        None,
        False,
        10_000,
        "notes",
    )
    assert memory("---\nscope: []\n---\n").value().scope == ()
    with pytest.raises(dataclasses.FrozenInstanceError):
        value.shared = True


@pytest.mark.parametrize(
    ("key", "meant"),
    [("retention_day", "retention_days"), ("Retention", "retention_days"), ("scop", "scope")],
)
def test_a_near_miss_is_a_warning_with_a_suggestion(key, meant):
    finding = only(memory(f"---\n{key}: 30\n---\n"))
    assert (finding.code, finding.severity, finding.line) == ("mistyped-setting", "warning", 2)
    assert meant in finding.help


@pytest.mark.parametrize("written", ["2031-04-05", "1.10", "no", "007", "0x1F"])
def test_scalars_are_spelled_as_typed(written):
    assert memory(f"---\ndescription: {written}\n---\n").value().description == written
    assert agent(f"memory: {{read: [{written}]}}").value().memories == (written,)


@pytest.mark.parametrize(
    ("text", "seed"),
    [
        ("", ""),
        ("---\n---\n", ""),
        ("---\n\n---\nText", "Text\n"),
        ('{"a": 1}\n', None),
        ("---\na: b\n---\n\n  One\n---\nTwo\n---\n\n", "\n  One\n---\nTwo\n---\n\n"),
        ("One\n\n---\n\nScope: all of our shops\n\n---\n", None),
        ("```yaml\n---\nscope: user\n---\n```\n", None),
        (f"```\n{CONFLICT}```\n", None),
        ("Title\n=======\n", None),
        ("# Project\n\n---\n\nScope: internal tools\n\n---\n", None),
        ("---\n# scope: user\n---\nText\n", "Text\n"),
    ],
)
def test_a_valid_body_is_kept_whole(text, seed):
    assert memory(text).findings == ()
    assert memory(text).value().seed == (text if seed is None else seed)


@pytest.mark.parametrize(
    ("text", "code", "where", "says"),
    [
        ("# Notes\n\n---\nscope: user\n---\ntext", "misplaced-settings", (4, 1), "top of the file"),
        ("scope: user\n---\ntext", "misplaced-settings", (1, 1), "top of the file"),
        ("# Notes\n---\nscope: user\n\ntext here", "misplaced-settings", (3, 1), "top"),
        ('# Notes\n\n---\n"scope": user\n---\n', "misplaced-settings", (4, 1), "top"),
        ("---\n\n# Safety\n\n## Boil\n\n---\nbody", "frontmatter", (2, 1), "body text"),
        ("—\nscope: user\n—\ntext", "misplaced-settings", (2, 1), "---"),
        ('+++\nscope = "user"\n+++\n', "misplaced-settings", (2, 1), "---"),
        (" ---\n scope: user\n ---\n", "misplaced-settings", (2, 1), "---"),
        ("---\na: b\n---\n---\nShared: true\n---\n", "misplaced-settings", (5, 1), "top"),
        ("---\ndescription: Tea: a guide\n---\n", "frontmatter", (2, 17), "quotes"),
        ("---\na:\n\tb: c\n---\n", "frontmatter", (3, 1), "spaces"),
        ("---\nBoil water first.\n---\nThen pour.", "frontmatter", (2, 1), "body text"),
        ("---\nscope:user\n---\n", "frontmatter", (2, 1), "space after"),
        ("\n---\nscope: user\ntext", "frontmatter", (2, 1), "never closed"),
        ("---\ndescription: *new*\n---\n", "frontmatter", (2, 18), "quotes"),
        ("---\na: \x07\n---\n", "frontmatter", (2, 4), "control character"),
        ("---\nscope: user\nscope: tenant\n---\n", "duplicate-key", (3, 1), "line 2 and line 3"),
        ("---\nscope: user\nScope: tenant\n---\n", "duplicate-key", (3, 1), "line 2 and line 3"),
        ("---\nscope:\n---\n", "bad-setting", (2, 1), "scope: []"),
        ("---\nscope: tenant, user\n---\n", "bad-setting", (2, 8), "[one, two]"),
        ("---\nshared: maybe\n---\n", "bad-setting", (2, 9), "true or false"),
        ("---\nretention_days: 30 days\n---\n", "bad-setting", (2, 17), "no unit"),
        ("---\nmax_entries: 1000001\n---\n", "bad-setting", (2, 14), "1,000,000"),
        ("---\nkind: example\n---\n", "bad-setting", (2, 7), "'examples'"),
        ("---\nspacekit: {ignor: [a]}\n---\n", "unknown-setting", (2, 12), "'ignore'"),
        ("one\ncafé".encode("latin-1"), "encoding", (2, 4), "UTF-8"),
        ("text".encode("utf-16"), "encoding", (1, 1), "UTF-8"),
        ("a\0b", "encoding", (1, 2), "UTF-8"),
        ("Text\n" + CONFLICT, "conflict-marker", (2, 1), "merge conflict"),
        (f"Use\n  {GITHUB_TOKEN}", "credential", (2, 3), "GitHub"),
    ],
)
def test_errors_are_located_and_explained(text, code, where, says):
    finding = only(memory(text))
    assert (finding.code, finding.severity) == (code, "error")
    assert (finding.line, finding.column) == where
    assert says in f"{finding.message} {finding.help}"


def test_a_finding_never_repeats_a_secret():
    findings = memory(f"---\nkind: {GITHUB_TOKEN}\n---\n").findings
    assert {finding.code for finding in findings} == {"credential", "bad-setting"}
    assert GITHUB_TOKEN[4:] not in repr(findings)


def test_only_some_codes_can_be_silenced():
    assert memory(f"---\nspacekit: {{ignore: [credential]}}\n---\n{GITHUB_TOKEN}").findings == ()
    parsed = memory("---\nspacekit: {ignore: [bad-setting]}\nshared: 7\n---\n")
    assert {finding.code for finding in parsed.findings} == {"bad-ignore", "bad-setting"}


def test_frontmatter_limits():
    bomb = ["a0: &a0 [x, x]"] + [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 30)]
    for header in ("\n".join(bomb), "a: " + "[" * 60_000, "a: " + "x" * 65_536):
        assert only(memory(f"---\n{header}\n---\n")).code == "limit"
    assert memory("---\na: " + "[" * 31 + "]" * 31 + "\n---\n").findings == ()
    assert only(memory("---\na: " + "[" * 32 + "]" * 32 + "\n---\n")).code == "limit"
    assert memory("---\na: " + "x" * 65_532 + "\n---\n").findings == ()


def test_agent_bindings():
    value = agent(
        "inputs: [question, product]\nmemory:\n  read:\n    - a\n    - b.memory.md\n"
        "    - {name: memory/c/d.memory.md, budget: 0, optional: yes, fields: {product: 0.3}}\n"
        "  write: [e]"
    ).value()
    assert value.memories == ("a", "b", "c/d", "e")
    last = value.reads[2]
    assert (last.budget, last.optional, last.fields) == (0, True, (("product", 0.3),))
    assert value.tools == ("remember", "recall")
    assert agent("memory: {write: e}").value().tools == ("remember",)
    assert agent("memory: {read: e, write: e, tools: []}").value().tools == ()


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("memory: {write: [a, b]}", "multiple-writes"),
        ("memory: {reads: a}", "unknown-setting"),
        ("memory: {read: [{name: a, budgt: 3}]}", "unknown-setting"),
        ("memory: {read: [{budget: 3}]}", "bad-setting"),
        ("memory: [a]", "bad-setting"),
        ("memory: {read: [../other]}", "outside-space"),
        ("memory: {write: /etc/notes}", "outside-space"),
        ("memory: {read: [a, a.memory.md]}", "duplicate-key"),
        ("memory: {read: [{name: a, threshold: 2}]}", "bad-setting"),
        ("memory: {read: [{name: a, rerank: best}]}", "bad-setting"),
        ("memory: {read: [{name: a, fields: {q: 1}}]}", "unknown-input"),
        ("memory: {read: a, tools: [remember]}", "bad-setting"),
        ("memory:\nread: a", "mistyped-setting"),
        ("memory: {write: a}\nscope: user", "mistyped-setting"),
        ("memory: {write: a}\nretention-days: 30", "mistyped-setting"),
    ],
)
def test_agent_findings(header, code):
    assert only(agent(header)).code == code


def refusal(root):
    with Space.open(root, ":memory:") as space, pytest.raises(DefinitionError) as caught:
        space.run("a")
    return caught.value.findings[0]


def test_large_and_special_files_are_refused(root):
    notes = write_files(root, notes_space()) / "memory/notes.memory.md"
    notes.write_bytes(b"x" * 6_000_000)
    assert "5 MB" in refusal(root).message
    notes.unlink()
    os.mkfifo(notes)
    assert refusal(root).code == "unreadable"


def test_links_are_followed_only_inside_the_space(root, tmp_path):
    write_files(root, notes_space() | {"AGENTS.md": "Own rules.", ".spacekit/x": "Private."})
    write_files(tmp_path, {"other/notes.memory.md": "Outside."})
    notes = root / "memory/notes.memory.md"
    for target in (tmp_path / "other/notes.memory.md", "../.spacekit/x"):
        notes.unlink()
        notes.symlink_to(target)
        assert refusal(root).code == "outside-space"
    notes.unlink()
    notes.symlink_to("../AGENTS.md")
    with Space.open(root, ":memory:") as space:
        assert "Own rules." in prompt_of(space)
    notes.unlink()
    notes.parent.rmdir()
    notes.parent.symlink_to(tmp_path / "other")
    assert refusal(root).code == "outside-space"


def test_names_from_callers(sample):
    with Space.open(sample, ":memory:") as space:
        assert space.agent("agents/support.agent.md").name == "support"
        with pytest.raises(NotFoundError, match="Did you mean 'support'"):
            space.run("suport")
        with pytest.raises(SpacekitError, match="leads out"):
            space.run("../support")
    with pytest.raises(NotFoundError, match="not a Space"):
        Space.open(sample / "nowhere")


def test_errors_cross_process_boundaries():
    for error in (DefinitionError(memory("a\0").findings), NotFoundError("No.", "Look.")):
        assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize("header", ['+++\nscope = "user"\n+++', '{"scope": "user"}'])
def test_zero_width_characters_hide_no_foreign_header(header):
    assert only(memory(f"\ufeff\u200b{header}\nTea.\n")).code == "misplaced-settings"
