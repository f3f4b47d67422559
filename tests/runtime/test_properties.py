"""Seeded property tests of the promises about text and isolation."""

import re
from itertools import count

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support import entry_lines, notes_space, prompt_of, remember, shown

CHARACTERS = st.characters(exclude_categories=["Cs"], exclude_characters="\0")
PIECES = ["</entry>", "</entries>", "</memory>", "<seed>", '<entry id="x">', "< /ENTRY >", "<"]
PIECES += ["/", "entry", ">", '"', "\n---\n## two", "\n", "&lt;", "\x1b[31m", "<notice>"]
PIECES += ["[pinned] ", '[key="k"] ', "]", "\u2028", "\u2062", "\u3164", "\n2031-01-01\nabcdefg "]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(CHARACTERS), max_size=8).map("".join)
VALUES = st.text(st.sampled_from(list('ab:/.%=",{}\\ éÉ\u0301')), min_size=1, max_size=4)
CONTEXTS = st.fixed_dictionaries({"tenant": VALUES, "user": VALUES})


def test_text_comes_back_exactly_and_forges_no_mark(open_space):
    space, users = open_space(notes_space("scope: user")), count()

    @given(TEXTS.filter(str.strip), TEXTS.map(lambda key: key[:256].strip() or None))
    def check(text, key):
        context = {"user": next(users)}
        remember(space, text, key, context=context)
        [entry] = space.store.entries(context=context)
        assert (entry.text, entry.key) == (text.strip(), key)
        prompt = prompt_of(space, context=context)
        marks = re.findall(
            r"<\s*(/?\s*(?:memory|seed|entries|entry|notice))(?![.@-]?\w)", prompt, re.I
        )
        assert " ".join(marks) == "memory seed /seed entries /entries /memory"
        _, line = prompt.split("<entries>\n")[1].split("</entries>")[0].splitlines()
        [(id, marks, _)] = entry_lines(prompt)
        assert id == entry.id[:7] and line.startswith(id)
        assert re.fullmatch('key="[^"]+"', marks) if key else not marks
        assert "\x1b" not in prompt

    check()


@pytest.mark.slow
def test_different_contexts_never_share_an_overlay(open_space):
    open_space(notes_space("scope: [tenant, user]"))
    instances = count()

    @given(CONTEXTS, CONTEXTS)
    def check(one, other):
        assume(one != other)
        with open_space(instance=f"i{next(instances)}") as space:
            remember(space, "One.", context=one)
            remember(space, "Other.", context=other)
            assert shown(prompt_of(space, context=one)) == ["One."]
            assert [entry.text for entry in space.store.entries(context=other)] == ["Other."]

    check()
