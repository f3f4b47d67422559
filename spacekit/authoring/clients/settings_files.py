"""Put spacekit's settings into a client's JSON or TOML file, and take them out without a trace."""

import tomllib
from collections.abc import Mapping
from typing import Any

from spacekit.authoring.clients.project import ClientsRecord, Project
from spacekit.authoring.edit.json_text import JsonNode, JsonPath, JsonText, NotJsonError
from spacekit.authoring.edit.toml_text import TomlPath, with_table
from spacekit.core.errors import RefusedError
from spacekit.core.text import lines_of

_NEW_JSON = "{}\n"

_TOML_MARK = "  # Added by `spacekit install`.\n"


class JsonSettings:
    """Each change is planned in `project` at once."""

    def __init__(self, project: Project, record: ClientsRecord, path: str) -> None:
        self._project, self._was_empty, self._path = project, record.was_empty, path
        text = project.exact_text(path)
        self._has_text = bool(text.strip())
        try:
            self._json = JsonText(text if self._has_text else _NEW_JSON)
        except NotJsonError as error:
            message = f"{path}:{error.line}: The JSON is not valid."
            raise RefusedError(message, "Mend it. Nothing was written.") from None
        self._as_found = {
            route: self._json.source(value)
            for route, value in _empty_containers(self._json.root, ())
        }

    def get(self, route: JsonPath) -> Any:
        value = self._json.find(route)
        return value.data if value else None

    def set(self, route: JsonPath, data: object) -> None:
        if not (value := self._json.find(route)):
            self._json.add(self._container(route[:-1], {}), data, str(route[-1]))
        elif value.data != data:
            self._json.replace(value, data)
        self._save()

    def append(self, route: JsonPath, data: object) -> None:
        self._json.add(self._container(route, []), data)
        self._save()

    def remove(self, route: JsonPath) -> None:
        if (parent := self._json.find(route[:-1])) and (value := self._json.find(route)):
            self._json.remove(parent, value)
            self._tidy(route[:-1])

    def _container(self, route: JsonPath, empty: dict[str, Any] | list[Any]) -> JsonNode:
        if not (value := self._json.find(route)):
            self._json.add(self._container(route[:-1], {}), empty, str(route[-1]))
            return self._container(route, empty)
        if type(value.data) is not type(empty):
            what = "an object" if empty == {} else "a list"
            message = f"In {self._path}, {'.'.join(map(str, route)) or 'the whole'} is not {what}."
            raise RefusedError(message, "Mend it. Nothing was written.")
        if not value.children and self._has_text and route in self._as_found:
            self._was_empty[self._name(route)] = self._as_found[route]
        return value

    def _tidy(self, route: JsonPath) -> None:
        """Remove what is left empty, unless it was there before."""
        value = self._json.find(route)
        assert value
        if not value.children:
            earlier = self._was_empty.pop(self._name(route), None)
            has_comments = bool(self._json.source(value)[1:-1].strip())
            if earlier is not None and not has_comments:
                self._json.replace_source(value, earlier)
            elif route and not has_comments:
                self.remove(route)
                return
            elif earlier is None and "".join(self._json.text.split()) == "{}":
                blank = self._was_empty.pop(self._path, None)
                self._project.set_data(self._path, None if blank is None else blank.encode())
                return
        self._save()

    def _name(self, route: JsonPath) -> str:
        return f"{self._path}#/{'/'.join(map(str, route))}"

    def _save(self) -> None:
        data = self._project.data(self._path)
        if data is not None and not self._project.exact_text(self._path).strip():
            self._was_empty[self._path] = data.decode()  # Whole, to be put back byte for byte.
        self._project.set_exact_text(self._path, self._json.text)


def _empty_containers(value: JsonNode, route: JsonPath) -> list[tuple[JsonPath, JsonNode]]:
    """The empty objects and lists that are reached by keys alone."""
    if value.data in ({}, []):
        return [(route, value)]
    members = (child for child in value.children if child.key is not None)
    return [found for one in members for found in _empty_containers(one, (*route, str(one.key)))]


def read_toml(project: Project, path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(project.text(path) or "")
    except ValueError as error:
        message = f"{path}: The TOML is not valid: {error}."
        raise RefusedError(message, "Mend it. Nothing was written.") from None


def set_top_keys(project: Project, path: str, numbers: Mapping[str, int]) -> None:
    """Replace the TOML keys that `install` added before. One that people set keeps its value."""
    if (text := project.text(path)) is not None:
        own = "".join(line for line in lines_of(text) if not line.endswith(_TOML_MARK))
        project.set_text(path, own)
        new = (
            f"{k} = {v}{_TOML_MARK}"
            for k, v in numbers.items()
            if k not in read_toml(project, path)
        )
        project.set_text(path, "".join(new) + own)


def set_table(
    project: Project,
    record: ClientsRecord,
    path: str,
    route: TomlPath,
    values: Mapping[str, object] | None,
) -> None:
    """None removes the table, and then the file if it was made for that."""
    before = project.text(path)
    if before is not None and not before.strip():
        record.was_empty[path] = before
    after = with_table(path, before or "", route, values)
    project.set_text(path, after or record.was_empty.pop(path, None))
