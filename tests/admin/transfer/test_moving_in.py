"""`remember --from`. The mem0 fixture is what that version's `get_all()` returned for two users."""

import io
import json
import os
import pty
import re
import subprocess
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from spacekit import Hold, RefusedError, Rewrite
from spacekit.admin.transfer import moving_in_formats
from spacekit.core import limits
from tests.support import (
    BIN,
    GITHUB_TOKEN,
    REPOSITORY,
    cli,
    cli_json,
    everything,
    notes_space,
    prompt_of,
    shown,
    texts,
    write_files,
)

MEM0 = (REPOSITORY / "tests/fixtures/moving_in/mem0-2.2.1.jsonl").read_text()
FILES = notes_space("scope: user")
BY_USER = {"format": "mem0", "map": {"user_id": "user"}}


@pytest.fixture
def space(open_space):
    return open_space(FILES)


def move(space, records, **options):
    text = records if isinstance(records, str) else json.dumps(records)
    return space.store.remember_from("a", io.StringIO(text), **options)


def outcomes(moved):
    return {name: number for name, number in moved.counts.items() if number}


def mem0(id, text, user="ann", day="2025-01-01", **more):
    return {"id": id, "memory": text, "user_id": user, "created_at": f"{day}T10:00:00Z", **more}


def test_mem0s_own_output_keeps_its_users_times_order_and_details(space):
    moved = move(space, MEM0, **BY_USER)
    assert (outcomes(moved), moved.contexts, len(moved.runs)) == ({"added": 4}, 2, 2)
    assert shown(prompt_of(space, context={"user": "ann"})) == [
        "Lives in Berlin.",
        "Lives in Lisbon.",
    ]
    lisbon, berlin = space.store.entries(context={"user": "ann"})
    assert berlin.stated == datetime(2025, 3, 1, 17, tzinfo=UTC)
    assert f'"id": "{berlin.key}"' in MEM0 and berlin.metadata == {
        "category": "home",
        "role": "user",
    }
    assert json.loads(lisbon.metadata["tags"]) == ["move", "home"]
    leave, tea = space.store.entries(context={"user": "bob"})
    assert leave.expires.year == 2099 and (tea.text, tea.metadata["run_id"]) == (
        "Likes green tea.",
        "r1",
    )


def test_langgraphs_own_output(space, clock):
    store = InMemoryStore()
    store.put(("memories", "ann", "facts"), "1", {"text": "Lives in Berlin.", "source": "chat"})
    store.put(("memories", "ann", "likes"), "1", {"food": "Käse", "spicy": True})
    store.put(
        ("memories", "bob"), "drink", {"kind": "Memory", "content": {"content": "Likes tea."}}
    )
    items = [item.dict() for item in store.search(("memories",), limit=100)]
    clock.now = datetime.now(UTC).timestamp() + 1
    assert outcomes(move(space, items, format="langgraph", map={1: "user"})) == {"added": 3}
    assert [(one.key, one.text, one.scope["user"]) for one in space.store.entries()][::-1] == [
        ("memories/facts/1", "Lives in Berlin.", "ann"),
        ("memories/likes/1", '{"food": "Käse", "spicy": true}', "ann"),
        ("drink", "Likes tea.", "bob"),
    ]
    assert space.store.entries(text="Berlin")[0].metadata == {
        "namespace": "memories/facts",
        "source": "chat",
    }
    assert outcomes(move(space, items, format="langgraph", map={1: "user"})) == {"duplicate": 3}


def langgraph(folder, text, day="2025-01-01"):
    return {
        "namespace": ["memories", "ann", folder],
        "key": "profile",
        "value": {"text": text},
        "updated_at": day,
    }


@pytest.mark.parametrize(
    "files", [["w", "h"], ["h", "w"], ["w", "wh"], ["wh", "w", "h"], ["h", "wh", "w", "hw"]]
)
def test_namespaces_keep_their_entries_however_they_are_split_into_files(space, files):
    records = {"w": langgraph("work", "At ACME."), "h": langgraph("home", "A dog.", "2024-01-01")}
    for file in files:
        move(space, [records[one] for one in file], format="langgraph", map={1: "user"})
    assert texts(space.store.entries()) == ["At ACME.", "A dog."]
    later = [langgraph("work", "At Initech.", "2025-02-01")]
    assert outcomes(move(space, later, format="langgraph", map={1: "user"})) == {"replaced": 1}
    assert texts(space.store.entries()) == ["At Initech.", "A dog."]


