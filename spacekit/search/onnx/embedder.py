"""A local sentence-embedding model in ONNX form.

It is run as it asks to be, in the files that sentence-transformers writes.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from spacekit.core.errors import SpacekitError
from spacekit.search.common_words import other_language
from spacekit.search.onnx.model import LazyModel, OnnxModel, in_batches
from spacekit.search.onnx.model_files import ModelFiles
from spacekit.search.terms import folded_words

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_POOLED_OUTPUT = "sentence_embedding"
"""A graph with this output holds the model's pooling and every later step."""
_BATCH_TEXTS, _BATCH_TOKENS = 32, 32 * 256
_SIZE_OF_ENGLISH_VOCABULARY = 30_522
"""That of BERT, which MiniLM and most other English models share."""
_MANY_UNKNOWN_WORDS = 4
_UNRELATED = (
    "When does the night train to the coast leave?",
    "Knead the dough, and let it rise for an hour.",
    "The court upheld the tenant's appeal.",
    "Copper conducts heat better than steel does.",
)

_MODULES = ("Transformer", "Pooling", "Normalize")
_MODES = {
    "mean": "mean",
    "mean_sqrt_len_tokens": "mean",  # It differs in length alone, and vectors are normalised.
    "cls": "cls",
    "max": "max",
    "lasttoken": "lasttoken",
}
_MODE_OF_FLAG = {"cls_token": "cls", "max_tokens": "max", "mean_tokens": "mean"}
"""Older files have a flag `pooling_mode_...` for each mode. These three are spelled differently."""

_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
_CHOOSE_ANOTHER = "Choose another model, or pass an embedder of your own that runs this one."


class _Pooling(NamedTuple):
    """How the vectors of a text's tokens become one."""

    mode: str
    includes_prefix: bool
    declared: dict[str, Any]


class _Prefixes(NamedTuple):
    query: str
    text: str


class OnnxEmbedder:
    """`model` is a folder, or a name on the Hugging Face hub. It is loaded on first use.

    Some models expect a prefix on each text, such as `query: ` and `passage: `. A prefix that is
    left out is the model's own, and `""` means none.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        query_prefix: str | None = None,
        prefix: str | None = None,
    ) -> None:
        self.is_default = os.fspath(model) == DEFAULT_MODEL
        self._model = LazyModel(
            os.fspath(model),
            partial(_LoadedEmbedder, os.fspath(model), query_prefix, prefix),
            role="embedding model",
            variable="SPACEKIT_EMBEDDER",
        )

    @property
    def name(self) -> str:
        """A digest of the model, so its vectors are shared whether named by hub or by folder."""
        return self._model.get().name

    def embed(self, texts: Sequence[str]) -> "NDArray[np.float32]":
        loaded = self._model.get()
        return loaded.encode(loaded.prefixes.text, texts)

    def embed_queries(self, texts: Sequence[str]) -> "NDArray[np.float32]":
        loaded = self._model.get()
        return loaded.encode(loaded.prefixes.query, texts)

    @cached_property
    def unrelated_cosine(self) -> float:
        """What texts with nothing in common score: about 0 with most models, and 0.7 with e5."""
        [query], texts = self.embed_queries(_UNRELATED[:1]), self.embed(_UNRELATED[1:])
        lengths = ((texts**2).sum(axis=1) * (query**2).sum()) ** 0.5
        cosines = texts @ query / lengths.clip(min=1e-12)
        return round(float(cosines.mean().clip(0, 0.9)), 2)

    def prepare(self, wait: bool) -> None:
        """Internal: see `LazyModel.prepare`."""
        self._model.prepare(wait)

    def knows(self, text: str) -> bool:
        """False for a text in another language than the model's, whose vector means little."""
        if not (vocabulary := self._model.get().english_words):
            return True
        words = [word for word in folded_words(text) if not word.isascii() or word.isalpha()]
        in_other_scripts = sum(len(word) for word in words if not word.isascii())
        if 4 * in_other_scripts > sum(map(len, words)) or other_language(set(words)):
            return False
        # English has rare words too, so it takes many, or accents, to tell a language by them.
        unknown = sum(word not in vocabulary for word in words)
        if any(letter.isalpha() for letter in text if not letter.isascii()):
            return 2 * unknown <= len(words)
        return unknown < _MANY_UNKNOWN_WORDS or 3 * unknown <= 2 * len(words)

    def fits(self, text: str) -> bool:
        loaded = self._model.get()
        [tokens] = loaded.tokenize(max(loaded.prefixes, key=len), [text])
        return len(tokens) <= loaded.window


