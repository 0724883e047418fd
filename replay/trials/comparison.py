"""The trials of two arms on one run.

Any change of wording makes later steps roll their dice again, and a run that failed by bad luck may then pass. So each
substitute trial is paired with a control, which runs the same steps live. Those steps, the reach, are fixed before any
pair is counted: were it to grow as the pairs came in, the first controls would have rolled fewer dice.
"""

import itertools
from collections.abc import Callable
from contextlib import closing
from typing import Generic, NamedTuple, Self, TypeVar

from msgspec.structs import replace

from replay.stats.sequential import Tally
from replay.trials import audit
from replay.trials.determinism import same_result, sign_of_chance
from replay.trials.evidence import Concern, Doubt, Pair, RunEvidence
from replay.trials.ledger import Ledger, Side
from replay.trials.subject import Arm, Observation, Reach, Subject
from replay.trials.void import Fate, fate_of
from replay.wording import listing
from replay.workers.requests import Problem, Request
from replay.workers.runner import Runner
from replay_store.errors import InputError

S = TypeVar("S", bound=Subject, covariant=True)
MAX_RERUNS = 3
"""Of void pairs and pilots, in one comparison."""


class Observed(NamedTuple):
    substitute: Observation
    control: Observation | None
    pair: Pair


class _Stopped(Exception):
    def __init__(self, doubt: Doubt) -> None:
        self.doubt = doubt


class _ReachGrew(Exception):
    def __init__(self, seen: Observation) -> None:
        self.seen = seen


