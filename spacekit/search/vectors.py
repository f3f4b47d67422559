"""Texts as unit vectors, and their cosines with a query."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spacekit.core.errors import SpacekitError
from spacekit.search.embedder import Embedder
from spacekit.search.passages import split_text

Matrix: TypeAlias = NDArray[np.float32]
Scores: TypeAlias = NDArray[np.float64]

_FLOAT = np.dtype("<f4")  # Stored vectors have one byte order on every machine.
_BYTES_PER_SLOT = 180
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
    parts = [share * _one_vector(embedder, function, text) for text, share in fields]
    return np.asarray(sum(parts), np.float32)


def embed_for_comparing(embedder: Embedder, text: str) -> Matrix:
    """As a stored text, and not as a query, which some models mark differently."""
    return _one_vector(embedder, embedder.embed, text)


def _one_vector(embedder: Embedder, function: Callable[[list[str]], Any], text: str) -> Matrix:
    pieces = _pieces(embedder, text.encode(errors="replace").decode(), _LONGEST_PIECE)
    return _direction(_unit_vectors(embedder, function, list(pieces)))


def _direction(vectors: Matrix) -> Matrix:
    total: Matrix = vectors.sum(axis=0)
    return total if len(vectors) == 1 else total / max(float(np.linalg.norm(total)), 1e-12)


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
        self.size = size
        self._matrix = np.empty((0, size), np.float32)
        self._owners = array("q")
        """The slot of each row that is in use. A long text has several rows."""
        self._rows: dict[int, tuple[int, int]] = {}
        """Where the rows of each slot start and end."""

    @property
    def footprint(self) -> int:
        return self._matrix.nbytes + _BYTES_PER_SLOT * len(self._rows)

    def add(self, slot: int, stored: bytes) -> None:
        """Take a slot's vectors, as `embed` gave them."""
        size = self.size
        if len(stored) % (size * _FLOAT.itemsize):
            message = "The store has vectors of another size under this embedder's name."
            raise SpacekitError(message, "Give the embedder a new name when its model changes.")
        rows, start = np.frombuffer(stored, _FLOAT).reshape(-1, size), len(self._owners)
        end = start + len(rows)
        if end > len(self._matrix):
            self._matrix = np.resize(self._matrix, (end * 5 // 4 + 8, size))
        self._matrix[start:end] = rows
        self._owners.extend([slot] * len(rows))
        self._rows[slot] = start, end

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

    def sum_of(self, wanted: bytes) -> tuple[Matrix, int]:
        """Of the rows of the slots for which `wanted` has 1, and how many those are."""
        counted = _flags(wanted, np.array(self._owners, np.int64)).astype(np.float32)
        return np.einsum("i,ij", counted, self._matrix[: len(counted)]), int(counted.sum())

    def has(self, slot: int) -> bool:
        return slot in self._rows

    def of_slot(self, slot: int) -> Matrix:
        """One unit vector for the whole text."""
        return _direction(self._matrix[slice(*self._rows[slot])])

    def nearest(
        self, queries: Sequence[Matrix], wanted: bytes, most: int, unrelated: float
    ) -> list[list[tuple[float, int]]]:
        """For each query, the highest `spread` cosines with their slots, in no order.

        `wanted` has 1 for each slot that counts.
        """
        slots = np.fromiter(self._rows, np.int64, len(self._rows))
        counted = _flags(wanted, slots)
        if not counted.any():
            return [[] for _ in queries]
        cosines = np.stack(queries) @ self._matrix[: len(self._owners)].T
        if len(slots) < len(self._owners):
            cosines = np.maximum.reduceat(cosines, [start for start, _ in self._rows.values()], 1)
        if not counted.all():
            cosines, slots = cosines[:, counted], slots[counted]
        most = min(most, len(slots))
        best = np.argpartition(cosines, -most, axis=1)[:, -most:]
        values = np.take_along_axis(cosines, best, axis=1).astype(np.float64)
        pairs = zip(spread(values, unrelated).round(5).tolist(), slots[best].tolist(), strict=True)
        return [list(zip(*pair, strict=True)) for pair in pairs]


def _flags(wanted: bytes, slots: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Another snapshot may have added slots that `wanted` does not know."""
    return np.frombuffer(wanted.ljust(slots.max(initial=0) + 1, b"\0"), np.bool_)[slots]


def joined(cosines: Sequence[Matrix]) -> Scores:
    # Rounding hides the noise that comes from which texts were embedded together.
    return np.concatenate(cosines).astype(np.float64).round(5)


def spread(cosines: Scores, unrelated: float) -> Scores:
    """From 0 for texts with nothing in common to 1, whatever the model gives such texts."""
    return ((cosines - unrelated) / (1 - unrelated)).clip(0, 1)


def hybrid(keyword: list[float], cosines: Scores, unrelated: float) -> Scores:
    """The mean of both matches."""
    return (np.fromiter(keyword, np.float64, len(keyword)) + spread(cosines, unrelated)) / 2
