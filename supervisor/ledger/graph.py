"""The dependency graph. Nothing here recurses, so a chain may be of any length.

Dependencies on tasks that are not given are ignored: pass only the unfinished ones to see what remains.
"""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from devspace.supervisor.core.task import Spec


def find_cycle(specs: Iterable[Spec]) -> list[str]:
    """Ids that each depend on the next, ending with the first again. Empty if there is no cycle."""
    try:
        TopologicalSorter(_edges(specs)).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def chain_lengths(specs: Iterable[Spec]) -> dict[str, int]:
    """For each task, the number of tasks in the longest chain that starts with it."""
    edges = _edges(specs)
    lengths = dict.fromkeys(edges, 1)
    for task in reversed(_in_order(edges)):
        for needed in edges[task]:
            lengths[needed] = max(lengths[needed], lengths[task] + 1)
    return lengths


def critical_path(specs: Iterable[Spec]) -> list[str]:
    """One longest chain, first task first."""
    edges = _edges(specs)
    depths = _depths(edges)
    path: list[str] = []
    candidates = list(edges)
    while candidates:
        path.append(max(candidates, key=depths.__getitem__))
        candidates = edges[path[-1]]
    return path[::-1]


def levels(specs: Iterable[Spec]) -> list[list[str]]:
    """Waves of tasks, each needing only earlier waves. Within a wave the given order is kept."""
    edges = _edges(specs)
    depths = _depths(edges)
    waves: list[list[str]] = [[] for _ in set(depths.values())]
    for task in edges:
        waves[depths[task]].append(task)
    return waves


def _edges(specs: Iterable[Spec]) -> dict[str, list[str]]:
    depends = {spec.id: spec.depends for spec in specs}
    return {task: [other for other in needed if other in depends] for task, needed in depends.items()}


def _in_order(edges: dict[str, list[str]]) -> list[str]:
    return list(TopologicalSorter(edges).static_order())


def _depths(edges: dict[str, list[str]]) -> dict[str, int]:
    depths: dict[str, int] = {}
    for task in _in_order(edges):
        depths[task] = max((depths[needed] + 1 for needed in edges[task]), default=0)
    return depths
