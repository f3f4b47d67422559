"""Group texts that are alike, with a bounded amount of work for each.

Each text joins the most similar group's first text, or starts a group. Following every likeness
instead would chain unrelated facts into one heap.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from spacekit.runtime.recall.similar import likeness
from spacekit.search.terms import folded_words, stems

# In the form that `folded_words` gives. The `t` is that of "don't".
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

_MOST_COUNTED = 128
"""How many times a text's terms are found among the groups' before the search stops."""
_MOST_COMPARED = 8
_BRIDGE_SHARE = 0.25
"""A group joins a larger one if the texts that are like both come to this much of its weight."""
_MOST_WITH_A_SUBJECT = 8
"""A term that more of the recurring groups have is no subject of theirs."""
_FRAMING = stems(
    "customer user client person ask like love mention need prefer request said tell use want"
).keys()
"""Terms that start notes on any subject."""


class _Denial(NamedTuple):
    """What a text denies. Search ignores "not", but a count of facts must not."""

    terms: frozenset[str]
    """The stems that follow a negation within its clause. "Cannot" denies only its verb."""
    is_negative: bool
    """False if it at most says what cannot be done. That is one more way to report a fault."""


class _Wording(NamedTuple):
    """Texts with the same terms, by their indexes."""

    terms: tuple[str, ...]
    texts: list[int]
    weight: int


def groups_of(texts: Sequence[str], weights: Sequence[int]) -> list[list[int]]:
    """The indexes of `texts`, by group. Those with the most weight start the groups.

    A fact and its negation have the same words, so texts are first parted by what they deny.
    """
    denials, groups = list(map(_denial_in, texts)), list[list[int]]()
    for is_negative in False, True:
        among = [at for at, denial in enumerate(denials) if denial.is_negative == is_negative]
        for group in _alike(_wordings(texts, weights, among), weights):
            denies = any(denials[at].terms for at in group)
            groups += _without_opposites(group, texts, denials) if denies else [group]
    return groups


def _denial_in(text: str) -> _Denial:
    denied = {stem for verb in _CANNOT.findall(text) for stem in stems(verb)}
    is_negative = False
    for clause in _END_OF_CLAUSE.split(_CANNOT.sub("", _OPTS_OUT.sub("not", text))):
        words = folded_words(clause)
        at = next((at for at, word in enumerate(words) if _is_negation(word)), None)
        if at is not None:
            is_negative = True
            denied.update(stems(" ".join(words[at + 1 :])))
    return _Denial(frozenset(denied), is_negative)


def _is_negation(word: str) -> bool:
    return word in _NEGATIONS or (not word.isascii() and bool(_WITHIN_A_WORD.search(word)))


def _without_opposites(
    group: list[int], texts: Sequence[str], denials: Sequence[_Denial]
) -> list[list[int]]:
    """Parts "Can swim" from "Cannot swim", and "Email, not phone" from "Phone, not email".

    Two negative texts are opposites only if each affirms something that the other denies.
    """
    parts: list[tuple[set[str], set[str], list[int]]] = []
    for index in group:
        is_negative = denials[index].is_negative
        denied = set(denials[index].terms) - (_FRAMING if is_negative else set())
        affirmed, are_opposed = stems(texts[index]).keys() - denied, all if is_negative else any
        for its_affirmed, its_denied, members in parts[:_MOST_COMPARED]:
            if not are_opposed([its_affirmed & denied, its_denied & affirmed]):
                its_affirmed |= affirmed
                its_denied |= denied
                members.append(index)
                break
        else:
            parts.append((affirmed, denied, [index]))
    return [members for _, _, members in parts]


def _alike(wordings: list[_Wording], weights: Sequence[int]) -> list[list[int]]:
    firsts, first_of = _FirstWordings(wordings), list[int]()
    for number in range(len(wordings)):
        _, first = max(firsts.like(number), default=(0, number), key=lambda found: found[0])
        first_of.append(first)
        if first == number:
            firsts.add(number)
    joined, groups = _bridged(wordings, firsts, first_of), dict[int, list[int]]()
    for wording, first in zip(wordings, first_of, strict=True):
        groups.setdefault(joined.get(first, first), []).extend(wording.texts)
    group_weights = {first: sum(weights[text] for text in its) for first, its in groups.items()}
    for smaller, host in _of_one_subject(wordings, group_weights).items():
        groups[host] += groups.pop(smaller)
    return list(groups.values())


def _wordings(texts: Sequence[str], weights: Sequence[int], among: list[int]) -> list[_Wording]:
    """The heaviest first, and in an order that does not depend on that of `texts`."""
    by_terms: dict[tuple[str, ...], list[int]] = {}
    for index in among:
        terms = tuple(sorted(map(sys.intern, stems(texts[index])))) or (texts[index],)
        by_terms.setdefault(terms, []).append(index)
    found = (_Wording(terms, own, sum(weights[i] for i in own)) for terms, own in by_terms.items())
    return sorted(found, key=lambda one: (-one.weight, len(one.terms), one.terms))


class _FirstWordings:
    """The first wording of each group, found by its terms."""

    def __init__(self, wordings: Sequence[_Wording]) -> None:
        self._wordings = wordings
        self._frequency = Counter(chain.from_iterable(one.terms for one in wordings))
        self._with_term: dict[str, list[int]] = {}

    def add(self, number: int) -> None:
        for term in self._wordings[number].terms:
            if self._frequency[term] > 1:
                self._with_term.setdefault(term, []).append(number)

    def like(self, number: int) -> Iterator[tuple[float, int]]:
        """Each with its likeness. Only those that share the most of the rarest terms are tried."""
        terms, found = self._wordings[number].terms, list[int]()
        for term in sorted(terms, key=self._frequency.__getitem__):
            found += self._with_term.get(term, [])[: _MOST_COUNTED - len(found)]
        shared, own = Counter(found), set(terms)
        for first in sorted(shared, key=shared.__getitem__, reverse=True)[:_MOST_COMPARED]:
            # At a half, as with "Lives in Oslo" and "Lives in Bonn", they are two facts.
            if (score := likeness(own, set(self._wordings[first].terms))) > 0.5:
                yield score, first


def _bridged(
    wordings: Sequence[_Wording], firsts: _FirstWordings, first_of: list[int]
) -> dict[int, int]:
    """The groups that join another: two wordings of a fact may only be alike through a third.

    A group that has joined takes in no other, so no chain forms.
    """
    weights, bridges = Counter[int](), Counter[tuple[int, int]]()
    for number, own in enumerate(first_of):
        weights[own] += wordings[number].weight
        for _, other in firsts.like(number) if number != own else ():
            if other != own:
                bridges[min(own, other), max(own, other)] += wordings[number].weight
    joined, hosts = dict[int, int](), set[int]()
    for pair, weight in bridges.most_common():
        larger, smaller = sorted(pair, key=lambda first: -weights[first])
        is_free = larger not in joined and smaller not in joined and smaller not in hosts
        if is_free and weight > 1 and weight >= _BRIDGE_SHARE * weights[smaller]:
            joined[smaller] = larger
            hosts.add(larger)
    return joined


def _of_one_subject(wordings: Sequence[_Wording], weights: dict[int, int]) -> dict[int, int]:
    """Recurring groups that join a heavier one, since they share two terms that few others have.

    People word one problem very differently, and still name the same things, as "CSV" and "export".
    """
    recurring = [first for first in weights if weights[first] > 1]
    recurring.sort(key=lambda first: -weights[first])
    terms = {first: set(wordings[first].terms) - _FRAMING for first in recurring}
    groups_with = Counter(chain.from_iterable(terms.values()))
    hosts_with, joined = dict[str, list[int]](), dict[int, int]()
    for first, own in terms.items():
        rare = sorted(term for term in own if groups_with[term] <= _MOST_WITH_A_SUBJECT)
        shared = Counter(host for term in rare for host in hosts_with.get(term, ()))
        for host, number in shared.most_common(1):
            if number >= max(2, min(len(own), len(terms[host])) / 4):
                joined[first] = host
        for term in rare if first not in joined else ():
            hosts_with.setdefault(term, []).append(first)
    return joined
