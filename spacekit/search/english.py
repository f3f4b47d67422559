"""What keyword search knows of English: the words that say little, and the forms of one word."""

import threading
from functools import cache, lru_cache
from typing import Any

import apsw

STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing during each for from had has have having he her here hers herself
    him himself his how i if in into is it its itself just ll m me might more most must my myself no
    nor not of on once only or other our ours re s shall she should so some such t than that the
    their theirs them themselves then there these they this those through to too until ve very was
    we were what when where which while who whom whose why will with would you your yours""".split()  # noqa: SIM905
)

# Each word with the forms that no suffix rule leads back to it. A form that is as often another
# word is left out: bit, bore, bound, ground, lay, left, rose, wound, lives, leaves.
_IRREGULAR = """
    arise arose arisen, awake awoke awoken, beat beaten, become became, begin began begun,
    bend bent, bite bitten, bleed bled, blow blew blown, break broke broken, breed bred,
    bring brought, build built, burn burnt, buy bought, catch caught, choose chose chosen,
    cling clung, come came, creep crept, deal dealt, die died dies dying, dig dug, draw drew drawn,
    dream dreamt, drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed,
    feel felt, fight fought, find found, flee fled, fly flew flown flies, forbid forbade forbidden,
    forget forgot forgotten, forgive forgave forgiven, freeze froze frozen, get got gotten,
    give gave given, go goes went gone, grow grew grown, hang hung, hear heard, hide hid hidden,
    hold held, keep kept, kneel knelt, know knew known, lay laid, lead led, leap leapt,
    learn learnt, lend lent, light lit, lose lost, make made, mean meant, meet met,
    mistake mistook mistaken, overcome overcame, overpay overpaid, override overrode overridden,
    overwrite overwrote overwritten, pay paid, prove proven, rebuild rebuilt, repay repaid,
    resend resent, rewrite rewrote rewritten, ride rode ridden, ring rang rung, rise risen, run ran,
    say said, see saw seen, seek sought, sell sold, send sent, sew sewn, shake shook shaken,
    shine shone, shoot shot, show shown, shrink shrank shrunk, sing sang sung, sink sank sunk,
    sit sat, sleep slept, slide slid, speak spoke spoken, speed sped, spell spelt, spend spent,
    spill spilt, spin spun, spring sprang sprung, stand stood, steal stole stolen, stick stuck,
    sting stung, strike struck, swear swore sworn, sweep swept, swim swam swum, swing swung,
    take took taken, teach taught, tear tore torn, tell told, think thought, throw threw thrown,
    undergo underwent undergone, understand understood, undertake undertook undertaken,
    undo undid undone, wake woke woken, wear wore worn, weave wove woven, weep wept, win won,
    withdraw withdrew withdrawn, withhold withheld, write wrote written,
    analysis analyses, calf calves, child children, crisis crises, criterion criteria, foot feet,
    goose geese, grandchild grandchildren, half halves, index indices, knife knives, loaf loaves,
    man men, matrix matrices, mouse mice, person people, shelf shelves, thief thieves, tooth teeth,
    wife wives, wolf wolves, woman women"""
_BASES = {form: base for base, *forms in map(str.split, _IRREGULAR.split(",")) for form in forms}

_STEMMING = threading.Lock()


def is_a_name(stop_word: str) -> bool:
    """Whether its capitals make it a word of its own, as with `IT`, `WHO` and `Will`."""
    return stop_word == "Will" or (len(stop_word) > 1 and stop_word.isupper())


def stem(word: str) -> str:
    """One term for `pays`, `paying` and `paid`. A word in any other script stays as it is."""
    if not (word.isascii() and word.isalpha() and 2 < len(word) <= 40):
        return word
    return _stem_of_english(word)


@lru_cache(maxsize=16_384)
def _stem_of_english(word: str) -> str:
    with _STEMMING:
        [found] = _porter()(
            _BASES.get(word, word).encode(),
            apsw.FTS5_TOKENIZE_DOCUMENT,
            None,
            include_offsets=False,
            include_colocated=False,
        )
    return str(found)


@cache
def _porter() -> Any:
    return apsw.Connection(":memory:").fts5_tokenizer("porter", ["ascii"])
