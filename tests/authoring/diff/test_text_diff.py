"""The changed lines that `diff` and `vendor update` show."""

from spacekit.authoring.diff.lines import changed_lines
from tests.support import GITHUB_TOKEN


def numbered(count, **changed):
    return "".join(changed.get(f"n{number}", str(number)) + "\n" for number in range(count))


def test_each_change_has_a_line_around_it():
    found = changed_lines(numbered(20), numbered(20, n3="x", n15="@@ y"))
    assert found == [" 2", "-3", "+x", " 4", "…", " 14", "-15", "+@@ y", " 16"]
    assert changed_lines("", "a\n") == ["+a"] and changed_lines("a\n", "a\n") == []
    assert changed_lines("a\na\n", "a\n") == [" a", "-a"]


def test_changes_far_apart_in_a_long_text_are_listed():
    found = changed_lines(numbered(50_000), numbered(50_000, n3="x", n40000="y"))
    assert found == ["-3", "-40000", "+x", "+y"]


def test_a_credential_is_not_shown():
    assert changed_lines(f"Use {GITHUB_TOKEN}\n", "Ask.\n") == ["-Use [redacted]", "+Ask."]