def test_a_position_that_joins_namespaces_is_warned_of(space):
    records = [langgraph("work", "A.") | {"namespace": ["memories", user]} for user in "ab"]
    wrong, right = (
        move(space, records, format="langgraph", map={at: "user"}, dry_run=True) for at in (0, 1)
    )
    assert "as 'a' and 'b' do" in wrong.warnings[0] and right.warnings == []


def test_a_mistyped_field_is_named(space):
    for fields in ({"userid": "user"}, {"user_id": "user", "userid": "bot"}):
        with pytest.raises(RefusedError, match="No record has the field 'userid'"):
            move(space, [mem0(1, "A.")], format="mem0", map=fields, skip_invalid=True)


def test_a_repeat_proposes_nothing_again(space):
    records = [mem0(1, "A."), mem0(2, "B.")]
    move(space, records, **BY_USER, review=True)
    space.review.reject(space.review.pending()[0].id)
    assert outcomes(move(space, records, **BY_USER, review=True)) == {"duplicate": 2}
    assert len(space.review.pending()) == 1


def test_without_dates_a_changed_text_is_new(space):
    for text, outcome in (("A.", "added"), ("A.", "duplicate"), ("B.", "replaced")):
        record = mem0(1, text, created_at=None)
        assert outcomes(move(space, [record], **BY_USER)) == {outcome: 1}


def test_an_empty_file_is_one_run(space):
    [run] = move(space, "", context={"user": "ann"}).runs
    assert space.traces.summary(run).status == "ok"


def test_a_repeat_adds_nothing_and_undoes_nothing(space):
    records = [mem0(n, f"Fact {n}.") for n in "abc"]
    move(space, records, **BY_USER)
    _, b, a = space.store.entries()
    space.store.forget(a.id)
    space.store.edit(b.id, "Corrected.")
    before = everything(space)
    assert outcomes(move(space, records, **BY_USER)) == {"duplicate": 3}
    assert everything(space) == before
    records[2] = mem0("c", "Changed there.", updated_at="2025-02-01T10:00:00Z")
    later = move(space, records, **BY_USER)
    assert texts(space.store.entries()) == ["Changed there.", "Corrected."]
    space.store.undo(*later.runs)
    assert outcomes(move(space, records, **BY_USER)) == {"duplicate": 2, "replaced": 1}


def test_one_refusal_stops_all_and_a_dry_run_lists_each(open_space):
    space = open_space(notes_space("scope: user\nmax_entries: 2"))
    records = [
        *(mem0(n, f"Fact {n}.", "zoe") for n in range(3)),
        mem0("ok", "Fine."),
        mem0("secret", GITHUB_TOKEN),
        mem0("future", "Later.", day="2999-01-01"),
        mem0("nobody", "Of an agent.", None),
        mem0("gone", "Was on leave.", expiration_date="2025-01-05"),
    ]
    lines = "\n".join(map(json.dumps, records)) + '\n{"id": \n'
    with pytest.raises(RefusedError, match=r"Line 3: .* item 3\. .* is full.* --skip-invalid"):
        move(space, lines, **BY_USER)
    before = everything(space)
    planned = move(space, lines, **BY_USER, dry_run=True)
    assert everything(space) == before and space.store.entries() == []
    assert [one.line for one in planned.refused] == [3, 5, 6, 7, 9]
    assert "the field 'user_id'" in planned.refused[3].help and GITHUB_TOKEN not in str(planned)
    done = move(space, lines, **BY_USER, skip_invalid=True)
    assert outcomes(done) == outcomes(planned) == {"added": 3, "expired": 1, "refused": 5}
    assert len(space.store.entries()) == 3


def test_the_hook_sees_each_record_once_and_review_holds(open_space):
    seen = []

    def before_write(write):
        seen.append(write.context["user"])
        return Hold("Odd.") if "odd" in write.text else Rewrite(write.text.upper())

    space = open_space(FILES, before_write=before_write)
    moved = move(space, [mem0(1, "plain"), mem0(2, "odd", "bob")], **BY_USER)
    assert (outcomes(moved), seen) == ({"added": 1, "held": 1}, ["ann", "bob"])
    assert texts(space.store.entries()) == ["PLAIN"]


