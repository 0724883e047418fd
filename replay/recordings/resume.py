"""`resume`: reuse the start of a run, and run the rest live."""

from typing import Unpack

from msgspec.structs import asdict, replace

from replay.engine.plans import Clock
from replay.recordings.reading.show import RunView, step_of, view_of
from replay.recordings.verify import plan_of
from replay.workers.budget import Cost, Limits, cost_of
from replay.workers.programs import Function, program_of
from replay.workers.requests import Problem, Request
from replay.workers.runner import Runner
from replay_store.database import StorePath
from replay_store.errors import InputError
from replay_store.records import Step
from replay_store.trees import StepTree


class ResumeResult(RunView, frozen=True, kw_only=True):
    """The new run. For a dry run, the old one, with what its live part cost when recorded."""

    cost: Cost
    dry_run: bool = False


def resume(
    run: int,
    *,
    from_step: int | None = None,
    system: Function | None = None,
    check: Function | None = None,
    clock: Clock = "recorded",
    store: StorePath = None,
    dry_run: bool = False,
    **limits: Unpack[Limits],
) -> ResumeResult:
    """Make a new run that reuses what finished before `from_step` started, or else all that finished."""
    with Runner(store, "read" if dry_run else "write", limits) as runner:
        parent = runner.store.run(run)
        if parent.status == "running":
            raise InputError(f"Run {run} is still running. Wait for it to end, or stop it.")
        program = program_of(parent, runner.path, system, check)
        tree = StepTree(runner.store.steps(run))
        plan = plan_of(parent, clock)
        if from_step is not None:
            start = step_of(tree, run, from_step)
            around = frozenset(step.step for step in tree.ancestors(from_step))
            later = frozenset(step.step for step in tree.steps.values() if not _ended_before(step, start))
            plan = replace(plan, enter=around, reach=later - around)
        code, _ = runner.load(program, parent=run)
        live = [step for step in tree.steps.values() if step.step in plan.reach or step.end is None]
        runner.limit_firing(live, 1)
        if dry_run:
            estimate = cost_of(live, runner.budget.prices, all_live=True)
            return ResumeResult(**asdict(view_of(runner.store, parent)), cost=estimate, dry_run=True)
        runner.progress.doing(f"Resuming run {run}")
        made = runner.run(Request(code, Problem.of(parent), "resume", plan, repeat=parent.repeat))
        return ResumeResult(**asdict(view_of(runner.store, made)), cost=runner.cost())


def _ended_before(step: Step, start: Step) -> bool:
    return step.end is not None and step.end.event < start.event
