"""An embedding model is run as it declares, or refused."""

import hashlib

import pytest

from spacekit import SpacekitError
from spacekit.search.onnx.embedder import OnnxEmbedder
from tests.search.tiny_models import INPUTS, counts, cross_encoder, embedding_model, saved

POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
FIRST = {"[CLS]": 1}
LAST = {"[CLS]": 1, "a": 1, "[SEP]": 1}
SUM = {"[CLS]": 3, "a": 2, "[SEP]": 1}


@pytest.fixture
def embedder(tmp_path):
    def make(files=None, folder=None, **prefixes):
        folder = tmp_path / (folder or str(len(list(tmp_path.iterdir()))))
        return OnnxEmbedder(saved(folder, embedding_model() | (files or {})), **prefixes)

    return make


def modules(*kinds):
    steps = [{"type": f"sentence_transformers.models.{kind}", "path": kind} for kind in kinds]
    return {"modules.json": steps}


def prefixes(embedder):
    """The words that it puts before a query, and before a text."""
    vectors = embedder.embed_queries([""])[0], embedder.embed([""])[0]
    return tuple(" ".join(word for word in counts(one) if word.isalpha()) for one in vectors)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({}, SUM),
        ({"pooling_mode": "mean"}, SUM),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, SUM),
        ({"pooling_mode": "cls"}, FIRST),
        ({"pooling_mode": ["cls"]}, FIRST),
        ({"pooling_mode": "cls", "pooling_mode_mean_tokens": True}, FIRST),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, FIRST),
        ({"pooling_mode": "lasttoken"}, LAST),
        ({"pooling_mode_lasttoken": True}, LAST),
        ({"pooling_mode_max_tokens": True}, LAST),
        ({"include_prompt": False}, SUM),
    ],
    ids=str,
)
def test_pooling_is_as_declared_and_leaves_out_padding(embedder, declared, expected):
    assert counts(embedder({POOLING: declared}).embed(["b c b c", "a"])[1]) == expected


def test_the_pooling_file_is_where_the_list_of_modules_says(embedder):
    files = modules("Transformer", "Pooling", "Normalize")
    files["modules.json"][2]["type"] = "sentence_transformers.base.modules.normalize.Normalize"
    files["Pooling/config.json"] = {"pooling_mode": "cls"}
    assert counts(embedder(files).embed(["a"])[0]) == FIRST


def test_a_graph_that_holds_its_own_later_steps_is_used_whole(embedder):
    files = embedding_model(pooled_output=True) | modules("Transformer", "Pooling", "Dense")
    assert counts(embedder(files).embed(["a b"])[0]) == {"[CLS]": 1, "a": 1}


def test_a_model_that_takes_positions_gets_them(embedder):
    files = embedding_model(inputs=(*INPUTS, "position_ids"))
    assert embedder(files).embed(["a"])[0].tolist()[:4] == [3, 2, 1, 0]


def test_a_model_can_ask_for_lower_case(embedder):
    lowering = embedder({"sentence_bert_config.json": {"do_lower_case": True}})
    assert counts(lowering.embed(["A"])[0]) == SUM != counts(embedder().embed(["A"])[0])


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({POOLING: {"pooling_mode": "weightedmean"}}, "the pooling 'weightedmean'"),
        ({POOLING: {"pooling_mode_newest": True}}, "the pooling 'newest'"),
        ({POOLING: {"pooling_mode": ["cls", "mean"]}}, r"the pooling 'cls \+ mean'"),
        ({POOLING: {"pooling_mode_cls_token": 1, "pooling_mode_max_tokens": 1}}, r"cls \+ max"),
        ({POOLING: b"{"}, "1_Pooling/config.json is not a JSON object"),
        ({POOLING: {"include_prompt": False}, PROMPTS: {"prompts": {"query": "a"}}}, "leaves a"),
        (modules("Transformer", "Dense"), "the step 'sentence_transformers.models.Dense'"),
        ({"modules.json": [{"type": "custom.Transformer"}]}, "the step 'custom.Transformer'"),
        (modules("Transformer", "Pooling"), "no Pooling/config.json"),
        ({PROMPTS: {"prompts": {"query": 1}}}, "are not texts"),
        (embedding_model(inputs=(*INPUTS, "task_id")), "the input 'task_id'"),
        (cross_encoder(), "may be a reranker"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_understood_is_refused(embedder, files, said):
    with pytest.raises(SpacekitError, match=f"Cannot load the embedding model '.*': .*{said}"):
        embedder(files).embed(["a"])


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({"prompts": {"query": "a ", "document": "b "}}, ("a", "b")),
        ({"prompts": {"query": "a ", "document": "", "passage": "b "}}, ("a", "b")),
        ({"prompts": {"query": "a ", "other": "c "}, "default_prompt_name": None}, ("a", "")),
        ({"prompts": {"other": "c "}, "default_prompt_name": "other"}, ("c", "c")),
        ({"prompts": {}}, ("", "")),
    ],
    ids=str,
)
def test_a_model_gets_the_prefixes_that_it_declares(embedder, declared, expected):
    assert prefixes(embedder({PROMPTS: declared})) == expected