@pytest.mark.parametrize(
    ("settings", "options", "is_refused"),
    [
        ("", {"format": "mem0"}, True),
        ("scope: user", {"format": "mem0", "context": {"user": "all"}}, True),
        ("scope: []", {"format": "mem0"}, False),
        ("scope: team", BY_USER | {"context": {"team": "1"}}, False),
    ],
)
def test_users_never_come_to_share_unnoticed(open_space, settings, options, is_refused):
    space, records = open_space(notes_space(settings)), [mem0(1, "A."), mem0(2, "B.", "bob")]
    if is_refused:
        with pytest.raises(RefusedError, match="would share one overlay"):
            move(space, records, **options, skip_invalid=True)
    else:
        assert "see one another's" in move(space, records, **options).warnings[0]


@pytest.mark.parametrize(
    ("records", "options"),
    [
        ([mem0(1, "A.")], BY_USER),
        (["A."], {"context": {"user": 7}}),
        (["A.", {"text": "B.", "context": {"user": 7}}], {}),
    ],
)
def test_a_context_for_a_memory_without_scope_stops_it_all(open_space, records, options):
    space = open_space(notes_space())
    with pytest.raises(RefusedError, match=r"`scope: user`.*`scope: \[\]`"):
        move(space, records, **options, skip_invalid=True)
    assert space.store.entries() == []


def test_a_record_that_gains_or_loses_an_expiry_is_still_one_entry(space):
    move(space, [mem0(1, "A.")], **BY_USER)
    move(space, [mem0(1, "B.", day="2025-02-01", expiration_date="2040-01-01")], **BY_USER)
    [entry] = space.store.entries()
    assert entry.text == "B." and entry.expires
    move(space, [mem0(1, "B.", day="2025-03-01")], **BY_USER)
    assert [entry.expires for entry in space.store.entries()] == [None]


def test_our_own_records_take_a_context_each(space):
    records = [
        {"text": "One.", "key": "k", "context": {"user": 7}},
        {"text": "Two.", "context": {"user": 8}},
    ]
    assert outcomes(move(space, records)) == {"added": 2}
    assert outcomes(move(space, records)) == {"duplicate": 2}
    with pytest.raises(RefusedError, match="another 'user'"):
        move(space, records, context={"user": 7})
    assert "memory.refused" in space.traces.runs()[0].counts
    space.store.erase(context={"user": 7})
    assert "One." not in everything(space)


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        (MEM0, {}, "Pass --format mem0"),
        (MEM0, {"format": "langgraph"}, "Pass --format mem0"),
        ("{'results': []}", {"format": "mem0"}, r"json\.dump"),
        ('["Item(namespace=[])"]', {"format": "langgraph"}, r"item\.dict\(\)"),
        (MEM0, {"format": "langgraph", "map": {"user_id": "user"}}, "position"),
        (MEM0, {"map": {"user_id": "user"}}, "--map is for"),
        ('[\n"One.",\n"Two."\n', {"skip_invalid": True}, "Line 4: The JSON is not valid"),
        ('{\n"text": "One.",\n"key":\n"k"\n', {"skip_invalid": True}, "Line 5: The JSON is not"),
    ],
)
def test_a_file_of_another_kind_is_named_as_such(space, text, options, said):
    with pytest.raises(RefusedError, match=said):
        move(space, text, context={"user": "ann"}, **options)
    assert space.store.entries() == []


RECORDS = st.lists(
    st.dictionaries(st.sampled_from("ab"), st.text() | st.floats(allow_nan=False) | st.none())
)


@pytest.mark.slow
@given(RECORDS, st.sampled_from([None, 2]))
def test_every_layout_gives_the_same_records(records, indent):
    layouts = [
        json.dumps(records, indent=indent),
        json.dumps([records[:1], records[1:]], indent=indent),
        json.dumps({"results": records, "relations": [1]}, indent=indent),
        json.dumps({"count": 1, "results": records}, indent=indent),
        "\r\n".join(json.dumps(one, indent=indent) for one in records),
        "\n".join(json.dumps({"results": [one]}) for one in records),
    ]
    for text in layouts:
        for form in text, "\ufeff" + text.replace("\n", "\r\n"):
            found = moving_in_formats.records_in(io.StringIO(form), moving_in_formats.Mem0Pages())
            assert [record for _, record in found] == records


