import os
import shutil
import signal
import tomllib

import pytest

from spacekit import NotFoundError, RefusedError, Space, SpacekitError
from spacekit.authoring.validate.all_spaces import validate_spaces
from spacekit.authoring.vendoring.address import SourceAddress
from spacekit.authoring.vendoring.copies import digest_of
from spacekit.authoring.vendoring.vendor import update_spaces
from spacekit.core.text import digest
from spacekit.definitions.sources.folder import FolderSource
from tests.authoring.failing_disk import PROBLEMS, fail_at_each_step
from tests.support import (
    GITHUB_TOKEN,
    cli,
    cli_json,
    commit_all,
    git,
    prompt_of,
    remember,
    shown,
    snapshot,
    write_files,
)

POLICY, COPY = "memory/policy.memory.md", "memory/company/policy.memory.md"
THIRTY, FOURTEEN = "Refunds within 30 days.\n", "Refunds within 14 days.\n"
AGENT = "agents/a.agent.md"


def binding(name):
    return f"---\nmemory: {{read: {name}, write: {name}}}\n---\nHelp.\n"


@pytest.fixture
def top(tmp_path):
    (tmp_path / "top").mkdir()
    git(tmp_path / "top", "init", "-q", "-b", "main")
    return tmp_path / "top"


@pytest.fixture
def shared(top):
    return write_files(top / "shared", {POLICY: THIRTY, "memory/tone/calm.memory.md": "Calm.\n"})


@pytest.fixture
def billing(top):
    return write_files(top / "billing", {AGENT: "Help.\n"})


@pytest.fixture
def space(billing):
    with Space.open(billing, ":memory:") as opened:
        yield opened


@pytest.fixture
def pinned(space, shared):
    space.vendor.add("company", "../shared")
    return space


@pytest.fixture
def both(top, pinned, billing, shared):
    """Two Spaces whose copies are behind."""
    sales = shutil.copytree(billing, top / "sales")
    write_files(shared, {POLICY: FOURTEEN, "memory/new/one.memory.md": "New.\n"})
    (shared / "memory/tone/calm.memory.md").unlink()
    return [FolderSource(billing), FolderSource(sales)]


@pytest.fixture
def remote(tmp_path):
    write_files(tmp_path / "remote", {f"spaces/shared/{POLICY}": THIRTY})
    commit_all(tmp_path / "remote")
    return tmp_path / "remote"


def codes(findings):
    return [finding.code for finding in findings]


def pins(folder):
    return tomllib.loads((folder / "spacekit.toml").read_text(encoding="utf-8-sig"))["vendor"]


def test_only_memories_are_copied_and_runs_need_no_source(space, shared, billing, tmp_path):
    write_files(shared, {AGENT: "---\nbroken", "memory/README.md": "Hi", ".spacekit/store.db": "x"})
    added = space.vendor.add("company", shared)
    assert added.memories == ("company/policy", "company/tone/calm")
    assert len(snapshot(billing)) == 4
    assert pins(billing) == {"company": {"from": "../shared", "digest": added.digest}}
    space.edit.attach("a", "company/policy")
    assert space.validate() == []
    shutil.rmtree(shared)
    space.pack(tmp_path / "space.zip")
    with Space.open(tmp_path / "space.zip", ":memory:") as bundle:
        assert THIRTY in prompt_of(bundle)
        assert bundle.vendor.list() == []
        with pytest.raises(RefusedError, match="read-only"):
            bundle.vendor.update()


def test_the_digest_keeps_its_form():
    assert digest_of({COPY: THIRTY}) == digest(f"{digest(THIRTY)} {COPY}\n")


def test_commands_at_the_root_cover_every_space(top, both):
    before = snapshot(top)
    assert "+Refunds within 14" in cli("vendor", "update", "--check", cwd=top, code=1).stdout
    assert snapshot(top) == before
    assert [c["status"] for c in cli_json("vendor", "list", cwd=top)["copies"]] == ["behind"] * 2
    said = cli("vendor", "update", "company", cwd=top).stdout
    assert said.count("-Refunds within 30") == 2 and "sales/memory/company: updated" in said
    assert not (top / "sales/memory/company/tone").exists()
    cli("vendor", "update", "--check", cwd=top)
    cli("validate", "--strict", "--space", top / "sales")
    assert "'company'?" in cli("vendor", "update", "compny", cwd=top, code=1).stderr


def test_one_refusal_stops_every_space(top, both):
    write_files(top / "sales", {AGENT: binding("company/tone/calm")})
    before = snapshot(top)
    with pytest.raises(RefusedError, match=r"(?s)sales.*missing-memory"):
        update_spaces(both)
    assert snapshot(top) == before


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_failure_at_any_step_changes_nothing(top, both, problem):
    assert fail_at_each_step(top, problem, lambda: update_spaces(both)) >= 12


