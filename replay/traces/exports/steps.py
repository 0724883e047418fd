"""TRL's stepwise supervision layout: the task as `prompt`, replies as `completions`, and `labels` for them.

A true label means that the run was shown to pass from there on. The rows end at the swapped step, because the
experiment says nothing of the replies after it.
"""

from pathlib import Path

from replay.labels.annotate import agent_of
from replay.traces.exports.corrections import Correction, corrections_of
from replay.traces.exports.export import Written
from replay.traces.exports.rows import as_text, brief_as_text, write_rows
from replay.wording import count
from replay_store.records import Run, Step
from replay_store.store import Store


def write(store: Store, runs: list[Run], file: Path) -> Written:
    """Two rows for a correction: one ends in the recorded reply, and one in the substitute."""
    found = corrections_of(store, runs)
    first = [each for each in found.usable if not any(_replied_before(each, n) for n in found.fixed[each.run.id])]
    rows, rejected = [], set()
    for each in first:
        prompt = brief_as_text(store.plain(each.run.input))
        before = [_said(step, store.plain(step.end and step.end.output)) for step in _earlier(each)]
        for reply, good in ((each.rejected, False), (each.chosen, True)):
            if good or (each.run.id, each.step.step) not in rejected:
                completions, labels = [*before, _said(each.step, reply)], [*(True for _ in before), good]
                rows.append({"prompt": prompt, "completions": completions, "labels": labels} | each.provenance)
        rejected.add((each.run.id, each.step.step))
    write_rows(rows, file)
    later = len(found.usable) - len(first)
    note = f"Left out: {count(later, 'swap')} in a run that a swap of an earlier reply fixes too."
    return Written(len(rows), "row", [*found.warnings, *([note] if later else [])], found.next)


def _said(step: Step, reply: object) -> str:
    return f"{agent_of(step)}: {as_text(reply)}"


def _ended(step: Step) -> float:
    return step.end.event if step.end else float("inf")


def _replied_before(correction: Correction, number: int) -> bool:
    return _ended(correction.tree.steps[number]) < _ended(correction.step)


def _earlier(correction: Correction) -> list[Step]:
    """The replies of its kind that were given before it began, in the order they came."""
    target, steps = correction.step, correction.tree.steps.values()
    replied = [step for step in steps if step.kind == target.kind and step.end and step.end.error is None]
    return sorted((step for step in replied if _ended(step) < target.event), key=_ended)
