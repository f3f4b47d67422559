"""One instance, one Space."""

import io
import json
import subprocess
import sys
import zipfile
from contextlib import ExitStack

import pytest

from spacekit import DefinitionError, RefusedError, Space
from spacekit.core.text import digest
from spacekit.store.drivers.postgres import Pipeline
from tests.support import (
    SEVEN,
    cli,
    cli_json,
    commit_all,
    everything,
    notes_space,
    remember,
    texts,
    write_files,
)


def files(name):
    return notes_space("scope: []") | ({"spacekit.toml": f'name = "{name}"\n'} if name else {})


@pytest.fixture
def named(tmp_path, store):
    with ExitStack() as stack:

        def opener(name, store=store, **options):
            folder = write_files(tmp_path / (name or "nameless"), files(name))
            return stack.enter_context(Space.open(folder, store, **options))

        yield opener


def test_another_name_can_neither_see_nor_change_anything(named):
    billing, other = named("billing"), named("onboarding")
    other.preview("a")  # It has already used the instance when that is claimed.
    entry = remember(billing, "Owes 400 EUR.", context=SEVEN).entry
    before, output = everything(billing), io.StringIO()
    for job in (
        lambda: other.run("a"),
        lambda: other.run("a", prompt=False),
        lambda: other.preview("a"),
        lambda: other.overlay("notes", "a").add("Fact."),
        lambda: other.insights("notes"),
        lambda: other.store.edit(entry.id, "Paid."),
        lambda: other.store.erase(everything=True),
        lambda: other.store.export(output, only_instance=True),
        lambda: other.store.export(output, context=SEVEN),
        lambda: other.store.import_(before.splitlines()),
        lambda: other.tokens.create("a"),
        *(other.check, other.store.entries, other.store.prune, other.traces.runs),
    ):
        with pytest.raises(RefusedError, match=r"--instance.*rename-space billing onboarding"):
            job()
    assert everything(billing) == before and "400" not in output.getvalue()


def test_jobs_on_the_whole_store_stop_at_another_spaces_instance(named):
    billing, other = named("billing"), named("onboarding", instance="own")
    remember(billing, "Owes 400 EUR.", context=SEVEN)
    copy, output = everything(billing).splitlines(), io.StringIO()
    remember(other, "Is new.", context=SEVEN)
    for job in (
        lambda: other.store.erase(context=SEVEN, all_instances=True),
        lambda: other.store.export(output),
        lambda: other.store.export(output, context=SEVEN, all_instances=True),
        lambda: other.store.import_(copy),
        other.for_instance("default").store.entries,
    ):
        with pytest.raises(RefusedError, match="belongs to the Space 'billing'"):
            job()
    assert not output.getvalue() and texts(other.store.entries()) == ["Is new."]
    assert other.store.export(output, only_instance=True)["spaces"] == 1


def test_without_a_name_all_is_as_before(named, store):
    remember(named(None), "Before.")
    assert '"spaces"' not in everything(named(None))
    remember(named("billing"), "Claimed.")
    remember(named(None), "After.")
    with Space.open_store(store) as bare:
        assert len(bare.store.entries()) == 3


def test_reading_and_tidying_claim_nothing_and_erasing_everything_frees(named):
    first, second = named("billing"), named("onboarding")
    first.check()
    first.preview("a")
    first.store.prune()
    first.store.erase(context=SEVEN)
    remember(second, "Is new.", context=SEVEN)
    second.store.erase(context=SEVEN)
    second.store.erase(everything=True, dry_run=True)
    with pytest.raises(RefusedError):
        first.check()
    second.store.erase(everything=True)
    remember(first, "Owes 400 EUR.")
    with pytest.raises(RefusedError):
        second.preview("a")


@pytest.mark.parametrize("written", ["name = billing", "name = 7", 'nmae = "billing"', b"\xff"])
def test_a_name_that_cannot_be_read_is_not_taken_for_none(open_space, root, written):
    space = open_space(notes_space() | {"spacekit.toml": written})
    for job in space.store.entries, lambda: space.run("a"), lambda: space.pack(root / "a.zip"):
        with pytest.raises(DefinitionError, match=r"spacekit\.toml"):
            job()
    write_files(root, files("billing"))
    remember(space, "Mended.")
    assert '"name":"billing"' in everything(space)


def test_a_rename_is_traced_and_shuts_the_old_name_out(named):
    old, new = named("billing"), named("payments")
    with pytest.raises(RefusedError, match="no Space yet"):
        new.store.rename_space("billing", "payments")
    run = old.run("a")
    run.remember("Owes 400 EUR.")
    for space, *names in (
        (new, "biling", "payments"),
        (old, "billing", "billing"),
        (old, "billing", "a\nb"),
        (named("third"), "billing", "payments"),
    ):
        with pytest.raises(RefusedError):
            space.store.rename_space(*names)
    [event] = new.traces.events(new.store.rename_space("billing", "payments", actor="ann"))
    assert (event["old"], event["new"], event["actor"]) == ("billing", "payments", "ann")
    with pytest.raises(RefusedError):
        run.remember("Too late.")
    assert texts(new.store.entries()) == ["Owes 400 EUR."]


