"""`install` and `uninstall`: each client's own settings, with all else kept."""

import asyncio
import json
import os
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from spacekit import RefusedError, Space
from spacekit.authoring.edit.json_text import JsonText, NotJsonError
from spacekit.definitions.clients import CLIENTS
from tests.authoring.clients.conftest import FILES
from tests.authoring.clients.support import ALL, files_in, outcomes
from tests.support import (
    BIN,
    GITHUB_TOKEN,
    REPOSITORY,
    cli,
    cli_json,
    commit_all,
    git,
    remember,
    shown,
    write_files,
)

OWN_HOOK = '{"hooks": [{"type": "command", "command": "./greet"}]}'
SETTINGS = {
    "as a client writes them": {
        ".mcp.json": '{\n  "mcpServers": {}\n}',
        ".claude/settings.json": '{\n  "permissions": {\n    "allow": [],\n    "deny": []\n  }\n}',
        ".cursor/hooks.json": '{\n  "version": 1,\n  "hooks": {\n  }\n}\n',
        ".cursor/mcp.json": "",
        ".gemini/settings.json": "{}",
        ".codex/config.toml": "",
    },
    "as people do": {
        ".mcp.json": '\ufeff{\r\n\t"mcpServers": {\r\n\t\t"db": {"command": "db"}\r\n\t}\r\n}\r\n',
        ".claude/settings.json": f'{{"hooks":{{"SessionStart":[{OWN_HOOK}]}},"model":"ü//"}}',
        ".vscode/mcp.json": '// A\n{\n  "servers": {\n    "db": {}, // b\n    /* c */\n  },\n}',
        ".gemini/settings.json": '{\n    "theme": "dark" // mine\n}\n',
        ".cursor/mcp.json": "{ // none yet\n}\n",
        ".codex/config.toml": '# A\r\nmodel = "x"  # b\r\n\r\n[mcp_servers.db]\r\nurl = ""\r\n\r\n',
        ".codex/hooks.json": f'{{"hooks": {{"UserPromptSubmit": [\n  {OWN_HOOK}\n]}}}}',
        "spacekit.toml": '# Ours\nname = "shop"',
    },
    "none": {},
}


def read(path):
    return JsonText(path.read_text(encoding="utf-8")).root.data


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize("kind", SETTINGS)
def test_all_else_is_kept_and_uninstall_restores_the_bytes(top, space, kind, sync):
    before = files_in(write_files(top, SETTINGS[kind]))
    planned = space.clients.install(ALL, dry_run=True, sync=sync)
    assert files_in(top) == before
    assert space.clients.install(ALL, sync=sync) == planned
    for path, text in SETTINGS[kind].items():
        rest = iter((top / path).read_bytes())
        assert all(byte in rest for byte in text.encode()), path  # Only insertions.
    assert not any(str(top).encode() in (data or b"") for data in files_in(top).values())
    assert space.clients.install(ALL).files == ()
    for client in ALL:
        space.clients.uninstall(client)
    assert files_in(top) == before
    assert space.clients.uninstall(ALL).files == ()


def test_each_client_gets_the_settings_that_it_needs(top, space):
    done = space.clients.install(ALL)
    assert [step.partition(",")[0] for step in done.steps] == [
        f"In {title}" for title in ("Claude Code", "Codex", "Cursor", "Copilot", "Gemini CLI")
    ]
    claude = read(top / ".claude/settings.json")
    assert claude.keys() == {"hooks", "permissions"}
    assert claude["permissions"] == {"allow": ["mcp__spacekit"]}
    assert list(claude["hooks"]) == ["SessionStart", "UserPromptSubmit", "SubagentStart"]
    assert read(top / ".mcp.json")["mcpServers"]["spacekit"]["alwaysLoad"] is True
    codex = tomllib.loads((top / ".codex/config.toml").read_text())["mcp_servers"]["spacekit"]
    assert "required" not in codex and codex["default_tools_approval_mode"] == "approve"
    assert "SPACEKIT_STORE" in codex["env_vars"]
    [hook] = (cursor := read(top / ".cursor/hooks.json"))["hooks"]["sessionStart"]
    assert hook["command"].startswith("spacekit hook coder --client cursor --space :/ ")
    assert cursor["version"] == 1
    copilot = read(top / ".vscode/mcp.json")["servers"]["spacekit"]
    assert copilot["args"][-5:] == [
        "--space",
        "${workspaceFolder}/",
        "--installed",
        "--max-bytes",
        "8000",
    ]
    assert (
        read(top / ".github/hooks/spacekit.json")["hooks"]["SessionStart"][0]["type"] == "command"
    )
    assert list(read(top / ".gemini/settings.json")["hooks"]) == ["SessionStart", "BeforeAgent"]
    assert not {"AGENTS.md", "spacekit.toml"} & files_in(top).keys()
    space.clients.install(ALL, sync=True)
    table = tomllib.loads((top / "spacekit.toml").read_text())["clients"]
    assert table == {"agent": "coder", "use": list(ALL)}


