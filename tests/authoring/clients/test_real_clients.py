"""The real Claude Code, Codex, Copilot CLI and Gemini CLI. `make test-clients` runs these."""

import json

import pytest

from spacekit import Space
from tests.authoring.clients.mock_model import MockModel, spacekit_tools, texts_in
from tests.authoring.clients.monorepo import TO_ADD, monorepo
from tests.authoring.clients.real_client import PROGRAMS, RealClient
from tests.authoring.clients.support import ALL
from tests.mock_openai import Call
from tests.support import cli, commit_all, git, shown, write_files

pytestmark = pytest.mark.skipif(not PROGRAMS, reason="`make test-clients` runs the real clients")

FACT, SEED = "Staging is rebuilt on Fridays.", "The queue is called Larry."
RULES = (
    *("Run the linter", "Prices are whole cents.", "Never drop a table."),
    *("Ask before deleting", "Use CSS modules."),
)


@pytest.fixture
def client(request, tmp_path):
    (tmp_path / "home").mkdir()
    with MockModel() as model:
        yield RealClient(request.param, tmp_path / "home", model)


def with_clients(*names):
    return pytest.mark.parametrize("client", names, indirect=True)


each_client = with_clients("claude", "codex", "copilot", "gemini")


def with_space(top):
    cli("init", "space", cwd=top)
    write_files(top, {"space/memory/notes.memory.md": f"{SEED}\n"})
    return top


@pytest.fixture
def project(tmp_path):
    top = with_space(monorepo(tmp_path / "shop"))
    cli("install", *ALL, cwd=top)
    commit_all(top)
    return top


def remember(project, items):
    with Space.open(project / "space") as space, space.run("assistant", prompt=False) as run:
        run.remember_many(items)


@each_client
def test_a_fact_of_one_session_is_in_the_next(client, project, tmp_path):
    first, second = client.session(project, calls=[Call("remember", {"text": FACT})])
    assert texts_in(first).count(SEED) == 1 and "Remembered as" in texts_in(second)
    assert set(spacekit_tools(first)) == {"read_memory", "remember", "recall", "forget"}
    [later] = client.session(project)
    assert texts_in(later).count(FACT) == 1

    git(project, "worktree", "add", "-q", tmp_path / "feature")
    [elsewhere] = client.session(tmp_path / "feature")
    assert texts_in(elsewhere).count(FACT) == 1


@with_clients("codex", "copilot")
def test_a_subfolder_is_like_the_top(client, project):
    client.session(project / "web", calls=[Call("remember", {"text": FACT})])
    [later] = client.session(project / "web")
    assert [texts_in(later).count(text) for text in (FACT, SEED)] == [1, 1]


@with_clients("claude")
def test_in_a_subfolder_claude_is_told_to_read_its_memory(client, project):
    approval = "--allowedTools", "mcp__spacekit"  # There it asks, and the user says yes.
    client.session(project / "web", calls=[Call("remember", {"text": FACT})], options=approval)
    first, second = client.session(
        project / "web", calls=[Call("read_memory", {})], options=approval
    )
    assert "If you were not, call read_memory" in texts_in(first) and FACT not in texts_in(first)
    assert [texts_in(second).count(text) for text in (FACT, SEED)] == [1, 1]


@with_clients("gemini")
def test_in_a_subfolder_gemini_loads_no_settings_and_has_its_rules(client, project):
    [request] = client.session(project / "web")
    assert not spacekit_tools(request) and "Prices are whole cents." in texts_in(request)


@each_client
@pytest.mark.parametrize("trouble", ["not installed", "assistant.agent.md"])
def test_a_session_starts_without_spacekit_or_with_a_broken_space(client, project, trouble):
    client.has_spacekit = trouble != "not installed"
    write_files(project, {"space/agents/assistant.agent.md": "---\nmemory: [\n---\n"})
    [request] = client.session(project)
    assert "Hello" in texts_in(request) and not spacekit_tools(request)
    assert trouble in texts_in(request) + client.output


