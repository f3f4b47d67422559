import pytest

from spacekit import Space
from spacekit.definitions.catalog import parse_memory
from tests.support import REPOSITORY, commit_all, notes_space, write_files


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("title: Tea, a guide", ["Tea, a guide"]),
        ("title: >\n  Tea\n  guide", ["Tea guide"]),
        ("Title: Tea\nTAGS: [Tea, green]", ["Tea", "green"]),
        ("aliases:\n  - Lee, Kim\n  - K", ["Lee, Kim", "K"]),
        ("aliases: chai, green tea,", ["chai", "green tea"]),
        ("alias: chai\ntag: drinks/hot", ["chai", "drinks/hot"]),
        ("tags: tea, green", ["tea", "green"]),
        ("tags: ['#tea', C#]", ["tea", "C#"]),
        ("tags: '#tea #green'", ["tea", "green"]),
        ("tags: #tea #green", ["tea", "green"]),
        ("tags:\n  - #tea\n  - green", ["tea", "green"]),
        ("title: 1984\ntags: [007, 1.10, no]", ["1984", "007", "1.10", "no"]),
        ("tags: # none yet", []),
        ("title:\naliases: []\ntags: null\ntag: ''", []),
        ("title: {en: Tea}\ntags: [[a], {b: c}, ~, tea]", ["tea"]),
        ('title: "\\0"', []),
        ("other: {title: Tea}", []),
    ],
)
def test_labels_as_people_write_them(header, labels):
    parsed = parse_memory("m", f"---\n{header}\n---\nSeed.\n".encode())
    assert parsed.findings == ()
    assert parsed.value().labels == tuple(labels)


def test_a_folder_a_ref_and_a_bundle_have_the_same_labels(root, tmp_path):
    commit_all(write_files(root, notes_space("title: Tea\ntags: [green]")))
    bundle = tmp_path / "space.zip"
    with Space.open(root, ":memory:") as space:
        space.pack(bundle)
    for path, options in (root, {}), (root, {"ref": "HEAD"}), (bundle, {}):
        with Space.open(path, ":memory:", **options) as space:
            assert space.memory("notes").labels == ("Tea", "green")


def test_a_released_bundle_without_labels_has_none():
    with Space.open(REPOSITORY / "tests/fixtures/bundle-v1.zip", ":memory:") as space:
        assert space.memory("notes").labels == ()
