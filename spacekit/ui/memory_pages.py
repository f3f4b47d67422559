"""One memory's page, and the changes to entries and notebooks that it offers."""

from functools import partial

from starlette.responses import Response

from spacekit.errors import RefusedError
from spacekit.runtime.overlay_view import OverlayView
from spacekit.text import count
from spacekit.ui.canvas_pages import overview
from spacekit.ui.visit import CONTEXT, Visit, attempt


def memory(v: Visit) -> Response:
    shared, name, space = overview(v), v.subject, v.space
    files = shared["canvas"]
    found = files.memories.get(name)
    if name not in files.memory_files and not space.store.entries(memory=name, limit=1):
        space.memory(name)  # Raises, with the nearest name.
    agents = list(dict.fromkeys([*files.writers(name), *files.readers(name)]))
    agent, scope = v.get("agent") or next(iter(agents), ""), v.prefixed(CONTEXT)
    complete = found and agent and all(key in scope for key in found.scope or ())
    chosen = attempt(partial(_overlay, v, name, agent)) if complete else None
    overlay, text = chosen and chosen.value, v.get("text") or None
    if overlay:
        page = v.paged(partial(overlay.entries, text))
    else:
        page = v.paged(partial(space.store.entries, memory=name, context=scope, text=text))
    query = v.get("q").strip()
    return v.render(
        "memory",
        **shared,
        name=name,
        memory=found,
        agents=agents,
        agent=agent,
        scope=scope,
        problem=chosen and chosen.error,
        total=overlay.count() if overlay else None,
        page=page,
        history={entry.id: space.store.history(entry.id) for entry in page.items},
        overlays=space.store.overlays(memory=name, limit=51),
        hits=attempt(lambda: overlay.search(query)) if overlay and query else None,
        notebooks=[one for one in space.notebooks.list(context=scope) if one.memory == name],
    )


def _overlay(v: Visit, name: str, agent: str) -> OverlayView:
    return v.space.overlay(name, agent, **v.caller(), notebook=v.get("notebook"))


def add_entry(v: Visit) -> Response:
    overlay = _overlay(v, v.get("memory"), v.get("agent"))
    result = overlay.add(v.get("text"), v.get("key").strip() or None, actor=v.link.name)
    return v.back(result.outcome)


def edit_entry(v: Visit) -> Response:
    current = v.space.store.entries(id=v.get("id"))
    if current and current[0].run != v.get("seen"):
        message = "The entry was changed while you were editing it, so nothing was saved."
        raise RefusedError(message, "Copy your text, reload the page, and edit the new version.")
    v.space.store.edit(v.get("id"), v.get("text"), actor=v.link.name)
    return v.back("edited")


def forget_entry(v: Visit) -> Response:
    entry = v.space.store.forget(v.get("id"), actor=v.link.name, dry_run=not v.get("confirmed"))
    if v.get("confirmed"):
        return v.back("forgotten")
    question = f"Forget 1 entry, {entry.id}, in {entry.memory}?"
    return v.render("confirm", question=question, details=[entry.text], verb="Forget")


def clear_overlay(v: Visit) -> Response:
    overlay = _overlay(v, v.get("memory"), v.get("agent"))
    if v.get("confirmed"):
        overlay.clear(actor=v.link.name)
        return v.back("cleared")
    place = {"instance": v.space.instance, "agent": v.get("agent"), "notebook": v.get("notebook")}
    target = ", ".join(
        f"{k} {value}" for k, value in (place | v.prefixed(CONTEXT)).items() if value
    )
    return v.render(
        "confirm",
        question=f"Forget {count(overlay.count(), 'entry', 'entries')} in {v.get('memory')}?",
        details=[f"This is the overlay of {target}.", "It can be undone from the audit list."],
        verb="Clear overlay",
    )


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
    gone = v.space.notebooks.delete(v.get("id"), actor=v.link.name, dry_run=not v.get("confirmed"))
    if v.get("confirmed"):
        return v.redirect(v.memory_url(gone.memory, gone.scope), "deleted")
    held = count(gone.entries, "entry", "entries")
    question = f"Delete the notebook {gone.label or gone.id} and its {held}?"
    return v.render("confirm", question=question, details=["This cannot be undone."], verb="Delete")
