"""Read an export and check it, and hand its rows to the store."""

import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator

from spacekit.admin.transfer import export_format
from spacekit.admin.transfer.export_format import ADVICE, TABLES, to_line
from spacekit.admin.transfer.merging import Merger, MisplacedError, address_from
from spacekit.core.errors import RefusedError
from spacekit.core.text import storable
from spacekit.runtime.instance import OUTSIDE_A_SPACE, belongs_to, of_other_spaces
from spacekit.runtime.tracing.audit import Action
from spacekit.runtime.tracing.redaction import redact_run
from spacekit.store import forgetting, spaces, transfer
from spacekit.store.transfer import PAGE, Fields

_BATCH_CHARACTERS = 4_000_000
TO_IMPORT_ANYWAY = f"To import it all the same, {OUTSIDE_A_SPACE}."


class LineError(RefusedError):
    def __init__(self, line: int, problem: str, help: str) -> None:
        super().__init__(f"Nothing was imported, because of line {line}. {problem}", help)


class ExportReader:
    """Checks an export from its header to its footer."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = bounded_lines(lines)
        self._version = 0
        self.counts = Counter(dict.fromkeys(TABLES, 0))
        self.lines_with_credentials: list[str] = []
        self.line = 0
        self.characters = 0
        """The length of the latest line."""

    def header(self) -> Fields:
        try:
            first = self._next(export_format.not_an_export())
            self._version = export_format.version_in(first or {})
        except RefusedError as error:
            raise LineError(self.line, error.message, error.help) from None
        return first or {}

    def rows(self) -> Iterator[tuple[str, Fields]]:
        counts = self.counts
        unreadable = RefusedError("It is not a whole JSON object.", ADVICE)
        again = "Copy or export it again."
        try:
            while (record := self._next(unreadable)) is not None:
                if record.get("record") == "footer":
                    break
                table, row, has_credential = export_format.row_of(record, self._version)
                if has_credential:
                    self.lines_with_credentials.append(str(self.line))
                counts[table] += 1
                yield table, row
            else:
                raise RefusedError("The export ends without its footer, so it was cut.", again)
            stated = record.get("counts")  # It may leave out a table that has no records.
            nonzero = {t: n for t, n in stated.items() if n} if isinstance(stated, dict) else None
            if nonzero != dict(+counts):
                message = f"The footer's counts are not those of the records: {to_line(counts)}."
                raise RefusedError(message, again)
            surplus = RefusedError("It follows the footer.", "Import one export at a time.")
            if self._next(surplus) is not None:
                raise surplus
        except RefusedError as error:
            raise LineError(self.line, error.message, error.help) from None

    def _next(self, unreadable: RefusedError) -> Fields | None:
        """The next record, or None at the end."""
        while True:
            self.line += 1
            try:
                text = next(self._lines, None)
                if text is None:
                    return None
                if not isinstance(text, str):
                    raise RefusedError("It is not text.", "Open the file in text mode, as UTF-8.")
                if not storable(text):
                    raise _not_utf8()
                if len(text) > export_format.LINE_CHARACTERS:
                    _check_length(text)
                # A caller's open file may still have its BOM.
                if not (text := text.removeprefix("\ufeff").strip()):
                    continue
                self.characters = len(text)
                record = json.loads(text)
            except OSError as error:
                message = f"It cannot be read: {error.strerror or error}."
                raise RefusedError(message, "Check the file and its disk.") from None
            except UnicodeError:
                raise _not_utf8() from None
            except (ValueError, RecursionError):
                raise unreadable from None
            if not isinstance(record, dict):
                raise unreadable
            return record


def bounded_lines(file: Iterable[str]) -> Iterator[str]:
    """A file's own iterator would read a line of any length. This stops just past the limit."""
    if not isinstance(file, io.TextIOBase):
        yield from file
        return
    while line := file.readline(export_format.LINE_CHARACTERS + len("\r\n")):
        if len(line) > export_format.LINE_CHARACTERS and not line.endswith("\n"):
            most = export_format.longest_line(line) + len("\r\n")
            line += file.readline(max(most - len(line), 0))
        yield line


def _check_length(line: str) -> None:
    most = export_format.longest_line(line)
    if len(line.removesuffix("\n").removesuffix("\r")) > most:
        limit = "64 MB" if most == export_format.LINE_CHARACTERS else "1 GB"
        advice = "Check that this is an export, with one record on each line."
        raise RefusedError(f"It is past the limit of {limit} for a line.", advice)


def _not_utf8() -> RefusedError:
    advice = "Pass an export. If it was compressed or saved as UTF-16, unpack or convert it first."
    return RefusedError("It is not UTF-8 text.", advice)


