"""`blame`: search failed runs for the step that caused each failure."""

from collections import Counter
from functools import partial
from typing import Any, Literal, Unpack

from msgspec.structs import replace

from replay.causes.blame.forecast import forecast, most_trials
from replay.causes.blame.lab import Lab
from replay.causes.blame.probes import Probes
from replay.causes.blame.repairing import ONLY_PROPOSALS, look_again, with_repairs
from replay.causes.blame.screens import Screens
from replay.causes.blame.search import is_scanned, search
from replay.causes.blame.suspects import Supply, passing_runs
from replay.causes.blame.verdict import judge
from replay.causes.commands import conclude, forecast_in_words, limit_in_words
from replay.causes.helper.rubrics import about_rubric, use_of, vet
from replay.causes.helper.spending import require_budget
from replay.causes.results import BlameResult, Method, RunBlame
from replay.causes.selection import Prepared, can_be_rechecked, prepare_each, require_failure
from replay.causes.swap.result import more_pairs_than
from replay.engine.plans import Clock
from replay.labels.flags import runs_flag
from replay.recordings.reading.runs import Selection, select
from replay.recordings.record.reuse import as_recorded
from replay.recordings.substitutes import substitutes_to_suggest
from replay.trials.replacement import Replacement
from replay.trials.terms import Terms
from replay.wording import Suggestion, count, listing
from replay.workers import programs
from replay.workers.budget import Limits
from replay.workers.programs import Function
from replay.workers.runner import Runner
from replay_store.database import StorePath
from replay_store.errors import InputError
from replay_store.records import Run

MAX_COMBINATIONS = 30
ONLY_LUCK = (
    "With no oracle, passing run or stronger model, steps were only re-rolled. That can find bad luck, and "
    "never a fault that a step makes every time."
)


def blame(
    run: Selection = "failed",
    *,
    oracle: Function | None = None,
    with_run: int | Literal["passing"] | None = None,
    with_model: str | None = None,
    repair: bool = False,
    agent: str | None = None,
    min_effect: float = 0.5,
    max_pairs: int = 40,
    exact_wording: bool = False,
    helper_model: str | None = None,
    base_url: str | None = None,
    user: Function | None = None,
    metric: str = "passed",
    lower_is_better: bool = False,
    max_combinations: int = MAX_COMBINATIONS,
    system: Function | None = None,
    check: Function | None = None,
    rubric: str | None = None,
    clock: Clock = "recorded",
    store: StorePath = None,
    dry_run: bool = False,
    continue_: bool = False,
    **limits: Unpack[Limits],
) -> BlameResult:
    """Find the earliest step, or else agent or two steps, whose swap fixes a run, and store it as a label.

    Substitutes come from the module `oracle`; from `with_run`, a passing run of the same task ("passing"
    looks for one); from `with_model`; or, with `repair`, from `helper_model`. With none, each step is re-rolled, which
    finds only bad luck. `rubric` is as for `swap`.

    A run that cannot be searched is `skipped`. If none can be, the first one's error is raised.
    """
    terms = Terms.given(
        min_effect,
        max_pairs,
        exact_wording,
        helper_model,
        base_url,
        metric,
        lower_is_better,
        user=user,
        check=check,
        rubric=rubric,
        repair=repair,
    )
    if max_combinations < 0:
        raise InputError(f"--max-combinations must be 0 or more, not {max_combinations}.")
    supply = Supply(oracle, with_run, with_model, agent, repair)
    with Runner(store, "read" if dry_run else "write", limits) as runner:
        runs = select(runner.store, run)
        if not runs:
            raise InputError("There are no failed runs to search. `replay runs` lists what the store holds.")
        runs, unrepeated = as_recorded(runner, runs, system, check, dry_run=dry_run)

        def prepare(recorded: Run) -> Lab:
            base = Replacement(
                runner, recorded, [], terms, system=system, check=check, clock=clock, reroll=supply.rerolls
            )
            return Lab(runner, base, supply.lineup(runner, require_failure(base)), supply.method)

        def with_help(recorded: Run) -> Lab:
            vet(runner, (lab := prepared.ready[recorded.id]).base)
            require_failure(lab.base)
            return with_repairs(lab)

        prepared = prepare_each(runner, runs, prepare, Prepared(refused=unrepeated))
        labs = list(prepared.ready.values())
        estimate, firing = forecast(labs, max_combinations), max(most_trials(x, max_combinations).swapped for x in labs)
        steps = [step for lab in labs for step in lab.base.tree.steps.values()]
        warnings = caveats(supply) + runner.limit_firing(steps, firing)
        if not continue_:
            require_budget(runner, [lab.base for lab in labs])
        if dry_run:
            suspects = count(sum(len(lab.testable) for lab in labs), "suspect")
            return BlameResult(
                reason=f"This is a dry run: {suspects} in {count(len(labs), 'run')} can be tried.",
                method=supply.method,
                results=_skipped(prepared),
                warnings=warnings,
                estimate=estimate,
                dry_run=True,
            )
        runner.begin("blame", plan_of(runs, supply, labs, clock), continue_=continue_)
        if estimate.most_model_calls:
            runner.progress.announce(forecast_in_words(estimate, limit_in_words(runner)))
        ready = prepare_each(runner, [lab.base.run for lab in labs], with_help, prepared.again())
        use = use_of(runner, labs[0].base)
        results = _skipped(ready) + blame_runs(runner, list(ready.ready.values()), max_combinations)
        result = _summary(sorted(results, key=lambda each: each.run), supply.method, prepared)
        return conclude(runner, replace(result, rubric=use, warnings=warnings + about_rubric(use) + result.warnings))


