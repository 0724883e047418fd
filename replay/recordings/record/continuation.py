"""`record --continue`: an interrupted run is resumed, so that nothing is paid for, or fired, twice."""

from collections import Counter

from msgspec.structs import replace

from replay.workers.requests import Request
from replay.workers.runner import Runner
from replay_store.records import Run, Step


def continuation(runner: Runner, request: Request) -> Request:
    """The request, made a replay of the attempt at its slot that got furthest, if there is one."""
    attempts = runner.earlier(request.slot)
    if not attempts or attempts[-1].status != "interrupted":
        return request
    family = {run.id: run for run in attempts}
    pending = list(attempts)
    while pending:  # A resume or a trial of one of them may have fired tools too, under --allow.
        replays = runner.store.runs(parent=pending.pop().id)
        pending += [run for run in replays if run.id not in family]
        family |= {run.id: run for run in replays}
    steps = {run: runner.store.steps(run) for run in family}

    def stood_in(step: Step) -> bool:
        return step.end is not None and step.end.closing.stood_in

    def is_real(run: Run) -> bool:
        own = run.purpose in ("record", "resume") and not any(map(stood_in, steps[run.id]))
        return own and (run.parent not in family or is_real(family[run.parent or 0]))

    parent = max((run.id for run in family.values() if is_real(run)), key=lambda run: (len(steps[run]), run))
    known = Counter(step.name for step in steps[parent] if step.kind == "tool")
    ran = [step for run in steps for step in steps[run] if step.kind == "tool" and step.origin == "live"]
    fired = Counter(step.name for step in ran if not stood_in(step))
    return replace(request, plan=replace(request.plan, parent=parent, never_fire=frozenset(fired - known)))
