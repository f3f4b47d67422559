"""One person's export: all that an erasure of their context would take.

It is JSON Lines, or Markdown that can be sent to them.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import TypeVar

from spacekit.admin.erasure.what_is_erased import (
    ErasureSurvey,
    other_instances,
    survey,
    unknown_keys,
)
from spacekit.admin.reports.sessions import role_and_text
from spacekit.admin.transfer.export import Export
from spacekit.admin.transfer.export_format import HEADER
from spacekit.core import limits
from spacekit.core.errors import RefusedError
from spacekit.core.text import backticks_for, canonical_json, listed, one_line, visible
from spacekit.core.times import to_datetime
from spacekit.runtime.entries.entry import metadata_in
from spacekit.runtime.instance import Instance, log, require_all_instances
from spacekit.runtime.tools.file_text import is_file
from spacekit.runtime.tracing.redaction import without_user_text
from spacekit.store import entries, merges, overlays, proposals, transfer
from spacekit.store.database import Transaction, batches
from spacekit.store.deleting import statements
from spacekit.store.listing import Selection, instances
from spacekit.store.proposals import ProposalRow
from spacekit.store.rows import HISTORY_FIELDS, Address, Row, parts_in, stored_parts
from spacekit.store.transfer import Fields

_Written = TypeVar("_Written", Row, ProposalRow)

_LEFT_OUT = "[…]"
_TITLE = "# What is stored about you"
_SECTIONS = {
    "entry": ("What is remembered", "An assistant may be shown these notes when it serves you."),
    "history": ("Earlier notes", "These were replaced or removed. No assistant is shown them."),
    "proposal": ("Proposed changes", "An assistant asked for these, for a person to decide on."),
    "session": ("Conversations", "The messages as they were kept."),
    "run": ("Uses of an assistant", "When one ran for you, and what it was given and looked for."),
    "notebook": ("Notebooks", "These were made to keep notes on one task."),
    "token": ("Access tokens", "A program can use these to act for you. No secret is kept."),
}
_SECTION_OF = {"message": "session", "event": "run"}
_LABELS = {
    "key": "Subject",
    "label": "Label",
    "memory": "Memory",
    "agent": "Assistant",
    "instance": "Deployment",
    "context": "Kept under",
    "metadata": "Details",
    "reason": "Held because",
    "decision": "Decision",
    "remark": "Reason for it",
    "ended_how": "Since then",
}
_TIMES = {"stated": "Stated", "ended": "Ended", "used": "Last used", "expires": "Kept until"}


class PersonalExport(Export):
    kind = "one person's export in this format"

    def __init__(
        self,
        instance: Instance,
        wanted: Selection,
        all_instances: bool,
        only_instance: bool,
        as_markdown: bool,
    ) -> None:
        super().__init__(instance)
        self._wanted = wanted
        if not self._wanted.context:
            raise RefusedError("The context is empty, and would match everybody.", "Give a value.")
        self._all_instances, self._only_instance = all_instances, only_instance
        self._as_markdown = as_markdown
        self.counts["tokens"] = 0
        self.mark = _TITLE if as_markdown else '"context":'

    def check(self, tx: Transaction) -> None:
        if self._all_instances:
            require_all_instances(tx, self.instance.space, "Export one --instance at a time.")

    def header(self) -> Fields:
        return HEADER | {"context": self._wanted.context}

    def lines(self, records: Iterable[Fields]) -> Iterator[str]:
        if self._as_markdown:
            return _markdown(self._wanted.context, to_datetime(self.instance.now()), records)
        return super().lines(records)

    def found_in(self, tx: Transaction, wanted: Selection) -> ErasureSurvey:
        return survey(tx, wanted)

    def rows(self, tx: Transaction) -> Iterator[tuple[str, Fields]]:
        elsewhere, joint = list[str](), set[str]()
        for name in [self.instance.name] if self._only_instance else instances(tx):
            wanted = self._wanted._replace(instance=name)
            found = self.found_in(tx, wanted)
            if self._all_instances or name == self.instance.name:
                own = _OwnRows(tx, wanted, found, self.instance.now())
                yield from own.rows()
                joint |= own.joint
            elif not found.is_empty:
                elsewhere.append(name)
        warnings = self.warnings
        warnings += unknown_keys(tx, [self._wanted])
        warnings += other_instances(elsewhere, "export")
        if joint:
            warnings.append(
                "Some merges or files hold someone else's words beside this person's. Read them "
                f"before you send the export: {listed(sorted(joint))}."
            )
        for warning in warnings:
            log.warning("%s", one_line(warning))


class _OwnRows:
    """What an erasure's survey found in one instance, less the words of other callers.

    The rows have the form and the order of `transfer.rows`.
    """

    def __init__(self, tx: Transaction, wanted: Selection, found: ErasureSurvey, now: int) -> None:
        self._tx, self._wanted, self._found, self._now = tx, wanted, found, now
        self.joint: set[str] = set()
        """The ids of the merges and files whose text others have a part in."""
        self._joint_merges: set[entries.Version] = set()

    def rows(self) -> Iterator[tuple[str, Fields]]:
        tx, found = self._tx, self._found
        yield from self._overlays()
        for run in transfer.with_ids(tx, "runs", found.runs, "started"):
            yield from transfer.run_with_events(tx, run, self._now)
        for session in transfer.with_ids(tx, "sessions", found.sessions, "started"):
            # The snapshot only refers to what the first prompt showed, which is not theirs.
            yield from transfer.session_with_messages(tx, session | {"snapshot": None})
        made = {"notebooks": [*found.notebooks, *found.shared_notebooks], "tokens": found.tokens}
        for table, ids in made.items():
            yield from ((table, row) for row in transfer.with_ids(tx, table, ids, "created"))

    def _overlays(self) -> Iterator[tuple[str, Fields]]:
        tx, found = self._tx, self._found
        versions, proposed = defaultdict[int, set[entries.Version]](set), defaultdict(set)
        for version in found.versions:
            versions[version.overlay].add((version.id, version.version))
        for one in found.proposals:
            proposed[one.overlay].add((one.id, one.run))
        scoped = statements.overlays_scoped_to(tx, self._wanted)
        holding = filter(None, (overlays.by_id(tx, id) for id in {*versions, *proposed}))
        addresses = sorted(scoped | {one.address for one in holding}, key=Address.digest)
        for overlay in (one for some in batches(addresses) for one in overlays.find(tx, some)):
            address = overlay.address._asdict()
            if overlay.address in scoped:
                yield "overlays", address | {"position": overlay.position}
            for table, row in self._versions(versions[overlay.id]):
                yield table, address | row
            ids = {id for id, _ in proposed[overlay.id]}
            for proposal in proposals.with_ids(tx, ids, now=self._now):
                if (proposal.id, proposal.run) in proposed[overlay.id]:
                    lines = self._lines_of_others(entries.all_versions(tx, [proposal.entry]))
                    yield "proposals", address | self._own_part(proposal, lines)._asdict()
        self.joint.update(row.id for _, row in merges.made_from(tx, self._joint_merges))

    def _versions(self, wanted: set[entries.Version]) -> Iterator[tuple[str, Fields]]:
        by_table = {"entries": list[Fields](), "history": list[Fields]()}
        for id in sorted({id for id, _ in wanted}):
            stored: list[tuple[str, Row, tuple[object, ...]]]
            tx, now = self._tx, self._now
            stored = [("history", past.row, past[1:]) for past in entries.history(tx, [id], now)]
            stored += [("entries", row, ()) for row in entries.current(tx, [id], now).values()]
            versions = [row for _, row, _ in stored]
            words = words_of_others(tx, self._wanted, versions)
            lines = self._lines_of_others(versions)
            for table, row, ending in stored:
                if (row.id, row.version) in wanted:
                    values = (*self._own_part(_without(row, words), lines), *ending)
                    by_table[table].append(dict(zip(HISTORY_FIELDS, values, strict=False)))
        for table, rows in by_table.items():
            yield from ((table, row) for row in sorted(rows, key=lambda row: row["position"]))

    def _lines_of_others(self, versions: list[Row]) -> set[str]:
        """An edit of a file carries its earlier lines along. These are those that others began."""
        is_own: dict[str, bool] = {}
        for row in sorted(versions, key=lambda row: row.version, reverse=True):
            if is_file(row.key):
                lines = map(str.strip, row.text.split("\n"))
                is_own |= dict.fromkeys(lines, self._wanted.has_context(row.context))
        return {line for line in is_own if line and not is_own[line]}

    def _own_part(self, row: _Written, lines_of_others: set[str]) -> _Written:
        if lines_of_others and row.text:
            self.joint.add(row.id)  # A line that was only changed still has some of their words.
            lines = row.text.split("\n")
            shown = (_LEFT_OUT if line.strip() in lines_of_others else line for line in lines)
            row = row._replace(text="\n".join(shown)[: limits.ENTRY_CHARACTERS].strip())
        # A merge is theirs by any one part, and names the context of each.
        parts = parts_in(row.merged_from)
        own = [part for part in parts if self._wanted.has_context(part.context)]
        context = row.context
        if not self._wanted.has_context(context):
            # If no part is theirs, they wrote a part of an earlier merge.
            context = own[0].context if own else canonical_json(self._wanted.context)
        if own == parts and context == row.context:
            return row
        self.joint.add(row.id)
        if isinstance(row, Row):
            self._joint_merges.add((row.id, row.version))
        return row._replace(context=context, merged_from=stored_parts(own) if own else None)


def words_of_others(tx: Transaction, wanted: Selection, versions: list[Row]) -> set[Hashable]:
    """The keys and pairs of metadata that one entry's versions can only have inherited."""
    if not any(row.key or row.metadata for row in versions):
        return set()
    parts = {part.id for part in merges.all_parts(tx, versions)}
    own, others = set[Hashable](), set[Hashable]()
    for row in versions + entries.all_versions(tx, parts):
        words = own if wanted.has_context(row.context) else others
        words.update([row.key] if row.own_key else ())
        words.update(metadata_in(row.metadata).items() if row.own_metadata else ())
    return others - own


