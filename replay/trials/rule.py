"""The verdict rule. It is pure, and the same for one run and for many.

The pairs give a finding, which stands only if no objection holds against it. An objection with a remedy asks for more
trials, and one without is final.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto

from msgspec import Struct

from replay.stats import luck
from replay.stats.sequential import Finding, Rule, Tally
from replay.trials.evidence import Doubt, Evidence, Pair, RunEvidence


class Ground(Enum):
    STOPPED = auto()
    UNSETTLED = auto()
    BIAS = auto()
    TROUBLE = auto()
    UNAUDITED = auto()


class Remedy(Enum):
    PAIRS = auto()
    ATTEMPTS = auto()
    """Trials of the substitute with no control."""
    REPEAT = auto()
    AUDIT = auto()


class Objection(Struct, frozen=True):
    ground: Ground
    doubt: Doubt | None = None
    remedy: Remedy | None = None


Ruling = Finding | Objection


def verdict(evidence: Evidence, rule: Rule) -> Ruling:
    found = finding(evidence, rule)
    raised = (test(evidence, rule) for test in OBJECTIONS[found])
    return next(filter(None, raised), found)


def finding(evidence: Evidence, rule: Rule) -> Finding:
    """What the pairs say at face value."""
    found = _read(tally(evidence.sound), evidence, rule)
    for run in evidence.sound:
        if run.chance is not None and not run.exact and found is not Finding.LESS:
            if luck.is_no_better(*_attempts(run), run.chance):
                return Finding.LESS
            if run.pairs and not tally([run]).pairs:
                return Finding.RAISES  # Against the recording alone, all rests on beating chance.
    return found


def _read(counts: Tally, evidence: Evidence, rule: Rule) -> Finding:
    """Deterministic runs have nothing left to learn: the share of them that turned is the effect."""
    found = rule.finding(counts)
    if evidence.exact and found is not Finding.RAISES:
        return Finding.RAISES if counts.effect >= rule.min_effect else Finding.LESS
    return found


# Ways to count a pair


def as_seen(pair: Pair) -> tuple[bool, bool]:
    return pair.substitute, bool(pair.control)


def _without_bias(pair: Pair) -> tuple[bool, bool]:
    return pair.substitute and pair.bias is None, bool(pair.control)


def _trouble_as_turned(pair: Pair) -> tuple[bool, bool]:
    return pair.substitute or pair.trouble is not None, bool(pair.control)


def tally(runs: Iterable[RunEvidence], count: Callable[[Pair], tuple[bool, bool]] = as_seen) -> Tally:
    return Tally.of(count(pair) for run in runs for pair in _paired(run))


def _paired(run: RunEvidence) -> Iterable[Pair]:
    """The recording of a deterministic system is a control, once."""
    return (pair for at, pair in enumerate(run.pairs) if pair.control is not None or (run.exact and at == 0))


def _attempts(run: RunEvidence) -> tuple[int, int]:
    return len(run.pairs), sum(pair.substitute for pair in run.pairs)


def _more(remedy: Remedy, evidence: Evidence, rule: Rule) -> Remedy | None:
    spent = sum(len(run.pairs) for run in evidence.sound)
    return remedy if spent < rule.max_pairs and not evidence.exact else None


# The objections


def _stopped(evidence: Evidence, rule: Rule) -> Objection | None:
    doubt = evidence.stopped or (None if evidence.sound else evidence.runs[0].stopped)
    return doubt and Objection(Ground.STOPPED, doubt)


def _unsettled(evidence: Evidence, rule: Rule) -> Objection:
    return Objection(Ground.UNSETTLED, remedy=_more(Remedy.PAIRS, evidence, rule))


def _dropouts(evidence: Evidence, rule: Rule) -> Objection | None:
    """A run may have been stopped because it was going badly, as when a blocked tool is called only on failure. So
    a fix must hold with the pairs of those runs, and with each counted as losing one more."""
    left = [run for run in evidence.runs if run.dropped_out]
    counts = tally([*evidence.sound, *left]).plus(Tally(len(left), 0, len(left)))
    holds = not left or evidence.exact or rule.finding(counts) is Finding.RAISES
    return None if holds else _unsettled(evidence, rule)


def _luck(evidence: Evidence, rule: Rule) -> Objection | None:
    """Without a sound control, a run must also turn more often than chance would have it."""
    for run in evidence.sound:
        if run.chance is not None and not run.exact:
            (attempts, turns), left = _attempts(run), rule.max_pairs - len(run.pairs)
            suspects = 1 if tally([run]).pairs else rule.suspects  # A paired test has allowed for them.
            if not luck.is_better(attempts, turns, run.chance, suspects):
                hope = left > 0 and luck.is_better(attempts + left, turns + left, run.chance, suspects)
                return Objection(Ground.UNSETTLED, remedy=Remedy.ATTEMPTS if hope else None)
    return None


def _unrepeated(evidence: Evidence, rule: Rule) -> Objection | None:
    lacking = any(run.exact and len(run.pairs) < run.repeats for run in evidence.sound)
    return Objection(Ground.UNSETTLED, remedy=Remedy.REPEAT) if lacking else None


def _bias(evidence: Evidence, rule: Rule) -> Objection | None:
    """A fix must hold without the trials that something else may have turned."""
    doubt = next((pair.bias for run in evidence.sound for pair in run.pairs if pair.substitute and pair.bias), None)
    holds = doubt is None or _read(tally(evidence.sound, _without_bias), evidence, rule) is Finding.RAISES
    return None if holds else Objection(Ground.BIAS, doubt)


def _trouble(evidence: Evidence, rule: Rule) -> Objection | None:
    """An acquittal must hold with every troubled trial counted as turned, and every trial of a stopped run."""
    stopped = [run.stopped for run in evidence.runs if run.stopped]
    troubles = (pair.trouble for run in evidence.sound for pair in run.pairs if not pair.substitute)
    if (doubt := next(filter(None, [*troubles, *stopped]), None)) is None:
        return None
    lost = len(stopped) * max(tally([run]).pairs for run in evidence.sound)
    counts = tally(evidence.sound, _trouble_as_turned).plus(Tally(lost, lost, 0))
    if counts.pairs and _read(counts, evidence, rule) is Finding.LESS:
        return None
    hope = counts.pairs and counts.effect < rule.min_effect
    return Objection(Ground.TROUBLE, doubt, _more(Remedy.PAIRS, evidence, rule) if hope else None)


def _unaudited(evidence: Evidence, rule: Rule) -> Objection | None:
    return None if all(run.audited for run in evidence.sound) else Objection(Ground.UNAUDITED, remedy=Remedy.AUDIT)


OBJECTIONS: dict[Finding, tuple[Callable[[Evidence, Rule], Objection | None], ...]] = {
    Finding.NEITHER: (_stopped, _unsettled),
    Finding.RAISES: (_stopped, _dropouts, _luck, _unrepeated, _bias),
    Finding.LESS: (_stopped, _unaudited, _trouble),
}
