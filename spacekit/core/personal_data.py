"""Find personal data in text, offline and in linear time.

A rule matches the way that people write a kind. A library then checks the checksum or the
numbering plan, so that order numbers, dates and versions pass. Each check imports its own library,
since they are slow to load and most texts need none.
"""

import heapq
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from spacekit.core import credentials
from spacekit.core.credentials import SensitiveSpan

KINDS: dict[str, str] = {
    "card": "a card number",
    "iban": "an IBAN",
    "us-ssn": "a US social security number",
    "email": "an e-mail address",
    "phone": "a phone number",
}
EVIDENT_CARD = "evident-card"
"""What a memory refuses unless it says `refuse: []`: a card number that is written in groups or
stands near a word for a card. Bare digits may be an order's id. A match has the kind `card`."""
BY_DEFAULT = (EVIDENT_CARD,)

# One character for one, so that positions hold.
_TO_ASCII = {
    **{code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)},  # Full-width forms.
    # Arabic, Persian, Devanagari, Bengali and Thai digits.
    **{zero + n: str(n) for zero in (0x660, 0x6F0, 0x966, 0x9E6, 0xE50) for n in range(10)},
    **dict.fromkeys((0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000), " "),
    **dict.fromkeys((*range(0x2010, 0x2014), 0x2212, 0x30FC), "-"),
}

_CARD = (
    r"(?=[2-6]\d{3})(?:"
    r"\d{4}(?P<gap>[ -]?)(?:\d{4}(?P=gap)){3}\d{3}|\d{6} \d{13}"  # 19 digits.
    r"|\d{4}(?:[ \t-]{0,3}\d{4}){3}|\d{4}(?:\.\d{4}){3}"  # 16 digits.
    r"|\d{4}[ -]?\d{6}[ -]?\d{4,5}|\d{4}\.\d{6}\.\d{4,5}"  # American Express and Diners Club.
    r"|\d{4}(?:[ -]\d{4}){2}[ -]\d{1,3}|\d{4}(?:[ -]\d{3}){3}|\d{13})"
)
_MANY_DIGITS = re.compile(r"\d(?:\D{0,3}+\d){12}")
_NEAR = 40
_GROUP_BEFORE = r"(?<![\w/.])(\d\d|[A-Z]{2})\d\d[ -]\Z"
_GROUP_AFTER = r"[ -]\d{4}(?![\d/])"
_CARD_WORD = (
    r"(?i)(?<![a-z])(?:(?:credit|debit|master|bank)?cards?(?:n(?:umber|um|o|r)|holder)?|visa|amex|maestro"
    r"|american express|diners|unionpay|jcb|cc(?:n|num|number)?|cv[vc]2?|\w{0,8}karten?(?:nummer)?"
    r"|carte|carta|tarjeta|cart[aã]o|\w{0,8}kaart)(?![a-z])|(?-i:Card(?![a-z]))"
    r"|карт[аыуое]|カード|卡|카드"
)
_ISSUED_CARDS = r"4\d{12}|3[0689]\d{12}|3[47]\d{13}|(2[2-7]|[3-6]\d)\d{14}|(35|[4-6]\d)\d{17}"

# Thai, Chinese, Japanese and Korean words touch an address without being a part of it.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7a3"
_NAME = rf"(?:[^\W{_UNSPACED}]|[.+-])"
_EMAIL = (
    rf"((?:(?<!{_NAME}){_NAME}++(?:'{_NAME}++)?|(?<![{_UNSPACED}])[{_UNSPACED}]++)"
    rf"@(?:(?:[^\W_{_UNSPACED}]|-){{1,63}}+\.){{1,8}}[^\W\d_{_UNSPACED}]{{2,24}})"
)

