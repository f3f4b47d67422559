import json
import os
import shutil
import struct
import subprocess
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from spacekit import Space, SpacekitError
from spacekit.authoring import pack as packing
from spacekit.core import limits
from spacekit.core.text import digest
from spacekit.definitions.findings import DefinitionError
from spacekit.definitions.sources.bundle import MANIFEST, BundleSource, Manifest
from tests.support import (
    BIN,
    GITHUB_TOKEN,
    REPOSITORY,
    cli,
    cli_json,
    commit_all,
    git,
    notes_space,
    prompt_of,
    remember,
    shown,
    snapshot,
    write_files,
)

NOTES, AGENT = "memory/notes.memory.md", "agents/a.agent.md"


def pack(folder, output, **options):
    with Space.open(folder, ":memory:", **options) as space:
        return space.pack(output)


def entries_of(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezip(bundle, changes, compression=zipfile.ZIP_STORED):
    entries = entries_of(bundle) | changes
    with zipfile.ZipFile(bundle, "w", compression) as archive:
        for name, data in entries.items():
            if data is not None:
                archive.writestr(name, data)


def listed(files):
    """`files` with a manifest that agrees with them."""
    digests = {path: digest(data) for path, data in files.items()}
    return files | {MANIFEST: Manifest(digests, {}, None, None).encode()}


@pytest.fixture
def folder(root):
    return write_files(root, notes_space("scope: []"))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "dist" / "space.zip"


@pytest.fixture
def bundle(folder, output):
    pack(folder, output)
    return output


def test_a_bundle_holds_the_definitions_and_nothing_else(folder, output):
    write_files(folder, {"README.md": "Hi.", "memory/x.md": "X.", NOTES + "~": "Old."})
    cli("remember", "a", "A runtime fact.", cwd=folder)
    commit = commit_all(folder)
    done = cli("pack", "-o", output, "--json", cwd=folder)
    assert "warning: memory/x.md" in done.stderr
    entries = entries_of(output)
    assert list(entries) == [MANIFEST, AGENT, NOTES]
    manifest = json.loads(entries.pop(MANIFEST))
    assert json.loads(done.stdout) == cli_json("verify", output) == manifest | {"path": str(output)}
    assert (manifest["format"], manifest["commit"], manifest["dirty"]) == (1, commit, False)
    assert manifest["files"] == {path: digest((folder / path).read_bytes()) for path in entries}
    assert manifest["bindings"]["a"]["write"] == "notes"
    assert b"A runtime fact." not in output.read_bytes()


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_every_kind_of_checkout_packs_to_the_same_bytes(folder, tmp_path, output, hashes):
    git(folder, "init", "-q", f"--object-format={hashes}")
    commit_all(folder)
    write_files(folder, {"memory/café/绿茶.memory.md": "Tea.\nMore.\n"})
    commit_all(folder)
    git(folder, "tag", "v1")
    first, second, linked = (tmp_path / name for name in ("crlf", "shallow", "linked"))
    git(tmp_path, "clone", "-q", "-c", "core.autocrlf=true", folder, first)
    git(tmp_path, "clone", "-q", "--depth=1", "--no-tags", folder.as_uri(), second)
    git(folder, "worktree", "add", "-q", "--detach", linked)
    assert b"\r\n" in (first / NOTES).read_bytes()
    os.utime(second / NOTES, (0, 0))
    (second / NOTES).chmod(0o700)
    assert pack(folder, output, ref="v1").dirty is False
    expected = output.read_bytes()
    for checkout in (folder, first, linked):
        pack(checkout, output)
        assert output.read_bytes() == expected
    command = [BIN / "spacekit", "pack", "-o", output]
    subprocess.run(command, cwd=second, env=os.environ | {"TZ": "JST-9"}, umask=0o77, check=True)
    assert output.read_bytes() == expected


@pytest.mark.parametrize(
    ("changes", "dirty"),
    [
        ({NOTES: "Edited."}, True),
        ({"memory/untracked.memory.md": "New."}, True),
        ({"memory/ignored.memory.md": "New."}, True),
        ({"AGENTS.md": "The target of a link."}, True),
        ({"README.md": "Elsewhere.", "../code.py": ""}, False),
    ],
)
def test_dirty_is_about_the_packed_files(folder, tmp_path, output, changes, dirty):
    write_files(folder, {".gitignore": "ignored*", "AGENTS.md": "Rules."})
    (folder / "memory/rules.memory.md").symlink_to("../AGENTS.md")
    commit = commit_all(tmp_path)
    clean = pack(folder, output)
    assert entries_of(output)["memory/rules.memory.md"] == b"Rules."
    packed = pack(write_files(folder, changes), output)
    assert (packed.commit, packed.dirty, packed.digest != clean.digest) == (commit, dirty, dirty)
    assert pack(folder, output, ref="HEAD").as_dict() == clean.as_dict()


@pytest.mark.slow
def test_a_folder_packs_without_a_repository_a_commit_or_git(folder, output):
    plain = pack(folder, output)
    assert (plain.commit, plain.dirty) == (None, None)
    git(folder, "init", "-q")
    assert pack(folder, output) == plain
    commit_all(folder)
    assert pack(folder, output).digest == plain.digest
    without_git = cli_json("pack", "-o", output, cwd=folder, env={"PATH": str(BIN)})
    assert (without_git["commit"], without_git["digest"]) == (None, plain.digest)
    assert cli("pack", "-o", output, cwd=folder).stderr == ""
    warned = cli("pack", "-o", output, cwd=folder, env={"PATH": str(BIN)}).stderr
    assert "no source commit: This needs the git program" in warned


def test_a_bundle_packs_to_itself(folder, output, tmp_path):
    commit_all(folder)
    pack(folder, output)
    pack(output, tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == output.read_bytes()


def test_an_error_leaves_no_file_and_keeps_the_old_bundle(folder, bundle):
    before = snapshot(bundle.parent)
    write_files(folder, {NOTES: f"Use {GITHUB_TOKEN}"})
    for target in (bundle, bundle.with_name("new.zip")):
        done = cli("pack", "-o", target, cwd=folder, code=1)
        assert "credential" in done.stderr and GITHUB_TOKEN not in done.stderr
    assert snapshot(bundle.parent) == before


def test_a_link_out_of_the_space_is_not_packed(folder, tmp_path, output):
    write_files(tmp_path, {"private.md": "Private."})
    (folder / "memory/out.memory.md").symlink_to(tmp_path / "private.md")
    with pytest.raises(DefinitionError, match="outside-space"):
        pack(folder, output)
    assert not output.parent.exists()


def test_a_file_saved_after_validation_is_not_packed(folder, bundle, monkeypatch):
    before, validate = snapshot(bundle.parent), packing.validate

    def validate_then_save(catalog):
        findings = validate(catalog)
        write_files(folder, {NOTES: GITHUB_TOKEN})
        return findings

    monkeypatch.setattr(packing, "validate", validate_then_save)
    with pytest.raises(SpacekitError, match="changed while"):
        pack(folder, bundle)
    assert snapshot(bundle.parent) == before


@pytest.mark.parametrize("target", ["memory/b.zip", NOTES, "README.md", ".", "README.md/b.zip"])
def test_a_bad_output_path_is_refused(folder, target):
    before = snapshot(write_files(folder, {"README.md": "Mine."}))
    with pytest.raises(SpacekitError, match=r"authors' files|is a folder|Not a directory"):
        pack(folder, folder / target)
    assert snapshot(folder) == before


@pytest.mark.parametrize("target", ["-", "dist/", ""])
def test_the_output_must_name_a_file(folder, target):
    before = snapshot(folder)
    assert "name a file" in cli("pack", "-o", target, cwd=folder, code=2).stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize("target", [NOTES, "README.md", "memory/b.zip", "eu.db"])
def test_a_link_is_no_way_to_replace_a_seed_or_a_store(folder, tmp_path, target):
    with Space.open(folder, folder / "eu.db") as space:
        remember(space, "Fact.")
    before = snapshot(write_files(folder, {"README.md": "Mine."}))
    (tmp_path / "link.zip").symlink_to(folder / target)
    for output in (folder / target, tmp_path / "link.zip"):
        with pytest.raises(SpacekitError, match=r"authors' files|replace a store"):
            pack(folder, output)
    assert snapshot(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "start"), [(["pack"], b"PK"), (["store", "export"], b'{"record"')]
)
def test_an_output_keeps_links_and_pipes(folder, tmp_path, command, start):
    cli("remember", "a", "Fact.", cwd=folder)
    out = write_files(tmp_path / "out", {"old": ""})
    os.mkfifo(out / "pipe")
    links = {"to-old": "old", "to-new": "new", "to-pipe": "pipe", "loop": "loop"}
    for link, target in links.items():
        (out / link).symlink_to(target)
    for name in ("old", "new"):
        cli(*command, "-o", out / f"to-{name}", cwd=folder)
        assert (out / name).read_bytes().startswith(start)
    for name, says in (("pipe", "is a pipe"), ("to-pipe", "is a pipe"), ("loop", "symbolic links")):
        assert says in cli(*command, "-o", out / name, cwd=folder, code=1).stderr
    assert {link: os.readlink(out / link) for link in links} == links
    assert (out / "pipe").is_fifo()
    assert set(os.listdir(out)) == {*links, "old", "new", "pipe"}


def test_an_empty_space_is_refused(root, output):
    (root / "memory").mkdir()
    with pytest.raises(SpacekitError, match="no memory and no agent"):
        pack(root, output)


@pytest.mark.parametrize("limit", ["BUNDLE_FILES", "BUNDLE_BYTES"])
def test_packing_and_opening_share_their_limits(folder, bundle, monkeypatch, limit):
    sizes = [len(data) for data in snapshot(folder).values()]
    exact = len(sizes) if limit == "BUNDLE_FILES" else sum(sizes)
    monkeypatch.setattr(limits, limit, exact)
    pack(folder, bundle)
    BundleSource(bundle).close()
    monkeypatch.setattr(limits, limit, exact - 1)
    with pytest.raises(SpacekitError, match="limit"):
        pack(folder, bundle)
    with pytest.raises(SpacekitError, match="limit"):
        BundleSource(bundle)


def test_a_digest_can_be_pinned(bundle):
    right = cli_json("verify", bundle)["digest"]
    assert right in cli("verify", bundle, "--digest", "sha256:" + right.upper()).stdout
    assert "pinned" in cli("verify", bundle, "--digest", "0" * 64, code=1).stderr
    for wrong in ("", right[:12]):  # An unset variable in a pipeline must not turn the check off.
        with pytest.raises(SpacekitError, match="pinned"):
            BundleSource(bundle, wrong)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({NOTES: "Other."}, "does not match its digest"),
        ({NOTES: None}, "is missing"),
        ({"memory/extra.memory.md": "More."}, "does not list"),
        ({"../outside": "More."}, "does not list"),
        ({MANIFEST: None}, "has no manifest"),
        ({MANIFEST: "{"}, "not JSON"),
        ({MANIFEST: "[" * 100_000}, "not JSON"),
        ({MANIFEST: '{"format": 1, "files": []}'}, "wrong form"),
        ({MANIFEST: '{"format": 3}', "new/kind": ""}, "newer.*Upgrade"),
        ({NOTES: "x" * (limits.FILE_BYTES + 1)}, "limit of 5 MB"),
        *(
            (listed({path: "Text."}), "outside")
            for path in ("memory/../../x.memory.md", "/memory/x.memory.md", "memory/a\\b.memory.md")
        ),
    ],
)
def test_a_changed_bundle_is_refused(bundle, changes, reason):
    rezip(bundle, changes, zipfile.ZIP_DEFLATED)
    with pytest.raises(SpacekitError, match=reason):
        Space.open(bundle, ":memory:")


