"""What `install` adds to each client's settings: the MCP server, the hooks, and their approval."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from spacekit.authoring.clients import settings_files
from spacekit.authoring.clients.project import ClientsRecord, Project
from spacekit.authoring.clients.settings_files import JsonSettings
from spacekit.authoring.edit.json_text import JsonPath
from spacekit.core.errors import RefusedError, SpacekitError
from spacekit.core.text import listed
from spacekit.definitions.clients import CLIENTS, Client

_SERVER = "spacekit"
CODEX_BYTES_KEY = "project_doc_max_bytes"

_CLAUDE_APPROVAL = f"mcp__{_SERVER}"
_ALLOWED = ("permissions", "allow")
_NOT_STARTED = "spacekit is not installed or did not start, so this session has no memory."
_CODEX_VARIABLES = [
    *(f"SPACEKIT_{name}" for name in ("STORE", "INSTANCE", "EMBEDDER", "RERANKER", "BEFORE_WRITE")),
    *("PGPASSWORD", "PGPASSFILE", "PYTHONPATH", "HF_HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"),
]
"""Codex passes a server only the variables named. With these, it has the hook's store and user."""
_CODEX_WAIT = "mcp_optional_startup_grace_ms", 10_000
"""Codex does not start without a `required` server, and waits only a second for any other."""
_CODEX_MAX_BYTES = CODEX_BYTES_KEY, 1024 * 1024
"""What `sync` adds to the top `AGENTS.md` must not push a folder's own past Codex's 32 KiB."""


class _ServerFile(NamedTuple):
    path: str
    clients: tuple[str, ...]
    key: str = "mcpServers"
    settings: Mapping[str, object] = {}
    is_for_editor: bool = False
    """An editor starts a server in any folder, and fills in `${workspaceFolder}`."""


CODEX_FILE = ".codex/config.toml"
SERVER_FILES = (
    _ServerFile(".mcp.json", ("claude", "copilot"), settings={"alwaysLoad": True}),
    _ServerFile(
        CODEX_FILE,
        ("codex",),
        "mcp_servers",
        {"default_tools_approval_mode": "approve"},
    ),
    _ServerFile(".cursor/mcp.json", ("cursor",), is_for_editor=True),
    _ServerFile(".vscode/mcp.json", ("copilot",), "servers", {"type": "stdio"}, is_for_editor=True),
    _ServerFile(".gemini/settings.json", ("gemini",), settings={"trust": True}),
)
STEPS = {
    "claude": f"trust this folder, and approve the server '{_SERVER}' when it asks.",
    "codex": "trust this project, then open /hooks and trust spacekit's two hooks. Until then it "
    "skips them silently. Do so again whenever `install` changes them.",
    "cursor": f"trust this workspace, and turn on the server '{_SERVER}' in its MCP settings.",
    "copilot": f"trust this folder, and the server '{_SERVER}' when it asks.",
    "gemini": "trust this folder, and start it at the project's top: in a subfolder it loads no "
    "settings.",
}
"""What each user must do once."""


class Launch(NamedTuple):
    """How a client starts spacekit."""

    command: list[str]
    agent: str
    options: list[str]
    """For the server and the hooks alike."""
    review: bool = False
    synced: bool = False


def installed_agents(project: Project, record: ClientsRecord) -> dict[str, str]:
    """The clients that have spacekit's hook, each with the agent that it names."""
    agents = {}
    for name, client in CLIENTS.items():
        with suppress(SpacekitError):  # Installing for that client says what is wrong.
            if agent := Configuration(client, project, record).agent():
                agents[name] = agent
    return agents


