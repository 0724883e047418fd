"""`blame`: search failed runs for the step that caused each failure."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Unpack

from msgspec.structs import replace

from replay.causes.blame import doubts
from replay.causes.blame.search import Search
from replay.causes.blame.suspects import Lineup, Supply, passing_runs
from replay.causes.commands import conclude
from replay.causes.results import AgentStep, BlameResult, BlameVerdict, Forecast, Method, RunBlame
from replay.causes.selection import Prepared, prepare_each, require_failure
from replay.causes.swap.warnings import about_run
from replay.engine.plans import Clock, Swap
from replay.labels.annotate import agent_of, save
from replay.labels.flags import runs_flag
from replay.recordings.reading.runs import Selection, select
from replay.stats.sequential import Rule, Tally
from replay.trials.replacement import Replacement
from replay.trials.terms import Terms
from replay.wording import Suggestion, count, listing
from replay.workers import programs
from replay.workers.budget import Limits
from replay.workers.programs import Function
from replay.workers.runner import Runner
from replay_store.database import StorePath
from replay_store.errors import InputError
from replay_store.records import Label, Run

AUTHOR = "blame"
MAX_COMBINATIONS = 30
ONLY_LUCK = (
    "With no oracle, passing run or stronger model, steps were only re-rolled. That can find bad luck, and "
    "never a fault that a step makes every time."
)

SubjectFor = Callable[[list[Swap], Rule], Replacement]


def blame(
    run: Selection = "failed",
    *,
    oracle: Function | None = None,
    with_run: int | Literal["passing"] | None = None,
    with_model: str | None = None,
    agent: str | None = None,
    min_effect: float = 0.5,
    max_pairs: int = 40,
    exact_wording: bool = False,
    helper_model: str | None = None,
    base_url: str | None = None,
    metric: str = "passed",
    lower_is_better: bool = False,
    max_combinations: int = MAX_COMBINATIONS,
    system: Function | None = None,
    check: Function | None = None,
    clock: Clock = "recorded",
    store: StorePath = None,
    dry_run: bool = False,
    continue_: bool = False,
    **limits: Unpack[Limits],
) -> BlameResult:
    """Find the earliest step, or else pair of steps, whose swap fixes a run, and store it as a label.

    Substitutes come from the module `oracle`; from `with_run`, a passing run of the same task ("passing"
    looks for one); or from `with_model`. With none, each step is re-rolled, which finds only bad luck.

    A run that cannot be searched is `skipped`. If none can be, the first one's error is raised.
    """
    terms = Terms.given(min_effect, max_pairs, exact_wording, helper_model, base_url, metric, lower_is_better)
    rule = terms.rule
    if max_combinations < 0:
        raise InputError(f"--max-combinations must be 0 or more, not {max_combinations}.")
    supply = Supply(oracle, with_run, with_model, agent)
    with Runner(store, "read" if dry_run else "write", limits) as runner:
        runs = select(runner.store, run)
        if not runs:
            raise InputError("There are no failed runs to search. `replay runs` lists what the store holds.")

        def subject_for(recorded: Run, swaps: list[Swap], rule: Rule = rule) -> Replacement:
            reroll = supply.method == "reroll"
            return Replacement(
                runner,
                recorded,
                swaps,
                replace(terms, rule=rule),
                system=system,
                check=check,
                clock=clock,
                reroll=reroll,
            )

        def prepare(recorded: Run) -> tuple[Replacement, Lineup]:
            subject = require_failure(subject_for(recorded, []))
            return subject, supply.lineup(runner, subject)

        prepared = prepare_each(runner, runs, prepare)
        most = {n: _most_trials(*ready, supply.method, rule, max_combinations) for n, ready in prepared.ready.items()}
        steps = [step for subject, _ in prepared.ready.values() for step in subject.tree.steps.values()]
        warnings = [ONLY_LUCK] * (supply.method == "reroll") + runner.limit_firing(steps, max(most.values()))
        if dry_run:
            return replace(_dry_run(prepared, supply.method, rule, most), warnings=warnings)
        plan = {
            "runs": [each.id for each in runs],
            "substitutes": [oracle and programs.name_of(oracle, absolute=True), with_run, with_model, agent],
            **terms.planned,
            "clock": clock,
            "code": sorted({subject.code.description.digest for subject, _ in prepared.ready.values()}),
        }
        runner.begin("blame", plan, continue_=continue_)

        def search(ready: tuple[Replacement, Lineup]) -> RunBlame:
            maker = partial(subject_for, ready[0].run)
            return blame_run(runner, *ready, maker, supply.method, rule, max_combinations)

        results = _skipped(prepared) + runner.side_by_side(search, prepared.ready.values())
        result = _summary(sorted(results, key=lambda each: each.run), supply.method, prepared)
        return conclude(runner, replace(result, warnings=warnings + result.warnings))


def blame_run(
    runner: Runner,
    subject: Replacement,
    lineup: Lineup,
    subject_for: SubjectFor,
    method: Method,
    rule: Rule,
    max_combinations: int = MAX_COMBINATIONS,
) -> RunBlame:
    """Search one run, within an experiment that has begun. Its label is stored at once."""
    search = Search(runner, subject.tree, lineup.suspects, subject_for, method, rule, max_combinations)
    search.conduct()
    cause, unsettled = search.cause, doubts.open_questions(subject, search)
    if cause is not None:
        unsettled += doubts.about_substitutes(subject, search, lineup.passing_run)
    verdict, reason = _verdict(subject.run.id, search, method, bool(unsettled))
    steps = sorted((suspect.step for suspect in cause.group), key=lambda step: step.step) if cause else []
    result = RunBlame(
        run=subject.run.id,
        task=subject.run.task,
        verdict=verdict,
        reason=reason,
        cause=[AgentStep(step.step, agent_of(step)) for step in steps],
        doubts=unsettled,
        suspects=[test.tried for test in search.singles],
        combinations=[test.tried for test in search.combinations],
        swap=cause.swap if cause and len(steps) == 1 else None,
        checks=cause.tried.checks if cause else [],
        passing_run=lineup.passing_run,
        warnings=_warnings(subject, search, method),
        replays=sum(len(test.tried.trials) for test in [*search.singles, *search.combinations]),
    )
    return result if cause is None else replace(result, label=_label(runner, result, search, method))


def _verdict(run: int, search: Search, method: Method, doubtful: bool) -> tuple[BlameVerdict, str]:
    cause, replacing = search.cause, "re-rolling" if method == "reroll" else "replacing"
    if cause is None:
        if doubtful:
            return "inconclusive", f"No cause of run {run}'s failure was found, but not every suspect was settled."
        if method == "reroll":
            return "not_found", f"Re-rolling its steps does not fix run {run}, so it was probably not bad luck."
        return "not_found", f"No swap of one step, or of two, fixes run {run}."
    tried, single = cause.tried, len(cause.group) == 1
    proof = f"{replacing} {'its reply' if single else 'both replies, and neither alone,'} fixes the run"
    if cause.swap and cause.swap.metric != "passed":
        proof += f" ({cause.swap.metric} is better in {tried.substitute_passes} of {count(tried.pairs, 'pair')})"
    elif not (cause.swap and cause.swap.deterministic):
        proof += f" ({tried.substitute_passes} of {tried.pairs} pass, against {tried.control_passes} of {tried.pairs})"
    what = f"{'bad luck in ' * (method == 'reroll')}{doubts.places(cause)}"
    if doubtful:
        return "tentative", f"Run {run} may have failed because of {what}: {proof}, but the fault may lie elsewhere."
    return "found", f"Run {run} failed because of {what}: {proof}."


def _warnings(subject: Replacement, search: Search, method: Method) -> list[str]:
    warnings = list(subject.warnings)
    if search.cause and search.cause.swap and method != "reroll":
        warnings += [*search.cause.swap.warnings, *doubts.hidden_fault(subject, search)]
    else:
        warnings += [*about_run(subject), *(search.cause.warnings if search.cause else ())]
    if search.mask is not None:
        warnings.append(f"Replacing {doubts.places(search.mask)} alone also fixes the run, by making up for both.")
    return list(dict.fromkeys(warnings))


def _label(runner: Runner, result: RunBlame, search: Search, method: Method) -> int:
    """A tentative finding has a mode of its own, so that it never swells a cluster of firm ones."""
    assert search.cause is not None
    first, firm = search.cause.step, result.verdict == "found"
    mode = "bad luck" if method == "reroll" else "wrong reply" if result.swap else "one of two faults"
    passes = [seen for seen, _, pair in search.cause.pairs if pair.substitute]
    reply = passes[0].replies[0].end if firm and result.swap and passes else None
    details = {"experiment": runner.experiment, "method": method, "cause": [each.step for each in result.cause]}
    label = Label(
        run=result.run,
        step=first.step,
        agent=agent_of(first),
        mode=mode if firm else "unconfirmed",
        note=" ".join([result.reason, *result.doubts]),
        substitute=reply and reply.output,
        author=AUTHOR,
        source="experiment",
        created_at=0,
        details=details if firm else details | {"caveat": "those of mode unconfirmed may not be the first deviation"},
    )
    return save(runner.store, label).id


def _skipped(prepared: Prepared[Any]) -> list[RunBlame]:
    return [RunBlame(run=run.id, task=run.task, verdict="skipped", reason=why) for run, why in prepared.refused]


def _summary(results: list[RunBlame], method: Method, prepared: Prepared[tuple[Replacement, Lineup]]) -> BlameResult:
    agents: dict[str, list[int]] = {}
    for each in results:
        for name in dict.fromkeys(culprit.agent for culprit in each.cause if each.verdict == "found"):
            agents.setdefault(name, []).append(each.run)
    agents = dict(sorted(agents.items(), key=lambda item: -len(item[1])))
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


def _next(results: list[RunBlame], method: Method, prepared: Prepared[tuple[Replacement, Lineup]]) -> list[Suggestion]:
    suggestions = []
    blamed = [each for each in results if each.cause]
    unexplained = [each.run for each in results if each.verdict in ("not_found", "inconclusive")]
    if len(results) == 1 and blamed:
        run, first = blamed[0].run, blamed[0].cause[0]
        suggestions.append(
            Suggestion(f"Read what {first.agent} was told", f"replay show --run {run} --step {first.step}")
        )
        suggestions.append(Suggestion("Once you have changed it", f"replay recheck --run {run} --source experiment"))
    elif blamed:
        suggestions.append(Suggestion("Group these findings", "replay clusters --source experiment"))
    if unexplained and method == "reroll":
        passed_once = all(passing_runs(prepared.ready[run][0]) for run in unexplained)
        better = "--with-run passing" if passed_once else "--oracle oracles"
        why = "Try the replies of a run that passed" if passed_once else "Try your module of correct agents"
        suggestions.append(Suggestion(why, f"replay blame {runs_flag(unexplained)} {better}"))
    elif cleared := [each.run for each in results if each.verdict == "not_found"]:
        why = "The fault may lie in a tool, the check, the code between steps, or three steps at once. Read the run"
        suggestions.append(Suggestion(why, f"replay show --run {cleared[0]}"))
    elif unexplained:
        why = "The fault may lie in a step that the doubts name. Settle those and search again, or read the run"
        suggestions.append(Suggestion(why, f"replay show --run {unexplained[0]}"))
    return suggestions


def _most_trials(subject: Replacement, lineup: Lineup, method: Method, rule: Rule, combinations: int) -> int:
    has_models = any(step.kind == "model" for step in subject.tree.steps.values())
    challenge = 2 * rule.max_pairs * (has_models and not subject.terms.exact_wording)
    tests = lineup.testable + min(combinations, math.comb(lineup.testable, 2)) + 1
    return tests * (3 if subject.exact and method != "model" else 2 + 2 * rule.max_pairs) + challenge


def _dry_run(
    prepared: Prepared[tuple[Replacement, Lineup]], method: Method, rule: Rule, most: dict[int, int]
) -> BlameResult:
    fewest = calls = suspects = 0
    for run, (subject, lineup) in prepared.ready.items():
        exact = subject.exact and method != "model"
        fewest += 2 if exact else 1 + 2 * rule._replace(suspects=lineup.testable).pairs_needed(Tally())
        calls += most[run] * sum(step.kind == "model" for step in subject.tree.steps.values())
        suspects += lineup.testable
    return BlameResult(
        reason=f"This is a dry run: {count(suspects, 'suspect')} in {count(len(prepared.ready), 'run')} can be tried.",
        method=method,
        results=_skipped(prepared),
        estimate=Forecast(fewest, sum(most.values()), calls),
        dry_run=True,
    )
