"""What spacekit needs of a reranking model, and a local one in ONNX form."""

import math
import os
from collections.abc import Mapping, Sequence, Set
from typing import Any, Protocol

from spacekit.core.errors import SpacekitError
from spacekit.search.onnx.model import LazyModel, OnnxModel, in_batches
from spacekit.search.onnx.model_files import ModelFiles

DEFAULT_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"

_LARGEST_WINDOW = 512
"""The most tokens of a query and a text together. Some models read more, but slowly on a CPU."""
_CHARACTERS_PER_TOKEN = 16
"""Far more than a token holds on average. A text is cut to this before it is tokenised."""
_BATCH_TEXTS, _BATCH_TOKENS = 8, 256
"""On a CPU, larger batches lose more to padding than they gain."""


class Reranker(Protocol):
    """A model that reads a query and a text together."""

    def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """One number for each text, on any scale. A better answer gets a higher one."""


RerankerChoice = Reranker | str | os.PathLike[str] | None

_SHARED: dict[str, Reranker] = {}


def reranker_for(choice: RerankerChoice) -> Reranker:
    """The reranker that `choice` names. Nothing is loaded or downloaded until it is used."""
    if choice is None or isinstance(choice, str | os.PathLike):
        model = os.fspath(choice or os.getenv("SPACEKIT_RERANKER") or DEFAULT_MODEL)
        return _SHARED.get(model) or _SHARED.setdefault(model, OnnxReranker(model))
    if not callable(getattr(choice, "score", None)):
        raise SpacekitError(
            "The reranker must have a `score(query, texts)` method.",
            "Pass such an object, a model's name, or its folder.",
        )
    return choice


def checked_scores(reranker: Reranker, query: str, texts: Sequence[str]) -> list[float]:
    """A finite number for each text, or an error that says what the reranker gave instead."""
    if not texts:
        return []
    returned: Any = reranker.score(query, list(texts))

    def refusal(what: str) -> SpacekitError:
        return SpacekitError(
            f"The reranker {type(reranker).__name__} returned {what}.",
            "Return a list with one finite number for each text, in the order of the texts.",
        )

    try:
        values = None if isinstance(returned, str | bytes | Mapping | Set) else iter(returned)
    except TypeError:
        values = None
    if values is None:
        raise refusal(f"{type(returned).__name__} instead of a list")
    scores = []
    for value in list(values):
        try:
            finite = math.isfinite(value)  # Unlike `float`, it takes no text for a number.
        except (TypeError, ValueError, OverflowError):
            raise refusal(f"{type(value).__name__} instead of a score") from None
        if not finite:
            raise refusal(f"the score {value}")
        scores.append(float(value))
    if len(scores) != len(texts):
        raise refusal(f"the wrong number of scores: {len(scores)} instead of {len(texts)}")
    return scores


class OnnxReranker:
    """A cross-encoder: a folder, or a name on the Hugging Face hub. It is loaded on first use."""

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL) -> None:
        self._model = LazyModel(
            os.fspath(model), _LoadedReranker, role="reranking model", variable="SPACEKIT_RERANKER"
        )

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        """The model's logits. A pair that is too long loses the end of its longer part.

        So a query is kept whole unless it fills more than half of the model's window.
        """
        loaded = self._model.get()
        return in_batches(
            lambda pairs: loaded.logits(pairs).ravel().tolist(),
            loaded.tokenize(query, texts),
            _BATCH_TEXTS,
            _BATCH_TOKENS,
        )


class _LoadedReranker:
    def __init__(self, files: ModelFiles) -> None:
        self._model = OnnxModel(files)
        limits = (
            files.settings("tokenizer_config.json").get("model_max_length"),
            files.settings("config.json").get("max_position_embeddings"),
            _LARGEST_WINDOW,
        )
        self._window = min(limit for limit in limits if isinstance(limit, int) and limit > 0)
        sample = self.logits(self.tokenize("a", ["b"]))
        if sample.shape not in ((1,), (1, 1)):
            raise SpacekitError(
                f"It gives {sample.size} numbers for a query and a text, so it is not a "
                "cross-encoder with one score.",
                f"Choose a model such as {DEFAULT_MODEL}, not an embedding model or a classifier.",
            )

    def tokenize(self, query: str, texts: Sequence[str]) -> Any:
        from tokenizers import Truncation

        pairs = [(self._start_of(query), self._start_of(text)) for text in texts]
        truncation = Truncation(self._window, "longest_first", "right")
        return self._model.tokenizer.encode_batch(pairs, padding=None, truncation=truncation)

    def logits(self, pairs: Sequence[Any]) -> Any:
        outputs = self._model.outputs
        return self._model.run(pairs, "logits" if "logits" in outputs else outputs[0])[0]

    def _start_of(self, text: str) -> str:
        # The tokenizer refuses half of a surrogate pair, which a query from JSON can hold.
        return text[: self._window * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()
