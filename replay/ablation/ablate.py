"""`ablate`: turn each module off, and measure what is lost."""

from collections.abc import Mapping
from typing import Unpack

from msgspec.structs import replace

from replay.ablation.design import refusals
from replay.ablation.design.configurations import Choice, Configuration, Modules, Names, ablations, disjoint, pairs_of
from replay.ablation.design.forecast import assumed_noise
from replay.ablation.modules import amount, at_least, choose, module_warnings, not_both
from replay.ablation.results import AblationResult, Interaction, ModuleEffect, Upkeep
from replay.ablation.scores.inference import Figure, Inference, mean_upkeep, scale_of, tidy
from replay.ablation.scores.measurements import Measurements, Tables
from replay.ablation.study import Options, Study, study_of
from replay.inputs.suites import Tasks
from replay.stats.power import Noise, given_effect, noise_floor, noise_of
from replay.wording import Suggestion, count, listing
from replay.workers.programs import Function


def ablate(
    system: Function,
    tasks: Tasks,
    *,
    modules: Names | None = None,
    groups: Mapping[str, Names] | None = None,
    pairs: bool = False,
    metric: str = "passed",
    lower_is_better: bool = False,
    **options: Unpack[Options],
) -> AblationResult:
    """Measure each module's Δ: the score with everything on, less the score without it, paired by task.

    `modules` names those to measure, where "a+b" is two turned off together; by default it is all that the
    runs find. `groups` gives names to such sets. `pairs` adds the interaction of every two.
    """
    with study_of(system, tasks, options) as study:
        choice = choose(study, modules, groups, metric, lower_is_better)
        study.require_repeats()
        floor, foresight = _foreseen_floor(study, metric)
        result = AblationResult(
            question=f"Does each module earn its place on this suite, by {metric}?",
            metric=metric,
            lower_is_better=lower_is_better,
            noise_floor=floor,
        )
        if study.dry_run:
            runs = len(ablations(study.base, choice.modules(study.known.modules), pairs)) * len(study.places)
            return replace(study.foresee(result, runs, at_least(study, choice)), warnings=[foresight])
        asked = {"pairs": pairs, "metric": metric, "lower_is_better": lower_is_better}
        study.begin("ablate", result.question, choice.plan | asked)
        study.runner.progress.announce(foresight)
        result = conduct(study, choice, result, pairs=pairs)
        warnings = module_warnings(study, choice, result.not_both) + _absorbed(result)
        return study.finish(result, _answer(result), warnings, _next(study, result))


def conduct(study: Study, choice: Choice, result: AblationResult, *, pairs: bool = False) -> AblationResult:
    """Make the runs, within an experiment that has begun, and fill in `result`."""
    full, grid = study.base, study.grid
    study.confirm(choice.members)
    study.measure(lambda: ablations(full, choice.modules(grid.seen), pairs))
    modules = choice.modules(grid.seen)
    found = study.measurements(ablations(full, modules, pairs))
    scores, inference = found.measured(found.scorer(result.metric, result.lower_is_better), result.lower_is_better)
    if not modules:
        raise refusals.no_modules(study.code)

    empty = full.without(*modules.values())
    effects = {name: _effect(found, scores, inference, full, members) for name, members in modules.items()}
    with_all, with_none = inference.level(scores[full]), inference.level(scores[empty])
    gain = inference.difference(scores[full] - scores[empty])
    surplus = sum(scores[full] - scores[full.without(members)] for members in disjoint(modules).values())
    result = replace(
        result,
        full=with_all.value,
        full_interval=with_all.interval,
        empty=with_none.value,
        empty_interval=with_none.interval,
        total_gain=gain.value,
        total_gain_interval=gain.interval,
        sum_of_deltas=tidy(sum(effects[name].delta for name in disjoint(modules))),
        additivity=_additivity(inference.structural(surplus - scores[full] + scores[empty]), inference),
        upkeep=mean_upkeep(found.of(full)),
        modules=effects,
        interactions=[_interaction(scores, inference, full, modules, pair) for pair in pairs_of(modules) if pairs],
        not_both=not_both(scores, inference, full, modules),
    )
    return study.conclude(result, found)


def _effect(
    found: Measurements, scores: Tables, inference: Inference, full: Configuration, members: frozenset[str]
) -> ModuleEffect:
    ablated = full.without(members)
    differences = scores[full] - scores[ablated]
    delta, without = inference.difference(differences), inference.level(scores[ablated])
    on, off = mean_upkeep(found.of(full)), mean_upkeep(found.of(ablated))
    return ModuleEffect(
        delta=delta.value,
        interval=delta.interval,
        verdict=inference.verdict(delta),
        without=without.value,
        without_interval=without.interval,
        members=sorted(members),
        upkeep=Upkeep(
            tidy(on.model_calls - off.model_calls),
            tidy(on.tokens - off.tokens),
            round(on.seconds - off.seconds, 6),
            None if on.money is None or off.money is None else tidy(on.money - off.money),
        ),
        absorbed_by=_absorbers(found, inference, full, ablated),
        noise=noise_of(differences, inference.units, inference.scale),
    )


def _absorbers(found: Measurements, inference: Inference, full: Configuration, ablated: Configuration) -> list[str]:
    """Agents that take more steps, or more tokens, once the module is gone."""

    def works_harder(agent: str, measure: str) -> bool:
        on, off = (found.table(each, lambda seen: getattr(seen, measure).get(agent, 0)) for each in (full, ablated))
        return replace(inference, scale=max(1.0, scale_of(off))).structural(off - on).sign > 0

    agents = dict.fromkeys(agent for seen in found.of(ablated) for agent in seen.steps_by_agent)
    return [name for name in agents if works_harder(name, "steps_by_agent") or works_harder(name, "tokens_by_agent")]


