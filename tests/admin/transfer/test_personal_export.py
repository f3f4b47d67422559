"""One person's export, on every store."""

import json
import re
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from spacekit import RefusedError, Space
from tests.stocked import exported, records
from tests.support import EIGHT, SEVEN, notes_space, prompt_of, remember, shown

FILES = notes_space("scope: []") | {
    "memory/own.memory.md": "---\nscope: user\n---\n",
    "agents/b.agent.md": "---\nmemory: {read: own, write: own}\n---\n",
}
STEPS = ("add", "replace", "merge", "forget", "approve", "reject", "talk", "notebook", "token")
STEP = st.tuples(
    st.sampled_from(STEPS),
    st.sampled_from("778"),
    st.sampled_from("ab"),
    st.sampled_from([0, 0, 0, 1]),
    st.booleans(),
    st.integers(0, 5),
)


def take_step(space, step, user, agent, review, pick, word):
    """Each word that a user says is new, and names that user."""
    context, pending = {"user": user}, space.review.pending(context={"user": user})
    if step in ("approve", "reject"):
        for proposal in pending[pick % 2 :][:1]:
            getattr(space.review, step)(proposal.id, word() if pick % 3 else None)
        return
    if step == "token":
        space.tokens.create(agent, context, label=word(), review=review)
        return
    notebook = (
        space.notebooks.create(agent, context, label=word()).id if step == "notebook" else None
    )
    session = word() if step == "talk" else None
    options = {"session": session, "notebook": notebook, "review": review}
    with space.run(agent, context, {"q": word()}, **options) as run:
        ids = [hit.id for hit in run.recall(limit=99) if hit.source == "runtime"][pick % 2 :]
        if session:
            run.session.append({"role": "user", "content": word()})
            run.recall(word())
        elif step == "forget" and ids:
            run.forget(ids[0])
        else:
            replaces = ids[: {"replace": 1, "merge": 2}.get(step, 0)]
            metadata = {word(): word()} if pick % 3 == 0 else None
            run.remember(word(), word() if pick > 3 else None, replaces, metadata=metadata)


def words_in(text):
    return set(re.findall(r"zqu\d_\d+x", text))


def identities(text):
    """The records that an erasure deletes whole."""
    kinds = "entry", "history", "proposal", "session", "message", "notebook"
    fields = "id", "version", "run", "session", "seq"
    return {tuple(map(r.get, fields)) for r in records(text) if r["record"] in kinds}


@pytest.mark.slow
def test_it_holds_exactly_what_erasure_removes(open_space):
    open_space(FILES)

    @settings(max_examples=60)
    @given(st.lists(STEP, min_size=8, max_size=25), st.booleans())
    def check(steps, all_instances):
        numbers = count()
        with open_space() as space:
            for step, user, agent, instance, review, pick in steps:
                with suppress(RefusedError):  # A conflict, or a text for a removal.
                    where = space.for_instance(["default", "other"][instance])
                    word = lambda user=user: f"zqu{user}_{next(numbers)}x"  # noqa: E731
                    take_step(where, step, user, agent, review, pick, word)
            who = {"context": SEVEN, "all_instances": all_instances}
            before, copy = all_stored(space), exported(space, **who)
            letter = exported(space, **who, format="markdown")
            counts, footer = space.store.erase(**who), json.loads(copy.splitlines()[-1])["counts"]
            assert {kind: footer[kind] for kind in counts} == counts
            after = all_stored(space)
            assert identities(copy) == identities(before[0]) - identities(after[0])
            removed = words_in("".join(before)) - words_in("".join(after))
            assert words_in(copy) == words_in(letter)
            assert words_in(copy) - others_words(words_in(copy)) == removed - others_words(removed)
            # Only the text of a merge with their entry in it can be someone else's.
            unmerged = [r | {"text": ""} if r.get("merged_from") else r for r in records(copy)]
            assert others_words(words_in(json.dumps(unmerged))) == set()
            assert '"user":"8"' not in copy
            if all_instances:
                assert words_in("".join(after)) == others_words(words_in("".join(after)))
            space.store.erase(everything=True, all_instances=True)

    def all_stored(space):
        tokens = (
            t for name in ("default", "other") for t in space.for_instance(name).tokens.list()
        )
        return exported(space), " ".join(token.label for token in tokens)

    def others_words(words):
        return {word for word in words if word.startswith("zqu8")}

    check()