@pytest.mark.parametrize(
    ("folder", "files", "known"),
    [
        ("e5-small-v2", {}, True),
        ("Multilingual-E5-large", {PROMPTS: {"prompts": {"query": "", "document": ""}}}, True),
        ("models--intfloat--e5-base/snapshots/0123", {}, True),
        ("embedder", {"config.json": {"_name_or_path": "intfloat/e5-small-v2"}}, True),
        ("multilingual-e5-large-instruct", {}, False),
        ("e5-small-v2/other", {}, False),
        ("bge5-small", {}, False),
    ],
)
def test_the_prefixes_of_e5_are_known(embedder, folder, files, known):
    assert prefixes(embedder(files, folder)) == (("query", "passage") if known else ("", ""))


def test_the_callers_prefixes_win(embedder):
    assert prefixes(embedder(folder="e5-base", query_prefix="", prefix="")) == ("", "")
    assert prefixes(embedder(folder="e5-base", prefix="c ")) == ("query", "c")
    assert prefixes(embedder({PROMPTS: {"prompts": {"query": "a "}}}, query_prefix="b "))[0] == "b"


def test_a_prefix_takes_room_in_the_window(embedder):
    assert embedder().fits("a " * 254) and not embedder(folder="e5-base").fits("a " * 254)


def test_vectors_come_in_the_order_of_the_texts(embedder):
    sizes = [number * 37 % 100 + 1 for number in range(100)]
    vectors = embedder({POOLING: {"pooling_mode": "lasttoken"}}).embed(["a " * n for n in sizes])
    assert [counts(vector)["a"] for vector in vectors] == sizes


def test_the_name_changes_with_the_vectors(embedder):
    external = embedding_model("model.onnx_data")
    variants = [
        {},
        {POOLING: {"pooling_mode": "cls"}},
        {POOLING: {"pooling_mode": "lasttoken"}},
        {PROMPTS: {"prompts": {"document": "a "}}},
        {"sentence_bert_config.json": {"do_lower_case": True}},
        external,
        external | {"model.onnx_data": external["model.onnx_data"][::-1]},
    ]
    assert len({embedder(files).name for files in variants}) == len(variants)
    assert embedder(folder="e5-base").name == embedder(prefix="passage: ").name


@pytest.mark.parametrize(
    ("declared", "same"),
    [({"pooling_mode_mean_tokens": True}, True), ({"pooling_mode": "cls"}, False)],
)
def test_vectors_of_the_first_release_are_kept_only_if_they_were_right(tmp_path, declared, same):
    saved(tmp_path, embedding_model() | {POOLING: declared})
    content = b"".join((tmp_path / name).read_bytes() for name in ("model.onnx", "tokenizer.json"))
    released = "onnx:" + hashlib.sha256(content + f"{declared}b ".encode()).hexdigest()[:16]
    assert (OnnxEmbedder(tmp_path, "a ", "b ").name == released) == same


@pytest.mark.model
def test_the_default_model_keeps_its_name():
    assert OnnxEmbedder().name == "onnx:a4f7b3007c7ab4e4"
