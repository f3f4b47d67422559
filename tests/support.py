"""Helpers that many tests share."""

import io
import json
import os
import random
import re
import secrets
import string
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from spacekit.store import context_index
from spacekit.store.drivers.location import database_at
from tests import forked_command

REPOSITORY = Path(__file__).parent.parent
SAMPLE = REPOSITORY / "sample_space"
BIN = Path(sys.executable).parent
DAY = 24 * 3600
POSTGRES_PASSWORD = secrets.token_hex(12)
_FIRST_PYTHONPATH = os.getenv("PYTHONPATH")

WRITER = "---\nmemory:\n  read: notes\n  write: notes\n---\nHelp.\n"
FORGETTER = "---\nmemory: {read: notes, write: notes, tools: [remember, forget]}\n---\n"
READER = "---\nmemory: {read: notes}\n---\n"
SEVEN, EIGHT = {"user": "7"}, {"user": "8"}


class Clock:
    """A clock that stands still until it is moved."""

    def __init__(self):
        self.now = 1_900_000_000.0

    def __call__(self):
        return self.now

    def advance(self, days=0.0, seconds=0.0):
        self.now += days * DAY + seconds


class KnowsNoLanguage:
    """An embedder with which `hybrid` goes by keyword."""

    name = "knows-no-language"

    def embed(self, texts):
        return [[1.0, 0.0] for _ in texts]

    def knows(self, text):
        return False


def write_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def notes_space(settings="", agent=WRITER):
    """The files of a Space with one memory, `notes`, and one agent, `a`."""
    return {"memory/notes.memory.md": f"---\n{settings}\n---\nSeed.\n", "agents/a.agent.md": agent}


def with_options(options):
    """An agent that writes `notes`, and reads it with these options."""
    return f"---\nmemory:\n  read: [{{name: notes, {options}}}]\n  write: notes\n---\n"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cli(*arguments, cwd=None, stdin="", env=None, code=0):
    """Run the real command in a new process, and check how it exits."""
    arguments, stdin = [*map(str, arguments)], stdin.encode() if isinstance(stdin, str) else stdin
    # Some variables count only at a process's start.
    if os.getenv("FORK_COMMANDS") and not env and os.getenv("PYTHONPATH") == _FIRST_PYTHONPATH:
        done = forked_command.run(arguments, cwd, stdin, timeout=120)
    else:
        done = subprocess.run(
            [BIN / "spacekit", *arguments],
            cwd=cwd,
            input=stdin,
            env=os.environ | (env or {}),
            capture_output=True,
            timeout=120,
        )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def git(folder, *arguments):
    done = subprocess.run(["git", "-C", folder, *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def commit_all(folder, message="Change"):
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "-m", message)
    return git(folder, "rev-parse", "HEAD")


def shown(prompt):
    """The texts of the entries in a prompt, in order."""
    return [text for _, _, text in entry_lines(prompt)]


def entry_lines(prompt):
    """The id, the marks and the text of each entry in a prompt."""
    lines = "".join(re.findall(r"<entries>\n(.*?)</entries>", prompt, re.DOTALL))
    marks = r"(?:\[((?:key=|by=|pinned|expires=|erased)[^\]]*)\] ?)?"
    return re.findall(rf"(?m)^([0-9a-z]+) {marks}(.*)$", lines)


def prompt_of(space, agent="a", **options):
    with space.run(agent, **options) as run:
        return run.prompt


def remember(space, text, key=None, agent="a", **options):
    with space.run(agent, **options) as run:
        return run.remember(text, key=key)


def texts(entries):
    return [entry.text for entry in entries]


def everything(space):
    """All that the store holds, as the text of an export."""
    space.store.export(copy := io.StringIO())
    return copy.getvalue()


@contextmanager
def transaction(space):
    """A write transaction in the Space's store, on a connection of its own."""
    location = space.store.location
    if location.startswith("postgresql://"):
        location += f"&password={POSTGRES_PASSWORD}"
    with closing(database_at(location, None)) as database, database.write() as tx:
        yield tx


def index_is_true(space):
    """Whether `context_index` lists just what making it anew would, apart from entries now gone."""
    listed = "SELECT id, kind, key, pair FROM context_index WHERE kind <> 'keys'"
    with suppress(KeyError), transaction(space) as tx:
        before = set(tx.run(listed))
        tx.run("DELETE FROM context_index")
        context_index.fill(tx)
        anew = set(tx.run(listed))
        runs = {id for (id,) in tx.run("SELECT id FROM runs")}
        raise KeyError  # Takes the change back.
    return anew <= before and all(key == "" and id in runs for id, _, key, _ in before - anew)


def types(events):
    return [event["type"] for event in events]


def random_text(length, alphabet=string.ascii_letters + string.digits, seed=0):
    """The tail of a made-up credential. None is written out, so that scanners stay quiet."""
    return "".join(random.Random(seed).choices(alphabet, k=length))


GITHUB_TOKEN = "ghp_" + random_text(36)
