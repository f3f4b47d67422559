import pytest

from spacekit import SpacekitError
from spacekit.authoring.edit.editor import Editor
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.sources.folder import FolderSource
from tests.support import write_files

PATH = "memory/m.memory.md"
FILE = (
    "---\nkind: examples\n---\nIntro.\n\n## one\n```yaml\ntype: escalation # c\n```\nFirst.\n\n"
    "## two\n\nSecond.\n"
).replace("\n", "\r\n")


@pytest.fixture
def edit(root):
    return Editor(Catalog(FolderSource(write_files(root, {PATH: FILE}))))


def test_an_example_reads_back_and_removing_it_restores_the_file(edit, root):
    metadata = {"n": 1.5, "s": "007", "deep": [None, True, {"a: b": "😀\n```"}]}
    edit.add_example("m", "new", "Text.", type="episodic", feedback_id="007", metadata=metadata)
    item = edit.examples("m")[-1]
    assert (item.key, item.text, item.feedback_id) == ("new", "Text.", "007")
    assert item.metadata == metadata
    edit.remove_example("m", "new")
    assert (root / PATH).read_bytes() == FILE.encode()


def test_an_existing_key_is_updated_in_place(edit, root):
    edit.add_example("m", "one", "Better.", description="Why")
    expected = FILE.replace("First.", "Better.").replace("# c\r\n", "# c\r\ndescription: Why\r\n")
    assert (root / PATH).read_bytes() == expected.encode()


def test_text_that_opens_with_yaml_stays_text(edit):
    edit.add_example("m", "two", "```yaml\nport: 1\n```")
    assert edit.examples("m")[1].text == "```yaml\nport: 1\n```"


@pytest.mark.parametrize(
    ("key", "text", "settings", "message"),
    [
        ("k", "T", {"type": "episodic"}, "no feedback_id"),
        ("k", "T", {"metadata": "[1]"}, "JSON object"),
        ("k", "T", {"metadata": '{"a": NaN}'}, "JSON object"),
        ("k", "T\n## other\nU", {}, "one item"),
        ("one", "```\nopen", {}, "one item"),
        ("a\nb", "T", {}, "one item"),
        ("k", " ", {}, "no text"),
        ("k", "\ud800", {}, "UTF-8"),
    ],
)
def test_a_bad_example_is_refused(edit, root, key, text, settings, message):
    with pytest.raises(SpacekitError, match=message):
        edit.add_example("m", key, text, **settings)
    assert (root / PATH).read_bytes() == FILE.encode()
