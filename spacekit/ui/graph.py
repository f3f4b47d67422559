"""Lay out agents and memories in two columns, with the bindings between them."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from spacekit.definitions.agent import Agent

WIDTH, NODE_WIDTH, NODE_HEIGHT, _PITCH = 900, 300, 58, 70


class Node(NamedTuple):
    name: str
    x: int
    y: int


class Edge(NamedTuple):
    agent: str
    memory: str
    writes: bool
    path: str


class Graph(NamedTuple):
    agents: list[Node]
    memories: list[Node]
    edges: list[Edge]
    height: int


def lay_out(names: Sequence[str], agents: Collection[Agent], memories: Sequence[str]) -> Graph:
    """`names` also holds the agents whose files are too broken to have bindings."""
    rows = {name: row for row, name in enumerate(names)}
    users = {m: [rows[a.name] for a in agents if m in a.memories] for m in memories}
    # A memory stands near the agents that use it, so few lines cross. Unused ones come last.
    ordered = sorted(memories, key=lambda memory: fmean(users[memory] or [len(rows)]))
    height = max(len(names), len(ordered), 1) * _PITCH
    left, right = _column(names, 1, height), _column(ordered, WIDTH - NODE_WIDTH - 1, height)
    edges = []
    for agent in agents:
        bindings = [(read.name, False) for read in agent.reads] + [(agent.write or "", True)]
        for memory, writes in bindings:
            if memory in right:
                path = _curve(left[agent.name], right[memory], writes)
                edges.append(Edge(agent.name, memory, writes, path))
    return Graph(list(left.values()), list(right.values()), edges, height)


def _column(names: Sequence[str], x: int, height: int) -> dict[str, Node]:
    pitch = min(height / max(len(names), 1), 2 * _PITCH)
    top = min((height - pitch * len(names)) / 2, 2 * _PITCH) + (pitch - NODE_HEIGHT) / 2
    return {name: Node(name, x, round(top + row * pitch)) for row, name in enumerate(names)}


def _curve(agent: Node, memory: Node, writes: bool) -> str:
    """Drawn the way that the text flows, so that the arrow's head is at its end."""
    down = NODE_HEIGHT // 2 + (12 if writes else -8)
    ends = [(agent.x + NODE_WIDTH + 2, agent.y + down), (memory.x - 2, memory.y + down)]
    (x1, y1), (x2, y2) = ends if writes else ends[::-1]
    return f"M{x1} {y1} C{WIDTH // 2} {y1} {WIDTH // 2} {y2} {x2} {y2}"
