"""`spacekit.toml`: a Space's name, the pins of the seeds that it copies, and its clients."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from spacekit.core import limits
from spacekit.core.text import did_you_mean
from spacekit.definitions.clients import CLIENTS
from spacekit.definitions.content import check_credentials
from spacekit.definitions.document import decode
from spacekit.definitions.findings import (
    TOP,
    DefinitionError,
    FileError,
    FilePosition,
    Finding,
    Report,
    errors,
)
from spacekit.definitions.names import AGENT, MEMORY, SPACE_FILE, is_space_name
from spacekit.definitions.sources.source import Source

_TOP_KEYS = ("name", "vendor", "clients")
_PIN_KEYS = ("from", "ref", "path", "digest", "commit")


class Pin(NamedTuple):
    """A table `[vendor.NAME]`, whose memories are copied to `memory/NAME/`."""

    name: str
    source: str
    """A Space's folder, from this Space's, or a git URL."""
    ref: str | None
    path: str | None
    digest: str | None
    commit: str | None
    where: FilePosition


class ClientSettings(NamedTuple):
    """The table `[clients]`: whose instructions and seeds `sync` writes, and for which clients."""

    agent: str
    use: tuple[str, ...]
    where: FilePosition = TOP


class SpaceFile(NamedTuple):
    """As far as it could be read. A Space without the file has the defaults."""

    name: str | None = None
    pins: Mapping[str, Pin] = {}
    findings: tuple[Finding, ...] = ()
    clients: ClientSettings | None = None


def read_space_file(source: Source) -> SpaceFile:
    try:
        data = source.read(SPACE_FILE)
    except FileError as error:
        return SpaceFile(findings=(error.finding(SPACE_FILE),))
    return SpaceFile() if data is None else parse_space_file(data)


def parse_space_file(data: bytes) -> SpaceFile:
    report = Report(SPACE_FILE)
    try:
        if len(data) > limits.SPACE_FILE_BYTES:
            raise FileError("limit", "The file is past the limit of 64 KB.", "Shorten it.")
        text = decode(data)
        check_credentials(text, report)
        file = _Reader(text, report).read()
    except FileError as error:
        report.add_error(error)
        file = SpaceFile()
    return file._replace(findings=report.findings)


def check_pin_name(name: str) -> None:
    """Raises FileError unless `memory/NAME/` is one plain folder."""
    if "/" in name or MEMORY.name(name) != name:
        message = f"'{name[:80]}' cannot name one folder in memory/."
        raise FileError("bad-name", message, "Use a plain word, such as 'company'.")


class _Reader:
    def __init__(self, text: str, report: Report) -> None:
        self._text, self._report = text, report

    def read(self) -> SpaceFile:
        top = self._table(self._load(), "The file", _TOP_KEYS)
        if "name" in top and not is_space_name(top["name"]):
            expected = f"text of 1 to {limits.NAME_CHARACTERS} printable characters"
            self._reject("name", expected, 'Write it in quotes, as name = "billing".')
            del top["name"]
        tables = self._table(top.get("vendor", {}), "vendor")
        pins = (self._pin(name, table) for name, table in tables.items())
        clients = self._clients(top["clients"]) if "clients" in top else None
        return SpaceFile(top.get("name"), {pin.name: pin for pin in pins if pin}, (), clients)

    def _clients(self, given: object) -> ClientSettings | None:
        errors_before, where = self._report.fatal, self._where("clients")
        table = self._table(given, "clients", ("agent", "use"))
        agent, use = table.get("agent"), table.get("use", [])
        use = [use] if isinstance(use, str) else use
        if not (isinstance(use, list) and all(str(name) in CLIENTS for name in use)):
            expected = f"a list of {', '.join(CLIENTS)}"
            self._reject("use", expected, 'Write it as use = ["claude", "codex"].', after=where)
        if not table and isinstance(given, dict):
            return None
        try:
            agent = AGENT.name(agent if isinstance(agent, str) else "")
        except FileError:
            if isinstance(given, dict):
                message, help = "[clients] names no agent.", 'Add agent = "NAME".'
                self._report.add(where, "bad-setting", message, help)
        if self._report.fatal > errors_before:
            return None
        in_order = tuple(name for name in CLIENTS if name in use)
        return ClientSettings(str(agent), in_order, self._where("agent", where.line))

    def _load(self) -> dict[str, Any]:
        import tomllib

        for number, line in enumerate(self._text.split("\n"), 1):
            if line.count(".") > limits.SPACE_FILE_DOTS:
                message = f"This line is past the limit of {limits.SPACE_FILE_DOTS} dots."
                raise FileError("limit", message, "Shorten it.", FilePosition(number, 1))
        try:
            return tomllib.loads(self._text)
        except (ValueError, RecursionError) as error:
            place = re.search(r"line (\d+), column (\d+)", str(error))
            where = FilePosition(*map(int, place.groups())) if place else FilePosition()
            problem = str(error).partition(" (at ")[0]
            help = 'Write `key = "value"`, with text in quotes.'
            raise FileError("bad-toml", f"The TOML is not valid: {problem}.", help, where) from None

    def _pin(self, name: str, given: object) -> Pin | None:
        errors_before, where = self._report.fatal, self._where(name)
        try:
            check_pin_name(name)
        except FileError as error:
            self._report.add(where, error.code, error.message, error.help)
        table = self._table(given, name, _PIN_KEYS)
        for key, value in table.items():
            if not (isinstance(value, str) and value and value.isprintable()):
                self._reject(key, "text", "Put the value in quotes.", after=where)
        if "from" not in table and isinstance(given, dict):
            message = f"[vendor.{name}] does not say where its seeds come from."
            self._report.add(where, "bad-setting", message, 'Add from = "FOLDER-or-URL".')
        if self._report.fatal > errors_before:
            return None
        return Pin._make((name, *map(table.get, _PIN_KEYS), where))

    def _table(self, given: object, name: str, keys: tuple[str, ...] = ()) -> dict[str, Any]:
        """Without `keys`, any key is known."""
        if not isinstance(given, dict):
            header = "clients" if name == "clients" else "vendor.NAME"
            self._reject(name, "a table", f"Write [{header}], and its keys on the lines below.")
            return {}
        for key in given.keys() - set(keys) if keys else ():
            help = did_you_mean(key, keys, f"The keys are {', '.join(keys)}.")
            self._report.add(self._where(key), "unknown-setting", f"There is no key '{key}'.", help)
        return {key: value for key, value in given.items() if not keys or key in keys}

    def _reject(
        self, key: str, expected: str, help: str, after: FilePosition | None = None
    ) -> None:
        where = self._where(key, after.line if after else 1)
        self._report.add(where, "bad-setting", f"'{key}' must be {expected}.", help)

    def _where(self, key: str, first_line: int = 1) -> FilePosition:
        """tomllib gives no positions, so this is the first line that seems to have the key."""
        pattern = re.compile(rf"""[^#=]*?(?<![\w-])(["']?{re.escape(key)}["']?)\s*[=.\]]""")
        for number, line in enumerate(self._text.split("\n")[first_line - 1 :], first_line):
            if key in line and (found := pattern.match(line)):
                return FilePosition(number, found.start(1) + 1)
        return FilePosition()


def space_name(source: Source) -> str | None:
    """The name by which a Space claims an instance. Raises if an error may be hiding it."""
    file = read_space_file(source)
    if file.name is None and (found := errors(file.findings)):
        raise DefinitionError(found)
    return file.name
