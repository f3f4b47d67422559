"""Load a text model in ONNX form when it is first needed, and run it."""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from spacekit.core.errors import SpacekitError
from spacekit.search.onnx.model_files import (
    TOKENIZER,
    ModelFiles,
    files_of,
    first_line,
    needs_download,
)

_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_LoadedModel = TypeVar("_LoadedModel")

_SECONDS_BETWEEN_DOWNLOADS = 300
_MODELS: "weakref.WeakSet[LazyModel[Any]]" = weakref.WeakSet()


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


def in_batches(
    run: Callable[[list[Any]], Any], encodings: Sequence[Any], most_texts: int, most_tokens: int
) -> list[Any]:
    """What `run` gives for each of the encodings, in their order."""
    results: dict[int, Any] = {}
    for batch in _batches(encodings, most_texts, most_tokens):
        results.update(zip(batch, run([encodings[index] for index in batch]), strict=True))
    return [results[index] for index in range(len(encodings))]


def _batches(encodings: Sequence[Any], most_texts: int, most_tokens: int) -> Iterator[list[int]]:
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


class LazyModel(Generic[_LoadedModel]):
    """Calls `read` on a model's files at first use, once in each process.

    For errors, `role` says what the model is, and `variable` which environment variable names
    another.
    """

    def __init__(
        self, model: str, read: Callable[[ModelFiles], _LoadedModel], *, role: str, variable: str
    ) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is on by default.
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        self._model, self._read, self._role, self._variable = model, read, role, variable
        self._lock = threading.RLock()
        self._loaded: _LoadedModel | None = None
        self._failure: SpacekitError | None = None
        self._next_download = 0.0
        _MODELS.add(self)

    def get(self) -> _LoadedModel:
        """Each call tries until one succeeds, and waits for the network if it must."""
        with self._lock:
            if self._loaded is None:
                try:
                    self._loaded = self._read(files_of(self._model))
                except Exception as error:  # The three libraries share no narrower base.
                    raise self._failed(error) from error
            return self._loaded

    def prepare(self, wait: bool) -> None:
        """Load the model or raise, for a caller that can do without it.

        A process waits for the network only until that has failed once, and without `wait` never.
        From then on, a thread tries the download now and then.
        """
        if self._loaded is None and wait and not self._failure:
            with self._lock:
                if not self._failure:  # Else another thread has just done the waiting.
                    self.get()
        if self._loaded is None and needs_download(self._model):
            if time.monotonic() >= self._next_download:
                self._next_download = time.monotonic() + _SECONDS_BETWEEN_DOWNLOADS
                threading.Thread(target=self._download, daemon=True).start()
            if self._failure:
                raise SpacekitError(self._failure.message, self._failure.help)
            raise SpacekitError(
                f"The {self._role} '{self._model}' is not downloaded yet.",
                "`spacekit store index` waits for it.",
            )
        self.get()

    def leave_to_parent(self) -> None:
        """A forked child has none of the session's threads, so it loads the model again.

        Freeing the inherited session would wait for those threads for ever, even at exit.
        """
        if self._loaded is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._loaded))
        self._lock, self._loaded = threading.RLock(), None

    def _download(self) -> None:
        try:
            files_of(self._model).weights()
        except Exception as error:  # noqa: BLE001  The next `prepare` reports it.
            self._failed(error)

    def _failed(self, error: Exception) -> SpacekitError:
        ours = error if isinstance(error, SpacekitError) else SpacekitError(first_line(error))
        self._next_download = time.monotonic() + _SECONDS_BETWEEN_DOWNLOADS
        self._failure = SpacekitError(
            f"Cannot load the {self._role} '{self._model}': {ours.message.rstrip('.')}.",
            ours.help
            or f"Set {self._variable} to a folder with tokenizer.json and model.onnx, "
            "or to a model on the Hugging Face hub while you are online.",
        )
        return SpacekitError(self._failure.message, self._failure.help)


def _after_fork() -> None:
    for model in _MODELS:
        model.leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