def test_the_command_renames(root):
    cli("remember", "a", "Owes 400 EUR.", cwd=write_files(root, files("billing")))
    refusal = cli("prompt", "a", cwd=write_files(root, files("payments")), code=1).stderr
    assert "spacekit store rename-space billing payments --instance default" in refusal
    assert cli_json("store", "rename-space", "billing", "payments", cwd=root)["new"] == "payments"
    assert "Owes 400 EUR." in cli("prompt", "a", cwd=root).stdout


def test_the_name_survives_export_and_import(named, store):
    source = named("billing", ":memory:")
    remember(source, "Owes 400 EUR.")
    copy, other = everything(source).splitlines(), named("onboarding")
    with pytest.raises(RefusedError, match="'billing' in the export"):
        other.store.import_(copy)
    remember(other, "Is new.")
    with Space.open_store(store) as bare:
        with pytest.raises(RefusedError, match=r"Nothing was imported.*'onboarding' in the store"):
            bare.store.import_(copy)
        bare.store.erase(everything=True)
        assert bare.store.import_(copy, ignore_erasures=True)["spaces"] == 1
        assert bare.store.import_(copy)["skipped"] == len(copy) - 2
    with pytest.raises(RefusedError):
        other.check()
    assert texts(named("billing").store.entries()) == ["Owes 400 EUR."]


def test_importing_into_its_own_instance_claims_it(named):
    remember(source := named(None, ":memory:"), "Owes 400 EUR.")
    named("billing").store.import_(everything(source).splitlines())
    with pytest.raises(RefusedError):
        named("onboarding").check()


CLAIM = """
import sys
from spacekit import RefusedError, Space
space = Space.open(*sys.argv[1:])
space.check()
print(flush=True)
for line in sys.stdin:
    try:
        space.for_instance(line.strip()).run("a", prompt=False).close()
        print("won", flush=True)
    except RefusedError:
        print("lost", flush=True)
"""


@pytest.mark.slow
def test_of_two_processes_that_claim_at_once_one_wins(tmp_path, store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with ExitStack() as stack:
        both = [
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", CLAIM, folder, store], **pipes)
            )
            for folder in (write_files(tmp_path / name, files(name)) for name in ("one", "two"))
        ]
        assert [process.stdout.readline() for process in both] == ["\n", "\n"]
        for number in range(50):
            for process in both:
                process.stdin.write(f"instance-{number}\n")
            assert sorted(process.stdout.readline() for process in both) == ["lost\n", "won\n"]


def test_a_name_costs_no_round_trip(tmp_path, postgres, monkeypatch):
    trips, exchange, counts = [], Pipeline.rows_of, []
    monkeypatch.setattr(Pipeline, "rows_of", lambda *all: trips.append(all) or exchange(*all))
    for name in None, "billing":
        with Space.open(write_files(tmp_path / str(name), files(name)), postgres.new_store()) as s:
            remember(s, "First.")
            trips.clear()
            with s.run("a") as run:
                run.remember("Next.")
                run.call("remember", {"text": "Last."})
            counts.append(len(trips))
    assert counts[0] == counts[1]


def test_bundles_and_refs_carry_the_name(named, tmp_path, store):
    remember(named("onboarding"), "Is new.")
    billing, bundle = named("billing"), tmp_path / "a.zip"
    commit_all(tmp_path / "billing")
    packed = billing.pack(bundle)
    assert (packed.name, packed.dirty, packed.as_dict()["format"]) == ("billing", False, 2)
    lines = [f"{sha}  {path}\n" for path, sha in sorted(packed.files.items())]
    assert packed.digest == digest("".join(lines) + f"{digest('billing')}  name\n")
    write_files(tmp_path / "billing", files("onboarding"))
    assert billing.pack(tmp_path / "b.zip").dirty
    for place, options in (bundle, {}), (tmp_path / "billing", {"ref": "HEAD"}):
        with Space.open(place, store, **options) as space:
            with pytest.raises(RefusedError):
                space.check()
            space.pack(tmp_path / "again.zip")
        assert (tmp_path / "again.zip").read_bytes() == bundle.read_bytes()
    nameless = named(None).pack(tmp_path / "c.zip").as_dict()
    assert nameless["format"] == 1 and "name" not in nameless


@pytest.mark.parametrize("change", [{"name": "other"}, {"name": None}, {"format": 1}])
def test_a_bundles_name_cannot_be_changed_under_its_digest(root, tmp_path, change):
    with Space.open(write_files(root, files('Caf\u00e9 \\"1\\"'))) as space:
        space.pack(tmp_path / "a.zip")
    with Space.open(tmp_path / "a.zip") as space:
        assert space.pack(tmp_path / "again.zip").name == 'Caf\u00e9 "1"'
    with zipfile.ZipFile(tmp_path / "a.zip") as old, zipfile.ZipFile(root / "b.zip", "w") as new:
        for path in old.namelist():
            data = old.read(path)
            new.writestr(path, json.dumps(json.loads(data) | change) if ".json" in path else data)
    with pytest.raises(RefusedError, match="damaged"):
        Space.open(root / "b.zip")
