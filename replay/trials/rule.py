"""The verdict rule. It is pure, and the same for one run and for many.

The pairs give a finding, which stands only if no objection holds against it. An objection with a remedy asks for more
trials, and one without is final.
"""

import math
from collections.abc import Callable, Iterable
from enum import Enum, auto

from msgspec import Struct

from replay.stats import luck
from replay.stats.sequential import Finding, Rule, Tally
from replay.trials.evidence import Concern, Doubt, Evidence, Pair, RunEvidence

ROUNDS_TO_BREAK, ROUNDS_TO_OUTLAST = 8, 20
"""Reworded pairs that must go by with no control turning, before rewording is taken to break the program: if no
substitute turned either, and if some did. A paraphrase then passes for a fix at most 2.2% of the time. That chance
is taken only once for a step."""

_SHARED = (
    *(Concern.FIRED, Concern.PROGRAM_EFFECTS, Concern.LEFT_FILE, Concern.OUTSIDE_WRITE),
    *(Concern.REGRADED, Concern.WORLD_MOVED),
)


class Ground(Enum):
    STOPPED = auto()
    UNSETTLED = auto()
    BIAS = auto()
    TROUBLE = auto()
    AUDIT = auto()
    WORDING = auto()


class Remedy(Enum):
    PAIRS = auto()
    ATTEMPTS = auto()
    """Trials of the substitute with no control."""
    REWORDED_PAIRS = auto()
    REPEAT = auto()
    AUDIT_OF_A_FIX = auto()
    AUDIT_OF_AN_ACQUITTAL = auto()


class Challenge(Enum):
    """Where the rewording challenge stands."""

    NOT_NEEDED = auto()
    OPEN = auto()
    WON = auto()
    LOST = auto()
    BROKE_BOTH_ARMS = auto()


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
    if found is Finding.NEITHER and challenge(evidence, rule, _without_bias) is Challenge.WON:
        found = Finding.RAISES
    for run in evidence.sound:
        if run.chance is not None and not run.exact and found is not Finding.LESS:
            if luck.is_no_better(*_attempts(run), run.chance):
                return Finding.LESS
            if run.pairs and not tally([run]).pairs:
                return Finding.RAISES  # Against the recording alone, all rests on beating chance.
    return found


def challenge(evidence: Evidence, rule: Rule, count: "Count | None" = None) -> Challenge:
    """A failed run was chosen for its unlucky wording, which a word-for-word control keeps and any substitute escapes.
    So where a model reads the reply, a fix must also win when both replies are reworded afresh."""
    if not any(run.reader for run in evidence.sound):
        return Challenge.NOT_NEEDED
    pairs = [pair for run in evidence.sound for pair in run.reworded]
    counts = reworded_tally(evidence.sound, count or as_seen)
    found = rule.finding(counts) if pairs else Finding.NEITHER
    if found is Finding.RAISES:
        return Challenge.WON
    if not any(pair.control for pair in pairs):
        enough = ROUNDS_TO_OUTLAST if any(pair.substitute for pair in pairs) else ROUNDS_TO_BREAK
        return Challenge.BROKE_BOTH_ARMS if len(pairs) >= enough and not rule.again else Challenge.OPEN
    return Challenge.LOST if found is Finding.LESS and 2 * counts.control >= counts.substitute else Challenge.OPEN


def _read(counts: Tally, evidence: Evidence, rule: Rule) -> Finding:
    """Deterministic runs have nothing left to learn: the share of them that turned is the effect."""
    found = rule.finding(counts)
    if evidence.exact and found is not Finding.RAISES:
        return Finding.RAISES if counts.effect >= rule.min_effect else Finding.LESS
    return found


# Ways to count a pair, as whether each arm has a point

Count = Callable[[Pair], tuple[bool, bool]]


def as_seen(pair: Pair) -> tuple[bool, bool]:
    return (pair.substitute, bool(pair.control)) if pair.rank is None else (pair.rank > 0, pair.rank < 0)


def _without_bias(pair: Pair) -> tuple[bool, bool]:
    substitute, control = as_seen(pair)
    return substitute and pair.bias is None, control


def _trouble_as_turned(pair: Pair) -> tuple[bool, bool]:
    """A control that may have read what a substitute trial wrote gets no point either."""
    if pair.trouble is None:
        return as_seen(pair)
    return True, pair.rank is None and bool(pair.control) and pair.trouble.concern not in _SHARED


def tally(runs: Iterable[RunEvidence], count: Count = as_seen) -> Tally:
    return Tally.of(count(pair) for run in runs for pair in _paired(run))


def reworded_tally(runs: Iterable[RunEvidence], count: Count = as_seen) -> Tally:
    """A run with nothing to reword takes part as it is."""
    return Tally.of(count(pair) for run in runs for pair in (run.reworded if run.reader else _paired(run)))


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


