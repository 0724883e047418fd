"""The swaps of one run's search. They alone can name a step, and so they share the error rate."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import fmean

from msgspec.structs import replace

from replay.causes.blame.outcomes import Group, Test, tried_of
from replay.causes.blame.suspects import Lineup, Suspect
from replay.causes.results import Method
from replay.causes.swap.result import fix_verdict, result_of
from replay.engine.plans import Swap, callee_of
from replay.recordings.substitutes import Source
from replay.recordings.verify import NotReproduced
from replay.stats.sequential import Finding, Rates, Rule, Tally
from replay.trials import allowance, side_effects
from replay.trials.comparison import Comparison
from replay.trials.determinism import SAMPLES, same_result
from replay.trials.evidence import Evidence
from replay.trials.explanations import explain
from replay.trials.loop import conduct
from replay.trials.replacement import Replacement
from replay.trials.rule import Challenge, Objection, challenge, reworded_tally, tally
from replay.trials.subject import Observation
from replay.workers.runner import Runner
from replay_store.errors import InputError
from replay_store.records import Step

SHARE = 2 / 3
"""Of the error that is left, for each confirmation."""
_USUALLY = 0.75
"""A substitute adds nothing if the step gives that very reply unaided at least this often."""
_AS_ALONE = "Once the first is replaced, the others give their substitutes' replies unaided."


def steps_of(suspects: Iterable[Suspect]) -> tuple[int, ...]:
    return tuple(each.step.step for each in suspects)


class Lab:
    def __init__(self, runner: Runner, base: Replacement, lineup: Lineup, method: Method) -> None:
        """`base` is the run, verified with nothing swapped."""
        self.runner, self.base, self.lineup, self.method = runner, base, lineup, method
        self.suspects = lineup.suspects
        self.testable = [each for each in self.suspects if each.swap]
        self.exact = base.exact and method != "model"
        self.tests: dict[tuple[int, ...], Test] = {}
        self.error_left = 1.0
        # Python 3.11's cached_property has one lock for all instances, which a strand would hold while it waits.
        self._rehearsed = cache(self._rehearse)
        self._by_step = {each.step.step: each for each in self.suspects}

    @property
    def out_of_budget(self) -> str | None:
        return self.runner.budget.exhausted

    def note_agreement(self, suspect: Suspect, reason: str) -> None:
        """Its substitute is known to be the recorded reply, so it gets no trial of its own."""
        self.tests[steps_of([suspect])] = Test.without_pairs((suspect,), "agrees", reason)

    def agrees(self, suspect: Suspect) -> bool:
        return (test := self.tests.get(steps_of([suspect]))) is not None and test.tried.verdict == "agrees"

    def group(self, steps: Sequence[int]) -> Group:
        return tuple(self._by_step[step] for step in steps)

    def is_inside(self, inner: Step, outer: Step) -> bool:
        return any(step.step == outer.step for step in self.base.tree.ancestors(inner.step))

    def outermost(self, group: Sequence[Suspect]) -> Group:
        """To replace a step's reply is to replace those of the steps inside it."""
        steps, tree = {each.step.step for each in group}, self.base.tree
        return tuple(each for each in group if steps.isdisjoint(s.step for s in tree.ancestors(each.step.step)))

    def before(self, suspect: Suspect) -> list[Suspect]:
        return self.testable[: self.testable.index(suspect)]

    def calls_like(self, suspect: Suspect) -> Group:
        return tuple(each for each in self.testable if callee_of(each.step) == callee_of(suspect.step))

    def repeaters(self, trials: Sequence[Observation]) -> list[Group]:
        """The calls of each agent that was called more than once, in the recording or in one of these trials. To
        re-roll one call is to re-roll the later ones, and a repair is of one call."""
        suspects = () if self.method in ("reroll", "repair") else reversed(self.testable)
        firsts = {callee_of(each.step): each for each in suspects}
        runs = [self.base.recording.steps, *(seen.steps for seen in trials)]
        repeated = {callee for steps in runs for callee, n in Counter(map(callee_of, steps)).items() if n > 1}
        return [self.calls_like(each) for callee, each in reversed(firsts.items()) if callee in repeated]

    # Subjects

    def _rehearse(self) -> Replacement | None:
        """The substitutes tried all at once, so that the run is not verified again for each. It leaves out those that
        change what a replay enters, and is None if one has a fault."""
        base = self.base
        swaps = [
            each.swap
            for each in self.testable
            if each.swap and side_effects.carrier(base, each.step) is None
            if not any(outer.step in base.rehearsal.reused for outer in base.tree.ancestors(each.step.step))
        ]
        try:
            whole = base.with_swaps(swaps) if len(swaps) > 1 else None
        except (InputError, NotReproduced):
            return None
        return whole if whole and not whole.obstacle and whole.rehearsal.reused == base.rehearsal.reused else None

    def subject(
        self, group: Group, rule: Rule | None = None, *, every_call: bool = False, reroll: bool | None = None
    ) -> Replacement:
        """Raises InputError if the group cannot be swapped."""
        base, passing, spare = self.base, self.lineup.passing_run, list[bytes]()
        swaps = [Swap(each.step.step) if reroll else each.swap for each in group if each.swap]
        if every_call and passing is not None:
            _, spare = Source(run=passing).swaps_for(base.store, base.tree, [each.step for each in group])
        try:
            subject = base.with_swaps(
                swaps,
                rule=rule,
                reroll=reroll,
                every_call=every_call,
                spare_replies=spare,
                rehearsed=self._rehearsed(),
            )
        except NotReproduced as error:
            raise InputError(str(error)) from None
        if subject.obstacle is not None:
            raise InputError(explain(subject.obstacle))
        if subject.passed is not False:
            raise InputError(f"The check did not fail run {base.run.id} when it graded it again.")
        return subject

    # Swaps

    def confirm(self, group: Group, *, every_call: bool = False) -> Test:
        """The swap of a favourite."""
        known = self.tests.get(_key(group, every_call))
        return known or self.swap(group, self.take_error(), every_call=every_call)

    def confirm_luck(self, suspect: Suspect, expected: tuple[Rates, ...]) -> Test:
        """The re-roll of a favourite. One that lacked pairs is made again, with fresh trials and its own error."""
        if (last := self.tests.get(key := steps_of([suspect]))) and not last.lacks_pairs:
            return last
        rule = self.base.terms.rule._replace(suspects=self.take_error(), expected=expected, again=bool(last))
        test = self._swap((suspect,), rule, attempt=len(last.earlier) + 1 if last else 0)
        self.tests[key] = test.after(last) if last else test
        return self.tests[key]

    def swap(self, group: Group, suspects: float, first_alone: Test | None = None, *, every_call: bool = False) -> Test:
        """A fix needs `suspects` times the evidence. A group is tested once."""
        if (key := _key(group, every_call)) not in self.tests:
            rule = self.base.terms.rule._replace(suspects=suspects)
            self.tests[key] = self._swap(group, rule, first_alone, every_call=every_call)
        return self.tests[key]

    def take_error(self) -> float:
        """Most of what is left of the run's error rate. Gives how many times the evidence that calls for."""
        share = SHARE * self.error_left
        self.error_left -= share
        return 1 / share

    def _swap(
        self, group: Group, rule: Rule, first_alone: Test | None = None, *, every_call: bool = False, attempt: int = 0
    ) -> Test:
        """One with expected rates is only of use as a fix, and ends once it cannot win at those or at its own."""
        runner = self.runner
        if not any(each.swap for each in group) or self.out_of_budget:
            return Test.without_pairs(group, "untested", group[0].lack or self.out_of_budget or "")
        try:
            subject = self.subject(group, rule, every_call=every_call)
        except InputError as error:
            return Test.without_pairs(group, "untested", str(error))
        label = self.label(["all"] * every_call + ["again"] * attempt + [str(swap.step) for swap in subject.swaps])
        comparison = Comparison(runner, subject, later=subject.reroll, label=label)
        allowance.require(runner, [comparison], rule)
        comparison.carry_out(lambda each: each.arms.pilot(askings=SAMPLES))
        may_agree = comparison.stopped is None and not every_call
        if may_agree and self._adds_nothing(subject, comparison.arms.pilot(), first_alone):
            trials = comparison.ledger.trials()
            if first_alone is None and subject.side_effects:
                reason = f"Its reply is sound, but that is not all it did. {explain(subject.side_effects[0])}"
                return Test.without_pairs(group, "inconclusive", reason, trials=trials)
            reason = "The substitute is the reply that it gave." if first_alone is None else _AS_ALONE
            return Test.without_pairs(group, "agrees", reason, trials=trials)
        ruling = conduct(runner, [comparison], rule, _cannot_win if rule.expected else None)
        if comparison.error is not None:
            return Test.without_pairs(group, "untested", str(comparison.error), trials=comparison.ledger.trials())
        swap = result_of(comparison, ruling)
        swap = replace(swap, diff=None, cost=runner.cost(trial.run for trial in swap.trials))
        shared = ("pairs", "substitute_passes", "control_passes", "checks", "brittle", "trials")
        tried = tried_of(group, fix_verdict(ruling), swap.reason, **{name: getattr(swap, name) for name in shared})
        return Test(
            group,
            replace(tried, every_call=every_call),
            comparison.pairs,
            comparison.reworded,
            swap,
            warnings=list(comparison.warnings),
            stopped=comparison.stopped is not None,
            lacks_pairs=isinstance(ruling, Objection) and ruling.doubt is None,
        )

    def label(self, steps: Iterable[object]) -> str:
        return f"{self.base.run.id}:{'+'.join(map(str, steps))}:"

    def _adds_nothing(self, subject: Replacement, pilot: Observation, first_alone: Test | None) -> bool:
        """One sample of a model or of a re-roll says little, so this is asked only of known-good replies."""
        steady = self.method == "reroll" and subject.code.description.setup.deterministic
        if self.method not in ("oracle", "run") and not steady:
            return False
        if len(pilot.replies) < len(subject.swaps) or (pilot.run.end and pilot.run.end.details.oracle_varies):
            return False
        for swapped in pilot.replies:
            target = subject.tree.steps[swapped.opening.source or 0]
            if first_alone is None or target.step != first_alone.step.step:
                unaided = [target] if first_alone is None else first_alone.counterparts(target)
                if sum(same_result(subject.store, swapped.end, step.end) for step in unaided) < _USUALLY * len(unaided):
                    return False
        return True


def _cannot_win(evidence: Evidence, rule: Rule) -> bool:
    if (stage := challenge(evidence, rule)) in (Challenge.WON, Challenge.LOST):
        return stage is Challenge.LOST
    reworded = reworded_tally(evidence.runs)
    so_far = reworded if stage is Challenge.OPEN and reworded.pairs else tally(evidence.runs)
    if 4 * so_far.pairs < rule.max_pairs:
        return False
    left, seen = rule.max_pairs - so_far.pairs, (passes / so_far.pairs for passes in so_far[1:])
    expected = map(fmean, zip(*rule.expected, strict=True))
    ends = (so_far.plus(Tally(left, *(round(rate * left) for rate in rates))) for rates in (expected, seen))
    return Finding.RAISES not in map(rule.finding, ends)


def _key(group: Group, every_call: bool) -> tuple[int, ...]:
    """No step has the number 0, which stands for the calls that the recording lacks."""
    return steps_of(group) + (0,) * every_call
