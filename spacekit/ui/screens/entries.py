"""Find entries across all overlays, look at or change one, and export or erase a person's."""

import io
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from starlette.responses import Response

from spacekit import Entry, NotFoundError, RefusedError
from spacekit.admin.counts import Counts
from spacekit.admin.entries.listing import EntryQuery
from spacekit.admin.store_admin import ExportFormat
from spacekit.core.key_values import typed_pairs
from spacekit.definitions.names import SESSION
from spacekit.runtime.entries.entry import EntryVersion
from spacekit.runtime.entries.metadata import written_where
from spacekit.runtime.tracing.timeline import in_words
from spacekit.ui import fields
from spacekit.ui.screens.agent import scope_keys
from spacekit.ui.screens.memory import UNDOABLE
from spacekit.ui.visit import CONTEXT, Message, Page, Visit, attempt
from spacekit.ui.wording import for_the_page, quoted, whose

_WITHOUT_AN_INDEX = ("words", "where", "since", "until")


def _stored_about(v: Visit, context: Mapping[str, str]) -> Counts:
    return _erase(v, dry_run=True, context=context)


def export_person(v: Visit) -> Response:
    format: ExportFormat = "markdown" if v.get("format") == "markdown" else "jsonl"
    output, only_instance = io.StringIO(), bool(v.link.instance)
    written = v.space.store.export(
        output, context=_person(v), format=format, only_instance=only_instance
    )
    if warnings := _warnings(written):
        v.confirm("Download this export?", warnings, "Download")
    name = "export.md" if format == "markdown" else "export.jsonl"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(output.getvalue(), headers=headers, media_type="text/plain")


def erase_person(v: Visit) -> Response:
    found = _stored_about(v, context := _person(v))
    question = f"Erase all that is stored for {whose(v.space.instance, context)}?"
    details = [f"This takes {in_words(found)}.", *found.warnings, "It cannot be undone."]
    v.confirm(question, details, "Erase for good")
    done = _erase(v, dry_run=False, context=context)
    if not any(done.values()):
        return v.back("Nothing was stored for them. The erasure is on record.", done.warnings)
    return v.back(f"Erased. That took {in_words(done)}.", done.warnings)


def _erase(v: Visit, dry_run: bool, **what: Any) -> Counts:
    """A link for one instance learns nothing of the others."""
    found = v.space.store.erase(
        **what, actor=v.link.name, dry_run=dry_run, only_instance=bool(v.link.instance)
    )
    return Counts(found.by_kind, _warnings(found))


def _person(v: Visit) -> dict[str, str]:
    if not (context := v.prefixed(CONTEXT)):
        raise RefusedError("No person was named.", "Give a value of their context under Entries.")
    return context


def _warnings(counts: Counts) -> list[str]:
    return list(map(for_the_page, counts.warnings))


def search(v: Visit) -> Response:
    typed = attempt(v.context_filter)
    context = typed.value or {}

    def matches() -> Page[Entry]:
        if typed.error:
            raise typed.error
        return v.paged(partial(v.space.store.entries, context=context, **_filters(v)))

    is_slow = not context and any(map(v.get, _WITHOUT_AN_INDEX))
    return v.render(
        "entries",
        keys=dict.fromkeys([*scope_keys(v, list(v.canvas.memories)), *v.prefixed(CONTEXT)]),
        context=context,
        is_slow=is_slow,
        found=v.part("found", matches) if is_slow else attempt(matches),
        stored=v.part("totals", partial(_stored_about, v, context)),
    )


def _filters(v: Visit) -> dict[str, Any]:
    """The form's fields have the names of `EntryQuery`. Most are passed on as they were typed."""
    typed = {name: v.typed(name) for name in EntryQuery.__annotations__ if name != "context"}
    where = [typed["where"]]
    if not where[0].startswith("{"):
        where = [f"{key}={value}" for key, value in typed_pairs("metadata filter", where[0])]
    as_typed = {name: text for name, text in typed.items() if text}
    period = fields.period(typed["since"], typed["until"])
    return {**as_typed, **period, "where": written_where(where)}


