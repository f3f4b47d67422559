"""Find credentials in text, offline and in linear time.

A rule matches a provider's format. The match counts only if its secret part looks random, so
documentation placeholders pass, while a real key with `EXAMPLE` appended to it does not.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple


class SensitiveSpan(NamedTuple):
    """Where a text has a credential or personal data."""

    kind: str
    start: int
    end: int


class _KeyFormat(NamedTuple):
    kind: str
    prefix: str
    """Literal text that starts a match. The pattern runs only where `_suspects` holds it."""
    rest: str
    """The pattern after the prefix. Group 1 is the secret part."""
    random: int
    """How many unpredictable characters make the secret part real."""


PASSWORD = "password or secret"
"""The one kind that is told by its label and its looks, and not by a provider's format."""
SHORTEST = 10
"""No text with fewer characters holds a credential."""
_URL = "password in a URL"
_KEY_LINES = (
    r"(?:\s|\\[rn]|[>\"'+#]|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,80}){0,40}+"
    r"((?:[A-Za-z0-9+/=]{16,}+(?:\s|\\[rn]|[>\"'#])*+)++[A-Za-z0-9+/=]*+)"
)
_AWS_SECRET = (
    r"(?i:[_ -]?access[_ -]?key|(?:[_ -]?key|(?<=aws.secret))(?=\W{1,12}[a-z0-9/+]{40}(?![\w/+])))"
    r"[\"'\s:=>]{1,12}([A-Za-z0-9/+]{40,})"
)
_AZURE_KEY = (
    r"(?:(?<=AccountKey=)|(?<=SharedAccessKey=))"
    r"(?!Eby8vdM02xNO|C2y6yDjf5/R\+)"  # The emulators' keys are published.
    r"([A-Za-z0-9+/]{43,}=*)"
)
_GITLAB = r"(?:pat|oas|dt|rtr?|cbt|ptt|ft|imt|agent|wt|soat|ffct)-([\w-]{20,}(?:\.\w\w\.\w{9})?)"
_STRIPE = r"(?:live|test)_([A-Za-z0-9]{20,})"
_URL_LOGIN = (
    # A host that is followed by a query or by prose is no user, and neither is an IPv6 address.
    r"(?![\w.-]++(?:[?,)\]>|\"`]|'\W|[^\0-\xff])|[\w-]++\.[\w.-]++[;#]|\[[0-9a-f]*+:[0-9a-f:]++\])"
    r"(?![^\s@]{0,256}+@sha\d+:[0-9a-f]{12})"  # An image's tag and digest.
    r"[^\s:/]{0,256}+:((?:(?!://)[^\s\"`]){1,256}?)@(?=[\w\[<${%][^\s/@]{0,256}+(?!@))"
)
RULES = (
    _KeyFormat("private key", "PRIVATE KEY", r"(?: BLOCK)?-----" + _KEY_LINES, 20),
    _KeyFormat(_URL, "://", _URL_LOGIN, 0),
    _KeyFormat(_URL, "assword=", r"(?<=[?&;][Pp]assword=)([^\s&;\"'`]{1,256})", 0),
    _KeyFormat("token in a URL", "://", r"([A-Za-z0-9]{32,256}+)@(?=\w)", 20),
    _KeyFormat("signature in a URL", "sig=", r"((?:[A-Za-z0-9+/]|%2[BbFf]){43}(?:=|%3[Dd]))", 28),
    _KeyFormat("JSON Web Token", "eyJ", r"[\w-]{8,}+\.[\w-]{3,}+\.([\w-]{20,})", 14),
    _KeyFormat("AWS access key", "AKIA", r"([A-Z0-9]{16,})", 9),
    _KeyFormat("AWS access key", "ASIA", r"([A-Z2-7]{16})(?![A-Z0-9])", 9),
    _KeyFormat("AWS secret key", "ecret", _AWS_SECRET, 32),
    _KeyFormat("AWS secret key", "ECRET", _AWS_SECRET, 32),
    _KeyFormat("Amazon Bedrock key", "ABSK", r"([A-Za-z0-9+/]{60,}=*)", 45),
    _KeyFormat("Amazon Bedrock key", "bedrock-api-key-", r"([A-Za-z0-9+/]{60,}=*)", 45),
    _KeyFormat("Azure key", "Key=", _AZURE_KEY, 28),
    _KeyFormat("GitHub token", "gh", r"[pousr]_([A-Za-z0-9]{30,})", 18),
    _KeyFormat("GitHub token", "ghs_", r"\d{1,20}_eyJ[\w-]{8,}+\.[\w-]{3,}+\.([\w-]{20,})", 14),
    _KeyFormat("GitHub token", "github_pat_", r"(\w{40,})", 24),
    _KeyFormat("GitLab token", "gl", _GITLAB, 12),
    _KeyFormat("Anthropic key", "sk-ant-", r"([\w-]{32,})", 20),
    _KeyFormat(
        "OpenAI key", "sk-", r"(?:(?:proj|svcacct|admin|None|or-v1)-|(?=\w{32}))([\w-]{32,})", 20
    ),
    _KeyFormat("Google API key", "AIza", r"([\w-]{35,})", 20),
    _KeyFormat("Google API key", "AQ.", r"([\w-]{40,})", 24),
    _KeyFormat("Google OAuth secret", "GOCSPX-", r"([\w-]{24,})", 15),
    _KeyFormat("Google OAuth token", "ya29.", r"([\w.-]{40,})", 24),
    _KeyFormat("Google refresh token", "1//", r"(?<![./]1//)([\w-]{40,})", 28),
    _KeyFormat("Slack token", "xox", r"[abceprs]-([A-Za-z0-9-]{24,})", 16),
    _KeyFormat("Slack cookie", "xox", r"d-([A-Za-z0-9%+/]{40,}=*)", 24),
    _KeyFormat("Slack token", "xwfp-", r"([A-Za-z0-9-]{24,})", 16),
    _KeyFormat("Slack token", "xapp-", r"(\d-[A-Za-z0-9-]{24,})", 16),
    _KeyFormat("Slack webhook", "hooks.slack.com/", r"[a-z]+/\w+/\w+/(\w{20,})", 14),
    _KeyFormat("Stripe key", "sk_", _STRIPE, 14),
    _KeyFormat("Stripe key", "rk_", _STRIPE, 14),
    _KeyFormat("Stripe key", "pk_", _STRIPE, 14),
    _KeyFormat("Stripe webhook secret", "whsec_", r"([A-Za-z0-9+/]{28,})", 16),
    _KeyFormat("Hugging Face token", "hf_", r"([A-Za-z]{34})\b", 22),
    _KeyFormat("spacekit token", "spacekit_", r"([0-9a-z]{52})\b", 30),
    _KeyFormat("npm token", "npm_", r"([A-Za-z0-9]{36})\b", 22),
)
KINDS = frozenset({PASSWORD, *(rule.kind for rule in RULES)})
# For `bytes.translate`: an x for each character that a key may hold, and a space for any other.
_SHAPES = re.sub(rb"[^ ]", b"x", re.sub(rb"[^\w+/=.%-]", b" ", bytes(range(256))))
_END_OF_LONG_WORD = b"x" * 20 + b" "
# Most text has none of these marks, and one quick search then skips every prefix that holds it.
_MARKS = {rule: next(filter(rule.prefix.__contains__, "_=/-"), rule.prefix) for rule in RULES}
_BY_MARK = {mark: [rule for rule in RULES if _MARKS[rule] == mark] for mark in _MARKS.values()}
# These prefixes come before a secret, and are no part of it.
_LABELS = {"://", "assword=", "sig=", "ecret", "ECRET", "Key="}
# No ordinary word ends in these. The others count only at the start of a word: "task-" is no key.
_ANYWHERE = {*_LABELS, "PRIVATE KEY", "github_pat_", "GOCSPX-", "whsec_"}
# A word also starts after an escape, as in pasted JSON, URLs, mail and coloured logs.
_ESCAPES = (r"\\[nrt]", r"\\x\w\w", r"\\u\w{4}", r"%\w\w", "%25..", "=3D", r"\[\dm", r"[\[;]\d\dm")

