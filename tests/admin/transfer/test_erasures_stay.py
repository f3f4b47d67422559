"""What was erased comes back by no import, copy, moving in or open run."""

import io
import json
import time
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta

import pytest

from spacekit import RefusedError, Space
from tests.stocked import exported, records
from tests.support import (
    cli,
    everything,
    index_is_true,
    json_lines,
    notes_space,
    prompt_of,
    remember,
    shown,
    texts,
    write_files,
)

FILES = notes_space("scope: user")
ANN, BOB = {"user": "zqu-ann"}, {"user": "bob"}


@pytest.fixture
def space(open_space, clock):
    """All that is Ann's has `zqu` in it, which no random id has."""
    space = open_space(FILES)
    for context, mark in ((ANN, "zqu"), (BOB, "bob")):
        with space.run("a", context, {"question": f"{mark} asks"}, session=f"of {mark}") as run:
            run.remember(f"{mark} first", "k")
            run.remember(f"{mark} second", "k")
            run.recall(f"{mark} searches")
            run.session.append(f"{mark} says")
        remember(space, f"{mark} waits", context=context, review=True)
        notebook = space.notebooks.create("a", context, label=f"{mark} label")
        remember(space, f"{mark} notes", context=context, notebook=notebook.id)
    clock.advance(seconds=1)
    return space


@pytest.fixture
def empty(root, clock):
    with Space.open(write_files(root, FILES), ":memory:", clock=clock) as other:
        yield other


def lines_of(space, **options):
    return exported(space, **options).splitlines()


def move_in(space, *facts, **options):
    text = "\n".join(map(json.dumps, facts))
    return space.store.remember_from("a", io.StringIO(text), **options).counts


def test_an_earlier_export_brings_nobody_back(space, clock):
    backup = lines_of(space)
    space.store.erase(context=ANN)
    before = records(exported(space))
    assert space.store.import_(backup)["erased"] > 0
    assert records(exported(space)) == before and "zqu" not in everything(space)
    clock.advance(seconds=1)
    remember(space, "Says it later.", context=ANN)
    space.store.import_(lines_of(space), replace=True)
    assert shown(prompt_of(space, context=ANN)) == ["Says it later."]


@pytest.mark.parametrize("erasures_first", [True, False])
@pytest.mark.parametrize("only_erasures", [True, False])
def test_the_order_of_two_imports_does_not_matter(space, empty, erasures_first, only_erasures):
    earlier = lines_of(space)
    space.store.erase(context=ANN)
    later = lines_of(space, erasures=only_erasures)
    for lines in (later, earlier) if erasures_first else (earlier, later):
        empty.store.import_(lines)
    assert "zqu" not in everything(empty) and index_is_true(empty)
    assert records(exported(empty, context=BOB)) == records(exported(space, context=BOB))


def test_an_export_s_erasures_delete_only_once_approved(space, empty, caplog):
    empty.store.import_(lines_of(space))
    planned = space.store.erase(context=ANN)
    erasures, plans = lines_of(space, erasures=True), []
    assert [line["record"] for line in json_lines("\n".join(erasures))][1:-1] == ["erasure"]
    with pytest.raises(RefusedError, match="not approved"):
        empty.store.import_(erasures, approve=plans.append)
    assert "zqu first" in everything(empty)
    assert [plan.erased for plan in plans] == [{k: n for k, n in planned.items() if n}]
    empty.store.import_(erasures, approve=lambda plan: True)
    assert "have deleted for good: entries: 2" in caplog.text and "zqu" not in everything(empty)


def test_one_person_s_export_carries_no_erasure_and_none_carries_that_of_everything(space):
    space.store.erase(context=ANN)
    assert '"record":"erasure"' not in exported(space, context=BOB)
    space.store.erase(everything=True)
    assert everything(space).count('"record":"erasure"') == 1


@pytest.mark.parametrize("mistake", [{"context": ANN}, {"memory": "notes"}, {"everything": True}])
def test_ignoring_erasures_is_the_way_back_and_withdraws_them(space, mistake):
    backup, before = lines_of(space), space.store.entries()
    space.store.erase(context={"user": "cy"})
    space.store.erase(**mistake)
    assert space.store.import_(backup)["entries"] == 0
    space.store.import_(backup, ignore_erasures=True)
    assert space.store.entries() == before
    assert space.store.import_(backup)["erased"] == 0
    assert len(lines_of(space, erasures=True)[1:-1]) == 1


def test_no_prune_takes_an_erasure_s_record_or_its_event(space, clock):
    backup = lines_of(space)
    space.store.erase(context=ANN)
    clock.advance(days=1000)
    space.store.prune(older_than=timedelta(1), apply_retention=True)
    assert "store.erased" in everything(space)
    space.store.import_(backup)
    assert "zqu" not in everything(space)


