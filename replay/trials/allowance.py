"""Works out whether --allow covers a verdict before anything fires, so that no real effect is spent on none."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

from replay.stats.sequential import Rule
from replay.trials.comparison import Comparison
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Subject
from replay.workers.runner import Runner


def require(runner: Runner, comparisons: Sequence[Comparison[Subject]], rule: Rule) -> None:
    """Stop them all if a limited tool would run out before even the quickest verdict."""
    if not (left := runner.budget.firings_left):
        return
    fresh = [each for each in comparisons if each.stopped is None and not each.ledger.trials()]
    trials = [_fewest_firing(each.subject, rule, len(fresh)) for each in fresh]

    def shortfall(calls: Sequence[Counter[str]]) -> tuple[str, int] | None:
        needs = {name: sum(each[name] * times for each, times in zip(calls, trials, strict=True)) for name in left}
        return next(((name, need) for name, need in needs.items() if need > left[name]), None)

    if shortfall([_recorded_calls(each.subject) | Counter(left.keys()) for each in fresh]) is None:
        return
    calls = [Counter[str]() for _ in fresh]
    for comparison, counts in zip(fresh, calls, strict=True):
        comparison.carry_out(partial(_count_firings, counts, list(left)))
    if short := shortfall(calls):
        for comparison in fresh:
            comparison.stop(Doubt(Concern.ALLOWANCE, short[0], str(short[1])))


def _fewest_firing(subject: Subject, rule: Rule, runs: int) -> int:
    """Trials in which the reply is not the recorded one. A reworded control is such a trial."""
    rounds = math.ceil(min(rule.wins_needed, rule.max_pairs) / runs)
    pilot = subject.reusable is not None
    if subject.exact:
        return subject.repeats(()) + 2 * rounds * subject.may_be_challenged
    return pilot + (1 + 2 * rounds if subject.may_be_challenged else rounds)


def _recorded_calls(subject: Subject) -> Counter[str]:
    steps = (subject.tree.steps[number] for number in subject.irreversible)
    return Counter(step.name for step in steps if subject.reusable is None or subject.after_target(step))


def _count_firings(counts: Counter[str], limited: list[str], comparison: Comparison[Subject]) -> None:
    seen, subject = comparison.probe("It found what would fire, and fired nothing."), comparison.subject
    for step in seen.steps:
        source = subject.source_of(step)
        counts[step.name] += bool(source and source.step in subject.irreversible and source.digest != step.digest)
    if seen.run.status == "blocked":  # By a call that the recording does not have.
        counts.update(limited)
