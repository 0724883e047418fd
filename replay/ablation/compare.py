"""`compare`: measure a ladder of configurations on every metric, each rung against the one before."""

import itertools
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Unpack

import numpy as np
from msgspec.structs import replace

from replay.ablation import compare_gate
from replay.ablation.design.configurations import Configuration
from replay.ablation.grid.observations import Measured
from replay.ablation.results import CompareResult, RungMetric, RungResult
from replay.ablation.scores.inference import Inference, tidy
from replay.ablation.scores.measurements import Measurements, Tables
from replay.ablation.study import Options, Study, study_of
from replay.inputs.ladders import Ladder, LadderSource, read_ladder
from replay.inputs.suites import Tasks
from replay.inputs.text import File
from replay.stats.differences import task_means
from replay.stats.proportions import flakiness, pass_hat_k
from replay.wording import Suggestion, count, listing
from replay.workers.programs import Function
from replay_store.errors import InputError

Value = Callable[[Measured], float]


def compare(
    system: Function,
    tasks: Tasks,
    ladder: LadderSource,
    *,
    k: int | None = None,
    timed: bool = False,
    baseline: File | CompareResult | None = None,
    tolerance: float = 0.0,
    **options: Unpack[Options],
) -> CompareResult:
    """Give the benefit matrix: a row for each rung of `ladder`, and a column for each metric and each cost.

    `k` is that of pass^k, and defaults to the repeats. A deterministic system's result is the same every time,
    so it leaves out time unless `timed`. Given the `baseline` of an earlier result, `gate` says whether any
    metric of the check has since worsened by more than `tolerance`.
    """
    steps = read_ladder(ladder)
    if k is not None and not 1 <= k <= options.get("repeats", 1):
        raise InputError(f"--k must be from 1 to the number of --repeats, not {k}.")
    if not tolerance >= 0:
        raise InputError(f"--tolerance must be 0 or more, not {tolerance}.")
    earlier = None if baseline is None else compare_gate.read_baseline(baseline)
    with study_of(system, tasks, options) as study:
        design = _design(study, steps)
        if earlier is not None:
            compare_gate.require_comparable(
                earlier, steps, study.tasks_version, study.code.description.setup.check_digest
            )
        result = CompareResult(
            question="What does each rung gain and cost, against the one before?", tasks_version=study.tasks_version
        )
        if study.dry_run:
            return study.foresee(result, len(set(design)) * len(study.places))
        rungs = [{"name": rung.name, "off": sorted(rung.off), "config": rung.config} for rung in steps.rungs]
        study.begin("compare", result.question, {"rungs": rungs, "metrics": steps.metrics})
        study.measure(lambda: design)
        found = study.measurements(design)
        study.require_read(frozenset[str]().union(*(each.off for each in design)))

        timed = timed or not study.deterministic
        result = study.conclude(_matrix(result, study, found, steps, design, k, timed), found)
        if earlier is not None:
            result = replace(result, gate=compare_gate.judge(result, earlier, tolerance))
        return study.finish(
            result if timed else _timeless(result), _answer(result), _warnings(result), _next(result, study)
        )


def _design(study: Study, ladder: Ladder) -> list[Configuration]:
    """Refuses what can be refused before any run."""
    base = study.base
    for rung in ladder.rungs:
        study.known.require_modules(rung.off)
        study.known.require_settings(rung.config)
    study.require_repeats()
    study.require_metrics([*ladder.metrics, *ladder.lower_is_better], others=not ladder.metrics)
    if "passed" in ladder.lower_is_better:
        raise InputError("lower_is_better is for a metric such as a count of errors, and not for passed.")
    return [Configuration.of(base.off | rung.off, dict(base.settings) | rung.config) for rung in ladder.rungs]


def _costs(runs: Sequence[Measured], timed: bool) -> dict[str, Value]:
    costs: dict[str, Value] = {
        "model_calls": lambda seen: seen.upkeep.model_calls,
        "tokens": lambda seen: seen.upkeep.tokens,
    }
    if all(seen.upkeep.money is not None for seen in runs):
        costs["cost"] = lambda seen: seen.upkeep.money or 0.0
    return costs | ({"seconds": _seconds} if timed else {})


def _seconds(seen: Measured) -> float:
    return seen.upkeep.seconds


