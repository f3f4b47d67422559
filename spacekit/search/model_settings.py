"""How an embedding model asks to be used, in the files that sentence-transformers writes."""

import re
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from spacekit.errors import SpacekitError
from spacekit.search.model_files import ModelFiles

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


class Pooling(NamedTuple):
    """How the vectors of a text's tokens become one."""

    mode: str
    includes_prefix: bool
    declared: dict[str, Any]


class Prefixes(NamedTuple):
    query: str
    text: str


def pooling_of(files: ModelFiles) -> Pooling:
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
    return Pooling(_MODES[mode], bool(declared.get("include_prompt", True)), declared)


def prefixes_of(files: ModelFiles, model: str) -> Prefixes:
    """The prompts that the model declares. The e5 models declare none, so their name tells."""
    declared = files.settings("config_sentence_transformers.json")
    prompts = declared.get("prompts") or {}
    if not isinstance(prompts, dict) or not all(isinstance(p or "", str) for p in prompts.values()):
        raise SpacekitError("The prompts in its config_sentence_transformers.json are not texts.")

    def first(*names: str) -> str:
        # An empty prompt says nothing: one is saved for each role that the author did not set.
        found = (prompts.get(name) for name in (*names, declared.get("default_prompt_name")))
        return next(filter(None, found), "")

    prefixes = Prefixes(first("query"), first("document", "passage", "corpus"))
    if not any(prefixes) and _is_e5(files, model):
        return Prefixes("query: ", "passage: ")
    return prefixes


def wants_lower_case(files: ModelFiles) -> bool:
    return bool(files.settings("sentence_bert_config.json").get("do_lower_case"))


def check_prefix_is_pooled(pooling: Pooling, prefixes: Prefixes) -> None:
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
