"""A cross-encoder reorders the best matches."""

import pytest

from spacekit import RefusedError, SpacekitError
from tests.support import cli, notes_space, shown, texts, with_options

TEAS = ["Tea.", "Tea with milk.", "Tea with milk and with honey."]


class Prefers:
    """Scores a text by whether its last line has a word, and records what it was given."""

    def __init__(self, word="honey"):
        self.word, self.calls = word, []

    def score(self, query, texts):
        self.calls.append((query, texts))
        return [100.0 * (self.word in text.split("\n")[-1]) for text in texts]


def filled(open_space, entries=TEAS, options="load: full", reranker=None, **more):
    space = open_space(notes_space(agent=with_options(options)), reranker=reranker, **more)
    with space.run("a", prompt=False) as run:
        run.remember_many(entries)
    return space


def test_the_order_changes_and_the_scores_do_not(open_space):
    run = filled(open_space, reranker=(model := Prefers())).run("a")
    plain = run.recall("tea")
    assert texts(plain) == TEAS and not model.calls
    hits = run.recall("tea", rerank=True)
    assert model.calls == [("tea", TEAS)]
    assert texts(hits) == ["Tea.", TEAS[2], TEAS[1]] and hits[1].parts["rerank"] > 0
    assert {hit.id: hit.score for hit in hits} == {hit.id: hit.score for hit in plain}


def test_the_threshold_keeps_its_meaning(open_space):
    run = filled(open_space, reranker=(model := Prefers())).run("a")
    threshold = run.recall("tea")[1].score
    hits = run.recall("tea", threshold=threshold, rerank=True)
    assert sorted(hit.text for hit in hits if "keyword" in hit.parts) == sorted(TEAS[:2])
    assert run.recall("submarine", rerank=True) == [] and len(model.calls) == 1


def test_the_best_thirty_are_read_whatever_the_page(open_space):
    entries = [f"Tea {n}{' with honey' * (n == 20)}{' or so' * (n != 20)}." for n in range(40)]
    run = filled(open_space, entries, reranker=(model := Prefers())).run("a")
    everything = run.recall("tea", 40, rerank=True)
    assert "honey" in everything[0].text and "rerank" not in everything[30].parts
    pages = [run.recall("tea", 8, offset=offset, rerank=True) for offset in range(0, 40, 8)]
    assert [hit for page in pages for hit in page] == everything
    assert {len(given) for _, given in model.calls} == {30}


def test_in_a_conversation_each_entry_is_shown_with_the_one_before(open_space):
    talk = ["Any concert lately? " * 50, "A concert in Lisbon.", "The concert was loud."]
    entries = [f"Filler number {n}." for n in range(60)] + talk
    filled(open_space, entries, reranker=(model := Prefers())).run("a").recall(
        "concert", rerank=True
    )
    assert {f"{talk[0].strip()[-400:]}\n{talk[1]}", f"{talk[1]}\n{talk[2]}"} <= {*model.calls[0][1]}


def test_the_read_option_serves_prompts_and_recall_and_can_be_overridden(open_space):
    options = "load: relevant, limit: 1, rerank: true"
    space = filled(open_space, TEAS[1:], options, model := Prefers())
    with space.run("a", inputs={"question": "tea"}) as run:
        assert (
            shown(run.prompt) == shown(run.call("recall", {"query": "tea", "limit": 1})) == TEAS[2:]
        )
        assert texts(run.recall("tea", 1, rerank=False)) == [TEAS[1]]
        assert space.traces.replay(run.id).prompt == run.prompt
    with space.for_instance("other").run("a", prompt=False) as run:
        run.remember_many(["Green tea.", "Black tea."])
        run.recall("tea")
    assert sorted(model.calls[-1][1]) == ["Black tea.", "Green tea."]


def test_only_the_memories_that_ask_for_it_are_reranked(open_space):
    agent = "---\nmemory: {read: [other, {name: notes, rerank: true}], write: notes}\n---\n"
    files = notes_space(agent=agent) | {"memory/other.memory.md": "Tea, tea."}
    with open_space(files, reranker=(model := Prefers())).run("a") as run:
        run.remember_many(TEAS[1:])
        assert texts(run.recall("tea")) == ["Tea, tea.", TEAS[2], TEAS[1]]
    assert model.calls == [("tea", TEAS[1:])]


@pytest.mark.slow
def test_a_broken_or_missing_model_is_an_error_and_no_downgrade(open_space, root, store, tmp_path):
    (model := Prefers()).score = lambda query, texts: [1.0]
    run = filled(open_space, options="rerank: true", reranker=model).run("a")
    with pytest.raises(SpacekitError, match="wrong number of scores"):
        run.recall("tea")
    with pytest.raises(RefusedError, match="True, False or None"):
        run.recall("tea", rerank="my-model")
    with pytest.raises(SpacekitError, match="Cannot load the reranking model"):
        open_space(reranker=tmp_path).check()
    env = {"SPACEKIT_RERANKER": str(tmp_path), "SPACEKIT_STORE": store}
    assert "reranking model" in cli("recall", "a", "tea", cwd=root, env=env, code=1).stderr
    assert "Tea." in cli("recall", "a", "tea", "--no-rerank", cwd=root, env=env).stdout
