"""One agent's page, and the edits to its bindings."""

from typing import Any

from starlette.responses import Response

from spacekit import Agent, NotFoundError
from spacekit.authoring.changes import Edit
from spacekit.definitions.agent import LOADS, MODES, Read
from spacekit.definitions.canvas import options_of
from spacekit.definitions.globs import split_globs
from spacekit.errors import ConflictError
from spacekit.ui import fields, graph
from spacekit.ui.screens.canvas import findings_by_path
from spacekit.ui.visit import CONTEXT, INPUT, Visit, attempt

_MOST_BESIDE_AN_AGENT = 6
"""More would push the agent's own settings off the screen."""
_USUAL = options_of(Read(""))


def agent(v: Visit) -> Response:
    files, name = v.canvas, v.subject
    if not (found := files.agents.get(name)) and name not in files.agent_files:
        return _without_a_file(v)
    memories = list(found.memories) if found else []
    keys = scope_keys(v, memories)
    can_preview = all(v.get(CONTEXT + key) for key in keys)
    return v.render(
        "agent",
        findings=findings_by_path(v),
        name=name,
        agent=found,
        drawn=graph.lay_out([name], [found], memories)
        if found and 0 < len(memories) <= _MOST_BESIDE_AN_AGENT
        else None,
        tools=attempt(lambda: v.space.tools(name)).value or [],
        keys=keys,
        prompt=v.from_store(lambda: v.space.preview(name, inputs=v.prefixed(INPUT), **v.caller()))
        if can_preview
        else None,
        loads=LOADS,
        modes=MODES,
        unusual=_unusual,
        option_fields=_option_fields,
        cases=v.part("cases", lambda: v.space.test(name)),
    )


def scope_keys(v: Visit, memories: list[str]) -> list[str]:
    """The context keys that these memories are kept apart by, each once."""
    files = (v.canvas.memories[name] for name in memories if name in v.canvas.memories)
    return list(dict.fromkeys(key for memory in files for key in memory.scope or ()))


def _without_a_file(v: Visit) -> Response:
    """Traces and overlays go on naming an agent that was renamed or deleted."""
    if renamed := v.canvas.agent_once_named(v.subject):
        return v.moved(f"/agents/{renamed.name}")
    try:
        return v.moved(f"/agents/{v.space.agent(v.subject).name}")
    except NotFoundError:
        if not v.from_store(lambda: v.space.traces.runs(agent=v.subject, limit=1)).value:
            raise
    return v.render("agent", findings={}, name=v.subject, agent=None)


def attach(v: Visit) -> Response:
    return _edited(v, v.edit.attach(v.get("agent"), v.get("memory"), expected_digest=_seen(v)))


def detach(v: Visit) -> Response:
    edit = v.edit.detach(v.get("agent"), v.get("memory"), write=False, expected_digest=_seen(v))
    return _edited(v, edit)


def set_options(v: Visit) -> Response:
    """Only the fields that the person changed are written, so every other option stays."""
    editor, found, memory = v.edit, v.space.agent(v.get("agent")), v.get("memory")
    if not (read := found.read_of(memory)) and not _seen(v):
        message = f"'{found.name}' no longer reads '{memory}', so nothing was saved."
        raise ConflictError(message, "Add it to the read set again.")
    now = _option_fields(found, read := read or Read(""))
    edits, options = _confirmed_edits(v, now), dict[str, Any]()
    for name in edits:
        if name.startswith(INPUT):
            weights, input = options.setdefault("fields", dict(read.fields)), name[len(INPUT) :]
            if v.get(name):
                weights[input] = fields.number(f"The weight of '{input}'", v.get(name))
            else:
                weights.pop(input, None)
        else:
            options[name] = _option(name, v.get(name))
    given = {name: None if value == _USUAL[name] else value for name, value in options.items()}
    edit = editor.attach(found.name, memory, options=given, expected_digest=_seen(v, found))
    return _edited(v, edit)


def set_write(v: Visit) -> Response:
    editor, found = v.edit, v.space.agent(v.get("agent"))
    if not _confirmed_edits(v, {"memory": found.write or ""}, "The write target"):
        return v.back("unchanged")
    seen = _seen(v, found)
    if memory := v.get("memory"):
        edit = editor.attach(found.name, memory, write=True, replace=True, expected_digest=seen)
    elif found.write:
        edit = editor.detach(found.name, found.write, read=False, expected_digest=seen)
    else:
        return v.back("unchanged")
    return _edited(v, edit)


def _confirmed_edits(v: Visit, now: dict[str, str], label: str = "") -> list[str]:
    edits = v.edits(now)
    if edits.overtaken:
        details = [
            f"{label or name.replace(INPUT, 'The weight of ', 1).capitalize()} is now "
            f"{now[name] or 'not set'}. Yours is {v.get(name) or 'not set'}."
            for name in edits.overtaken
        ]
        v.confirm("The file was changed after you began. Overwrite that?", details, "Overwrite")
    return edits.made


def _option_fields(agent: Agent, read: Read) -> dict[str, str]:
    """What each field of a read's form holds."""
    weights = dict(read.fields)
    return {
        **{name: str(options_of(read)[name]) for name in ("load", "mode", "budget", "limit")},
        "threshold": str(read.threshold),
        "paths": ", ".join(read.paths),
        "rerank": "on" * read.rerank,
        "optional": "on" * read.optional,
        **{INPUT + name: str(weights.get(name, "")).removesuffix(".0") for name in agent.inputs},
    }


def _option(name: str, written: str) -> object:
    if not written:
        return _USUAL[name]
    if name in ("rerank", "optional"):
        return True
    if name == "paths":
        return split_globs(written)
    return written if name in ("load", "mode") else fields.number(f"The {name}", written)


def _unusual(read: Read) -> dict[str, Any]:
    return {name: value for name, value in options_of(read).items() if value != _USUAL[name]}


def _seen(v: Visit, compared: Agent | None = None) -> str | None:
    """The digest of the file that the edit is meant for."""
    return v.get("digest") or (compared.digest if compared else None)


def _edited(v: Visit, edit: Edit) -> Response:
    return v.back("unchanged" if edit.outcome == "unchanged" else "saved", edit.notes)
