"""The method: a run that nothing explains yet proposes a cause, the other runs are screened for it, and fresh trials
on those confirm it. Then the next such run, until none is left."""

from collections import Counter
from dataclasses import dataclass, field

from replay.causes.blame import screens
from replay.causes.counts import Counts
from replay.causes.diagnose.failure import Failure, Lead
from replay.stats.sequential import Finding, Tally
from replay.trials.loop import conduct
from replay.trials.rule import Ruling, as_seen
from replay.trials.terms import Terms
from replay.workers.runner import Runner

PATIENCE = 12
"""Searches in a row that may find nothing."""
CONFIRMING, CONFIRMING_EXACT = 6, 3
LARGE_SHARE = 1 / 4
"""Of the failures. Chance alone can put a smaller group together."""
FEWEST_REPAIRED = 3
"""Runs in a small group. Now and then a repair makes up for an earlier fault that the helper missed."""


@dataclass
class Candidate:
    """An agent, and the runs that it seems to be behind."""

    chosen_by: Lead
    failures: int
    others: list[Lead] = field(default_factory=list)
    confirming: list[Lead] = field(default_factory=list)
    ruling: Ruling | None = None
    counts: Counts | None = None
    slips: bool = False
    """Most of its runs can pass when it simply runs again."""

    @property
    def leads(self) -> list[Lead]:
        return [self.chosen_by, *self.others]

    @property
    def is_small(self) -> bool:
        return len(self.leads) < LARGE_SHARE * self.failures

    @property
    def is_luck(self) -> bool:
        """Every agent slips now and then."""
        return self.slips and self.is_small

    @property
    def may_only_make_up(self) -> bool:
        """Only where a search led to it: a person's label that holds rules out an earlier fault."""
        first, is_few = self.chosen_by.failure, self.is_small and len(self.leads) < FEWEST_REPAIRED
        return is_few and first.lab.method == "repair" and first.blame is not None


class Inquiry:
    def __init__(self, runner: Runner, failures: list[Failure], terms: Terms) -> None:
        self._runner, self._terms, self.failures = runner, terms, failures
        self.candidates: dict[str, Candidate] = {}

    @property
    def open(self) -> list[Failure]:
        claimed = {lead.run for each in self.candidates.values() for lead in each.leads}
        return [each for each in self.failures if each.run not in claimed]

    def conduct(self) -> None:
        """Within an experiment that has begun. Runs that a person has labelled go first."""
        fruitless, searched = 0, set[Failure]()
        while waiting := [each for each in self.open if each not in searched]:
            if self._runner.budget.exhausted or fruitless == PATIENCE:
                return
            searched.add(failure := min(waiting, key=lambda each: each.label is None))
            lead = failure.lead(Counter({agent: len(each.leads) for agent, each in self.candidates.items()}))
            fruitless = 0 if lead else fruitless + 1
            if lead:
                self._follow(lead)

    def _follow(self, lead: Lead) -> None:
        if candidate := self.candidates.get(lead.agent):
            candidate.others.append(lead)
        else:
            candidate = self.candidates[lead.agent] = Candidate(lead, len(self.failures))
            candidate.others += filter(None, self._runner.side_by_side(lambda x: x.lead_to(lead.agent), self.open))
        if candidate.ruling is not Finding.RAISES:
            self._weigh(candidate)

    def _weigh(self, candidate: Candidate) -> None:
        others = candidate.others
        candidate.slips = self._slips(candidate)
        if candidate.is_luck or not others:
            return
        exact = all(lead.comparison.exact for lead in others)
        self._confirm(candidate, others[: CONFIRMING_EXACT if exact else CONFIRMING])
        if any(map(_was_refuted, candidate.confirming)):  # Then the other screens are not to be trusted either.
            self._confirm(candidate, others)
        refuted = candidate.ruling is Finding.LESS
        candidate.others = [lead for lead in others if not (refuted or _was_refuted(lead))]
        candidate.slips = self._slips(candidate)

    def _slips(self, candidate: Candidate) -> bool:
        slipped = self._runner.side_by_side(lambda lead: lead.failure.only_slipped(lead), candidate.leads[:CONFIRMING])
        return 2 * sum(slipped) >= len(slipped)

    def _confirm(self, candidate: Candidate, leads: list[Lead]) -> None:
        comparisons = [lead.comparison for lead in leads]
        candidate.confirming, candidate.ruling = leads, conduct(self._runner, comparisons, self._terms.rule)
        candidate.counts = Counts(comparisons, candidate.ruling, self._terms)


def _was_refuted(lead: Lead) -> bool:
    """Its own pairs go against its screen, whatever those of the other runs say. One does, where nothing varies."""
    comparison = lead.comparison
    if comparison.exact:
        return any(pair.control or not pair.substitute for _, _, pair in comparison.pairs)
    counts = Tally.of(as_seen(each.pair) for each in [*comparison.pairs, *comparison.reworded])
    return counts.pairs >= screens.PAIRS and counts.effect <= 0
