"""`text` and `words` find what a person means, in both stores."""

import unicodedata

import pytest

from spacekit import RefusedError
from tests.support import notes_space, remember, texts

FOUND_BY = {
    "Über die Straße": ["über", "UBER", "STRAßE", "strasse"],
    "живёт в Москве": ["москве", "ЖИВЕТ"],
    "Doesn’t say “no” – ever": ["doesn't", 'say "no" - ever'],
    "Ozdemir can't": ["Özdemir can’t"],
    unicodedata.normalize("NFD", "Chloé in Łódź"): ["chloe in lodz", "Chloé"],
    "é [a-z]^\\ 100% (x|y) & ~.*": ["[a-z]^\\ 100% (x|y) & ~.*"],
    "東京に住む 한국어 Søren Æsir": ["東京", "한국", "soren aesir"],
}


@pytest.mark.slow
def test_case_accents_and_quotes_do_not_count(open_space):
    space = open_space(notes_space())
    for text in FOUND_BY:
        remember(space, text)
    for text, typed in FOUND_BY.items():
        assert [texts(space.store.entries(text=one)) for one in typed] == [[text]] * len(typed)
    for start in (0xC0, 0x1E00, 0x1F00, 0x10400):
        assert space.store.entries(text="".join(map(chr, range(start, start + 1000)))) == []
    assert (
        space.store.entries(text="ss" * 500) == space.store.entries(text="\u0301" + "q" * 9) == []
    )
    with pytest.raises(RefusedError, match="1,000 characters"):
        space.store.entries(words="x" * 1001)


def test_words_stand_in_any_order_unless_they_are_in_quotes(open_space):
    space = open_space(notes_space())
    first, second = (remember(space, text).entry for text in ("Red wine.", "Wine, red."))
    assert space.store.entries(words="red wine") == [second, first]
    assert space.store.entries(words="“red wine”") == [first]
    assert (
        space.store.entries(words=second.id) == space.store.entries(text=second.id[:7]) == [second]
    )
