"""The canvas, and creating and deleting the files on it."""

from collections import defaultdict
from pathlib import PurePath

from starlette.responses import Response

from spacekit import Finding
from spacekit.authoring.edit.changes import Edit
from spacekit.core.spelling import plain
from spacekit.core.text import count
from spacekit.definitions.names import MEMORY
from spacekit.ui import graph
from spacekit.ui.visit import Message, Visit


def findings_by_path(v: Visit) -> dict[str, list[Finding]]:
    findings: dict[str, list[Finding]] = defaultdict(list)
    for finding in v.space.validate():
        findings[finding.path].append(finding)
    return dict(findings)


def canvas(v: Visit) -> Response:
    files, wanted = v.canvas, plain(v.typed("find")).split()
    bound = (name for agent in files.agents.values() for name in agent.memories)
    memories = [name for name in sorted({*files.memory_files, *bound}) if _has_all(name, wanted)]
    users = {agent for name in memories for agent in (*files.readers(name), *files.writers(name))}
    names = [name for name in files.agent_files if name in users or not wanted]
    agents = [files.agents[name] for name in names if name in files.agents]
    view = v.get("view") or ("graph" if graph.reads_well(names, agents, memories) else "grid")
    return v.render(
        "canvas",
        findings=findings_by_path(v),
        title=PurePath(v.space.label).name,
        agents=names,
        memories=memories,
        drawn=None if view == "grid" else graph.lay_out(names, agents, memories),
    )


def _has_all(name: str, words: list[str]) -> bool:
    return all(word in plain(name) for word in words)


def new_agent(v: Visit) -> Response:
    return v.render("new_agent")


def create_agent(v: Visit) -> Response:
    edit = v.edit.new_agent(
        v.get("agent").strip(),
        description=v.get("description").strip() or None,
        instructions=v.get("instructions"),
    )
    return v.redirect(v.url(f"/agents/{edit.name}"), _message_of(edit))


def create_memory(v: Visit) -> Response:
    edit = v.edit.new_memory(
        v.get("memory").strip(),
        description=v.get("description").strip() or None,
        scope=v.get("scope").replace(",", " ").split() or None,
        shared=bool(v.get("shared")),
        seed=v.get("seed"),
    )
    return v.redirect(v.memory_url(edit.name), _message_of(edit))


def delete_memory(v: Visit) -> Response:
    name, editor = v.get("memory"), v.edit
    kept = {instance: _live_entries(v, name, instance) for instance in v.instances}
    here = kept.pop(v.space.instance, 0)
    details = [
        f"{count(here, 'runtime entry', 'runtime entries')} in this instance will stay stored"
        + (" unless you erase them. A new file of that name would get them back." if here else "."),
        *(
            f"{number:,} will stay in the instance {other}."
            for other, number in kept.items()
            if number
        ),
    ]
    options = {"erase": "Also erase this instance's entries and their history, for good"}
    question, file = f"Delete the file {MEMORY.path(name)}?", v.canvas.memory_files.get(name)
    v.confirm(question, details, "Delete", options if here else {}, unsaid=file and file.data)
    edit = editor.delete_memory(name, erase=bool(v.get("erase")))
    return v.redirect(v.url("/"), _message_of(edit))


def _message_of(edit: Edit) -> Message:
    return Message(f"The file {edit.path} was {edit.outcome}, ready to commit.", edit.notes)


def _live_entries(v: Visit, memory: str, instance: str) -> int:
    overlays = v.space.for_instance(instance).store.overlays(memory=memory, limit=10**9)
    return sum(overlay.entries for overlay in overlays)