def test_ctrl_c_while_writing_waits_for_the_end(both, monkeypatch):
    replace = os.replace
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", lambda *a: (replace(*a), signal.raise_signal(signal.SIGINT)))
        update_spaces(both)
    assert [copy.status for copy in update_spaces(both, check=True)] == ["current"] * 2


@pytest.mark.parametrize("path", [COPY, "memory/company/mine.memory.md"])
def test_work_in_a_copy_is_an_error_and_is_not_overwritten(pinned, billing, path, tmp_path):
    write_files(billing, {path: "Mine.\n"})
    [finding] = pinned.validate()
    assert finding.code == "vendor-edited" and path in finding.message
    with pytest.raises(SpacekitError, match="vendor-edited"):
        pinned.pack(tmp_path / "space.zip")
    for call in (pinned.vendor.update, pinned.vendor.remove):
        with pytest.raises(RefusedError, match="--force"):
            call("company")
    assert pinned.vendor.update(check=True)[0].status == "edited"
    assert "-Mine." in pinned.vendor.update(force=True)[0].changes[0].lines
    assert pinned.validate() == []


def test_a_missing_copy_is_an_error_that_update_mends(pinned, billing):
    (billing / COPY).unlink()
    assert codes(pinned.validate()) == ["vendor-edited"]
    shutil.rmtree(billing / "memory")
    assert codes(pinned.validate()) == ["vendor-missing"]
    pinned.vendor.update()
    assert pinned.validate() == []


def test_the_authors_own_files_stay(space, shared, billing):
    write_files(billing, {COPY: "Mine.\n", "memory/other/README.md": "Mine.\n"})
    before = snapshot(billing)
    with pytest.raises(RefusedError, match="already holds"):
        space.vendor.add("company", "../shared")
    space.vendor.add("other", "../shared")
    with pytest.raises(RefusedError, match="already pins"):
        space.vendor.add("Other", "../shared")
    space.vendor.remove("other")
    assert snapshot(billing) == before


def test_a_bound_copy_is_not_removed(pinned):
    pinned.edit.attach("a", "company/policy")
    with pytest.raises(RefusedError, match="missing-memory"):
        pinned.vendor.remove("company")


def test_a_crlf_checkout_is_not_an_edit(pinned, top, billing, shared):
    for path, data in (snapshot(billing) | snapshot(shared)).items():
        path.write_bytes(data.replace(b"\n", b"\r\n"))
    before = snapshot(top)
    assert pinned.validate() == [] and pinned.vendor.update()[0].status == "current"
    assert snapshot(top) == before
    write_files(shared, {POLICY: FOURTEEN})
    pinned.vendor.update()
    assert all(
        data.count(b"\n") == data.count(b"\r\n")
        for p, data in snapshot(billing).items()
        if p.name != "a.agent.md"
    )


def test_the_source_is_read_in_the_same_version_as_the_space(pinned, top, billing, shared):
    def found():
        versions = ({}, {"staged": True}, {"ref": "HEAD"})
        return [codes(validate_spaces(billing, **version).findings) for version in versions]

    commit_all(top)
    write_files(shared, {POLICY: FOURTEEN})
    assert found() == [["vendor-behind"], [], []]
    assert codes(pinned.pack(top.parent / "space.zip").warnings) == ["vendor-behind"]
    git(top, "add", "-A")
    assert found() == [["vendor-behind"], ["vendor-behind"], []]
    commit_all(top)
    pinned.vendor.update()
    git(top, "add", billing / COPY)
    assert found() == [[], ["vendor-behind", "vendor-edited"], ["vendor-behind"]]


@pytest.mark.parametrize(
    "written", ["renamed_from: policy", "Renamed-From:\n  - memory/policy.memory.md # Why."]
)
def test_a_rename_in_the_source_keeps_entries_and_claims_no_others(
    pinned, billing, shared, written
):
    own = {POLICY: "Own.\n", "agents/b.agent.md": binding("policy")}
    write_files(billing, {AGENT: binding("company/policy"), **own})
    remember(pinned, "On the copy.")
    remember(pinned, "On its own.", agent="b")
    (shared / POLICY).unlink()
    write_files(shared, {"memory/rules.memory.md": f"---\n{written}\n---\n{THIRTY}"})
    with pytest.raises(RefusedError, match="Bind 'company/rules'"):
        pinned.vendor.update()
    write_files(billing, {AGENT: binding("company/rules")})
    assert pinned.vendor.update()[0].notes == ()
    assert pinned.memory("company/rules").renamed_from == ("company/policy",)
    assert shown(prompt_of(pinned)) == ["On the copy."]
    assert pinned.validate() == []