@each_client
@pytest.mark.parametrize("link", [True, False])
def test_sync_leaves_no_client_with_fewer_rules(client, tmp_path, link):
    def counts():
        sessions = (texts_in(client.session(top / folder)[0]) for folder in ("", "web"))
        return [text.count(rule) for text in sessions for rule in RULES]

    top = with_space(monorepo(tmp_path / "shop", link))
    before = counts()
    cli("add", *TO_ADD.split(), "CLAUDE.md", "--attach", "assistant", "--space", "space", cwd=top)
    cli("install", "--sync", *ALL, cwd=top)
    assert all(had <= has <= max(had, 1) for had, has in zip(before, counts(), strict=True))
    assert texts_in(client.session(top)[0]).count(SEED) == 1


@with_clients("claude")
def test_a_subagent_has_the_entries(client, project):
    remember(project, [FACT])
    task = {"description": "Look", "prompt": "Look around.", "run_in_background": False}
    requests = client.session(project, calls=[Call("Agent", task)])
    [of_subagent] = (one for one in requests if "Hello" not in texts_in(one["messages"]))
    assert texts_in(of_subagent).count(FACT) == 1


@with_clients("gemini")
def test_geminis_own_transcript_tells_a_compression(client, project):
    def next_prompt():
        event = {"session_id": session, "transcript_path": str(transcript), "prompt": "Go on."}
        return cli(
            "hook",
            "assistant",
            "--client",
            "gemini",
            cwd=project / "space",
            stdin=json.dumps(event),
        ).stdout

    remember(project, [FACT])
    client.more_settings = {"model": {"compressionThreshold": 0.0001}}
    cli("uninstall", "gemini", cwd=project)  # It would not resume a prompt that has a hook's text.
    client.session(project, "Some words. " * 1500)
    cli("install", "gemini", cwd=project)
    [last] = client.session(project, options=["--resume", "latest"])
    assert "Some words." not in texts_in(last)
    [transcript] = client.home.glob(".gemini/tmp/*/chats/*.jsonl")
    session = json.loads(transcript.read_text().partition("\n")[0])["sessionId"]
    assert FACT in next_prompt() and FACT not in next_prompt()


@with_clients("codex", "gemini")
@pytest.mark.parametrize(
    "sentence",
    ['Service {} "logs" to its own queue.', "サービス{}のログは専用のキューに保存されています。"],
    ids=["English", "Japanese"],
)
def test_a_large_memory_arrives_uncut(client, project, sentence):
    remember(project, ["The zebra printer is upstairs.", *map(sentence.format, range(1000))])
    calls = [Call("read_memory", {}), Call("recall", {"limit": 50, "offset": 900})]
    *_, last = client.session(project, "Where is the zebra printer?", calls)
    text = texts_in(last)
    assert "Left out for length" in text
    assert sentence.format(999) in text
    assert "The zebra printer is upstairs." in text
    with Space.open(project / "space") as space:
        _, read, prompt, start = (space.traces.replay(run.id) for run in space.traces.runs(limit=4))
    for hook in (prompt, start):
        assert hook.prompt.strip() in text.replace("&lt;", "<").replace("&gt;", ">")
    assert shown(prompt.prompt) == ["The zebra printer is upstairs."]
    page, hits = _results(client, last)
    lines = [line for line in page.split("\n") if sentence[-12:] in line]
    assert lines and "\n".join(lines) in read.prompt
    assert "This is page 1 of" in page or "</entries>" in page
    assert shown(hits) == [sentence.format(898 + n) for n in range(len(shown(hits)))] != []
    assert "offset=950" in hits or "This is page 1 of" in hits


def _results(client, request):
    """The text of each tool result in a request. Codex gives JSON, which would not parse if cut."""
    if client.name == "codex":
        outputs = [one["output"] for one in request["input"] if "output" in one]
        return [texts_in(json.loads(output.partition("Output:")[2])) for output in outputs]
    parts = [part for one in request["contents"] for part in one["parts"]]
    return [texts_in(part["functionResponse"]) for part in parts if "functionResponse" in part]


@with_clients("codex", "gemini")
def test_a_broken_store_is_told_and_blocks_nothing(client, project):
    settings = project / (
        ".codex/hooks.json" if client.name == "codex" else ".gemini/settings.json"
    )
    settings.write_text(settings.read_text().replace("--client", "--store /no/such/x.db --client"))
    [request] = client.session(project)
    assert "Your memory (spacekit) could not be read" in texts_in(request)
