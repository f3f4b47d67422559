"""What mem0's exports hold: from Python or TypeScript, self-hosted or from the hosted service."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from spacekit.errors import RefusedError

_DAY_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def python_name(field: str) -> str:
    """The TypeScript client has `userId` for `user_id`."""
    return re.sub(r"(?<=[a-z0-9])[A-Z]", lambda capital: f"_{capital[0].lower()}", field)


def last_day(details: Mapping[str, Any]) -> date | None:
    """The day until which a record holds. The self-hosted TypeScript one has it in `metadata`."""
    if not (given := details.get("expiration_date") or details.get("expirationDate")):
        return None
    text, days = str(given).strip(), set[date]()
    with suppress(ValueError):
        return datetime.fromisoformat(text).date()
    for form in _DAY_FORMATS:
        with suppress(ValueError):
            days.add(datetime.strptime(re.sub(r"[\s/.,-]+", " ", text), form).date())  # noqa: DTZ007
    if len(days) == 1:
        return days.pop()
    problem = "could have the day or the month first" if days else "is not a date"
    raise RefusedError(f"Its expiration_date {problem}.", "Write it as 2031-04-05.")


class Pages:
    """The objects around the lists of records. Each user's are one answer, or several pages."""

    def __init__(self) -> None:
        self.relations = 0
        """How many edges of mem0's graph they have."""
        self._records, self._last_pages = Counter[int](), Counter[int]()
        """By the `count` that a page gives for its whole listing."""
        self._seen: set[int] = set()

    def note(self, fields: Mapping[str, Any], first: object, records: int) -> None:
        """`first` is the first record, by which a page that was saved twice counts once."""
        if isinstance(relations := fields.get("relations"), list):
            self.relations += len(relations)
        count, mark = fields.get("count"), hash(json.dumps(first))
        if type(count) is int and records and mark not in self._seen:
            self._seen.add(mark)
            self._records[count] += records
            self._last_pages[count] += not fields.get("next")

    def require_all(self) -> None:
        for count, records in self._records.items():
            if records != count * self._last_pages[count]:
                raise RefusedError(
                    f"The file lacks a page: mem0 counted {count:,} records for a listing, and the "
                    f"pages with that count hold {records:,}. Nothing was remembered.",
                    "Save every page until `next` is null, while nothing writes to mem0.",
                )