_FILLER = (
    "example|sample|placeholder|redacted|replace|changeme|insert|dummy|fake|your|here|secret"
    "|token|password"
)
_URL_FILLER = (
    f"{_FILLER}|passwd|pass|pwd|pw|postgresql|postgres|mysql|redis|mongo|guest|admin|root|user"
    "|test|demo|change|strong|secure|super|some|the|app|dev|api|key|foo|bar|abc|db|my|me|goes"
    "|choosea?|enter|new"
)
_VARIABLE = (
    r"\$\{.*\}|\$\(.*\)|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$env:\w+|#?\{.*\}|<.*>|\[.*\]|%\w+%"
    r"|%(\(\w+\))?s|[A-Z]+(_[A-Z]+)+"
)
_REGEX = (  # Such as `(.*?)` or `[^;]+`, of which a match holds only `[^`.
    r"(\((\?:|\?P?<\w+>)?)?(\[\^[^\]]{0,6}|(\[[^\]]+\]|\\[wSd]|\.)([*+]|\{[\d,]+\})\W*)"
)
_INSTRUCTION = (  # Such as `choose-a-password` or `pick-something-long`.
    r"([A-Z]?[a-z]{0,12}[-_])+(?i:password|passphrase|passwd|pass|pwd|secret|token|here)"
    r"|(?i:choose|pick|enter|put|change|replace|insert|your)([-_][A-Z]?[a-z]{0,12})+"
)

