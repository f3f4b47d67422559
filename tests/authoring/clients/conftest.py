import pytest

from spacekit import Space
from tests.support import git, write_files

CODER = """\
---
memory:
  read:
    - style
    - notes
    - {name: go, paths: ["**/*.go", "*.{mod,sum}"]}
    - {name: runbook, load: on-demand}
  write: notes
---
Work in small steps.
"""
FILES = {
    "agents/coder.agent.md": CODER,
    "memory/style.memory.md": "Name things plainly.\n",
    "memory/notes.memory.md": "---\nscope: []\n---\n",
    "memory/go.memory.md": "---\ndescription: 'Go: errors'\n---\nWrap errors with context.\n",
    "memory/runbook.memory.md": "---\ndescription: When it is down\n---\nRestart the queue.\n",
}


@pytest.fixture
def top(tmp_path):
    """A repository with a Space at its top."""
    folder = write_files(tmp_path / "shop", FILES)
    git(folder, "init", "-q", "-b", "main")
    return folder


@pytest.fixture
def space(top):
    with Space.open(top) as opened:
        yield opened
