"""What an experiment keeps of one run."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from replay.ablation.results import Upkeep
from replay.engine.calls.side_calls import SideCall
from replay.inputs.prices import Prices
from replay.trials.void import Fate, Made, fate_of
from replay.wording import near_names
from replay.workers.budget import cost_of
from replay_store.errors import InputError
from replay_store.records import Ref, Run, Status, Step
from replay_store.trees import StepTree

Finish = Literal["finished", "error", "timeout", "crash", "outage", "blocked", "unfinished"]
"""The first four count. An `unfinished` run was stopped by its budget or its command, which is no fault of its own."""


_SOUND: dict[Status, Finish] = {"finished": "finished", "error": "error", "timeout": "timeout"}
_ENDINGS: dict[Fate, Finish] = {
    Fate.DIED: "crash",
    Fate.OUTAGE: "outage",
    Fate.BLOCKED: "blocked",
    Fate.OVERRUN: "blocked",
    Fate.BUDGET: "unfinished",
    Fate.UNFINISHED: "unfinished",
}


class Measured(Struct, frozen=True, kw_only=True):
    run: int
    ending: Finish
    error: str = ""
    metrics: dict[str, float | None] = {}
    check_error: str | None = None
    output: Ref | None = None
    upkeep: Upkeep = Upkeep()
    steps_by_agent: dict[str, int] = {}
    tokens_by_agent: dict[str, int] = {}
    read: tuple[str, ...] = ()
    """Its switches, modules and settings, as `switch:NAME` and so on, in the order first read."""
    first_read: dict[str, int] = {}
    """As `RunDetails.first_used`."""
    reused: int = 0
    reused_calls: int = 0
    missed_updates: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def counts(self) -> bool:
        return self.ending in ("finished", "error", "timeout", "crash")

    @property
    def time_slack(self) -> float:
        """Seconds by which its time may be off. That of reused steps is added back, but reusing takes a little too."""
        return 0.01 + 0.001 * self.reused if self.reused else 0.0


def observe(run: Run, steps: Sequence[Step], prices: Prices, side_calls: Sequence[SideCall] = ()) -> Measured:
    """`side_calls` are those that are to count in its upkeep."""
    if run.end is None:
        return Measured(run=run.id, ending="unfinished")
    details, cost = run.end.details, cost_of(steps, prices, side_calls=side_calls, all_live=True)
    fate, why = fate_of(Made(run, steps))
    tokens = Counter[str]()
    for step in steps:
        if step.agent and step.end:
            tokens[step.agent] += (step.end.input_tokens or 0) + (step.end.output_tokens or 0)
    seconds = run.end.ended_at - (details.began or run.started_at) + seconds_saved(steps)
    return Measured(
        run=run.id,
        ending=_ENDINGS.get(fate) or _SOUND[run.status],
        error=why or run.end.error or "",
        metrics=details.metrics,
        check_error=details.check_error,
        output=run.end.output,
        upkeep=Upkeep(cost.model_calls, cost.input_tokens + cost.output_tokens, max(seconds, 0), cost.money),
        steps_by_agent=dict(Counter(step.agent for step in steps if step.agent and not step.opening.off)),
        tokens_by_agent=dict(tokens),
        read=tuple(details.used or dict.fromkeys(key for s in steps if s.end for key in s.end.closing.used)),
        first_read=details.first_used,
        reused=sum(step.origin == "reused" for step in steps),
        reused_calls=sum(step.origin == "reused" and step.kind == "model" for step in steps),
        missed_updates=details.missed_updates,
        warnings=details.warnings,
    )


def require_graded(seen: Measured, metrics: Sequence[str], where: str) -> None:
    """Leaving such a run out, or calling it 0, could each turn a verdict."""
    if seen.check_error is not None:
        raise InputError(
            f"The check failed on run {seen.run} ({where}): {seen.check_error.rstrip('.')}. It must grade every "
            f"output. See this one with `replay show --run {seen.run}`."
        )
    for metric in metrics:
        if metric not in seen.metrics:
            raise InputError(
                f"The check gave no metric {metric!r} for run {seen.run} ({where}). "
                f"{near_names(metric, seen.metrics, 'metrics')} It must give a number for every output."
            )
        if seen.metrics[metric] is None:
            raise InputError(
                f"The metric {metric!r} is NaN or infinite for run {seen.run} ({where}). Make the check give a "
                "number for every output."
            )


def seconds_saved(steps: Sequence[Step]) -> float:
    """How much longer the run would have taken had its reused steps run. Of those that overlapped, the longest."""
    tree = StepTree(steps)
    saved, longest, open_until = 0.0, 0.0, 0
    for step in steps:
        if step.origin == "reused" and step.end and all(s.origin != "reused" for s in tree.ancestors(step.step)):
            if step.event > open_until:
                saved, longest = saved + longest, 0.0
            longest = max(longest, (step.seconds or 0) - (step.end.ended_at - step.started_at))
            open_until = max(open_until, step.end.event)
    return saved + longest
