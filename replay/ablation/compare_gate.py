"""Holds a comparison to an earlier one, task by task."""

import os

import msgspec
import numpy as np

from replay.ablation.results import CompareResult, Gate, Regression
from replay.ablation.scores.inference import Inference, scale_of
from replay.inputs.ladders import Ladder
from replay.inputs.text import File, name_of, parse_json, read_text
from replay.wording import listing
from replay_store.errors import InputError

_ADVICE = "Save one with `replay compare ... --json > baseline.json`."
_FALSE_ALARMS = 0.05
_DUST = 1e-9


def read_baseline(source: File | CompareResult) -> CompareResult:
    name, baseline = "The baseline", source
    if isinstance(baseline, str | os.PathLike):
        name = name_of(baseline)
        try:
            baseline = msgspec.convert(parse_json(read_text(baseline), name, advice=_ADVICE), CompareResult)
        except msgspec.ValidationError as error:
            raise InputError(f"{name} is not a result of compare: {error}. {_ADVICE}") from None
    cells = [rung.metrics.get(metric) for rung in baseline.rungs for metric in _gated(baseline)]
    whole = all(
        cell and len(cell.by_task) == len(baseline.task_ids) and np.isfinite(cell.by_task).all() for cell in cells
    )
    if not (cells and baseline.task_ids and whole) or baseline.stopped:
        raise InputError(f"{name} is not a complete result of compare. {_ADVICE}")
    return baseline


def _gated(result: CompareResult) -> list[str]:
    return [metric for metric in result.metrics if metric not in result.costs]


def require_comparable(baseline: CompareResult, ladder: Ladder, tasks_version: str, check_version: str | None) -> None:
    """The code may differ: that is what a gate is for. The measure may not."""
    if baseline.tasks_version != tasks_version:
        raise InputError(f"The baseline was measured on other tasks, so the two cannot be paired. {_ADVICE}")
    if baseline.check_version != check_version:
        raise InputError(f"The baseline was graded by another version of the check. {_ADVICE}")
    if gone := [rung.name for rung in baseline.rungs if rung.name not in {each.name for each in ladder.rungs}]:
        raise InputError(f"The ladder lacks the baseline's {listing(map(repr, gone))}. Put it back. Or: {_ADVICE}")


def judge(result: CompareResult, baseline: CompareResult, tolerance: float) -> Gate:
    """Without noise any loss counts. With it, one must be shown, at a level that allows for how many are tested."""
    if gone := [metric for metric in _gated(baseline) if metric not in _gated(result)]:
        raise InputError(f"The baseline has {listing(gone)}, which was not measured this time. {_ADVICE}")
    rows = {str(task): at for at, task in enumerate(baseline.task_ids)}
    kept = [at for at, task in enumerate(result.task_ids) if str(task) in rows]
    exact, rungs = result.deterministic and baseline.deterministic, {rung.name: rung for rung in result.rungs}
    if len(kept) < (1 if exact else 2):
        raise InputError("A gate on a noisy system needs at least two tasks that both results have. Add tasks.")
    level = 1 - 2 * _FALSE_ALARMS / max(2, len(baseline.rungs) * len(_gated(baseline)))
    regressions, doubtful = list[Regression](), list[Regression]()
    for before in baseline.rungs:
        for metric in _gated(baseline):
            old, new = before.metrics[metric], rungs[before.name].metrics[metric]
            paired = np.array([(old.by_task[rows[str(result.task_ids[at])]], new.by_task[at]) for at in kept])
            inference = Inference(scale=scale_of(paired), this_suite=exact, deterministic=exact)
            change, interval = inference.difference(np.diff(paired), level)
            assert interval is not None
            sign = 1 if metric in result.lower_is_better else -1
            if sign * change > tolerance + _DUST:
                shown = min(sign * end for end in interval) > tolerance + _DUST
                fall = Regression(
                    rung=before.name,
                    metric=metric,
                    baseline=old.value,
                    value=new.value,
                    interval=None if exact else interval,
                )
                (regressions if shown else doubtful).append(fall)
    return Gate(passed=not regressions and result.stopped is None, regressions=regressions, doubtful=doubtful)