def test_it_can_be_imported_and_warns_of_what_it_leaves_out(open_space, root, clock, tmp_path):
    space = open_space(notes_space("scope: user"))
    for place in space, space.for_instance("eu"):
        with place.run("a", SEVEN, session=place.instance) as run:
            run.remember("Tea.")
            run.session.append("Hello.")
    remember(space, "Gin.", context=EIGHT)
    space.tokens.create("a", SEVEN)
    counts = space.store.export_to(file := tmp_path / "7.jsonl", context=SEVEN)
    assert "does not export: eu" in counts.warnings[0] and "hash" not in file.read_text()
    with Space.open(root, ":memory:", clock=clock) as other:
        assert other.store.import_(file.read_text().splitlines())["skipped"] == 1
        assert shown(prompt_of(other, context=SEVEN, session="default")) == ["Tea."]
        assert other.sessions.messages("default") == ["Hello."] and other.tokens.list() == []
    assert "never seen" in space.store.export_to(tmp_path / "x", context={"usr": 7}).warnings[0]


def test_it_never_takes_the_place_of_a_backup(open_space, tmp_path):
    space = open_space(notes_space("scope: user"))
    remember(space, "Tea.", context=SEVEN)
    space.store.export_to(backup := tmp_path / "backup.jsonl")
    for format in "jsonl", "markdown":
        with pytest.raises(RefusedError, match="left untouched"):
            space.store.export_to(backup, context=SEVEN, format=format)
        for _ in range(2):
            space.store.export_to(tmp_path / format, context=SEVEN, format=format)
    for bad in {"context": {}}, {"context": {"user": ""}}, {"format": "markdown"}:
        with pytest.raises(RefusedError):
            exported(space, **bad)


def test_text_stays_text_in_the_letter(open_space):
    space, odd = open_space(notes_space("scope: user")), "`` <img src=x> [a](b) \x1b[2J"
    with space.run("a", {"user": odd}, {odd: odd}, session="s") as run:
        run.remember(f"````\n# Heading\n{odd}", key=odd, metadata={odd: f"\n# {odd}"})
        run.session.extend([{"role": odd, "content": "```\n# Heading"}, [odd]])
        run.recall(odd)
    letter = exported(space, context={"user": odd}, format="markdown")
    page = MarkdownIt().render(letter)
    assert page.count("<h1>") == 1 and "<img" not in page and "<a " not in page
    assert "\x1b" not in letter and "&lt;img src=x&gt;" in page


def test_others_lines_of_a_shared_file_are_left_out_and_erasure_warns(open_space, tmp_path):
    agent = "---\nmemory: {read: notes, write: notes, tools: [files]}\n---\n"
    space, path = open_space(notes_space("scope: []", agent)), "/memories/n.md"
    for who, review, command in (
        (SEVEN, False, {"command": "create", "path": path, "file_text": "zqu7"}),
        (
            EIGHT,
            False,
            {"command": "insert", "path": path, "insert_line": 1, "insert_text": "zqu8"},
        ),
        (EIGHT, True, {"command": "rename", "old_path": path, "new_path": "/memories/m.md"}),
    ):
        with space.run("a", who, review=review) as run:
            assert not run.call("files", command).refused
    [entry], file = space.store.entries(), tmp_path / "8.jsonl"
    assert entry.id in space.store.export_to(file, context=EIGHT).warnings[0]
    assert [r["text"] for r in records(file.read_text()) if "text" in r] == ["[…]\nzqu8"] * 2
    assert entry.id in space.store.erase(context=SEVEN).warnings[0]
