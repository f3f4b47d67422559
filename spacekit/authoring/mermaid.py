"""The canvas as a Mermaid flowchart."""

import re

from spacekit.credentials import redact
from spacekit.definitions.canvas import Canvas


def mermaid(canvas: Canvas) -> str:
    """Arrows follow the text: from a memory to its readers, and from a writer to its memory."""
    bound = (name for agent in canvas.agents.values() for name in agent.memories)
    ids = {name: f"m{n}" for n, name in enumerate(dict.fromkeys([*canvas.memories, *bound]))}
    lines = [f'a{n}["{_label(name)}"]' for n, name in enumerate(canvas.agents)]
    for name, node in ids.items():
        missing = "" if name in canvas.memory_files else " (missing)"
        lines.append(f'{node}[("{_label(name)}{missing}")]')
    for n, agent in enumerate(canvas.agents.values()):
        for read in agent.reads:
            arrow = "-.->" if read.optional else "-->"
            label = "read" if read.load == "auto" else f"read, {read.load}"
            label += ", for some paths" if read.paths else ""
            lines.append(f"{ids[read.name]} {arrow}|{label}| a{n}")
        if agent.write:
            lines.append(f"a{n} ==>|write| {ids[agent.write]}")
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def _label(name: str) -> str:
    """Entity codes keep a name from being read as Mermaid, Markdown or HTML."""
    return re.sub(r"[^\w /.-]|(?<![^\W_])_", lambda found: f"#{ord(found[0])};", redact(name))