def test_a_file_cannot_be_swapped_under_the_same_digest(bundle):
    manifest = json.loads(entries_of(bundle)[MANIFEST])
    manifest["files"][NOTES] = digest("Other.")
    rezip(bundle, {NOTES: "Other.", MANIFEST: json.dumps(manifest)})
    with pytest.raises(SpacekitError, match="do not match its digest"):
        BundleSource(bundle, manifest["digest"])


def test_a_path_held_twice_is_refused(bundle):
    with zipfile.ZipFile(bundle, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr(NOTES, "Other.")
    with pytest.raises(SpacekitError, match="twice"):
        BundleSource(bundle)


def test_no_damaged_byte_gives_other_content_or_another_kind_of_error(bundle):
    good, entries = bundle.read_bytes(), entries_of(bundle)
    for at in range(len(good)):
        for data in (good[:at], good[:at] + bytes([good[at] ^ 0xFF]) + good[at + 1 :]):
            copy = bundle.with_name("copy.zip")
            copy.unlink(missing_ok=True)
            copy.write_bytes(data)
            try:
                source = BundleSource(copy)
            except SpacekitError:
                continue
            with closing(source):  # The byte was in a field with no meaning, such as a date.
                assert len(data) == len(good)
                read = {path: source.read(path) for path in source.paths()}
                assert read | {MANIFEST: source.manifest.encode()} == entries


def test_a_false_size_is_not_trusted(bundle):
    rezip(bundle, {NOTES: bytes(40_000_000)}, zipfile.ZIP_DEFLATED)
    data = bytearray(bundle.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 100)
    bundle.write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(SpacekitError, match="does not match"):
            BundleSource(bundle)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("records", "limit"), [(300_000, "100,000 files"), (800_000, "32 MB")])
