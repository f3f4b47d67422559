"""The rule files that a project has, at its top and in its folders."""

from pathlib import Path

from spacekit.authoring.clients.project import Project
from spacekit.definitions.clients import CLIENTS, INSTRUCTION_FILES, SHARED_FILE

_FOLDERS = [one.rules_folder for one in CLIENTS.values() if one.rules_folder]


def place_of_rule(path: str) -> tuple[str, str] | None:
    """For a client's file: the folder that it is for, and its path from there."""
    parts = path.split("/")
    for depth in range(len(parts)):
        if any(one.owns(rest := "/".join(parts[depth:])) for one in CLIENTS.values()):
            return "/".join(parts[:depth]), rest
    return None


def rule_files_in(space: Path) -> list[str]:
    """From the project's top. The Space need not exist yet."""
    project = Project(space)
    found = [path for path in INSTRUCTION_FILES if (project.top / path).exists()]
    found += [path for client in CLIENTS.values() for path in project.rules_of(client)]
    below = [*(f"*/{path}" for path in INSTRUCTION_FILES), *(f"*/{one}/*" for one in _FOLDERS)]
    return list(dict.fromkeys([*found, *filter(place_of_rule, project.tracked(*below))]))


def clients_with(rule_files: list[str]) -> list[str]:
    """The clients that these files are for. `AGENTS.md` stands for Codex."""
    names = {place[1] for place in map(place_of_rule, rule_files) if place}
    return [
        name
        for name, client in CLIENTS.items()
        if any(client.owns(one) and (one != SHARED_FILE or name == "codex") for one in names)
    ]
