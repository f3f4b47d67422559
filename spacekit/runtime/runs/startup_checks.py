"""Find out before a server listens, or a token is made, what would make each of its runs fail."""

from collections.abc import Mapping
from contextlib import suppress

from spacekit.definitions.catalog import given_name
from spacekit.definitions.clients import USER_KEY, Client
from spacekit.definitions.names import AGENT
from spacekit.definitions.sources.worktrees import project_of
from spacekit.definitions.space_file import read_space_file
from spacekit.runtime.bindings import bind_all
from spacekit.runtime.input_checks import checked_context
from spacekit.runtime.instance import Instance
from spacekit.runtime.request import Caller, Request, request_for
from spacekit.store import schema, sessions
from spacekit.store.database import Transaction


class StartupChecks:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def request(self, caller: Caller) -> Request:
        """What a run would make of `caller`. Raises for its files, or if there is no store."""
        request = request_for(self._instance.catalog, caller)
        bind_all(self._instance, request).require(request.agent)
        self._instance.database  # noqa: B018  Raises for a bundle without a store.
        return request

    def context_for_clients(
        self, agent: str, context: Mapping[str, object] | None
    ) -> dict[str, str]:
        """As text. Raises what would stop each run, given that a client's user comes from git."""
        given = checked_context(context)
        from_git = {USER_KEY: "any"} if self.is_scoped_by(agent, USER_KEY) else {}
        self.request(Caller(agent, from_git | given))
        return given

    def synced_clients(self, agent: str) -> tuple[str, ...]:
        """The clients to which `sync` delivers this agent's instructions and seeds."""
        settings = read_space_file(self._instance.catalog.source).clients
        return settings.use if settings and settings.agent == given_name(AGENT, agent) else ()

    def has_hook_for(self, client: Client) -> bool:
        """Whether `install` has given this client a hook of its own."""
        root = getattr(self._instance.catalog.source, "root", None)
        with suppress(OSError):
            settings = (project_of(root) / client.hooks_file).read_bytes() if root else b""
            return f"--client {client.name}".encode() in settings
        return False

    def is_scoped_by(self, agent: str, key: str) -> bool:
        """Whether a run of the agent needs this key in its context."""
        catalog = self._instance.catalog
        files = map(catalog.parse_memory, catalog.agent(agent).memories)
        return any(file and file.draft and key in (file.draft.scope or ()) for file in files)

    def check(self, caller: Caller | None = None) -> None:
        """Raise now what every run of `caller` would, or without one, every run in this store."""
        from spacekit.runtime.entries.before_write import load_hook

        request = self.request(caller) if caller else None
        load_hook(self._instance)
        with self._instance.database.write() as tx:
            schema.touch(tx)
            if request:
                self.check_session(tx, request)

    def ping(self) -> None:
        """Raise unless the files can be read and the store takes a write now."""
        self._instance.catalog.source.require_unchanged()
        with self._instance.database.write() as tx:
            schema.touch(tx)

    def check_session(self, tx: Transaction, request: Request) -> None:
        """Raise if the request names a session that belongs to another caller."""
        if request.session and (row := sessions.get(tx, request.session)):
            request.check_owner(row, self._instance.name)
