"""Holds a system that is declared deterministic to its word, since its verdicts are given as exact."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from replay.trials.void import Made
from replay_store.codec.encode import from_tree
from replay_store.codec.likeness import same_text
from replay_store.records import Ref, RunEnd, Step, StepEnd
from replay_store.store import Store

SAMPLES = 3
"""How often an oracle or a check must give one answer to be taken for steady."""
End = RunEnd | StepEnd | None


def sign_of_chance(store: Store, first: Made, again: Made, metrics: Sequence[str] = ("passed",)) -> str | None:
    """How a run that should have repeated another did not. `metrics` are those that both were graded on."""
    ends = first.run.end, again.run.end
    if first.run.status != again.run.status or (again.run.status != "timeout" and not same_result(store, *ends)):
        return "the same input gave another output"
    before, now = (end.details.metrics if end else {} for end in ends)
    if any(before.get(metric) != now.get(metric) for metric in metrics):
        return "the check graded the same output differently"
    step = _unsteady_step(store, first.steps, again.steps)
    return step and f"{step.name} (step {step.step}) replied differently to the same input"


def seen_to_repeat(store: Store, recorded: Made, trials: Iterable[Made]) -> set[str]:
    """The names of steps that ran live on a recorded input, and gave the recorded reply."""
    steps = {step.step: step for step in recorded.steps}
    live = ((s, steps.get(s.opening.source or 0)) for trial in trials for s in trial.steps if s.origin == "live")
    return {s.name for s, was in live if was and was.digest == s.digest and reads_the_same(store, s.end, was.end)}


def _unsteady_step(store: Store, first: Sequence[Step], again: Sequence[Step]) -> Step | None:
    around = {step.parent for step in first}
    calls = defaultdict(list)
    for step in first:
        if step.end and step.kind != "value" and step.step not in around:
            calls[step.name, step.digest].append(step)
    for step in again:
        if step.origin == "live" and step.end and not step.end.closing.stood_in:
            same = calls[step.name, step.digest]
            if same and not any(reads_the_same(store, step.end, each.end) for each in same):
                return same[0]
    return None


def same_value(store: Store, a: Ref | None, b: Ref | None) -> bool:
    return a == b or store.holds(a, from_tree(store.tree(b), complete=True))


def same_result(store: Store, a: End, b: End) -> bool:
    """Whether two steps, or two runs, ended with the same output or error."""
    if a is None or b is None:
        return a is b
    return same_text(a.error, b.error) and same_value(store, a.output, b.output)


def reads_the_same(store: Store, a: End, b: End) -> bool:
    """Leaves out what is private to a reply, such as the id that its provider gave it."""
    if a is None or b is None:
        return a is b
    alike = same_value(store, a.output, b.output) or store.plain(a.output) == store.plain(b.output)
    return alike and same_text(a.error, b.error)
