"""What a swap's trials show, in words that a person can defend."""

import shlex
from typing import Any, Literal

import msgspec
from msgspec import Struct

from replay.recordings.reading import flow
from replay.recordings.reading.diff import RunDiff, diff_of
from replay.stats import sequential
from replay.stats.sequential import Rule
from replay.trials import cautions
from replay.trials.ledger import Trial
from replay.trials.procedure import Findings
from replay.trials.subjects import Observation, Subject
from replay.wording import Suggestion, count, listing
from replay.workers.budget import Cost
from replay_store.codec.plain import plain
from replay_store.records import Step

Verdict = Literal["fixes", "does_not_fix", "breaks", "does_not_break", "inconclusive"]

_SUSPECTS = 5


class Suspect(Struct, frozen=True):
    step: int
    agent: str


class Estimate(Struct, frozen=True):
    """What a swap may cost, taking every step after the target to run live as it did when recorded."""

    per_trial: Cost
    fewest_trials: int
    most_trials: int
    """Unless pairs are void or started again."""


class SwapResult(Struct, frozen=True, kw_only=True):
    question: str = "Did this reply cause this run's outcome? The answer is causal, for this run only."
    verdict: Verdict
    reason: str
    run: int
    step: int
    agent: str | None
    name: str
    effect: float | None = None
    """The pass rate with the substitute, less the rate without."""
    interval: tuple[float, float] | None = None
    pairs: int = 0
    substitute_passes: int = 0
    control_passes: int = 0
    deterministic: bool = False
    reach: list[int] = []
    """The recorded steps that both arms ran live."""
    reach_rule: Literal["pilot", "later"] = "pilot"
    held: list[str] = []
    """Agents after the target whose recorded replies were reused."""
    warnings: list[str] = []
    trials: list[Trial] = []
    substitute: Any = None
    diff: RunDiff | None = None
    """The run beside a typical substitute trial."""
    suspects: list[Suspect] = []
    cost: Cost = Cost()
    estimate: Estimate | None = None
    dry_run: bool = False
    experiment: int | None = None
    next: list[Suggestion] = []


def result_of(subject: Subject, found: Findings, rule: Rule) -> SwapResult:
    """All but the cost, which the caller knows."""
    target, tally = subject.targets[0], found.tally
    verdict, reason = _verdict(subject, found, rule)
    example = _typical(found)

    def changes_reply(swapped: Step) -> bool:
        return not subject.same_result(swapped.end, subject.tree.steps[swapped.opening.source or 0].end)

    substitutes = _substitutes(subject, example)
    warnings = [
        *subject.warnings,
        *cautions.about_run(subject),
        *found.warnings,
        *cautions.stand_ins(subject, found)[0],
    ]
    for each in subject.targets:
        warnings += filter(None, [cautions.wrote_state(subject, each)])
        if each.step in substitutes:
            warnings += cautions.about_substitute(subject, each, substitutes[each.step])
    if verdict in ("does_not_fix", "does_not_break") and example and any(map(changes_reply, example.substitutes)):
        warnings += cautions.about_acquittal(subject, found)
    if verdict == "breaks" and (error := cautions.new_deaths(subject, found)):
        warnings.append(
            f"Every substitute trial died ({error}), so the substitute may be malformed and not just worse."
        )
    if not subject.passed and not found.exact and 2 * tally.control > tally.pairs > 2:
        warnings.append(
            f"{tally.control} of {tally.pairs} controls pass with nothing replaced, so run {subject.run.id} may "
            "have failed by bad luck in a later step."
        )
    measured = tally.pairs > 0 and subject.code.has_check
    suspects = _suspects(subject) if verdict == "does_not_fix" else []
    return SwapResult(
        verdict=verdict,
        reason=reason,
        run=subject.run.id,
        step=target.step,
        agent=target.agent,
        name=target.name,
        effect=tally.effect if measured else None,
        interval=sequential.interval(tally) if measured and not found.exact and found.broken is None else None,
        pairs=tally.pairs,
        substitute_passes=tally.substitute,
        control_passes=tally.control,
        deterministic=found.exact,
        reach=sorted(found.reach),
        reach_rule="later" if found.later else "pilot",
        held=list(dict.fromkeys(subject.tree.steps[number].name for number in sorted(found.held))),
        warnings=list(dict.fromkeys(warnings)),
        trials=found.trials,
        substitute=substitutes.get(target.step),
        diff=example and diff_of(subject.store, subject.run, example.run),
        suspects=suspects,
        next=_next(subject, verdict, found, rule, example, suspects),
    )


