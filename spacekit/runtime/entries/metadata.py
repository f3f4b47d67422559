"""What a caller's metadata may be, and the filters that find entries by it or by their date."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeGuard

from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.core.key_values import exact_pair
from spacekit.core.text import canonical_json
from spacekit.core.times import TimeRange
from spacekit.runtime.input_checks import check_text
from spacekit.store.entries import EntryFilter, stored_pair

Metadata = Mapping[str, object]


def checked_metadata(metadata: object) -> str:
    """The stored form. No message repeats a key or a value."""
    if not _is_object(metadata) or not all(map(is_plain, metadata.values())):
        raise RefusedError(
            "The metadata must be a flat JSON object: its values are texts, numbers, true, false "
            "or null.",
            'Write it as {"category": "food", "ticket": 9322}.',
        )
    pairs = dict(metadata)
    compact = json.dumps(pairs, ensure_ascii=False, separators=(",", ":"))
    if (size := len(compact.encode(errors="replace"))) > limits.METADATA_BYTES:
        raise RefusedError(
            f"The metadata has {size:,} bytes as JSON, past the limit of 4 KB.",
            "Keep the rest elsewhere, and refer to it.",
        )
    check_text("The metadata", as_lines(pairs))
    return canonical_json(pairs)


def as_lines(metadata: Metadata) -> str:
    """Plain text to search for what must not be stored, which JSON's escapes could hide."""
    return "\n".join(f"{key}: {value}" for key, value in metadata.items())


def checked_entry_filter(where: object, period: TimeRange) -> EntryFilter:
    """`where` maps each key to a value, or to a list of values of which any will do."""
    if where is None:
        return EntryFilter((), *period)
    if _is_object(where):
        choices = {k: v if isinstance(v, list | tuple) else [v] for k, v in where.items()}
        values = [value for some in choices.values() for value in some]
        if (
            all(choices.values())
            and len(values) <= limits.WHERE_VALUES
            and all(map(is_plain, values))
        ):
            pairs = (_pairs_to_match(key, some) for key, some in choices.items())
            return EntryFilter(tuple(pairs), *period)
    raise RefusedError(
        "`where` must map keys of the metadata to values, or to lists of values, and have at most "
        f"{limits.WHERE_VALUES} values.",
        'Write it as {"category": "food"} or {"category": ["food", "drink"]}.',
    )


def written_where(items: Iterable[str] | None) -> dict[str, list[Any]] | None:
    """The argument `where`, from a command line or a URL. Each item is KEY=VALUE or JSON."""
    wanted: dict[str, list[Any]] = {}
    for written in items or ():
        for key, values in _written_choices(written).items():
            wanted.setdefault(key, []).extend(values if isinstance(values, list) else [values])
    return wanted or None


def _written_choices(written: str) -> dict[str, Any]:
    try:
        if written.lstrip().startswith("{"):
            return dict(json.loads(written))
        key, text = exact_pair("`where`", written)
    except (ValueError, RecursionError, RefusedError):
        raise RefusedError(
            """Write each `where` as KEY=VALUE or as a JSON object: '{"category": "food"}'."""
        ) from None
    with suppress(ValueError):
        if re.fullmatch(r"true|false|null|-?[0-9.]+", text):
            return {key: [text, json.loads(text)]}  # Nothing tells the text 2 from the number.
    return {key: text}


def _pairs_to_match(key: str, values: Sequence[object]) -> tuple[str, ...]:
    """JSON has one kind of number, so 2 finds 2.0 too."""
    whole = [
        v for v in values if isinstance(v, int | float) and type(v) is not bool and v == int(v)
    ]
    spellings = [*values, *map(int, whole), *map(float, whole)]
    return tuple(dict.fromkeys(stored_pair(key, value) for value in spellings))


def _is_object(value: object) -> TypeGuard[Metadata]:
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


def is_plain(value: object) -> bool:
    """Whether `value` can stand in flat JSON."""
    if isinstance(value, int):
        return abs(value) < 10**300
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | None)
