"""The subject of a swap: a verified run, in which one arm replaces a reply and the other keeps it."""

from collections.abc import Sequence
from functools import cached_property, partial

import msgspec
from msgspec.structs import replace

from replay.engine.plans import Clock, Swap, callee_of
from replay.engine.playback.divergence import Divergence
from replay.recordings.record.carried import caveats, reuse_in
from replay.recordings.verify import NotReproduced, plan_of, rehearse
from replay.stats.sequential import Rule
from replay.trials import doubts, hidden_state, side_effects
from replay.trials.determinism import SAMPLES
from replay.trials.evidence import Concern, Doubt
from replay.trials.explanations import explain
from replay.trials.subject import Arm, Observation, Reach, Subject
from replay.trials.terms import Terms
from replay.values.differences import first_difference
from replay.wording import listing, near_names
from replay.workers.jobs import Report
from replay.workers.programs import Function, program_of
from replay.workers.requests import Loaded
from replay.workers.runner import Runner
from replay_store.codec.encode import encode
from replay_store.codec.plain import plain
from replay_store.errors import InputError
from replay_store.records import Run, Step


class Replacement(Subject):
    """Raises NotReproduced if the run does not verify, and InputError if a substitute does not fit.

    With `reroll`, the swaps are controls, and the substitute is what each target replies when it runs live.
    With `every_call`, they stand for all calls of their targets, however many a trial makes. An oracle or a model
    answers those that the recording lacks, and else `spare_replies` do.
    `rehearsed` is one with these swaps among its own, which has verified the run and had its null swap already.
    """

    def __init__(
        self,
        runner: Runner,
        run: Run,
        swaps: Sequence[Swap],
        terms: Terms,
        *,
        system: Function | None = None,
        check: Function | None = None,
        clock: Clock = "recorded",
        reroll: bool = False,
        every_call: bool = False,
        spare_replies: Sequence[bytes] = (),
        rehearsed: "Replacement | None" = None,
    ) -> None:
        super().__init__(runner, run, [swap.step for swap in swaps], terms)
        self.swaps, self.reroll = tuple(swaps), reroll
        self._again = partial(Replacement, runner, run, system=system, check=check, clock=clock)
        self._sampled = reroll or any(swap.reruns for swap in swaps)
        """The target runs again, and so does all that it did with its reply."""
        carried = () if self._sampled else filter(None, (side_effects.carrier(self, each) for each in self.targets))
        self.carriers = dict(carried)
        self.variant = "carried:" * bool(self.carriers)
        self._landing = {carrier.agent: step for step, carrier in self.carriers.items()}
        moved = tuple(replace(swap, step=self.landing(swap.step)) for swap in swaps)
        self._plan = replace(plan_of(run, clock), swaps=moved, carriers=self.carriers)
        self.every_call = every_call
        if every_call:
            standing = frozenset(swap.step for swap in moved)
            self._plan = replace(self._plan, every_call=standing, spare_replies=tuple(spare_replies))

        program = replace(program_of(run, runner.path, system, check), rubric=terms.rubric)
        if rehearsed and not self.carriers and all(swap.step in rehearsed.rehearsal.rehearsed for swap in swaps):
            self.rehearsal: Report = rehearsed.rehearsal
        else:
            graded = replace(self._plan, gradings=0 if terms.rubric else SAMPLES)
            self.rehearsal, rehearsed = rehearse(runner, run, program, graded), None
        assert self.rehearsal.description is not None
        self.code = Loaded(program, self.rehearsal.description)
        self.warnings = [*self.rehearsal.warnings, *caveats(run)]
        self._read_grade()
        self.reusable = self.rehearsal.reused - self.inside
        steady = self.code.description.setup.deterministic and not (self._sampled or terms.user or terms.rubric)
        self.exact = not self.code.has_check or steady
        self._null_swaps = tuple(filter(None, map(self._null_swap, self.swaps)))
        self.had_null_swap = bool(self._null_swaps)
        self._leaks: dict[tuple[bool, int], Doubt | None] = {}
        beyond = next(filter(None, map(self._out_of_reach, self.targets)), None)
        self.loss = None if beyond or rehearsed else self._loss(runner)
        self.obstacle = beyond or self.loss

    def with_swaps(
        self,
        swaps: Sequence[Swap],
        *,
        rule: Rule | None = None,
        reroll: bool | None = None,
        every_call: bool = False,
        spare_replies: Sequence[bytes] = (),
        rehearsed: "Replacement | None" = None,
    ) -> "Replacement":
        """Another question about the same run, which may have a `rule` of its own."""
        terms = replace(self.terms, rule=rule or self.terms.rule)
        again = partial(self._again, every_call=every_call, spare_replies=spare_replies, rehearsed=rehearsed)
        other = again(swaps, terms, reroll=self.reroll if reroll is None else reroll)
        other.passed = self.passed if terms.rubric else other.passed
        return other

    def landing(self, target: int) -> int:
        """The step at which a target's substitute goes in."""
        return self._landing.get(target, target)

    def _read_grade(self) -> None:
        """The recorded one, unless the check that will grade the trials is another. A rubric costs calls, so a
        run is taken to fail one until the command has had it vetted."""
        if self.terms.rubric:
            self.passed = False
            return
        run, today, metric = self.run, self.rehearsal, self.terms.metric
        recorded, metrics = (run.end.passed, run.end.details.metrics) if run.end else (None, {})
        if today.passed is not None or today.metrics or today.check_error:
            metrics = today.metrics
        self.passed = recorded if today.passed is None else today.passed
        if run.status == "timeout" and self.code.has_check:
            self.passed = False
        elif self.passed is not None and run.passed not in (None, self.passed):
            grader = "its trace's grade" if reuse_in(run).same else "a person"
            self.warnings.append(
                f"Run {run.id} was {'passed' if run.passed else 'failed'} by "
                f"{grader if run.passed != recorded else 'its check at the time'}, but today's check "
                f"{'passes' if self.passed else 'fails'} it. The trials are graded by today's."
            )
        if metric is not None:
            if run.status == "finished" and metrics.get(metric) is None:
                known = near_names(metric, metrics, "metrics")
                raise InputError(f"The check gives no number for the metric {metric!r} in run {run.id}. {known}")
            self.passed, self.score = False, self.score_of(metrics)
        elif self.passed is None and metrics:
            raise InputError(explain(Doubt(Concern.NO_PASS_MARK, detail=listing(metrics), run=run.id)))

    def _out_of_reach(self, target: Step) -> Doubt | None:
        if self.landing(target.step) in self.rehearsal.rehearsed:
            return None
        around = [step for step in self.tree.ancestors(target.step) if step.step in self.rehearsal.reused]
        if not around:
            return Doubt(Concern.NO_REPLY, target.name)
        outer = around[-1]
        concern = Concern.INSIDE_OPAQUE if outer.kind == "agent" else Concern.INSIDE_IRREVERSIBLE
        return Doubt(concern, target.name, other=(outer.step, outer.name))

    # The null swap

    def _null_swap(self, swap: Swap) -> Swap | None:
        """The recorded reply in the substitute's form: as plain JSON, or with its classes."""
        end = self.tree.steps[swap.step].end
        if self._sampled or end is None or end.output is None or end.ending != "returned" or end.closing.unstorable:
            return None
        is_plain = swap.value is not None and plain(tree := msgspec.json.decode(swap.value)) == tree
        recorded = encode(self.store.plain(end.output)).text if is_plain else self.store.text(end.output)
        return Swap(self.landing(swap.step), recorded)

    def _loss(self, runner: Runner) -> Doubt | None:
        """What the very path that a substitute takes does to the recorded reply. It costs no call."""
        plan = replace(self._plan, swaps=self._null_swaps, null_swap=True)
        try:
            if self._null_swaps:
                rehearse(runner, self.run, self.code.program, plan)
        except (NotReproduced, InputError) as error:
            lost = _parting(error.divergence) if isinstance(error, NotReproduced) else str(error)
            return Doubt(Concern.NULL_SWAP, listing(target.name for target in self.targets), lost)
        return None

    # The arms

    def arms(self, *, exact: bool) -> tuple[Arm, Arm]:
        control = replace(self._plan, swaps=tuple(Swap(swap.step) for swap in self._plan.swaps))
        rerolled = replace(self._plan, swaps=(), reach=self.inside, enter=self.around)
        return Arm(self.code, rerolled if self.reroll else self._plan), Arm(self.code, control)

    def reworded_arms(self) -> tuple[Arm, Arm]:
        substitute, control = self.arms(exact=False)
        own = frozenset(swap.step for swap in self.swaps if self.reroll)
        return Arm(self.code, replace(substitute.plan, swaps=self._plan.swaps, own_reply=own)), control

    def _is_reply(self, step: Step, swapped: Reach) -> bool:
        return (self.reroll and step.began_as == "live") or self.landing(step.opening.source or 0) in swapped

    def unconsumed(self, seen: Observation) -> Doubt | None:
        if seen.replies:  # Of two, the first may lead the run past the second.
            return None
        if any(swap.model for swap in self.swaps):
            return Doubt(Concern.NOT_REROUTED)
        concern = Concern.OTHER_PATH if seen.run.status == "finished" else Concern.ENDED_EARLY
        return Doubt(concern, detail=seen.run.status, run=seen.run.id)

    # What else can explain an outcome

    @cached_property
    def side_effects(self) -> list[Doubt]:
        """What the targets did that stands, whatever their replies are replaced with."""
        return [] if self._sampled else list(filter(None, (side_effects.of(self, each) for each in self.targets)))

    def trouble(self, seen: Observation, control: Observation | None) -> Doubt | None:
        return (
            doubts.regraded(self, control)
            or doubts.death(self, seen)
            or next(iter(self.side_effects), None)
            or self._trouble_in(seen, control)
        )

    def trouble_in_probe(self, seen: Observation) -> Doubt | None:
        """A probe replaces many replies at once, so what each target did besides replying is left to its own swap.
        Only a control shows whether the variables that an irreversible tool names have changed."""
        blind = (s for s in seen.steps if s.origin == "reused" and s.opening.sees and self.is_irreversible(s))
        return (
            doubts.held_back(self, seen)
            or self.unconsumed(seen)
            or doubts.death(self, seen)
            or self._trouble_in(seen, None)
            or next((Doubt(Concern.CANNOT_BE_AUDITED, step.name, "a variable") for step in blind), None)
        )

    def _trouble_in(self, seen: Observation, control: Observation | None) -> Doubt | None:
        return (
            (doubts.unanswered_call(self, seen, self.swaps) if self.every_call and not self.reroll else None)
            or hidden_state.lost_state(self, seen)
            or doubts.new_error(self, seen)
            or doubts.asked_again(self, seen)
            or doubts.stand_in(self, seen)
            or doubts.incomplete(self, seen)
            or doubts.world_moved(self, control)
            or hidden_state.unauditable(self, seen, control)
            or hidden_state.outside_write(self, control)
            or hidden_state.stale_file(self, seen)
            or (None if self._sampled else self._leak(seen))
            or hidden_state.may_read_anything(self, seen)
        )

    def _leak(self, seen: Observation) -> Doubt | None:
        """It reads every value of a trial, so one trial stands for all that are of its sort."""
        if (sort := (self.changed_nothing(seen), len(seen.reused))) not in self._leaks:
            self._leaks[sort] = hidden_state.old_reply_got_through(self, seen)
        return self._leaks[sort]

    def bias(self, seen: Observation, control: Observation | None, *, exact: bool) -> Doubt | None:
        due = len(set(map(callee_of, self.targets))) if self.every_call else len(self.swaps)
        if len(set(map(callee_of, seen.replies)) if self.every_call else seen.replies) < due:
            return Doubt(Concern.IDLE_SUBSTITUTE)
        one_sided = None if exact or control is None else doubts.fired_in_one_arm(self, seen, control)
        # Only a failure can be the replay's own doing.
        artefact = (hidden_state.lost_state(self, seen) or doubts.stand_in(self, seen)) if self.passed else None
        return (
            one_sided
            or artefact
            or doubts.another_failure(self, control)
            or hidden_state.unauditable(self, seen, control, of_fix=True)
            or hidden_state.stale_file(self, seen)
        )


def _parting(divergence: Divergence) -> str:
    difference = first_difference(divergence.recorded, divergence.replayed)
    return f"{divergence.what} It differs {difference}" if difference else divergence.what
