"""Whether a run's outcome turned because the code changed, or by luck.

A run that failed by chance will often pass when run again, whatever was changed. The sound control is the
old code, run again from the same point. Without it there are two weaker ones, and a fix must beat both:

- The recorded reply, kept at the labelled step. That rules out luck in the steps after it.
- The old code's recorded pass rate, which rules out luck in the step itself. Tasks that failed are on
  average no easier than the rest, so the rate over all of them bounds what luck would give here.
"""

import math
from collections.abc import Sequence
from typing import Literal

from replay.causes.results import Control
from replay.stats.sequential import THRESHOLD, Rule, Tally
from replay_store.records import Run

Reading = Literal["turned", "not_turned", "turns_anyway", "unsettled"]


def chance_of_turning(run: Run, recorded: Sequence[Run]) -> float:
    """A generous guess at how often the old code would give `run` the other outcome. `recorded` are its runs."""

    def share(runs: Sequence[Run]) -> float:
        return (sum(other.failed != run.failed for other in runs) + 1) / (len(runs) + 2)

    graded = [other for other in recorded if other.failed or other.passed]
    return max(0.5, share(graded), share([other for other in graded if other.task == run.task]))


def reading(attempts: int, turns: int, paired: Tally, control: Control, chance: float, rule: Rule) -> Reading | None:
    """None while more attempts are needed. `turns` had the other outcome than the recording; `paired` counts
    the turns of those attempts that had a control, and of their controls."""
    finding = rule.finding(paired)
    if finding == "less":
        return "turns_anyway" if 2 * turns > attempts else "not_turned"
    beats_control = finding == "raises" or control == "recording"
    left = rule.max_pairs - attempts
    if control == "old_code":
        return "turned" if beats_control else None if left > 0 else "unsettled"
    needed = THRESHOLD * (rule.suspects if control == "recording" else 1)  # A paired test has allowed for them.
    if beats_control and _above(attempts, turns, chance) >= needed:
        return "turned"
    if _ratio(attempts, turns, chance, (1 + chance) / 2) >= THRESHOLD:
        return "not_turned"
    out_of_reach = beats_control and _above(attempts + left, turns + left, chance) < needed
    return "unsettled" if left <= 0 or out_of_reach else None


def _above(attempts: int, turns: int, chance: float) -> float:
    """An e-process against "it turns at most this often"."""
    return sum(_ratio(attempts, turns, 1 - (1 - chance) / cut, chance) for cut in (2, 50)) / 2


def _ratio(attempts: int, turns: int, rate: float, against: float) -> float:
    wealth = turns * math.log(rate / against) + (attempts - turns) * math.log((1 - rate) / (1 - against))
    return math.exp(min(wealth, 700))
