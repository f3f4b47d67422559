"""Edit a seed or an agent's instructions, and see which cases pass."""

from typing import NamedTuple

from starlette.responses import Response

from spacekit import Agent, Memory, NotFoundError
from spacekit.authoring.case_results import CaseReport
from spacekit.authoring.edit.bindings import agents_that_may_bind
from spacekit.core.credentials import redact
from spacekit.ui.fields import line_marks
from spacekit.ui.screens.canvas import findings_by_path
from spacekit.ui.visit import WAS, Visit, attempt


class FileBody(NamedTuple):
    """The text below a file's frontmatter."""

    file: Agent | Memory
    noun: str
    text: str
    first_line: int
    agents: list[str]
    """Those whose cases it can change."""


def why_not_editable(v: Visit, path: str, text: str) -> str | None:
    if reason := v.why_read_only(path):
        return reason
    if redact(text) != text:
        return (
            "This text holds what looks like a credential, and the page shows none. Take it out "
            "in a text editor."
        )
    return None


def _seed(v: Visit, name: str) -> FileBody:
    memory = v.canvas.memories.get(name) or v.space.memory(name)  # The draft may have errors.
    agents = [*v.canvas.readers(memory.name), *agents_that_may_bind(v.canvas, memory.name)]
    return FileBody(memory, "seed", memory.seed, memory.seed_line, agents)


def _instructions(v: Visit, name: str) -> FileBody:
    agent = v.canvas.agents.get(name) or v.space.agent(name)
    first_line = agent.locations["body"].line
    return FileBody(agent, "instructions", agent.instructions, first_line, [agent.name])


def _posted_for(v: Visit) -> FileBody:
    if not (v.get("memory") or v.get("agent")):
        raise NotFoundError("No file was named.", "Open a memory or an agent, and edit it there.")
    return _seed(v, v.get("memory")) if v.get("memory") else _instructions(v, v.get("agent"))


def seed(v: Visit) -> Response:
    return _editor(v, _seed(v, v.subject))


def instructions(v: Visit) -> Response:
    return _editor(v, _instructions(v, v.subject))


def _editor(v: Visit, body: FileBody) -> Response:
    def its_cases() -> CaseReport:
        return CaseReport.joined([v.space.test(agent) for agent in body.agents])

    return v.render(
        "editor",
        body=body,
        why_no_editing=why_not_editable(v, body.file.path, body.text),
        found=findings_by_path(v).get(body.file.path, []),
        cases=v.part("cases", its_cases),
    )


def cases(v: Visit) -> Response:
    return v.render("cases", cases=v.part("cases", v.space.test))


def check_text(v: Visit) -> Response:
    """The findings for a text that is being typed."""
    editor, body = v.edit, _posted_for(v)
    checked = attempt(lambda: editor.findings_with_body(body.file, v.get("text")))
    return v.render("checked", body=body, checked=checked)


def save_text(v: Visit) -> Response:
    editor, body, text = v.edit, _posted_for(v), v.get("text")
    if not (edits := v.edits({"text": body.text})).made:
        return v.unchanged("you have not edited the text")
    if edits.overtaken:
        details = _what_is_overwritten(set(v.get(WAS + "text").split()), redact(body.text), text)
        details.append("To keep both changes, cancel, and copy theirs from “In the file now”.")
        question = f"{body.file.path} was changed after you began. Overwrite that?"
        v.confirm(question, details, "Overwrite", unsaid=body.text)
    save = editor.set_seed if isinstance(body.file, Memory) else editor.set_instructions
    edit = save(body.file.name, text, expected_digest=body.file.digest)
    if edit.outcome == "unchanged":
        return v.unchanged("the file has that text already", edit.notes)
    return v.back(f"Saved to {edit.path}, ready to commit.", edit.notes)


def _what_is_overwritten(first: set[str], theirs: str, mine: str) -> list[str]:
    """Of the other person's change alone. `first` has the `line_marks` that both began with."""
    their_lines, my_lines = (
        {line: mark in first for line, mark in zip(one.split("\n"), line_marks(one), strict=True)}
        for one in (theirs, mine)
    )
    lost = [line for line, is_old in their_lines.items() if not (is_old or line in my_lines)]
    back = [line for line, is_old in my_lines.items() if is_old and line not in their_lines]
    details = []
    for what, lines in (
        ("These lines of theirs would be lost:", lost),
        ("These lines that they took out or changed would come back:", back),
    ):
        details += [what, shown] if (shown := "\n".join(filter(str.strip, lines))) else []
    return details or ["Their order of the lines, or their blank lines, would be lost."]
