"""What a swap's trials show, in words that a person can defend."""

import shlex
from collections.abc import Sequence
from typing import Any

import msgspec

from replay.causes.counts import Counts
from replay.causes.results import AgentStep, FixVerdict, Repair, SwapResult, Verdict
from replay.causes.swap import warnings
from replay.recordings.reading import flow
from replay.recordings.reading.diff import diff_of
from replay.stats.sequential import Finding
from replay.trials import doubts
from replay.trials.arms import passes_in
from replay.trials.comparison import Comparison
from replay.trials.determinism import same_result
from replay.trials.evidence import Concern
from replay.trials.explanations import explain, why_not
from replay.trials.replacement import Replacement
from replay.trials.rule import Ground, Objection, Ruling
from replay.trials.subject import Observation
from replay.values.differences import differences
from replay.wording import Suggestion, listing
from replay_store.codec.plain import plain
from replay_store.records import Step

_SUSPECTS = 5
_OF_A_FAILURE: dict[Ruling, FixVerdict] = {Finding.RAISES: "fixes", Finding.LESS: "does_not_fix"}
_OF_A_PASS: dict[Ruling, Verdict] = {Finding.RAISES: "breaks", Finding.LESS: "does_not_break"}


def fix_verdict(ruling: Ruling) -> FixVerdict:
    return _OF_A_FAILURE.get(ruling, "inconclusive")


def wants_pairs(ruling: Ruling) -> bool:
    return isinstance(ruling, Objection) and (ruling.ground is Ground.UNSETTLED or ruling.remedy is not None)


def more_pairs_than(pairs: int) -> Suggestion:
    return Suggestion(f"Run the same command with --continue --max-pairs {2 * pairs} for more evidence.")


def result_of(comparison: Comparison[Replacement], ruling: Ruling) -> SwapResult:
    """All but the cost, which the caller knows."""
    subject, counts = comparison.subject, Counts([comparison], ruling, comparison.subject.terms)
    target, example = subject.targets[0], typical(comparison)
    verdict = _OF_A_PASS.get(ruling, "inconclusive") if subject.passed else fix_verdict(ruling)
    substitutes = _substitutes(subject, example)
    reused = (step for each in comparison.pairs if comparison.stopped is None for step in each.substitute.reused)
    held = (
        s for s in reused if s.kind == "agent" and not subject.tree.children.get(s.step) and subject.may_see_target(s)
    )
    doubt = ruling.doubt if isinstance(ruling, Objection) else None
    brittle = (
        AgentStep(doubt.other[0], doubt.name) if doubt and doubt.concern is Concern.BRITTLE and doubt.other else None
    )
    suspects = _suspects(subject) if verdict == "does_not_fix" else []
    return SwapResult(
        verdict=verdict,
        reason=_reason(subject, ruling, counts),
        run=subject.run.id,
        step=target.step,
        agent=target.agent,
        name=target.name,
        steps=[each.step for each in subject.targets],
        every_call=subject.every_call,
        **counts.fields,
        brittle=brittle,
        through=next(iter(subject.carriers), None),
        reach=sorted(comparison.arms.reach),
        reach_rule="later" if comparison.arms.later else "pilot",
        held=list(dict.fromkeys(step.name for step in held)),
        warnings=list(dict.fromkeys(_warnings(comparison, ruling, counts, example, substitutes))),
        trials=comparison.ledger.trials(),
        substitute=substitutes.get(target.step),
        repair=_repair(subject, substitutes),
        prompt=subject.swaps[0].prompt or None,
        diff=example and diff_of(subject.store, subject.run, example.run),
        suspects=suspects,
        next=_next(subject, verdict, wants_pairs(ruling), example, suspects, brittle),
    )


def _repair(subject: Replacement, substitutes: dict[int, Any]) -> Repair | None:
    target, helper = subject.targets[0], subject.terms.repairer
    if helper is None or subject.swaps[0].value is None or target.step not in substitutes:
        return None
    recorded = subject.store.plain(target.end and target.end.output)
    return Repair(helper.model, list(differences(recorded, substitutes[target.step])))


def _reason(subject: Replacement, ruling: Ruling, counts: Counts) -> str:
    act, run, tally = act_of([subject]), f"run {subject.run.id}", counts.tally
    verb, verbs, moves = ("break", "breaks", "lowers") if subject.passed else ("fix", "fixes", "raises")
    words, bound = counts.words(), "" if counts.exact else counts.bound(moves)
    if counts.exact and subject.terms.metric is None and not isinstance(ruling, Objection):
        with_it, without = ("passes" if passes else "fails" for passes in (tally.substitute, tally.control))
        outcomes = "either way" if with_it == without else f"with the substitute and {without} without"
        words = f"the run {with_it} {outcomes}, and the system is deterministic"
    if isinstance(ruling, Objection):
        return f"No verdict on whether {act} {verbs} {run}. {why_not(ruling, words)}"
    if ruling is Finding.RAISES:
        return f"{opening(act)} {verbs} {run}: {words}."
    return f"{opening(act)} does not {verb} {run}: {words}{bound}."


