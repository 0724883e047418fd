"""Probes: single trials with no control. They choose what is worth a swap, and can show that a run seldom passes.

All that comes after a probe's first step runs live, and no irreversible tool fires.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from replay.causes.blame.lab import Lab, steps_of
from replay.causes.blame.suspects import Suspect
from replay.stats import luck
from replay.trials.comparison import Comparison
from replay.trials.ledger import Trial
from replay.trials.replacement import Replacement
from replay.trials.subject import Observation
from replay_store.errors import InputError

_SLOT = "probe "


class Probe(NamedTuple):
    kind: Literal["replace", "every_call", "from"]
    """`from` replaces nothing: its steps run again."""
    steps: tuple[int, ...]
    """In the order they replied."""

    @staticmethod
    def replacing(*suspects: Suspect) -> "Probe":
        return Probe("replace", steps_of(suspects))


class CannotProbe(Exception):
    """The trial could not be made."""


class SetAside(Exception):
    """A suspect's substitute could not be had in a probe. The search must go on without it."""


@dataclass
class _Made:
    comparison: Comparison[Replacement]
    seen: list[Observation] = field(default_factory=list)
    audits: list[Observation] = field(default_factory=list)


def most_to_clear(failures_needed: int) -> int:
    """Probes of one group. That many allow for a single pass."""
    return 2 * failures_needed + 2


class Probes:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.suspects = list(lab.testable)
        """Those that have not been set aside."""
        self._made: dict[Probe, _Made] = {}
        self._rule = lab.base.terms.rule

    @property
    def came_first(self) -> bool:
        """False if this continues a search that began with a swap, and so was trying each suspect in turn."""
        runner, run = self.lab.runner, self.lab.base.run.id
        earlier = runner.store.runs(parent=run, experiment=runner.experiment) if runner.experiment else []
        return not earlier or (earlier[0].slot or "").startswith(f"{run}:{_SLOT}")

    # Making them

    def make(self, probe: Probe) -> bool:
        """Whether one more passes."""
        made = self._made.get(probe) or self._made.setdefault(probe, self._prepare(probe))
        self._carry_out(probe, lambda each: made.seen.append(each.probe("It was a probe.")))
        return self.outcomes(probe)[-1]

    def _prepare(self, probe: Probe) -> _Made:
        lab, again = self.lab, probe.kind == "from"
        group = lab.outermost(lab.group(probe.steps))
        try:
            subject = lab.subject(group, every_call=probe.kind == "every_call", reroll=again)
        except InputError:
            raise self._without([each for each in group if not self._can_be_swapped(each)]) from None
        name = f"{_SLOT}{probe.kind} {probe.steps[-1]} {zlib.crc32(repr(probe.steps).encode()):x}"
        return _Made(Comparison(lab.runner, subject, later=True, label=lab.label([name])))

    def _can_be_swapped(self, suspect: Suspect) -> bool:
        try:
            self.lab.subject((suspect,))
        except InputError:
            return False
        return True

    def _carry_out(self, probe: Probe, work: Callable[[Comparison[Replacement]], object]) -> None:
        comparison = self._made[probe].comparison
        comparison.carry_out(work)
        if comparison.stopped is not None:
            last = comparison.ledger.trials()[-1:] if comparison.error else []
            steps = (step for trial in last for step in self.lab.base.store.steps(trial.run))
            unanswered = {step.opening.source for step in steps if step.end is None}.intersection(probe.steps)
            raise self._without([each for each in self.suspects if each.step.step in unanswered][-1:])

    def _without(self, suspects: Sequence[Suspect]) -> Exception:
        self.suspects = [each for each in self.suspects if each not in suspects]
        return SetAside() if suspects and not self.lab.out_of_budget else CannotProbe()

    # What they show

    def outcomes(self, probe: Probe) -> list[bool]:
        return [self.lab.base.turned(seen.run) for seen in self._made[probe].seen] if probe in self._made else []

    def all_outcomes(self) -> dict[Probe, list[bool]]:
        return {probe: outcomes for probe in self._made if (outcomes := self.outcomes(probe))}

    def passes_within(self, probe: Probe, tries: int) -> bool:
        while not any(self.outcomes(probe)) and len(self.outcomes(probe)) < tries:
            self.make(probe)
        return any(self.outcomes(probe))

    def seldom_passes(self, probe: Probe) -> bool:
        """Less often than --min-effect, which rules out such a rise with no control. It is an acquittal like any
        other: a troubled trial counts as a pass, and if steps that may be stale were reused, only audits count."""
        self.passes_within(probe, 1)
        made, least, most = self._made[probe], self._rule.min_effect, most_to_clear(self._rule.failures_needed)
        subject = made.comparison.subject

        def passed(seen: Observation) -> bool:
            return subject.turned(seen.run) or subject.trouble_in_probe(seen) is not None

        audited = made.comparison.audit.bears_on(made.seen[0])
        while True:
            passes = sum(map(passed, [*made.seen, *made.audits]))
            trials = passes + sum(not passed(seen) for seen in (made.audits if audited else made.seen))
            if luck.is_seldom(trials, passes, least):
                return True
            if trials >= most or not luck.is_seldom(most, passes, least):
                return False
            if audited:
                self._carry_out(probe, lambda each: made.audits.append(each.audit.of_probe(made.seen[0])))
            else:
                self.make(probe)

    def mostly_passes(self, probe: Probe) -> bool:
        """About half the time or more, and surely more than a quarter."""
        while True:
            trials, passes = len(self.outcomes(probe)), sum(self.outcomes(probe))
            if 2 * passes >= trials and luck.is_better(trials, passes, 0.25):
                return True
            if trials - 2 * passes >= 3 or trials >= most_to_clear(self._rule.failures_needed):
                return False
            self.make(probe)

    def seen(self, probe: Probe | None = None) -> list[Observation]:
        """Those of one, or of all."""
        return [seen for each, made in self._made.items() if probe in (None, each) for seen in made.seen]

    def trials(self) -> list[Trial]:
        trials = (trial for made in self._made.values() for trial in made.comparison.ledger.trials())
        return sorted(trials, key=lambda trial: trial.run)
