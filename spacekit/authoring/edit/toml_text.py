"""Write and delete one table of a TOML file, keeping the file's comments and layout."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from spacekit.core.errors import RefusedError
from spacekit.core.text import lines_of

TomlPath = tuple[str, ...]


def with_table(path: str, text: str, route: TomlPath, values: Mapping[str, object] | None) -> str:
    """`text`, of the file `path`, with these keys set. None deletes a key, or the whole table."""
    from tomlkit.exceptions import TOMLKitError

    with suppress(TOMLKitError, ValueError, TypeError, AttributeError):
        expected = _settings(text, route)
        parent = _at(expected, route[:-1])
        if values is None:
            del parent[route[-1]]
        else:
            parent[route[-1]] = _without_none({**parent.get(route[-1], {}), **values})
        changed = _without(text, route) if values is None else _with(text, route, values)
        if _settings(changed, route) == expected:
            return changed
    raise RefusedError(
        f"{path} has a layout that this edit cannot keep. Nothing was written.",
        f"Write each table with a header such as [{'.'.join(route)}], and its keys on the lines "
        "below.",
    )


def _settings(text: str, route: TomlPath) -> dict[str, Any]:
    """With the table above `route`, so that it does not matter whether that is spelled out."""
    return {**{key: {} for key in route[:-1][:1]}, **tomllib.loads(text)}


def _at(table: Any, route: TomlPath) -> Any:
    return reduce(lambda above, key: above[key], route, table)


def _without_none(values: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in values.items() if value not in (None, "")}


def _with(text: str, route: TomlPath, values: Mapping[str, object]) -> str:
    import tomlkit

    if route[-1] not in _at(_settings(text, route), route[:-1]):
        # At the end, the new table comes between no comment and what that comment is about.
        nested = reduce(lambda inner, key: {key: inner}, route[::-1], _without_none(values))
        return text + ("\n" if text else "") + tomlkit.dumps(nested)
    document = tomlkit.parse(text)
    table = _at(document, route)
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif key in table and table[key] != value:
            table[key] = value
    text = tomlkit.dumps(document)
    for key, value in _without_none(values).items():
        if key not in table:
            text = _with_new_key(text, route, key, value)
    return text


def _with_new_key(text: str, route: TomlPath, key: str, value: object) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    _at(document, route)[key] = value
    old, new = lines_of(text), lines_of(tomlkit.dumps(document))
    if len(new) == len(old) + 1:
        place = _first_difference(old, new)
        new.insert(_end_of_keys(old[:place]), new.pop(place))
    return "".join(new)


def _without(text: str, route: TomlPath) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    del _at(document, route[:-1])[route[-1]]
    old, new = lines_of(text), lines_of(tomlkit.dumps(document))
    start = _first_difference(old, new)
    deleted = old[start : start + len(old) - len(new)]
    below = "".join(deleted[_end_of_keys(deleted) :]).lstrip("\n") + "".join(new[start:])
    above = "".join(new[:start])
    if not below and above.endswith("\n\n"):  # The blank line came with the table.
        above = above.removesuffix("\n")
    return above + below if (above + below).strip() else ""


def _first_difference(old: list[str], new: list[str]) -> int:
    return next((n for n, line in enumerate(new) if old[n : n + 1] != [line]), len(new))


def _end_of_keys(lines: list[str]) -> int:
    """tomlkit takes the comments below a table's last key for its own, but they head the next."""
    return max((n for n, line in enumerate(lines, 1) if not re.match(r"\s*(#|$)", line)), default=0)
