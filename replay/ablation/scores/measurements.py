"""The part of an experiment's runs on which its figures rest: places that every configuration has filled."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeVar, cast

import numpy as np
from msgspec.structs import replace

from replay.ablation.design.configurations import Configuration
from replay.ablation.grid.grid import Grid, Place
from replay.ablation.grid.observations import Measured
from replay.ablation.results import Mishap, SuiteResult, Unit
from replay.ablation.scores.inference import FEWEST_FAMILIES, Inference, scale_of, scorer, tidy, units_of
from replay.stats.differences import Matrix
from replay.wording import count, listing
from replay_store.errors import InputError, ReplayError

R = TypeVar("R", bound=SuiteResult)

Tables = dict[Configuration, Matrix]


class Measurements:
    def __init__(
        self,
        grid: Grid,
        design: Sequence[Configuration],
        places: Sequence[Place],
        *,
        unit: Unit | None,
        this_suite: bool,
        deterministic: bool,
    ) -> None:
        self.grid, self.design = grid, list(dict.fromkeys(design))
        self._unit, self._this_suite, self._deterministic = unit, this_suite, deterministic
        filled = (place for place in places if all((place, each) in grid.cells for each in self.design))
        self.places = sorted(place for place in filled if place.task not in grid.lost)
        if not self.places:
            over_budget = grid.stopped is not None and grid.over_budget
            error = InputError if over_budget else ReplayError
            raise error(
                f"{grid.stopped} No task was finished in every configuration, so there is no answer. Once that is "
                "mended, go on with --continue."
            )
        self.tasks = sorted({place.task for place in self.places})
        self.cells = {(place, each): grid.cells[place, each] for place in self.places for each in self.design}
        self._families = [grid.problems[task].family for task in self.tasks]
        self.units = units_of(self._families, unit if any(self._families) else None)

    def of(self, configuration: Configuration) -> list[Measured]:
        return [self.cells[place, configuration] for place in self.places]

    def table(self, configuration: Configuration, value: Callable[[Measured], float]) -> Matrix:
        """A row for each task, and a column for each repeat."""
        rows = {task: at for at, task in enumerate(self.tasks)}
        table = np.full((len(rows), max(place.repeat for place in self.places)), np.nan)
        for place in self.places:
            table[rows[place.task], place.repeat - 1] = value(self.cells[place, configuration])
        return table

    def scorer(self, metric: str, lower_is_better: bool) -> Callable[[Measured], float]:
        everything = list(self.grid.cells.values())
        if all(seen.ending != "finished" for seen in everything):
            raise ReplayError(
                f"No run finished, so there is nothing to compare. Run {everything[0].run}: {everything[0].error}"
            )
        return scorer(everything, metric, lower_is_better)

    def measured(self, value: Callable[[Measured], float], lower_is_better: bool = False) -> tuple[Tables, Inference]:
        """Every configuration's values, and how to draw conclusions from their differences."""
        tables = {each: self.table(each, value) for each in self.design}
        return tables, Inference(
            units=self.units,
            scale=scale_of(np.array(list(tables.values()))),
            this_suite=self._this_suite,
            deterministic=self._deterministic,
            lower_is_better=lower_is_better,
            lost=len(self.grid.lost) / (len(self.grid.lost) + len(self.tasks)),
            complete=self.grid.stopped is None,
        )

    def describe(self, result: R) -> R:
        stopped, runs = self.grid.stopped, self.cells.values()
        calls = sum(seen.upkeep.model_calls for seen in runs)
        return replace(
            result,
            tasks=len(self.tasks),
            unit="task" if self.units is None else "family",
            units=len(set(self.units or self.tasks)),
            stopped=stopped,
            mishaps=self._mishaps(),
            runs_used=len(runs),
            calls_saved=tidy(sum(seen.reused_calls for seen in runs) / calls) if calls else None,
            warnings=[*result.warnings, *self._warnings(), *self.grid.notes],
        )

    def _mishaps(self) -> list[Mishap]:
        runs = [*self.cells.items(), *((trial[:2], seen) for trial, seen in self.grid.void)]
        return [
            Mishap(
                run=seen.run,
                task=self.grid.problems[place.task].id,
                configuration=configuration.label,
                kind=cast(Literal["error", "timeout", "crash", "outage"], seen.ending),
                error=seen.error,
            )
            for (place, configuration), seen in runs
            if seen.ending != "finished"
        ]

    def _warnings(self) -> list[str]:
        warnings = list(dict.fromkeys(warning for seen in self.cells.values() for warning in seen.warnings))
        if self.grid.lost:
            names = listing(self.grid.problems[task].id for task in sorted(self.grid.lost))
            warnings.append(f"Outages took {count(len(self.grid.lost), 'task')} out of every configuration: {names}.")
        broken = {each: sum(seen.ending != "finished" for seen in self.of(each)) for each in self.design}
        if mostly := [each for each, number in broken.items() if 2 * number > len(self.places)]:
            first = min(mostly, key=lambda each: len(each.off))
            warnings.append(
                f"Most runs {'with ' * (not first.off)}{first.label} did not finish, and count as failures. That may "
                "measure a broken off= or a time limit, and not what the module is worth."
            )
        grades = {tuple(sorted(seen.metrics.items())) for seen in self.cells.values()}
        if len(grades) == 1 < len(self.design):
            passed = dict(grades.pop()).get("passed")
            warnings.append(
                f"{'Every' if passed else 'No'} run passed, with one grade in every configuration. The tasks may be "
                f"too {'easy' if passed else 'hard'} to show what a module is worth, or the check may be at fault: try "
                "`replay check`."
            )
        families = set(self._families)
        if self.units is None and self._unit is None and not self._this_suite and None not in families:
            if len(families) < min(FEWEST_FAMILIES, len(self.tasks)):
                warnings.append(
                    f"With only {count(len(families), 'family', 'families')}, the task is the unit: the intervals "
                    "speak of new tasks of the same families, and not of other families."
                )
        read = {key.partition(":")[2] for key in self.grid.read}
        given = {name for each in self.design for name in (*each.off, *dict(each.settings))}
        if unread := sorted(given - read):
            warnings.append(f"No run read or called {listing(unread)}, so these tasks say nothing of its worth.")
        return warnings
