"""Shapley values from random subsets, for when there are too many to run them all.

Each task gets its own subsets, each with its complement. None of those runs shares a step, so that the errors of
the regression are independent. Up to a tenth of the budget goes on measuring each Δ as `ablate` would.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from replay.ablation.design import refusals
from replay.ablation.design.configurations import Choice, Configuration, Modules, ablations
from replay.ablation.grid import repeats
from replay.ablation.grid.grid import Place, Planned
from replay.ablation.results import ModuleShare, Scope, ShapleyResult
from replay.ablation.scores.inference import Figure, Inference, scale_of, tidy
from replay.ablation.study import Study
from replay.stats.shapley import Fit, Sample, draw, fit
from replay.wording import count
from replay_store.errors import InputError, ReplayError

SHARE_FOR_DELTAS = 0.1
DEFAULT_PRECISION = 0.03
"""As a share of the metric's range."""
_RUNS_PER_TASK, _FEWEST_DEFAULT_RUNS = 256, 1024
_FEWEST_PAIRS_PER_MODULE = 3
_PAIRS_PER_MODULE_TO_STOP = 10
_ROUND = 20

Pair = tuple[Place, Configuration, Configuration]


def fewest_runs(modules: int, tasks: int, deterministic: bool) -> int:
    """All on and all off for each task, one Δ for each module, and enough pairs to fit."""
    return (
        2 * tasks + modules + 2 * _FEWEST_PAIRS_PER_MODULE * modules * (modules > 1) + repeats.MOST_RUNS * deterministic
    )


