"""A recorded run, with the two arms that are to be compared on it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import final

from msgspec import Struct

from replay.engine.plans import Plan
from replay.trials.evidence import Doubt
from replay.trials.void import Made
from replay.workers.requests import Loaded
from replay_store.records import Run, Step
from replay_store.store import Store
from replay_store.trees import StepTree

Reach = frozenset[int]
"""Recorded steps that both arms run live."""


class Arm(Struct, frozen=True):
    code: Loaded
    plan: Plan


@final
class Observation(Struct, frozen=True):
    """What one trial did."""

    run: Run
    steps: Sequence[Step]
    missed: Reach
    """Recorded steps that it would have reused, and did not."""
    replies: list[Step]
    """Its steps that stand for the targets."""

    @property
    def made(self) -> Made:
        return Made(self.run, self.steps)


class Subject(ABC):
    """The arms differ in a reply, as in `Replacement`, or else in their code."""

    code: Loaded
    """The substitute's."""
    passed: bool | None
    """The recorded grade, which says which way the question points."""
    exact: bool
    """One pair may settle it."""
    reusable: Reach | None = None
    """What a replay with nothing changed reuses. With it, a pilot finds the reach; without, the arms fix their own."""
    obstacle: Doubt | None = None
    """Why no trial is worth starting."""

    def __init__(self, store: Store, run: Run, tree: StepTree, targets: Sequence[int]) -> None:
        self.store, self.run, self.tree = store, run, tree
        self.targets = [tree.steps[number] for number in sorted(targets)]
        self.inside = frozenset(s.step for target in self.targets for s in [target, *tree.descendants(target.step)])
        self.around = frozenset(s.step for target in self.targets for s in tree.ancestors(target.step))

    @abstractmethod
    def arms(self, *, exact: bool) -> tuple[Arm, Arm | None]:
        """The substitute and the control, if there is one besides the recording."""

    @abstractmethod
    def trouble(self, seen: Observation) -> Doubt | None:
        """Why the substitute may have had no fair chance in this trial."""

    @abstractmethod
    def bias(self, seen: Observation, control: Observation | None, *, exact: bool) -> Doubt | None:
        """Why this trial may have turned whatever the substitute was."""

    def unconsumed(self, seen: Observation) -> Doubt | None:
        """Why a substitute trial never met its substitute."""
        return None

    def chance(self) -> float | None:
        """As in `RunEvidence`."""
        return None

    def repeats(self, seen: Sequence[Observation]) -> int:
        """As in `RunEvidence`, given the substitute trials so far."""
        return 1

    @cached_property
    def recording(self) -> Made:
        return Made(self.run, list(self.tree.steps.values()))

    def source_of(self, step: Step) -> Step | None:
        """The recorded counterpart of a trial's step."""
        return self.tree.steps.get(step.opening.source or 0)

    def turned(self, trial: Run) -> bool:
        return (trial.passed is True) != (self.passed is True)

    def observe(self, trial: Run) -> Observation:
        steps = self.store.steps(trial.id)
        reused = {step.opening.source for step in steps if step.origin == "reused"}
        targets = {target.step for target in self.targets}
        replies = [step for step in steps if step.opening.source in targets and self._is_reply(step)]
        return Observation(trial, steps, (self.reusable or frozenset()) - reused, replies)

    def _is_reply(self, step: Step) -> bool:
        return True

    # The reach

    def after_target(self, step: Step) -> bool:
        """The items of a stream are read before it ends."""
        moments = (each.event if each.opening.stream or each.end is None else each.end.event for each in self.targets)
        return any(step.event > moment for moment in moments) and step.step not in self.inside

    def reach_of(self, missed: Reach) -> Reach:
        """Those steps, and every call after the target with the name and input of one of them."""
        steps = self.tree.steps
        keys = {(steps[number].name, steps[number].digest) for number in missed}
        return missed | {s.step for s in steps.values() if self.after_target(s) and (s.name, s.digest) in keys}

    def later(self) -> Reach:
        return frozenset(step.step for step in self.tree.steps.values() if self.after_target(step))