# For a value that is assigned to a password or a secret, whatever its provider.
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
_PASSWORD_FILLER = (
    r"(?i)example|sample|placeholder|redacted|replace|change|dummy|fake|your|here|secret|p[a@]ssw[o0]rd"
    r"|passwd|pass|pwd|test|demo|admin|root|user|strong|secure|super|some|valid|wrong|new|old|my|me"
    r"|key|db|dev|foo|bar|abc(de?f?)?|x{3,}|0?1(2(3(4(56?7?8?9?0?)?)?)?)?|456|789|[\W_]"
)


def find(text: str) -> Iterator[SensitiveSpan]:
    """Every credential in `text`, rule by rule."""
    suspects, ends = _suspects(text), set()
    for mark in filter(suspects.__contains__, _BY_MARK) if suspects else ():
        for rule in _BY_MARK[mark]:
            for match in _pattern(rule).finditer(text) if rule.prefix in suspects else ():
                if _is_password_in_url(match) if rule.kind == _URL else _is_random(match[1], rule):
                    start = match.start(1) if rule.prefix in _LABELS else match.start()
                    ends.add(match.end(1))
                    yield SensitiveSpan(rule.kind, start, match.end(1))
    for start, end in _find_passwords(text) if may_label_a_password(text) else ():
        if end not in ends:
            yield SensitiveSpan(PASSWORD, start, end)


def first(text: str) -> SensitiveSpan | None:
    return next(find(text), None)


def redact(text: str) -> str:
    """`text` with each credential replaced by `[redacted]`."""
    return redact_spans(text, find(text))


def redact_spans(text: str, spans: Iterable[SensitiveSpan]) -> str:
    """`text` with `[redacted]` for each span. Spans that overlap become one."""
    parts, done = [], 0
    for _, start, end in sorted(spans, key=lambda span: span.start):
        if start >= done:
            parts += [text[done:start], "[redacted]"]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def redact_json(value: Any) -> Any:
    """A JSON value with each of its texts redacted, for reports that quote files with errors."""
    return with_texts_changed(value, redact)


