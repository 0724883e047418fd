"""Why a step whose swap fixes a run may still not be where the fault lies."""

import math
import re
from collections import Counter
from typing import Any

from replay.causes.blame.search import Search, Test
from replay.causes.results import Tried
from replay.recordings.reading.diff import counterpart
from replay.stats.sequential import Tally, evidence
from replay.trials.replacement import Replacement
from replay.values.differences import holds, leaves, text_of
from replay.wording import count, listing
from replay_store.records import Step
from replay_store.trees import StepTree

_CLEARED = ("does_not_fix", "agrees")
_REPEATS = 5
"""Were the arms alike, about half of the coincidences among their outputs would be between the two."""


def place(step: Step) -> str:
    within = f", in {step.agent}" if step.agent and step.kind != "agent" else ""
    return f"{step.name} (step {step.step}{within})"


def places(test: Test) -> str:
    return listing(place(suspect.step) for suspect in test.group)


def open_questions(subject: Replacement, search: Search) -> list[str]:
    """What was left unsettled before the cause or, if there is none, anywhere."""
    cause = search.cause
    singles = search.singles
    if cause is not None:
        last = [test.step for test in singles].index(cause.group[-1].step)
        singles = singles[:last] if len(cause.group) == 1 else singles[: last + 1]
    untested: dict[str, list[str]] = {}
    doubts = []
    for test in [*singles, *(test for test in search.combinations if test not in (cause, search.together))]:
        tried = test.tried
        if tried.verdict == "untested" and not _covered(subject.tree, test, search):
            untested.setdefault(tried.reason, []).append(places(test))
        elif tried.verdict == "inconclusive" and not _points_at(tried, cause):
            doubts.append(f"The test of {places(test)} was inconclusive. {tried.reason}")
        elif tried.verdict == "does_not_fix" and _leans(test):
            doubts.append(
                f"Replacing {places(test)} may help, by less than --min-effect: {tried.substitute_passes} of "
                f"{tried.pairs} pass with it, {tried.control_passes} without."
            )
    doubts += [f"Not tested: {listing(names, 6)}. {reason}" for reason, names in untested.items()]
    if search.untried_pairs and (cause is None or len(cause.group) == 1):
        doubts.append(f"--max-combinations left {count(search.untried_pairs, 'pair')} of steps untried.")
    together = search.together
    if together is not None and search.mask is None and together.tried.verdict not in _CLEARED:
        outcome = "also fixes the run" if together.tried.verdict == "fixes" else "gave no verdict"
        doubts.append(f"Replacing {places(together)} at once {outcome}, so the later step may only make up for them.")
    return doubts


def _points_at(tried: Tried, cause: Test | None) -> bool:
    """Rewording an earlier reply passes the run only by rolling the dice of the very agent that was then found."""
    return bool(tried.brittle and cause and tried.brittle.agent == (cause.step.agent or cause.step.name))


def _leans(test: Test) -> bool:
    tried = test.tried
    return evidence(Tally(tried.pairs, tried.substitute_passes, tried.control_passes), 0) > 1


def _covered(tree: StepTree, test: Test, search: Search) -> bool:
    """An untested step is answered for by a cleared step around it; a model call also by its own agent."""
    if len(test.group) > 1:
        return False
    around = [step.step for step in tree.ancestors(test.step.step)]
    cleared = {each.step.step for each in search.singles if each.tried.verdict in _CLEARED}
    blamed = [suspect.step for suspect in search.cause.group] if search.cause else []
    own = test.step.kind == "model" and any(s.step in around and s.agent == test.step.agent for s in blamed)
    return own or not cleared.isdisjoint(around)


def hidden_fault(subject: Replacement, search: Search) -> list[str]:
    """A faulty step fails the run whatever came before it, and its substitute may pass it whatever came before it.
    No grade then shows an earlier fault. The output may: it changes when the earlier steps are replaced."""
    tests = [test for test in [*search.singles, *search.combinations] if test.pairs and test is not search.cause]
    widest = max(tests, key=lambda test: len(test.group), default=None)
    if search.cause is None or len(search.cause.group) > 1 or widest is None or widest.tried.verdict != "does_not_fix":
        return []
    ends = zip(*((seen.run.end, control and control.run.end) for seen, control, _ in widest.pairs), strict=True)
    replaced, kept = (Counter(text_of(subject.store.plain(end and end.output)) for end in arm) for arm in ends)
    repeats = sum(math.comb(times, 2) for times in (replaced + kept).values())
    if replaced.keys() & kept.keys() or not ((widest.swap and widest.swap.deterministic) or repeats >= _REPEATS):
        return []
    return [
        f"Replacing {places(widest)} changes the output, though the run still fails. That may be a second fault, "
        f"which the substitute for {places(search.cause)} makes up for. If so, `replay recheck` will find the failure "
        "moved."
    ]


def about_substitutes(subject: Replacement, search: Search, passing_run: int | None) -> list[str]:
    """Ways in which the substitute may have brought more than a sound reply to the step's own brief."""
    assert search.cause is not None
    store, doubts = subject.store, []
    passing = None if passing_run is None else StepTree(store.steps(passing_run))
    for swapped in max((seen.replies for seen, _, _ in search.cause.pairs), key=len):
        step = subject.tree.steps[swapped.opening.source or 0]
        if passing is not None:
            other = counterpart(subject.tree, step.step, passing)
            briefs = {step.digest} | {each.digest for test in search.singles for each in test.counterparts(step)}
            if other is not None and other.digest not in briefs:
                doubts.append(
                    f"{place(step)} had another brief in run {passing_run}, so its reply there carries whatever went "
                    "right before it, and perhaps the answer itself."
                )
        elif swapped.origin == "swapped" and not any(
            suspect.swap and suspect.swap.model for suspect in search.cause.group
        ):
            if _hands_over_the_answer(subject, step, store.plain(swapped.end and swapped.end.output)):
                doubts.append(
                    f"The substitute for {place(step)} holds the expected answer, which its recorded reply made no "
                    "attempt at. It may only have spared a later step its work."
                )
    return doubts


def _hands_over_the_answer(subject: Replacement, step: Step, substitute: Any) -> bool:
    """A step whose job is to work the answer out gave the wrong one, and that shows in the run's output."""
    store, run = subject.store, subject.run
    expected, recorded = store.plain(run.expected), store.plain(step.end and step.end.output)
    if not holds(substitute, expected) or holds(recorded, expected) or (step.end and step.end.error):
        return False
    output = store.plain(run.end and run.end.output)
    worked_out = (_numbers(output) & _numbers(recorded)) - _numbers(store.plain(run.input))
    is_the_answer = holds(expected, substitute)
    return not (is_the_answer or worked_out or holds(output, recorded) or holds(recorded, output))


def _numbers(value: Any) -> set[str]:
    return {number for leaf in leaves(value) for number in re.findall(r"\d+(?:\.\d+)?", str(leaf))}
