"""A deterministic system needs one pair, but nothing in it is assumed steady: neither it, an oracle nor the check."""

from replay.trials.arms import Arms
from replay.trials.determinism import seen_to_repeat, sign_of_chance
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Observation, Subject
from replay.trials.trial_maker import Stopped

_NOT_DETERMINISTIC = "The system is declared deterministic, but is not deterministic: {}. It was tested as any other."


def settle(arms: Arms, first: Observation) -> None:
    """Count the pilot and a control, or else find that one pair is not enough."""
    subject, ledger, (_, *controls) = arms.subject, arms.maker.ledger, arms.both()
    replayed, graded, control = subject.reusable is not None, subject.code.has_check, None
    if graded and (source := _sampled_source(subject, first)):
        ledger[first.run].arm = "pilot"
        arms.treat_as_noisy(f"The {source} gave another answer when asked again, so one pair is not enough.")
        return
    if controls and (replayed or subject.turned(first.run)):
        control = arms.alone("control", controls[0])
    if control and replayed and graded and (sign := _sign_in_control(subject, control)):
        ledger[first.run].arm, ledger[control.run].note = "pilot", "It showed that the system is not deterministic."
        arms.treat_as_noisy(_NOT_DETERMINISTIC.format(sign))
        return
    arms.count(first, control)
    if not graded:
        raise Stopped(Doubt(Concern.NO_CHECK))


def _sampled_source(subject: Subject, first: Observation) -> str | None:
    """One reply that fixes a run does so however seldom its oracle gives it."""
    assert first.run.end is not None
    details = first.run.end.details
    if subject.terms.outcome in details.grades_vary:
        return "check"
    return "oracle" if details.oracle_varies and not subject.turned(first.run) else None


def _sign_in_control(subject: Subject, control: Observation) -> str | None:
    """The recorded grade may be today's check's, and so is not the one in the log."""
    if subject.score is None:
        regraded = subject.passed is not None and subject.turned(control.run)
    else:
        regraded = subject.score_of(control.run.end.details.metrics if control.run.end else {}) != subject.score
    sign = sign_of_chance(subject.store, subject.recording, control.made, ())
    return sign or ("the check graded the same output differently" if regraded else None)


def repeats_needed(arms: Arms) -> int:
    """One sample acquits nobody, unless its source was seen to repeat."""
    subject, pairs = arms.subject, arms.counted.pairs
    if not (arms.exact and pairs):
        return 1
    first, control, pair = pairs[0]
    if pair.substitute:
        return 1 if pair.control else subject.repeats([each.substitute for each in pairs])
    steady = seen_to_repeat(subject.store, subject.recording, [each.made for each in (first, control) if each])
    return 1 if {step.name for step in first.sampled} <= steady else 2


def repeat(arms: Arms) -> None:
    if len(arms.counted.pairs) >= repeats_needed(arms):
        return
    first, again = arms.counted.pairs[0].substitute, arms.alone("substitute", arms.both()[0])
    if sign := sign_of_chance(arms.subject.store, first.made, again.made, [arms.subject.terms.outcome]):
        arms.treat_as_noisy(_NOT_DETERMINISTIC.format(sign))
        arms.next_stage()
    else:
        arms.count(again)
