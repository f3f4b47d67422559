"""All that is stored about one person: its counts, its export and its erasure."""

import io
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from spacekit import RefusedError
from spacekit.runtime.admin.counts import Counts
from spacekit.runtime.admin.upkeep import Format
from spacekit.runtime.tracing.timeline import in_words
from spacekit.ui.visit import CONTEXT, Visit
from spacekit.ui.wording import for_the_page, whose


def stored_about(v: Visit, context: Mapping[str, str]) -> Counts:
    return erasure(v, dry_run=True, context=context)


def export(v: Visit) -> Response:
    format: Format = "markdown" if v.get("format") == "markdown" else "jsonl"
    output, only_instance = io.StringIO(), bool(v.link.instance)
    written = v.space.store.export(
        output, context=_person(v), format=format, only_instance=only_instance
    )
    if warnings := _warnings(written):
        v.confirm("Download this export?", warnings, "Download")
    name = "export.md" if format == "markdown" else "export.jsonl"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(output.getvalue(), headers=headers, media_type="text/plain")


def erase(v: Visit) -> Response:
    found = stored_about(v, context := _person(v))
    question = f"Erase all that is stored for {whose(v.space.instance, context)}?"
    details = [f"This takes {in_words(found)}.", *found.warnings, "It cannot be undone."]
    v.confirm(question, details, "Erase for good")
    done = erasure(v, dry_run=False, context=context)
    if not any(done.values()):
        return v.back("Nothing was stored for them. The erasure is on record.", done.warnings)
    return v.back(f"Erased. That took {in_words(done)}.", done.warnings)


def erasure(v: Visit, dry_run: bool, **what: Any) -> Counts:
    """A link for one instance learns nothing of the others."""
    found = v.space.store.erase(
        **what, actor=v.link.name, dry_run=dry_run, only_instance=bool(v.link.instance)
    )
    return Counts(found, _warnings(found))


def _person(v: Visit) -> dict[str, str]:
    if not (context := v.prefixed(CONTEXT)):
        raise RefusedError("No person was named.", "Give a value of their context under Entries.")
    return context


def _warnings(counts: Mapping[str, int]) -> list[str]:
    return list(map(for_the_page, counts.warnings)) if isinstance(counts, Counts) else []