def test_an_update_warns_of_entries_that_stay_behind(pinned, billing, shared):
    write_files(billing, {AGENT: binding("company/policy")})
    write_files(shared, {POLICY: f"---\nscope: user\n---\n{THIRTY}"})
    assert "stay behind" in pinned.vendor.update()[0].notes[0]


def test_the_editor_refuses_a_copy_before_it_erases_anything(pinned, shared, billing):
    write_files(shared, {"memory/cases.memory.md": "---\nkind: examples\n---\n## k\nText.\n"})
    pinned.vendor.update()
    write_files(billing, {AGENT: binding("company/policy")})
    remember(pinned, "Stays.")
    write_files(billing, {AGENT: "Help.\n"})
    for edit in (
        lambda: pinned.edit.new_memory("company/more"),
        lambda: pinned.edit.delete_memory("company/policy", erase=True),
        lambda: pinned.edit.add_example("company/cases", "new", "Text."),
        lambda: pinned.edit.remove_example("company/cases", "k"),
        lambda: pinned.edit.add([shared / POLICY], "company/again"),
    ):
        with pytest.raises(RefusedError, match="vendor update company"):
            edit()
    assert len(pinned.store.entries()) == 1


@pytest.mark.parametrize("text", ["---\nscope:\n---\n", GITHUB_TOKEN, b"\xff"])
def test_a_source_with_errors_is_not_copied(space, shared, billing, text):
    write_files(shared, {POLICY: text})
    with pytest.raises(RefusedError, match=POLICY) as refusal:
        space.vendor.add("company", "../shared")
    assert GITHUB_TOKEN not in str(refusal.value) and len(snapshot(billing)) == 1


@pytest.mark.parametrize("ref", [None, "main"])
@pytest.mark.parametrize("link", ["memory/out.memory.md", "memory/out"])
def test_no_link_leads_out_of_the_source(space, top, shared, link, ref):
    write_files(top, {"private/x.memory.md": "Private.\n"})
    (shared / link).symlink_to(top / "private" / ("x.memory.md" if "." in link else ""))
    commit_all(top)
    with pytest.raises(RefusedError, match="outside-space"):
        space.vendor.add("company", "../shared", ref=ref)


def test_nothing_is_written_through_a_link(space, top, shared, billing):
    (billing / "memory").mkdir()
    (billing / "memory/company").symlink_to("../agents")
    with pytest.raises(RefusedError, match="is a link"):
        space.vendor.add("company", "../shared")


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", ".hidden", "a\\b"])
def test_a_name_is_one_folder(space, shared, name):
    with pytest.raises(RefusedError):
        space.vendor.add(name, "../shared")


def test_a_space_cannot_copy_itself_and_two_that_copy_each_other_settle(pinned, billing, shared):
    write_files(billing, {"memory/own.memory.md": "Own.\n"})
    with pytest.raises(RefusedError, match="its own"):
        pinned.vendor.add("again", "../billing")
    with Space.open(shared, ":memory:") as other:
        added = other.vendor.add("billing", "../billing")
    assert added.memories == ("billing/own",) and "'company' is left out" in added.notes[0]
    assert pinned.vendor.update()[0].status == "current"


def test_comments_and_line_ends_of_the_file_stay(space, shared, billing):
    file = billing / "spacekit.toml"
    head = '# Ours.\nname = "billing"  # Fixed.\n\n'
    pin = "[vendor.company]  # Theirs.\nfrom = '../shared'  # Next door.\n\n"
    tail = '# About clients.\n[clients]\nagent = "a"\n'
    file.write_bytes((head + pin + tail).replace("\n", "\r\n").encode())
    space.vendor.update()
    space.vendor.add("two.words é", "../shared")
    assert set((head + pin + tail).splitlines()) <= set(file.read_text("utf-8").splitlines())
    write_files(shared, {POLICY: FOURTEEN})
    space.vendor.update()
    space.vendor.remove("company")
    space.vendor.remove("two.words é")
    assert file.read_bytes() == (head + tail).replace("\n", "\r\n").encode()


@pytest.mark.parametrize(
    "text", ['vendor.company.from = "../shared"', '[vendor]\ncompany = {from = "../shared"}']
)
def test_a_pin_may_be_written_in_other_ways(space, shared, billing, text):
    write_files(billing, {"spacekit.toml": text})
    space.vendor.update()
    space.vendor.add("second", "../shared")
    space.vendor.remove("company")
    assert list(pins(billing)) == ["second"] and space.validate() == []


