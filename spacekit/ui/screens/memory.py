"""One memory's page, and the changes to its overlays and notebooks."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

from starlette.responses import Response

from spacekit import Entry, Memory
from spacekit.admin.entries.compaction import Compacted
from spacekit.admin.entries.overlay_view import OverlayView
from spacekit.authoring.edit.bindings import agents_that_may_bind
from spacekit.core import limits
from spacekit.core.errors import ConflictError
from spacekit.core.text import count
from spacekit.definitions.catalog import given_name
from spacekit.definitions.findings import errors
from spacekit.definitions.names import MEMORY
from spacekit.ui import fields
from spacekit.ui.screens.agent import scope_keys
from spacekit.ui.screens.canvas import findings_by_path
from spacekit.ui.screens.writing import why_not_editable
from spacekit.ui.visit import CONTEXT, PAGE, Message, Visit, attempt
from spacekit.ui.wording import exactly, lookalikes, quoted, whose

UNDOABLE = f"It can be undone from the audit list for {limits.FORGOTTEN_DAYS} days."
_OF_ADDING = {
    "duplicate": "That entry was there already, so there is no new one:",
    "replaced": "The entry with that key was replaced by",
    "superseded": "A later fact has that key, so this went straight to history:",
}
_MOST_GROUPS_NAMED = 100


def memory(v: Visit) -> Response:
    files, name, space = v.canvas, v.subject, v.space
    found = files.memories.get(name)
    agents = list(dict.fromkeys([*files.writers(name), *files.readers(name)]))
    if name not in files.memory_files and not agents:
        renamed = files.memory_once_named(name)
        if (current := renamed.name if renamed else given_name(MEMORY, name)) != name:
            return v.moved(f"/memories/{current}")
        if not space.store.entries(memory=name, limit=1):
            space.memory(name)  # Raises, with the nearest name.
    agent = _whose_overlay(v, found, agents)
    return v.render(
        "memory",
        **({"scope": {}, "notebook": None} if v.outage else _runtime(v, found, agent)),
        findings=findings_by_path(v),
        name=name,
        memory=found,
        agents=agents,
        agent=agent,
        is_valid=name in files.memory_files and not errors(files.memory_files[name].findings),
        broken_agents=agents_that_may_bind(files, name),
        why_no_editing=found and why_not_editable(v, found.path, found.seed),
    )


def _whose_overlay(v: Visit, found: Memory | None, agents: list[str]) -> str:
    """No agent stands for all. A link may name one that has since been renamed or deleted."""
    asked = v.canvas.agent_once_named(v.get("agent"))
    if asked and asked.name in agents:
        return asked.name
    has_several = v.get("agent") or len(v.canvas.writers(v.subject)) > 1
    return "" if has_several and not (found and found.shared) else next(iter(agents), "")


def _runtime(v: Visit, found: Memory | None, agent: str) -> dict[str, Any]:
    """What the store holds of the memory."""
    name, space, scope = v.subject, v.space, v.prefixed(CONTEXT)
    # An unclaimed overlay is no agent's, so its entries are listed as they are stored.
    complete = False
    if found and not v.get("stored"):
        scope = {key: scope[key] for key in found.scope or () if key in scope}
        complete = bool(agent) and len(scope) == len(found.scope or ())
    overlay, problem = attempt(partial(_overlay, v, name, agent)) if complete else (None, None)
    words, notebook = v.typed("words"), v.get("notebook")
    listed = partial(space.store.entries, memory=name, context=scope)
    fetch = partial(v.paged, partial(overlay.entries if overlay else listed, words=words))
    is_slow = bool(words and not (overlay or scope))
    is_lost = problem and notebook  # Other entries would pass for the notebook's.
    page, unlisted = (None, None) if is_slow or is_lost else attempt(fetch)
    reads = [read.name for read in v.canvas.agents[agent].reads] if agent else []
    query = v.typed("q")
    return {
        "scope": scope,
        "audience": found and _audience(found, scope),
        "notebook": space.notebooks.get(notebook) if overlay and notebook else None,
        "is_slow": is_slow,
        "found": v.part("found", fetch),
        "problem": problem or unlisted,
        "total": overlay.count() if overlay else None,
        "page": page,
        "overlays": v.paged(partial(space.store.overlays, memory=name), "overlays"),
        "other_keys": [key for key in scope_keys(v, reads) if key not in scope],
        "recalled": attempt(lambda: overlay.recall(query)) if overlay and query else None,
        "notebooks": space.notebooks.newest_on(name, scope, PAGE + 1),
    }


def _overlay(v: Visit, name: str, agent: str) -> OverlayView:
    return v.space.overlay(name, agent, **v.caller(), notebook=v.get("notebook"))


def _audience(memory: Memory, scope: Mapping[str, str]) -> str:
    """Stands for who is shown what is written with this scope."""
    return fields.fingerprint([sorted(memory.scope or ()), memory.shared, sorted(scope.items())])


def _require_same_audience(v: Visit) -> None:
    """A run ignores a key that its memory is not kept apart by. A form that names one must not."""
    shown = v.get("audience")
    if shown and shown != _audience(v.space.memory(v.get("memory")), v.prefixed(CONTEXT)):
        message = "This would no longer reach the overlay that the form names, so nothing was done."
        raise ConflictError(message, "The memory's `scope` or `shared` may have changed.")


def _ask_about_lookalikes(v: Visit, verb: str) -> None:
    """The library compares a context exactly, so a pasted space would start another person's."""
    context = v.prefixed(CONTEXT)
    details = [
        f"{key} {exactly(context[key])} has a space or a hidden character, so it is not {plain}. "
        f"Runs for {plain} will not see this."
        for key, plain in lookalikes(context).items()
    ]
    if details:
        v.confirm("Start a separate overlay for a value that only looks the same?", details, verb)


