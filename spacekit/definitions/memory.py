"""A memory file's settings, seed and labels."""

import re
from dataclasses import dataclass, field
from typing import Literal

from spacekit.core import limits, personal_data
from spacekit.core.text import digest, storable
from spacekit.definitions.content import check_misplaced, check_uncut_description
from spacekit.definitions.document import Document
from spacekit.definitions.examples import Example, parse_examples
from spacekit.definitions.findings import FilePosition, Report
from spacekit.definitions.names import MEMORY
from spacekit.definitions.settings import Settings, choices_at_top, fold, pairs_named

_LABEL_KINDS = {"title": "title", "aliases": "alias", "alias": "alias", "tags": "tag", "tag": "tag"}
_BETWEEN_TAGS = re.compile(r",|(?<!\S)#")
_BARE_TAGS = re.compile(r"\s+(#\w.*)")

Kind = Literal["notes", "examples"]
KINDS: tuple[Kind, ...] = ("notes", "examples")
ReviewSetting = Literal["none", "required"]
_REVIEWS: tuple[ReviewSetting, ...] = ("none", "required")
OVERLAY_KEYS = ("scope", "shared", "retention_days", "max_entries")
_BEHAVIOUR_KEYS = (*OVERLAY_KEYS, "kind", "renamed_from")
KEYS = ("description", *_BEHAVIOUR_KEYS, "spacekit")
GUARD_KEYS = ("review", "refuse")
"""Under `spacekit:` these are always settings. At the top, they may be an author's own keys."""
_DEFAULT_MAX_ENTRIES = 10_000


@dataclass(frozen=True)
class Memory:
    """One `memory/<name>.memory.md`."""

    name: str
    description: str | None
    scope: tuple[str, ...] | None
    """None if unset; empty if the author wrote `scope: []`."""
    shared: bool
    retention_days: int | None
    max_entries: int
    kind: Kind
    renamed_from: tuple[str, ...]
    seed: str = field(repr=False)
    digest: str
    """The SHA-256 of the seed."""
    seed_line: int = field(compare=False)
    """The line of the file on which the seed starts."""
    examples: tuple[Example, ...] = field(compare=False, repr=False)
    locations: dict[str, FilePosition] = field(compare=False, repr=False)
    """Where each setting stands in the file."""
    review: ReviewSetting = "none"
    refuse: tuple[str, ...] = ()
    """The kinds of personal data that it does not take."""
    labels: tuple[str, ...] = field(default=(), compare=False)
    """Its title, aliases and tags. Like the author's other keys, they are no change in a diff."""
    refuses_nothing: bool = False
    """Whether it says `refuse: []`, which also lets evident card numbers in."""

    @property
    def refused_kinds(self) -> tuple[str, ...]:
        """What its entries must not hold: `refuse`, and the default."""
        return () if self.refuses_nothing else (*self.refuse, *personal_data.BY_DEFAULT)

    @property
    def names(self) -> tuple[str, ...]:
        """Its name, then the earlier ones under which entries may be stored."""
        return (self.name, *self.renamed_from)

    @property
    def path(self) -> str:
        return MEMORY.path(self.name)


def _read_labels(document: Document) -> tuple[str, ...]:
    """The distinct title, aliases and tags, in the header's order.

    These keys are the author's, often written for another program, so no shape of them is an error.
    """
    labels: list[str] = []
    lines = document.frontmatter.split("\n")
    for key, (_, node) in document.header.pairs.items():
        kind = _LABEL_KINDS.get(fold(key))
        if not kind:
            continue
        for item in node.items:
            text = item.value
            if text is None and kind == "tag":
                text = _bare_tags(item.where, lines)
            if not (isinstance(text, str) and storable(text)):
                continue
            if kind == "tag":
                labels += _BETWEEN_TAGS.split(text)
            elif kind == "alias" and item is node:  # In a list, "Lee, Kim" is one alias.
                labels += text.split(",")
            else:
                labels.append(text)
    return tuple(dict.fromkeys(filter(None, (" ".join(label.split()) for label in labels))))


def _bare_tags(where: FilePosition, lines: list[str]) -> str | None:
    """The tags of `tags: #tea #green`, which YAML takes for a comment."""
    line = lines[where.line - 1] if where.line <= len(lines) else ""
    match = _BARE_TAGS.match(line, where.column - 1)
    return match[1] if match else None


def read_memory(name: str, document: Document, report: Report) -> Memory:
    settings = Settings(report, document.header, KEYS)
    reserved = settings.read_reserved(GUARD_KEYS)
    if "review" in reserved and not reserved.node("review"):
        help = "Write `review: required`, or take the line out."
        report.add(reserved.where("review"), "bad-setting", "'review' has no value.", help)
    check_misplaced(document, _BEHAVIOUR_KEYS, report)
    check_uncut_description(document, settings.written("description"), report)
    if "scope" in settings and not settings.node("scope"):
        help = "Name a context key, or write `scope: []` if all callers share the entries."
        report.add(settings.where("scope"), "bad-setting", "'scope' has no value.", help)
    kind = settings.choice("kind", KINDS)
    review = [reserved.choice("review", _REVIEWS)]
    review += choices_at_top(document.header, "review", _REVIEWS, report)
    refuse = reserved.choices("refuse", personal_data.KINDS)
    refuse += choices_at_top(document.header, "refuse", personal_data.KINDS, report)
    lists = [
        reserved.node("refuse"),
        *(pair.node for pair in pairs_named(document.header, "refuse")),
    ]
    body, line = document.body, document.body_line
    return Memory(
        name=name,
        description=settings.text("description"),
        scope=settings.words("scope") if "scope" in settings else None,
        shared=settings.flag("shared"),
        retention_days=settings.whole("retention_days", 1, limits.RETENTION_DAYS),
        max_entries=settings.whole("max_entries", 1, limits.MAX_ENTRIES) or _DEFAULT_MAX_ENTRIES,
        kind=kind,
        renamed_from=settings.renamed_from(MEMORY),
        seed=body,
        digest=digest(body),
        seed_line=line,
        examples=parse_examples(body, line, report) if kind == "examples" else (),
        locations={key: settings.where(key) for key in KEYS if key in settings},
        review="required" if "required" in review else "none",
        refuse=tuple(dict.fromkeys(refuse)),
        labels=_read_labels(document),
        refuses_nothing=not refuse and any(node and node.value == [] for node in lists),
    )