def _interaction(
    scores: Tables, inference: Inference, full: Configuration, modules: Modules, pair: tuple[str, str]
) -> Interaction:
    a, b = (modules[name] for name in pair)
    table = scores[full] - scores[full.without(a)] - scores[full.without(b)] + scores[full.without(a, b)]
    value, interval = inference.difference(table)
    return Interaction(
        modules=pair, value=value, interval=interval, reading=inference.reading(inference.structural(table))
    )


def _foreseen_floor(study: Study, metric: str) -> tuple[float | None, str]:
    """The noise floor to expect, and a sentence that gives it."""
    if study.this_suite and study.deterministic:
        return 0.0, "Noise floor: 0, since the system is deterministic and only this suite is asked about."
    tasks = len(study.suite)
    units = tasks if study.this_suite or study.units is None else len(set(study.units))
    if units < 2:
        return None, "Noise floor: one task says nothing of others. --this-suite asks about this one alone."
    recorded = study.known.history.noise(metric)
    noise = recorded or assumed_noise(study.deterministic)
    noise = Noise(0.0 if study.this_suite else noise.between, noise.within * units / tasks, noise.scale)
    floor = noise_floor(noise, units, study.repeats)
    for _ in range(20 if metric == "passed" and not study.this_suite else 0):
        floor = noise_floor(given_effect(noise, min(floor, 0.5), tasks / units), units, study.repeats)
    basis = "going by the recorded runs" if recorded else "with no recorded runs to go by"
    size = f"{count(tasks, 'task')}{f' in {units} families' * (units < tasks)} and {count(study.repeats, 'repeat')}"
    if metric == "passed" and floor >= 1:
        return tidy(floor), f"Noise floor: over 100 points, for {size}. Expect no verdict from so few."
    if metric != "passed" and recorded is None:
        return None, f"Noise floor: up to {floor:.0%} of the range of {metric}, for {size}, {basis}."
    about = amount(floor, metric)
    return tidy(floor), f"Noise floor: about {about}, for {size}, {basis}. A smaller Δ will be inconclusive."


# The result in words


def _verdicts(verdicts: Mapping[str, str]) -> str:
    def named(verdict: str) -> list[str]:
        return [name for name, each in verdicts.items() if each == verdict]

    parts = [
        f"{listing(names)} {verdict if len(names) == 1 else verdict[:-1]}."
        for verdict in ("helps", "hurts")
        if (names := named(verdict))
    ]
    return " ".join(parts + ([f"Inconclusive: {listing(open_)}."] if (open_ := named("inconclusive")) else []))


def _answer(result: AblationResult) -> str:
    answer = _verdicts({name: effect.verdict for name, effect in result.modules.items()})
    whole = result.deterministic and all(mishap.kind != "outage" for mishap in result.mishaps)
    if not whole or all(effect.verdict != "inconclusive" for effect in result.modules.values()):
        return answer
    direction = -1 if result.lower_is_better else 1
    gains = {name: direction * effect.delta for name, effect in result.modules.items()}
    exact = {name: "helps" if gain > 0 else "hurts" for name, gain in gains.items() if gain}
    level = [name for name in gains if name not in exact]
    here = [_verdicts(exact), f"The score is the same without {' or without '.join(level)}." if level else ""]
    beyond = f"For new tasks: {answer.replace('Inconclusive:', 'It is inconclusive for')}"
    return " ".join(filter(None, ["On these very tasks:", *here, beyond if result.scope == "new_tasks" else ""]))


def _additivity(surplus: Figure, inference: Inference) -> str:
    """`surplus` is the sum of the Δs less the total gain."""
    if surplus.value == 0:
        return "Here the Δs happen to add up to the gain. In general they do not."
    start = f"The Δs do not add up: their sum is {'above' if surplus.value > 0 else 'below'} the true gain"
    gain = inference.gain(surplus)
    if gain > 0:
        return f"{start}, since modules that need each other are each credited with what they do together."
    if gain < 0:
        return f"{start}, since modules that cover for each other get no credit for it."
    return f"{start}, though by no more than noise could explain."


def _absorbed(result: AblationResult) -> list[str]:
    return [
        f"When {name} is off, {listing(effect.absorbed_by)} {'does' if len(effect.absorbed_by) == 1 else 'do'} more "
        "work. Its Δ is only what is still lost after that."
        for name, effect in result.modules.items()
        if effect.absorbed_by
    ]


def _next(study: Study, result: AblationResult) -> list[Suggestion]:
    suggestions, command = [], study.command
    if any(effect.verdict == "inconclusive" for effect in result.modules.values()):
        if result.deterministic and result.scope == "new_tasks":
            suggestions.append(Suggestion("Get exact verdicts for these very tasks", command("ablate", "--this-suite")))
        elif not result.deterministic and result.tasks > 1:
            power = f"replay power --experiment {result.experiment}"
            suggestions.append(Suggestion("Inconclusive is not useless. See what would settle it", power))
    if len(result.modules) > 1 and not result.interactions:
        suggestions.append(Suggestion("Before cutting two modules, test them together", command("ablate", "--pairs")))
    if len(result.modules) > 1:
        suggestions.append(Suggestion("Share the gain out so that it adds up", command("shapley")))
    return suggestions or [Suggestion("See this again without spending", f"replay experiments {result.experiment}")]
