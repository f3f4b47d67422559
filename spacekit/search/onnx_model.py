"""Runs a text model in ONNX form, for the embedder and the reranker."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from spacekit.errors import SpacekitError
from spacekit.search.model_files import TOKENIZER, ModelFiles, first_line

_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")


class OnnxModel:
    """A tokenizer and the network that reads its tokens."""

    def __init__(self, files: ModelFiles) -> None:
        import onnxruntime
        import tokenizers

        self.vocabulary = files.path(TOKENIZER).read_text(encoding="utf-8")
        self.tokenizer: Any = tokenizers.Tokenizer.from_str(self.vocabulary).compile()
        self.weights: list[Path] = files.weights()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        graph, *data = self.weights
        # The hub's cache may link each file into a different folder, where onnxruntime does not
        # look for data. Its older versions do, and cannot be handed the data instead.
        scattered = files.in_hub_cache and len({p.resolve().parent for p in self.weights}) > 1
        if scattered and hasattr(options, "add_external_initializers_from_files_in_memory"):
            contents = [path.read_bytes() for path in data]
            options.add_external_initializers_from_files_in_memory(
                [path.relative_to(graph.parent).as_posix() for path in data],
                contents,
                [len(content) for content in contents],
            )
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.inputs: list[str] = [one.name for one in self._session.get_inputs()]
        self.outputs: list[str] = [one.name for one in self._session.get_outputs()]
        if unknown := [name for name in self.inputs if name not in _INPUTS]:
            raise SpacekitError(
                f"It takes the input '{unknown[0]}', and spacekit gives only {', '.join(_INPUTS)}."
            )

    def run(self, encodings: Sequence[Any], output: str) -> tuple[Any, Any]:
        """One output for a batch, which is padded on the right, and the mask of its real tokens."""
        import numpy as np

        lengths = np.array([len(one) for one in encodings])
        positions = np.arange(max(lengths.max(), 1))
        mask = positions < lengths[:, None]
        ids, types = np.zeros((2, *mask.shape), np.int64)
        ids[mask] = np.concatenate([one.ids for one in encodings])
        types[mask] = np.concatenate([one.type_ids for one in encodings])
        given = dict(zip(_INPUTS, (ids, mask, types, positions * mask), strict=True))
        feed = {name: given[name].astype(np.int64) for name in self.inputs}
        try:
            return self._session.run([output], feed)[0], mask
        except Exception as error:  # The errors of onnxruntime share no narrower base.
            raise SpacekitError(
                f"The model {self.weights[0]} failed on {len(positions)} tokens: "
                f"{first_line(error)}"
            ) from error


def batches(encodings: Sequence[Any], most_texts: int, most_tokens: int) -> Iterator[list[int]]:
    """The indexes of `encodings`, in batches of similar length so that little is padding."""
    batch: list[int] = []
    for index in sorted(range(len(encodings)), key=lambda index: len(encodings[index])):
        padded = (len(batch) + 1) * len(encodings[index])
        if batch and (len(batch) == most_texts or padded > most_tokens):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