def _without(row: Row, words: set[Hashable]) -> Row:
    if not words:
        return row
    metadata = dict(metadata_in(row.metadata).items() - words)
    key = None if row.key in words else row.key
    return row._replace(key=key, metadata=canonical_json(metadata) if metadata else None)


def _markdown(context: Mapping[str, str], now: datetime, rows: Iterable[Fields]) -> Iterator[str]:
    """All stored text stands in fences."""
    sections = defaultdict[str, list[str]](list)
    for record in rows:
        kind = record["record"]
        if (section := _SECTION_OF.get(kind, kind)) in _SECTIONS:
            sections[section] += _lines_of(kind, record)
    yield from (_TITLE, "", f"All that was stored under {_code(context)} on {now:%Y-%m-%d}.")
    yield "Times are in UTC." if sections else "There is nothing."
    for kind, (title, meaning) in _SECTIONS.items():
        if kind in sections:
            yield from ("", f"## {title}", "", meaning, *sections[kind])


def _lines_of(kind: str, record: Fields) -> Iterator[str]:
    if kind == "message":
        role, text = role_and_text(record["body"])
        yield from ("", f"From {_code(role)}:") if role else ()
        yield from _fenced(text)
        return
    if kind == "event":
        yield from _said_in(record)
        return
    began = record.get("written") or record.get("started") or record["created"]
    yield from ("", f"### {_time(began)}")
    if kind == "proposal":
        record = record | {"decision": record["decision"] or "none yet"}
    if "text" in record:
        yield from _fenced(record["text"]) if record["text"] else ("", "To remove a note.")
    yield ""
    yield from (f"- {label}: {_code(record[n])}" for n, label in _LABELS.items() if record.get(n))
    times = ((label, record.get(name)) for name, label in _TIMES.items())
    yield from (f"- {label}: {_time(time)}" for label, time in times if time not in (None, began))


def _said_in(event: Fields) -> Iterator[str]:
    """The fields that an erasure would blank. The run's own lines have its context."""
    data = event["data"]
    kept = without_user_text(event["type"], data)
    for name in (name for name in data if data[name] != kept[name]):
        if name == "inputs":
            for input, text in data[name].items():
                yield from ("", f"It was given {_code(input)}:", *_fenced(text))
        elif name not in ("context", "session"):
            label = "It looked for" if name == "query" else f"Recorded as {name}"
            yield from ("", f"{label}: {_code(data[name])}")


def _time(iso: str) -> str:
    return iso[:19].replace("T", " ")


def _code(value: object) -> str:
    if isinstance(value, Mapping):
        value = ", ".join(f"{key}={item}" for key, item in value.items())
    elif isinstance(value, list):
        value = " ".join(map(str, value))
    text = one_line(str(value))
    ticks, pad = backticks_for(text), " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _fenced(text: str) -> tuple[str, ...]:
    return "", backticks_for(text, 3), visible(text), backticks_for(text, 3)
