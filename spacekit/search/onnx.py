"""A local sentence-embedding model in ONNX form."""

import ctypes
import hashlib
import json
import os
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.errors import SpacekitError, needs_extra

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Matrix = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_BATCH = 32


class _Loaded(NamedTuple):
    name: str
    session: Any
    tokenizer: Any
    window: int
    first_token_pooling: bool


class OnnxEmbedder:
    """`model` is a folder, or a name on the Hugging Face hub. It is loaded on first use.

    Some models expect a prefix on each text, such as `query: ` and `passage: `.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        query_prefix: str = "",
        prefix: str = "",
    ) -> None:
        self._model = os.fspath(model)
        self._query_prefix, self._prefix = query_prefix, prefix
        self._lock = threading.Lock()
        self._loaded: _Loaded | None = None
        _EMBEDDERS.add(self)

    @property
    def name(self) -> str:
        """A digest of the model, so its vectors are shared whether named by hub or by folder."""
        return self._load().name

    def embed(self, texts: Sequence[str]) -> "Matrix":
        return self._encode([self._prefix + text for text in texts])

    def embed_queries(self, texts: Sequence[str]) -> "Matrix":
        return self._encode([self._query_prefix + text for text in texts])

    def fits(self, text: str) -> bool:
        loaded, longer = self._load(), max(self._prefix, self._query_prefix, key=len)
        tokens = loaded.tokenizer.encode(longer + text, padding=None, truncation=None)
        return len(tokens) <= loaded.window

    def leave_model_to_parent(self) -> None:
        """A forked child has none of the session's threads, so it loads the model again.

        Freeing the inherited session would wait for those threads for ever, even at exit.
        """
        if self._loaded:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._loaded))
        self._lock, self._loaded = threading.Lock(), None

    def _encode(self, texts: list[str]) -> "Matrix":
        import numpy as np

        loaded = self._load()
        encoded = [
            e.ids for e in loaded.tokenizer.encode_batch(texts, padding=None, truncation=None)
        ]
        order = sorted(range(len(texts)), key=lambda index: len(encoded[index]))  # Less padding.
        batches = []
        for start in range(0, len(order), _BATCH):
            batch = [encoded[index] for index in order[start : start + _BATCH]]
            mask = np.arange(len(batch[-1])) < np.array([len(row) for row in batch])[:, None]
            ids = np.zeros(mask.shape, np.int64)
            ids[mask] = np.concatenate(batch)
            given = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
            feed = {one.name: given.get(one.name, ids * 0) for one in loaded.session.get_inputs()}
            output = loaded.session.run(None, feed)[0]
            if output.ndim == 3:
                summed = (output * mask[:, :, None]).sum(axis=1)  # The length is normalised later.
                output = output[:, 0] if loaded.first_token_pooling else summed
            batches.append(output)
        vectors: Matrix = np.concatenate(batches)[np.argsort(order)]
        return vectors

    def _load(self) -> _Loaded:
        with self._lock:
            if self._loaded is None:
                os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is on by default.
                os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
                with needs_extra("semantic", "Semantic search"):
                    import onnxruntime
                    import tokenizers

                    try:
                        self._loaded = self._read(self._folder(), onnxruntime, tokenizers)
                    except ImportError:
                        raise
                    except Exception as error:  # The three libraries share no narrower base.
                        raise SpacekitError(
                            f"Cannot load the embedding model '{self._model}': "
                            f"{str(error).partition(chr(10))[0]}",
                            "Set SPACEKIT_EMBEDDER to a folder with tokenizer.json and model.onnx, "
                            "or to a model on the Hugging Face hub while you are online.",
                        ) from error
            return self._loaded

    def _read(self, folder: Path, onnxruntime: Any, tokenizers: Any) -> _Loaded:
        weights = next(
            (folder / n for n in _WEIGHTS if (folder / n).exists()), folder / "model.onnx"
        )
        vocabulary = (folder / _TOKENIZER).read_text(encoding="utf-8")
        pooling = (
            json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
        )
        with weights.open("rb") as file:
            content = hashlib.file_digest(file, "sha256")
        content.update(f"{vocabulary}{pooling}{self._prefix}".encode())
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return _Loaded(
            name=f"onnx:{content.hexdigest()[:16]}",
            session=onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"]),
            tokenizer=tokenizers.Tokenizer.from_str(vocabulary).compile(),
            window=(json.loads(vocabulary).get("truncation") or {}).get("max_length", 256),
            first_token_pooling=bool(pooling.get("pooling_mode_cls_token")),
        )

    def _folder(self) -> Path:
        if os.path.isdir(self._model) or self._model.startswith((".", os.sep)):
            return Path(self._model)
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError

        # A model that is here needs no call to the hub. Other programs may have cached part of it.
        if isinstance(cached := try_to_load_from_cache(self._model, _TOKENIZER), str):
            folder = Path(cached).parent
            if any((folder / name).exists() for name in _WEIGHTS):
                return folder
        folder = Path(hf_hub_download(self._model, _TOKENIZER)).parent
        with suppress(EntryNotFoundError):
            hf_hub_download(self._model, _POOLING)
        try:  # The weights come last, so that having them means having the rest.
            hf_hub_download(self._model, _WEIGHTS[0])
        except EntryNotFoundError:
            hf_hub_download(self._model, _WEIGHTS[1])
        return folder


_EMBEDDERS: "weakref.WeakSet[OnnxEmbedder]" = weakref.WeakSet()


def _after_fork() -> None:
    for embedder in _EMBEDDERS:
        embedder.leave_model_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
