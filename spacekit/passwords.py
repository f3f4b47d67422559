"""Find a value that is assigned to a password or a secret, and that looks like one.

It looks like one if it mixes letters with digits or symbols, and is none of what sample code and
instructions put there: a variable, a call, a path, the name of something, or a placeholder.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

_ASSIGNMENT = (
    r"(?i)(?:pass(?:word|wort|wd|phrase)|(?<=_)pass|pwd|(?P<secret>secret)(?:[_ -]?key)?)"
    r"(?:_(?:\d{1,3}|prod|production|staging|dev|test|home|work)|(?: for(?: [\w.'-]{1,30}){1,3}?))?"
    r"(?:[\"'*`\]\\]{0,3}[ \t]{0,8}(?:=>|:=|[:=：])[*]{0,2}|[ \t](?:is|was):?(?=[ \t])"
    r"|(?<=--password)[ \t])[ \t]{0,8}"
    r"(?:\\?(?P<quote>[\"'`“‘])(?P<quoted>[^\s\"'`”’]{6,256}?)\\?[\"'`”’]"
    r"|(?P<bare>[!#-&(-_a-~À-ɏ]{6,256}+)(?![!#-&(-_a-~]))"
)
_CODE = (
    r"[$%<{\[(@!&*~/\\.#-].*|.*(\$\{|\{\{|://|\.\.\.|\*\*\*).*"  # Variables, paths and gaps.
    r"|[\w.:>-]+[(\[<].*"  # A call, an index or a type.
    r"|[A-Za-z_]\w*([.:/|]+[A-Za-z_][\w-]*)+(/\d+)?[!?]?|arn:.*"  # An attribute or a place.
    r"|[\w.+-]+@[\w-]+(\.[\w-]+)+|[A-Za-z]:\\.*"
)
_NAME = (
    r"[a-z]+\d{0,4}([-_][a-z]*\d?)+|[A-Z]+\d{0,4}(_[A-Z]*\d{0,4})+"  # `db_login_2`
    r"|[\d.,:+-]+(-[a-z-]+|[ap]m)?|v\d+[.-].*|\d{4}-\d\d-\d\d.*"  # `12-letters`, versions, times.
    r"|[A-Z]{2,6}-?\d{3,}"  # A ticket.
    r"|[A-Z\d]{2,8}-[a-z]+ed"  # `AES256-encrypted`
    r"|(?i:(hmac-?)?(sha|md|aes|rsa|base|argon|pbkdf|[behr]s|utf-?|u?int|ed|oauth|bcrypt)-?\d[\w-]{0,8})"
)
_NAME_OF_A_SECRET = r"\d+|[a-z]+\d{0,4}([-_][a-z]*\d{0,4})+"
"""A number, or such as `tls-cert-2031`, by which a deployment refers to one."""
_FILLER = (
    r"(?i)example|sample|placeholder|redacted|replace|change|dummy|fake|your|here|secret|p[a@]ssw[o0]rd"
    r"|passwd|pass|pwd|test|demo|admin|root|user|strong|secure|super|some|valid|wrong|new|old|my|me"
    r"|key|db|dev|foo|bar|abc(de?f?)?|x{3,}|0?1(2(3(4(56?7?8?9?0?)?)?)?)?|456|789|[\W_]"
)


def may_have_label(text: str) -> bool:
    """A quick test, which spares most texts the patterns."""
    lower = text.lower()
    return "pass" in lower or "pwd" in lower or "secret" in lower


def find(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each value."""
    for match in re.finditer(_ASSIGNMENT, text):
        group = "quoted" if match["quote"] else "bare"
        value = match[group]
        if group == "bare":  # It ends before the sentence, the next setting or an escaped line end.
            value = re.split(r"\\[nrt]|[;&,]\w+=", value)[0].rstrip(".,;:)]}>\\")
        is_a_name = match["secret"] and re.fullmatch(_NAME_OF_A_SECRET, value)
        if not is_a_name and _looks_like_one(value, is_quoted=group == "quoted"):
            yield match.start(group), match.start(group) + len(value)


def _looks_like_one(value: str, is_quoted: bool) -> bool:
    if len(value) < 6 or len(re.sub(_FILLER, "", value)) < 3:
        return False
    if value.isdigit():
        return len(set(value)) > 3
    if _is_generated(value):
        return True
    if re.fullmatch(f"{_CODE}|{_NAME}", value) and not _only_starts_with_a_symbol(value):
        return False
    if not is_quoted and re.fullmatch(r"(?i)\w*(password|secret|hash|pwd)\w*", value):
        return False  # A variable, as in `password = new_password2`.
    has_letter, has_digit = re.search("[A-Za-z]", value), re.search("[0-9]", value)
    return bool(has_letter and (has_digit or re.search(r"\w[!@#$%^&*+]+\w", value)))


def _is_generated(value: str) -> bool:
    """Its characters change between small, capital, digit and symbol more often than code's do."""
    kinds = [(one.islower(), one.isupper(), one.isdigit()) for one in value]
    changes = sum(first != second for first, second in pairwise(kinds))
    has_both_cases = value.lower() != value != value.upper()
    return has_both_cases and 12 <= len(value) <= 2 * changes and "${" not in value


def _only_starts_with_a_symbol(value: str) -> bool:
    """As `#Tr0ub4dor` does. A variable such as `$DB_PASSWORD2` has no mix of cases and digits."""
    digit = r"\d" if value[0] in "!#" else r"\d[A-Za-z]"
    mixed = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", digit))
    return mixed and bool(re.fullmatch(r"[$%@!&*~#][\w!@#$%^&*+-]+", value))
