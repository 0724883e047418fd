"""The two arms of a comparison, as trials are made of them.

Any change of wording makes later steps roll their dice again, and a run that failed by bad luck may then pass. So each
substitute trial is paired with a control, which runs the same steps live. Those steps, the reach, are fixed before any
pair is counted: were it to grow as the pairs came in, the first controls would have rolled fewer dice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from replay.engine.plans import Plan, Swap
from replay.stats.sequential import Tally
from replay.trials import doubts, hidden_state
from replay.trials.determinism import SAMPLES
from replay.trials.evidence import Concern, Doubt, Pair
from replay.trials.history import History
from replay.trials.ledger import Side
from replay.trials.subject import Arm, Observation, Reach, Subject
from replay.trials.trial_maker import ReachGrew, Stopped, TrialMaker, blocked


class Observed(NamedTuple):
    substitute: Observation
    control: Observation | None
    pair: Pair


def passes_in(pairs: Sequence[Observed]) -> Tally:
    """Of those that had a control."""
    return Tally.of((a.run.passed is True, b.run.passed is True) for a, b, _ in pairs if b)


@dataclass
class Counted:
    """All that was seen under one reach. It is thrown away together."""

    pairs: list[Observed] = field(default_factory=list)
    reworded: list[Observed] = field(default_factory=list)
    audits: list[Observation] = field(default_factory=list)
    """Those of an acquittal."""
    fix_audited: bool = False


def warming(plan: Plan, steps: Reach) -> Plan:
    """These steps run their bodies, for the state that they leave, and keep their recorded replies."""
    return replace(plan, swaps=(*plan.swaps, *map(Swap, sorted(steps))), reach=plan.reach | steps)


class Arms:
    def __init__(self, maker: TrialMaker, subject: Subject, *, later: bool) -> None:
        self.maker, self.subject = maker, subject
        later |= subject.user is not None  # What a simulator says is new each time, and may reach any step.
        self.later, self.exact = later, subject.exact
        self.reach: Reach = subject.later() if later else frozenset()
        self.counted, self.history = Counted(), History(subject)
        self.first: Observation | None = None
        """The pilot."""
        self._warmed: Reach = frozenset()
        self._stage = self._joins = 0

    @property
    def trials(self) -> list[Observation]:
        """Those of the substitute as worded."""
        return [*filter(None, [self.first]), *(each.substitute for each in self.counted.pairs)]

    @property
    def series(self) -> str:
        return f"{'audited ' * self._joins}{self._stage}"

    def next_stage(self) -> None:
        """Arms that fix their own reach have one series of slots."""
        self._stage += self.subject.reusable is not None

    def both(self) -> list[Arm]:
        """The substitute and, if there is one, the control."""
        return [self.within_reach(arm) for arm in self.subject.arms(exact=self.exact) if arm]

    def within_reach(self, arm: Arm) -> Arm:
        return replace(
            arm,
            plan=warming(replace(arm.plan, reach=arm.plan.reach | self.reach, user=self.subject.user), self._warmed),
        )

    # Trials

    def pilot(self, *, askings: int = 1) -> Observation:
        """The first trial of the substitute, which fixes the reach by what it could not reuse. Where it may settle the
        question alone, its oracle and its check are asked again, unless they might fire a tool."""
        while self.first is None:
            arm, samples = self.both()[0], SAMPLES if self.exact else 1
            if not self.subject.allowed:
                arm = replace(arm, plan=replace(arm.plan, askings=max(samples, askings), gradings=samples))
            try:
                self.first = self.alone("substitute" if self.exact else "pilot", arm)
            except ReachGrew as grew:
                self._widen(grew.seen)
            else:
                self.reach |= self.subject.reach_of(self.first.missed)
                if writers := self._could_rewrite(self.first) - self._warmed:
                    self.join(frozenset(), writers)
        return self.first

    def _could_rewrite(self, seen: Observation) -> Reach:
        """Reused steps whose files have since been overwritten, and that can be run to write them again."""
        writers = {number for each in hidden_state.stale_files(self.subject, seen).values() for number in each}
        return frozenset(s.step for s in seen.reused if s.step in writers and self.subject.can_be_audited(s))

    def alone(self, side: Side, arm: Arm) -> Observation:
        self.next_stage()
        seen = self.maker.one(self.series, side, arm)
        self.history.note(seen)
        return seen

    def pairs(self, series: str, arms: Sequence[Arm], count: int) -> Iterator[list[Observation]]:
        """It ends early if the reach proves too small."""
        try:
            yield from self.maker.pairs(series, arms, count, self._outgrows_reach)
        except ReachGrew as grew:
            self._widen(grew.seen)
            self.exact = False

    def observed(self, seen: Observation, control: Observation | None = None) -> Observed:
        """A pair that is to be counted."""
        subject = self.subject
        for each in filter(None, (seen, control)):
            self.history.note(each)
            self.maker.ledger[each.run].counted = True
        pair = Pair(
            substitute=subject.turned(seen.run),
            control=None if control is None else subject.turned(control.run),
            rank=None if control is None else subject.rank(seen.run, control.run),
            trouble=self.history.trouble(seen, control, exact=self.exact) or subject.trouble(seen, control),
            bias=doubts.left_early(subject, seen) or subject.bias(seen, control, exact=self.exact),
        )
        return Observed(seen, control, pair)

    def count(self, seen: Observation, control: Observation | None = None) -> None:
        self.counted.pairs.append(self.observed(seen, control))

    # Starting again

    def discard(self, why: str) -> None:
        self.counted = Counted()
        self.maker.ledger.discard(why)

    def treat_as_noisy(self, why: str) -> None:
        self.exact = False
        self.maker.warn(why)
        self.discard("One pair was not enough.")

    def join(self, steps: Reach, warmed: Reach) -> None:
        """Add to the reach what an audit found. A new pilot is then needed."""
        self.reach |= self.subject.reach_of(steps) | warmed
        self._warmed |= warmed
        self._joins += 1
        self.first = None
        self.discard("The audit widened the reach.")

    def _outgrows_reach(self, seen: Observation) -> bool:
        """Not getting to a step rolls no dice, so that is no matter for a rewording, or once the reach is widest."""
        beyond = seen.missed - self.reach
        if not (self.later or seen.was_reworded):
            return bool(beyond)
        live = {step.name for step in seen.steps if step.origin == "live" and step.opening.source not in self.reach}
        return any(self.subject.tree.steps[number].name in live for number in beyond)

    def _widen(self, seen: Observation) -> None:
        """Once, to everything after the target."""
        if self.later or self.subject.reusable is None:
            unsteady = Doubt(Concern.UNSTEADY_START, run=seen.run.id)
            raise Stopped(blocked(seen) if seen.run.status == "blocked" else unsteady)
        self.discard("The reach was too small, and the pairs were started again.")
        self.next_stage()
        self.later = True
        self.reach |= self.subject.reach_of(seen.missed) | self.subject.later()
        self.maker.warn(
            f"Run {seen.run.id} went beyond the reach that the pilot found, so the pairs were started again with "
            "--reach later: every step after the target runs live in both arms."
        )
