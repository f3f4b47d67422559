"""What a text denies. Search ignores "not", but a count of facts must not."""

import re
from typing import NamedTuple

from spacekit.search.terms import folded_words, stems

# As search folds them. The `t` is that of "don't".
_NEGATIONS = frozenset(
    """t not no never none nor neither nothing dont doesnt didnt isnt wont without against dislike
    dislikes disliked hate hates hated avoid avoids avoided refuse refuses refused decline declines
    declined reject rejects rejected stop stops stopped quit disagree disagrees disapproves disabled
    dissatisfied unsatisfied unhappy uninterested unavailable unwilling unsubscribe unsubscribed
    inactive invalid incorrect impossible nicht kein keine keinen keinem keiner nie niemals ohne ne
    n pas jamais sans aucun aucune nunca sin ningun ninguna nao sem non mai senza niet geen nooit
    zonder inte ikke nu degil yok khong tidak bukan не нет без никогда δεν لا ليس لم
    नहीं""".split()  # noqa: SIM905
)
_WITHIN_A_WORD = re.compile("[不没沒别無无]|ない|ません|않|못|없|ไม่")
_OPTS_OUT = re.compile(r"\bopt(?:s|ed)?[ -]out\b", re.IGNORECASE)
_CANNOT = re.compile(r"\b(?:can ?not|can['’]?t|unable to) (?:be |even )?(\w+)", re.IGNORECASE)
_END_OF_CLAUSE = re.compile(r"[,;:!?()，。；]|\.(?:\s|$)|\b(?:but|and|because)\b", re.IGNORECASE)


class Denial(NamedTuple):
    terms: frozenset[str]
    """The stems that follow a negation within its clause. "Cannot" denies only its verb."""
    is_negative: bool
    """False if it at most says what cannot be done. That is one more way to report a fault."""


def denial_in(text: str) -> Denial:
    denied = {stem for verb in _CANNOT.findall(text) for stem in stems(verb)}
    is_negative = False
    for clause in _END_OF_CLAUSE.split(_CANNOT.sub("", _OPTS_OUT.sub("not", text))):
        words = folded_words(clause)
        at = next((at for at, word in enumerate(words) if _is_negation(word)), None)
        if at is not None:
            is_negative = True
            denied.update(stems(" ".join(words[at + 1 :])))
    return Denial(frozenset(denied), is_negative)


def _is_negation(word: str) -> bool:
    return word in _NEGATIONS or (not word.isascii() and bool(_WITHIN_A_WORD.search(word)))
