"""Find personal data in examples: they are often pasted from real tickets, and then shipped."""

import re
from collections.abc import Iterator
from itertools import islice

from spacekit.definitions.findings import Finding, Location
from spacekit.definitions.memory import Memory

_PATTERN = re.compile(
    r"(?<![\w.+-])(?P<email>[\w.+-]{1,64}+@(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24})"
    r"|(?<![\w.-])(?P<card>[2-6][0-9]{3}(?:[ -]?[0-9]{4}){3}|3[0-9]{3}[ -]?[0-9]{6}[ -]?[0-9]{5})"
    r"(?![\w-])"
)
_MOST_FINDINGS = 20


def personal_data(memory: Memory) -> Iterator[Finding]:
    if memory.kind != "examples":
        return
    found = filter(_is_personal, _PATTERN.finditer(memory.seed))
    for match in islice(found, _MOST_FINDINGS):
        line, column = Location.of(memory.seed, match.start())
        yield Finding.at(
            memory.path,
            Location(memory.seed_line + line - 1, column),
            "personal-data",
            f"An example holds {'an e-mail address' if match['email'] else 'a card number'}.",
            "Replace it with a placeholder such as [customer]: seeds ship to every deployment.",
        )


def _is_personal(match: re.Match[str]) -> bool:
    """Any e-mail address counts, and a card number if it passes the Luhn check."""
    if match["email"]:
        return True
    digits = [int(digit) for digit in reversed(match["card"]) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
