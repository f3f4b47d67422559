"""`space.clients`: install, uninstall and sync. Each plans all its changes before it writes one."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from spacekit.authoring.clients.globs import glob_findings
from spacekit.authoring.clients.project import ClientsRecord, Project
from spacekit.authoring.clients.settings import STEPS, Configuration, Launch, installed_agents
from spacekit.authoring.clients.settings_files import set_table
from spacekit.authoring.clients.syncing import SyncPlan, plan_sync
from spacekit.authoring.clients.warnings import ignored_by_git, lost_rules, out_of_step
from spacekit.authoring.clients.writing import Force, Synced, write_plan
from spacekit.authoring.edit.changes import editing
from spacekit.core.credentials import first as first_credential
from spacekit.core.errors import NotFoundError, RefusedError
from spacekit.core.text import listed
from spacekit.definitions.catalog import Catalog
from spacekit.definitions.clients import CLIENTS, Client, clients_named
from spacekit.definitions.findings import DefinitionError, errors
from spacekit.definitions.names import AGENT, SPACE_FILE, STATE_FOLDER
from spacekit.definitions.space_file import ClientSettings, read_space_file
from spacekit.store.drivers.default_store import default_path, move_into_git_folder

CheckCaller = Callable[[str, Mapping[str, object] | None], Mapping[str, str]]
"""Raises what would stop each run of an agent with this context, or gives the context as text."""


class Clients:
    """The coding agents that work in the Space's project."""

    def __init__(self, catalog: Catalog, check_caller: CheckCaller) -> None:
        self._catalog, self._check_caller = catalog, check_caller

    def sync(self, *, check: bool = False, force: Force = False) -> Synced:
        """Write the agent's instructions and seeds into the files of the clients in use.

        With `check`, only say which files are stale. `force` drops hand edits: all, or those in
        the given files, whose paths are absolute or from the project's top.
        """
        with self._planning() as (project, record, settings):
            if settings is None:
                raise NotFoundError(
                    f"{project.in_space(SPACE_FILE)} has no [clients] to sync.",
                    f"Run `spacekit install --sync CLIENT...`, with any of {', '.join(CLIENTS)}.",
                )
            plan = self._plan_sync(project, record, settings)
            plan.warnings.extend(out_of_step(project, record, settings))
            return write_plan(project, record, plan, force, write=not check, report_edits=check)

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
        sync: bool = False,
    ) -> Synced:
        """Add the MCP server and the hooks to these clients' settings in the project.

        `agent` is by default the one that the clients have, or else the Space's only one.
        `command` is how a client starts spacekit, such as `uv run spacekit`. With `sync`, or if the
        project syncs already, this writes their rule files too. A default store in a `.spacekit/`
        folder is moved out of reach of `git clean`.
        """
        given = _some_clients(clients)
        with self._planning() as (project, record, before):
            agents = _agents_of_clients(project, record, before)
            name = self._catalog.agent(agent or self._usual_agent(agents.values())).name
            kept = [one for one in agents if CLIENTS[one] not in given]
            if behind := [one for one in kept if agents[one] != name]:
                raise RefusedError(
                    f"{listed(behind)} would keep the agent '{agents[behind[0]]}', and all clients "
                    "share one.",
                    f"To change it, name them too: spacekit install {' '.join(agents)} ...",
                )
            if sync and not before and kept:
                raise RefusedError(
                    f"{listed(kept)} would get the seeds from the hook and from the rule files.",
                    f"Name them too: spacekit install --sync {' '.join(agents)} ...",
                )
            pairs = self._check_caller(name, context).items()
            options = [word for key, value in pairs for word in ("--context", f"{key}={value}")]
            launch = Launch(_checked_command(command), name, options, review, bool(sync or before))
            use = [one.name for one in clients_named([*kept, *(one.name for one in given)])]
            warnings = list(_command_warnings(launch.command[0]))
            for client in given:
                configuration = Configuration(client, project, record)
                had_review = configuration.has_review()
                configuration.add(launch, use, kept)
                if had_review and not configuration.has_review():
                    warnings.append(f"{client.title} had --review, and now writes without it.")
                warnings += configuration.leftovers()
            plan = SyncPlan([], [], [], [], [])
            if launch.synced:
                _save_settings(project, record, settings := ClientSettings(name, tuple(use)))
                plan = self._plan_sync(project, record, settings)
            plan.warnings.extend([*dict.fromkeys(warnings), *ignored_by_git(project)])
            # SPACEKIT_STORE may name the old file, and the clients then use no default store.
            root = None if os.getenv("SPACEKIT_STORE") else project.top / project.space
            if root:
                default_path(root)  # With two stores, each of the clients' runs would fail.
            done = write_plan(project, record, plan, force, write=not dry_run)
            done = replace(done, steps=tuple(f"In {one.title}, {STEPS[one.name]}" for one in given))
            return _with_store_moved(done, root, dry_run) if root else done

    def uninstall(
        self, clients: Iterable[str] | str, *, dry_run: bool = False, force: bool = False
    ) -> Synced:
        """Take out what `install` and `sync` wrote for these clients, and restore their files."""
        given = _some_clients(clients)
        with self._planning() as (project, record, before):
            agents = _agents_of_clients(project, record, before)
            kept = [one for one in agents if CLIENTS[one] not in given]
            use = tuple(one for one in before.use if one in kept) if before else ()
            settings = before._replace(use=use) if before and use else None
            if before:
                _save_settings(project, record, settings)
            warnings: list[str] = []
            for client in given:
                configuration = Configuration(client, project, record)
                configuration.remove(kept)
                warnings += configuration.leftovers()
            plan = plan_sync(self._catalog, project, record, settings)
            plan.warnings.extend([*dict.fromkeys(warnings), *lost_rules(project, record, plan)])
            return write_plan(project, record, plan, force, write=not dry_run)

    def _plan_sync(
        self, project: Project, record: ClientsRecord, settings: ClientSettings
    ) -> SyncPlan:
        plan = plan_sync(self._catalog, project, record, settings)
        plan.warnings.extend(f"{one} {one.help}" for one in glob_findings(self._catalog, settings))
        return plan

    @contextmanager
    def _planning(self) -> Iterator[tuple[Project, ClientsRecord, ClientSettings | None]]:
        with editing(self._catalog.source) as source:
            file, project = read_space_file(source), Project(source.root)
            if found := errors(file.findings):
                raise DefinitionError(found)
            yield project, ClientsRecord.read(project), file.clients

    def _usual_agent(self, installed: Iterable[str]) -> str:
        names = self._catalog.names(AGENT)
        if usual := next((name for name in installed if name in names), None):
            return usual
        if len(names) != 1:
            help = f"Pass --agent with one of: {listed(names)}."
            raise RefusedError(
                "It is not clear which agent the clients are to be.",
                help if names else "Make one with `spacekit new agent NAME`.",
            )
        return names[0]


def _agents_of_clients(
    project: Project, record: ClientsRecord, settings: ClientSettings | None
) -> dict[str, str]:
    """For each client that is installed or synced."""
    if settings:
        return dict.fromkeys([*installed_agents(project, record), *settings.use], settings.agent)
    return installed_agents(project, record)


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


def _save_settings(
    project: Project, record: ClientsRecord, settings: ClientSettings | None
) -> None:
    values = {"agent": settings.agent, "use": list(settings.use)} if settings else None
    set_table(project, record, project.in_space(SPACE_FILE), ("clients",), values)
