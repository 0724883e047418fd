"""What a search of one run came to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from replay.causes.blame.lab import Lab
from replay.causes.blame.outcomes import Test
from replay.causes.blame.probes import Probes
from replay.causes.blame.suspects import Suspect
from replay.causes.results import PassRate, Ranked, TriedVerdict
from replay.labels.annotate import agent_of
from replay.trials import side_effects
from replay.trials.explanations import explain
from replay.trials.subject import Observation
from replay_store.records import Step

_RANKED = 5


@dataclass
class Findings:
    probes: Probes
    cause: Test | None = None
    mask: Test | None = None
    """A later step whose swap also fixes the run, by making up for the cause."""
    together: Test | None = None
    """Suspects before the first that fixed the run, all swapped at once."""
    settled: dict[int, Test] = field(default_factory=dict)
    """Suspects that had no swap of their own, by step."""
    untried_couples: int = 0
    unsettled: str | None = None
    """Why the search ended before it had settled every suspect."""
    doubts: list[str] = field(default_factory=list)
    """Those raised after the search."""
    ranked: list[Ranked] = field(default_factory=list)

    @property
    def lab(self) -> Lab:
        return self.probes.lab

    def settle(self, suspects: Sequence[Suspect], verdict: TriedVerdict, reason: str) -> None:
        """To replace its reply leaves standing whatever else a step did, and so cannot clear it."""
        kept = verdict == "does_not_fix" and self.lab.method in ("oracle", "run")
        for each in suspects:
            if kept and (wrote := side_effects.of(self.lab.base, each.step)):
                test = Test.without_pairs((each,), "inconclusive", explain(wrote))
            else:
                test = Test.without_pairs((each,), verdict, reason)
            self.settled[each.step.step] = test

    def rank(self, chances: Sequence[tuple[Suspect, float]]) -> None:
        likeliest = sorted(chances, key=lambda pair: -pair[1])[:_RANKED]
        self.ranked = [Ranked(each.step.step, agent_of(each.step), round(p, 3)) for each, p in likeliest if p >= 0.01]

    @property
    def singles(self) -> list[Test]:
        """One for each suspect, in the order they replied."""
        found, is_later = [], False
        for suspect in self.lab.suspects:
            number = suspect.step.step
            if test := self.lab.tests.get((number,)) or self.settled.get(number):
                found.append(test)
            elif is_later:
                found.append(Test.without_pairs((suspect,), "not_needed", "An earlier step's swap fixes the run."))
            elif self.cause and suspect in self.cause.group:
                found.append(Test.without_pairs((suspect,), "not_needed", "It was swapped with the other calls."))
            else:
                found.append(Test.without_pairs((suspect,), "untested", suspect.lack or self.unsettled or ""))
            is_later |= self.cause is not None and suspect == self.cause.group[-1]
        return found

    @property
    def combinations(self) -> list[Test]:
        return [test for steps, test in self.lab.tests.items() if len(steps) > 1]

    @property
    def trials(self) -> list[Observation]:
        """The probes, and those of the substitutes as worded."""
        return [*self.probes.seen(), *(each.substitute for test in self.lab.tests.values() for each in test.pairs)]

    def briefs(self, step: Step) -> set[str]:
        """The digests of all the inputs that a recorded step has had."""
        return {step.digest} | {s.digest for seen in self.trials for s in seen.steps if s.opening.source == step.step}

    def pass_rates(self) -> list[PassRate]:
        lab, order = self.lab, [each.step.step for each in self.probes.suspects]
        outcomes: dict[tuple[int, Literal["up_to", "from", "alone"]], list[bool]] = {}
        for (kind, steps), these in self.probes.all_outcomes().items():
            if kind == "from" or (kind == "replace" and len(steps) == 1):
                outcomes[steps[0], "from" if kind == "from" else "alone"] = these
            elif kind == "replace" and list(steps) == order[: len(steps)]:
                outcomes[steps[-1], "up_to"] = these
        for (step, *others), test in lab.tests.items():
            agreed = [bool(trial.passed) for trial in test.tried.trials if test.tried.verdict == "agrees"]
            if not others and (these := [each.pair.substitute for each in test.every_pair] + agreed):
                outcomes.setdefault((step, "from" if lab.method == "reroll" else "alone"), []).extend(these)
        return [
            PassRate(step, each.step.name, trial, len(these), sum(these))
            for each in lab.testable
            for (step, trial), these in outcomes.items()
            if step == each.step.step
        ]