def _matrix(
    result: CompareResult,
    study: Study,
    found: Measurements,
    ladder: Ladder,
    design: Sequence[Configuration],
    k: int | None,
    timed: bool,
) -> CompareResult:
    graded = list(dict.fromkeys(["passed", *(ladder.metrics or study.metrics)]))
    values = {metric: found.scorer(metric, metric in ladder.lower_is_better) for metric in graded}
    costs = _costs(list(found.cells.values()), timed)
    costs = {f"run_{name}" if name in graded else name: value for name, value in costs.items()}
    lower = [*(metric for metric in graded if metric in ladder.lower_is_better), *costs]
    columns = {metric: _column(design, *found.measured(value, metric in lower)) for metric, value in values.items()}
    for metric, value in costs.items():
        tables, inference = found.measured(value, lower_is_better=True)
        spread = float(np.nanmax(list(tables.values())) - np.nanmin(list(tables.values())))
        inference = replace(inference, scale=spread, is_share=False)  # A cost under 1 is no share.
        if value is _seconds:
            slack = max(fmean(seen.time_slack for seen in found.of(each)) for each in design)
            inference = replace(inference, deterministic=False, slack=slack)
        columns[metric] = _column(design, tables, inference)
    k = (k or study.repeats) if study.repeats > 1 else None
    rungs = []
    for at, (rung, configuration) in enumerate(zip(ladder.rungs, design, strict=True)):
        table = found.table(configuration, values["passed"])
        tallies = [(int(np.nansum(row)), int(np.sum(~np.isnan(row)))) for row in table]
        tallies = [tally for tally in tallies if k and tally[1] >= k]
        rungs.append(
            RungResult(
                name=rung.name,
                off=sorted(configuration.off),
                config=dict(configuration.settings),
                metrics={metric: cells[at] for metric, cells in columns.items()},
                pass_k=tidy(fmean(pass_hat_k(*tally, k) for tally in tallies)) if k and tallies else None,
                flakiness=tidy(fmean(flakiness(*tally) for tally in tallies)) if tallies else None,
                crashes=sum(seen.ending != "finished" for seen in found.of(configuration)),
            )
        )
    ids = [study.suite[task].task.id for task in found.tasks]
    return replace(
        result, metrics=list(columns), costs=list(costs), lower_is_better=lower, k=k, rungs=rungs, task_ids=ids
    )


def _column(design: Sequence[Configuration], tables: Tables, inference: Inference) -> list[RungMetric]:
    cells = []
    for before, each in zip([None, *design], design, strict=False):
        level = inference.level(tables[each])
        cell = RungMetric(value=level.value, interval=level.interval, by_task=list(map(tidy, task_means(tables[each]))))
        if before is not None:
            change = inference.difference(tables[each] - tables[before])
            cell = replace(
                cell, change=change.value, change_interval=change.interval, verdict=inference.verdict(change)
            )
        cells.append(cell)
    return cells


def _timeless(result: CompareResult) -> CompareResult:
    """Without all that differs between two runs of one deterministic experiment."""
    mishaps = [replace(mishap, run=None) for mishap in result.mishaps]
    return replace(result, experiment=None, cost=replace(result.cost, seconds=0.0), mishaps=mishaps)


def _answer(result: CompareResult) -> str:
    if result.gate is not None:
        worse = listing(f"{each.metric} at {each.rung!r}" for each in result.gate.regressions)
        return (
            f"The gate fails. Worse than the baseline: {worse}."
            if worse
            else "The gate passes: no metric of the check is shown to be worse than the baseline."
        )
    sentences = [
        f"{rung.name!r} {verdict} {listing(metrics)}."
        for rung in result.rungs
        for verdict in ("helps", "hurts")
        if (metrics := [m for m, cell in rung.metrics.items() if cell.verdict == verdict and m not in result.costs])
    ]
    return (
        " ".join(sentences) or "Inconclusive: no rung is shown to differ from the one before on a metric of the check."
    )


def _warnings(result: CompareResult) -> list[str]:
    twins = [
        f"{rung.name!r} is the same configuration as {before.name!r}, so both show the same runs."
        for before, rung in itertools.pairwise(result.rungs)
        if (before.off, before.config) == (rung.off, rung.config)
    ]
    return twins + [
        f"{each.metric} at {each.rung!r} went from {each.baseline:.3g} to {each.value:.3g}. On "
        f"{count(result.tasks, 'task')} that could be noise, so the gate lets it through."
        for each in (result.gate.doubtful if result.gate else ())
    ]


def _next(result: CompareResult, study: Study) -> list[Suggestion]:
    suggestions = []
    if any(rung.metrics["passed"].verdict == "inconclusive" for rung in result.rungs):
        if result.deterministic and result.scope == "new_tasks":
            suggestions.append(Suggestion("Add --this-suite for exact verdicts on these very tasks."))
        elif not result.deterministic:
            suggestions.append(Suggestion("See how many tasks and repeats would settle it", study.command("power")))
    if result.gate is None:
        suggestions.append(Suggestion("To gate CI on this, save it with --json, and give that file as --baseline."))
    elif not result.gate.passed:
        suggestions.append(Suggestion("If the change is meant, save a new baseline with --json."))
    return suggestions
