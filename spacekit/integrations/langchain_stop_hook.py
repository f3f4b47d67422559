"""Learn that a LangChain invocation has stopped, however it did.

Middleware is not told, and cannot add a callback to its own graph. So these handlers are
registered for the process. Both run inline: otherwise each step of every asynchronous chain,
ours or not, would cost a task and a worker thread.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config

from spacekit.runtime.runs.workers import to_the_end

_pending: ContextVar[list[Callable[[], None]] | None] = ContextVar("spacekit_pending", default=None)
"""Listeners that must not block the event loop. `_ThreadCaller` hears next, and calls them."""


class _ChainsOnly(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_custom_event = True


class _GraphTracker(_ChainsOnly):
    """Notes the graph of each chain, since code in a node is told only its chain."""

    def __init__(self) -> None:
        self.graph_of: dict[UUID | None, UUID] = {}
        self.members: dict[UUID, list[UUID]] = {}
        self.listeners: dict[UUID, set[Callable[[BaseException], None]]] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, **chain: Any) -> None:
        is_node = any(str(tag).startswith("graph:step:") for tag in chain["tags"] or ())
        parent = chain["parent_run_id"]
        if graph := parent if is_node else self.graph_of.get(parent):
            self.graph_of[chain["run_id"]] = graph
            self.members.setdefault(graph, []).append(chain["run_id"])

    def on_chain_end(self, outputs: Any, **chain: Any) -> None:
        # A graph that returns without having completed was interrupted.
        self.on_chain_error(asyncio.CancelledError(), **chain)

    def on_chain_error(self, error: BaseException, **chain: Any) -> None:
        # Chains are dropped with their graph: one that is cancelled as it starts reports no end.
        for member in self.members.pop(chain["run_id"], ()):
            self.graph_of.pop(member, None)
        for listener in self.listeners.pop(chain["run_id"], ()):
            if _on_event_loop():
                _pending.set([*(_pending.get() or ()), partial(listener, error)])
            else:
                listener(error)


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class _ThreadCaller(_ChainsOnly):
    @property
    def ignore_chain(self) -> bool:
        return not _pending.get()

    async def on_chain_end(self, outputs: Any, **chain: Any) -> None:
        while pending := _pending.get():
            await to_the_end(pending.pop())

    async def on_chain_error(self, error: BaseException, **chain: Any) -> None:
        await self.on_chain_end(None)


_graphs = _GraphTracker()
for _handler in (_graphs, _ThreadCaller()):
    register_configure_hook(ContextVar("spacekit", default=_handler), inheritable=True)


def when_stopped(listener: Callable[[BaseException], None]) -> None:
    """Call `listener`, off the event loop, when the graph of the current node stops."""
    chain = cast(BaseCallbackManager, get_config()["callbacks"]).parent_run_id
    if graph := _graphs.graph_of.get(chain):  # A cancelled node may outlive its graph.
        _graphs.listeners.setdefault(graph, set()).add(listener)