def test_changes_since_the_install_survive_a_repeat_and_an_uninstall(top, space):
    space.clients.install("claude")
    servers, settings = read(top / ".mcp.json"), read(top / ".claude/settings.json")
    servers["mcpServers"]["spacekit"]["env"] = {"SPACEKIT_INSTANCE": "eu"}
    settings["permissions"]["allow"].append("Bash(ls)")
    settings["hooks"]["SessionStart"].append(json.loads(OWN_HOOK))
    write_files(
        top, {".mcp.json": json.dumps(servers), ".claude/settings.json": json.dumps(settings)}
    )
    space.clients.install("claude", review=True, command="uv run spacekit")
    server = read(top / ".mcp.json")["mcpServers"]["spacekit"]
    assert (server["command"], server["args"][:3]) == ("uv", ["run", "spacekit", "mcp"])
    assert server["env"] and "--review" in server["args"]
    assert len(read(top / ".claude/settings.json")["hooks"]["SessionStart"]) == 2
    space.clients.uninstall("claude")
    assert read(top / ".claude/settings.json") == {
        "hooks": {"SessionStart": [json.loads(OWN_HOOK)]},
        "permissions": {"allow": ["Bash(ls)"]},
    }


@pytest.mark.slow
@pytest.mark.parametrize("below", ["", "tools/my ai/"])
def test_the_hook_works_from_a_subfolder_a_worktree_and_a_clone(tmp_path, below):
    top = write_files(tmp_path / "shop", {below + path: text for path, text in FILES.items()})
    write_files(top, {"src/agents/planner.py": "", "src/demo/memory/x.memory.md": ""})
    write_files(top, {f"{below}memory/notes.memory.md": "---\nscope: team\n---\n"})
    commit_all(top)
    context = ("--context", "team=it's $HOME")
    assert "--context team=" in cli("install", "codex", cwd=top / below, code=1).stderr
    cli("install", "codex", *context, cwd=top / below)
    commit_all(top)
    cli("remember", "coder", "Staging is slow.", *context, cwd=top / below)
    git(top, "worktree", "add", "-q", tmp_path / "feature")
    git(tmp_path, "clone", "-q", top, "clone")
    [group] = read(top / ".codex/hooks.json")["hooks"]["SessionStart"]
    for folder in (top / "src", top / "src/demo", tmp_path / "feature/src", tmp_path / "clone/src"):
        said = subprocess.check_output(
            group["hooks"][0]["command"], shell=True, cwd=folder, input=b"{}"
        )
        assert b"# Memory" in said
        assert (b"Staging is slow." in said) == (folder.parent.name != "clone")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({".mcp.json": '{\n"a": 1\n"b": 2}'}, r"\.mcp\.json:3: The JSON is not valid"),
        ({".mcp.json": "[]"}, "the whole is not an object"),
        ({".gemini/settings.json": '{"hooks": {"BeforeAgent": {}}}'}, "BeforeAgent is not a list"),
        ({".mcp.json": '{"mcpServers": {"spacekit": {"command": "x"}}}'}, "did not add"),
        ({".codex/config.toml": "model = "}, "TOML is not valid"),
        ({".codex/config.toml": "mcp_servers = {db = {}}"}, "layout"),
        ({"spacekit.clients.json": "<<<<<<<"}, "damaged"),
        ({"spacekit.clients.json": '{"format": 2}'}, "newer spacekit"),
    ],
)
def test_a_file_that_cannot_be_changed_stops_it_all(top, space, files, said):
    before = files_in(write_files(top, files))
    with pytest.raises(RefusedError, match=said):
        space.clients.install(ALL)
    assert files_in(top) == before


@pytest.mark.parametrize("link", [".claude", "AGENTS.md"])
def test_nothing_is_written_outside_the_project(top, space, tmp_path, link):
    outside = write_files(tmp_path / "home", {".claude/x": "", "AGENTS.md": "Mine.\n"})
    (top / link).symlink_to(outside / link)
    before = files_in(outside)
    with pytest.raises(RefusedError, match="out of the project"):
        space.clients.install("claude", sync=True)
    assert files_in(outside) == before


def test_a_home_folder_under_git_is_not_the_project(tmp_path, monkeypatch):
    folder = write_files(tmp_path / "notes", FILES)
    git(tmp_path, "init", "-q")
    monkeypatch.setenv("HOME", str(tmp_path))
    cli("install", "claude", cwd=folder)
    assert (folder / ".claude").exists() and not (tmp_path / ".claude").exists()
    assert (
        "# Memory" in cli("hook", "coder", "--client", "claude", "--space", ":/", cwd=folder).stdout
    )