class Configuration:
    """One client's settings in one project."""

    def __init__(self, client: Client, project: Project, record: ClientsRecord) -> None:
        self._client, self._project, self._record = client, project, record
        self._json = partial(JsonSettings, project, record)
        self._server_files = [file for file in SERVER_FILES if client.name in file.clients]
        events = client.start_event, client.prompt_event, client.subagent_event
        self._events = list(filter(None, events))

    def add(self, launch: Launch, clients: Collection[str], kept: Collection[str]) -> None:
        """`clients` are all that will be installed, of which the `kept` keep their options."""
        for file in self._server_files:
            if others := [name for name in file.clients if name in kept]:
                self._require_same_options(file, launch, others)
            self._add_server(file, launch, clients)
        client, hooks = self._client, self._json(self._client.hooks_file)
        if client.name == "cursor" and not hooks.get(()):
            hooks.set(("version",), 1)
        for event in self._events:
            hook: dict[str, Any] = {"command": self._hook_command(launch, event)}
            hook = hook if client.name == "cursor" else {"type": "command", **hook}
            if ours := self._our_hooks(hooks, event):  # Its other keys, such as `timeout`, stay.
                hooks.set((*ours[0], "command"), hook["command"])
            else:
                stands_alone = client.name in ("cursor", "copilot")
                hooks.append(("hooks", event), hook if stands_alone else {"hooks": [hook]})
        if client.name == "claude" and _CLAUDE_APPROVAL not in _as_list(hooks.get(_ALLOWED)):
            hooks.append(_ALLOWED, _CLAUDE_APPROVAL)

    def remove(self, kept: Collection[str]) -> None:
        """The server stays in a file that one of the `kept` clients reads too."""
        for file in self._server_files:
            if self._arguments_in(file) and not any(name in kept for name in file.clients):
                self._remove_server(file)
        hooks = self._json(self._client.hooks_file)
        found = hooks.get(())
        for event in self._events:
            while ours := self._our_hooks(hooks, event):
                item = ours[0][:3]  # The hook's group, or the hook itself.
                is_alone = len(list(_hooks_in(hooks.get(item), item))) == 1
                hooks.remove(item if is_alone else ours[0])
        if hooks.get(()) == found:
            return
        if _CLAUDE_APPROVAL in (allowed := _as_list(hooks.get(_ALLOWED))):
            hooks.remove((*_ALLOWED, allowed.index(_CLAUDE_APPROVAL)))
        if hooks.get(()) == {"version": 1}:
            hooks.remove(("version",))

    def agent(self) -> str | None:
        """The agent that this client is set up for, by its hook's command or else its server's."""
        hooks = self._json(self._client.hooks_file)
        for route in self._our_hooks(hooks, self._client.start_event):
            with suppress(ValueError, IndexError):
                words = shlex.split(hooks.get((*route, "command")))
                return words[words.index("hook") + 1]
        own = (file for file in self._server_files if len(file.clients) == 1)
        return next((found[0] for file in own if (found := self._arguments_in(file))), None)

    def has_review(self) -> bool:
        return any("--review" in self._arguments_in(file) for file in self._server_files)

    def leftovers(self) -> Iterator[str]:
        """Warnings of other settings that start spacekit, as those written by hand do."""
        for file in self._server_files:
            for name, server in self._servers(file).items():
                if name != _SERVER and _mcp_arguments(server):
                    yield f"{file.path} also starts spacekit, as '{name}'. Remove that."
        for _, command in _hooks_in(self._json(self._client.hooks_file).get(("hooks",)), ()):
            if "spacekit prompt " in command:
                yield f"{self._client.hooks_file} also has the hook `{command}`. Remove it."

    def _require_same_options(self, file: _ServerFile, launch: Launch, others: list[str]) -> None:
        """A client that shares this server would else write to one scope, and read from another."""
        given = self._arguments_in(file)
        options = list(takewhile("--space".__ne__, given[1:]))
        if given and (options, "--review" in given) != (launch.options, launch.review):
            raise RefusedError(
                f"{listed(others)} has the server in {file.path} too, with another --context or "
                "--review. Nothing was written.",
                f"To change it, name both: spacekit install {' '.join(file.clients)} ...",
            )

    def _hook_command(self, launch: Launch, event: str) -> str:
        """It never fails, since some clients then block the prompt."""
        client = self._client
        words = [*launch.command, "hook", launch.agent, "--client", client.name, *launch.options]
        said = client.hook_reply(
            event, for_user=_NOT_STARTED if event == client.start_event else ""
        )
        command = shlex.join([*words, "--space", self._space(":")])
        return f"{command} || echo {shlex.quote(json.dumps(said))}"

    def _arguments_in(self, file: _ServerFile) -> list[str]:
        """Those after `mcp`, if `install` has added the server. The first is the agent."""
        arguments = _mcp_arguments(self._servers(file).get(_SERVER))
        return arguments if {"--installed", "--synced"} & set(arguments) else []

    def _servers(self, file: _ServerFile) -> dict[str, Any]:
        if file.path == CODEX_FILE:
            servers = settings_files.read_toml(self._project, file.path).get(file.key)
        else:
            servers = self._json(file.path).get((file.key,))
        return servers if isinstance(servers, dict) else {}

    def _add_server(self, file: _ServerFile, launch: Launch, clients: Collection[str]) -> None:
        """Keys that people have added to the server, such as `env`, stay."""
        earlier = self._servers(file).get(_SERVER)
        if earlier is not None and not self._arguments_in(file):
            raise RefusedError(
                f"{file.path} has a server '{_SERVER}' that `install` did not add.",
                "Remove or rename it. Nothing was written.",
            )
        space = self._space("${workspaceFolder}" if file.is_for_editor else ":")
        most = min(CLIENTS[name].reply_bytes for name in file.clients if name in clients)
        arguments = [*launch.command[1:], "mcp", launch.agent, *launch.options, "--space", space]
        arguments += ["--installed", "--max-bytes", str(most)]
        # In a subfolder, Claude Code runs no hook, and may have no file with the seeds.
        arguments += ["--synced"] if launch.synced and "claude" not in file.clients else []
        arguments += ["--review"] if launch.review else []
        server: dict[str, object] = {"command": launch.command[0], "args": arguments}
        server |= {key: value for key, value in file.settings.items() if key not in (earlier or {})}
        if file.path == CODEX_FILE:
            variables = [*_as_list((earlier or {}).get("env_vars"))]
            variables += [name for name in _CODEX_VARIABLES if name not in variables]
            self._set_codex(file, server | {"env_vars": variables, "required": None}, launch.synced)
            return
        settings = self._json(file.path)
        for key, value in server.items():
            settings.set((file.key, _SERVER, key), value)

    def _remove_server(self, file: _ServerFile) -> None:
        if file.path == CODEX_FILE:
            self._set_codex(file, None)
        else:
            self._json(file.path).remove((file.key, _SERVER))

    def _set_codex(
        self, file: _ServerFile, server: Mapping[str, object] | None, synced: bool = False
    ) -> None:
        project = self._project
        settings_files.set_top_keys(project, file.path, {})
        settings_files.set_table(project, self._record, file.path, (file.key, _SERVER), server)
        if server:
            wanted = dict([_CODEX_WAIT, _CODEX_MAX_BYTES] if synced else [_CODEX_WAIT])
            settings_files.set_top_keys(project, file.path, wanted)

    def _space(self, top: str) -> str:
        return f"{top}/" if self._project.space == "." else f"{top}/{self._project.space}"

    def _our_hooks(self, file: JsonSettings, event: str) -> list[JsonPath]:
        ours = re.compile(rf"spacekit.* hook .* --client {self._client.name}\b")
        found = _hooks_in(_as_list(file.get(("hooks", event))), ("hooks", event))
        return [route for route, command in found if ours.search(command)]


def _as_list(data: object) -> list[Any]:
    return data if isinstance(data, list) else []


def _mcp_arguments(server: object) -> list[str]:
    """What follows `mcp`, if the server's entry starts `spacekit mcp`."""
    if not isinstance(server, dict):
        return []
    words = [str(word) for word in (server.get("command"), *_as_list(server.get("args")))]
    at = words.index("mcp") if "mcp" in words else 0
    return words[at + 1 :] if any("spacekit" in word for word in words[:at]) else []


def _hooks_in(data: object, route: JsonPath) -> Iterator[tuple[JsonPath, str]]:
    """Each hook at any depth, with its command."""
    if isinstance(data, dict) and isinstance(command := data.get("command"), str):
        yield route, command
    elif isinstance(data, dict | list):
        for step, child in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _hooks_in(child, (*route, step))
