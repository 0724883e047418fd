"""`shapley`: share the total gain among the modules, so that the shares add up."""

import math
from collections.abc import Mapping
from typing import Unpack

import numpy as np
from msgspec.structs import replace

from replay.ablation.design import refusals
from replay.ablation.design.configurations import Choice, Configuration, Names, disjoint, subsets
from replay.ablation.modules import amount, at_least, choose, module_warnings, not_both
from replay.ablation.results import ModuleShare, ShapleyResult
from replay.ablation.scores.inference import tidy
from replay.ablation.shapley_sampled import Sampling
from replay.ablation.study import Options, Study, study_of
from replay.inputs.suites import Tasks
from replay.stats.shapley import exact
from replay.wording import Suggestion, count, listing
from replay.workers.programs import Function
from replay_store.errors import InputError

MOST_EXACT = 8


def shapley(
    system: Function,
    tasks: Tasks,
    *,
    modules: Names | None = None,
    groups: Mapping[str, Names] | None = None,
    metric: str = "passed",
    lower_is_better: bool = False,
    budget: int | None = None,
    precision: float | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> ShapleyResult:
    """Give each module its Shapley value φ, beside its Δ.

    Up to 8 modules every subset is run. Above that, or given a `budget` of runs or a `precision` (the half-width
    of interval at which to stop), subsets are drawn at random from `seed`.
    """
    if precision is not None and not 0 < precision < math.inf:
        raise InputError(f"--precision is a half-width above 0, such as 0.02 for two points, not {precision}.")
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    with study_of(system, tasks, options) as study:
        choice = choose(study, modules, groups, metric, lower_is_better)
        if len(disjoint(choice.named)) < len(choice.named):
            raise InputError("Shapley values share out one gain, so no module may be in two of the groups named.")
        sampling = Sampling(study, choice, budget, precision, seed)
        foreseen = choice.modules(study.known.modules)
        sampled = budget is not None or precision is not None or len(foreseen) > MOST_EXACT
        if sampled:
            sampling.require_budget(len(choice.named) or len(choice.modules(study.code.description.modules)))
        else:
            study.require_repeats()
        result = ShapleyResult(
            question=f"How is the total gain in {metric} shared among the modules?",
            method="sampled" if sampled else "exact",
            metric=metric,
            lower_is_better=lower_is_better,
        )
        if study.dry_run and sampled:
            return study.foresee(result, sampling.most_runs, "at most ")
        if study.dry_run:
            return study.foresee(result, 2 ** len(foreseen) * len(study.places), at_least(study, choice))
        asked = {"metric": metric, "lower_is_better": lower_is_better, "precision": precision, "seed": seed}
        study.begin("shapley", result.question, choice.plan | asked | {"most_runs": budget})
        study.grid.allowance = budget
        study.confirm(choice.members)
        result = (None if sampled else _exactly(study, choice, result)) or sampling.conduct(result)
        warnings = module_warnings(study, choice, result.not_both) + _warnings(result)
        return study.finish(result, _answer(result), warnings, _next(study, result))


def _exactly(study: Study, choice: Choice, result: ShapleyResult) -> ShapleyResult | None:
    """None if the runs find too many modules."""

    def design() -> list[Configuration]:
        modules = choice.modules(study.grid.seen)
        every = subsets(study.base, modules) if len(modules) <= MOST_EXACT else []
        return sorted(every, key=lambda each: len(each.off))

    study.measure(design)
    if not design():
        return None
    full, modules, found = study.base, choice.modules(study.grid.seen), study.measurements(design())
    scores, inference = found.measured(found.scorer(result.metric, result.lower_is_better), result.lower_is_better)
    if not modules:
        raise refusals.no_modules(study.code)
    values = exact(np.array([scores[each] for each in subsets(full, modules)]))
    shares = {}
    for (name, members), table in zip(modules.items(), values, strict=True):
        deltas = scores[full] - scores[full.without(members)]
        value, delta = inference.difference(table), inference.difference(deltas)
        shares[name] = ModuleShare(
            shapley=value.value,
            interval=value.interval,
            delta=delta.value,
            delta_interval=delta.interval,
            reading=inference.reading(inference.structural(deltas - table)),
            members=sorted(members),
        )
    empty = full.without(*modules.values())
    result = replace(
        result,
        full=inference.level(scores[full]).value,
        empty=inference.level(scores[empty]).value,
        total_gain=inference.difference(scores[full] - scores[empty]).value,
        sum_of_deltas=tidy(sum(share.delta for share in shares.values())),
        modules=shares,
        not_both=not_both(scores, inference, full, modules),
    )
    return study.conclude(result, found)


def _answer(result: ShapleyResult) -> str:
    assert result.total_gain is not None
    direction = -1 if result.lower_is_better else 1
    best = max(result.modules.values(), key=lambda share: direction * share.shapley)
    start = f"Together the modules change {result.metric} by {amount(result.total_gain, result.metric)}."
    low, high = (best.shapley,) * 2 if result.deterministic and result.method == "exact" else best.interval or (0, 0)
    if min(direction * low, direction * high) <= 0:
        return f"{start} No module's share is shown to be a gain."
    leaders = [other for other, share in result.modules.items() if share.shapley == best.shapley]
    each = " each" * (len(leaders) > 1)
    return f"{start} The largest share here, {amount(best.shapley, result.metric)}{each}, goes to {listing(leaders)}."


def _warnings(result: ShapleyResult) -> list[str]:
    warnings = []
    shares = result.modules.values()
    if not (result.deterministic and result.method == "exact"):
        if all(share.interval is None or share.interval[0] <= 0 <= share.interval[1] for share in shares):
            warnings.append(
                "Noise makes these values meaningless: none can be told from zero. Do not rank modules by them. "
                f"Add {'tasks or raise --budget' if result.method == 'sampled' else 'tasks or --repeats'}."
            )
    redundant = [name for name, share in result.modules.items() if share.reading == "redundant"]
    if result.method == "sampled" and len(redundant) > 1:
        warnings.append(
            f"{listing(redundant)} are worth more than their Δs say, and may cover for each other. Test them with "
            "`replay ablate --pairs` before cutting more than one."
        )
    return warnings


def _next(study: Study, result: ShapleyResult) -> list[Suggestion]:
    suggestions = []
    every_subset = 2 ** len(result.modules) * len(study.places)
    if result.method == "sampled" and len(result.modules) <= MOST_EXACT and every_subset <= 2 * result.runs_used:
        suggestions.append(Suggestion(f"Exact values take {count(every_subset, 'run')}", study.command("shapley")))
    if len(result.modules) > 1:
        suggestions.append(Suggestion("See which modules interact", study.command("ablate", "--pairs")))
    return suggestions or [Suggestion("See what the module costs", study.command("ablate"))]
