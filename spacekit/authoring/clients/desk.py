"""`space.clients`: sync, install and uninstall. Each plans all its changes before it writes one."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from spacekit.authoring.clients.configuration import PLACES, Configuration, Launch
from spacekit.authoring.clients.project import Project
from spacekit.authoring.clients.record import RECORD_FILE, Record
from spacekit.authoring.clients.result import ClientFile, Synced
from spacekit.authoring.clients.syncing import SyncPlan, plan_sync
from spacekit.authoring.clients.toml_settings import set_table
from spacekit.authoring.clients.warnings import ignored_by_git, out_of_step, sync_warnings
from spacekit.authoring.files import locked
from spacekit.credentials import first as first_credential
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.clients import CLIENTS, SHARED_FILE, Client, clients_named
from spacekit.definitions.findings import DefinitionError, errors
from spacekit.definitions.names import AGENT, SPACE_FILE, STATE_FOLDER
from spacekit.definitions.sources.folder import FolderSource
from spacekit.definitions.space_file import ClientSettings, read_space_file
from spacekit.errors import NotFoundError, RefusedError
from spacekit.store.default_store import default_path, move_into_git_folder
from spacekit.text import listed

CheckCaller = Callable[[str, Mapping[str, object] | None], Mapping[str, str]]
"""Raises what would stop each run of an agent with this context, or gives the context as text."""


class Clients:
    """The coding agents that work in the Space's project."""

    def __init__(self, catalog: Catalog, check_caller: CheckCaller) -> None:
        self._catalog, self._check_caller = catalog, check_caller

    def sync(self, *, check: bool = False, force: bool = False) -> Synced:
        """Write the agent's instructions and seeds into the files of the clients in use.

        With `check`, only say which files are stale. `force` overwrites hand edits.
        """
        with self._planning() as (project, record, settings):
            if settings is None:
                raise NotFoundError(
                    f"{project.in_space(SPACE_FILE)} has no [clients] to sync.",
                    f"Run `spacekit install CLIENT...`, with any of {', '.join(CLIENTS)}.",
                )
            plan = plan_sync(self._catalog, project, record, settings)
            plan.warnings.extend(out_of_step(project, record, settings))
            return _finish(project, record, plan, write=not check, force=force, report_edits=check)

    def install(
        self,
        clients: Iterable[str] | str,
        agent: str | None = None,
        *,
        context: Mapping[str, object] | None = None,
        review: bool = False,
        command: str = "spacekit",
        dry_run: bool = False,
        force: bool = False,
    ) -> Synced:
        """`sync`, and add the MCP server and the hooks to these clients' settings in the project.

        `agent` is by default the one that the clients have, or else the Space's only one.
        `command` is how a client starts spacekit, such as `uv run spacekit`. A default store in a
        `.spacekit/` folder is moved out of reach of `git clean`.
        """
        given = _some_clients(clients)
        with self._planning() as (project, record, before):
            name = self._catalog.agent(agent or self._usual_agent(before)).name
            others = [one for one in before.use if CLIENTS[one] not in given] if before else []
            if before and others and name != before.agent:
                raise RefusedError(
                    f"{listed(others)} would keep the agent '{before.agent}', and all clients "
                    "share one.",
                    f"To change it, name them too: spacekit install {' '.join(before.use)} ...",
                )
            pairs = self._check_caller(name, context).items()
            options = [word for key, value in pairs for word in ("--context", f"{key}={value}")]
            launch = Launch(_checked_command(command), name, options, review)
            use = clients_named([*others, *(client.name for client in given)])
            settings = ClientSettings(name, tuple(client.name for client in use))
            _save_settings(project, record, settings)
            warnings = list(_command_warnings(launch.command[0]))
            for client in given:
                configuration = Configuration(client, project, record)
                if "--review" in (configuration.server_arguments() or ()) and not review:
                    warnings.append(f"{client.title} had --review, and now writes without it.")
                configuration.add(launch)
                warnings += configuration.leftovers()
            plan = plan_sync(self._catalog, project, record, settings)
            plan.warnings.extend(warnings)
            plan.warnings.extend(ignored_by_git(project))
            steps = [f"In {client.title}, {PLACES[client.name].step}" for client in given]
            # SPACEKIT_STORE may name the old file, and the clients then use no default store.
            root = None if os.getenv("SPACEKIT_STORE") else project.top / project.space
            if root:
                default_path(root)  # With two stores, each of the clients' runs would fail.
            done = _finish(project, record, plan, write=not dry_run, force=force, steps=steps)
            return _with_store_moved(done, root, dry_run) if root else done

    def uninstall(
        self, clients: Iterable[str] | str, *, dry_run: bool = False, force: bool = False
    ) -> Synced:
        """Take out what `install` and `sync` wrote for these clients, and restore their files."""
        given = _some_clients(clients)
        with self._planning() as (project, record, before):
            use = tuple(one for one in before.use if CLIENTS[one] not in given) if before else ()
            settings = before._replace(use=use) if before and use else None
            if before:
                _save_settings(project, record, settings)
            warnings: list[str] = []
            for client in given:
                configuration = Configuration(client, project, record)
                configuration.remove()
                warnings += configuration.leftovers()
            plan = plan_sync(self._catalog, project, record, settings)
            plan.warnings.extend(warnings)
            return _finish(project, record, plan, write=not dry_run, force=force)

    @contextmanager
    def _planning(self) -> Iterator[tuple[Project, Record, ClientSettings | None]]:
        source = self._catalog.source
        if not isinstance(source, FolderSource):
            message = f"{source.label} is a bundle or a git ref, so it is in no project."
            raise RefusedError(message, "Open the Space's folder instead.")
        with locked(source.root):
            file, project = read_space_file(source), Project(source.root)
            if found := errors(file.findings):
                raise DefinitionError(found)
            yield project, Record.read(project), file.clients

    def _usual_agent(self, settings: ClientSettings | None) -> str:
        names = self._catalog.names(AGENT)
        if settings and settings.agent in names:
            return settings.agent
        if len(names) != 1:
            help = f"Pass --agent with one of: {listed(names)}."
            raise RefusedError(
                "It is not clear which agent the clients are to be.",
                help if names else "Make one with `spacekit new agent NAME`.",
            )
        return names[0]


