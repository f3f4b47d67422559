"""The `files` tool's definition. `file_commands` does its work."""

from typing import Any

from spacekit.definitions.agent import Agent
from spacekit.definitions.memory import Memory
from spacekit.runtime.tools.tool import RunCalls, Tool, schema_of


def define(agent: Agent, write_set: Memory | None) -> Tool:
    schema = schema_of(
        ["command"],
        command=("string", "What to do."),
        path=("string", "A file or directory in /memories. For all commands but rename."),
        view_range=("array", "view: the first and last line; -1 is the end."),
        file_text=("string", "create: the text of the new file."),
        old_str=("string", "str_replace: text that occurs exactly once."),
        new_str=("string", "str_replace: what takes its place."),
        insert_line=("integer", "insert: the line to insert after; 0 is the start."),
        insert_text=("string", "insert: the text to insert."),
        old_path=("string", "rename: the file or directory to move."),
        new_path=("string", "rename: where it goes."),
    )
    commands = ["view"]
    description = "Your memory as files under /memories. /memories/seeds is read-only."
    if agent.write:
        commands += ["create", "str_replace", "insert", "delete", "rename"]
        description += " Other files are your own notes, kept for later runs."
    schema["properties"]["command"]["enum"] = commands
    schema["properties"]["view_range"]["items"] = {"type": "integer"}
    return Tool("files", description, schema, read_only=not agent.write)


def serve(run: RunCalls, **arguments: Any) -> str:
    return run.file_command(**arguments)