def caveats(supply: Supply) -> list[str]:
    return [ONLY_LUCK] * supply.rerolls + [ONLY_PROPOSALS] * supply.repair


def plan_of(runs: list[Run], supply: Supply, labs: list[Lab], clock: Clock) -> dict[str, Any]:
    oracle = supply.oracle and programs.name_of(supply.oracle, absolute=True)
    return {
        "runs": [each.id for each in runs],
        "substitutes": [oracle, supply.run, supply.model, supply.agent],
        **labs[0].base.terms.planned,
        "clock": clock,
        "code": sorted({lab.base.code.description.digest for lab in labs}),
    }


def blame_runs(runner: Runner, labs: list[Lab], max_combinations: int = MAX_COMBINATIONS) -> list[RunBlame]:
    """Within an experiment that has begun. Each label is stored as its search ends.

    Runs go in waves of 1, 2, 4 and so on, and each starts from what the earlier waves found. It so learns the same
    whatever --jobs is. One whose suspects are tried in turn has no use for that, and need not wait.
    """
    results: list[RunBlame] = []
    waves: dict[int, list[Lab]] = {1: []}
    waiting = 0
    for lab in labs:
        scanned = is_scanned(lab.base, len(lab.testable), lab.method)
        waiting += not scanned
        waves.setdefault(1 if scanned else waiting.bit_length(), []).append(lab)
    for wave in waves.values():
        known = Counter({agent: len(runs) for agent, runs in _runs_by_agent(results).items()})
        results += runner.side_by_side(partial(blame_run, max_combinations, known), wave)
    return results


def blame_run(max_combinations: int, known: Counter[str], lab: Lab, screens: Screens | None = None) -> RunBlame:
    found = search(Probes(lab), max_combinations, known)
    look_again(found, screens or Screens(lab))
    return judge(found)


def _runs_by_agent(results: list[RunBlame]) -> dict[str, list[int]]:
    agents: dict[str, list[int]] = {}
    for each in results:
        for name in dict.fromkeys(culprit.agent for culprit in each.cause if each.verdict == "found"):
            agents.setdefault(name, []).append(each.run)
    return dict(sorted(agents.items(), key=lambda item: -len(item[1])))


def _skipped(prepared: Prepared[Any]) -> list[RunBlame]:
    return [RunBlame(run=run.id, task=run.task, verdict="skipped", reason=why) for run, why in prepared.refused]


def _summary(results: list[RunBlame], method: Method, prepared: Prepared[Lab]) -> BlameResult:
    agents = _runs_by_agent(results)
    found = sum(each.verdict == "found" for each in results)
    shares = listing(f"{name} in {len(runs)}" for name, runs in agents.items())
    result = BlameResult(
        reason=f"The cause was found in {found} of {count(len(results), 'run')}{f': {shares}' * bool(found)}.",
        method=method,
        results=results,
        agents=agents,
        next=_next(results, method, prepared),
    )
    if len(results) > 1:
        return result
    [only] = results
    return replace(
        result,
        reason=only.reason,
        verdict=only.verdict,
        cause=only.cause,
        suspects=only.suspects,
        warnings=only.warnings,
    )


def _next(results: list[RunBlame], method: Method, prepared: Prepared[Lab]) -> list[Suggestion]:
    suggestions = []
    blamed = [each for each in results if each.cause]
    unexplained = [each.run for each in results if each.verdict in ("not_found", "inconclusive")]
    if len(results) == 1 and blamed:
        run, first = blamed[0].run, blamed[0].cause[0]
        suggestions.append(
            Suggestion(f"Read what {first.agent} was told", f"replay show --run {run} --step {first.step}")
        )
        if can_be_rechecked(prepared.ready[run].base):
            again = f"replay recheck --run {run} --source experiment"
            suggestions.append(Suggestion("Once you have changed it", again))
    elif blamed:
        suggestions.append(Suggestion("Group these findings", "replay clusters --source experiment"))
    if unexplained and method == "reroll":
        tried = (x for each in results if each.run in unexplained for x in each.suspects)
        if any(x.verdict == "inconclusive" and x.substitute_passes > x.control_passes and not x.brittle for x in tried):
            suggestions.append(more_pairs_than(prepared.ready[unexplained[0]].base.terms.rule.max_pairs))
        passed_once = all(passing_runs(prepared.ready[run].base) for run in unexplained)
        better = "--with-run passing" if passed_once else substitutes_to_suggest()
        why = "Try the replies of a run that passed" if passed_once else "Try again with corrected replies"
        suggestions.append(Suggestion(why, f"replay blame {runs_flag(unexplained)} {better}"))
    elif cleared := [each.run for each in results if each.verdict == "not_found"]:
        why = "The fault may lie in a tool, the check, the code between steps, or three steps at once. Read the run"
        suggestions.append(Suggestion(why, f"replay show --run {cleared[0]}"))
    elif unexplained:
        why = "The fault may lie in a step that the doubts name. Settle those and search again, or read the run"
        suggestions.append(Suggestion(why, f"replay show --run {unexplained[0]}"))
    return suggestions
