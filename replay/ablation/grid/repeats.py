"""Makes a few of a deterministic system's runs again, to see that they repeat."""

from collections.abc import Callable, Sequence

from replay.ablation.design.configurations import Configuration
from replay.ablation.grid.grid import Grid, Place, Planned
from replay.ablation.grid.observations import Measured
from replay.trials.determinism import sign_of_chance
from replay.trials.void import Made

MOST_RUNS = 10
"""Half are of the first configuration, and half of others."""
_REPEAT = 0
"""The repeat under which a run is made again. It never counts."""

Cell = tuple[Place, Configuration]


def unrepeated_task(
    grid: Grid, design: Callable[[], Sequence[Configuration]], places: Sequence[Place], metrics: Sequence[str]
) -> int | None:
    """Make a few runs again, in full. Gives a task that came out differently, and not through sharing."""
    again = [Planned(Place(place.task, _REPEAT), each) for place, each in _chosen(grid, design(), places)]
    grid.run([trial for trial in again if trial[:2] not in grid.cells])
    if any(grid.cells[cell].reused for cell in _differing(grid, places, metrics)):
        grid.stop_sharing("A run came out differently when made in full")
        grid.measure(design, places)
    return next((place.task for place, _ in _differing(grid, places, metrics)), None)


def _chosen(grid: Grid, design: Sequence[Configuration], places: Sequence[Place]) -> list[Cell]:
    """Spread over tasks and configurations, with those that shared steps first."""
    firsts = [place for place in places if place.repeat == 1 and place.task not in grid.lost]
    if not (design and firsts):
        return []
    others = []
    for at, each in enumerate(dict.fromkeys(design[1:])):
        sharing = [place for place in firsts if grid.cells[place, each].reused] or firsts
        others.append((sharing[at % len(sharing)], each))
    others.sort(key=lambda cell: not grid.cells[cell].reused)
    half = MOST_RUNS // 2
    return list(dict.fromkeys([*((place, design[0]) for place in firsts[:half]), *others[:half]]))


def _differing(grid: Grid, places: Sequence[Place], metrics: Sequence[str]) -> list[Cell]:
    """Cells of the first repeat from which another repeat differs."""

    store = grid.runner.store

    def differ(*seen: Measured) -> bool:
        first, again = (Made(store.run(each.run), store.steps(each.run)) for each in seen)
        return sign_of_chance(store, first, again, metrics) is not None

    repeats = {_REPEAT, *(place.repeat for place in places)}
    pairs = (((Place(p.task, 1), each), seen) for (p, each), seen in grid.cells.items() if p.repeat in repeats)
    return [
        first
        for first, seen in pairs
        if first in grid.cells and grid.cells[first] is not seen and differ(grid.cells[first], seen)
    ]
