"""Copy a whole store to JSON Lines."""

import io
from pathlib import Path
from typing import TextIO

from spacekit.atomic_files import first_bytes, replacing
from spacekit.errors import RefusedError, SpacekitError, StoreError
from spacekit.runtime.backup import export_format
from spacekit.runtime.backup.export_format import FORMAT, HEADER, TABLES, record_of, to_line
from spacekit.runtime.instance import Instance, Progress
from spacekit.store import transfer


def export_store(
    instance: Instance, output: TextIO, only_instance: bool, progress: Progress | None
) -> dict[str, int]:
    """Write the store as it is at one moment. Returns how many records of each table that took."""
    if instance.database.is_new():  # An empty copy could take the place of a good backup.
        message = f"There is no store at {instance.database.label}. Nothing was exported."
        raise StoreError(message, "Check --store and --space.")
    counts, done = dict.fromkeys(TABLES, 0), 0
    try:
        with instance.database.read() as tx:
            output.write(to_line(HEADER) + "\n")
            for table, row in transfer.rows(tx, instance.name if only_instance else None):
                line = to_line(record_of(table, row))
                if len(line) > export_format.LINE_CHARACTERS:
                    _require_importable(line, done + 2)
                output.write(line + "\n")
                counts[table] += 1
                done += 1
                if progress and not done % transfer.PAGE:
                    progress(done)
        output.write(to_line({"record": "footer", "counts": counts}) + "\n")
        output.flush()
    except OSError as error:
        message = f"Cannot write the export: {error.strerror or error}."
        raise SpacekitError(message, "Check that its destination is open and has room.") from error
    if progress:
        progress(done)
    return counts


def _require_importable(line: str, number: int) -> None:
    if len(line) > export_format.longest_line(line):
        message = (
            f"Line {number} would be past the 1 GB that an import takes, so the export stopped."
        )
        raise StoreError(message, "Erase or prune the run or session that is so large.")


def export_to_file(
    instance: Instance, path: Path, only_instance: bool, progress: Progress | None
) -> dict[str, int]:
    existing = first_bytes(path)
    if existing and FORMAT.encode() not in existing:  # It could be the store itself.
        message = f"{path} exists and is not an export. It was left untouched."
        raise RefusedError(message, "Pass another name, or leave -o out to write to stdout.")
    with replacing(path, private=True) as file:
        output = io.TextIOWrapper(file, "utf-8", newline="\n")
        try:
            counts = export_store(instance, output, only_instance, progress)
        finally:
            output.detach()  # `replacing` still has to sync the file.
        if existing and not any(counts.values()):
            message = f"There is nothing to export, so the earlier export {path} was kept."
            raise RefusedError(message, "Check --store and --instance, or pass another name.")
    return counts