def test_only_json_lines_may_be_past_the_limit(space, monkeypatch):
    monkeypatch.setattr(limits, "JSON_CHARACTERS", 500)
    records = [mem0(n, f"Fact {n}.") for n in range(100)]
    for indent in None, 2:
        file = io.StringIO(json.dumps({"results": records}, indent=indent))
        with pytest.raises(RefusedError, match=r"Line 1: .* past the limit.* JSON Lines.*`jq"):
            space.store.remember_from("a", file, **BY_USER, skip_invalid=True)
        assert file.tell() < 600 and space.store.entries() == []
    assert outcomes(move(space, "\n".join(map(json.dumps, records)), **BY_USER)) == {"added": 100}


@pytest.mark.parametrize("damaged", ['{"text": "B.",', '{"text": "B', '{"text":', '{"a":' * 5_000])
def test_a_damaged_line_can_be_skipped(space, damaged):
    moved = move(space, f'"A."\n\n{damaged}\n"C."', context={"user": 7}, skip_invalid=True)
    assert [(one.record, one.line) for one in moved.refused] == [(2, 3)]
    assert texts(space.store.entries()) == ["C.", "A."]


def test_a_damaged_first_line_can_be_skipped(space):
    moved = move(space, '{"text": "A."\n"B."\n"C."', context={"user": 7}, skip_invalid=True)
    assert [one.line for one in moved.refused] == [1]
    assert texts(space.store.entries()) == ["C.", "B."]


@pytest.mark.parametrize(
    "damaged", ['{"results": ["B.", "C', '{"count": 2, "results": ["B.",', '["B.",]', "[" * 5_000]
)
def test_a_damaged_list_is_never_skipped_as_one_record(space, damaged):
    with pytest.raises(RefusedError, match="The JSON is not valid"):
        move(space, f'"A."\n{damaged}\n', context={"user": 7}, skip_invalid=True)
    assert space.store.entries() == []


@pytest.mark.parametrize(
    "text",
    [
        '{"results": ["A."]}{"results": ["B."]}',
        '["A."]["B."]',
        '"A."\n{"text":\n "B.",\n "key": "b"}\n',
        '\ufeff[\n"A."\n]\n\ufeff[\n"B."\n]',
    ],
)
def test_values_may_follow_each_other_in_any_layout(space, text):
    move(space, text, context={"user": 7})
    assert texts(space.store.entries()) == ["B.", "A."]


@pytest.mark.slow
def test_the_command(root):
    write_files(
        root, FILES | {"old.json": "\ufeff" + json.dumps([mem0(1, "A."), mem0(2, "")], indent=1)}
    )
    words = ("remember", "a", "--from", "old.json", "--format", "mem0", "--map", "user_id=user")
    assert (
        "old.json:1: Nothing was remembered, because of item 2"
        in cli(*words, cwd=root, code=1).stderr
    )
    planned = cli(*words, "--dry-run", cwd=root, code=1)
    assert (
        "1 added, 1 refused" in planned.stdout
        and "old.json:1: item 2: The text is empty" in planned.stderr
    )
    assert cli_json(*words, "--skip-invalid", cwd=root)["counts"]["added"] == 1
    cli("remember", "a", "Text.", "--dry-run", cwd=root, code=2)

    terminal, its_end = pty.openpty()
    command = [BIN / "spacekit", *words, "--skip-invalid"]
    subprocess.run(
        command, cwd=root, stderr=its_end, env=os.environ | {"TERM": "xterm"}, check=True
    )
    assert b"Remembering" in os.read(terminal, 10_000)
    os.close(terminal), os.close(its_end)


def hosted_in_typescript(id, text, user, **more):
    return {"id": id, "memory": text, "userId": user, "createdAt": "2025-01-01T10:00:00Z", **more}


