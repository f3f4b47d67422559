"""Find credentials in text, offline and in linear time.

A rule matches a provider's format. The match counts only if its secret part looks random, so
documentation placeholders pass, while a real key with `EXAMPLE` appended to it does not.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple


class Credential(NamedTuple):
    kind: str
    start: int
    end: int


class _Rule(NamedTuple):
    kind: str
    prefix: str
    """Literal text that starts a match. Text without it costs one substring search."""
    rest: str
    """The pattern after the prefix. Group 1 is the secret part."""
    random: int
    """How many unpredictable characters make the secret part real."""


_URL = "password in a URL"
_KEY_LINES = (
    r"(?:\s|\\[rn]|[>\"'+#]|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,80}){0,40}+"
    r"((?:[A-Za-z0-9+/=]{16,}+(?:\s|\\[rn]|[>\"'#])*+)++[A-Za-z0-9+/=]*+)"
)
_AWS_SECRET = r"(?i:[_ -]?access[_ -]?key)[\"'\s:=>]{1,12}([A-Za-z0-9/+]{40,})"
_RULES = (
    _Rule("private key", "PRIVATE KEY", r"(?: BLOCK)?-----" + _KEY_LINES, 20),
    _Rule(_URL, "://", r"[^\s:/]{0,256}+:([^\s\"`]{1,256}?)@(?=[\w\[<${%][^\s/@]{0,256}+(?!@))", 0),
    _Rule(_URL, "assword=", r"(?<=[?&;][Pp]assword=)([^\s&;\"'`]{1,256})", 0),
    _Rule("token in a URL", "://", r"([A-Za-z0-9]{32,256}+)@(?=\w)", 20),
    _Rule("JSON Web Token", "eyJ", r"[\w-]{8,}+\.[\w-]{3,}+\.([\w-]{20,})", 14),
    _Rule("AWS access key", "AKIA", r"([A-Z0-9]{16,})", 9),
    _Rule("AWS access key", "ASIA", r"([A-Z2-7]{16})(?![A-Z0-9])", 9),
    _Rule("AWS secret key", "ecret", _AWS_SECRET, 32),
    _Rule("AWS secret key", "ECRET", _AWS_SECRET, 32),
    _Rule("GitHub token", "gh", r"[pousr]_([A-Za-z0-9]{30,})", 18),
    _Rule("GitHub token", "github_pat_", r"(\w{40,})", 24),
    _Rule("GitLab token", "glpat-", r"([\w-]{20,})", 12),
    _Rule("Anthropic key", "sk-ant-", r"([\w-]{32,})", 20),
    _Rule(
        "OpenAI key", "sk-", r"(?:(?:proj|svcacct|admin|None|or-v1)-|(?=\w{32}))([\w-]{32,})", 20
    ),
    _Rule("Google API key", "AIza", r"([\w-]{35,})", 20),
    _Rule("Google OAuth secret", "GOCSPX-", r"([\w-]{24,})", 15),
    _Rule("Google OAuth token", "ya29.", r"([\w.-]{40,})", 24),
    _Rule("Slack token", "xox", r"[abeprs]-([A-Za-z0-9-]{24,})", 16),
    _Rule("Slack token", "xapp-", r"(\d-[A-Za-z0-9-]{24,})", 16),
    _Rule("Slack webhook", "hooks.slack.com/", r"[a-z]+/\w+/\w+/(\w{20,})", 14),
    _Rule("Stripe key", "k_live_", r"([A-Za-z0-9]{20,})", 14),
    _Rule("Stripe key", "k_test_", r"([A-Za-z0-9]{20,})", 14),
    _Rule("Stripe webhook secret", "whsec_", r"([A-Za-z0-9+/]{28,})", 16),
    _Rule("Hugging Face token", "hf_", r"([A-Za-z]{34})\b", 22),
    _Rule("spacekit token", "spacekit_", r"([0-9a-z]{52})\b", 30),
    _Rule("npm token", "npm_", r"([A-Za-z0-9]{36})\b", 22),
)
_PREFIXES = tuple({rule.prefix for rule in _RULES})
# These prefixes end ordinary words ("task-") or recur inside a token ("eyJ").
_STARTS_A_WORD = {"eyJ": r"\w-", "sk-": "A-Za-z0-9", "ASIA": "A-Za-z0-9"}

_FILLER = (
    "example|sample|placeholder|redacted|replace|changeme|insert|dummy|fake|your|here|secret"
    "|token|password"
)
_URL_FILLER = (
    f"{_FILLER}|passwd|pass|pwd|pw|postgresql|postgres|mysql|redis|mongo|guest|admin|root|user"
    "|test|demo|change|strong|secure|super|some|the|app|dev|api|key|foo|bar|abc|db|my|me|goes"
)


def find(text: str) -> Iterator[Credential]:
    """Every credential in `text`, rule by rule."""
    for rule in _RULES:
        if rule.prefix in text:
            for match in _pattern(rule).finditer(text):
                if _is_password(match[1]) if rule.kind == _URL else _is_random(match[1], rule):
                    start = match.start(1) if rule.kind.endswith("URL") else match.start()
                    yield Credential(rule.kind, start, match.end(1))


def first(text: str) -> Credential | None:
    return next(find(text), None) if any(map(text.__contains__, _PREFIXES)) else None


def redact(text: str) -> str:
    """`text` with each credential replaced by `[redacted]`."""
    return redact_spans(text, find(text))


def redact_spans(text: str, spans: Iterable[tuple[str, int, int]]) -> str:
    """`text` with `[redacted]` for each (kind, start, end). Spans that overlap become one."""
    parts, done = [], 0
    for _, start, end in sorted(spans, key=lambda span: span[1]):
        if start >= done:
            parts += [text[done:start], "[redacted]"]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def redact_json(value: Any) -> Any:
    """A JSON value with each of its texts redacted, for reports that quote files with errors."""
    if isinstance(value, dict):
        return {redact_json(key): redact_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_json(item) for item in value]
    return redact(value) if isinstance(value, str) else value


@cache
def _pattern(rule: _Rule) -> re.Pattern[str]:
    prefix = re.escape(rule.prefix)
    # The look-behind follows the prefix, so that `re` can skip from one prefix to the next.
    if before := _STARTS_A_WORD.get(rule.prefix):  # An escape, as in pasted JSON, ends a word too.
        prefix += rf"(?:(?<![{before}]{prefix})|(?<=\\[nrt]{prefix})|(?<=%\w\w{prefix}))"
    return re.compile(prefix + rule.rest, re.ASCII)


def _is_random(secret: str, rule: _Rule) -> bool:
    """Count what is left without filler words, repeats (`xxxx`, `abab`) and runs (`abc123`)."""
    parts = re.split("[-_]", secret)
    if len(parts) > 2:
        parts = [part for part in parts if not re.fullmatch("[a-z]{2,15}|[A-Z]{2,15}", part)]
    rest = re.sub(_FILLER, "", "".join(parts), flags=re.IGNORECASE)
    return sum(ord(b) - ord(a) not in (0, 1) for a, b in set(pairwise(rest))) >= rule.random


def _is_password(password: str) -> bool:
    variable = (
        r"\$\{.*\}|\$\(.*\)|\$[A-Z_][A-Z0-9_]*|\$[a-z_]+|\$env:\w+|#?\{.*\}|<.*>|\[.*\]|%\w+%"
        r"|%(\(\w+\))?s|[A-Z]+(_[A-Z]+)+"
    )
    # In `https://host:8443/@scope`, what follows the colon is a port.
    port_then_more = rf"([0-9]{{1,5}}|(?i:port)|{variable})[/?,;)'].*"
    if re.fullmatch(f"{variable}|{port_then_more}", password):
        return False
    rest = re.sub(rf"{_URL_FILLER}|x{{3,}}|[-_.*…•!]", "", password, flags=re.IGNORECASE)
    return len(password) > 1 and rest not in "1234567890"