class RowLoader:
    """Hands checked rows to the store in batches."""

    def __init__(self, act: Action, space: str | None) -> None:
        self._act, self._space = act, space
        self._of_other_spaces = of_other_spaces(act.tx, space)
        self._unclaimed = space
        """The Space's name, until a record has been written to its instance."""
        self._adder = transfer.Adder(act.tx)
        self._merger: Merger | None = None
        self._batch: dict[str, list[Fields]] = {table: [] for table in TABLES}
        self._lines: dict[str, int] = {}
        """Where each entry of the batch was read."""
        self._batched = self._characters = 0
        self._latest: dict[str, str] = {}
        """The id of the latest run, and of the latest session."""
        self._session_taken = False
        self.entries_by_instance = Counter[str]()
        self.skipped_sessions: list[int] = []
        """The lines of sessions whose id belongs to another session in the store."""

    def add(self, table: str, row: Fields, line: int, characters: int) -> None:
        if owner := self._of_other_spaces.get(row.get("instance", "")):
            message = f"{belongs_to(row['instance'], owner)}, and this Space is '{self._space}'."
            raise LineError(line, message, TO_IMPORT_ANYWAY)
        if table != "spaces" and self._unclaimed and row.get("instance") == self._act.instance:
            self._claim(self._act.instance, self._unclaimed, line)
            self._unclaimed = None
        match table:
            case "spaces":
                self._add_space(row["instance"], row["name"], line)
            case "overlays":
                self._enter(row).advance_to(row["position"])
            case "entries" | "history" | "proposals":
                if table == "entries":
                    self.entries_by_instance[row["instance"]] += 1
                self._enter(row)
                self._lines.setdefault(row["id"], line)
                self._add_to_batch(table, row, characters)
            case "runs":
                self._latest["run"] = row["id"]
                self._add_to_batch(table, row, characters)
            case "events":
                self._require_owner("run", row, line)
                self._add_to_batch(table, row, characters)
            case "texts":
                self._adder.text(row)
            case "sessions":
                self._latest["session"] = row["id"]
                self._session_taken = not self._adder.session(row)
                if self._session_taken:
                    self.skipped_sessions.append(line)
            case "messages":
                self._require_owner("session", row, line)
                if not self._session_taken:  # They would reach someone else's conversation.
                    self._add_to_batch(table, row, characters)
            case "notebooks":
                self._adder.notebook(row)
            case "forgotten":
                if self._merger:  # Its own history must be in before that counts as forgotten.
                    self.leave_overlay()
                forgetting.note(self._act.tx, [(row["instance"], row["fingerprint"], row["time"])])
            case "erasures":
                raise LineError(line, "The erasures must come first in an export.", ADVICE)

    def finish(self) -> dict[str, int]:
        self.leave_overlay()
        added: Counter[str] = self._adder.added
        return {table: added[table] for table in (*TABLES, *(+added))}

    def _add_space(self, instance: str, name: str, line: int) -> None:
        if self._space not in (None, name):
            message = f"{belongs_to(instance, name)} in the export, and this is '{self._space}'."
            raise LineError(line, message, TO_IMPORT_ANYWAY)
        self._adder.added["spaces"] += spaces.name_of(self._act.tx, instance) is None
        self._claim(instance, name, line)

    def _claim(self, instance: str, name: str, line: int) -> None:
        spaces.claim(self._act.tx, instance, name)
        if (owner := spaces.name_of(self._act.tx, instance)) not in (None, name):
            raise LineError(
                line,
                f"{belongs_to(instance, str(owner))} in the store, and the record is of '{name}'.",
                "Import into another --store. If the Space was renamed since the export, rename it "
                "back with `spacekit store rename-space`, import, and rename it again.",
            )

    def _require_owner(self, kind: str, row: Fields, line: int) -> None:
        if row[kind] != self._latest.get(kind):
            raise LineError(line, f"It does not follow the record of its {kind}.", ADVICE)

    def _enter(self, row: Fields) -> Merger:
        address = address_from(row)
        if not self._merger or self._merger.address != address:
            self.leave_overlay()
            self._merger = Merger(self._act, address, self._adder.added)
        return self._merger

    def leave_overlay(self) -> None:
        self._flush()
        if self._merger:
            self._merger.close()
            self._merger = None

    def _add_to_batch(self, table: str, row: Fields, characters: int) -> None:
        self._batch[table].append(row)
        self._batched += 1
        self._characters += characters
        if self._batched >= PAGE or self._characters >= _BATCH_CHARACTERS:
            self._flush()

    def _flush(self) -> None:
        batch = self._batch
        try:
            if self._merger and batch["entries"]:
                self._merger.entries(batch["entries"])
            if self._merger and batch["history"]:
                self._merger.history(batch["history"])
            if self._merger and batch["proposals"]:
                self._merger.proposals(batch["proposals"])
        except MisplacedError as error:
            message = "An entry or a proposal with this id is in another instance, memory or scope."
            raise LineError(self._lines[error.args[0]], message, ADVICE) from None
        if batch["runs"] or batch["events"]:
            for erased_run in self._adder.traces(batch["runs"], batch["events"]):
                redact_run(self._act.tx, erased_run)
        self._adder.add("messages", batch["messages"])
        self._batch, self._lines = {table: [] for table in TABLES}, {}
        self._batched = self._characters = 0
