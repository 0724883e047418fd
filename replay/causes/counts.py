"""The figures behind a ruling on one run or on many, and those figures in words."""

from collections.abc import Sequence
from typing import Any

from replay.stats import sequential
from replay.stats.sequential import Tally
from replay.trials.arms import Observed, passes_in
from replay.trials.checks import checks_of
from replay.trials.comparison import Comparison
from replay.trials.loop import evidence_of
from replay.trials.metrics import metrics_of
from replay.trials.rule import Challenge, Ground, Objection, Ruling, as_seen, challenge
from replay.trials.subject import Subject
from replay.trials.terms import Terms
from replay.wording import count


class Counts:
    """Where the rewording challenge was won, they are its pairs': the verdict rests on those."""

    def __init__(self, comparisons: Sequence[Comparison[Subject]], ruling: Ruling, terms: Terms) -> None:
        self._terms, evidence = terms, evidence_of(comparisons)
        sound = [each for each in comparisons if each.stopped is None or len(comparisons) == 1]
        self._won = challenge(evidence, terms.rule) is Challenge.WON
        self._stopped = isinstance(ruling, Objection) and ruling.ground is Ground.STOPPED
        self._graded = all(each.subject.code.has_check for each in sound)
        self._pairs = [pair for each in sound for pair in (self._won and each.reworded) or each.pairs]
        self.exact = bool(self._pairs) and all(each.exact for each in sound) and not self._won
        self.tally = self._tally(self._pairs)
        self.reworded = self._tally([pair for each in sound for pair in each.reworded])
        self.metrics = metrics_of(self._pairs, exact=self.exact)
        self.checks = checks_of(comparisons, ruling, terms.rule)

    def _tally(self, pairs: Sequence[Observed]) -> Tally:
        wins = Tally.of(as_seen(each.pair) for each in pairs if each.control)
        return wins if self._terms.metric else passes_in(pairs)

    @property
    def fields(self) -> dict[str, Any]:
        """Those that the results of a swap and of a batch share."""
        tally, effect, interval = self.tally, None, None
        if score := self.metrics.get(self._terms.metric or ""):
            effect, interval = score.difference, score.interval
        elif tally.pairs and self._graded and not self._terms.metric:
            effect = tally.effect
            interval = None if self.exact else sequential.interval(tally, self._terms.rule.expected)
        return {
            "effect": effect,
            "interval": None if self._stopped else interval,
            "pairs": tally.pairs,
            "substitute_passes": tally.substitute,
            "control_passes": tally.control,
            "deterministic": self.exact and self._graded,
            "checks": self.checks,
            "metric": self._terms.outcome,
            "metrics": self.metrics,
            "reworded": tuple(self.reworded) if self.reworded.pairs else None,
        }

    def words(self, *, noun: str = "") -> str:
        """With no full stop."""
        text = self._words(self.tally, noun)
        if score := self.metrics.get(self._terms.metric or ""):
            text = f"{self._terms.metric} goes from {score.control:.3g} to {score.substitute:.3g}, and {text}"
        if self._won:
            return f"{text}, with both replies reworded afresh each time"
        return text + f"; once reworded, {self._words(self.reworded, noun)}" * bool(self.reworded.pairs)

    def _words(self, tally: Tally, noun: str) -> str:
        pairs, substitute, control = tally
        if self._terms.metric:
            return f"the substitute scores better in {substitute} of {count(pairs, 'pair')} and worse in {control}"
        return f"{substitute} of {pairs} {noun}pass with it, {control} of {pairs} without"

    def bound(self, moves: str = "raises") -> str:
        """What an acquittal claims, after a comma."""
        points = f"{self._terms.rule.min_effect * 100:g}"
        if self._terms.metric:
            return f", so it wins less than {points}% more of the pairs than it loses"
        return f", so it {moves} the pass rate by less than {points} points"