def with_texts_changed(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with `change` applied to each text in it, keys too."""
    if isinstance(value, dict):
        return dict(with_texts_changed(list(value.items()), change))
    if isinstance(value, list | tuple):
        return [with_texts_changed(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _suspects(text: str) -> str:
    """A short text that holds the prefix of each rule that may match `text`.

    Most keys make one word of 20 characters or more with their prefix, and prose has few of those.
    Any other prefix is looked for in the whole text, after a cheaper sign of its rule.
    """
    words = _long_words(text.encode(errors="surrogatepass"))
    if words and max(map(len, words)) >= 40:  # The length of an AWS secret key.
        words += [prefix for prefix in ("ecret", "ECRET") if prefix in text]
    for sign, prefix in ("V", "PRIVATE KEY"), ("@", "://"), ("=", "assword="):
        if sign in text and prefix in text:
            words.append(prefix)
    return " ".join(words)


def _long_words(data: bytes) -> list[str]:
    shape, end, words = data.translate(_SHAPES) + b" ", 0, []
    while (found := shape.find(_END_OF_LONG_WORD, end)) >= 0:
        end = found + len(_END_OF_LONG_WORD) - 1
        words.append(data[shape.rfind(b" ", 0, found) + 1 : end].decode())
    return words


@cache
def _pattern(rule: _KeyFormat) -> re.Pattern[str]:
    prefix = re.escape(rule.prefix)
    # The look-behind follows the prefix, so that `re` can skip from one prefix to the next.
    if rule.prefix not in _ANYWHERE:
        word = r"\w-" if rule.prefix == "eyJ" else "A-Za-z0-9"  # "eyJ" recurs inside its token.
        escaped = "|".join(f"(?<={escape}{prefix})" for escape in _ESCAPES)
        prefix += f"(?:(?<![{word}]{prefix})|{escaped})"
    return re.compile(prefix + rule.rest, re.ASCII)


def _is_random(secret: str, rule: _KeyFormat) -> bool:
    """Count what is left without filler words, repeats (`xxxx`, `abab`) and runs (`abc123`)."""
    parts = re.split("[-_]", secret)
    if len(parts) > 2:
        parts = [part for part in parts if not re.fullmatch("[a-z]{2,15}|[A-Z]{2,15}", part)]
    rest = re.sub(_FILLER, "", "".join(parts), flags=re.IGNORECASE)
    return sum(ord(b) - ord(a) not in (0, 1) for a, b in set(pairwise(rest))) >= rule.random


def _is_password_in_url(match: re.Match[str]) -> bool:
    password = match[1]
    user = match.string[match.start() + 3 : match.start(1) - 1] if match[0][0] == ":" else ""
    if re.fullmatch(f"{_VARIABLE}|{_REGEX}|{_INSTRUCTION}", password) or _is_port(match, user):
        return False
    # In `shop:shop@localhost`, the user's name stands in for a password.
    rest = password.removeprefix(user) if re.fullmatch(r"[a-z_-]{2,20}\d?", user) else password
    rest = re.sub(rf"{_URL_FILLER}|x{{3,}}|[-_.*…•!]", "", rest, flags=re.IGNORECASE)
    return len(password) > 1 and rest not in "1234567890"


def _is_port(match: re.Match[str], user: str) -> bool:
    """Whether what looks like a user and a password is a host and a port: `host:8443/@scope`."""
    if not re.match(rf"([0-9]{{1,5}}|(?i:port)|{_VARIABLE})([/?,;)']|[^\0-\xff])", match[1]):
        return False
    port, _, path = match[1].partition("/")
    if not port.isdigit() or re.search(r"[?&;]\w+=|(^|/)$|[^\0-\xff]", path):
        return True
    # Digits and a slash may also start a password. The name of a database holds no `@`.
    scheme = match.string[max(0, match.start() - 30) : match.start()]
    if re.search(r"(sql|postgres|maria|mongo|redis|amqp)[\w+]*\Z", scheme):
        return False
    is_host = user == "localhost" or ("." in user and "@" not in user)
    is_word = path == path.lower() and len(re.findall("[0-9][a-z]", path)) < 2
    return is_host or "/" in path or is_word


def may_label_a_password(text: str) -> bool:
    """A quick test, which spares most texts the patterns."""
    lower = text.lower()
    return "pass" in lower or "pwd" in lower or "secret" in lower


def _find_passwords(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each value that is assigned to a password or a secret, and is like one.

    It is like one if it mixes letters with digits or symbols, and is none of what sample code and
    instructions put there: a variable, a call, a path, the name of something, or a placeholder.
    """
    for match in re.finditer(_ASSIGNMENT, text):
        group = "quoted" if match["quote"] else "bare"
        value = match[group]
        if group == "bare":  # It ends before the sentence, the next setting or an escaped line end.
            value = re.split(r"\\[nrt]|[;&,]\w+=", value)[0].rstrip(".,;:)]}>\\")
        is_a_name = match["secret"] and re.fullmatch(_NAME_OF_A_SECRET, value)
        if not is_a_name and _looks_like_a_password(value, is_quoted=group == "quoted"):
            yield match.start(group), match.start(group) + len(value)


def _looks_like_a_password(value: str, is_quoted: bool) -> bool:
    if len(value) < 6 or len(re.sub(_PASSWORD_FILLER, "", value)) < 3:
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