def test_a_git_source_follows_its_ref(space, remote, billing):
    first = git(remote, "rev-parse", "HEAD")
    git(remote, "tag", "-a", "v1", "-m", "One")
    for name, ref in {"head": None, "tag": "v1", "id": first, "short": first[:8]}.items():
        assert (
            space.vendor.add(name, remote.as_uri(), ref=ref, path="spaces/shared/").commit == first
        )
    space.vendor.add("folder", remote / "spaces/shared", ref="main")
    write_files(remote, {f"spaces/shared/{POLICY}": FOURTEEN})
    second = commit_all(remote)
    assert space.validate() == []
    assert [c.name for c in space.vendor.update() if c.status == "updated"] == ["head", "folder"]
    assert pins(billing)["head"]["commit"] == second
    write_files(remote, {"README.md": "Other."})
    commit_all(remote)
    assert not any(copy.needs_update for copy in space.vendor.update(check=True))


def test_a_bare_sha256_repository_is_a_source(space, tmp_path):
    source = write_files(tmp_path / "source", {POLICY: THIRTY})
    git(source, "init", "-q", "--object-format=sha256")
    commit = commit_all(source)
    git(tmp_path, "clone", "-q", "--bare", source, "bare.git")
    assert space.vendor.add("company", tmp_path / "bare.git").commit == commit


def test_what_git_cannot_give_is_explained(space, remote):
    with pytest.raises(SpacekitError, match="Cannot fetch nothing"):
        space.vendor.add("company", remote.as_uri(), ref="nothing")
    with pytest.raises(NotFoundError, match="no folder 'nothing'"):
        space.vendor.add("company", remote.as_uri(), path="nothing")
    with pytest.raises(NotFoundError, match="--path"):
        space.vendor.add("company", remote.as_uri())


def test_a_hooks_variables_and_the_users_filters_stay_out(space, top, remote, monkeypatch):
    write_files(remote, {"spaces/shared/.gitattributes": "* filter=loud\n"})
    commit_all(remote)
    settings = write_files(top.parent, {"config": '[filter "loud"]\nsmudge = tr a-z A-Z\n'})
    before = snapshot(top / ".git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings / "config"))
    given = {"DIR": ".git", "WORK_TREE": "", "INDEX_FILE": ".git/index"}
    for name, path in {**given, "OBJECT_DIRECTORY": ".git/objects"}.items():
        monkeypatch.setenv(f"GIT_{name}", str(top / path))
    space.vendor.add("company", remote.as_uri(), path="spaces/shared")
    assert space.memory("company/policy").seed == THIRTY
    assert snapshot(top / ".git") == before


@pytest.mark.parametrize(
    "address",
    [
        ("--upload-pack=hunter2",),
        ("ext::hunter2",),
        ("ftp://host.invalid/hunter2",),
        ("ssh://-hunter2/x",),
        ("git@-hunter2:x",),
        ("https://me:hunter2@host.invalid/x",),
        ("https://me:hun/hunter2@host.invalid/x",),
        ("https://hunter2@host.invalid/x",),
        ("https://host.invalid/x?token=hunter2",),
        ("ssh://me:hunter2@host.invalid/x",),
        ("me:hunter2@host.invalid:x",),
        ("a\nhunter2",),
        ("../shared", "--hunter2"),
        ("../shared", "main:hunter2"),
        ("../shared", ""),
        ("../shared", None, "a/../../hunter2"),
        ("../shared", None, "/hunter2"),
    ],
)
def test_an_unsafe_address_is_refused_and_not_repeated(address):
    with pytest.raises(RefusedError) as refusal:
        SourceAddress(*address).check()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "https://host.invalid:8443/a/b.git",
        "ssh://git@host.invalid:22/a",
        "git@host.invalid:a/b.git",
        "alias:a/b",
        "file:///srv/a@b",
    ],
)
def test_the_usual_urls_pass(url):
    SourceAddress(url, "release/1.0", "spaces/shared").check()
    assert SourceAddress(url).is_url


def test_an_unsafe_address_is_refused_in_the_file_too(space, billing):
    with pytest.raises(RefusedError, match="neither"):
        space.vendor.add("company", "ext::true")
    write_files(billing, {"spacekit.toml": '[vendor.company]\nfrom = "ext::true"\n'})
    assert codes(space.validate()) == ["bad-setting"]
    with pytest.raises(RefusedError, match=r"spacekit\.toml:1: .*neither"):
        space.vendor.update()
    assert space.vendor.remove("company").source == "[redacted]"
