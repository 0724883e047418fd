"""The one trial loop: ask the rule, and run what it asks for, until it asks for nothing.

It gives one ruling on any number of comparisons. Each gets a pair in each round, and the rule is asked only after
whole rounds, in which every run weighs the same: the sequential test then holds though their pass rates differ.
"""

from collections.abc import Callable, Sequence
from functools import partial

from replay.stats.sequential import Rule
from replay.trials import allowance, one_pair
from replay.trials.audit import Audit
from replay.trials.comparison import Comparison
from replay.trials.evidence import Concern, Doubt, Evidence
from replay.trials.rule import (
    Challenge,
    Objection,
    Remedy,
    Ruling,
    audits_needed,
    challenge,
    reworded_tally,
    tally,
    verdict,
)
from replay.trials.subject import Subject
from replay.workers.runner import Runner


def conduct(
    runner: Runner,
    comparisons: Sequence[Comparison[Subject]],
    rule: Rule,
    give_up: Callable[[Evidence, Rule], bool] | None = None,
) -> Ruling:
    """Within an experiment that has begun. It goes on from the trials that the comparisons have.

    `give_up` may end it while it still wants trials, and so only ever with no verdict.
    """
    allowance.require(runner, comparisons, rule)
    _each(runner, comparisons, Comparison.begin)
    while True:
        _even_out(runner, comparisons)
        evidence = evidence_of(comparisons, runner.budget.exhausted)
        ruling = verdict(evidence, rule)
        if not isinstance(ruling, Objection) or ruling.remedy is None or (give_up and give_up(evidence, rule)):
            return ruling
        _each(runner, comparisons, _work_for(ruling.remedy, evidence, rule))


def evidence_of(comparisons: Sequence[Comparison[Subject]], out_of_budget: str | None = None) -> Evidence:
    """A run that has no substitute counts neither way, unless none has one."""
    runs = [each.evidence() for each in comparisons]
    supplied = [run for run in runs if not (run.stopped and run.stopped.concern is Concern.NO_SUBSTITUTE)]
    cut_short = out_of_budget and any(run.stopped and run.stopped.concern is Concern.BUDGET for run in runs)
    return Evidence(tuple(supplied or runs), Doubt(Concern.BUDGET, detail=out_of_budget or "") if cut_short else None)


def _work_for(remedy: Remedy, evidence: Evidence, rule: Rule) -> Callable[[Comparison[Subject]], None]:
    """A lone run starts at once all the pairs that it needs whatever they show."""
    [first, *others] = evidence.runs
    lone = not others and first.chance is None
    match remedy:
        case Remedy.PAIRS:
            to_lean = challenge(evidence, rule) is Challenge.OPEN
            pairs = rule.pairs_needed(tally([first]), to_lean=to_lean) if lone else 1
            return lambda comparison: comparison.add_pairs(pairs)
        case Remedy.REWORDED_PAIRS:
            pairs = rule.pairs_needed(reworded_tally([first])) if lone and first.reworded else 1
            return lambda comparison: comparison.rewording.add(pairs)
        case Remedy.ATTEMPTS:
            return lambda comparison: comparison.add_pairs(1, controlled=False)
        case Remedy.REPEAT:
            return lambda comparison: one_pair.repeat(comparison.arms)
        case Remedy.AUDIT_OF_A_FIX:
            return lambda comparison: comparison.run_audit(Audit.of_fix)
        case Remedy.AUDIT_OF_AN_ACQUITTAL:
            return lambda comparison: comparison.run_audit(
                partial(Audit.of_acquittal, needed=audits_needed(evidence, rule))
            )


def _even_out(runner: Runner, comparisons: Sequence[Comparison[Subject]]) -> None:
    """A run whose pair was void, or whose pairs were started again, catches up with the others."""
    while True:
        sound = [each for each in comparisons if each.stopped is None]
        rounds = max((1 if each.exact else len(each.pairs) for each in sound), default=0)
        reworded = max((len(each.reworded) for each in sound), default=0)
        if behind := [each for each in sound if len(each.pairs) < rounds]:
            _each(runner, behind, lambda comparison: comparison.add_pairs(1))
        elif behind := [each for each in sound if each.rewording.reader and len(each.reworded) < reworded]:
            _each(runner, behind, lambda comparison: comparison.rewording.add(1))
        else:
            return


def _each(
    runner: Runner, comparisons: Sequence[Comparison[Subject]], work: Callable[[Comparison[Subject]], object]
) -> None:
    runner.side_by_side(lambda each: each.carry_out(work), comparisons)