class _LoadedEmbedder:
    def __init__(
        self, given: str, query_prefix: str | None, prefix: str | None, files: ModelFiles
    ) -> None:
        self._model = model = OnnxModel(files)
        if given == DEFAULT_MODEL:  # It declares nothing, so the hub need not be asked.
            files = ModelFiles(files.folder)
        own = _prefixes_of(files, given)
        self.prefixes = _Prefixes(
            own.query if query_prefix is None else query_prefix,
            own.text if prefix is None else prefix,
        )
        if _POOLED_OUTPUT in model.outputs:
            self._output, self._pooling = _POOLED_OUTPUT, _Pooling(_POOLED_OUTPUT, True, {})
        else:
            self._output, self._pooling = model.outputs[0], _pooling_of(files)
        _check_prefix_is_pooled(self._pooling, self.prefixes)
        tokenizer = json.loads(model.vocabulary)
        self.window: int = (tokenizer.get("truncation") or {}).get("max_length", 256)
        tokens = tokenizer["model"].get("vocab", ())
        self.english_words = frozenset(tokens if len(tokens) == _SIZE_OF_ENGLISH_VOCABULARY else ())
        """The vocabulary of a model that knows only English. Otherwise empty."""
        self._lower_case = bool(files.settings("sentence_bert_config.json").get("do_lower_case"))
        sample = self.encode("", ["a"])
        if sample.ndim != 2 or sample.shape[1] < 2:
            raise SpacekitError(
                "It does not give a vector for a text, so it may be a reranker.",
                "Choose a sentence-embedding model.",
            )
        self.name = self._digest()

    def tokenize(self, prefix: str, texts: Sequence[str]) -> Any:
        whole = [(prefix + text).lower() if self._lower_case else prefix + text for text in texts]
        return self._model.tokenizer.encode_batch(whole, padding=None, truncation=None)

    def encode(self, prefix: str, texts: Sequence[str]) -> "NDArray[np.float32]":
        import numpy as np

        vectors = in_batches(self._run, self.tokenize(prefix, texts), _BATCH_TEXTS, _BATCH_TOKENS)
        return np.array(vectors, np.float32)

    def _run(self, encodings: Sequence[Any]) -> Any:
        output, mask = self._model.run(encodings, self._output)
        return _pool(output, mask, self._pooling.mode) if output.ndim == 3 else output

    def _digest(self) -> str:
        """A digest of all that decides a stored vector. The prefix of queries does not.

        Stores keep vectors under it, so a new part is added only for the models that it affects.
        """
        digest = hashlib.sha256()
        for path in self._model.weights:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        parts = [f"{self._model.vocabulary}{self._pooling.declared}{self.prefixes.text}"]
        if self._pooling.mode != "mean":
            parts.append(self._pooling.mode)
        if self._lower_case:
            parts.append("lower case")
        if "position_ids" in self._model.inputs:
            parts.append("positions")
        digest.update("\0".join(parts).encode())
        return f"onnx:{digest.hexdigest()[:16]}"


def _pool(tokens: Any, mask: Any, mode: str) -> Any:
    """One vector for each text, from those of its tokens. Its length is normalised later."""
    import numpy as np

    if mode == "cls":
        return tokens[:, 0]
    if mode == "lasttoken":
        return tokens[np.arange(len(tokens)), mask.sum(axis=1) - 1]
    if mode == "max":
        return np.where(mask[:, :, None], tokens, tokens.min()).max(axis=1)
    return (tokens * mask[:, :, None]).sum(axis=1, dtype=np.float32)


def _pooling_of(files: ModelFiles) -> _Pooling:
    """The mean, unless the model declares otherwise. Any step that spacekit lacks is refused."""
    name = _pooling_file(files)
    declared = files.settings(name)
    modes = declared.get("pooling_mode")
    if modes is None:
        flags = [key for key, on in declared.items() if on and key.startswith("pooling_mode_")]
        spelled = [flag.removeprefix("pooling_mode_") for flag in flags]
        modes = [_MODE_OF_FLAG.get(mode, mode) for mode in spelled] or "mean"
    mode = " + ".join(map(str, modes)) if isinstance(modes, list) else str(modes)
    if mode not in _MODES:
        raise SpacekitError(
            f"Its {name} asks for the pooling '{mode}', and spacekit knows only one of "
            f"{', '.join(_MODES)}.",
            _CHOOSE_ANOTHER,
        )
    return _Pooling(_MODES[mode], bool(declared.get("include_prompt", True)), declared)


def _prefixes_of(files: ModelFiles, model: str) -> _Prefixes:
    """The prompts that the model declares. The e5 models declare none, so their name tells."""
    declared = files.settings("config_sentence_transformers.json")
    prompts = declared.get("prompts") or {}
    if not isinstance(prompts, dict) or not all(isinstance(p or "", str) for p in prompts.values()):
        raise SpacekitError("The prompts in its config_sentence_transformers.json are not texts.")

    def first(*names: str) -> str:
        # An empty prompt says nothing: one is saved for each role that the author did not set.
        found = (prompts.get(name) for name in (*names, declared.get("default_prompt_name")))
        return next(filter(None, found), "")

    prefixes = _Prefixes(first("query"), first("document", "passage", "corpus"))
    if not any(prefixes) and _is_e5(files, model):
        return _Prefixes("query: ", "passage: ")
    return prefixes


def _check_prefix_is_pooled(pooling: _Pooling, prefixes: _Prefixes) -> None:
    if any(prefixes) and not pooling.includes_prefix and pooling.mode != "lasttoken":
        raise SpacekitError(
            "It leaves a prefix out of its pooling (include_prompt), which spacekit cannot do.",
            _CHOOSE_ANOTHER,
        )


def _pooling_file(files: ModelFiles) -> str:
    name = "1_Pooling/config.json"
    for module in files.settings("modules.json", list):
        kind = str(module.get("type") if isinstance(module, dict) else module)
        if not kind.startswith("sentence_transformers.") or kind.split(".")[-1] not in _MODULES:
            raise SpacekitError(
                f"Its modules.json has the step '{kind}', and spacekit runs only "
                f"{', '.join(_MODULES)}.",
                _CHOOSE_ANOTHER,
            )
        if kind.endswith(".Pooling"):
            name = str(PurePosixPath(module.get("path", ""), "config.json"))
            if not files.has(name):
                raise SpacekitError(
                    f"It has no {name}, which its modules.json names.",
                    "Copy that file from the original model.",
                )
    return name


def _is_e5(files: ModelFiles, model: str) -> bool:
    folder = files.folder.resolve()
    if folder.parent.name == "snapshots":  # The hub's cache: models--owner--name/snapshots/commit.
        folder = folder.parents[1]
    if _E5.search(PurePosixPath(model).name) or _E5.search(folder.name):
        return True
    return bool(_E5.search(str(files.settings("config.json").get("_name_or_path"))))
