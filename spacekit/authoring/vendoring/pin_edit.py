"""Write and delete pins in `spacekit.toml`, keeping its comments and its layout."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from spacekit.definitions.space_file import SPACE_FILE
from spacekit.errors import RefusedError


def with_pin(text: str, name: str, values: Mapping[str, str | None] | None) -> str:
    """`text` with these keys set in the pin. None deletes a key, or the whole pin."""
    from tomlkit.exceptions import TOMLKitError

    expected = _settings(text)
    if values is None:
        del expected["vendor"][name]
    else:
        merged = {**expected["vendor"].get(name, {}), **values}
        expected["vendor"][name] = {key: value for key, value in merged.items() if value}
    with suppress(TOMLKitError, ValueError):
        changed = _without(text, name) if values is None else _with(text, name, values)
        if _settings(changed) == expected:
            return changed
    raise RefusedError(
        f"{SPACE_FILE} has a layout that this edit cannot keep. Nothing was written.",
        "Write each pin as a table: [vendor.NAME], and its keys on the lines below.",
    )


def _settings(text: str) -> dict[str, Any]:
    return {"vendor": {}, **tomllib.loads(text)}


def _with(text: str, name: str, values: Mapping[str, str | None]) -> str:
    import tomlkit

    document: Any = tomlkit.parse(text)
    if name not in document.get("vendor", {}):
        # At the end, the new table comes between no comment and what that comment is about.
        pin = {key: value for key, value in values.items() if value}
        gap = "\n" if text and not text.endswith("\n\n") else ""
        return text + gap + tomlkit.dumps({"vendor": {name: pin}})
    table = document["vendor"][name]
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif key in table and table[key] != value:
            table[key] = value
    text = tomlkit.dumps(document)
    for key, value in values.items():
        if value and key not in table:
            text = _with_new_key(text, name, key, value)
    return text


def _with_new_key(text: str, name: str, key: str, value: str) -> str:
    import tomlkit

    document: Any = tomlkit.parse(text)
    document["vendor"][name][key] = value
    old, new = _lines(text), _lines(tomlkit.dumps(document))
    if len(new) == len(old) + 1:
        place = _first_difference(old, new)
        new.insert(_end_of_keys(old[:place]), new.pop(place))
    return "".join(new)


def _without(text: str, name: str) -> str:
    import tomlkit

    document: Any = tomlkit.parse(text)
    del document["vendor"][name]
    old, new = _lines(text), _lines(tomlkit.dumps(document))
    start = _first_difference(old, new)
    deleted = old[start : start + len(old) - len(new)]
    below = "".join(deleted[_end_of_keys(deleted) :]).lstrip("\n")
    kept = "".join([*new[:start], below, *new[start:]])
    return kept.rstrip("\n") + "\n" if kept.strip() else ""


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _first_difference(old: list[str], new: list[str]) -> int:
    return next((n for n, line in enumerate(new) if old[n : n + 1] != [line]), len(new))


def _end_of_keys(lines: list[str]) -> int:
    """tomlkit takes the comments below a table's last key for its own, but they head the next."""
    return max((n for n, line in enumerate(lines, 1) if not re.match(r"\s*(#|$)", line)), default=0)
