"""Real ONNX models of a few hundred bytes, whose outputs can be worked out by hand."""

import json

import numpy as np

from tests.support import write_files

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b", "c", "query", "passage"]
FLOAT, INT64 = 1, 7
INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protobuf, from pairs of a field's number in onnx.proto and its value."""
    written = b""
    for number, value in fields:
        if isinstance(value, int):
            written += varint(number << 3) + varint(value)
        else:
            content = value.encode() if isinstance(value, str) else value
            written += varint(number << 3 | 2) + varint(len(content)) + content
    return written


def tensor(name, array, data_file=None):
    content = (9, array.tobytes())
    if data_file:
        content = (13, message((1, "location"), (2, data_file)))
    kind = FLOAT if array.dtype == np.float32 else INT64
    shape = [(1, size) for size in array.shape]
    return message(*shape, (2, kind), (8, name), content, (14, int(bool(data_file))))


def node(operator, inputs, output, **attributes):
    named = [(5, message((1, name), (3, value), (20, 2))) for name, value in attributes.items()]
    return message(*((1, name) for name in inputs.split()), (2, output), (4, operator), *named)


def graph(nodes, tensors, inputs, outputs):
    def typed(name, kind):
        return message((1, name), (2, message((1, message((1, kind))))))

    body = message(
        *((1, one) for one in nodes),
        (2, "tiny"),
        *((5, one) for one in tensors),
        *((11, typed(name, INT64)) for name in inputs),
        *((12, typed(name, FLOAT)) for name in outputs),
    )
    note = message((1, "location"), (2, "a note, and no file"))
    return message((1, 9), (7, body), (8, message((2, 17))), (14, note))


def tokenizer():
    first, last = ({"SpecialToken": {"id": word, "type_id": 0}} for word in ("[CLS]", "[SEP]"))
    single = [first, {"Sequence": {"id": "A", "type_id": 0}}, last]
    second = [
        {"Sequence": {"id": "B", "type_id": 1}},
        {"SpecialToken": {"id": "[SEP]", "type_id": 1}},
    ]
    special = {w: {"id": w, "ids": [WORDS.index(w)], "tokens": [w]} for w in ("[CLS]", "[SEP]")}
    return {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": single + second,
            "special_tokens": special,
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: number for number, word in enumerate(WORDS)},
        },
    }


def embedding_model(data_file=None, inputs=INPUTS, pooled_output=False):
    """A token's vector counts each of `WORDS` up to that token. Padding counts as `[PAD]`."""
    table = np.eye(len(WORDS), dtype=np.float32)
    nodes = [node("Gather", "table input_ids", "words"), node("CumSum", "words one", "tokens")]
    tensors = [tensor("table", table, data_file), tensor("one", np.array(1))]
    outputs = ["tokens"]
    if "position_ids" in inputs:  # Then it counts positions instead.
        nodes[0] = node("Gather", "table position_ids", "words")
    if pooled_output:  # The second token's vector.
        nodes.append(node("Gather", "tokens one", "sentence_embedding", axis=1))
        outputs.append("sentence_embedding")
    files = {"tokenizer.json": tokenizer(), "model.onnx": graph(nodes, tensors, inputs, outputs)}
    return files | ({data_file: table.tobytes()} if data_file else {})


def cross_encoder(labels=1):
    """The score is 1 for each `a` of the text, and 1000 for each `b` of the query."""
    table = np.zeros((2, len(WORDS), labels), np.float32)
    table[1, WORDS.index("a")], table[0, WORDS.index("b")] = 1, 1000
    nodes = [
        node("Mul", "token_type_ids size", "offsets"),
        node("Add", "offsets input_ids", "rows"),
        node("Gather", "table rows", "points"),
        node("ReduceSum", "points axes", "logits", keepdims=0),
    ]
    tensors = [
        tensor("table", table.reshape(-1, labels)),
        tensor("size", np.array(len(WORDS))),
        tensor("axes", np.array([1])),
    ]
    return {"tokenizer.json": tokenizer(), "model.onnx": graph(nodes, tensors, INPUTS, ["logits"])}


def as_bytes(files):
    return {n: c if isinstance(c, bytes) else json.dumps(c).encode() for n, c in files.items()}


def saved(folder, files):
    return write_files(folder, as_bytes(files))


def counts(vector):
    """A vector of `embedding_model`, by word."""
    return {word: count for word, count in zip(WORDS, vector.tolist(), strict=True) if count}
