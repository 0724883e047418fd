"""Why a step whose swap fixes a run may still not be where the fault lies."""

import re
from collections.abc import Sequence
from typing import Any

from replay.causes.blame.findings import Findings
from replay.causes.blame.new_facts import new_facts
from replay.causes.blame.outcomes import Test
from replay.causes.results import Untested
from replay.recordings.reading import flow
from replay.recordings.reading.diff import counterpart
from replay.stats.sequential import evidence
from replay.trials.arms import Observed
from replay.trials.determinism import reads_the_same
from replay.trials.replacement import Replacement
from replay.values.differences import holds, leaves
from replay.wording import count, listing
from replay_store.records import Step
from replay_store.trees import StepTree


def place(step: Step) -> str:
    within = f", in {step.agent}" if step.agent not in (None, step.speaker) else ""
    return f"{step.speaker} (step {step.step}{within})"


def places(test: Test) -> str:
    if test.tried.every_call:
        steps = [suspect.step.step for suspect in test.group]
        return f"{test.step.speaker} (every call: {'steps' if len(steps) > 1 else 'step'} {listing(steps, 6)})"
    return listing((place(suspect.step) for suspect in test.group), 6)


def untested(found: Findings) -> list[Untested]:
    """In step order."""
    lab, singles = found.lab, {test.step.step: test for test in found.singles}
    why = {each.step.step: each.lack for each in [*lab.suspects, *lab.lineup.tools] if each.swap is None}
    why |= {number: test.tried.reason for number, test in singles.items() if test.tried.verdict == "untested"}
    return [Untested(number, lab.base.tree.steps[number].name, why[number]) for number in sorted(why)]


def open_questions(found: Findings) -> list[str]:
    """What was left unsettled before the cause or, if there is none, anywhere."""
    cause, order = found.cause, [test.step for test in found.singles]
    last = order.index(cause.group[-1].step) if cause else len(order)
    tests = [*found.singles, *found.combinations]
    not_tested: dict[str, list[str]] = {}
    doubts = []
    for test in tests:
        tried = test.tried
        if order.index(test.group[-1].step) > last or test in (cause, found.mask) or _is_together(test, found):
            continue
        if tried.verdict == "untested" and (len(test.group) > 1 or not _covered(test.step, found)):
            not_tested.setdefault(tried.reason, []).append(places(test))
        elif cause and (found.lab.method == "reroll" or (cause.tried.every_call and test.group[0] in cause.group)):
            continue  # A re-roll makes up for no other step, and one call is part of them all.
        elif tried.verdict == "inconclusive":
            doubts += [f"The test of {places(test)} was inconclusive. {tried.reason}"] * (not _points_at(test, cause))
        elif _leans(test):
            doubts.append(_may_help(test))
    doubts += [f"Not tested: {listing(names, 6)}. {reason}" for reason, names in not_tested.items()]
    if found.unsettled and cause is None and found.unsettled not in not_tested:
        doubts.append(found.unsettled)
    if found.untried_couples and (cause is None or len(cause.group) == 1):
        doubts.append(f"--max-combinations left {count(found.untried_couples, 'combination')} of steps untried.")
    together = found.together
    if together and len(together.group) > 1 and not (together.is_cleared or _points_at(together, cause)):
        if not (cause and order.index(together.group[-1].step) >= last):  # Else the cause was found among them.
            outcome = "also fixes the run" if together.fixes else "gave no verdict"
            doubts.append(
                f"Replacing {places(together)} at once {outcome}, so the later step may only make up for them."
            )
    return doubts


def _is_together(test: Test, found: Findings) -> bool:
    return len(test.group) > 1 and (test is found.together or test.fixes)


def _points_at(test: Test, cause: Test | None) -> bool:
    """Rewording an earlier reply passes the run only by rolling the dice of the very agent that was then found."""
    brittle = test.tried.brittle
    return bool(brittle and cause and brittle.agent == (cause.step.agent or cause.step.name))


def _leans(test: Test) -> bool:
    return test.tried.verdict != "fixes" and evidence(test.tally, 0) > 1


def _may_help(test: Test) -> str:
    by = ", by less than --min-effect" * test.is_cleared
    pairs, substitute, control = test.tally
    return f"Replacing {places(test)} may help{by}: {substitute} of {pairs} pass with it, {control} without."


def other_bad_luck(found: Findings) -> list[str]:
    return [_may_help(test) for test in found.singles if found.lab.method == "reroll" and _leans(test)]


def _covered(step: Step, found: Findings, *, by_agreement: bool = True) -> bool:
    """An untested step is answered for by a cleared step around it; a model call also by its own agent. A tool runs as
    it did under another model or a re-roll, and is answered for only by a whole reply from elsewhere. An oracle
    that gives the recorded reply may have asked the same tool."""
    if step.kind == "tool" and found.lab.method not in ("oracle", "run"):
        return False
    around = {outer.step for outer in found.lab.base.tree.ancestors(step.step)}
    cleared = {t.step.step for t in found.singles if t.is_cleared and (by_agreement or t.tried.verdict != "agrees")}
    blamed = [suspect.step for suspect in found.cause.group] if found.cause else []
    own = step.kind != "agent" and any(s.step in around and s.agent == step.agent for s in blamed)
    return own or not cleared.isdisjoint(around)


