"""Read typed settings from YAML nodes, as the author meant them."""

import math
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import TypeVar

from spacekit.core.text import did_you_mean, nearest, storable
from spacekit.definitions.findings import CODES, TOP, FileError, FilePosition, Report
from spacekit.definitions.names import FileKind
from spacekit.definitions.yaml_nodes import KeyedNode, Node, duplicate_key

_Word = TypeVar("_Word", bound=str)

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS_OF_THEIR_OWN = frozenset(
    """memo memoir modal mode modes module motel score scores shard shards shares slope
    hard shaded shaped inscription prescription""".split()  # noqa: SIM905
)
"""Real words that authors use as keys. They resemble a setting, but are not typos of one."""


def fold(key: str) -> str:
    """`Retention-Days`, `retention days` and `retentionDays` all name one setting."""
    return "".join(key.casefold().split()).replace("-", "").replace("_", "")


@lru_cache(maxsize=1024)
def _match_setting(key: str, known: tuple[str, ...]) -> tuple[str | None, bool]:
    """The setting that `key` names (True) or resembles (False)."""
    for name in known:
        if fold(name) == fold(key):
            return name, True
    if fold(key) == "retention" and "retention_days" in known:
        return "retention_days", False
    if fold(key) in _WORDS_OF_THEIR_OWN:
        return None, False
    return nearest(key, known, cutoff=0.8), False


def _split_at_commas(nodes: Sequence[Node]) -> list[Node]:
    split = []
    for node in nodes:
        values = node.value.split(",") if isinstance(node.value, str) else []
        split += [node._replace(value=value.strip()) for value in values] or [node]
    return split


def _choice_in(node: Node, choices: Collection[_Word]) -> _Word | None:
    return next((choice for choice in choices if fold(choice) == fold(str(node.value))), None)


def pairs_named(header: Node, *names: str) -> list[KeyedNode]:
    return [pair for key, pair in header.pairs.items() if fold(key) in map(fold, names)]


def choices_at_top(
    header: Node, name: str, choices: Collection[_Word], report: Report
) -> tuple[_Word, ...]:
    """The values of a key that is a setting only if all of them are `choices`.

    Otherwise the key is the author's own. It gets a warning only if it looks like a slip.
    """
    found: list[_Word] = []
    for pair in pairs_named(header, name):
        nodes = [node for node in _split_at_commas(pair.node.items) if node.value]
        if all(chosen := [_choice_in(node, choices) for node in nodes]):
            found += filter(None, chosen)
        elif any(nearest(str(node.value), choices, cutoff=0.8) for node in nodes):
            message = f"'{name}' has a value that is not the setting's, so it has no effect."
            help = f"As a setting, it takes only: {', '.join(choices)}."
            report.add(pair.key, "mistyped-setting", message, help)
    return tuple(found)


