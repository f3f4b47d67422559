"""One agent's page, and the edits to its bindings."""

from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.responses import Response

from spacekit import Agent, NotFoundError, RefusedError
from spacekit.authoring.edit.changes import Edit
from spacekit.authoring.edit.editor import Editor
from spacekit.core.errors import ConflictError
from spacekit.definitions.agent import LOADS, MODES, Read
from spacekit.definitions.canvas import options_of
from spacekit.definitions.findings import errors
from spacekit.definitions.globs import split_globs
from spacekit.ui import fields, graph
from spacekit.ui.screens.canvas import findings_by_path
from spacekit.ui.screens.writing import why_not_editable
from spacekit.ui.visit import CONTEXT, INPUT, Visit, attempt

_MOST_BESIDE_AN_AGENT = 6
"""More would push the agent's own settings off the screen."""
_USUAL = options_of(Read(""))
_SAVED = "Saved to the agent's file, ready to commit."


def agent(v: Visit) -> Response:
    files, name = v.canvas, v.subject
    if not (found := files.agents.get(name)) and name not in files.agent_files:
        return _without_a_file(v)
    memories = list(found.memories) if found else []
    keys = scope_keys(v, memories)
    can_preview = all(v.get(CONTEXT + key) for key in keys)
    given = {"inputs": v.prefixed(INPUT), "paths": split_globs(v.typed("paths")), **v.caller()}
    preview = partial(v.space.preview, name, **given)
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
        prompt=v.from_store(preview) if can_preview else None,
        why_no_editing=found and why_not_editable(v, found.path, found.instructions),
        loads=LOADS,
        modes=MODES,
        unusual=_unusual,
        option_fields=partial(_option_fields, v),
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
    if not (memory := v.get("memory")):
        raise RefusedError("No memory was chosen.", "Choose one from the list.")
    edit = v.edit.attach(v.get("agent"), memory, expected_digest=_seen(v))
    if edit.outcome == "unchanged":
        return v.unchanged(f"{edit.name} reads {memory} already", edit.notes)
    return v.back(f"{edit.name} now reads {memory}. {_SAVED}", edit.notes)


def detach(v: Visit) -> Response:
    editor, found, memory = v.edit, _posted_for(v), v.get("memory")
    options = _unusual(found.read_of(memory) or Read(""))
    edit = editor.detach(found.name, memory, write=False, expected_digest=_seen(v, found))
    again = _way_back(v, found, memory, options=options)
    return v.back(f"{edit.name} no longer reads {memory}. {_SAVED}", edit.notes, take_back=again)


def set_options(v: Visit) -> Response:
    """Only the fields that the person changed are written, so every other option stays."""
    editor, found, memory = v.edit, _posted_for(v), v.get("memory")
    if not (read := found.read_of(memory)) and not _seen(v):
        message = f"'{found.name}' no longer reads '{memory}', so nothing was saved."
        raise ConflictError(message, "Add it to the read set again.")
    now = _option_fields(v, found, read := read or Read(""))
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
    if edit.outcome == "unchanged":
        return v.unchanged(f"{memory} has those options already", edit.notes)
    return v.back(f"The options of {memory} were changed. {_SAVED}", edit.notes)


def set_write(v: Visit) -> Response:
    editor, found, memory = v.edit, _posted_for(v), v.get("memory")
    old, seen = found.write or "", _seen(v, found)
    if not _confirmed_edits(v, {"memory": old}, "The write target") or memory == old:
        return v.unchanged(f"{found.name} writes to {old or 'no memory'}, as before")
    if memory:
        edit = editor.attach(found.name, memory, write=True, replace=True, expected_digest=seen)
    else:
        edit = editor.detach(found.name, old, read=False, expected_digest=seen)
    again = _way_back(v, found, old, write=True) if old else None
    said = f"{found.name} now writes to {memory or 'no memory'}. {_SAVED}"
    return v.back(said, edit.notes, take_back=again)


def take_back(v: Visit) -> Response:
    if not (v.message and v.message.take_back):
        raise NotFoundError("That can no longer be taken back here.", "Bind the memory again.")
    edit = v.message.take_back(v.edit)
    if edit.outcome == "unchanged":
        return v.unchanged(f"{edit.name} has that binding again already")
    return v.back(f"{edit.name} has that binding again. {_SAVED}", edit.notes)


def _way_back(v: Visit, before: Agent, memory: str, **binding: Any) -> Callable[[Editor], Edit]:
    """Call once a binding is removed. `binding` has the arguments of `attach` that make it."""
    space, data = v.space, v.canvas.agent_files[before.name].data or b""
    after = space.canvas().agents.get(before.name)

    def restore(editor: Editor) -> Edit:
        if after and after == space.canvas().agents.get(before.name):
            # Nothing has changed since, so the binding gets its place and its comments back too.
            return editor.restore_agent(before.name, data, expected_digest=after.digest)
        return editor.attach(before.name, memory, **binding)

    return restore


def _posted_for(v: Visit) -> Agent:
    """Its file may have errors, which the edit may mend."""
    return v.canvas.agents.get(v.get("agent")) or v.space.agent(v.get("agent"))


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


def _option_fields(v: Visit, agent: Agent, read: Read) -> dict[str, str]:
    """What each field of a read's form holds. One whose value is not valid is empty."""
    weights = dict(read.fields)
    held = {
        **{name: str(options_of(read)[name]) for name in ("load", "mode", "budget", "limit")},
        "threshold": str(read.threshold),
        "paths": ", ".join(read.paths),
        "rerank": "on" * read.rerank,
        "optional": "on" * read.optional,
        **{INPUT + name: str(weights.get(name, "")).removesuffix(".0") for name in agent.inputs},
    }
    for finding in errors(v.canvas.agent_files[agent.name].findings):
        earlier = [one for one in agent.reads if one.where <= (finding.line, finding.column)]
        if earlier[-1:] == [read]:
            held |= {name: "" for name in held if finding.message.startswith(f"'{name}' must")}
    return held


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
