"""Lay out agents and memories in two columns, with the bindings between them."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

from spacekit import Agent

WIDTH, NODE_WIDTH, NODE_HEIGHT, _ROW_HEIGHT = 1040, 390, 58, 72
_RIGHT, _TOP = WIDTH - NODE_WIDTH - 1, (_ROW_HEIGHT - NODE_HEIGHT) // 2
_MOST_NODES, _MOST_LINES = 16, 30
SHORT_NAME, _LONGEST_NAME = 24, 90
"""A longer name than the first wraps, in place of the description. The second fills a node."""


class GraphNode(NamedTuple):
    name: str
    x: int
    y: int


class Edge(NamedTuple):
    agent: str
    memory: str
    writes: bool
    path: str


class Graph(NamedTuple):
    agents: list[GraphNode]
    memories: list[GraphNode]
    edges: list[Edge]
    height: int


def reads_well(names: Sequence[str], agents: Collection[Agent], memories: Sequence[str]) -> bool:
    """Whether lines tell more than a grid would. It takes the arguments of `lay_out`."""
    shown = set(memories)
    ends = (end for agent in agents for end in (*(read.name for read in agent.reads), agent.write))
    return (
        max(len(names), len(memories)) <= _MOST_NODES
        and sum(end in shown for end in ends) <= _MOST_LINES
        and all(len(name) <= _LONGEST_NAME for name in (*names, *memories))
    )


def lay_out(names: Sequence[str], agents: Collection[Agent], memories: Sequence[str]) -> Graph:
    """Place the nodes. Unlike `agents`, `names` has the agents whose files do not parse too."""
    rows = {name: row for row, name in enumerate(names)}
    users = {m: [rows[a.name] for a in agents if m in a.memories] for m in memories}
    # A memory stands near the agents that use it, so few lines cross. Unused ones come last.
    ordered = sorted(memories, key=lambda memory: fmean(users[memory] or [len(rows)]))
    height = max(len(names), len(ordered), 1) * _ROW_HEIGHT
    bound = {agent.name: agent.memories for agent in agents}
    if len(names) < len(ordered):
        right = _column(ordered, _RIGHT)
        left = _facing({name: bound.get(name, ()) for name in names}, right, 1, height)
    else:
        left = _column(names, 1)
        facing = {memory: [names[row] for row in users[memory]] for memory in ordered}
        right = _facing(facing, left, _RIGHT, height)
    edges = []
    for agent in agents:
        bindings = [(read.name, False) for read in agent.reads] + [(agent.write or "", True)]
        for memory, writes in bindings:
            if memory in right:
                path = _curve(left[agent.name], right[memory], writes)
                edges.append(Edge(agent.name, memory, writes, path))
    return Graph(list(left.values()), list(right.values()), edges, height)


def _column(names: Sequence[str], x: int) -> dict[str, GraphNode]:
    return {name: GraphNode(name, x, _TOP + row * _ROW_HEIGHT) for row, name in enumerate(names)}


def _facing(
    bound: Mapping[str, Sequence[str]], others: Mapping[str, GraphNode], x: int, height: int
) -> dict[str, GraphNode]:
    """The shorter column: each node level with those it is bound to, as far as there is room."""
    nodes, free = {}, _TOP
    for row, (name, theirs) in enumerate(bound.items()):
        level = median([others[other].y for other in theirs if other in others] or [free])
        y = min(max(round(level), free), _TOP + height - (len(bound) - row) * _ROW_HEIGHT)
        nodes[name], free = GraphNode(name, x, y), y + _ROW_HEIGHT
    return nodes


def _curve(agent: GraphNode, memory: GraphNode, writes: bool) -> str:
    """The SVG path of a binding: from agent to memory for a write, and the other way for a read."""
    down = NODE_HEIGHT // 2 + (12 if writes else -8)
    ends = [(agent.x + NODE_WIDTH + 2, agent.y + down), (memory.x - 2, memory.y + down)]
    (x1, y1), (x2, y2) = ends if writes else ends[::-1]
    return f"M{x1} {y1} C{WIDTH // 2} {y1} {WIDTH // 2} {y2} {x2} {y2}"
