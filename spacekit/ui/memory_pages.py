"""One memory's page, and the changes to entries and notebooks that it offers."""

from functools import partial
from typing import Any

from starlette.responses import Response

from spacekit import Memory, NotFoundError
from spacekit.definitions.catalog import given_name
from spacekit.definitions.names import MEMORY
from spacekit.runtime.admin.overlay_view import OverlayView
from spacekit.text import count
from spacekit.ui.canvas_pages import overview
from spacekit.ui.visit import CONTEXT, Visit, attempt


def memory(v: Visit) -> Response:
    shared, name, space = overview(v), v.subject, v.space
    files = shared["canvas"]
    found = files.memories.get(name)
    agents = list(dict.fromkeys([*files.writers(name), *files.readers(name)]))
    if name not in files.memory_files and not agents:
        renamed = files.memory_once_named(name)
        if (current := renamed.name if renamed else given_name(MEMORY, name)) != name:
            return v.moved(f"/memories/{current}")
        if not space.store.entries(memory=name, limit=1):
            space.memory(name)  # Raises, with the nearest name.
    agent = v.get("agent") or next(iter(agents), "")
    if its_file := files.agent_once_named(agent):
        agent = its_file.name
    runtime = {} if v.outage else _runtime(v, found, agent)
    return v.render(
        "memory", **shared, **runtime, name=name, memory=found, agents=agents, agent=agent
    )


def _runtime(v: Visit, found: Memory | None, agent: str) -> dict[str, Any]:
    """What the store holds of the memory."""
    name, space, scope = v.subject, v.space, v.prefixed(CONTEXT)
    # An unclaimed overlay is no agent's, so its entries are listed as they are stored.
    complete = False
    if found and not v.get("stored"):
        scope = {key: scope[key] for key in found.scope or () if key in scope}
        complete = bool(agent) and len(scope) == len(found.scope or ())
    chosen = attempt(partial(_overlay, v, name, agent)) if complete else None
    overlay, text = chosen and chosen.value, v.get("text").strip() or None
    if overlay:
        page = v.paged(partial(overlay.entries, text))
    else:
        page = v.paged(partial(space.store.entries, memory=name, context=scope, text=text))
    query, total = v.get("q").strip(), overlay.count() if overlay else None
    names = found.names if found else (name,)
    return {
        "scope": scope,
        "problem": chosen and chosen.error,
        "total": total,
        "page": page,
        "overlays": space.store.overlays(memory=name, limit=51),
        "hits": attempt(lambda: overlay.search(query)) if overlay and query else None,
        "notebooks": [one for one in space.notebooks.list(context=scope) if one.memory in names],
    }


def entry(v: Visit) -> Response:
    """One entry with its history. A forgotten one has only that."""
    live = v.space.store.entries(id=v.subject)
    history = v.space.store.history(v.subject)[::-1]
    if not (versions := [*live, *(past.entry for past in history[:1])]):
        message = f"The instance '{v.space.instance}' has no entry with that id."
        raise NotFoundError(message, "It may have expired, or been erased or pruned.")
    page = v.paged(lambda limit, offset: history[offset : offset + limit])
    return v.render("entry", entry=versions[0], live=bool(live), page=page, total=len(history))


def _overlay(v: Visit, name: str, agent: str) -> OverlayView:
    return v.space.overlay(name, agent, **v.caller(), notebook=v.get("notebook"))


def _whose(v: Visit, scope: dict[str, str]) -> str:
    values = "".join(f", {key} {value}" for key, value in scope.items())
    return f"It belongs to instance {v.space.instance}{values}."


def add_entry(v: Visit) -> Response:
    overlay = _overlay(v, v.get("memory"), v.get("agent"))
    result = overlay.add(v.get("text"), v.get("key").strip() or None, actor=v.link.name)
    return v.back(result.outcome)


def edit_entry(v: Visit) -> Response:
    v.space.store.edit(v.get("id"), v.get("text"), actor=v.link.name, expected_run=v.get("seen"))
    return v.back("edited")


def forget_entry(v: Visit) -> Response:
    forget = partial(v.space.store.forget, v.get("id"), actor=v.link.name)
    entry = forget(dry_run=True)
    details = [entry.text, _whose(v, entry.scope), "It can be undone from the audit list."]
    if ask := v.confirm(f"Forget 1 entry, {entry.id}, in {entry.memory}?", details, "Forget"):
        return ask
    forget()
    return v.back("forgotten")


def clear_overlay(v: Visit) -> Response:
    overlay = _overlay(v, v.get("memory"), v.get("agent"))
    total = overlay.count()
    question = f"Forget {count(total, 'entry', 'entries')} in {v.get('memory')}?"
    target = f"This is the overlay of {overlay.describe()}."
    if ask := v.confirm(
        question, [target, "It can be undone from the audit list."], "Clear overlay"
    ):
        return ask
    overlay.clear(actor=v.link.name, expected_count=total)
    return v.back("cleared")


def create_notebook(v: Visit) -> Response:
    days = v.get("days")
    v.space.notebooks.create(
        v.get("agent"),
        **v.caller(),
        label=v.get("label").strip(),
        retention_days=int(days) if days.isdecimal() and len(days) < 9 else 0,
        actor=v.link.name,
    )
    return v.back("created")


def delete_notebook(v: Visit) -> Response:
    delete = partial(v.space.notebooks.delete, v.get("id"), actor=v.link.name)
    notebook = delete(dry_run=True)
    held = count(notebook.entries, "entry", "entries")
    question = f"Delete the notebook {notebook.label or notebook.id} and its {held}?"
    if ask := v.confirm(question, [_whose(v, notebook.scope), "This cannot be undone."], "Delete"):
        return ask
    delete()
    return v.redirect(v.memory_url(notebook.memory, notebook.scope), "deleted")
