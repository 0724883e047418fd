"""The search for one run's cause: each suspect in turn, and then two at a time.

A swap that fixes a run does not prove that the fault lay there: a good reply late in the run can make up
for any number of faults before it. So suspects are tried earliest first, and a find is checked against
the earlier ones taken together.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from replay.causes.blame.suspects import Suspect
from replay.causes.results import Method, SwapResult, Tried, TriedVerdict
from replay.causes.swap.result import fix_verdict, result_of
from replay.engine.plans import Swap
from replay.labels.annotate import agent_of
from replay.recordings.verify import NotReproduced
from replay.stats.sequential import Rule
from replay.trials import allowance
from replay.trials.arms import Observed
from replay.trials.comparison import Comparison
from replay.trials.determinism import SAMPLES, same_result
from replay.trials.explanations import explain
from replay.trials.loop import conduct
from replay.trials.replacement import Replacement
from replay.trials.subject import Observation
from replay.workers.runner import Runner
from replay_store.errors import InputError
from replay_store.records import Step
from replay_store.trees import StepTree

_USUALLY = 0.75
"""A substitute adds nothing if the step gives that very reply unaided at least this often."""


@dataclass(frozen=True)
class Test:
    """One swap of the search."""

    group: tuple[Suspect, ...]
    tried: Tried
    pairs: Sequence[Observed] = ()
    swap: SwapResult | None = None
    warnings: Sequence[str] = ()
    """Of its trials."""

    @property
    def step(self) -> Step:
        return self.group[0].step

    def counterparts(self, step: Step) -> list[Step]:
        """What became of a recorded step in the substitute trials."""
        return [each for seen, _, _ in self.pairs for each in seen.steps if each.opening.source == step.step]


class Search:
    """Call `conduct`, then read the attributes."""

    def __init__(
        self,
        runner: Runner,
        tree: StepTree,
        suspects: Sequence[Suspect],
        subject_for: Callable[[list[Swap], Rule], Replacement],
        method: Method,
        rule: Rule,
        max_combinations: int,
    ) -> None:
        self.singles: list[Test] = []
        self.combinations: list[Test] = []
        self.cause: Test | None = None
        self.mask: Test | None = None
        """A later step whose swap also fixes the run, by making up for the cause."""
        self.together: Test | None = None
        """The suspects before the first that fixed the run, all swapped at once."""
        self.untried_pairs = 0
        self._runner, self._tree, self._suspects, self._subject_for = runner, tree, suspects, subject_for
        self._method, self._max_combinations = method, max_combinations
        self._rule = rule._replace(suspects=sum(suspect.swap is not None for suspect in suspects))

    def conduct(self) -> None:
        for suspect in self._suspects:
            if self.cause is not None:
                self.singles.append(_unrun((suspect,), "not_needed", "An earlier step's swap fixes the run."))
                continue
            self.singles.append(test := self._test((suspect,), self._rule))
            self.cause = test if test.tried.verdict == "fixes" else None
        if self.cause is None:
            self.cause = self._first_pair(self.singles)
        elif self._method != "reroll":
            self._look_behind(self.cause)

    def _look_behind(self, find: Test) -> None:
        """Two earlier faults, neither of which can be mended alone, look like one fault in a late step."""
        earlier = self.singles[: self.singles.index(find)]
        usable = [test for test in earlier if test.pairs or test.tried.verdict == "agrees"]
        outermost = [test for test in usable if not any(self._inside(test, other) for other in usable)]
        start = next((at for at, test in enumerate(outermost) if test.pairs), len(outermost))
        first, *rest = outermost[start:] or [find]
        rest = [test for test in rest if first.counterparts(test.step)]
        if len(rest) > 1:
            self.together = self._combine([first, *rest], self._rule)
        if self.together is None or self.together.tried.verdict not in ("does_not_fix", "agrees"):
            if pair := self._first_pair(earlier):
                self.cause, self.mask = pair, find

    def _first_pair(self, singles: list[Test]) -> Test | None:
        pairs = list(self._pairs(singles))
        self.untried_pairs = max(0, len(pairs) - self._max_combinations)
        del pairs[self._max_combinations :]
        rule = self._rule._replace(suspects=self._rule.suspects + len(pairs))
        tests = (self._combine(pair, rule) for pair in pairs)
        return next((test for test in tests if test.tried.verdict == "fixes"), None)

    def _pairs(self, singles: list[Test]) -> Iterator[list[Test]]:
        """Those complete soonest come first. The first of a pair must differ from its substitute. The second
        need not: its fault may show only once it is given the right brief."""
        for at, second in enumerate(singles):
            if second.pairs or second.tried.verdict == "agrees":
                for first in singles[:at]:
                    rolled_anyway = self._method == "reroll" and second.step.step in (
                        first.swap.reach if first.swap else ()
                    )
                    if first.counterparts(second.step) and not self._inside(first, second) and not rolled_anyway:
                        yield [first, second]

    def _inside(self, inner: Test, outer: Test) -> bool:
        return any(step.step == outer.step.step for step in self._tree.ancestors(inner.step.step))

    def _combine(self, singles: list[Test], rule: Rule) -> Test:
        test = self._test(tuple(single.group[0] for single in singles), rule, singles[0])
        self.combinations.append(test)
        return test

    def _test(self, group: tuple[Suspect, ...], rule: Rule, first_alone: Test | None = None) -> Test:
        runner, swaps = self._runner, [suspect.swap for suspect in group if suspect.swap]
        if not swaps or runner.budget.exhausted:
            return _unrun(group, "untested", group[0].lack or runner.budget.exhausted or "")
        try:
            subject = self._subject_for(swaps, rule)
        except (InputError, NotReproduced) as error:
            return _unrun(group, "untested", str(error))
        if subject.obstacle is not None:
            return _unrun(group, "untested", explain(subject.obstacle))
        label = f"{subject.run.id}:{'+'.join(str(swap.step) for swap in swaps)}:"
        comparison = Comparison(runner, subject, later=subject.reroll, label=label)
        allowance.require(runner, [comparison], rule)
        comparison.carry_out(lambda each: each.arms.pilot(askings=SAMPLES))
        if comparison.stopped is None and self._adds_nothing(subject, comparison.arms.pilot(), first_alone):
            trials = comparison.ledger.trials()
            if first_alone is None and subject.side_effects:
                reason = f"Its reply is sound, but that is not all it did. {explain(subject.side_effects[0])}"
                return _unrun(group, "inconclusive", reason, trials=trials)
            reason = "The substitute is the reply that it gave." if first_alone is None else _AS_ALONE
            return _unrun(group, "agrees", reason, trials=trials)
        ruling = conduct(runner, [comparison], rule)
        if comparison.error is not None:
            return _unrun(group, "untested", str(comparison.error), trials=comparison.ledger.trials())
        swap = result_of(comparison, ruling)
        swap = replace(swap, diff=None, cost=runner.cost(trial.run for trial in swap.trials))
        counts = {
            name: getattr(swap, name)
            for name in ("pairs", "substitute_passes", "control_passes", "checks", "brittle", "trials")
        }
        tried = _tried(group, fix_verdict(ruling), swap.reason, **counts)
        return Test(group, tried, comparison.pairs, swap, list(comparison.warnings))

    def _adds_nothing(self, subject: Replacement, pilot: Observation, first_alone: Test | None) -> bool:
        """One sample of a model or of a re-roll says little, so this is asked only of known-good replies."""
        steady = self._method == "reroll" and subject.code.description.setup.deterministic
        if self._method not in ("oracle", "run") and not steady:
            return False
        if len(pilot.replies) < len(subject.swaps) or (pilot.run.end and pilot.run.end.details.oracle_varies):
            return False
        for swapped in pilot.replies:
            target = self._tree.steps[swapped.opening.source or 0]
            if first_alone is None or target.step != first_alone.step.step:
                unaided = [target] if first_alone is None else first_alone.counterparts(target)
                if sum(same_result(subject.store, swapped.end, step.end) for step in unaided) < _USUALLY * len(unaided):
                    return False
        return True


_AS_ALONE = "Once the first is replaced, the others give their substitutes' replies unaided."


def _tried(group: tuple[Suspect, ...], verdict: TriedVerdict, reason: str, **more: Any) -> Tried:
    first, *others = (suspect.step for suspect in group)
    together = [step.step for step in others]
    return Tried(
        step=first.step,
        agent=agent_of(first),
        name=first.name,
        together=together,
        verdict=verdict,
        reason=reason,
        **more,
    )


def _unrun(group: tuple[Suspect, ...], verdict: TriedVerdict, reason: str, **more: Any) -> Test:
    """A test that counted no pairs."""
    return Test(group, _tried(group, verdict, reason, **more))
