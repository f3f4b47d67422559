"""What spacekit needs of an embedding model."""

import os
from collections.abc import Sequence
from typing import Any, Protocol

from spacekit.core.errors import SpacekitError


class Embedder(Protocol):
    """A model.

    It may also have `embed_queries(texts)`, `fits(text)` for its length limit, `knows(text)` for
    its languages, and `unrelated_cosine` if texts with nothing in common score well above 0.
    """

    @property
    def name(self) -> str:
        """Vectors are kept under this name, so change it whenever the model changes."""

    def embed(self, texts: Sequence[str]) -> Any:
        """One vector for each text: a list of lists of numbers, or an array."""


EmbedderChoice = Embedder | str | os.PathLike[str] | None

_ENOUGH_TO_TELL = 2_000
"""Characters, to tell a text's language."""
_SHARED: dict[str, Embedder] = {}


def embedder_for(choice: EmbedderChoice) -> Embedder:
    """The embedder that `choice` names. Nothing is loaded or downloaded until it is used."""
    if choice is None or isinstance(choice, str | os.PathLike):
        from spacekit.search.onnx.embedder import DEFAULT_MODEL, OnnxEmbedder

        model = os.fspath(choice or os.getenv("SPACEKIT_EMBEDDER") or DEFAULT_MODEL)
        return _SHARED.get(model) or _SHARED.setdefault(model, OnnxEmbedder(model))
    if not callable(getattr(choice, "embed", None)) or "name" not in dir(choice):
        raise SpacekitError(
            "The embedder must have a `name` and an `embed(texts)` method.",
            "Pass such an object, a model's name, or its folder.",
        )
    return choice


def knows(embedder: Embedder, text: str) -> bool:
    return not hasattr(embedder, "knows") or bool(embedder.knows(text[:_ENOUGH_TO_TELL]))


def unrelated_cosine(embedder: Embedder) -> float:
    return getattr(embedder, "unrelated_cosine", 0.0)