def _verdict(subject: Subject, found: Findings, rule: Rule) -> tuple[Verdict, str]:
    names = [f"{target.name}'s" for target in subject.targets]
    act = f"{listing(names)} {'reply' if len(names) == 1 else 'replies'}"
    run, tally = f"run {subject.run.id}", found.tally
    verb, verbs, moves = ("break", "breaks", "lowers") if subject.passed else ("fix", "fixes", "raises")
    undecided = f"No verdict on whether replacing {act} {verbs} {run}."
    if found.broken is not None:
        return "inconclusive", f"{undecided} {found.broken}"

    if found.exact:
        with_it, without = ("passes" if passes else "fails" for passes in (tally.substitute, tally.control))
        outcomes = (
            f"{with_it} with the substitute and {without} without" if with_it != without else f"{with_it} either way"
        )
        counts = f"the run {outcomes}, and the system is deterministic"
    else:
        counts = f"{tally.substitute} of {tally.pairs} pass with it, {tally.control} of {tally.pairs} without"
    if found.finding is None:
        return (
            "inconclusive",
            f"{undecided} After {count(tally.pairs, 'pair')} the evidence settles neither way: {counts}.",
        )
    if found.finding == "raises":
        if lopsided := cautions.one_sided_dice(subject, found):
            return "inconclusive", f"{undecided} Though {counts}, the arms were not alike. {lopsided}"
        if idle := cautions.idle_substitute(subject, found):
            return "inconclusive", f"{undecided} {idle}"
        return "breaks" if subject.passed else "fixes", f"Replacing {act} {verbs} {run}: {counts}."

    if (unfair := unfairness(subject, found)) is not None:
        return "inconclusive", f"{undecided} The substitute had no fair chance. {unfair}"
    bound = "" if found.exact else f", so it {moves} the pass rate by less than {rule.min_effect * 100:g} points"
    return (
        "does_not_break" if subject.passed else "does_not_fix",
        f"Replacing {act} does not {verb} {run}: {counts}{bound}.",
    )


def unfairness(subject: Subject, found: Findings) -> str | None:
    """Why the substitute had no fair chance, if it had none."""
    if error := cautions.new_deaths(subject, found):
        return f"Every substitute trial died of an error that the recording did not have: {error}"
    wrote = (cautions.wrote_state(subject, target) for target in subject.targets)
    return (
        next(filter(None, wrote), None)
        or cautions.lost_state(subject, found)
        or cautions.swallowed_errors(subject, found)
        or cautions.stand_ins(subject, found)[1]
    )


def _typical(found: Findings) -> Observation | None:
    """A substitute trial with the outcome that most of them had."""
    usual = 2 * found.tally.substitute >= found.tally.pairs
    return next((seen for seen, _ in found.pairs if seen.run.passed is usual), found.example)


def _substitutes(subject: Subject, example: Observation | None) -> dict[int, Any]:
    if example is None:
        return {step: plain(msgspec.json.decode(text)) for step, text in subject.rehearsal.rehearsed.items() if text}
    return {s.opening.source or 0: subject.store.plain(s.end and s.end.output) for s in example.substitutes}


def _suspects(subject: Subject) -> list[Suspect]:
    """Agents that fed the target. Those around it reply only after it has."""
    target, steps = subject.targets[0], subject.tree.steps
    around = {step.step for step in subject.tree.ancestors(target.step)}
    ranked = [steps[number] for number in flow.upstream(flow.dag_of(subject.store, subject.run), target.step)]
    chosen = [
        s
        for s in ranked
        if s.step not in around and (s.kind == "agent" or (s.kind == "model" and s.parent in {None, *around}))
    ]
    return [Suspect(step.step, step.agent or step.name) for step in chosen[:_SUSPECTS]]


def _next(
    subject: Subject,
    verdict: Verdict,
    found: Findings,
    rule: Rule,
    example: Observation | None,
    suspects: list[Suspect],
) -> list[Suggestion]:
    run, target = subject.run.id, subject.targets[0]
    suggestions = []
    if verdict == "fixes":
        reading = f"replay show --run {run} --step {target.step}"
        suggestions.append(
            Suggestion(f"Read {target.name}'s brief: if that was sound, {target.name} is what to change", reading)
        )
    for suspect in suspects[:2]:
        file = shlex.quote(f"step-{suspect.step}.json")
        suggestions.append(
            Suggestion(
                f"Try {suspect.agent}, which is upstream: save its reply, correct it, and swap that step",
                f"replay show --run {run} --step {suspect.step} --output > {file}",
            )
        )
    if verdict == "does_not_fix" and not suspects:
        suggestions.append(Suggestion("Nothing is upstream, so look at what comes after", f"replay graph --run {run}"))
    if found.finding is None and found.broken is None:
        suggestions.append(
            Suggestion(f"Run the same command with --continue --max-pairs {2 * rule.max_pairs} for more evidence.")
        )
    if not subject.code.has_check:
        suggestions.append(Suggestion("Add --check MODULE:FUNCTION to get a verdict."))
    if example is not None:
        suggestions.append(Suggestion("See every difference", f"replay diff {run} {example.run.id}"))
    return suggestions