class Comparison(Generic[S]):
    """Its methods that start trials are called through `carry_out`."""

    def __init__(self, runner: Runner, subject: S, *, later: bool = False, label: str = "") -> None:
        self.subject, self.ledger = subject, Ledger(runner, label)
        self.later = later
        self.reach: Reach = subject.later() if later else frozenset()
        self.exact = subject.exact
        self.pairs: list[Observed] = []
        self.example: Observation | None = None
        """A trial that had the substitute."""
        self.stopped = subject.obstacle
        self.error: InputError | None = None
        """Why it has no substitute, as when its oracle raised."""
        self.warnings: dict[str, None] = {}
        self._runner = runner
        self._pilot: Observation | None = None
        self._begun = self._audited = self._dropped_out = False
        self._stage = self._reruns = 0

    def carry_out(self, work: Callable[[Self], object]) -> None:
        """What ends this comparison ends no other."""
        try:
            if self.stopped is None and (refusal := self._runner.budget.exhausted):
                raise _Stopped(Doubt(Concern.BUDGET, detail=refusal))
            if self.stopped is None:
                work(self)
        except _Stopped as stop:
            self.stopped, self._dropped_out = stop.doubt, self._begun
        except _ReachGrew as grew:
            self.stopped, self._dropped_out = _blocked(grew.seen), self._begun
        except InputError as error:
            self.stopped, self.error = Doubt(Concern.NO_SUBSTITUTE, detail=str(error)), error

    def evidence(self) -> RunEvidence:
        return RunEvidence(
            pairs=tuple(each.pair for each in self.pairs),
            exact=self.exact,
            repeats=self.subject.repeats([each.substitute for each in self.pairs]),
            chance=self.subject.chance(),
            audited=self._audited or not any(self._suspected()),
            stopped=self.stopped,
            dropped_out=self._dropped_out,
        )

    @property
    def counted(self) -> list[Observation]:
        return [seen for each in self.pairs for seen in (each.substitute, each.control) if seen]

    @property
    def passes(self) -> Tally:
        """Of the pairs that had a control."""
        paired = ((each.substitute.run, each.control.run) for each in self.pairs if each.control)
        return Tally.of((seen.passed is True, control.passed is True) for seen, control in paired)

    # The start

    def pilot(self) -> Observation:
        """The first trial of the substitute, which fixes the reach by what it could not reuse."""
        while self._pilot is None:
            try:
                self._pilot = self._alone("substitute" if self.exact else "pilot")
            except _ReachGrew as grew:
                self._widen(grew.seen)
            else:
                self.reach |= self.subject.reach_of(self._pilot.missed)
        return self._pilot

    def begin(self) -> None:
        """Where one pair is enough, the pilot is the first half of it."""
        if not self._begun:
            if self.exact or self.subject.reusable is not None:
                first = self.pilot()
                if self.exact:
                    self._one_pair(first)
                self._next_stage()
            self._begun = True

    def screen(self) -> None:
        """Count one trial, unless it turns. Then it is why the run is tested further, and so is left out."""
        seen = self._alone("substitute", self.subject.arms(exact=True)[0])
        self._count(seen, None)
        if self.subject.turned(seen.run):
            self._discard("Its failure is why the task was tested further.")

    # A deterministic system

    def _one_pair(self, first: Observation) -> None:
        subject, replayed = self.subject, self.subject.reusable is not None
        wanted = self._arm("control") and (replayed or subject.turned(first.run))
        control = self._alone("control") if wanted else None
        if control and replayed and subject.code.has_check:
            sign = sign_of_chance(subject.store, subject.recording, control.made, ())
            if subject.passed is not None and subject.turned(control.run):
                sign = sign or "the check graded the same output differently"
            if sign:
                self.ledger[first.run].arm = "pilot"
                self.ledger[control.run].note = "It showed that the system is not deterministic."
                self._treat_as_noisy(sign)
                return
        self.ledger[first.run].arm, self.ledger[first.run].note = "substitute", None
        self._count(first, control)
        if not subject.code.has_check:
            raise _Stopped(Doubt(Concern.NO_CHECK))

    def repeat(self) -> None:
        again = self._alone("substitute")
        if sign := sign_of_chance(self.subject.store, self.pairs[0].substitute.made, again.made):
            self._treat_as_noisy(sign)
        else:
            self._count(again, None)

    def _treat_as_noisy(self, sign: str) -> None:
        self.exact = False
        self._warn(
            f"The system is declared deterministic, but is not deterministic: {sign}. It was tested as any other."
        )
        self._discard("The system is not deterministic.")

    # Pairs

    def add_pairs(self, count: int, *, controlled: bool = True) -> None:
        """They are counted in the order they started, since failures often finish sooner."""
        sides: list[Side] = ["substitute", "control"] if controlled and self._arm("control") else ["substitute"]
        requests = [self._request(side) for _ in range(count) for side in sides]
        with closing(self._runner.run_all(requests)) as runs:
            try:
                for _ in range(count):
                    self._runner.progress.doing(f"Run {self.subject.run.id}: pair {len(self.pairs) + 1}")
                    made, problem = [], None
                    for seen in map(self.subject.observe, itertools.islice(runs, len(sides))):
                        made.append(seen)
                        problem = self._inspect(seen) or problem
                        if problem is None and self._enlarges_reach(seen):
                            raise _ReachGrew(seen)
                    if problem is None:
                        self._count(made[0], made[1] if len(made) > 1 else None)
                    else:
                        self._void(made, problem)
            except _ReachGrew as grew:
                self._widen(grew.seen)

    def _enlarges_reach(self, seen: Observation) -> bool:
        beyond = seen.missed - self.reach
        if not self.later:
            return bool(beyond)
        # What is left started before the target ended. Not getting to such a step rolls no dice.
        live = {step.name for step in seen.steps if step.origin == "live" and step.opening.source not in self.reach}
        return any(self.subject.tree.steps[number].name in live for number in beyond)

    def _widen(self, seen: Observation) -> None:
        """Start again, once, with everything after the target in the reach."""
        if self.later or self.subject.reusable is None:
            unsteady = Doubt(Concern.UNSTEADY_START, run=seen.run.id)
            raise _Stopped(_blocked(seen) if seen.run.status == "blocked" else unsteady)
        self._discard("The reach was too small, and the pairs were started again.")
        self._next_stage()
        self.later, self.exact = True, self.exact and not self._begun
        self.reach |= self.subject.reach_of(seen.missed) | self.subject.later()
        self._warn(
            f"Run {seen.run.id} went beyond the reach that the pilot found, so the pairs were started again with "
            "--reach later: every step after the target runs live in both arms."
        )

    # The audit

    def _suspected(self) -> tuple[Reach, Reach]:
        return audit.suspected(self.subject, [each[:2] for each in self.pairs])

    def audit(self) -> None:
        """Run the suspected steps live. If that makes a difference they join the reach, and the pairs start again."""
        subject, (readers, writers) = self.subject, self._suspected()
        if self._audited or not (suspected := readers | writers):
            return
        self._audited, reach = True, self.reach
        self.reach |= suspected
        seen = self._alone("pilot")
        self.ledger[seen.run].note = "It ran the held agents live."
        differing = {subject.tree.steps[number].name for number in writers} | {
            step.name
            for step in seen.steps
            if (source := subject.source_of(step)) and source.step in suspected
            if not same_result(subject.store, step.end, source.end)
        }
        if not differing and any(seen.run.passed == each.substitute.run.passed for each in self.pairs):
            self.reach = reach
            return
        names = sorted(differing or {subject.tree.steps[number].name for number in suspected})
        self._warn(
            f"{listing(names)} may use state that is not in the arguments, since running live made a difference. "
            "The held steps were added to the reach, and the test was run again."
        )
        self.reach |= subject.reach_of(suspected | seen.missed)
        self._discard("Held agents turned out to depend on the substitute.")
        if self.exact:
            self._one_pair(seen)
        self._next_stage()

    # One trial

    def _arm(self, side: Side) -> Arm | None:
        return self.subject.arms(exact=self.exact)[side == "control"]

    def _request(self, side: Side, arm: Arm | None = None) -> Request:
        arm, run = arm or self._arm(side), self.subject.run
        assert arm is not None
        plan, slot = replace(arm.plan, reach=arm.plan.reach | self.reach), self.ledger.slot(str(self._stage), side)
        return Request(arm.code, Problem.of(run), "trial", plan, slot, timeout=run.setup.timeout)

    def _next_stage(self) -> None:
        """Arms that fix their own reach have one series of slots."""
        self._stage += self.subject.reusable is not None

    def _alone(self, side: Side, arm: Arm | None = None) -> Observation:
        self._next_stage()
        while True:
            self._runner.progress.doing(f"Run {self.subject.run.id}: {side}")
            seen = self.subject.observe(self._runner.run(self._request(side, arm)))
            if (problem := self._inspect(seen)) is None:
                return seen
            self._void([seen], problem)

    def _inspect(self, seen: Observation) -> str | None:
        """The reason, if a trial is void. Raises if it ends the comparison."""
        trial, end = self.ledger.enter(seen.made), seen.run.end
        assert end is not None
        self.warnings |= dict.fromkeys(end.details.warnings)
        match fate_of(seen.made, self.subject.recording):
            case Fate.OUTAGE, why:
                return f"an outage in {why}"
            case Fate.DIED | Fate.UNFINISHED, why:
                return f"run {seen.run.id} was interrupted: {why}"
            case Fate.BUDGET, why:
                raise _Stopped(Doubt(Concern.BUDGET, detail=why))
            case Fate.BLOCKED, _:
                raise _Stopped(_blocked(seen))
            case Fate.OVERRUN, _:
                raise _ReachGrew(seen)
        if trial.arm != "control":
            if doubt := self.subject.unconsumed(seen):
                raise _Stopped(doubt)
            self.example = self.example or seen
        if end.details.check_error is not None:
            raise _Stopped(Doubt(Concern.UNGRADED, detail=end.details.check_error, run=seen.run.id))
        return None

    def _void(self, made: list[Observation], problem: str) -> None:
        for seen in made:
            self.ledger[seen.run].note = f"Void: {problem}"
        self._reruns += 1
        if self._reruns > MAX_RERUNS:
            raise _Stopped(Doubt(Concern.VOID, detail=problem))

    def _count(self, seen: Observation, control: Observation | None) -> None:
        subject = self.subject
        pair = Pair(
            substitute=subject.turned(seen.run),
            control=None if control is None else subject.turned(control.run),
            trouble=subject.trouble(seen),
            bias=subject.bias(seen, control, exact=self.exact),
        )
        self.pairs.append(Observed(seen, control, pair))
        for each in filter(None, (seen, control)):
            self.ledger[each.run].counted = True

    def _discard(self, why: str) -> None:
        self.pairs = []
        self.ledger.discard(why)

    def _warn(self, warning: str) -> None:
        self.warnings[warning] = None


def _blocked(seen: Observation) -> Doubt:
    return Doubt(Concern.BLOCKED, detail=(seen.run.end and seen.run.end.error) or "", run=seen.run.id)