def entry(v: Visit) -> Response:
    """One entry with its history. A forgotten one has only that."""
    store, (found, is_live) = v.space.store, _last_version(v, v.subject)
    pasts = store.history(found.id)
    page = v.paged(lambda limit, offset: pasts[::-1][offset : offset + limit])
    ending = max(pasts[::-1], key=lambda past: past.ended, default=None)
    enders = {past.ended_by for past in (*page.items, ending) if past}
    runs = {id: attempt(partial(v.space.traces.summary, id)).value for id in enders}
    return v.render(
        "entry",
        entry=found,
        live=is_live,
        pasts=pasts,
        page=page,
        ending=ending,
        people={id: run.actor or run.agent for id, run in runs.items() if run},
        merged_into=None if is_live else store.merged_into(found.id),
        corrections=v.part("corrections", partial(_corrections, v, found)),
    )


def _last_version(v: Visit, id: str) -> tuple[Entry, bool]:
    """Also whether it is live."""
    id = fields.an_id(id)
    for live in v.space.store.entries(id=id):
        return live, True
    for past in v.space.store.history(id)[-1:]:
        return past.entry, False
    message = f"The instance '{v.space.instance}' has no entry with that id."
    raise NotFoundError(message, "It may have expired, or been erased or pruned.")


def _corrections(v: Visit, found: Entry) -> list[EntryVersion] | None:
    """As an agent that has its overlay would find them. None if the files have no such agent."""
    files = v.canvas
    memory, owner = files.memory_once_named(found.memory), files.agent_once_named(found.owner or "")
    users = [*files.readers(memory.name), *files.writers(memory.name)] if memory else []
    users = [name for name in users if not found.owner or (owner and owner.name == name)]
    if not (memory and users):
        return None
    context = dict(found.scope)
    place = {"session": context.pop(SESSION, None), "notebook": found.notebook}
    return v.space.overlay(memory.name, users[0], context, **place).corrections(found.id)


def _live(v: Visit) -> Entry:
    for found in v.space.store.entries(id=v.get("id")):
        return found
    message = "The entry has been forgotten or erased, or has expired. Nothing was changed."
    raise NotFoundError(message, "Add it again if it is needed.")


def edit_entry(v: Visit) -> Response:
    found = _live(v)
    if (edits := v.edits({"text": found.text})).overtaken:
        question = f"{found.credit} changed this entry after you began. Overwrite that?"
        v.confirm(question, [f"It now reads: {found.text}", f"Yours: {v.get('text')}"], "Overwrite")
    seen, edit = v.get("seen") or found.run, partial(v.space.store.edit, actor=v.link.name)
    new = edit(found.id, v.get("text"), expected_run=seen) if edits.made else found
    if new.text == found.text:
        return v.unchanged(f"the entry reads {quoted(found.text)}, as before")
    return v.back(f"The entry was edited, and now reads {quoted(new.text)}.")


def pin_entry(v: Visit) -> Response:
    found, pin, seen = _live(v), bool(v.get("pin")), v.get("seen") or None
    if found.pinned == pin:
        return v.unchanged(f"{quoted(found.text)} was {'pinned' if pin else 'unpinned'} already")
    v.space.store.edit(found.id, pin=pin, actor=v.link.name, expected_run=seen)
    return v.back(f"The entry {quoted(found.text)} is {'pinned' if pin else 'no longer pinned'}.")


def forget_entry(v: Visit) -> Response:
    found = _live(v)
    details = [found.text, _place_of(v, found), UNDOABLE]
    v.confirm(f"Forget 1 entry, {found.id}, in {found.memory}?", details, "Forget")
    v.space.store.forget(found.id, actor=v.link.name)
    links = {"Open its history": v.url(f"/entries/{found.id}")}
    return v.back(f"The entry {quoted(found.text)} was forgotten.", links=links)


def erase_entry(v: Visit) -> Response:
    found, _ = _last_version(v, v.get("id"))
    plan = _erase(v, dry_run=True, entry=found.id)
    taken = f"This takes {in_words(plan)}. It cannot be undone."
    details = [found.text, _place_of(v, found), taken, *plan.warnings]
    v.confirm(f"Delete the entry {found.id} for good?", details, "Delete for good")
    done = _erase(v, dry_run=False, entry=found.id)
    is_on_its_page = urlsplit(v.came_from).path.startswith("/entries/")
    message = Message(f"The entry {found.id} was deleted for good.", done.warnings)
    return v.redirect(v.url("/entries") if is_on_its_page else v.came_from, message)


def _place_of(v: Visit, found: Entry) -> str:
    notebook = f", in the notebook {found.notebook}" if found.notebook else ""
    return f"It belongs to {whose(v.space.instance, found.scope)}{notebook}."