def _more_rewordings(evidence: Evidence, rule: Rule) -> Objection:
    room = sum(len(run.reworded) for run in evidence.sound) < rule.max_pairs
    return Objection(Ground.WORDING, remedy=Remedy.REWORDED_PAIRS if room else None)


def _early_challenge(evidence: Evidence, rule: Rule) -> Objection | None:
    """To win it is enough for a fix, so it starts as soon as the pairs lean that way."""
    if challenge(evidence, rule) is Challenge.OPEN and rule.leans(tally(evidence.sound)):
        return more if (more := _more_rewordings(evidence, rule)).remedy else None
    return None


def _wording(evidence: Evidence, rule: Rule) -> Objection | None:
    """A lost challenge acquits nobody: a reader that needs the exact text, and otherwise guesses, loses it too."""
    match challenge(evidence, rule):
        case Challenge.OPEN:
            return _more_rewordings(evidence, rule)
        case Challenge.LOST:
            rescued = (run.reader for run in evidence.sound if any(pair.control for pair in run.reworded))
            return Objection(Ground.WORDING, next(rescued))
    return None


def _dropouts(evidence: Evidence, rule: Rule) -> Objection | None:
    """A run may have been stopped because it was going badly, as when a blocked tool is called only on failure. So
    a fix must hold with the pairs of those runs, and with each counted as losing one more."""
    left = [run for run in evidence.runs if run.dropped_out]
    won = challenge(evidence, rule) is Challenge.WON
    counts = (reworded_tally if won else tally)(evidence.sound).plus(tally(left)).plus(Tally(len(left), 0, len(left)))
    holds = not left or evidence.exact or rule.finding(counts) is Finding.RAISES
    return None if holds else _more_rewordings(evidence, rule) if won else _unsettled(evidence, rule)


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
    doubt = next((pair.bias for run in evidence.sound for pair in run.pairs if as_seen(pair)[0] and pair.bias), None)
    if doubt is None or challenge(evidence, rule, _without_bias) is Challenge.WON:
        return None
    holds = _read(tally(evidence.sound, _without_bias), evidence, rule) is Finding.RAISES
    return None if holds else Objection(Ground.BIAS, doubt)


def _trouble(evidence: Evidence, rule: Rule) -> Objection | None:
    """An acquittal must hold with every troubled trial counted as turned, and every trial of a stopped run."""
    stopped = [run.stopped for run in evidence.runs if run.stopped]
    troubles = (p.trouble for run in evidence.sound for p in run.pairs if _trouble_as_turned(p) != as_seen(p))
    if (doubt := next(filter(None, [*troubles, *stopped]), None)) is None:
        return None
    lost = len(stopped) * max(tally([run]).pairs for run in evidence.sound)
    counts = tally(evidence.sound, _trouble_as_turned).plus(Tally(lost, lost, 0))
    if counts.pairs and _read(counts, evidence, rule) is Finding.LESS:
        return None
    hope = counts.pairs and counts.effect < rule.min_effect
    return Objection(Ground.TROUBLE, doubt, _more(Remedy.PAIRS, evidence, rule) if hope else None)


def _unaudited_fix(evidence: Evidence, rule: Rule) -> Objection | None:
    audited = all(run.fix_audited for run in evidence.sound)
    return None if audited else Objection(Ground.AUDIT, remedy=Remedy.AUDIT_OF_A_FIX)


def audits_needed(evidence: Evidence, rule: Rule) -> int:
    """Of each run. Where a step is sampled, that it gave its old reply once says little."""
    return 1 if evidence.exact else math.ceil(rule.failures_needed / len(evidence.sound))


def _unaudited_acquittal(evidence: Evidence, rule: Rule) -> Objection | None:
    lacking = any(run.audits is not None and run.audits < audits_needed(evidence, rule) for run in evidence.sound)
    return Objection(Ground.AUDIT, remedy=Remedy.AUDIT_OF_AN_ACQUITTAL) if lacking else None


def _overturned(evidence: Evidence, rule: Rule) -> Objection | None:
    """Steps that join the reach roll their dice again, and so may drown a true fix in failures of their own."""
    if (doubt := next((run.overturned for run in evidence.sound if run.overturned and not run.exact), None)) is None:
        return None
    hope = tally(evidence.sound).effect > 0
    return Objection(Ground.AUDIT, doubt, _more(Remedy.PAIRS, evidence, rule) if hope else None)


OBJECTIONS: dict[Finding, tuple[Callable[[Evidence, Rule], Objection | None], ...]] = {
    Finding.NEITHER: (_stopped, _early_challenge, _unsettled),
    Finding.RAISES: (_stopped, _dropouts, _luck, _unrepeated, _bias, _unaudited_fix, _wording),
    Finding.LESS: (_stopped, _overturned, _unaudited_acquittal, _trouble, _unrepeated),
}
