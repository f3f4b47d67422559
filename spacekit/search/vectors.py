"""Texts as unit vectors, and their cosines with a query. Needs the `semantic` extra."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from spacekit.errors import SpacekitError, needs_extra
from spacekit.search.embedder import Embedder
from spacekit.search.passages import split_text

with needs_extra("semantic", "Semantic search"):
    import numpy as np
    from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.float32]
Scores: TypeAlias = NDArray[np.float64]

_FLOAT = np.dtype("<f4")  # Stored vectors have one byte order on every machine.
_LONGEST_PIECE = 400
"""The most characters that are embedded at once. One vector blurs the facts of a longer text."""


def embed(embedder: Embedder, texts: Sequence[str]) -> list[bytes]:
    """The stored form of each text: a vector for each piece that fits the model's window."""
    pieces = [list(_pieces(embedder, text, _LONGEST_PIECE)) for text in texts]
    vectors = _unit_vectors(embedder, embedder.embed, [piece for text in pieces for piece in text])
    ends = np.cumsum([len(text) for text in pieces])[:-1]
    return [part.astype(_FLOAT).tobytes() for part in np.split(vectors, ends)]


def embed_query(embedder: Embedder, fields: Sequence[tuple[str, float]]) -> Matrix:
    """One vector whose product with a unit vector is the weighted mean of the fields' cosines."""
    function = getattr(embedder, "embed_queries", embedder.embed)
    parts = []
    for text, share in fields:
        readable = text.encode(errors="replace").decode()
        pieces = list(_pieces(embedder, readable, _LONGEST_PIECE))
        total = _unit_vectors(embedder, function, pieces).sum(axis=0)
        parts.append(total * (share / max(float(np.linalg.norm(total)), 1e-12)))
    return np.asarray(sum(parts), np.float32)


def _pieces(embedder: Embedder, text: str, most: int) -> Iterator[str]:
    fits = getattr(embedder, "fits", None)
    for piece in split_text(text, most):
        if fits is None or len(piece) < 8 or fits(piece):
            yield piece
        else:
            yield from _pieces(embedder, piece, len(piece) * 2 // 3)


def _unit_vectors(
    embedder: Embedder, function: Callable[[list[str]], Any], texts: list[str]
) -> Matrix:
    returned = function(texts)
    try:
        vectors = np.asarray(returned, np.float32)
    except (TypeError, ValueError):
        vectors = np.empty(0, np.float32)
    shaped = vectors.ndim == 2 and vectors.size and len(vectors) == len(texts)
    if not shaped or not np.isfinite(vectors).all():
        message = f"The embedder '{embedder.name}' did not return one vector for each text."
        raise SpacekitError(message, "Return a list of lists of numbers.")
    unit: Matrix = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit


class Vectors:
    """The vectors of some of an index's slots."""

    def __init__(self, size: int) -> None:
        self._matrix = np.empty((0, size), np.float32)
        self._owners = array("q")
        """The slot of each row that is in use. A long text has several rows."""

    @property
    def footprint(self) -> int:
        return self._matrix.nbytes

    def add(self, slot: int, stored: bytes) -> None:
        """Take a slot's vectors, as `embed` gave them."""
        size = self._matrix.shape[1]
        if len(stored) % (size * _FLOAT.itemsize):
            message = "The store has vectors of another size under this embedder's name."
            raise SpacekitError(message, "Give the embedder a new name when its model changes.")
        rows, start = np.frombuffer(stored, _FLOAT).reshape(-1, size), len(self._owners)
        end = start + len(rows)
        if end > len(self._matrix):
            self._matrix = np.resize(self._matrix, (end * 5 // 4 + 8, size))
        self._matrix[start:end] = rows
        self._owners.extend([slot] * len(rows))

    def lacking(self, slots: int) -> list[int]:
        """Those of the first `slots` that have no vector."""
        rows = np.bincount(np.array(self._owners, np.int64), minlength=slots)
        found: list[int] = np.flatnonzero(rows[:slots] == 0).tolist()
        return found

    def cosines(self, query: Matrix, slots: int) -> Matrix:
        """For each of the first `slots`, the cosine from 0 to 1 with its text's best piece."""
        owners = np.array(self._owners, np.int64)
        found = np.zeros(max(slots, owners.max(initial=0) + 1), np.float32)
        # `@` would leave threads spinning, which slows the model's next call.
        np.maximum.at(found, owners, np.vecdot(self._matrix[: len(owners)], query))
        return found[:slots].clip(max=1)


def joined(cosines: Sequence[Matrix]) -> Scores:
    # Rounding hides the noise that comes from which texts were embedded together.
    return np.concatenate(cosines).astype(np.float64).round(5)


def hybrid(keyword: list[float], cosines: Scores, unrelated: float) -> Scores:
    """The mean of both matches, once the model's cosines are spread from 0 to 1."""
    spread = ((cosines - unrelated) / (1 - unrelated)).clip(min=0)
    mean: Scores = (np.fromiter(keyword, np.float64, len(keyword)) + spread) / 2
    return mean
