"""The search of a run with few suspects: each in turn, then all the calls of an agent, and then two at a time.

A swap that fixes a run does not prove that the fault lay there: a good reply late in the run can make up for any number
of faults before it. So suspects are tried earliest first, and a find is checked against the earlier ones together.
"""

from collections.abc import Iterator

from replay.causes.blame.findings import Findings
from replay.causes.blame.lab import steps_of
from replay.causes.blame.outcomes import Test
from replay.stats.sequential import evidence


class Scan:
    def __init__(self, found: Findings, max_combinations: int) -> None:
        self._found, self._lab, self._max_combinations = found, found.lab, max_combinations

    def _among(self, groups: int = 0) -> float:
        """How many times the evidence a fix needs."""
        return (len(self._lab.testable) + groups) / self._lab.error_left

    def conduct(self) -> Findings:
        found, singles = self._found, list[Test]()
        for suspect in self._lab.suspects:
            if (test := self._lab.swap((suspect,), self._among())).fixes:
                found.cause = test
                if self._lab.method != "reroll":
                    self._look_behind(test, singles)
                return found
            singles.append(test)
        found.cause = self._several(singles)
        if found.cause is None and self._lab.out_of_budget:
            self._rank([test for test in singles if test.group[0].swap and not test.is_cleared])
        return found

    def _rank(self, tests: list[Test]) -> None:
        """By the evidence of their pairs so far."""
        weights = [evidence(test.tally, 0) for test in tests]
        self._found.rank([(test.group[0], each / sum(weights)) for test, each in zip(tests, weights, strict=True)])

    def _look_behind(self, find: Test, earlier: list[Test]) -> None:
        """Earlier faults, none of which can be mended alone, look like one fault in a late step."""
        found, usable = self._found, [test for test in earlier if _was_tried(test)]
        outermost = [test for test in usable if not any(self._lab.is_inside(test.step, x.step) for x in usable)]
        start = next((at for at, test in enumerate(outermost) if test.pairs), len(outermost))
        first, *rest = outermost[start:] or [find]
        rest = [test for test in rest if first.counterparts(test.step)]
        if len(rest) > 1:
            found.together = self._combine([first, *rest], self._among())
        if found.together is None or not found.together.is_cleared:
            if several := self._several(earlier):
                found.cause, found.mask = several, find

    def _several(self, singles: list[Test]) -> Test | None:
        """If all of an agent's calls fix the run, two of them may be enough."""
        lab, tried = self._lab, {test.step.step: test for test in singles if _was_tried(test)}
        groups = [calls for calls in lab.repeaters(self._found.trials) if tried.keys() >= set(steps_of(calls))]
        for calls in groups:
            tests = [tried[step] for step in steps_of(calls)]
            if any(test.pairs for test in tests):
                if (test := lab.swap(calls, self._among(len(groups)), every_call=True)).fixes:
                    couple = self._first_couple(tests) if len(calls) > 2 else None
                    self._found.untried_couples = 0
                    return couple or test
        return self._first_couple(singles)

    def _first_couple(self, singles: list[Test]) -> Test | None:
        couples = list(self._couples(singles))
        self._found.untried_couples = max(0, len(couples) - self._max_combinations)
        del couples[self._max_combinations :]
        tests = (self._combine(couple, self._among(len(couples))) for couple in couples)
        return next((test for test in tests if test.fixes), None)

    def _couples(self, singles: list[Test]) -> Iterator[list[Test]]:
        """Those complete soonest come first. The first of a couple must differ from its substitute. The second
        need not: its fault may show only once it is given the right brief."""
        lab = self._lab
        for at, second in enumerate(singles):
            for first in singles[:at] if _was_tried(second) else ():
                rolled_anyway = lab.method == "reroll" and first.swap and second.step.step in first.swap.reach
                if first.counterparts(second.step) and not lab.is_inside(first.step, second.step) and not rolled_anyway:
                    yield [first, second]

    def _combine(self, singles: list[Test], suspects: float) -> Test:
        return self._lab.swap(tuple(single.group[0] for single in singles), suspects, singles[0])


def _was_tried(test: Test) -> bool:
    return bool(test.pairs) or (test.tried.verdict == "agrees" and test.group[0].swap is not None)