def about_wording(found: Findings) -> list[str]:
    """Any paraphrase can escape an unlucky wording. Only the user may waive the challenge that rules that out."""
    cause, base = found.cause, found.lab.base
    if cause is None or base.terms.exact_wording:
        return []
    stumbled = "may have stumbled on the wording of a sound reply"
    for check in cause.tried.checks:
        if (check.name, check.status) == ("rewording", "skipped"):
            return [f"The rewording challenge could not be made: {check.note}. A later step {stumbled}."]
    if found.lab.method == "run":  # Its later replies pass the run whatever the cause.
        return []
    readers = [(s, base.source_of(s)) for each in cause.pairs if each.control for s in each.control.readers]
    if cause.reworded or not readers or not all(reads_the_same(base.store, a.end, b and b.end) for a, b in readers):
        return []
    rates = (each for each in found.pass_rates() if each.trial == "alone" and 2 * each.passes > each.trials)
    later = [place(step) for each in rates if (step := base.tree.steps[each.step]).event > cause.step.event]
    unlike = "The reply has no prose to reword, and the models after it repeat themselves"
    return [f"{unlike}. The run also passes with {listing(later, 6)} replaced, which {stumbled}."] * bool(later)


def about_substitutes(found: Findings) -> list[str]:
    """Ways in which the substitute may have brought more than a sound reply to the step's own brief."""
    assert found.cause is not None
    base, passing_run, doubts = found.lab.base, found.lab.lineup.passing_run, []
    passing = None if passing_run is None else StepTree(base.store.steps(passing_run))
    for swapped in max((seen.replies for seen, _, _ in found.cause.pairs), key=len):
        if (step := base.source_of(swapped)) is None:
            continue
        if passing is not None:
            other = counterpart(base.tree, step.step, passing)
            if other is not None and other.digest not in found.briefs(step):
                doubts.append(
                    f"{place(step)} had another brief in run {passing_run}, so its reply there carries whatever went "
                    "right before it, and perhaps the answer itself."
                )
        elif found.lab.method in ("oracle", "repair") and swapped.origin == "swapped":
            if _hands_over_the_answer(base, step, base.store.plain(swapped.end and swapped.end.output)):
                doubts.append(
                    f"The substitute for {place(step)} holds the expected answer, which its recorded reply made no "
                    "attempt at. It may only have spared a later step its work."
                )
    return doubts + _knows_better(found, found.cause)


def _knows_better(found: Findings, cause: Test) -> list[str]:
    base, doubts = found.lab.base, []
    read = {each.step.step for each in found.lab.suspects if found.lab.agrees(each)}  # By the helper, which kept them.
    steps = (base.tree.steps[each.step] for each in untested(found) if each.step not in read)
    unanswered = [step for step in steps if not _covered(step, found, by_agreement=step.kind != "tool")]
    dag = flow.dag_of(base.store, base.run) if unanswered else None
    for step in (suspect.step for suspect in cause.group):
        fed = set(flow.upstream(dag, step.step) if dag else ()) - {s.step for s in base.tree.ancestors(step.step)}
        fed |= {inner.step for each in [step.step, *fed] for inner in base.tree.descendants(each)}
        feeders = [each for each in unanswered if each.step in fed]
        if feeders and (facts := _facts(base, step, cause, feeders)):
            doubts.append(
                f"The substitute for {place(step)} says what its brief did not ({listing(facts, 4)}), and "
                f"{listing(map(place, feeders), 6)} fed that brief and could not be tested. The fault may lie there."
            )
    return doubts[:2]


def _facts(base: Replacement, step: Step, cause: Test, feeders: Sequence[Step]) -> list[str]:
    """What the tools inside a step told it is part of its brief. Where the step repeated what it was fed and the
    substitute drops that, a word of the question is no better known: a question may name both answers."""

    def replies(pairs: Sequence[Observed]) -> list[Step]:
        won = (each.substitute for each in pairs if each.pair.substitute)
        return [reply for seen in won for reply in seen.replies if reply.opening.source == step.step]

    def said(steps: Sequence[Step]) -> list[Any]:
        return [base.store.plain(each.end and each.end.output) for each in steps]

    worded, inner = replies(cause.pairs), list(base.tree.descendants(step.step))
    tools = [s for r in worded for s in StepTree(base.store.steps(r.run)).descendants(r.step) if s.kind == "tool"]
    briefs = [base.store.plain(each.input) for each in [step, *inner, *worded]]
    told = [*briefs, *said([step, *tools, *(each for each in inner if each.kind == "tool")])]
    dropped, unfed = (set(new_facts(each, said([step]))) for each in (said(worded), said(feeders)))
    if dropped - unfed:
        told = said([step, *feeders, *tools])
    return new_facts(told, said(worded), said(replies(cause.reworded)))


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
