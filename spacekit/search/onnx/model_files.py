"""The files of a model, in a folder or on the Hugging Face hub."""

import json
import mmap
import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from spacekit.core.errors import SpacekitError

TOKENIZER = "tokenizer.json"

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_DATA_FILE = re.compile(rb"\n\x08location\x12(?<=\x6a.{12})(.)", re.DOTALL)
"""How protobuf writes a tensor's `external_data` entry for `location`. The group is the length
of the file's name, which follows. Searching for this spares users the large `onnx` package."""


class ModelFiles:
    """A model in a folder."""

    in_hub_cache = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, name: str) -> bool:
        """Whether the model has this file. If so, it is now in `folder`."""
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise SpacekitError(f"It names a file outside its folder: {name}.")
        return (self.folder / name).is_file() or self._fetch(name)

    def path(self, name: str) -> Path:
        if not self.has(name):
            raise SpacekitError(f"It has no {name}.")
        return self.folder / name

    def settings(self, name: str, kind: type = dict) -> Any:
        """The content of a JSON file, or an empty `kind` if the model has no such file."""
        if not self.has(name):
            return kind()
        content = (self.folder / name).read_bytes()
        with suppress(ValueError):
            if isinstance(settings := json.loads(content), kind):
                return settings
        raise SpacekitError(f"Its {name} is not a JSON {'list' if kind is list else 'object'}.")

    def weights(self) -> list[Path]:
        """The ONNX graph, then the files of data that it names, such as `model.onnx_data`."""
        graph = _graph_in(self.folder) or next(filter(self.has, _GRAPHS), None)
        if graph is None:
            raise SpacekitError(f"It has no {' or '.join(_GRAPHS)}.")
        data = [PurePosixPath(graph).parent / name for name in _data_files(self.folder / graph)]
        return [self.folder / graph, *(self.path(str(name)) for name in data)]

    def _fetch(self, name: str) -> bool:
        return False


class _HubFiles(ModelFiles):
    """One commit of a model on the hub. What is known of a file is not asked for again.

    A file that is not in the cache may still be on the hub, so only the hub can say it is absent.
    """

    in_hub_cache = True

    def __init__(self, model: str) -> None:
        if not (folder := _in_hub_cache(model)):
            from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

            # With no network this fails at once, where a download would try for half a minute.
            get_hf_file_metadata(hf_hub_url(model, TOKENIZER))
            folder = Path(hf_hub_download(model, TOKENIZER)).parent
        super().__init__(folder)
        self._model, self._commit = model, self.folder.name

    def _fetch(self, name: str) -> bool:
        from huggingface_hub import try_to_load_from_cache

        # The hub's client notes absent files too, but not those of a mirror.
        note = self.folder.parents[1] / ".spacekit_absent" / self._commit / name
        if note.is_file():
            return False
        if (cached := try_to_load_from_cache(self._model, name, revision=self._commit)) is not None:
            return isinstance(cached, str)
        try:
            found = self._download(name)
        except Exception as error:  # The client and its HTTP library share no narrower base.
            raise SpacekitError(
                f"Its {name} is not in the cache, and the hub neither sent it nor said that there "
                f"is none ({first_line(error.__cause__ or error)}).",
                "Try again while you are online, or name a folder that holds the whole model.",
            ) from error
        if not found and name not in _GRAPHS:  # A mirror may get the large files later.
            with suppress(OSError):  # The cache may be read-only.
                note.parent.mkdir(parents=True, exist_ok=True)
                note.touch()
        return found

    def _download(self, name: str) -> bool:
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
        from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

        try:
            hf_hub_download(self._model, name, revision=self._commit)
        except RemoteEntryNotFoundError:
            return False
        except LocalEntryNotFoundError as error:
            response = getattr(error.__cause__, "response", None)
            if response is None or response.status_code != 404:
                raise
            # A mirror's 404 does not say what is missing. Believe it if the tokenizer is there.
            get_hf_file_metadata(hf_hub_url(self._model, TOKENIZER, revision=self._commit))
            return False
        return True


def files_of(model: str) -> ModelFiles:
    """`model` is a folder, or a name on the hub."""
    if not _is_folder(model):
        return _HubFiles(model)
    if not os.path.isdir(model):
        raise SpacekitError("There is no such folder.")
    return ModelFiles(Path(model))


def needs_download(model: str) -> bool:
    """This asks no server."""
    if _is_folder(model) or _in_hub_cache(model):
        return False
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    with suppress(ValueError):  # Such a name is not on the hub, as loading it will say.
        validate_repo_id(model)
        return True
    return False


def _is_folder(model: str) -> bool:
    return os.path.isdir(model) or model.startswith(".") or os.path.isabs(model)


def _in_hub_cache(model: str) -> Path | None:
    """By the cache's documented layout. The hub's own function takes 0.1 seconds to import."""
    from huggingface_hub import constants

    home = Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}")
    with suppress(OSError, ValueError):
        folder = home / "snapshots" / (home / "refs/main").read_text(encoding="ascii").strip()
        return folder if (folder / TOKENIZER).is_file() and _graph_in(folder) else None
    return None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def _graph_in(folder: Path) -> str | None:
    return next((name for name in _GRAPHS if (folder / name).is_file()), None)


def _data_files(graph: Path) -> list[str]:
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(b"\x08location\x12") < 0:  # Many times quicker than the pattern.
            return []
        names = {content[m.end() : m.end() + ord(m[1])] for m in _DATA_FILE.finditer(content)}
    return sorted(name.decode() for name in names)
