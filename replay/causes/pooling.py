"""One test over many runs: a pair from each run in each round.

The sequential test stays valid when the runs' pass rates differ, provided that it is looked at only
after whole rounds, in which every run weighs the same.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Literal, NamedTuple

from replay.stats.sequential import Rule, Tally
from replay.trials.cautions import one_sided_dice
from replay.trials.ledger import Broken
from replay.trials.procedure import Procedure, ReachGrew
from replay.trials.verdicts import unfairness
from replay.workers.runner import Runner
from replay_store.errors import InputError

Finding = Literal["raises", "less"] | None


class Pooled(NamedTuple):
    finding: Finding
    tally: Tally
    runs: list[int]
    exact: bool = False
    broken: str | None = None


class Pool:
    """A run whose swap breaks leaves the pool. What its trials did may be why it broke, as when a blocked tool is
    called only on failure, or only on success. So a verdict must also hold if those that left went against it."""

    def __init__(self, runner: Runner, procedures: Sequence[Procedure], rule: Rule) -> None:
        self._runner, self._procedures, self._rule = runner, procedures, rule
        self._without_substitute: set[Procedure] = set()
        self._left_in_a_round: list[Procedure] = []

    @property
    def _sound(self) -> list[Procedure]:
        return [each for each in self._procedures if each.found.broken is None]

    @contextmanager
    def _guarded(self, procedure: Procedure) -> Iterator[None]:
        """An oracle that raises, or gives what does not fit, ends only its own run's swap."""
        with procedure.guarded():
            try:
                yield
            except InputError as error:
                self._without_substitute.add(procedure)
                raise Broken(str(error)) from None

    def _for_each(self, work: Callable[[Procedure], object], procedures: Iterable[Procedure]) -> None:
        def guarded(procedure: Procedure) -> None:
            with self._guarded(procedure):
                work(procedure)

        self._runner.side_by_side(guarded, procedures)

    def _begin(self, procedure: Procedure) -> None:
        if self._runner.budget.exhausted:
            raise Broken(self._runner.budget.exhausted)
        procedure.begin(procedure.pilot())
        if procedure.found.exact:
            procedure.settle()

    def conduct(self) -> Pooled:
        self._for_each(self._begin, self._sound)
        while (finding := self._rounds()) == "less" and self._free_held_agents():
            pass
        sound, broken = self._sound, self._runner.budget.exhausted
        if not sound:
            broken = broken or "No run could be tested."
        elif finding and broken is None:
            broken = self._doubt_of_a_fix() if finding == "raises" else self._doubt_of_an_acquittal()
        runs = [each.subject.run.id for each in sound]
        return Pooled(None if broken else finding, _tally(sound), runs, self._exact, broken)

    def settle(self, *, each: bool) -> None:
        """Give a verdict of its own to each run whose pairs allow one or, with `each`, to every run."""

        def settle_one(procedure: Procedure) -> None:
            settled = self._rule.finding(procedure.found.tally) is not None
            if (settled or each) and not procedure.found.exact and not self._runner.budget.exhausted:
                procedure.settle()

        self._for_each(settle_one, self._sound)

    @property
    def _exact(self) -> bool:
        return bool(self._sound) and all(each.found.exact for each in self._sound)

    def _finding(self, procedures: list[Procedure]) -> Finding:
        """Deterministic runs have nothing left to learn: their share that is fixed is the effect."""
        tally = _tally(procedures)
        finding = self._rule.finding(tally)
        if not self._exact or not procedures:
            return finding
        return "raises" if finding == "raises" or tally.effect >= self._rule.min_effect else "less"

    def _rounds(self) -> Finding:
        rounds = max([1, *(len(each.found.pairs) for each in self._sound)])
        while True:
            while behind := [each for each in self._sound if len(each.found.pairs) < rounds]:
                if self._runner.budget.exhausted:
                    return None
                self._runner.progress.doing(f"Round {rounds}, over {len(self._sound)} runs")
                self._wave(behind)
            finding = self._finding(self._sound)
            if finding == "raises" and not self._outweighs_those_that_left():
                finding = None
            if finding or not self._sound or _tally(self._sound).pairs >= self._rule.max_pairs:
                return finding
            rounds += 1

    def _wave(self, procedures: list[Procedure]) -> None:
        requests = [request for procedure in procedures for request in procedure.pair_requests()]
        with closing(self._runner.run_all(requests)) as runs:
            for procedure in procedures:
                pair = None
                with self._guarded(procedure):
                    pair = [procedure.subject.observe(next(runs)) for _ in range(2)]
                    try:
                        procedure.take_pair(iter(pair))
                    except ReachGrew as grew:
                        procedure.widen(grew.seen)
                if procedure.found.broken is not None and procedure not in self._without_substitute:
                    self._left_in_a_round.append(procedure)
                if pair is None or self._runner.budget.exhausted:
                    return

    def _free_held_agents(self) -> bool:
        """Whether the pool is no longer what it was."""
        before = _tally(self._sound)
        self._for_each(Procedure.free_held_agents, [each for each in self._sound if not each.found.exact])
        return _tally(self._sound) != before

    def _outweighs_those_that_left(self) -> bool:
        """Each is counted with its pairs, and as having lost the pair in which it left."""
        pairs, substitute, control = _tally([*self._sound, *self._left_in_a_round])
        lost = len(self._left_in_a_round)
        return self._exact or self._rule.finding(Tally(pairs + lost, substitute, control + lost)) == "raises"

    def _doubt_of_a_fix(self) -> str | None:
        reasons = {each: why for each in self._sound if (why := one_sided_dice(each.subject, each.found))}
        if self._finding([each for each in self._sound if each not in reasons]) == "raises":
            return None
        return f"In {len(reasons)} of the runs the arms were not alike. {next(iter(reasons.values()))}"

    def _doubt_of_an_acquittal(self) -> str | None:
        """It must rest on runs in which the substitute had a chance, and stand though it fixed all the others."""
        tried = [each for each in self._procedures if each not in self._without_substitute]
        reasons = {each: why for each in tried if (why := each.found.broken or unfairness(each.subject, each.found))}
        if not reasons:
            return None
        fair = [each for each in tried if each not in reasons]
        if self._finding(fair) == "less":
            if (_tally(fair).effect * len(fair) + len(reasons)) / len(tried) < self._rule.min_effect:
                return None
        return f"In {len(reasons)} of the runs the substitute had no fair chance. {next(iter(reasons.values()))}"


def _tally(procedures: Iterable[Procedure]) -> Tally:
    return Tally(*map(sum, zip(*(each.found.tally for each in procedures), strict=True)))
