"""Nothing assumes a UTF-8 locale, or what only POSIX has."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import cli, cli_json, commit_all, shown, write_files

STRICT = {"PYTHONWARNDEFAULTENCODING": "1", "PYTHONWARNINGS": "always::EncodingWarning"}
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"} | STRICT


def python(code, *arguments, env=None):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.mark.slow
def test_the_main_commands_in_an_ascii_locale(tmp_path):
    root, context = tmp_path / "Büro 茶", ["--context", "kunde=Zoë"]

    def run(*arguments, **options):
        done = cli(*arguments, cwd=root, env={"LC_ALL": "C"} | STRICT, **options)
        assert "EncodingWarning" not in done.stderr
        return done.stdout

    write_files(root, {"Grüße.md": "Schöne Grüße.\n", "绿.jsonl": '"Trinkt 绿茶."\n'})
    run("init")
    run("new", "agent", "助手", "--text", "Sei höflich.")
    run("new", "memory", "café", "--scope", "kunde")
    run("add", "Grüße.md")
    run("attach", "助手", "café", "--read", "--write")
    run("attach", "助手", "Grüße")
    commit_all(root, "Änderung")
    run("remember", "助手", "Heißt Müller.", "--key", "名", *context)
    run("remember", "助手", *context, stdin="Mag 🍵.")
    run("remember", "助手", "--from", "绿.jsonl", *context)
    assert "Trinkt 绿茶." in run("recall", "助手", "绿茶", *context)
    assert "绿茶" in run("trace")
    assert run("validate", "--strict", "--staged") == ""
    assert "Schöne Grüße." in run("blame", "Grüße")
    write_files(root, {"memory/Grüße.memory.md": "Tschüss.\n"})
    assert "changed Grüße" in run("diff")
    run("pack", "-o", "Bündel.zip")
    run("store", "export", "-o", "Kopie ü.jsonl")
    run("store", "import", "Kopie ü.jsonl", "--store", "neu ü.db")

    deployed = ["prompt", "助手", *context, "--space", "Bündel.zip", "--store", "neu ü.db"]
    prompt = run(*deployed)
    assert shown(prompt) == ["Heißt Müller.", "Mag 🍵.", "Trinkt 绿茶."]
    assert prompt == cli(*deployed, cwd=root).stdout
    assert (
        json.loads(run("verify", "Bündel.zip", "--json"))["digest"]
        == (cli_json("pack", "-o", "again.zip", cwd=root)["digest"])
    )


def test_the_library_keeps_text_in_an_ascii_locale(sample):
    write_files(sample, {"memory/house-style.memory.md": "Grüße\n"})
    code = r"""
import sys
from spacekit import Space
assert sys.getfilesystemencoding() == "ascii" or sys.platform != "linux"
with Space.open(sys.argv[1]) as space:
    with space.run("support", {"contract_id": "\xeb"}) as run:
        run.remember("\u7eff\u8336")
    space.check()
    print(ascii(space.preview("support", {"contract_id": "\xeb"})))
"""
    printed = python(code, sample, env=ASCII | {"PYTHONWARNINGS": "error::EncodingWarning"})
    assert r"Gr\xfc\xdfe" in printed and r"\u7eff\u8336" in printed


@pytest.mark.parametrize("encoding", ["utf-8:strict", "cp1252"])
def test_streams_are_utf8_whatever_python_would_choose(sample, encoding):
    options = {"cwd": sample, "env": {"PYTHONIOENCODING": encoding}}
    cli("remember", "support", "--context", "contract_id=1", stdin="绿茶", **options)
    assert "绿茶" in cli("store", "list", **options).stdout
    refused = cli("store", "erase", "--all", stdin=b"\x81\n", code=1, **options)
    assert "Nothing was changed" in refused.stderr


@pytest.mark.slow
def test_importing_needs_nothing_that_only_posix_has():
    # Libraries ask which system this is, so they are imported before it is taken away.
    code = """
import importlib, os, pkgutil, signal, sys
import spacekit

names = [found.name for found in pkgutil.walk_packages(spacekit.__path__, "spacekit.")]
slow = ("anthropic", "integrations.chat", "langchain", "openai_agents", "pydantic_ai")
names = [name for name in names if not name.endswith(("__main__", *slow))]
for name in names:
    importlib.import_module(name)
for name in ("spacekit", *names):
    del sys.modules[name]
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]))
for name in "fork register_at_fork getuid geteuid uname O_NOFOLLOW O_NONBLOCK O_DIRECTORY".split():
    delattr(os, name)
for name in "SIGALRM SIGHUP SIGKILL SIGPIPE SIGUSR1".split():
    delattr(signal, name)
for name in names:
    print(importlib.import_module(name).__name__)
"""
    assert "spacekit.store.drivers.sqlite" in python(code).split()


def test_the_library_explains_a_name_that_the_locale_cannot_spell(sample):
    program = "import spacekit; spacekit.Space.open('.').memory('caf\\xe9')"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    env = os.environ | ascii_only
    done = subprocess.run([sys.executable, "-c", program], cwd=sample, env=env, stderr=-1)
    assert b"DefinitionError" in done.stderr and b"PYTHONUTF8=1" in done.stderr


def test_the_command_keeps_no_garbled_text_where_python_is_held_to_ascii(sample):
    done = cli(
        "remember", "support", "Zoë", "--context", "contract_id=8", cwd=sample, env=ASCII, code=1
    )
    assert "PYTHONUTF8=1" in done.stderr
    assert cli_json("store", "list", cwd=sample) == {"entries": []}
