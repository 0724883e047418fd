"""The search by re-rolling: at which step did the run's chance of passing drop the most?

A step that runs again has the brief that it had, so it cannot make up for an earlier one: nothing needs clearing.
"""

import math
from collections import Counter

import numpy as np

from replay.causes.blame.favourites import odds_of
from replay.causes.blame.findings import Findings
from replay.causes.blame.probes import Probe
from replay.causes.blame.suspects import Suspect
from replay.stats.drops import Drops

CONFIRMATIONS = 4
CLEARED_IN_TURN = 12
"""The most suspects that are cleared one by one, where no probe passes."""
_SURE, _PLAUSIBLE = 0.85, 0.1
"""The chance at which a favourite is worth a swap, and the same once the probes have run out."""


def most_probes(suspects: int) -> int:
    """For the first favourite. Each later one has a third as many."""
    return round(19 * math.sqrt(suspects))


class BadLuck:
    def __init__(self, found: Findings, known: Counter[str]) -> None:
        self._found, self._probes, self._lab = found, found.probes, found.lab
        self._suspects = sorted(self._probes.suspects, key=lambda each: each.step.event)
        self._drops = Drops(odds_of(self._suspects, known))
        self._open = np.ones(len(self._suspects), dtype=np.bool_)

    def chances(self) -> list[tuple[Suspect, float]]:
        return list(zip(self._suspects, self._drops.chances().tolist(), strict=True))

    def conduct(self) -> None:
        found, allowed = self._found, most_probes(len(self._suspects))
        for attempt in range(CONFIRMATIONS):
            if (at := self._favourite(allowed // 3 if attempt else allowed)) is None:
                break
            test = self._lab.confirm_luck(self._suspects[at], self._drops.likely_rates(at))
            if test.fixes:
                found.cause, reason = test, f"With this reply kept, the run can still pass until {test.step.name}."
                earlier = self._lab.before(test.group[0])
                found.settle(earlier, "not_needed", reason)
                return
            if test.stopped or self._lab.out_of_budget:
                found.unsettled = "The search ended at a swap that could not be finished."
                return
            self._open[at] = test.lacks_pairs  # Its trials say whether it is worth another swap.
            for each in (*test.pairs, *test.reworded):
                self._drops.add(at, each.pair.substitute)
                self._drops.add(at + 1, bool(each.pair.control))
        self._clear()

    def _favourite(self, probes: int) -> int | None:
        for _ in range(probes):
            chances = self._drops.chances() * self._open
            if chances.max() >= _SURE or chances.sum() < _PLAUSIBLE / 2:
                break
            at = self._drops.most_telling(self._open)
            self._drops.add(at, self._probes.make(self._from(at)))
        chances = self._drops.chances() * self._open
        return int(chances.argmax()) if chances.max() >= _PLAUSIBLE else None

    def _from(self, at: int) -> Probe:
        """Steps that began while it ran are not after it, and would otherwise keep their replies."""
        first, *later = (each.step for each in self._suspects[at:])
        beside = (s for s in later if first.end and s.event < first.end.event and not self._lab.is_inside(s, first))
        return Probe("from", (first.step, *(step.step for step in beside)))

    def _clear(self) -> None:
        outcomes = [passed for each in self._probes.all_outcomes().values() for passed in each]
        passing = f"{sum(outcomes)} of {len(outcomes)} probes passed"
        self._found.unsettled = f"No step was confirmed, and {passing}."
        if 10 * sum(outcomes) <= len(outcomes) and len(self._lab.testable) == len(self._suspects) <= CLEARED_IN_TURN:
            for at, suspect in enumerate(self._suspects):
                if not self._probes.seldom_passes(self._from(at)):
                    return
                self._found.settle([suspect], "does_not_fix", "Running live from here seldom passes.")
            self._found.unsettled = None