@pytest.mark.parametrize(
    "command", ["/opt/bin/spacekit", ".venv/bin/spacekit", "ls", "'", f"spacekit {GITHUB_TOKEN}"]
)
def test_a_command_that_could_not_be_committed_is_refused(space, command):
    with pytest.raises(RefusedError, match="The command"):
        space.clients.install("claude", command=command)


def test_the_agent_is_one_for_all_clients(top, space):
    space.clients.install(["Claude Code", "codex"], sync=True)
    space.edit.new_agent("other", instructions="Be other.")
    assert set(outcomes(space.clients.install("gemini"))) >= {"GEMINI.md"}
    with pytest.raises(RefusedError, match="claude, gemini would keep the agent 'coder'"):
        space.clients.install("codex", "other")
    space.clients.install(["claude", "codex", "gemini"], "other")
    assert "coder" not in (top / ".codex/hooks.json").read_text() + (top / "AGENTS.md").read_text()
    space.clients.uninstall(ALL)
    assert "--agent with one of: coder, other" in cli("install", "codex", cwd=top, code=1).stderr
    assert "Did you mean 'codex'" in cli("install", "codx", cwd=top, code=1).stderr


def test_uninstall_needs_no_working_agent_and_keeps_the_entries(top, space):
    space.clients.install(ALL)
    remember(space, "Stays.", agent="coder")
    (top / "agents/coder.agent.md").unlink()
    space.clients.uninstall(ALL)
    assert {path.name for path in top.iterdir()} == {".git", "agents", "memory"}
    assert [entry.text for entry in space.store.entries()] == ["Stays."]


def test_settings_written_by_hand_are_pointed_out(top, space):
    server = {"command": "python", "args": ["-m", "spacekit", "mcp", "coder"]}
    hooks = {"SessionStart": [{"hooks": [{"command": "spacekit prompt coder"}]}]}
    files = {
        ".mcp.json": {"mcpServers": {"old": server}},
        ".claude/settings.json": {"hooks": hooks},
    }
    write_files(top, {path: json.dumps(data) for path, data in files.items()})
    warnings = " ".join(space.clients.install("claude").warnings)
    assert "as 'old'" in warnings and "`spacekit prompt coder`" in warnings


def test_the_command_shows_its_changes_and_no_secret(top):
    write_files(top, {".mcp.json": json.dumps({"mcpServers": {"db": {"key": GITHUB_TOKEN}}})})
    done = cli("install", "claude", "--dry-run", cwd=top)
    assert "would change .mcp.json" in done.stdout and '"alwaysLoad": true' in done.stdout
    assert GITHUB_TOKEN not in done.stdout and "Commit" not in done.stdout
    assert cli_json("install", "claude", cwd=top)["steps"]
    assert (
        "would delete .claude/settings.json"
        in cli("uninstall", "claude", "--dry-run", cwd=top).stdout
    )


@pytest.mark.parametrize("version", [1, 2])
def test_a_project_in_each_format_is_still_understood(tmp_path, version):
    """Its marks, its record and its settings are committed in users' repositories."""
    project = json.loads((REPOSITORY / f"tests/fixtures/clients-v{version}.json").read_text())
    with Space.open(write_files(tmp_path, project["installed"])) as space:
        assert "edited" not in outcomes(space.clients.sync(check=True)).values()
        space.clients.uninstall(ALL)
    files = {path: data.decode() for path, data in files_in(tmp_path).items() if data}
    assert files == project["before"]


def test_a_bundle_has_no_project(space, tmp_path):
    space.pack(tmp_path / "space.zip")
    with Space.open(tmp_path / "space.zip") as bundle, pytest.raises(RefusedError, match="bundle"):
        bundle.clients.sync()


def test_a_project_in_the_first_format_goes_on_syncing(tmp_path):
    project = json.loads((REPOSITORY / "tests/fixtures/clients-v1.json").read_text())
    with Space.open(write_files(tmp_path, project["installed"])) as space:
        space.clients.install(ALL)
        assert "digest=" not in (tmp_path / "AGENTS.md").read_text()
        codex = (tmp_path / ".codex/config.toml").read_text()
        assert "required" not in codex and "GIT_CONFIG_GLOBAL" in codex
        assert space.clients.sync(check=True).files == ()
        space.clients.uninstall(ALL)
    files = {path: data.decode() for path, data in files_in(tmp_path).items() if data}
    assert files == project["before"]


