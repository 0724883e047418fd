"""The bookkeeping of a comparison's trials: which slot each has, and whether it was counted."""

from collections import Counter
from typing import Literal, get_args

from msgspec import Struct

from replay.trials.void import Made
from replay.workers.runner import Runner
from replay_store.records import Run, Status

Side = Literal["pilot", "substitute", "control"]


class Trial(Struct, kw_only=True):
    run: int
    arm: Side
    status: Status
    passed: bool | None
    counted: bool = False
    live_steps: int = 0
    reworded: bool = False
    note: str | None = None
    """Why it was not counted."""


def side_of(run: Run) -> Side | None:
    """The last part of a trial's slot."""
    return next((side for side in get_args(Side) if (run.slot or "").rpartition("/")[2] == side), None)


class Ledger:
    """Slots are handed out in the same order each time, for `--continue`. Stores hold them, so they never change."""

    def __init__(self, runner: Runner, label: str) -> None:
        """`label` tells its slots from those of other comparisons."""
        self._runner, self._label = runner, label
        self._given = Counter[str]()
        self._sides: dict[str | None, Side] = {}
        self._trials: dict[int, Trial] = {}
        self._first_started = len(runner.started)

    def __getitem__(self, run: Run) -> Trial:
        return self._trials[run.id]

    def slot(self, series: str, side: Side) -> str:
        """Within a series, all the trials of a side have the same plan."""
        self._given[series] += 1
        slot = f"{self._label}{series}/{self._given[series]}/{side}"
        self._sides[slot] = side
        return slot

    def enter(self, made: Made) -> Trial:
        run, live = made.run, sum(step.origin == "live" for step in made.steps)
        trial = Trial(run=run.id, arm=self._sides[run.slot], status=run.status, passed=run.passed, live_steps=live)
        trial.reworded = run.end is not None and run.end.details.reworded
        return self._trials.setdefault(run.id, trial)

    def discard(self, why: str) -> None:
        for trial in self._trials.values():
            if trial.arm != "pilot" and trial.note is None:
                trial.counted, trial.note = False, f"Discarded. {why}"

    def trials(self) -> list[Trial]:
        """All of them, with those that started and were never looked at."""
        store = self._runner.store
        for number in self._runner.started[self._first_started :]:
            if number not in self._trials and (run := store.run(number)).slot in self._sides:
                self.enter(Made(run, store.steps(number))).note = "It had started when its pairs were given up."
        return [self._trials[number] for number in sorted(self._trials)]
