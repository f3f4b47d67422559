"""The ids of entries, runs, notebooks and tokens."""

import os
import re

ID_PATTERN = r"^[0-9a-z]{1,64}\Z"
SHORT_ID = 7
"""How many characters of an entry's id a prompt shows."""

_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"  # In sort order, and without look-alikes.
_BYTE_TO_DIGIT = (_DIGITS * 8).encode()


def new_id(length: int = 12) -> str:
    return os.urandom(length).translate(_BYTE_TO_DIGIT).decode()


def new_run_id(now: int) -> str:
    """Run ids sort by time, so that new events land at the end of their table."""
    milliseconds = now // 1000
    return "".join(_DIGITS[milliseconds >> shift & 31] for shift in range(40, -1, -5)) + new_id(7)


def is_id(value: object) -> bool:
    """Whether `value` could be an id. Anything else is safe to call unknown without a query."""
    return isinstance(value, str) and bool(re.match(ID_PATTERN, value))
