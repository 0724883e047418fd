"""The bookkeeping of trials: which slot each has, whether it is sound, and whether it was counted."""

import itertools
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from replay.engine import outages
from replay.workers.runner import Runner
from replay_store.records import Run, Status, Step

Arm = Literal["pilot", "substitute", "control"]

MAX_RERUNS = 3
"""Of void pairs and pilots, in one swap."""


class Trial(Struct, kw_only=True):
    run: int
    arm: Arm
    status: Status
    passed: bool | None
    counted: bool = False
    live_steps: int = 0
    note: str | None = None
    """Why it was not counted."""


class Broken(Exception):
    """The experiment can give no verdict."""


class Overrun(Broken):
    """A trial needed more of a stream than was recorded. A wider reach cures that."""


class Ledger:
    """The trials of one swap. Slots are handed out in the same order each time, for `--continue`."""

    def __init__(self, runner: Runner, recorded: Run, steps: Iterable[Step], label: str = "") -> None:
        """The trials replay `recorded`, which has `steps`. `label` tells its slots from those of other swaps."""
        self.warnings: dict[str, None] = {}
        self._runner, self._label = runner, label
        self._recorded, self._recorded_steps = recorded, list(steps)
        self._stage = 0
        self._slots = itertools.count(1)
        self._arms: dict[str | None, Arm] = {}
        self._trials: dict[int, Trial] = {}
        self._reruns = 0
        self._first_started = len(runner.started)

    def __getitem__(self, run: Run) -> Trial:
        return self._trials[run.id]

    def next_stage(self) -> None:
        self._stage += 1
        self._slots = itertools.count(1)

    def slot(self, arm: Arm) -> str:
        slot = f"{self._label}{self._stage}/{next(self._slots)}/{arm}"
        self._arms[slot] = arm
        return slot

    def screen(self, run: Run, steps: list[Step]) -> str | None:
        """List a trial, and give the reason if it is void. Raises Broken if it ends the experiment."""
        self._list(run, steps)
        assert run.end is not None
        details = run.end.details
        self.warnings |= dict.fromkeys(details.warnings)
        if details.stop == "budget":
            raise Broken(run.end.error)
        if outage := outages.unmended(steps) or (run.end.error if details.stop == "outage" else details.outage):
            return f"an outage in {outage}"
        if run.status == "blocked":
            raise (Overrun if details.stop == "overrun" else Broken)(blocked(run))
        if run.status == "interrupted":
            return f"run {run.id} was interrupted: {run.end.error}"
        waited = outages.timed_out(steps, self._recorded_steps) or outages.gave_up(run, self._recorded)
        return waited and f"an outage in {waited}"

    def void(self, runs: list[Run], problem: str) -> None:
        for run in runs:
            self[run].note = f"Void: {problem}"
        self._reruns += 1
        if self._reruns > MAX_RERUNS:
            raise Broken(
                f"Trials were void and run again {MAX_RERUNS} times, and still there was {problem.rstrip('.')}. Try "
                "again when the service is well."
            )

    def count(self, *runs: Run) -> None:
        for run in runs:
            self[run].counted = True

    def discard(self, why: str) -> None:
        for trial in self._trials.values():
            if trial.arm != "pilot" and trial.note is None:
                trial.counted, trial.note = False, f"Discarded. {why}"

    def trials(self) -> list[Trial]:
        """All of them, with those that started and were never looked at."""
        store = self._runner.store
        for number in self._runner.started[self._first_started :]:
            if number not in self._trials and (run := store.run(number)).slot in self._arms:
                self._list(run, store.steps(number)).note = "It had started when its pairs were given up."
        return [self._trials[number] for number in sorted(self._trials)]

    def _list(self, run: Run, steps: list[Step]) -> Trial:
        live = sum(step.origin == "live" for step in steps)
        trial = Trial(run=run.id, arm=self._arms[run.slot], status=run.status, passed=run.passed, live_steps=live)
        return self._trials.setdefault(run.id, trial)


def require_grade(run: Run) -> None:
    if run.end and (error := run.end.details.check_error) is not None:
        raise Broken(f"The check could not grade run {run.id}: {error}. Make it return False for such output.")


def blocked(run: Run) -> str:
    return f"Run {run.id} was blocked. {run.end and run.end.error}"
