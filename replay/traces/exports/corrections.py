"""Corrections that are fit to train on: the swap beat its control, and the substitute does not leak the answer."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from replay.causes.results import SwapResult
from replay.causes.tested_steps import TestedStep, leaks, tested_steps, with_replays
from replay.trials.checks import all_passed
from replay.values.differences import first_difference, text_of
from replay.wording import Suggestion, count
from replay_store.records import Run, Step
from replay_store.store import Store
from replay_store.trees import StepTree


class Correction(Struct, frozen=True):
    run: Run
    tree: StepTree
    step: Step
    rejected: Any
    chosen: Any
    provenance: dict[str, Any]
    """Columns, each of one type in every row, as Arrow needs."""


class Corrections(Struct, frozen=True):
    usable: list[Correction]
    fixed: dict[int, list[int]]
    """By run, every step at which a swap beat its control, usable or not."""
    warnings: list[str]
    next: list[Suggestion]


def corrections_of(store: Store, runs: list[Run]) -> Corrections:
    usable: dict[tuple[int, int, str], Correction] = {}
    fixed: dict[int, list[int]] = {}
    left_out = Counter[str]()
    among = with_replays(store, runs)
    for found in tested_steps(store, among):
        if found.outcome == "fixes":
            fixed.setdefault(found.run, []).append(found.step)
            if isinstance(made := _correction(store, found), str):
                left_out[made] += 1
            else:
                usable[found.run, found.step, text_of(made.chosen)] = made
        elif found.outcome == "fixes_pooled":
            left_out["with a verdict only for a whole batch; `replay batch --each` gives each run its own"] += 1
        elif found.swap is not None:
            left_out["that did not beat the control"] += 1
    if together := tested_steps(store, among, every_call=True):
        left_out["of every call of an agent, with no verdict on any one reply"] = len(together)
    warnings = [f"Left out: {count(times, 'swap')} {why}." for why, times in left_out.items()]
    suggestions = [] if usable else [Suggestion("Rows come from swaps that fix a run. To find some", "replay clusters")]
    return Corrections([usable[key] for key in sorted(usable)], fixed, warnings, suggestions)


def _correction(store: Store, found: TestedStep) -> Correction | str:
    """Or why there is none. A model or an oracle may reply differently each time, so the chosen reply is one
    that a passing trial really had."""
    swap, run, tree = found.swap, store.run(found.run), StepTree(store.steps(found.run))
    assert swap is not None
    step = tree.steps[found.step]
    if step.end is None or step.end.error is not None or step.end.closing.unstorable or step.opening.unstorable:
        return "of a step with no stored brief or reply to set the substitute against"
    if step.kind not in ("agent", "model"):
        return "of a tool or a value, which no model writes"
    if not all_passed(swap.checks):
        return "whose verdict did not go through every check. Run it again, without --exact-wording"
    swapped = next(_winning_replies(store, swap), None)
    if swapped is None or swapped.end is None or swapped.end.closing.unstorable:
        return "whose substitute was not stored"
    rejected, chosen = store.plain(step.end.output), store.plain(swapped.end.output)
    if first_difference(rejected, chosen) is None:
        return "whose substitute equals the recorded reply"
    if leaks(store, run.id, rejected, chosen):
        return "whose substitute holds the task's expected answer"
    provenance = {
        "run": run.id,
        "task": "" if run.task is None else str(run.task),
        "step": step.step,
        "agent": found.agent,
        "system": run.system,
        "commit": run.setup.commit or "",
        "experiment": found.experiment,
        "trial": swapped.run,
        "pairs": swap.pairs,
        "substitute_passes": swap.substitute_passes,
        "control_passes": swap.control_passes,
    }
    return Correction(run, tree, step, rejected, chosen, provenance)


def _winning_replies(store: Store, swap: SwapResult) -> Iterator[Step]:
    """As worded. Where the outcome is a score, the result shows one that scored better."""
    for trial in swap.trials:
        if trial.arm == "substitute" and trial.counted and not trial.reworded:
            for step in store.steps(trial.run):
                if step.opening.source == swap.step and step.end:
                    if trial.passed if swap.metric == "passed" else store.plain(step.end.output) == swap.substitute:
                        yield step