def test_a_huge_index_is_refused_before_it_is_parsed(tmp_path, records, limit):
    index = b"PK\1\2".ljust(46, b"\0") * records
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(index), 0, 0)
    with pytest.raises(SpacekitError, match=limit):
        BundleSource(write_files(tmp_path, {"b.zip": index + end}) / "b.zip")


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, reason in [("pipe", "regular file"), (".", "regular file"), ("gone", "No such")]:
        with pytest.raises(SpacekitError, match=reason):
            BundleSource(tmp_path / name)


def test_a_recompressed_bundle_opens(bundle, folder):
    rezip(bundle, {}, zipfile.ZIP_DEFLATED)
    with closing(BundleSource(bundle)) as source:
        assert source.read(NOTES) == (folder / NOTES).read_bytes()


def test_a_bundle_runs_in_place_with_no_git_and_no_home(folder, output, tmp_path):
    commit = commit_all(folder)
    packed = pack(folder, output)
    shutil.rmtree(folder)
    before = snapshot(tmp_path)
    env = {"PATH": str(BIN), "HOME": str(tmp_path / "none"), "TMPDIR": str(output.parent)}
    options = ("--space", output, "--store", tmp_path / "data.db")
    cli("remember", "a", "Likes tea.", *options, env=env, cwd=output.parent)
    result = cli_json("prompt", "a", *options, env=env, cwd=output.parent)
    assert "Seed." in result["prompt"] and shown(result["prompt"]) == ["Likes tea."]
    assert (result["events"][0]["commit"], result["events"][0]["bundle"]) == (commit, packed.digest)
    after = snapshot(tmp_path)
    assert {path: after[path] for path in after if "data.db" not in path.name} == before


