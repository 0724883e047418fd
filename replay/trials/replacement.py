"""The subject of a swap: a verified run, in which one arm replaces a reply and the other keeps it."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from replay.engine.plans import Clock, Swap
from replay.recordings.verify import plan_of, rehearse
from replay.trials import doubts, side_effects
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Arm, Observation, Subject
from replay.workers.programs import Function, program_of
from replay.workers.requests import Loaded
from replay.workers.runner import Runner
from replay_store.records import Run, Step
from replay_store.trees import StepTree


class Replacement(Subject):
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
        super().__init__(runner.store, run, StepTree(runner.store.steps(run.id)), [swap.step for swap in swaps])
        self.swaps, self.reroll = tuple(swaps), reroll
        self.allowed = frozenset(runner.budget.allowed)
        program = program_of(run, runner.path, system, check)
        self.rehearsal = rehearse(runner, run, program, clock, swaps)
        assert self.rehearsal.description is not None
        self.code = Loaded(program, self.rehearsal.description)
        self.warnings = list(self.rehearsal.warnings)
        self.passed = self._baseline()
        self.reusable = self.rehearsal.reused - self.inside
        self.obstacle = next(filter(None, map(self._out_of_reach, self.targets)), None)
        by_chance = reroll or any(swap.model for swap in swaps)
        self.exact = not self.code.has_check or (self.code.description.setup.deterministic and not by_chance)
        self._plan = plan_of(run, clock)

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

    def _out_of_reach(self, target: Step) -> Doubt | None:
        if target.step in self.rehearsal.rehearsed:
            return None
        around = [step for step in self.tree.ancestors(target.step) if step.step in self.rehearsal.reused]
        if not around:
            return Doubt(Concern.NO_REPLY, target.name)
        outer = around[-1]
        concern = Concern.INSIDE_OPAQUE if outer.kind == "agent" else Concern.INSIDE_IRREVERSIBLE
        return Doubt(concern, target.name, other=(outer.step, outer.name))

    def arms(self, *, exact: bool) -> tuple[Arm, Arm]:
        control = replace(self._plan, swaps=tuple(Swap(swap.step) for swap in self.swaps))
        if self.reroll:
            return Arm(self.code, replace(self._plan, reach=self.inside, enter=self.around)), Arm(self.code, control)
        return Arm(self.code, replace(self._plan, swaps=self.swaps)), Arm(self.code, control)

    def _is_reply(self, step: Step) -> bool:
        return step.origin == ("live" if self.reroll else "swapped")

    def unconsumed(self, seen: Observation) -> Doubt | None:
        if seen.replies:  # Of two, the first may lead the run past the second.
            return None
        if any(swap.model for swap in self.swaps):
            return Doubt(Concern.NOT_REROUTED)
        concern = Concern.OTHER_PATH if seen.run.status == "finished" else Concern.ENDED_EARLY
        return Doubt(concern, detail=seen.run.status, run=seen.run.id)

    @cached_property
    def side_effects(self) -> list[Doubt]:
        """What the targets did that stands, whatever their replies are replaced with."""
        return [doubt for target in self.targets if (doubt := side_effects.of(self, target))]

    def trouble(self, seen: Observation) -> Doubt | None:
        return doubts.death(self, seen) or next(iter(self.side_effects), None) or doubts.trouble(self, seen)

    def bias(self, seen: Observation, control: Observation | None, *, exact: bool) -> Doubt | None:
        if len(seen.replies) < len(self.swaps):
            return Doubt(Concern.IDLE_SUBSTITUTE)
        return None if exact or control is None else doubts.fired_in_one_arm(self, seen, control)
