"""What the manual shows is promised. So each name, command and route that it shows must exist."""

import re
from importlib import import_module

import pytest

import spacekit
from scripts.command_reference import commands
from spacekit import Space
from spacekit.server import application
from tests.support import REPOSITORY
from tests.test_docs import AN_ID

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def found(pattern, text=MANUAL):
    """Never nothing, so that a change in how the manual is written cannot switch a check off."""
    matches = set(re.findall(pattern, text, re.MULTILINE))
    assert matches, pattern
    return sorted(matches)


def rows_under(heading):
    """The two cells of each row, in the manual's table that has this first heading."""
    [table] = found(rf"^\| {heading} \|.*\n\|[-|]+\n((?:\|.*\n)+)")
    return found(r"^\| (.+?) \| (.+) \|$", table)


def lacking(value, names):
    return [name for name in names if not hasattr(value, name)]


@pytest.fixture
def space(sample):
    with Space.open(sample) as space:
        yield space


def test_every_import_works():
    for module, names in found(r"^from (spacekit[\w.]*) import ([\w, ]+)"):
        assert lacking(import_module(module), names.replace(",", " ").split()) == []
    assert lacking(spacekit, spacekit.__all__) == []
    assert not hasattr(spacekit, "Nothing")


def test_a_space_has_what_the_manual_shows(space):
    for name, member in found(r"(?<![\w/.-])[sS]pace\.(?!zip\b|py\b|renamed\b)(\w+)(?:\.(\w+))?"):
        assert lacking(space, [name]) == []
        assert not member or lacking(getattr(space, name), [member]) == []
    overlay = space.overlay("customer-notes", "support", {"contract_id": 88})
    for cell, meaning in rows_under("A Space has"):
        names = found(r"`(?:Space\.)?(\w+)[(`]", cell)
        assert lacking(space, names) == []
        parts = [overlay if name == "overlay" else getattr(space, name) for name in names]
        for listed in re.findall(r": (`\w+`, .*?)\.(?: |$)", meaning):
            members = found(r"`(\w+)`", listed)
            assert [one for one in members if all(lacking(part, [one]) for part in parts)] == []


def test_a_run_has_what_the_manual_shows(space):
    names = found(r"(?<![\w/.-])run\.(?!started\b|finished\b|py\b)(\w+)")
    names += [name for cell, _ in rows_under("A run has") for name in found(r"`(\w+)[(`]", cell)]
    with space.run("support", {"contract_id": 88}) as run:
        assert lacking(run, names) == []


def test_every_command_takes_the_options_that_the_manual_gives_it():
    known = {
        name: {
            "--help",
            *(flag for one in command.params for flag in one.opts + one.secondary_opts),
        }
        for name, command in commands()
    }
    groups = {name.split()[0] for name in known}
    for line in found(r"(?:^(?:\$ )?|`|\$\()spacekit ([a-z][^`|#&)\n\\]*)"):
        words = line.split()
        if words[0] in groups or "--" in line:  # Else it is a sentence about spacekit.
            name = " ".join(words[:2]) if " ".join(words[:2]) in known else words[0]
            assert name in known or words == [name], line  # A group may be named by itself.
            assert set(re.findall(r"(?<!\S)--[a-z-]+", line)) <= known.get(name, set()), line


def test_every_route_is_served(space):
    paths = application(space).openapi()["paths"]
    served = {re.sub(r"\{\w+\}", "ID", path): methods for path, methods in paths.items()}
    for method, path in found(r"(?:\b(GET|POST|PATCH|DELETE) )?(/v1/[\w/{}]+)"):
        path = re.sub(rf"\{{id\}}|{AN_ID}", "ID", path)
        assert path in served and (not method or method.lower() in served[path]), (method, path)