def add_entry(v: Visit) -> Response:
    _require_same_audience(v)
    overlay, key = _overlay(v, v.get("memory"), v.get("agent")), v.get("key").strip() or None
    if not overlay.count():
        _ask_about_lookalikes(v, "Add it there")

    def ask(old: str) -> None:
        place = f"This is for {whose(v.space.instance, v.prefixed(CONTEXT))}."
        details = [f"It reads: {old}", f"It would read: {v.get('text')}", place]
        v.confirm(f"An entry already has the key '{key}'. Replace it?", details, "Replace")

    result = overlay.add(
        v.get("text"),
        key,
        actor=v.link.name,
        pin=bool(v.get("pin")) or None,
        metadata=fields.metadata(v.get("metadata")),
        before_replacing=ask,
    )
    said = _OF_ADDING.get(result.outcome, "The entry was added:")
    return v.back(f"{said} {quoted(result.entry.text)}", result.warnings)


def clear_overlay(v: Visit) -> Response:
    _require_same_audience(v)
    overlay = _overlay(v, v.get("memory"), v.get("agent"))
    total = overlay.count()
    question = f"Forget {count(total, 'entry', 'entries')} in {v.get('memory')}?"
    details = [f"This is the overlay of {overlay.describe()}.", UNDOABLE]
    v.confirm(question, details, "Clear overlay", unsaid=_versions(overlay.entries(limit=10**9)))
    if not overlay.clear(actor=v.link.name, expected_count=total):
        return v.unchanged("the overlay has no entries")
    return v.back(f"The overlay was cleared of {count(total, 'entry', 'entries')}.")


def compaction(v: Visit) -> Response:
    name, scope = v.space.memory(v.subject).name, v.prefixed(CONTEXT)
    preview = partial(v.space.store.compact, name, scope, dry_run=True, actor=v.link.name)
    plan = v.part("compaction", preview)
    return v.render("compaction", name=name, scope=scope, plan=plan, steps_of=_steps_of)


def _steps_of(plan: Compacted) -> object:
    """Equal for two plans that would do the same."""
    return [(one.text, _versions(one.entries)) for one in plan.changes]


def _versions(entries: Iterable[Entry]) -> list[tuple[str, str, str]]:
    return [(entry.id, entry.run, entry.text) for entry in entries]


def compact(v: Visit) -> Response:
    scope = v.prefixed(CONTEXT)

    def approve(plan: Compacted) -> bool:
        question = f"Merge {count(len(plan.changes), 'group')} of copies in {plan.memory}?"
        groups = [f"{len(one.entries)} copies of {quoted(one.text or '')}" for one in plan.changes]
        details = [f"This is for {whose(v.space.instance, scope)}.", UNDOABLE]
        details.append("\n".join(groups[:_MOST_GROUPS_NAMED]))
        v.confirm(question, details, "Compact", unsaid=_steps_of(plan))
        return True

    done = v.space.store.compact(v.get("memory"), scope, approve=approve, actor=v.link.name)
    if not done.changes:
        return v.unchanged("there are no copies that could be merged", done.failures)
    said = (
        f"The copies were merged: {count(done.before, 'entry', 'entries')} became {done.after:,}."
    )
    return v.back(said, done.failures, is_whole=not done.failures)


def create_notebook(v: Visit) -> Response:
    _require_same_audience(v)
    _ask_about_lookalikes(v, "Create it there")
    notebook = v.space.notebooks.create(
        v.get("agent"),
        **v.caller(),
        label=v.get("label").strip(),
        retention_days=fields.whole("Days to keep", v.get("days")),
        actor=v.link.name,
    )
    return v.back(f"The notebook {quoted(notebook.label or notebook.id)} was created.")


def delete_notebook(v: Visit) -> Response:
    notebook = v.space.notebooks.get(v.get("id"))
    held = count(notebook.entries, "entry", "entries")
    details = [
        f"It belongs to {whose(v.space.instance, notebook.scope)}.",
        "This cannot be undone.",
    ]
    near = v.space.store.entries(memory=notebook.memory, context=notebook.scope, limit=10**9)
    its_own = _versions(entry for entry in near if entry.notebook == notebook.id)
    question = f"Delete the notebook {notebook.label or notebook.id} and its {held}?"
    v.confirm(question, details, "Delete", unsaid=its_own)
    v.space.notebooks.delete(notebook.id, actor=v.link.name)
    was_open = parse_qs(urlsplit(v.came_from).query).get("notebook") == [notebook.id]
    overlay = v.memory_url(notebook.memory, notebook.scope, agent=notebook.agent)
    message = Message(f"The notebook {quoted(notebook.label or notebook.id)} was deleted.")
    return v.redirect(overlay if was_open or not v.get("back") else v.came_from, message)