_PHONE_DIGIT = r"(?:[ ()./-]{0,3}\d)"
_OPENING = r"(?:\((?=\d{1,5}\)))?"  # A bracket that closes after the area code.
_EXTENSION = r"(?:x\d{1,5})?"
_INTERNATIONAL_PHONE = (
    r"(?:\+(?!\d+\.\d{1,8}(?![\d.]))"  # Not a decimal, such as a latitude.
    r"|(?<!\d:)00(?!\d{1,10}\b(?![ (./-]{1,3}\d)))"  # Not minutes, nor an id padded with zeros.
    rf"[ (]?[1-9]{_PHONE_DIGIT}{{7,15}}"
)
# Only groupings that ids seldom have. Nearly any run of digits is a phone number somewhere.
_NATIONAL_PHONES = {
    "US": r"(?:1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}[ ./-]\d{3}[ .-])\d{4}",
    "GB": _OPENING + r"0(?:\d\d\)? \d{4} \d{4}|\d{3}\)? \d{3} \d{4}|\d{4}\)? \d{3} ?\d{3})",
    "FR": r"0[1-9](?P<gap>[ .-])\d\d(?:(?P=gap)\d\d){3}",
    "DE": r"01[5-7]\d\d?[ /]\d{7,8}",
    "JP": r"0[1-9]0?-\d{4}-\d{4}",
    "AU": _OPENING + r"0(?:4\d\d \d{3} \d{3}|[1-9]\)? \d{4} \d{4})",
}
_PHONE_LABEL = (
    "(?:tele|cell)?phone|t[eé]l(?:[eé]fono?|éphone)?|mobile|cell|fax|whatsapp"
    "|(?:call|text|reach) (?:me|us|him|her|them) (?:at|on)|[Тт]елефон|电话|電話|手机|携帯"
)
_NO_DATE_OR_IP = (
    r"(?!\d{4}[./-]\d\d[./-]\d\d\b|\d\d?[./-]\d\d?[./-]\d{4}|(?:\d{1,3}\.){3}\d+\b(?!\.\d))"
)


class _WrittenForm(NamedTuple):
    kind: str
    pattern: str
    """Group 1 is the personal data."""
    is_real: Callable[[re.Match[str]], bool]


def may_hold(text: str, kinds: Collection[str]) -> bool:
    """A quick test. With nothing set, it spares most texts the rules, which are slow."""
    return bool(_MANY_DIGITS.search(text) if tuple(kinds) == BY_DEFAULT else kinds)


def find(text: str, kinds: Collection[str]) -> Iterator[SensitiveSpan]:
    """What `text` holds of these kinds, in order of position, but not one inside another."""
    if not may_hold(text, kinds):
        return
    plain = text if text.isascii() else text.translate(_TO_ASCII)
    each_rule = [_matches(rule, plain) for rule in _RULES if rule.kind in kinds]
    done = 0
    for found in heapq.merge(*each_rule, key=lambda found: (found.start, -found.end)):
        if found.end > done:
            done = found.end
            yield found


def redact(text: str, kinds: Collection[str]) -> str:
    """`text` with each credential, and what it holds of these kinds, replaced by `[redacted]`."""
    return credentials.redact_spans(text, chain(credentials.find(text), find(text, kinds)))


def _matches(rule: _WrittenForm, text: str) -> Iterator[SensitiveSpan]:
    pattern, position = re.compile(rule.pattern), 0
    while match := pattern.search(text, position):
        start = match.start()
        # The last words may be something else, such as an expiry date. Drop them one by one.
        while match and not rule.is_real(match):
            match = pattern.match(text, start, text.rfind(" ", start, match.end()))
        if match:
            yield SensitiveSpan("card" if rule.kind == EVIDENT_CARD else rule.kind, *match.span(1))
        position = match.end() if match else start + 1


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def _is_card(match: re.Match[str]) -> bool:
    from stdnum import ean, luhn

    digits = _digits(match[1])
    if not re.fullmatch(_ISSUED_CARDS, digits) or not luhn.is_valid(digits):
        return False
    return len(digits) != 13 or not ean.is_valid(digits)  # Far more bar codes have 13 digits.