@pytest.mark.parametrize("client", ALL)
def test_without_spacekit_a_hook_succeeds_and_says_so_once(top, space, client):
    space.clients.install(client)
    hooks = read(top / CLIENTS[client].hooks_file)["hooks"]
    commands = [item.get("hooks", [item])[0]["command"] for [item] in hooks.values()]
    bare = {"PATH": os.defpath}
    start, *others = (subprocess.check_output(one, shell=True, env=bare) for one in commands)
    assert "spacekit is not installed" in str(json.loads(start)) and set(others) <= {b"{}\n"}


def test_claude_and_copilots_cli_share_one_server(top, space):
    def arguments():
        return " ".join(read(top / ".mcp.json")["mcpServers"]["spacekit"]["args"])

    space.clients.install("claude", review=True)
    for other in ({}, {"review": True, "context": {"team": "a"}}):
        with pytest.raises(RefusedError, match="claude has the server"):
            space.clients.install("copilot", **other)
    space.clients.install("copilot", review=True)
    assert "--max-bytes 8000 --review" in arguments()
    space.clients.uninstall("claude")
    assert arguments()
    space.clients.uninstall("copilot")
    assert not (top / ".mcp.json").exists()


@pytest.mark.slow
def test_a_memory_for_each_user_goes_by_gits_email(top, space):
    def hook():
        return cli("hook", "coder", "--client", "codex", cwd=top).stdout

    write_files(top, {"memory/notes.memory.md": "---\nscope: user\n---\n"})
    space.clients.install("codex")
    assert "user=" not in (top / ".codex/hooks.json").read_text()
    for name in ("ann", "bob"):
        remember(space, f"Of {name}.", agent="coder", context={"user": f"{name}@example.com"})
    assert "no user.email" in hook()
    git(top, "config", "user.email", "ann@example.com")
    assert "Of ann." in hook() and "Of bob." not in hook()
    assert "no value was given" in cli("prompt", "coder", cwd=top, code=1).stderr
    assert "no value was given" in cli("mcp", "coder", cwd=top, code=1).stderr
    server = tomllib.loads((top / ".codex/config.toml").read_text())["mcp_servers"]["spacekit"]

    async def read_memory():
        command = StdioServerParameters(command=str(BIN / "spacekit"), args=server["args"], cwd=top)
        async with Client(command) as client:
            return (await client.call_tool("read_memory", {})).content[0].text

    assert shown(text := asyncio.run(read_memory())) == ["Of ann."] and "Name things" in text


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(
    st.dictionaries(st.text(max_size=3), VALUES, min_size=1, max_size=3),
    st.sampled_from([None, 0, 2, "\t"]),
    st.sampled_from(["\n", "\r\n", " // a, }\n", ' /* " */\n']),
    VALUES,
)
def test_adding_and_removing_in_json_are_exact(data, indent, line_end, new):
    text = json.dumps(data, indent=indent).replace("\n", line_end)
    file = JsonText(text)
    assert file.root.data == data
    file.add(file.root, new, "spacekit")
    assert file.root.data == data | {"spacekit": new}
    file.remove(file.root, file.find(("spacekit",)))
    assert file.text == text


@given(st.text('{}[]:,"\\/* \n1atrue', max_size=30))
def test_what_json_reads_is_read_alike(text):
    try:
        expected = json.loads(text)
    except ValueError:
        with pytest.raises(NotJsonError):
            JsonText(text + "\n}{")
    else:
        assert JsonText(text).root.data == expected


def test_a_hook_keeps_the_keys_and_the_neighbours_that_it_was_given(top, space):
    space.clients.install("codex", review=True)
    settings = read(top / ".codex/hooks.json")
    [group] = settings["hooks"]["SessionStart"]
    group["hooks"][0]["timeout"] = 30
    group["hooks"] += json.loads(OWN_HOOK)["hooks"]
    write_files(top, {".codex/hooks.json": json.dumps(settings)})
    done = space.clients.install("codex")
    assert ".codex/hooks.json" not in outcomes(done) and "had --review" in str(done.warnings)
    space.clients.uninstall("codex")
    assert read(top / ".codex/hooks.json") == {"hooks": {"SessionStart": [json.loads(OWN_HOOK)]}}


def test_files_that_git_ignores_are_named(top, space):
    assert "git ignores" not in str(space.clients.install("copilot", dry_run=True).warnings)
    write_files(top, {".gitignore": ".vscode/\n"})
    assert "git ignores .vscode/mcp.json," in str(space.clients.install("copilot").warnings)


def test_a_project_begins_to_sync_for_all_its_clients(top, space):
    space.clients.install("gemini")
    with pytest.raises(RefusedError, match="gemini would get the seeds"):
        space.clients.install("codex", sync=True)
    assert not (top / "AGENTS.md").exists()