def _with_store_moved(done: Synced, space: Path, dry_run: bool) -> Synced:
    """Coding agents run `git clean -x`, which deletes a store in the work tree."""
    if not (move := move_into_git_folder(space, dry_run=dry_run)):
        return done
    if not move.obstacle:
        return replace(done, store_moved_to=str(move.new))
    warning = (
        f"The store stays at {move.old}, because {move.obstacle}. `git clean -x` can delete it "
        f"there, unless given `-e {STATE_FOLDER}`. If that changes, install again to move it."
    )
    return replace(done, warnings=(*done.warnings, warning))


def _some_clients(names: Iterable[str] | str) -> list[Client]:
    if clients := clients_named(names):
        return clients
    raise RefusedError("No client was named.", f"Name any of {', '.join(CLIENTS)}.")


def _checked_command(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    if "spacekit" not in " ".join(words) or first_credential(command) or not command.isprintable():
        message = "The command must start spacekit, and hold no secret."
        raise RefusedError(message, "Pass one such as 'uv run spacekit'.")
    if any(os.path.isabs(word) for word in words) or "/" in words[0]:
        raise RefusedError(
            "The command has a path, which would not work in a subfolder or a colleague's clone.",
            "Put spacekit on the PATH, or pass a command such as 'uv run spacekit'.",
        )
    return words


def _command_warnings(program: str) -> Iterator[str]:
    found, environment = shutil.which(program), os.getenv("VIRTUAL_ENV")
    if not found or (environment and found.startswith(environment + os.sep)):
        where = "only in this virtual environment" if found else "not on the PATH"
        yield (
            f"The clients will start `{program}`, which is {where}. Install it for all shells, as "
            "with `pipx install`, or pass --command 'uv run spacekit' or the like."
        )


def _save_settings(project: Project, record: Record, settings: ClientSettings | None) -> None:
    values = {"agent": settings.agent, "use": list(settings.use)} if settings else None
    set_table(project, record, project.in_space(SPACE_FILE), ("clients",), values)


def _finish(
    project: Project,
    record: Record,
    plan: SyncPlan,
    *,
    write: bool,
    force: bool,
    report_edits: bool = False,
    steps: Sequence[str] = (),
) -> Synced:
    edited = {} if force else plan.edited
    if edited and not report_edits:
        raise _edited_error(project, edited)
    record.save(project)
    settings = {
        path for places in PLACES.values() for path in (places.server_file, places.hooks_file)
    }
    settings.add(project.in_space(SPACE_FILE))
    files = {
        path: ClientFile.of(path, change, path in settings)
        for path, change in project.changes.items()
    }
    files |= {project.target(path): ClientFile(path, "edited") for path in edited}
    warnings = tuple(sync_warnings(project, plan))
    if write:  # After a crash, no text is missing from both its old file and the new.
        project.write(first=[project.in_space(RECORD_FILE), SHARED_FILE])
    return Synced(tuple(files[path] for path in sorted(files)), warnings, tuple(steps))


def _edited_error(project: Project, edited: Mapping[str, list[str]]) -> RefusedError:
    if merged := [path for path in edited if "\n<<<<<<< " in f"\n{project.text_on_disk(path)}"]:
        return RefusedError(
            f"There is a merge conflict in the generated text of {listed(merged, 3)}.",
            "Resolve any conflict in the Space, then pass --force to write that text anew.",
        )
    lines = [
        f"{path}: generated text was edited by hand. Its source is "
        f"{listed([source or 'the Space' for source in sources], 3)}."
        for path, sources in edited.items()
    ]
    return RefusedError(
        "\n".join([*lines, "Nothing was written."]),
        "Make the same edit in the source, or move it out of the generated text. To keep a rule "
        "file as your own, delete its `spacekit:rule` line. To drop the edit, pass --force.",
    )
