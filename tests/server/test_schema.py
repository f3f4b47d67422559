"""The OpenAPI document is true, and a client can be made from it."""

import os
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from spacekit import Space
from tests.mock_openai import Call, answer
from tests.server.support import serving
from tests.server.test_access import things
from tests.support import BIN, REPOSITORY, write_files
from tests.test_docs import run_console

pytestmark = [pytest.mark.server, pytest.mark.slow]

TIMES = int(os.environ.get("FUZZ_TIMES", "1"))
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
BLOCKS = MarkdownIt().parse((REPOSITORY / "docs/http.md").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        (["agent", "anyone"], "agent"),
        (["entries"], "own"),
        (["entries", "view", "manage"], "manage"),
    ],
)
def test_schemathesis_finds_no_failure_and_no_reply_off_its_schema(
    served, tokens, space, tmp_path, tags, kind
):
    for number in range(3):
        things(space, "t1", "ann", "Own", f"s{number}")
    command = [BIN / "schemathesis", "run", f"{served.url}/openapi.json", "--checks", CHECKS]
    command += ["--header", f"Authorization: Bearer {vars(tokens)[kind].token}"]
    command += ["--max-examples", str(15 * TIMES), "--phases", "coverage,fuzzing"]
    command += ["--seed", "1"] if TIMES == 1 else []
    command += [word for tag in tags for word in ("--include-tag", tag)]
    # Erasing everything would revoke the token, and leave the rest untried.
    for selection in (["--exclude-path", "/v1/erase"], ["--exclude-path-regex", "^(?!/v1/erase)"]):
        done = subprocess.run([*command, *selection], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr + served.log()
        if kind == "agent":
            break
    assert "Traceback" not in served.log()


@pytest.fixture
def as_in_the_manual(sample, tmp_path, monkeypatch, server):
    with Space.open(sample, store := tmp_path / "store.db") as space:
        token = space.tokens.create("support", any_keys=["contract_id"], own_entries=True)
        monkeypatch.setenv("TOKEN", token.token)
        monkeypatch.setenv("ADMIN", space.tokens.create_for_operator("manage", label="olga").token)
    with serving(sample, store, "--model", "mock", "--base-url", server.url) as served:
        monkeypatch.setenv("URL", served.url)
        monkeypatch.setenv("MODEL_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served


def test_the_manuals_curl_commands(as_in_the_manual, tmp_path):
    blocks = [block.content for block in BLOCKS if block.info == "console served"]
    assert blocks
    run_console("".join(blocks), tmp_path, {})


def test_the_manuals_typescript_compiles_and_runs(as_in_the_manual, tmp_path, server):
    packages = BIN.parent / "typescript/node_modules"
    if not (shutil.which("node") and packages.exists()):
        pytest.skip("npm was not there to install TypeScript")
    [block] = (block for block in BLOCKS if block.info == "typescript")
    wrong = block.content.replace("{ context, messages }", "{ context }")
    files = {"main.ts": block.content, "wrong.ts": wrong, "package.json": '{"type": "module"}'}
    folder = write_files(tmp_path / "client", files)
    (folder / "node_modules").symlink_to(packages)

    def run(*command):
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    run(
        packages / ".bin/openapi-typescript",
        f"{as_in_the_manual.url}/openapi.json",
        "-o",
        "spacekit.d.ts",
    )
    options = "--strict", "--target", "es2022", "--module", "nodenext"
    errors = run(packages / ".bin/tsc", *options, "main.ts", "wrong.ts").stdout
    assert errors.startswith("wrong.ts") and "'messages' is missing" in errors
    assert "main.ts" not in errors and "spacekit.d.ts" not in errors
    server.replies += [Call("remember", {"text": "Prefers mail."}), "Noted."]
    server.replies.append(answer(remember=[{"text": "Lives in Lisbon."}]))
    done = run("node", "main.js")
    assert (done.stdout, done.stderr) == ("Noted.\n[ 'Lives in Porto.' ]\n", "")
    assert "<memory" in server.said("system", 0)[0] and "Remembered" in server.said("tool", 1)[0]
    assert [entry["text"] for entry in server.data()["entries"]] == ["Prefers mail."]