def test_a_bundle_has_no_default_store(bundle):
    assert "--store" in cli("prompt", "a", "--space", bundle, code=1).stderr
    assert list(bundle.parent.iterdir()) == [bundle]


def test_check_fails_at_start_up(bundle, store):
    with Space.open(bundle, store) as space:
        space.check()
    for unreachable in (None, bundle / "store.db"):
        with pytest.raises(SpacekitError, match="store"), Space.open(bundle, unreachable) as space:
            space.check()
    rezip(bundle, listed({AGENT: entries_of(bundle)[AGENT]}) | {NOTES: None})
    with pytest.raises(SpacekitError, match="missing-memory"), Space.open(bundle, store) as space:
        space.check()


def test_an_open_bundle_outlives_its_replacement(folder, bundle, store):
    with Space.open(bundle, store) as space:
        pack(write_files(folder, {NOTES: "Newer."}), bundle)
        assert "Seed." in prompt_of(space)


def test_bytes_written_over_an_open_bundle_are_not_served(bundle, store):
    with Space.open(bundle, store) as space:
        bundle.write_bytes(bundle.read_bytes().replace(b"Seed.", b"Else."))
        with pytest.raises(SpacekitError, match="changed after it was opened"):
            prompt_of(space)


def test_threads_and_forks_share_one_bundle(bundle):
    entries = entries_of(bundle)
    with closing(BundleSource(bundle)) as source:

        def reads_right(_=None):
            return all(source.read(path) == entries[path] for path in [NOTES, AGENT] * 2000)

        if not (child := os.fork()):
            try:
                os._exit(0 if reads_right() else 1)
            finally:
                os._exit(1)
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(reads_right, range(4)))
        assert os.waitpid(child, 0)[1] == 0
    with pytest.raises(SpacekitError, match="closed"):
        source.read(NOTES)


@pytest.mark.parametrize("version", [1, 2])
def test_a_bundle_of_each_format_keeps_opening(store, version):
    with Space.open(REPOSITORY / f"tests/fixtures/bundle-v{version}.zip", store) as space:
        space.check()
        remember(space, "Likes tea.")
        prompt = prompt_of(space)
    assert "Seed." in prompt and shown(prompt) == ["Likes tea."]


def test_the_manifest_lists_rerank_only_where_it_is_on(root, output):
    released = entries_of(REPOSITORY / "tests/fixtures/bundle-v1.zip")
    bindings = json.loads(released.pop(MANIFEST))["bindings"]
    write_files(root, {path: data.decode() for path, data in released.items()})
    bindings["a"]["read"][0] |= {"load": "auto", "mode": "hybrid"}
    assert pack(root, output).bindings == bindings
    cli("attach", "a", "notes", "--rerank", cwd=root)
    assert pack(root, output).bindings["a"]["read"][0]["rerank"] is True


def test_pack_never_replaces_the_default_store(sample):
    cli("remember", "support", "A fact.", "--context", "contract_id=1", cwd=sample)
    assert "runtime memory" in cli("pack", "-o", ".spacekit/store.db", cwd=sample, code=1).stderr
    assert "A fact." in cli("prompt", "support", "--context", "contract_id=1", cwd=sample).stdout
