"""Cutting a seed into passages."""

from spacekit.definitions.catalog import parse_memory
from spacekit.search.passages import LONGEST_PASSAGE, passages


def test_passages_keep_their_headings_lines_and_all_text():
    body = "Intro.\n\n# A\n\n## B\n\nOne.\n\n```\n# no heading\n```\n\n## Bare\n\n## C\n"
    body += "".join(f"- item {n}\n" for n in range(200)) + "\n" + "long " * 2000 + "\n"
    text = "---\ndescription: x\n---\n" + body
    found, lines = passages(parse_memory("m", text.encode()).value()), text.split("\n")
    assert [passage[:4] for passage in found[:3]] == [
        ("Intro.", (), 4, 4),
        ("One.\n\n```\n# no heading\n```", ("A", "B"), 10, 14),
        ("## Bare", ("A",), 16, 16),
    ]
    for passage in found:
        assert len(passage.text) <= LONGEST_PASSAGE
        assert passage.text in "\n".join(lines[passage.line - 1 : passage.end_line])
    words = " ".join(passage.text for passage in found[3:]).split()
    assert words == body.partition("## C\n")[2].split()
