"""The subject of a recheck: today's code from the labelled step on, against the best control to be had.

That is the old code, run again from the same point. Without it there are two weaker ones, and a fix must beat both:

- The recorded reply, kept at the labelled step. That rules out luck in the steps after it.
- The old code's recorded pass rate, which rules out luck in the step itself. Tasks that failed are on average no
  easier than the rest, so the rate over all of them bounds what luck would give here.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from replay.causes.recheck.versions import Versions
from replay.causes.results import Control
from replay.engine import outages
from replay.engine.plans import Plan, Swap
from replay.trials import doubts, hidden_state
from replay.trials.determinism import reads_the_same, same_result
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Arm, Observation, Subject, files_of
from replay.trials.terms import Terms
from replay.workers.runner import Runner
from replay_store.records import Run, Step

REPEATS_SEEN, REPEATS_UNSEEN = 2, 5
"""How often a deterministic system must give its new outcome: if the change can be seen, or the old code is run,
and otherwise."""


class Change(Subject):
    """A run that passed has no labelled step, and all of it runs live."""

    def __init__(
        self,
        runner: Runner,
        run: Run,
        target: Step | None,
        terms: Terms,
        *,
        versions: Versions,
        plan: Plan,
        config: dict[str, str],
        recorded: Sequence[Run],
    ) -> None:
        """`plan` replays the run under its own settings. `recorded` are the old code's runs."""
        super().__init__(runner, run, [target.step] if target else [], terms)
        self.target, self.config, self._plan, self._recorded = target, config, plan, recorded
        self.code = versions.today(run)
        self.old_code = versions.old(run, self.code)
        self.known_changes = versions.changes(run, self.code, config)
        """Those that show before any trial."""
        self.passed = not run.failed
        self.exact = self.code.description.setup.deterministic and run.setup.deterministic and not terms.user

    def changes(self, trials: Iterable[Observation]) -> list[str]:
        edited = (f"the source of {step.name}" for seen in trials for step in self._edited(seen))
        return list(dict.fromkeys([*self.known_changes, *edited]))

    def _edited(self, seen: Observation) -> list[Step]:
        recorded = dict(step.opening.code for step in self.tree.steps.values() if step.opening.code)
        return [s for s in seen.steps if (code := s.opening.code) and recorded.get(code[0], code[1]) != code[1]]

    # The arms

    def control(self, *, exact: bool) -> Control:
        return "old_code" if self.old_code else "recorded_reply" if self.target and not exact else "recording"

    def arms(self, *, exact: bool) -> tuple[Arm, Arm | None]:
        # Against the recording, a stand-in would be a second change. A call that matches keeps the real reply.
        unpaired = exact or self.control(exact=exact) == "recording"
        old = replace(self._plan, enter=self.around, reach=self._live - self.irreversible if unpaired else self._live)
        new = replace(old, changed_code_live=True, settings=old.settings | self.config)
        if self.old_code:
            return Arm(self.code, new), Arm(self.old_code, old)
        if self.target and not exact:
            kept = replace(new, swaps=(Swap(self.target.step),), reach=new.reach - self.inside)
            return Arm(self.code, new), Arm(self.code, kept)
        return Arm(self.code, new), None

    def reworded_arms(self) -> tuple[Arm, Arm | None]:
        def replying(arm: Arm) -> Arm:
            own = {target.step for target in self.targets}
            return replace(arm, plan=replace(arm.plan, swaps=tuple(map(Swap, own)), own_reply=frozenset(own)))

        new, control = self.arms(exact=False)
        return replying(new), replying(control) if control and self.old_code else control

    def rewording_matters(self, trials: Sequence[Observation]) -> bool:
        """Not if the labelled step replies as before, for then it is a later step that changed."""
        ends = (step.end for seen in trials for step in seen.replies)
        return not all(reads_the_same(self.store, end, self.targets[0].end) for end in ends)

    def may_see_target(self, step: Step) -> bool:
        """An edit to a constant reaches earlier steps too. One that is sampled cannot show that by its reply."""
        at_risk = (self.exact or step.kind == "tool") and step.name in self.code.description.with_constants
        return at_risk or bool(step.end and step.end.closing.request) or super().may_see_target(step)

    @cached_property
    def _live(self) -> frozenset[int]:
        """All but what ended before the labelled step. Of that, what fills shared state runs too, if it safely can:
        the later steps would find that state missing, or left by another run."""

        def is_held(step: Step) -> bool:
            fills = step.name in self.writers and step.opening.effect in (None, "read") and not step.opening.opaque
            return bool(self.target and step.end and step.end.event < self.target.event and not fills)

        return frozenset(step.step for step in self.tree.steps.values() if not is_held(step)) - self.around

    # What stands in for a sound control

    def chance(self) -> float | None:
        """A generous guess at how often the old code would give the run the other outcome."""

        def share(runs: Sequence[Run]) -> float:
            return (sum(other.failed != self.run.failed for other in runs) + 1) / (len(runs) + 2)

        graded = [other for other in self._recorded if other.failed or other.passed]
        same_task = [other for other in graded if other.task == self.run.task]
        return None if self.old_code else max(0.5, share(graded), share(same_task))

    def repeats(self, seen: Sequence[Observation]) -> int:
        return REPEATS_SEEN if self.old_code or self.changes(seen) else REPEATS_UNSEEN

    # What else can explain an outcome

    def trouble(self, seen: Observation, control: Observation | None) -> Doubt | None:
        """An error that an edited function raised is the change's own doing."""
        if seen.run.passed:
            return None
        own = {step.end.error_type for step in self._edited(seen) if step.end and not step.end.closing.troubles}
        edited = self.code.description.setup.system_digest != self.run.setup.system_digest
        died = (
            None if edited or (seen.run.end and seen.run.end.error_type in own - {None}) else doubts.death(self, seen)
        )
        return self._artefact(seen) or doubts.new_error(self, seen, own) or died or self._untested(seen)

    def _artefact(self, seen: Observation) -> Doubt | None:
        """A failure that may be the replay's own doing."""
        if seen.run.passed:
            return None
        return hidden_state.lost_state(self, seen) or doubts.stand_in(self, seen) or doubts.incomplete(self, seen)

    def _untested(self, seen: Observation, *, of_fix: bool = False) -> Doubt | None:
        """The trial went by an old reply or an old file, where today's code may have given another."""
        held = (step for step in self._edited(seen) if step.origin == "reused" and self.is_irreversible(step))
        return (
            next((Doubt(Concern.EDIT_NOT_RUN, step.name) for step in held), None)
            or hidden_state.unauditable(self, seen, None, of_fix=of_fix)
            or hidden_state.stale_file(self, seen)
        )

    def bias(self, seen: Observation, control: Observation | None, *, exact: bool) -> Doubt | None:
        if self._did_as_recorded(seen):
            return Doubt(Concern.ONLY_THE_CHECK, run=seen.run.id)
        if untested := self._untested(seen, of_fix=True):
            return untested
        if control and not exact and (fired := doubts.fired_in_one_arm(self, seen, control)):
            return fired
        if self.old_code:
            return (control and self._old_code_fails(control)) or self._artefact(seen)
        if self.run.failed and (outage := outages.unmended([self.tree.steps[n] for n in sorted(self._live)])):
            return Doubt(Concern.OUTAGE_IS_OVER, detail=outage)
        if left := hidden_state.recording_left_file(self, seen):
            return left
        if exact and not self.changes([seen]) and (tools := self.drifted(seen)):
            return Doubt(Concern.DATA_DRIFTED, tools[0])
        return self._artefact(seen)

    def _did_as_recorded(self, seen: Observation) -> bool:
        """A check may look at what the run wrote, as well as at its output."""

        def writes(steps: Iterable[Step]) -> list[tuple[str, str]]:
            return sorted((s.name, s.digest) for s in steps if s.kind == "tool" and s.opening.effect != "read")

        recorded = files_of(self.run)
        same_files = all(
            not use.writers or use.digest == recorded.get(path, use).digest for path, use in seen.files.items()
        )
        same_writes = writes(seen.steps) == writes(self.recording.steps)
        return same_result(self.store, seen.run.end, self.run.end) and same_writes and same_files

    def _old_code_fails(self, control: Observation) -> Doubt | None:
        """A copy of the old code that lacks a data file or a key would make any change look like a fix."""
        doubt = doubts.new_error(self, control) or doubts.death(self, control)
        return doubt and Doubt(Concern.OLD_CODE_FAILS, detail=f"{doubt.name} {doubt.detail}".strip())

    def drifted(self, seen: Observation) -> list[str]:
        """Tools that replied otherwise though nothing of theirs is seen to have changed. One that uses a resource
        answers to what was written before it."""
        return [
            step.name
            for step in seen.steps
            if step.kind == "tool" and step.origin == "live" and (recorded := self.source_of(step))
            if (step.digest, step.opening.code) == (recorded.digest, recorded.opening.code)
            if step.end and not (step.end.closing.world or step.end.closing.stood_in)
            if not same_result(self.store, step.end, recorded.end)
        ]