@pytest.mark.parametrize("field", ["user_id", "userId"])
def test_mem0s_typescript_names_are_read_as_the_python_ones(space, field):
    records = [
        hosted_in_typescript("1", "Away.", "ann", expirationDate="2099-01-01", agentId="x"),
        hosted_in_typescript("2", "Was away.", "bob", expirationDate="2025-02-01"),
        hosted_in_typescript("3", "Likes tea.", "bob", metadata={"userId": "ann"}),
    ]
    moved = move(space, records, format="mem0", map={field: "user"})
    assert outcomes(moved) == {"added": 2, "expired": 1}
    [away] = space.store.entries(context={"user": "ann"})
    assert (away.stated.year, away.expires.year) == (2025, 2099)
    assert away.metadata == {"agent_id": "x", "expiration_date": "2099-01-01"}
    with pytest.raises(RefusedError, match="several users"):
        move(space, records, format="mem0", context={"user": "all"})


@pytest.mark.parametrize(
    "day", ["2025-03-14", "2025/03/14", "14 Mar 2025", "March 14, 2025", "14.03.2025", "3/14/2025"]
)
def test_an_expiry_is_read_wherever_it_stands(space, day):
    records = [
        mem0("1", "A.", expiration_date=day),
        mem0("2", "B.", metadata={"expiration_date": day}),
    ]
    assert outcomes(move(space, records, **BY_USER)) == {"expired": 2}


@pytest.mark.parametrize(("day", "cause"), [("03/04/2025", "month first"), ("soon", "not a date")])
def test_an_unclear_expiry_is_refused(space, day, cause):
    with pytest.raises(RefusedError, match=cause):
        move(space, [mem0("1", "A.", expiration_date=day)], **BY_USER)


def test_hosted_pages_are_taken_only_whole(space):
    def pages(user):
        for number, size in enumerate([2, 2, 1]):
            results = [mem0(f"{user}{number}{n}", f"Fact {number}{n}.", user) for n in range(size)]
            fields = {"count": 5, "next": "more" if size == 2 else None}
            page = fields | {"results": results} if number else {"results": results} | fields
            yield json.dumps(page)

    whole = [*pages("ann"), *pages("bob")]
    for missing in range(len(whole)):
        with pytest.raises(RefusedError, match="lacks a page"):
            move(space, "\n".join(whole[:missing] + whole[missing + 1 :]), **BY_USER)
    with pytest.raises(RefusedError, match="lacks a page"):
        move(space, "\n".join([whole[0], whole[0], whole[2]]), **BY_USER)
    assert space.store.entries() == []
    assert outcomes(move(space, f"[{','.join(whole)}]", **BY_USER)) == {"added": 10}


def test_what_mem0_has_replaced_and_its_relations_are_counted(space):
    results = [mem0("1", "In Berlin.", replaced_by="2"), mem0("2", "In Lisbon.", replaced_by=None)]
    moved = move(space, {"results": results, "relations": [{"source": "ann"}] * 2}, **BY_USER)
    assert outcomes(moved) == {"added": 1, "left_out": 3} and "2 relations" in moved.warnings[0]
    assert texts(space.store.entries()) == ["In Lisbon."]


@pytest.mark.parametrize("review", [False, True])
def test_a_sources_id_reaches_no_model_and_counts_as_no_key(open_space, review):
    options = "---\nmemory: {read: [{name: notes, budget: 1000}], write: notes}\n---\n"
    space, ann = open_space(notes_space("scope: user", options)), {"user": "ann"}
    with space.run("a", ann) as run:
        run.remember("Vegan.", "diet", stated="2020-01-01")
    move(space, [mem0(f"zqu{n}", f"Fact {n}.") for n in range(40)], review=review, **BY_USER)
    for proposal in space.review.pending():
        space.review.approve(proposal.id)
    with space.run("a", ann) as run:
        run.remember("Corrected.", replaces=run.get("zqu7").id)
    with space.run("a", ann) as run:
        assert "Corrected." in run.prompt and '[key="diet"] Vegan.' in run.prompt
        assert "zqu" not in run.prompt + run.call("recall", {"query": "fact"})
        assert list(run.events[1]["chosen"].values()).count("keyed") == 1


def test_a_key_of_langgraph_is_shown_if_it_is_a_name(space):
    keys = "diet", "q3_goal", "k1", "9b2f7c1e-aaaa-4bbb-8ccc-ddddeeeeffff"
    records = [langgraph("facts", f"Fact {n}.") | {"key": key} for n, key in enumerate(keys)]
    move(space, records, format="langgraph", map={1: "user"})
    prompt = prompt_of(space, context={"user": "ann"})
    assert re.findall('key="(.*?)"', prompt) == ["diet", "q3_goal"]