def test_a_record_covers_only_what_its_whole_filter_matches(open_space, empty):
    space = open_space(notes_space("scope: user"))
    for instance in ("default", "other"):
        for tenant in "ab":
            remember(space.for_instance(instance), instance + tenant, context=BOB | {"t": tenant})
    backup = lines_of(space)
    space.store.erase(context=BOB | {"t": "a"})
    space.store.import_(backup, replace=True)
    assert texts(space.store.entries()) == ["defaultb"]
    assert texts(space.for_instance("other").store.entries()) == ["otherb", "othera"]


@pytest.mark.parametrize("by", ["context", "entry"])
@pytest.mark.parametrize("erased_in", ["default", "staging"])
def test_a_copy_does_not_bring_back_what_its_target_erased(open_space, by, erased_in):
    space = open_space(FILES)
    remember(space, "zqu", context=ANN)
    remember(space, "Bob's.", context=BOB)
    space.for_instance("staging").store.copy_from("default")
    target = space.for_instance(erased_in)
    [entry] = target.store.entries(context=ANN)
    target.store.erase(**{by: ANN if by == "context" else entry.id})
    counts = target.store.copy_from("staging" if erased_in == "default" else "default")
    assert (counts["erased"], texts(target.store.entries())) == (1, ["Bob's."])


def test_an_entry_erased_in_all_instances_takes_its_copies(open_space):
    space = open_space(FILES)
    entry = remember(space, "zqu", context=BOB).entry
    space.for_instance("staging").store.copy_from("default")
    space.for_instance("third").store.copy_from("staging")
    backup = lines_of(space)
    assert space.store.erase(entry=entry.id, all_instances=True)["entries"] == 3
    space.store.import_(backup)
    assert "zqu" not in everything(space)


def test_erasing_an_entry_that_is_long_gone_takes_its_copies(open_space, clock):
    space = open_space(FILES)
    entry = remember(space, "zqu", context=BOB).entry
    space.for_instance("staging").store.copy_from("default")
    space.for_instance("third").store.copy_from("staging")
    space.store.forget(entry.id)
    clock.advance(days=31)
    space.store.prune()
    assert space.store.erase(entry=entry.id, all_instances=True)["entries"] == 2
    assert "zqu" not in everything(space)


def test_erasing_a_part_of_a_copied_merge_spares_the_other_part(open_space):
    space = open_space(notes_space("scope: []"))
    part, other = (remember(space, t, context=c).entry for t, c in (("zqu", ANN), ("Bob's.", BOB)))
    space.run("a", BOB).remember("zqu and Bob's.", replaces=[other.id, part.id])
    space.for_instance("staging").store.copy_from("default")
    planned = space.store.erase(entry=part.id, all_instances=True, dry_run=True)
    assert space.store.erase(entry=part.id, all_instances=True) == planned
    assert "zqu and" not in everything(space) and '"text":"Bob\'s."' in everything(space)


def test_what_is_said_later_is_copied_whatever_its_date(space, clock):
    space.store.erase(context=ANN, all_instances=True)
    clock.advance(days=5)
    with space.run("a", ANN) as run:
        run.remember("Moved to Bonn.", stated="2020-01-01")
    assert space.for_instance("staging").store.copy_from("default")["erased"] == 0