def _warnings(
    comparison: Comparison[Replacement],
    ruling: Ruling,
    counts: Counts,
    example: Observation | None,
    substitutes: dict[int, Any],
) -> list[str]:
    subject, tally = comparison.subject, passes_in(comparison.pairs)
    found = [*subject.warnings, *warnings.about_run(subject), *comparison.warnings]
    found += [*warnings.about_stand_ins(comparison), *warnings.about_carriers(subject)]
    found += [*map(explain, subject.side_effects), *warnings.about_wording(counts.checks)]
    found += warnings.about_source(subject, substitutes)
    replies = [(step, subject.source_of(step)) for step in example.replies] if example else []
    if ruling is Finding.LESS and not all(same_result(subject.store, a.end, b and b.end) for a, b in replies):
        found += warnings.about_acquittal(comparison)
    if ruling is Finding.LESS and subject.terms.rubric and not (tally.substitute or tally.control):
        found.append("The rubric passed no trial, so nothing may be able to meet it. Read a substitute trial's output.")
    deaths = [doubts.death(subject, each.substitute) for each in comparison.pairs]
    if ruling is Finding.RAISES and subject.passed and all(deaths) and (death := deaths[0]):
        found.append(
            f"Every substitute trial died ({death.detail}), so the substitute may be malformed and not just worse."
        )
    if not subject.passed and subject.score is None and 2 * tally.control > tally.pairs > 2:
        found.append(
            f"{tally.control} of {tally.pairs} controls pass with nothing replaced, so run {subject.run.id} may "
            f"have failed by bad luck{'' if subject.swaps[0].prompt else ' in a later step'}."
        )
    return found


def typical(comparison: Comparison[Replacement]) -> Observation | None:
    """A trial of the substitute as worded, with the outcome that most of them had."""
    turned = [each.substitute for each in comparison.pairs if each.pair.substitute]
    others = [each.substitute for each in comparison.pairs if not each.pair.substitute]
    return next(iter(turned if len(turned) >= len(others) else others), comparison.arms.first)


def _substitutes(subject: Replacement, example: Observation | None) -> dict[int, Any]:
    if example is not None:
        return {s.opening.source or 0: subject.store.plain(s.end and s.end.output) for s in example.replies}
    return {step: plain(msgspec.json.decode(text)) for step, text in subject.rehearsal.rehearsed.items() if text}


def _suspects(subject: Replacement) -> list[AgentStep]:
    """Agents that fed the target. Those around it reply only after it has."""
    target, steps = subject.targets[0], subject.tree.steps
    around = {step.step for step in subject.tree.ancestors(target.step)}
    ranked = [steps[number] for number in flow.upstream(flow.dag_of(subject.store, subject.run), target.step)]
    chosen = [
        s
        for s in ranked
        if s.step not in around and (s.kind == "agent" or (s.kind == "model" and s.parent in {None, *around}))
    ]
    return [AgentStep(step.step, step.agent or step.name) for step in chosen[:_SUSPECTS]]


def _next(
    subject: Replacement,
    verdict: Verdict,
    unsettled: bool,
    example: Observation | None,
    suspects: list[AgentStep],
    brittle: AgentStep | None,
) -> list[Suggestion]:
    run, target = subject.run.id, subject.targets[0]
    suggestions = []
    if brittle is not None:
        why = f"Read what {brittle.agent} was told: it goes wrong on some wordings of a sound reply"
        suggestions.append(Suggestion(why, f"replay show --run {run} --step {brittle.step}"))
    if verdict == "fixes" and subject.swaps[0].prompt:
        command = f"replay batch --runs failed --agent {shlex.quote(target.agent or '')} --hint TEXT"
        suggestions.append(Suggestion("Try the change on other failures, and on runs that passed", command))
    elif verdict == "fixes":
        reading, who = f"replay show --run {run} --step {target.step}", owner_of(target)
        suggestions.append(Suggestion(f"Read {who}'s brief: if that was sound, {who} is what to change", reading))
    for suspect in suspects[:2]:
        file = shlex.quote(f"step-{suspect.step}.json")
        suggestions.append(
            Suggestion(
                f"Try {suspect.agent}, which is upstream: save its reply, correct it, and swap that step",
                f"replay show --run {run} --step {suspect.step} --output > {file}",
            )
        )
    if verdict == "does_not_fix" and subject.terms.repairer:
        why = "The repair may be at fault: save the reply, correct it yourself, and swap that"
        suggestions.insert(0, Suggestion(why, f"replay show --run {run} --step {target.step} --output"))
    elif verdict == "does_not_fix" and not suspects and not subject.swaps[0].prompt:
        suggestions.append(Suggestion("Nothing is upstream, so look at what comes after", f"replay graph --run {run}"))
    if unsettled:
        suggestions.append(more_pairs_than(subject.terms.rule.max_pairs))
    if not subject.code.has_check:
        suggestions.append(Suggestion("Add --check MODULE:FUNCTION, or --rubric TEXT, to get a verdict."))
    if example is not None:
        suggestions.append(Suggestion("See every difference", f"replay diff {run} {example.run.id}"))
    return suggestions


def owner_of(target: Step) -> str:
    """Nobody can change a provider's API, so a model call is its agent's."""
    if target.kind != "model":
        return target.name
    return target.agent or (f"step {target.step}" if target.opening.captured else target.name)


def act_of(subjects: Sequence[Replacement]) -> str:
    """As in "replacing planner's and writer's replies"."""
    first = subjects[0]
    if first.swaps[0].prompt:
        return f"changing {first.targets[0].agent}'s prompt"
    targets = first.targets if len(subjects) == 1 else [each.targets[0] for each in subjects]
    names = listing(dict.fromkeys(map(possessive, targets)))
    what = "reply in every call" if first.every_call else "reply" if len(first.targets) == 1 else "replies"
    return f"replacing {names} {what}" + " with a model's repair" * bool(first.terms.repairer)


def opening(words: str) -> str:
    return words[0].upper() + words[1:]


def possessive(target: Step) -> str:
    """What goes before "reply"."""
    is_inside = target.kind == "model" and target.agent and not target.inferred_agent
    return f"{target.agent}'s model" if is_inside else f"{target.speaker}'s"
