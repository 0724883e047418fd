"""What a swap's trials show, in words that a person can defend."""

import shlex
from typing import Any

import msgspec

from replay.causes.results import FixVerdict, SwapResult, Upstream, Verdict
from replay.causes.swap import warnings
from replay.recordings.reading import flow
from replay.recordings.reading.diff import diff_of
from replay.stats import sequential
from replay.stats.sequential import Finding, Rule
from replay.trials import audit, doubts
from replay.trials.comparison import Comparison
from replay.trials.determinism import same_result
from replay.trials.explanations import explain, why_not
from replay.trials.replacement import Replacement
from replay.trials.rule import Ground, Objection, Ruling
from replay.trials.subject import Observation
from replay.wording import Suggestion, listing
from replay_store.codec.plain import plain

_SUSPECTS = 5
_OF_A_FAILURE: dict[Ruling, FixVerdict] = {Finding.RAISES: "fixes", Finding.LESS: "does_not_fix"}
_OF_A_PASS: dict[Ruling, Verdict] = {Finding.RAISES: "breaks", Finding.LESS: "does_not_break"}


def fix_verdict(ruling: Ruling) -> FixVerdict:
    return _OF_A_FAILURE.get(ruling, "inconclusive")


def wants_pairs(ruling: Ruling) -> bool:
    return isinstance(ruling, Objection) and (ruling.ground is Ground.UNSETTLED or ruling.remedy is not None)


def result_of(comparison: Comparison[Replacement], ruling: Ruling, rule: Rule) -> SwapResult:
    """All but the cost, which the caller knows."""
    subject, tally = comparison.subject, comparison.passes
    target, steps = subject.targets[0], subject.tree.steps
    verdict = _OF_A_PASS.get(ruling, "inconclusive") if subject.passed else fix_verdict(ruling)
    example = _typical(comparison)
    substitutes = _substitutes(subject, example)
    measured = tally.pairs > 0 and subject.code.has_check
    sound = comparison.stopped is None
    held = {number for each in comparison.pairs if sound for number in audit.held(subject, each.substitute)}
    suspects = _suspects(subject) if verdict == "does_not_fix" else []
    return SwapResult(
        verdict=verdict,
        reason=_reason(comparison, ruling, rule),
        run=subject.run.id,
        step=target.step,
        agent=target.agent,
        name=target.name,
        effect=tally.effect if measured else None,
        interval=sequential.interval(tally) if measured and sound and not comparison.exact else None,
        pairs=tally.pairs,
        substitute_passes=tally.substitute,
        control_passes=tally.control,
        deterministic=comparison.exact and measured,
        reach=sorted(comparison.reach),
        reach_rule="later" if comparison.later else "pilot",
        held=list(dict.fromkeys(steps[number].name for number in sorted(held))),
        warnings=list(dict.fromkeys(_warnings(comparison, ruling, example, substitutes))),
        trials=comparison.ledger.trials(),
        substitute=substitutes.get(target.step),
        diff=example and diff_of(subject.store, subject.run, example.run),
        suspects=suspects,
        next=_next(subject, verdict, wants_pairs(ruling), rule, example, suspects),
    )


def _reason(comparison: Comparison[Replacement], ruling: Ruling, rule: Rule) -> str:
    subject, tally = comparison.subject, comparison.passes
    names = [f"{target.name}'s" for target in subject.targets]
    act, run = f"{listing(names)} {'reply' if len(names) == 1 else 'replies'}", f"run {subject.run.id}"
    verb, verbs, moves = ("break", "breaks", "lowers") if subject.passed else ("fix", "fixes", "raises")
    counts = f"{tally.substitute} of {tally.pairs} pass with it, {tally.control} of {tally.pairs} without"
    bound = f", so it {moves} the pass rate by less than {rule.min_effect * 100:g} points"
    if comparison.exact:
        with_it, without = ("passes" if passes else "fails" for passes in (tally.substitute, tally.control))
        outcomes = "either way" if with_it == without else f"with the substitute and {without} without"
        counts, bound = f"the run {with_it} {outcomes}, and the system is deterministic", ""
    if isinstance(ruling, Objection):
        return f"No verdict on whether replacing {act} {verbs} {run}. {why_not(ruling, counts)}"
    if ruling is Finding.RAISES:
        return f"Replacing {act} {verbs} {run}: {counts}."
    return f"Replacing {act} does not {verb} {run}: {counts}{bound}."


def _warnings(
    comparison: Comparison[Replacement], ruling: Ruling, example: Observation | None, substitutes: dict[int, Any]
) -> list[str]:
    subject, tally = comparison.subject, comparison.passes
    found = [*subject.warnings, *warnings.about_run(subject), *comparison.warnings]
    found += [*warnings.about_stand_ins(comparison), *map(explain, subject.side_effects)]
    for target in subject.targets:
        if target.step in substitutes:
            found += warnings.about_substitute(subject, target, substitutes[target.step])
    replies = [(step, subject.source_of(step)) for step in example.replies] if example else []
    if ruling is Finding.LESS and not all(same_result(subject.store, a.end, b and b.end) for a, b in replies):
        found += warnings.about_acquittal(comparison)
    deaths = [doubts.death(subject, each.substitute) for each in comparison.pairs]
    if ruling is Finding.RAISES and subject.passed and all(deaths) and (death := deaths[0]):
        found.append(
            f"Every substitute trial died ({death.detail}), so the substitute may be malformed and not just worse."
        )
    if not subject.passed and not comparison.exact and 2 * tally.control > tally.pairs > 2:
        found.append(
            f"{tally.control} of {tally.pairs} controls pass with nothing replaced, so run {subject.run.id} may "
            "have failed by bad luck in a later step."
        )
    return found


def _typical(comparison: Comparison[Replacement]) -> Observation | None:
    """A substitute trial with the outcome that most of them had."""
    usual = 2 * comparison.passes.substitute >= comparison.passes.pairs
    trials = (each.substitute for each in comparison.pairs)
    return next((seen for seen in trials if seen.run.passed is usual), comparison.example)


def _substitutes(subject: Replacement, example: Observation | None) -> dict[int, Any]:
    if example is None:
        return {step: plain(msgspec.json.decode(text)) for step, text in subject.rehearsal.rehearsed.items() if text}
    return {s.opening.source or 0: subject.store.plain(s.end and s.end.output) for s in example.replies}


def _suspects(subject: Replacement) -> list[Upstream]:
    """Agents that fed the target. Those around it reply only after it has."""
    target, steps = subject.targets[0], subject.tree.steps
    around = {step.step for step in subject.tree.ancestors(target.step)}
    ranked = [steps[number] for number in flow.upstream(flow.dag_of(subject.store, subject.run), target.step)]
    chosen = [
        s
        for s in ranked
        if s.step not in around and (s.kind == "agent" or (s.kind == "model" and s.parent in {None, *around}))
    ]
    return [Upstream(step.step, step.agent or step.name) for step in chosen[:_SUSPECTS]]


def _next(
    subject: Replacement,
    verdict: Verdict,
    unsettled: bool,
    rule: Rule,
    example: Observation | None,
    suspects: list[Upstream],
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
    if unsettled:
        suggestions.append(
            Suggestion(f"Run the same command with --continue --max-pairs {2 * rule.max_pairs} for more evidence.")
        )
    if not subject.code.has_check:
        suggestions.append(Suggestion("Add --check MODULE:FUNCTION to get a verdict."))
    if example is not None:
        suggestions.append(Suggestion("See every difference", f"replay diff {run} {example.run.id}"))
    return suggestions