def test_a_file_of_erasures_is_not_replaced_by_one_that_lacks_some(space, empty, tmp_path):
    space.store.erase(context=ANN)
    space.store.export_to(path := tmp_path / "erasures.jsonl", erasures=True)
    empty.store.erase(context=BOB)
    with pytest.raises(RefusedError, match="Import it first"):
        empty.store.export_to(path, erasures=True)
    empty.store.import_(path.read_text().splitlines())
    assert empty.store.export_to(path, erasures=True)["erasures"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("job", ["import", "replace", "copy"])
def test_an_erasure_during_a_long_job_takes_what_that_brings(open_space, empty, job):
    space, other = open_space(FILES), open_space()
    source = space.for_instance("source") if job == "copy" else empty
    with source.run("a", ANN) as run:
        run.remember_many(f"zqu {n}" for n in range(1200))
    remember(space, "Bob's.", context=BOB)
    with ThreadPoolExecutor(1) as pool:
        erasures = []

        def erase(done):
            if not erasures:
                erasures.append(pool.submit(other.store.erase, context=ANN))
                wait(erasures, timeout=0.5)

        if job == "copy":
            space.store.copy_from("source", progress=erase)
        else:
            space.store.import_(lines_of(source), replace=job == "replace", progress=erase)
        assert erasures[0].result()["entries"] == 1200
    assert space.store.entries(context=ANN) == []


def test_a_first_write_beside_an_erasure_is_refused_or_erased(open_space):
    def write(run, seconds):
        time.sleep(seconds)
        return run.call("remember", {"text": "zqu"})

    space, other = open_space(FILES), open_space()
    with ThreadPoolExecutor(1) as pool:
        for number in range(30):
            with other.run("a", context := {"user": number}) as run:
                written = pool.submit(write, run, number / 3000)
                space.store.erase(context=context)
                written.result()
    assert space.store.entries() == []


def test_a_repeated_moving_in_leaves_out_an_erased_entry(open_space):
    space = open_space(FILES)
    facts = [{"text": text, "context": BOB} for text in ("zqu", "Stays.")]
    move_in(space, *facts)
    space.store.erase(entry=space.store.entries(text="zqu")[0].id)
    counts = move_in(space, *facts)
    assert (counts["added"], counts["erased"]) == (0, 1) and "zqu" not in everything(space)
    assert move_in(space, *facts, ignore_erasures=True)["added"] == 1


def test_moving_in_goes_by_the_source_s_date(space, clock):
    space.store.erase(context=ANN)
    clock.advance(days=30)
    dates = {"Undated.": None, "Earlier.": "2030-01-01", "Later.": "2030-04-01"}
    facts = [{"text": text, "stated": date, "context": ANN} for text, date in dates.items()]
    assert move_in(space, *facts, dry_run=True)["erased"] == 2
    assert move_in(space, *facts)["erased"] == 2
    assert texts(space.store.entries(context=ANN)) == ["Later."]


@pytest.mark.parametrize("with_prompt", [True, False])
@pytest.mark.parametrize("filter", [{"context": ANN}, {"agent": "a"}, {"memory": "notes"}])
def test_a_run_that_began_before_an_erasure_cannot_write_after_it(open_space, filter, with_prompt):
    space = open_space(FILES)
    with space.run("a", ANN, prompt=with_prompt) as run:
        open_space().store.erase(**filter)
        for _ in range(2):
            with pytest.raises(RefusedError, match="erased after the run began"):
                run.remember("Came late.")
        run.recall("Came late." if "memory" not in filter else "Stays.")
        assert "Came late." not in everything(space)
    assert remember(space, "In a new run.", context=ANN).outcome == "added"


def test_an_open_run_loses_only_what_was_erased(open_space):
    space = open_space(FILES)
    with space.run("a", BOB) as run:
        space.store.erase(context=ANN)
        space.store.erase(entry=run.remember("zqu").entry.id)
        assert run.call("remember", {"text": "zqu"}).refused
        assert run.call("remember", {"text": "zqu", "key": "other"}).refused
        run.remember("Something else.")
    assert texts(space.store.entries()) == ["Something else."]


@pytest.mark.parametrize(
    "text",
    [
        'user="ann"\nuser = bob\n',
        "# Asked on Monday\n\nuser='ann'\r\n  # and\r\nuser=“bob”",
        '[{"user": "ann"},\n {"user": "bob"}]',
        '\ufeff["user=ann", "user=bob"]',
    ],
)
def test_a_list_of_people_to_erase_is_read_as_meant(root, text):
    with Space.open(write_files(root, FILES | {"people.txt": text})) as space:
        for user in ("ann", "bob", "cy"):
            remember(space, user, context={"user": user})
        cli("store", "erase", "--from", "people.txt", "--yes", cwd=root)
        assert texts(space.store.entries()) == ["cy"]


def test_a_quoted_value_may_hold_the_other_kind_of_quote(root):
    with Space.open(write_files(root, FILES | {"people.txt": 'user="James\' car"'})) as space:
        remember(space, "Goes.", context={"user": "James' car"})
        cli("store", "erase", "--from", "people.txt", "--yes", cwd=root)
        assert space.store.entries() == []


@pytest.mark.parametrize(
    "text, cause",
    [
        ("user=ann # on Monday", "a comment on a line of its own"),
        *((f"user={value}", "not a context") for value in ('"ann', "ann,", "ann;")),
        *((f"user={value}", "not a context") for value in ("\"ann'", '"ann"/"bob"', "'a''b'")),
        ('[{"user": "ann"},', "JSON list"),
    ],
)
def test_a_doubtful_list_erases_nobody_and_says_why(root, text, cause):
    with Space.open(write_files(root, FILES | {"people.txt": text})) as space:
        remember(space, "Stays.", context={"user": "ann"})
        done = cli("store", "erase", "--from", "people.txt", "--yes", cwd=root, code=1)
        assert cause in done.stderr and texts(space.store.entries()) == ["Stays."]
