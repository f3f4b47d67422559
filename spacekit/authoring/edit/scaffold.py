"""The text of new files, and a first Space."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from spacekit.authoring.edit.yaml_text import inline
from spacekit.core.errors import RefusedError
from spacekit.core.files import write_all
from spacekit.definitions.cases import CASES
from spacekit.definitions.names import (
    AGENT,
    KINDS,
    MEMORY,
    SPACE_FILE,
    is_loaded,
    is_space_name,
    name_line,
)
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.sources.worktrees import same_place_in_main_checkout
from spacekit.store.drivers.default_store import left_by_earlier_space

FIRST_AGENT = "assistant"

HOOK_CONFIG = """\
repos:
  - repo: local
    hooks:
      - id: spacekit-validate
        name: spacekit validate
        entry: spacekit validate --staged
        language: system
        pass_filenames: false
        always_run: true
        stages: [pre-commit]
      - id: spacekit-test
        name: spacekit test
        entry: spacekit test --staged
        language: system
        pass_filenames: false
        always_run: true
        stages: [pre-commit]
"""

_FIRST_FILES = {
    MEMORY.path("house-style"): """\
---
description: How to write answers
---
Lead with the answer. Use short sentences, and say so when you do not know.
""",
    MEMORY.path("notes"): """\
---
description: Lasting facts and preferences learned while working
---
When two notes disagree, trust the newer one.
""",
    AGENT.path(FIRST_AGENT): """\
---
description: Answers questions and remembers what it learns
memory:
  read:
    - house-style
    - notes
  write: notes
---
Answer the user's questions. Remember what will still be useful next time.
""",
}

_FIRST_CASES = """\
# Cases say what the agent must be shown and must find. Take out the # below, then: spacekit test
#- name: answers follow the house style
#  prompt: {has: [Lead with the answer]}
#  recall: {query: short sentences, finds: [say so when you do not know]}
"""

_FILES_FOR_CODING = {
    MEMORY.path("notes"): """\
---
description: Lasting facts, decisions and pitfalls of this project that its files do not tell
---
""",
    AGENT.path(FIRST_AGENT): """\
---
description: The memory of this project's coding agents
memory:
  read:
    - notes
  write: notes
  tools: [recall, remember, forget]
---
""",
}

_CASES_FOR_CODING = """\
# Cases say what the agent must be shown and must find. Take out the # below, then: spacekit test
#- name: a note is found again
#  given: [Staging is rebuilt on Fridays.]
#  recall: {query: staging, finds: [Fridays]}
"""


def new_file(settings: Mapping[str, object], body: str) -> bytes:
    """A file with the settings that are not None."""
    lines = [f"{key}: {inline(value)}\n" for key, value in settings.items() if value is not None]
    text = f"---\n{''.join(lines)}---\n{body}"
    return (text if text.endswith("\n") else text + "\n").encode(errors="surrogatepass")


def _first_name(root: Path) -> str:
    """The folder's name, and its parent's too where many Spaces would have the same."""
    generic = re.fullmatch(r"\.?(my.?)?(spaces?|spacekit|memory|agents?)", root.name.lower())
    name = f"{root.parent.name}-{root.name}".lstrip("-") if generic else root.name
    return name if is_space_name(name) else "space"


def init_space(folder: Path, for_coding: bool = False) -> list[str]:
    """Make a small working Space in `folder`, and return the paths of its files.

    Coding agents have their rules already, so one for them has no instructions and no seeds.
    """
    first_files = _FILES_FOR_CODING if for_coding else _FIRST_FILES
    source = FolderSource(folder)
    taken = [path for path in source.paths() if is_loaded(path)]
    taken += [path for path in first_files if os.path.lexists(folder / path)]
    if taken:
        raise RefusedError(
            f"{source.root} is already a Space: it holds {taken[0]}. Nothing was written.",
            "Add to it with `spacekit new`, or give another folder.",
        )
    for kind in KINDS:
        if kind.folder in source.paths():
            raise RefusedError(
                f"{source.root / kind.folder} is not a folder of this Space. Nothing was written.",
                "Move it away, or give another folder.",
            )
    if left := left_by_earlier_space(source.root):
        raise RefusedError(
            f"An earlier Space in {source.root} has left its store at {left}, and a new one would "
            "be shown its entries. Nothing was written.",
            "To start afresh, delete that file or move it away. Or give another folder.",
        )
    name = _first_name(same_place_in_main_checkout(source.root) or source.root)
    extras = {
        CASES.path(FIRST_AGENT): _CASES_FOR_CODING if for_coding else _FIRST_CASES,
        SPACE_FILE: "# An instance belongs to the first Space that writes to it, by this name.\n"
        + name_line(name),
    }
    files = first_files | {
        at: text for at, text in extras.items() if not os.path.lexists(folder / at)
    }
    write_all({folder / path: text.encode() for path, text in files.items()})
    return list(files)


def start_if_empty(folder: Path) -> None:
    """Make a folder that holds nothing, or only hidden files, a Space with no files yet."""
    folder = folder.expanduser()
    with suppress(OSError):  # Opening it as a Space then says what is wrong.
        if all(name.startswith(".") for name in os.listdir(folder)):
            for kind in KINDS:
                (folder / kind.folder).mkdir()