def _is_evident_card(match: re.Match[str]) -> bool:
    start, end = match.span(1)
    before, after = match.string[max(0, start - _NEAR) : start], match.string[end : end + _NEAR]
    # More groups make it part of something else, such as a parcel's number or an IBAN.
    goes_on = re.search(_GROUP_BEFORE, before) or re.match(_GROUP_AFTER, after)
    is_grouped = not (match[1].isdigit() or goes_on)
    return bool(is_grouped or re.search(_CARD_WORD, f"{before} {after}")) and _is_card(match)


def _is_iban(match: re.Match[str]) -> bool:
    from stdnum import iban

    return iban.is_valid(match[1], check_country=False)


def _is_ssn(match: re.Match[str]) -> bool:
    from stdnum.us import ssn

    return ssn.is_valid(_digits(match[1]))


def _is_email(match: re.Match[str]) -> bool:
    """Whether it is neither a login to a host, nor a version or a file name."""
    text, (start, end) = match.string, match.span()
    name, domain = match[1].split("@")
    return not (
        name == "git"
        or re.search(r"(?a)://[\w.:%]*\Z", text[max(0, start - 100) : start])
        or re.match(r"(?a):[\w.~-]*/", text[end : end + 100])
        or re.fullmatch(r"(?i)v?\d+\.\d.*|.*\.(png|jpe?g|gif|svg|webp|avif|js|css|service)", domain)
    )


def _is_phone(match: re.Match[str], country: str | None = None) -> bool:
    import phonenumbers

    try:
        number = phonenumbers.parse(re.sub("^00", "+", match[1]), country)
    except phonenumbers.NumberParseException:
        return False
    # The first check is the cheap one.
    return phonenumbers.is_possible_number(number) and phonenumbers.is_valid_number(number)


def _has_phone_length(match: re.Match[str]) -> bool:
    """For a number whose country is unknown."""
    return 9 <= len(_digits(match[1])) <= (15 if match[1].startswith(("+", "00")) else 12)


def _number(pattern: str, label: str = "") -> str:
    """A pattern for a number that follows `label`, or else is no part of an id or a decimal."""
    start = r"(?:(?<!\w)(?<!\w-)(?<!\d\.)|(?<=\\[nrt]))"  # An escape, as in JSON, ends a word too.
    if label:
        start = rf"(?<![a-z])(?:{label})(?:[\s\"'*_.:=#-]|number|no|is|号码|番号|是|は){{0,12}}+"
    end = r"(?!\w|(?:-\w|\.\d)(?!\d/))"  # `-12/28` is an expiry date.
    return f"(?ai){start}({pattern}){end}"


_RULES = (
    _WrittenForm("card", _number(_CARD), _is_card),
    _WrittenForm(EVIDENT_CARD, _number(_CARD), _is_evident_card),
    _WrittenForm("iban", _number(r"[a-z]{2} ?\d\d(?:[ .-]?[a-z\d]){11,30}"), _is_iban),
    _WrittenForm("us-ssn", _number(r"\d{3}(?P<gap>[ .-])\d\d(?P=gap)\d{4}"), _is_ssn),
    _WrittenForm("us-ssn", _number(r"\d{9}", label="ssn|social[ _]security"), _is_ssn),
    _WrittenForm("email", _EMAIL, _is_email),
    _WrittenForm("phone", _number(_INTERNATIONAL_PHONE + _EXTENSION), _is_phone),
    *(
        _WrittenForm(
            "phone", _number(f"(?:{pattern}){_EXTENSION}"), partial(_is_phone, country=country)
        )
        for country, pattern in _NATIONAL_PHONES.items()
    ),
    _WrittenForm(
        "phone",
        _number(rf"{_NO_DATE_OR_IP}\+?{_OPENING}\d{_PHONE_DIGIT}{{8,14}}", label=_PHONE_LABEL),
        _has_phone_length,
    ),
)
