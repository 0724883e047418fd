"""The trials of one swap: a pilot, then pairs until the evidence settles it.

Any change of wording makes later steps roll their dice again, and a run that failed by bad luck may then
pass. So each substitute trial is paired with a control, which keeps the recorded reply and runs the same
steps live. Those steps, the reach, are fixed before any pair is counted: were the reach to grow as the
pairs came in, the first controls would have rolled fewer dice than their substitutes.
"""

import itertools
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from replay.stats.sequential import Rule, Tally
from replay.trials import staleness
from replay.trials.ledger import Arm, Broken, Ledger, Overrun, Trial, blocked, require_grade
from replay.trials.subjects import Observation, Reach, Subject
from replay.wording import listing
from replay.workers.requests import Request
from replay.workers.runner import Runner

_ARMS: tuple[Arm, Arm] = ("substitute", "control")


class ReachGrew(Exception):
    def __init__(self, seen: Observation) -> None:
        self.seen = seen


@dataclass
class Findings:
    finding: Literal["raises", "less"] | None = None
    """Of the outcome that the recorded run did not have."""
    pairs: list[tuple[Observation, Observation]] = field(default_factory=list)
    exact: bool = False
    """One pair settled it, because the system is deterministic."""
    broken: str | None = None
    reach: Reach = frozenset()
    later: bool = False
    held: Reach = frozenset()
    example: Observation | None = None
    """A trial that had the substitute."""
    trials: list[Trial] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def tally(self) -> Tally:
        return Tally(len(self.pairs), *(sum(pair[arm].run.passed is True for pair in self.pairs) for arm in (0, 1)))


