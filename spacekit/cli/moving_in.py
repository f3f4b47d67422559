"""`remember --from`."""

import json
import shutil
import sys
import tempfile
from typing import Any

import typer

from spacekit import RefusedError, Remembered, Space
from spacekit.cli.output import note, report_erased, say
from spacekit.cli.progress import progress
from spacekit.cli.reading import named, opened_text
from spacekit.cli.running import HELD
from spacekit.runtime.admin.moving_in.result import MovedIn
from spacekit.text import count, one_line


def remember_from(space: Space, agent: str, path: str, as_json: bool, **options: Any) -> None:
    """Each result of our own format is listed. They wait in a file, as there may be very many."""
    lists_each = options["format"] == "spacekit"
    with tempfile.TemporaryFile("w+", encoding="utf-8") as listing, opened_text(path) as file:

        def list_result(result: Remembered) -> None:
            if as_json:
                listing.write((", " if listing.tell() else "") + json.dumps(result.as_dict()))
            else:
                print(result.outcome, result.entry.id, "in", result.entry.memory, file=listing)

        try:
            with progress("Remembering") as report:
                options |= {"progress": report, "on_result": list_result if lists_each else None}
                moved = space.store.remember_from(agent, file, **options)
        except RefusedError as error:
            raise RefusedError(_with_path(path, error.message), error.help) from None
        listing.seek(0)
        if as_json:
            fields = {"run": moved.runs[0] if len(moved.runs) == 1 else None, **moved.as_dict()}
            sys.stdout.write(json.dumps(fields).removesuffix("}") + ', "results": [')
        shutil.copyfileobj(listing, sys.stdout)
    if as_json:
        print("]}")
    elif not lists_each or moved.dry_run or moved.refused or moved.contexts > 1:
        say(_summary(moved))
    _report_the_rest(path, moved)
    if moved.dry_run and moved.refused and not options["skip_invalid"]:
        raise typer.Exit(1)


def _with_path(path: str, message: str) -> str:
    """`Line 3: ...` becomes `facts.jsonl:3: ...`, which editors can open."""
    return f"{path}:{message.removeprefix('Line ')}" if message.startswith("Line ") else message


def _summary(moved: MovedIn) -> str:
    counts = ((name.replace("_", " "), number) for name, number in moved.counts.items())
    outcomes = ", ".join(f"{number:,} {name}" for name, number in counts if number)
    records = count(sum(moved.counts.values()), "record")
    start = "Dry run, nothing was kept. " if moved.dry_run else ""
    return f"{start}{records} for {count(moved.contexts, 'context')}: {outcomes or 'none'}."


def _report_the_rest(path: str, moved: MovedIn) -> None:
    for one in moved.refused:
        note(one_line(f"refused: {path}:{one.line}: item {one.record}: {one.message} {one.help}"))
    report_erased(moved.counts["erased"], "record")
    if not any(moved.counts.values()):
        note(f"warning: {named(path)} holds no facts.")
    if moved.counts["held"] and not moved.dry_run:
        note(HELD)
