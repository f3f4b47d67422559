"""Run the manual. Each page starts in a folder of its own that holds `sample_space/`.

A `python` block is run. In a `console` block each `$` line is run, and the lines below it must
appear in its output in that order, with `…` standing for anything. An id that a page shows stands
for the real one from then on. A block with `title="PATH"` is written to that file. Other blocks,
such as `sh`, are only read. The language model is a stand-in.
"""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from scripts import reference
from scripts.command_reference import commands
from spacekit import Space
from tests.mock_openai import Call, MockOpenAI
from tests.support import BIN, REPOSITORY, SAMPLE, shown, snapshot, write_files

PAGES = [*sorted(REPOSITORY.glob("*.md")), *sorted((REPOSITORY / "docs").rglob("*.md"))]
AN_ID = r"\b(?=[a-z]*[0-9])(?:[0-9a-z]{16}|[0-9a-z]{12})\b"


def page_id(page):
    return str(page.relative_to(REPOSITORY))


def marked(page):
    """The page as a parameter. One that is only read is quick."""
    text, marks = page.read_text(encoding="utf-8"), []
    if re.search(r"```(console|python)$", text, re.MULTILINE):
        marks.append(pytest.mark.slow)
    return pytest.param(page, marks=marks)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def with_real_ids(text, ids):
    return re.sub(AN_ID, lambda found: ids.get(found[0], found[0]), text)


def after(part, output, ids):
    """The rest of `output` after `part`, or None. An id that is new is added to `ids`."""
    pieces, new = re.split(f"({AN_ID})", with_real_ids(part, ids)), []
    pattern = re.escape(pieces[0])
    for id, text in zip(pieces[1::2], pieces[2::2], strict=True):
        new += [] if id in ids.values() else [id]
        pattern += (id if id in ids.values() else f"([0-9a-z]{{{len(id)}}})") + re.escape(text)
    if found := re.search(pattern, output):
        ids.update(zip(new, found.groups(), strict=True))
    return found and output[found.end() :]


def run_console(block, folder, ids):
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, *expected = step.replace("\\\n", "").splitlines()
        command = with_real_ids(command, ids)
        if command.startswith("cd "):
            folder = folder / shlex.split(command)[1]
            continue
        done = subprocess.run(
            command,
            shell=True,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert done.returncode == ("# fails" in command), f"{command}\n{done.stdout}"
        rest = done.stdout
        for part in (part.strip() for line in expected for part in line.split("…")):
            rest = after(part, rest, ids)
            assert rest is not None, f"{command}\nlacks {part!r} in\n{done.stdout}"
    return folder


def as_a_model_would(request):
    """Remember a statement, and answer a question with the entries in the prompt."""
    messages = request["messages"]
    if messages[-1]["role"] == "user" and not messages[-1]["content"].endswith("?"):
        return Call("remember", {"text": messages[-1]["content"]})
    return " ".join(["I know:", *shown(messages[0]["content"])])


@pytest.fixture
def language_model(monkeypatch):
    with MockOpenAI() as model:
        model.replies += [as_a_model_would] * 20
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.mark.parametrize("page", [marked(page) for page in PAGES], ids=page_id)
@pytest.mark.usefixtures("language_model")
def test_examples_run_and_links_hold(page, sample):
    text, folder, ids = page.read_text(encoding="utf-8"), sample.parent, {}
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for block in MarkdownIt().parse(text):
        if title := re.search(r'title="(.+?)"', block.info):
            write_files(folder, {title[1]: block.content})
        elif block.info == "console":
            folder = run_console(block.content, folder, ids)
        elif block.info == "python":
            subprocess.run([sys.executable, "-c", block.content], cwd=folder, check=True)


@pytest.mark.parametrize("name", reference.PAGES)
def test_a_generated_page_is_current(name):
    text = (reference.FOLDER / name).read_text(encoding="utf-8")
    assert text == reference.PAGES[name](), "Run `python -m scripts.reference`."


def test_the_command_reference_is_whole():
    text = (reference.FOLDER / "commands.md").read_text(encoding="utf-8")
    for name, _ in commands():
        assert re.search(f"^### `{name}[ `]", text, re.MULTILINE), name


def test_the_python_reference_names_all_of_a_space():
    text = (REPOSITORY / "docs/reference/python.md").read_text(encoding="utf-8")
    public = [name for name in dir(Space) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"`(Space\.)?{name}[(`]", text)] == []


def test_every_command_has_an_example_in_its_help():
    for name, command in commands():
        assert f"Example: spacekit {name}" in command.help


@pytest.mark.slow
def test_the_demo_tells_its_story_and_leaves_the_sample_alone():
    before = snapshot(SAMPLE)
    output = subprocess.check_output(["bash", REPOSITORY / "scripts/demo.sh"], text=True)
    assert shown(output) == [
        "Prefers email.",
        "Is blind; never send screenshots.",
        "Got a new invoice.",
        "Speaks Dutch.",
    ]
    assert "2 entries left out" in output and "rejected" in output
    assert "byte for byte" in output and "1 of 3 cases failed" in output
    assert snapshot(SAMPLE) == before


def test_the_workflow_passes_actionlint(tmp_path):
    program = shutil.which("actionlint") or shutil.which(BIN.parent / "actionlint/bin/actionlint")
    if not program:
        pytest.skip("actionlint is not installed, and there is no micromamba to install it")
    page = (REPOSITORY / "docs/seeds.md").read_text(encoding="utf-8")
    [workflow] = (one for one in MarkdownIt().parse(page) if ".github/workflows" in one.info)
    done = subprocess.run(
        [program, "-"], input=workflow.content, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