class Settings:
    """The known keys of one mapping. A bad value is reported, and gives the default."""

    def __init__(
        self,
        report: Report,
        node: Node | None,
        known: tuple[str, ...],
        *,
        within: str | None = None,
    ) -> None:
        """With `within`, the mapping's name in messages, a key that is not `known` is an error."""
        self.report = report
        self._pairs: dict[str, KeyedNode] = {}
        if node is None or node.value is None:
            return
        if not isinstance(node.value, dict):
            message = f"{within} must be a mapping of `key: value` lines."
            report.add(node.where, "bad-setting", message, f"Its keys are {', '.join(known)}.")
            return
        for key, pair in node.value.items():
            name, exact = _match_setting(key, known)
            if name and exact:
                if name in self._pairs:
                    report.add_error(duplicate_key(name, self._pairs[name].key, pair.key))
                self._pairs[name] = pair
            elif within:
                help = did_you_mean(key, known, f"The keys are {', '.join(known)}.")
                report.add(pair.key, "unknown-setting", f"{within} has no key '{key}'.", help)
            elif name:
                message = f"'{key}' is not a setting, so it has no effect."
                report.add(pair.key, "mistyped-setting", message, f"Did you mean '{name}'?")

    def node(self, name: str) -> Node | None:
        pair = self._pairs.get(name)
        return pair.node if pair and pair.node.value is not None else None

    def written(self, name: str) -> Node | None:
        """Like `node`, but also for a key that has no value."""
        return self._pairs[name].node if name in self._pairs else None

    def where(self, name: str) -> FilePosition:
        return self._pairs[name].key if name in self._pairs else TOP

    def __contains__(self, name: str) -> bool:
        return name in self._pairs

    def reject(self, name: str, expected: str, help: str, node: Node | None = None) -> None:
        node = node or self._pairs[name].node
        found = f", not '{node.value}'" if isinstance(node.value, str) else ""
        found = found if len(found) < 200 else ""
        self.report.add(node.where, "bad-setting", f"'{name}' must be {expected}{found}.", help)

    def text(self, name: str) -> str | None:
        node = self.node(name)
        if node and not (isinstance(node.value, str) and storable(node.value)):
            self.reject(name, "text", "Put the value in quotes.")
            return None
        return (str(node.value).strip() or None) if node else None

    def flag(self, name: str) -> bool:
        node = self.node(name)
        value = _TRUTH.get(str(node.value).strip().casefold()) if node else False
        if value is None:
            self.reject(name, "true or false", f"Write `{name}: true` or `{name}: false`.")
        return bool(value)

    def whole(self, name: str, low: int, high: int) -> int | None:
        if not (node := self.node(name)):
            return None
        written = str(node.value).strip()
        if re.fullmatch(r"[0-9]{1,18}|[0-9]{1,3}([,_ ][0-9]{3}){1,5}", written):
            number = int(re.sub("[,_ ]", "", written))
            if low <= number <= high:
                return number
        expected = f"a whole number from {low:,} to {high:,}"
        self.reject(name, expected, "Write the number in digits, with no unit.")
        return None

    def number(self, name: str, high: float, node: Node | None = None) -> float | None:
        if not (node := node or self.node(name)):
            return None
        try:
            number = float(str(node.value))
        except ValueError:
            number = math.nan
        if 0 <= number <= high:
            return number
        self.reject(name, f"a number from 0 to {high:,g}", "Write it with a point, as 0.25.", node)
        return None

    def choice(self, name: str, choices: Sequence[_Word]) -> _Word:
        """One of `choices`; the first is the default."""
        node = self.node(name)
        return (node and self.pick(name, node, choices)) or choices[0]

    def choices(self, name: str, choices: Collection[_Word]) -> tuple[_Word, ...]:
        """Any of `choices`, as a list or with commas between them."""
        nodes = _split_at_commas(self.items(name))
        return tuple(dict.fromkeys(filter(None, (self.pick(name, one, choices) for one in nodes))))

    def pick(self, name: str, node: Node, choices: Collection[_Word]) -> _Word | None:
        if choice := _choice_in(node, choices):
            return choice
        help = did_you_mean(str(node.value), choices, "Use one of them.")
        self.reject(name, f"one of {', '.join(choices)}", help, node)
        return None

    def items(self, name: str) -> list[Node]:
        """The items of a list. A single value is a list of one."""
        return node.items if (node := self.node(name)) else []

    def words(self, name: str) -> tuple[str, ...]:
        """Keys of the run's context or inputs, which must be passable as `KEY=VALUE`."""
        words = []
        for node in self.items(name):
            if isinstance(node.value, str) and re.fullmatch(r"\w[\w.:-]{0,255}", node.value):
                words.append(node.value)
            else:
                help = f"Use letters, digits, _ and -. For several, write `{name}: [one, two]`."
                self.reject(name, "a key or a list of keys", help, node)
        return tuple(dict.fromkeys(words))

    def file_name(self, name: str, node: Node, kind: FileKind) -> str | None:
        if not isinstance(node.value, str):
            self.reject(name, f"the name of a {kind.noun} file", "Write just the name.", node)
            return None
        try:
            return kind.name(node.value)
        except FileError as error:
            self.report.add(node.where, error.code, error.message, error.help)
            return None

    def renamed_from(self, kind: FileKind) -> tuple[str, ...]:
        names = (self.file_name("renamed_from", node, kind) for node in self.items("renamed_from"))
        return tuple(dict.fromkeys(name for name in names if name))

    def read_reserved(self, keys: tuple[str, ...] = ()) -> "Settings":
        """The settings under `spacekit:`. Their `ignore` is applied to this file's report."""
        node = self.node("spacekit")
        reserved = Settings(self.report, node, ("ignore", *keys), within="`spacekit:`")
        for node in reserved.items("ignore"):
            code = str(node.value).casefold()
            if code not in CODES:
                help = did_you_mean(code, CODES, "`spacekit validate` shows each finding's code.")
                self.report.add(node.where, "bad-ignore", "`ignore` has an unknown code.", help)
            elif not CODES[code].ignorable:
                message = f"'{code}' cannot be silenced."
                self.report.add(node.where, "bad-ignore", message, "Mend the file instead.")
            else:
                self.report.ignore |= {code}
        return reserved
