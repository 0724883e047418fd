"""The trials of the rewording challenge: pairs in which both replies are reworded afresh."""

from msgspec.structs import replace

from replay.engine.plans import Rewording
from replay.trials import doubts
from replay.trials.arms import Arms
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Observation
from replay_store.records import Step

_PATIENCE = 2
"""Pairs whose rewording reaches no model, before the challenge is given up."""


class RewordedPairs:
    def __init__(self, arms: Arms) -> None:
        self._arms, self._subject = arms, arms.subject
        self._recorded_inputs = {step.digest for step in arms.subject.recording.steps}
        self._idle = 0

    @property
    def is_idle(self) -> bool:
        """Rewording does not change what any model is sent, and so rolls no dice."""
        return self._idle >= max(_PATIENCE, len(self._arms.counted.reworded))

    @property
    def only_chose_the_path(self) -> bool:
        """The program read the reply, as it does a router's, and the first model to be sent anything new was in a call
        that the recording does not have. No paraphrase does that."""
        firsts = [told[0] for seen in self._arms.trials if (told := self._told_otherwise(seen))]
        return bool(firsts) and all(self._subject.source_of(step) is None for step in firsts)

    @property
    def has_a_reader(self) -> bool:
        trials = self._arms.trials
        return any(seen.readers for seen in trials) and self._subject.rewording_matters(trials)

    @property
    def reader(self) -> Doubt | None:
        """As in `RunEvidence`: the first model to be sent something new, or else the first to run live."""
        subject, trials = self._subject, self._arms.trials
        if subject.terms.exact_wording or self.is_idle or not (self.has_a_reader and subject.can_be_reworded):
            return None
        controls = (each.control for each in self._arms.counted.reworded if each.control)
        told = (step for seen in [*controls, *trials] for step in self._told_otherwise(seen))
        step = next(told, None) or next(step for seen in trials for step in seen.readers)
        step = subject.source_of(step) or step
        return Doubt(Concern.BRITTLE, step.agent or step.name, other=(step.step, step.name))

    def _told_otherwise(self, seen: Observation) -> list[Step]:
        return [step for step in seen.readers if step.digest not in self._recorded_inputs]

    def add(self, count: int) -> None:
        if self.reader is None:
            return
        arms, subject, helper = self._arms, self._subject, self._subject.terms.helper
        both = [arm for arm in subject.reworded_arms() if arm]
        rewording = Rewording(frozenset(swap.step for swap in both[0].plan.swaps), "", helper)
        both = [arms.within_reach(replace(arm, plan=replace(arm.plan, rewording=rewording))) for arm in both]
        for seen, control in arms.pairs(
            f"reworded {f'by {helper.model} ' if helper else ''}{arms.series}", both, count
        ):
            if self._rolled_no_dice(control):
                self._idle += 1
                arms.maker.ledger[seen.run].note = arms.maker.ledger[control.run].note = (
                    "The rewording reached no model."
                )
                continue
            each = arms.observed(seen, control)
            if not seen.was_reworded or doubts.death(subject, control) or doubts.new_error(subject, control):
                each = each._replace(pair=replace(each.pair, bias=Doubt(Concern.REWORDED_UNEVENLY)))
            arms.counted.reworded.append(each)

    def _rolled_no_dice(self, control: Observation) -> bool:
        """Where the substitute changes no model's input either, it reaches them by a way that cannot be seen."""
        unheard = bool(control.readers) and not self._told_otherwise(control)
        return not control.was_reworded or (unheard and any(map(self._told_otherwise, self._arms.trials)))
