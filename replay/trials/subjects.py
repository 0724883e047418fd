"""A run that is ready for trials: verified, with its targets and substitutes."""

from collections.abc import Sequence
from typing import Any, final

from msgspec import Struct
from msgspec.structs import replace

from replay.engine.plans import Clock, Swap
from replay.recordings.verify import plan_of, rehearse
from replay.trials.ledger import Arm
from replay.workers.programs import Function, program_of
from replay.workers.requests import Loaded, Problem, Request
from replay.workers.runner import Runner
from replay_store.codec.encode import digest_of
from replay_store.records import Ref, Run, Step, StepEnd
from replay_store.store import Store
from replay_store.trees import StepTree

Reach = frozenset[int]


@final
class Observation(Struct, frozen=True):
    """What one trial did, read from the log."""

    run: Run
    steps: list[Step]
    missed: Reach
    """Recorded steps that it would have reused, and did not."""
    held: Reach
    """Agents after the target that had no steps inside and were reused: they may read shared state."""
    substitutes: list[Step]
    """Its steps whose reply was replaced."""


class Subject:
    """Raises NotReproduced if the run does not verify, and InputError if a substitute does not fit.

    With `reroll`, the swaps are controls, and the substitute is what each target replies when it runs live.
    """

    def __init__(
        self,
        runner: Runner,
        run: Run,
        swaps: Sequence[Swap],
        *,
        system: Function | None = None,
        check: Function | None = None,
        clock: Clock = "recorded",
        reroll: bool = False,
    ) -> None:
        self.store = runner.store
        self.run = run
        self.swaps = tuple(swaps)
        self.reroll = reroll
        self.allowed = frozenset(runner.budget.allowed)
        self.tree = StepTree(self.store.steps(run.id))
        self.targets = sorted((self.tree.steps[swap.step] for swap in swaps), key=lambda step: step.step)
        program = program_of(run, runner.path, system, check)
        self.rehearsal = rehearse(runner, run, program, clock, swaps)
        assert self.rehearsal.description is not None
        self.code = Loaded(program, self.rehearsal.description)
        self.warnings = list(self.rehearsal.warnings)
        self.passed = self._baseline()
        self._plan = plan_of(run, clock)
        self._inside = {s.step for target in self.targets for s in [target, *self.tree.descendants(target.step)]}
        self._reusable = self.rehearsal.reused - self._inside

    def _baseline(self) -> bool | None:
        """Whether the run passes the check that will grade its trials."""
        recorded, today = self.run.end and self.run.end.passed, self.rehearsal.passed
        if self.run.status == "timeout":
            return False if self.code.has_check else None
        if today is not None and self.run.passed not in (None, today):
            by = "a person" if self.run.passed != recorded else "its check at the time"
            self.warnings.append(
                f"Run {self.run.id} was {'passed' if self.run.passed else 'failed'} by {by}, but today's check "
                f"{'passes' if today else 'fails'} it. The trials are graded by today's."
            )
        return recorded if today is None else today

    @property
    def needs_one_pair(self) -> bool:
        by_chance = self.reroll or any(swap.model for swap in self.swaps)
        return not self.code.has_check or (self.code.description.setup.deterministic and not by_chance)

    # The reach

    def after_target(self, step: Step) -> bool:
        """The items of a stream are read before it ends."""
        moments = (each.event if each.opening.stream or each.end is None else each.end.event for each in self.targets)
        return any(step.event > moment for moment in moments) and step.step not in self._inside

    def _ended_later(self, step: Step) -> bool:
        """It may have waited for the target, though it started first."""
        return step.end is not None and step.end.event > self.targets[0].event

    def reach_of(self, missed: Reach) -> Reach:
        """Those steps, and every call after the target with the name and input of one of them."""
        steps = self.tree.steps
        keys = {(steps[number].name, steps[number].digest) for number in missed}
        return missed | {s.step for s in steps.values() if self.after_target(s) and (s.name, s.digest) in keys}

    def later(self) -> Reach:
        return frozenset(step.step for step in self.tree.steps.values() if self.after_target(step))

    # Trials

    def request(self, arm: Arm, reach: Reach, slot: str) -> Request:
        swaps = tuple(Swap(swap.step) for swap in self.swaps) if arm == "control" else self.swaps
        plan = replace(self._plan, swaps=swaps, reach=reach)
        if self.reroll and arm != "control":
            around = {step.step for target in self.targets for step in self.tree.ancestors(target.step)}
            plan = replace(plan, swaps=(), reach=reach | self._inside, enter=frozenset(around))
        return Request(self.code, Problem.of(self.run), "trial", plan, slot, timeout=self.run.setup.timeout)

    def observe(self, trial: Run) -> Observation:
        steps, recorded = self.store.steps(trial.id), self.tree.steps
        reused = [step for step in steps if step.origin == "reused"]
        whole = {step.step for step in reused}
        held = (
            step.opening.source or 0
            for step in reused
            if step.kind == "agent" and step.parent not in whole and not self.tree.children.get(step.opening.source)
        )
        targets = {target.step for target in self.targets}
        replaced = "live" if self.reroll else "swapped"
        return Observation(
            run=trial,
            steps=steps,
            missed=self._reusable - {step.opening.source for step in reused},
            held=frozenset(
                n for n in held if n in recorded and n not in self._inside and self._ended_later(recorded[n])
            ),
            substitutes=[step for step in steps if step.origin == replaced and step.opening.source in targets],
        )

    def same_value(self, a: Ref | None, b: Ref | None) -> bool:
        return same_value(self.store, a, b)

    def same_result(self, a: Any, b: Any) -> bool:
        return same_result(self.store, a, b)

    def reads_the_same(self, a: StepEnd, b: StepEnd) -> bool:
        """Leaves out what is private to a reply, such as the id that its provider gave it."""
        return a.error == b.error and self.store.plain(a.output) == self.store.plain(b.output)

    def unsteady_step(self, seen: Observation) -> Step | None:
        """A step that ran live on its recorded input, and replied differently."""
        for step in seen.steps:
            recorded = self.tree.steps.get(step.opening.source or 0)
            if not (recorded and step.origin == "live" and step.kind != "value" and step.digest == recorded.digest):
                continue
            if (
                step.end
                and recorded.end
                and not step.end.closing.stood_in
                and not self.tree.children.get(recorded.step)
            ):
                if not self.reads_the_same(step.end, recorded.end):
                    return recorded
        return None


def same_value(store: Store, a: Ref | None, b: Ref | None) -> bool:
    return a == b or digest_of(store.tree(a)) == digest_of(store.tree(b))


def same_result(store: Store, a: Any, b: Any) -> bool:
    """Whether two steps' ends, or two runs', hold the same output or error."""
    if a is None or b is None:
        return a is b
    return a.error == b.error and same_value(store, a.output, b.output)