class Sampling:
    def __init__(self, study: Study, choice: Choice, budget: int | None, precision: float | None, seed: int) -> None:
        self.study, self.grid, self.choice = study, study.grid, choice
        self.budget, self.precision, self.dice = budget, precision, np.random.default_rng(seed)
        self.firsts = [place for place in study.places if place.repeat == 1]
        self.most_runs = max(_RUNS_PER_TASK * len(self.firsts), _FEWEST_DEFAULT_RUNS) if budget is None else budget
        self.pairs: list[Pair] = []
        self._repeats = itertools.count(study.repeats + 1)

    @property
    def modules(self) -> Modules:
        return self.choice.modules(self.grid.seen)

    def require_budget(self, modules: int) -> None:
        fewest = fewest_runs(modules, len(self.firsts), self.study.deterministic)
        if self.most_runs < fewest:
            sort = f"{count(modules, 'module')} on " if modules else ""
            raise InputError(
                f"--budget {self.most_runs} is too small for any answer: {sort}{count(len(self.firsts), 'task')} "
                f"need at least {fewest} runs. Raise it, or use fewer tasks or --modules."
            )

    def conduct(self, result: ShapleyResult) -> ShapleyResult:
        ended_by = None
        while ended_by is None:  # A module that turns up late changes the game, and the drawing starts again.
            places = self._measure_ends_and_deltas()
            modules = self.modules
            if not modules and not self.grid.stopped:
                raise refusals.no_modules(self.study.code)
            ended_by = self._draw(modules, result)
        return self._result(replace(result, method="sampled", ended_by=ended_by), modules, places)

    def _ends(self, modules: Modules) -> list[Configuration]:
        return [self.study.base, self.study.base.without(*modules.values())]

    def _measure_ends_and_deltas(self) -> list[Place]:
        """Gives the places at which each Δ was measured."""

        def ends() -> list[Configuration]:
            self.require_budget(len(self.modules))
            return self._ends(self.modules)

        known = None
        while known != self.modules:
            self.grid.measure(ends, self.firsts)
            known = self.modules
            spare = self.most_runs - fewest_runs(len(known), len(self.firsts), self.study.deterministic)
            affordable = min(SHARE_FOR_DELTAS * self.most_runs, spare + len(known)) // max(len(known), 1)
            places = self.study.places[: max(1, int(affordable))]
            self.study.measure(lambda: ablations(self.study.base, self.modules), places)
        return places

    def _draws(self, modules: Modules) -> Iterator[Pair]:
        """Rounds of one pair for each task. In a noisy system, now and then a round is all on against all off."""
        members, base = list(modules.values()), self.study.base
        for number in itertools.count(1):
            repeat = next(self._repeats)
            again = not self.study.deterministic and number % (len(members) + 1) == 0
            tasks, players = len(self.firsts), len(members)
            rows = np.ones((tasks, players), bool) if again or players == 1 else draw(players, tasks, self.dice)
            for place, on in zip(self.firsts, rows, strict=True):
                subset, complement = (base.without(*itertools.compress(members, off)) for off in (~on, on))
                yield Place(place.task, repeat), subset, complement

    def _draw(self, modules: Modules, result: ShapleyResult) -> str | None:
        """Gives why the drawing ended, or None if it found another module."""
        full, empty = self._ends(modules)
        self.pairs = [(place, full, empty) for place in self.firsts]
        if len(modules) == 1 and self.study.deterministic:
            return "One module has the whole gain."
        runner, draws = self.study.runner, self._draws(modules)
        runner.progress.expect(self.most_runs)
        while not self.grid.stopped and (room := (self.most_runs - runner.progress.done) // 2) > 0:
            fresh = list(itertools.islice(draws, min(room, max(_ROUND, runner.jobs, len(self.pairs) // 20))))
            self.grid.run([Planned(place, each) for place, *both in fresh for each in both])
            self.pairs += fresh
            self.grid.end_within_allowance()  # Retries took the last few. A sample may end anywhere.
            if self.modules != modules:
                return None
            if not self.grid.stopped and (reason := self._narrow_enough(modules, result)):
                return reason
        return self.grid.stopped or f"It reached its limit of {count(self.most_runs, 'run')}."

    def _narrow_enough(self, modules: Modules, result: ShapleyResult) -> str | None:
        if self.precision is None and self.budget is not None:
            return None
        if len(self.pairs) - len(self.firsts) < _PAIRS_PER_MODULE_TO_STOP * len(modules):
            return None
        fitted, inference, _ = self._fit(modules, result)
        wanted = self.precision or DEFAULT_PRECISION * inference.scale
        widths = fitted.suite_half_widths if inference.this_suite else fitted.new_half_widths
        if widths is None or fitted.suite_half_widths is None:
            return None
        if widths.max() <= wanted:
            return f"Every interval is within ±{wanted:g}."
        if fitted.suite_half_widths.max() <= max(wanted, float(widths.max())) / 3:
            return f"More runs would not bring the intervals within ±{wanted:g}. More tasks would."
        return None

    def _fit(self, modules: Modules, result: ShapleyResult) -> tuple[Fit, Inference, tuple[float, float]]:
        """Also gives the scores with all on and with all off."""
        ends, cells = self.study.measurements(self._ends(modules), self.firsts), self.grid.cells
        rows = {task: at for at, task in enumerate(ends.tasks)}
        score = ends.scorer(result.metric, result.lower_is_better)
        pairs = [(p, a, b) for p, a, b in self.pairs if p.task in rows and (p, a) in cells and (p, b) in cells]
        scores = np.array([(score(cells[place, a]), score(cells[place, b])) for place, a, b in pairs])
        sample = Sample(
            np.array([[members.isdisjoint(subset.off) for members in modules.values()] for _, subset, _ in pairs]),
            scores[:, 0] - scores[:, 1],
            np.array([rows[place.task] for place, _, _ in pairs]),
        )
        inference = ends.measured(score, result.lower_is_better)[1]
        inference = replace(inference, scale=scale_of(scores), this_suite=inference.this_suite or len(rows) == 1)
        whole = sample.members.all(axis=1)
        counts = np.bincount(sample.tasks[whole])
        full, empty = (tidy((np.bincount(sample.tasks[whole], each) / counts).mean()) for each in scores[whole].T)
        return fit(sample, inference.units, inference.scale, steady=inference.deterministic), inference, (full, empty)

    def _result(self, result: ShapleyResult, modules: Modules, places: list[Place]) -> ShapleyResult:
        base, ends = self.study.base, self.study.measurements(self._ends(modules), self.firsts)
        fitted, inference, (full, empty) = self._fit(modules, result)
        widths = fitted.suite_half_widths if inference.this_suite else fitted.new_half_widths
        if widths is None or fitted.suite_half_widths is None:
            raise ReplayError(f"{result.ended_by} Too few subsets were run for any answer. Allow more.")
        singles = self.study.measurements(ablations(base, modules), places)
        scores, for_deltas = singles.measured(ends.scorer(result.metric, result.lower_is_better))
        everywhere = singles.tasks == ends.tasks
        for_deltas = replace(
            for_deltas,
            scale=inference.scale,
            this_suite=inference.this_suite and everywhere,
            deterministic=inference.deterministic and everywhere,
        )
        shares: dict[str, ModuleShare] = {}
        for (name, members), value, half in zip(modules.items(), fitted.values, widths, strict=True):
            deltas = scores[base] - scores[base.without(members)]
            delta, known = for_deltas.difference(deltas), for_deltas.structural(deltas)
            doubt = fitted.suite_half_widths[len(shares)] if for_deltas.deterministic else half
            shares[name] = ModuleShare(
                shapley=tidy(value),
                interval=inference.widened(value - half, value + half),
                delta=delta.value,
                delta_interval=delta.interval,
                reading=inference.reading(_less(known, value, doubt)),
                members=sorted(members),
            )
        warnings = [] if everywhere else [f"To keep to the budget, each Δ is from {count(len(singles.tasks), 'task')}."]
        result = replace(
            result,
            full=full,
            empty=empty,
            total_gain=tidy(full - empty),
            sum_of_deltas=tidy(sum(share.delta for share in shares.values())),
            modules=shares,
            warnings=warnings,
        )
        ends.cells = self.grid.cells  # So that it describes every run, and not only the ends.
        scope: Scope = "this_suite" if inference.this_suite else "new_tasks"
        return replace(self.study.conclude(result, ends), scope=scope, runs_used=self.study.runner.progress.done)


def _less(delta: Figure, value: float, half_width: float) -> Figure:
    """Δ less φ, whose errors are nearly independent."""
    if delta.interval is None:
        return Figure(delta.value - value, None)
    low, high = delta.interval
    middle, half = (low + high) / 2 - value, math.hypot((high - low) / 2, half_width)
    return Figure(delta.value - value, (tidy(middle - half), tidy(middle + half)))
