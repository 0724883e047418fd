"""Works out, before anything fires, whether --allow leaves room for a verdict: no effect is to be spent on none."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from replay.stats.sequential import Rule
from replay.trials.comparison import Comparison
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Subject
from replay.workers.budget import Budget
from replay.workers.runner import Runner


@dataclass
class _Need:
    """Of one run, for the quickest verdict."""

    comparison: Comparison[Subject]
    rounds: int
    firings: Counter[str] = field(default_factory=Counter)
    """In one trial."""

    @property
    def pairs(self) -> int:
        subject = self.comparison.subject
        return self.rounds if subject.may_be_challenged or not subject.exact else 0

    @property
    def trials(self) -> int:
        """Those in which the reply is not the recorded one. A reworded control is such a trial."""
        subject = self.comparison.subject
        if subject.exact:
            return subject.repeats(()) + 2 * self.pairs
        return (subject.reusable is not None) + (1 + 2 * self.pairs if subject.may_be_challenged else self.pairs)

    def guess(self, limited: list[str]) -> None:
        """From the recording, and on the high side."""
        subject = self.comparison.subject
        later = [s for s in subject.tree.steps.values() if subject.reusable is None or subject.after_target(s)]
        self.firings = Counter(step.name for step in later if step.step in subject.irreversible) | Counter(limited)

    def probe(self, limited: list[str]) -> None:
        def count(comparison: Comparison[Subject]) -> None:
            seen, subject = comparison.probe("It found what would fire, and fired nothing."), comparison.subject
            for step in seen.steps:
                was = subject.source_of(step)
                self.firings[step.name] += bool(was and was.step in subject.irreversible and was.digest != step.digest)
            if seen.run.status == "blocked":  # By a call that the recording does not have.
                self.firings.update(limited)

        self.firings = Counter()
        self.comparison.carry_out(count)


def require(runner: Runner, comparisons: Sequence[Comparison[Subject]], rule: Rule) -> None:
    """Stop them all if a limited tool would run out before even the quickest verdict."""
    fresh = [each for each in comparisons if each.stopped is None and not each.ledger.trials()]
    if not (fresh and (limited := list(runner.budget.firings_left))):
        return
    needs = [_Need(each, math.ceil(min(rule.wins_needed, rule.max_pairs) / len(fresh))) for each in fresh]
    for measure in (_Need.guess, _Need.probe):
        for need in needs:
            measure(need, limited)
        if (shortfall := _shortfall(needs, runner.budget)) is None:
            return
    assert shortfall is not None
    for comparison in fresh:
        comparison.stop(shortfall)


def _shortfall(needs: Sequence[_Need], budget: Budget) -> Doubt | None:
    firings = {name: sum(need.firings[name] * need.trials for need in needs) for name in budget.firings_left}
    short = (name for name, left in budget.firings_left.items() if firings[name] > left)
    return next((Doubt(Concern.ALLOWANCE, name, str(firings[name])) for name in short), None)
