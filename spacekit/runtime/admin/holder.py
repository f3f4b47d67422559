"""What the holder of an agent's token may see of sessions and notebooks: only its own."""

from typing import Any

from spacekit.definitions.names import SESSION
from spacekit.errors import ForbiddenError, NotFoundError
from spacekit.runtime.admin.notebooks import Notebook, Notebooks
from spacekit.runtime.admin.sessions import Sessions, SessionSummary
from spacekit.runtime.bindings import bind_all, scope_values
from spacekit.runtime.input_checks import checked_page
from spacekit.runtime.instance import Instance
from spacekit.runtime.request import request_for
from spacekit.runtime.runs.startup_checks import Caller


class Holder:
    """Another's session or notebook is as good as absent."""

    def __init__(self, instance: Instance, caller: Caller) -> None:
        self._instance, self._sessions = instance, Sessions(instance)
        self._is_reviewed = caller.review
        self._request = request_for(
            instance.catalog, caller.agent, caller.context, None, caller.session
        )

    def sessions(self, *, limit: int, offset: int) -> list[SessionSummary]:
        request = self._request
        return self._sessions.list(
            request.agent.name, request.scope_context, limit=limit, offset=offset, exact=True
        )

    def session(self) -> SessionSummary:
        """The one that the caller names."""
        if SESSION in self._request.scope_context and (found := self.sessions(limit=1, offset=0)):
            return found[0]
        raise NotFoundError("You have no session with that id.", "Check the id and the context.")

    def messages(self, *, limit: int, offset: int) -> list[Any]:
        return self._sessions.messages(self.session().id, limit=limit, offset=offset)

    def notebooks(self, *, limit: int = 10**9, offset: int = 0) -> list[Notebook]:
        """Those that were made with the caller's context, and that its runs can use."""
        checked_page(limit, offset)
        request = self._request
        binding = bind_all(self._instance, request).bound.get(request.agent.write or "")
        scope = scope_values(binding.memory, request.scope_context) if binding else None
        made = Notebooks(self._instance).list(request.agent.name, request.context, exact=True)
        return [notebook for notebook in made if notebook.scope == scope][offset : offset + limit]

    def delete_notebook(self, id: str, actor: str) -> Notebook:
        if self._is_reviewed:
            message = "This token's changes wait for review, so it cannot delete a notebook."
            raise ForbiddenError(message, "Let the notebook expire, or use another token.")
        if not any(notebook.id == id for notebook in self.notebooks()):
            raise NotFoundError(
                "You have no notebook with that id.", "Check the id and the context."
            )
        return Notebooks(self._instance).delete(id, actor=actor)
