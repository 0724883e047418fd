"""What recorded runs foretell of an experiment: its noise, and what a run costs."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from msgspec import Struct

from replay.ablation.grid.observations import Measured, observe
from replay.ablation.results import Upkeep
from replay.ablation.scores.inference import mean_upkeep, scale_of
from replay.engine.calls.side_calls import side_calls_of
from replay.inputs.prices import Prices
from replay.stats.differences import within_variances
from replay.stats.power import Noise
from replay_store.records import Run, Setup
from replay_store.store import Store

MOST_RUNS = 2000
BETWEEN_TASKS = 0.01
"""Assumed for a difference that has not been measured, on a metric from 0 to 1."""


class PastRuns(Struct, frozen=True):
    """The latest recorded runs of one system, all of one version and configuration."""

    runs: list[tuple[Run, Measured]] = []
    set_aside: int = 0
    """Its runs of other versions or configurations."""

    @property
    def upkeep(self) -> Upkeep | None:
        """With the calls of the check, which an experiment pays for too."""
        return mean_upkeep([seen for _, seen in self.runs]) if self.runs else None

    def noise(self, metric: str) -> Noise | None:
        """Of the difference between two configurations that share nothing and are each as noisy as this one."""
        by_task: defaultdict[Hashable, list[float]] = defaultdict(list)
        for run, seen in self.runs:
            value = run.passed if metric == "passed" else seen.metrics.get(metric)
            if value is not None:
                by_task[run.task, run.input].append(value)
        if not by_task:
            return None
        table = np.full((len(by_task), max(map(len, by_task.values()))), np.nan)
        for row, values in zip(table, by_task.values(), strict=True):
            row[: len(values)] = values
        scale, variances = scale_of(table), within_variances(table)
        if self.runs[0][0].setup.deterministic:
            return Noise(BETWEEN_TASKS * scale**2, 0.0, scale)
        # With no repeats, all that differs between tasks might be noise.
        within = float(np.nanvar(table) if variances is None else variances.mean())
        return Noise(BETWEEN_TASKS * scale**2, 2 * within, scale)


def assumed_noise(deterministic: bool) -> Noise:
    """With nothing to go by: every run a toss of a coin."""
    return Noise(BETWEEN_TASKS, 0.0 if deterministic else 0.5)


def history_of(store: Store, prices: Prices, today: Setup | None = None) -> PastRuns:
    """Of the system with today's code if that is given, else of the one last recorded."""
    runs = store.runs(purposes=["record"], last=MOST_RUNS)
    if today is not None:
        runs = [run for run in runs if _version(run.setup) == _version(today)]
    if not runs:
        return PastRuns()
    latest, kept = runs[-1], list[tuple[Run, Measured]]()
    runs = [run for run in runs if run.system == latest.system]
    code: dict[str, str] = {}
    for run in reversed(runs):
        steps = store.steps(run.id)
        own = dict(step.opening.code for step in steps if step.opening.code)
        same = _version(run.setup) == _version(latest.setup) and all(code.get(k, v) == v for k, v in own.items())
        if same and (run.setup.settings, run.setup.off) == (latest.setup.settings, latest.setup.off):
            code |= own
            kept.append((run, observe(run, steps, prices, side_calls_of(store, run.id))))
    return PastRuns([each for each in reversed(kept) if each[1].counts], len(runs) - len(kept))


def _version(setup: Setup) -> tuple[str | None, str | None]:
    return setup.system_digest, setup.check_digest
