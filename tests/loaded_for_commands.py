"""Importing this loads what most commands need. `forked_command` forks from such a process."""

import pkgutil
from importlib import import_module

import spacekit
from spacekit.cli.app import build

_NEED_AN_EXTRA = ("integrations", "listener", "llm", "server", "ui", "store.drivers.postgres")
_LOADED_LATE = (
    *("git", "huggingface_hub.file_download", "huggingface_hub.hf_api", "markdown_it"),
    *("pytest", "rich.console", "tests.forked_command", "typer.rich_utils"),
)

build()
for module in pkgutil.walk_packages(spacekit.__path__, "spacekit."):
    if not module.name.removeprefix("spacekit.").startswith((*_NEED_AN_EXTRA, "__main__")):
        import_module(module.name)
for name in _LOADED_LATE:
    import_module(name)