class Procedure:
    """`conduct` does it all: `begin`, then `settle`. Between those two, a caller may pool runs with
    `pair_requests` and `take_pair`. The parts raise Broken, so call them inside `guarded`."""

    def __init__(self, runner: Runner, subject: Subject, rule: Rule, *, later: bool = False, label: str = "") -> None:
        self.runner, self.subject, self.rule = runner, subject, rule
        self.found = Findings(later=later, reach=subject.later() if later else frozenset())
        self._ledger = Ledger(runner, subject.run, subject.tree.steps.values(), label)
        self._freed = False

    def conduct(self) -> Findings:
        with self.guarded():
            self.begin(self.pilot())
            self.settle()
        return self.findings()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Broken as broken:
            self.found.finding, self.found.broken = None, str(broken)

    def findings(self) -> Findings:
        found = self.found
        found.trials = self._ledger.trials()
        found.warnings = list(self._ledger.warnings | dict.fromkeys(found.warnings))
        if found.broken is None:
            found.held = self._held()
        return found

    def begin(self, pilot: Observation) -> None:
        """Where one pair is enough, the pilot is the first half of it."""
        if self.subject.needs_one_pair:
            self._one_pair(pilot)
        self._ledger.next_stage()

    def settle(self) -> None:
        """Go on until this run has a finding of its own, or no more pairs may be run."""
        found = self.found
        if not found.exact:
            self._test()
        if found.finding == "less" and self.free_held_agents() and not found.exact:
            self._test()

    # Pilots

    def pilot(self) -> Observation:
        """Run the substitute once, and fix the reach by what it could not reuse."""
        try:
            seen = self._single("substitute" if self.subject.needs_one_pair else "pilot", self.found.reach)
        except ReachGrew as grew:
            self.widen(grew.seen)
            return self.pilot()
        self.found.reach |= self.subject.reach_of(seen.missed)
        return seen

    def _single(self, arm: Arm, reach: Reach) -> Observation:
        self._ledger.next_stage()
        while True:
            self.runner.progress.doing(f"Run {self.subject.run.id}: {arm}")
            seen = self.subject.observe(self.runner.run(self._request(arm, reach)))
            if (problem := self._screen(seen)) is None:
                return seen
            self._ledger.void([seen.run], problem)

    def _held(self) -> Reach:
        return frozenset().union(*(substitute.held for substitute, _ in self.found.pairs))

    def free_held_agents(self) -> bool:
        """No acquittal on stale replies. True if the held agents, run live, made a difference, so that the
        pairs start again. It is tried once."""
        if self._freed:
            return False
        self._freed = True
        if (pilot := self._try_held_agents()) is None:
            return False
        self._discard("Held agents turned out to depend on the substitute.")
        if self.found.exact:
            self._one_pair(pilot)
        self._ledger.next_stage()
        return True

    def _try_held_agents(self) -> Observation | None:
        subject, found = self.subject, self.found
        held = frozenset(number for number in self._held() if not subject.tree.steps[number].opening.opaque)
        held = held.union(*itertools.starmap(staleness.stale_readers, found.pairs))
        held = held.union(*(staleness.file_readers(subject, seen) for seen, _ in found.pairs))
        skipped = [step for seen, _ in found.pairs for step in staleness.skipped_writers(subject, seen)]
        writers = frozenset(step.step for step in skipped if step.opening.effect in (None, "read"))
        if not (held := held | writers):
            return None
        try:
            seen = self._single("pilot", found.reach | held)
        except ReachGrew as grew:
            raise Broken(blocked(grew.seen.run)) from None
        self._ledger[seen.run].note = "It ran the held agents live."
        differing = {
            step.name
            for step in seen.steps
            if (source := step.opening.source) in held
            and source
            and not subject.same_result(step.end, subject.tree.steps[source].end)
        }
        differing |= {subject.tree.steps[number].name for number in writers}
        if not differing and any(seen.run.passed == substitute.run.passed for substitute, _ in found.pairs):
            return None
        names = sorted(differing or {subject.tree.steps[number].name for number in held})
        found.warnings.append(
            f"{listing(names)} may use state that is not in the arguments, since running live made a difference. "
            "The held steps were added to the reach, and the test was run again."
        )
        found.reach |= subject.reach_of(held | seen.missed)
        return seen

    # One pair

    def _one_pair(self, first: Observation) -> None:
        """Settles it, unless the system turns out not to be deterministic."""
        subject, found = self.subject, self.found
        try:
            control = self._single("control", found.reach)
        except ReachGrew as grew:
            raise Broken(blocked(grew.seen.run)) from None
        found.exact = False
        if subject.code.has_check and (sign := self._sign_of_chance(control)):
            found.warnings.append(
                f"The system is declared deterministic, but is not deterministic: {sign}. It was tested as any other."
            )
            self._ledger[first.run].arm = "pilot"
            self._ledger[control.run].note = "It showed that the system is not deterministic."
            return
        self._ledger[first.run].arm, self._ledger[first.run].note = "substitute", None
        self._count(first, control)
        if not subject.code.has_check:
            raise Broken(
                "The system has no check, so the trials cannot be graded. One pair was run, to show what changes."
            )
        found.exact, found.finding = True, "less" if first.run.passed == control.run.passed else "raises"

    def _sign_of_chance(self, control: Observation) -> str | None:
        subject = self.subject
        both_hang = control.run.status == subject.run.status == "timeout"
        if not both_hang and not subject.same_result(control.run.end, subject.run.end):
            return "the control did not give the recorded output"
        if subject.passed is not None and control.run.passed != subject.passed:
            return "the check graded the same output differently"
        step = subject.unsteady_step(control)
        return step and f"{step.name} (step {step.step}) replied differently to the same input"

    # Many pairs

    def _test(self) -> None:
        found = self.found
        while True:
            try:
                while (finding := self.rule.finding(self.oriented)) is None and len(found.pairs) < self.rule.max_pairs:
                    self._wave(self.rule.pairs_needed(self.oriented))
            except ReachGrew as grew:
                self.widen(grew.seen)
            else:
                found.finding = finding
                return

    @property
    def oriented(self) -> Tally:
        """The tally, arranged so that a rise is a fix for a failed run and a break for a passed one."""
        return self.found.tally.exchanged() if self.subject.passed else self.found.tally

    def _wave(self, pairs: int) -> None:
        """Pairs are counted in the order they started, since failures often finish sooner."""
        requests = [request for _ in range(pairs) for request in self.pair_requests()]
        with closing(self.runner.run_all(requests)) as runs:
            for _ in range(pairs):
                tally = self.found.tally
                self.runner.progress.doing(
                    f"Run {self.subject.run.id}: pair {tally.pairs + 1}; so far {tally.substitute} pass with "
                    f"the substitute, {tally.control} without"
                )
                self.take_pair(map(self.subject.observe, runs))

    def pair_requests(self) -> list[Request]:
        return [self._request(arm, self.found.reach) for arm in _ARMS]

    def take_pair(self, observations: Iterator[Observation]) -> None:
        """Count the next two trials, unless they are void. Raises ReachGrew or Broken."""
        pair, problem = [], None
        for seen in itertools.islice(observations, 2):
            pair.append(seen)
            problem = self._screen(seen) or problem
            if problem is None and self._enlarges_reach(seen):
                raise ReachGrew(seen)
        if problem is None:
            self._count(*pair)
        else:
            self._ledger.void([seen.run for seen in pair], problem)

    def _enlarges_reach(self, seen: Observation) -> bool:
        beyond = seen.missed - self.found.reach
        if not self.found.later:
            return bool(beyond)
        # What is left started before the target ended. Not getting to such a step rolls no dice.
        live = {
            step.name for step in seen.steps if step.origin == "live" and step.opening.source not in self.found.reach
        }
        return any(self.subject.tree.steps[number].name in live for number in beyond)

    def widen(self, seen: Observation) -> None:
        """Start again, once, with everything after the target in the reach."""
        found = self.found
        if found.later:
            raise Broken(
                blocked(seen.run)
                if seen.run.status == "blocked"
                else f"Run {seen.run.id} could not reuse steps that began before the target ended, so something "
                "that is not recorded varies between replays, and the two arms are not comparable."
            )
        self._discard("The reach was too small, and the pairs were started again.")
        self._ledger.next_stage()
        found.later, found.exact = True, False
        found.reach |= self.subject.reach_of(seen.missed) | self.subject.later()
        found.warnings.append(
            f"Run {seen.run.id} went beyond the reach that the pilot found, so the pairs were started again with "
            "--reach later: every step after the target runs live in both arms."
        )

    # Bookkeeping

    def _request(self, arm: Arm, reach: Reach) -> Request:
        return self.subject.request(arm, reach, self._ledger.slot(arm))

    def _screen(self, seen: Observation) -> str | None:
        """The reason, if a trial is void. Raises if it ends the experiment."""
        try:
            if problem := self._ledger.screen(seen.run, seen.steps):
                return problem
        except Overrun:
            raise ReachGrew(seen) from None
        if self._ledger[seen.run].arm != "control":
            if not seen.substitutes:  # Of two, the first may lead the run past the second.
                raise Broken(self._never_consumed(seen))
            self.found.example = self.found.example or seen
        require_grade(seen.run)
        return None

    def _never_consumed(self, seen: Observation) -> str:
        if any(swap.model for swap in self.subject.swaps):
            return (
                "The substitute was never consumed: no model call in the target could be sent to another model. "
                "That takes a call over HTTP, or a @replay.model function with a parameter named model."
            )
        ending = f"it ended as `{seen.run.status}`" if seen.run.status != "finished" else "it took another path"
        return f"The substitute was never consumed: run {seen.run.id} did not get a reply from the target, as {ending}."

    def _count(self, substitute: Observation, control: Observation) -> None:
        self.found.pairs.append((substitute, control))
        self._ledger.count(substitute.run, control.run)

    def _discard(self, why: str) -> None:
        self.found.pairs, self.found.finding = [], None
        self._ledger.discard(why)
