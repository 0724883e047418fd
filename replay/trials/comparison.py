"""Two arms on one run: all that the loop may ask of them, and the evidence that they have given."""

from collections.abc import Callable
from typing import Generic, Self, TypeVar

from msgspec.structs import replace

from replay.trials import one_pair
from replay.trials.arms import Arms, Observed
from replay.trials.audit import Audit
from replay.trials.evidence import Concern, Doubt, RunEvidence
from replay.trials.rewording import RewordedPairs
from replay.trials.subject import Observation, Subject
from replay.trials.trial_maker import ReachGrew, Stopped, TrialMaker, blocked
from replay.workers.runner import Runner
from replay_store.errors import InputError

S = TypeVar("S", bound=Subject, covariant=True)


class Comparison(Generic[S]):
    """Whatever starts trials is called through `carry_out`."""

    def __init__(self, runner: Runner, subject: S, *, later: bool = False, label: str = "") -> None:
        maker = TrialMaker(runner, subject, label)
        self.subject, self.ledger, self.warnings = subject, maker.ledger, maker.warnings
        self.arms = Arms(maker, subject, later=later)
        self.rewording, self.audit = RewordedPairs(self.arms), Audit(self.arms)
        self.stopped = subject.obstacle
        self.error: InputError | None = None
        """Why it has no substitute, as when its oracle raised."""
        self._budget = runner.budget
        self._begun = self._dropped_out = False

    @property
    def pairs(self) -> list[Observed]:
        return self.arms.counted.pairs

    @property
    def reworded(self) -> list[Observed]:
        return self.arms.counted.reworded

    @property
    def exact(self) -> bool:
        return self.arms.exact

    def evidence(self) -> RunEvidence:
        return RunEvidence(
            pairs=tuple(each.pair for each in self.pairs),
            exact=self.exact,
            repeats=one_pair.repeats_needed(self.arms),
            chance=self.subject.chance(),
            reader=self.rewording.reader,
            reworded=tuple(each.pair for each in self.reworded),
            fix_audited=self.audit.fix_stands,
            audits=self.audit.of_acquittal_so_far,
            overturned=self.audit.overturned,
            stopped=self.stopped,
            dropped_out=self._dropped_out,
        )

    def carry_out(self, work: Callable[[Self], object]) -> None:
        """What ends this comparison ends no other."""
        try:
            if self.stopped is None and (refusal := self._budget.exhausted):
                raise Stopped(Doubt(Concern.BUDGET, detail=refusal))
            if self.stopped is None:
                work(self)
        except Stopped as stop:
            self.stop(stop.doubt)
        except ReachGrew as grew:
            self.stop(blocked(grew.seen))
        except InputError as error:
            self.stopped, self.error = Doubt(Concern.NO_SUBSTITUTE, detail=str(error)), error

    def stop(self, doubt: Doubt) -> None:
        if self.stopped is None:
            self.stopped, self._dropped_out = doubt, self._begun

    # Work

    def begin(self) -> None:
        if not self._begun:
            self._start()
            self._begun = True

    def _start(self) -> None:
        """Where one pair is enough, the pilot is the first half of it."""
        if self.exact or self.subject.reusable is not None:
            first = self.arms.pilot()
            if self.exact:
                one_pair.settle(self.arms, first)
            self.arms.next_stage()

    def add_pairs(self, count: int, *, controlled: bool = True) -> None:
        for pair in self.arms.pairs(self.arms.series, self.arms.both()[: 1 + controlled], count):
            self.arms.count(*pair)

    def run_audit(self, audit: Callable[[Audit], None]) -> None:
        before = self.arms.counted
        audit(self.audit)
        if self.arms.counted is not before:
            self._start()

    def screen(self) -> None:
        """Count one trial, unless it turns. Then it is why the run is tested further, and so is left out."""
        self.arms.count(seen := self.arms.alone("substitute", self.subject.arms(exact=True)[0]))
        if self.subject.turned(seen.run):
            self.arms.discard("Its failure is why the task was tested further.")

    def probe(self, note: str) -> Observation:
        """An uncounted trial of the substitute that fires nothing: irreversible calls get their recorded replies."""
        arm = self.arms.both()[0]
        held = replace(arm, plan=replace(arm.plan, hold=self.subject.without_stand_in))
        seen = self.arms.maker.one("probe", "pilot", held, probe=True)
        self.ledger[seen.run].note = note
        return seen
