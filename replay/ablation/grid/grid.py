"""Runs configurations side by side on a suite, and keeps one observation for each task, repeat and configuration."""

import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from replay.ablation.design.configurations import Configuration
from replay.ablation.grid import sharing
from replay.ablation.grid.observations import Measured, observe
from replay.ablation.grid.sharing import Parents, Sharing
from replay.engine.calls.side_calls import side_calls_of
from replay.wording import count, listing
from replay.workers.requests import Loaded, Problem, Request
from replay.workers.runner import Runner
from replay_store.errors import ReplayError
from replay_store.records import Run

RETRY_PAUSES = (0.5, 2.0)
"""Seconds before each further attempt at a run that met an outage."""
MOST_LOST = 0.1
"""The share of tasks that outages may take from an experiment which still gives verdicts."""
HOPELESS = 10
"""If no configuration finishes on this many places, the program is taken to be broken."""
RETRY_RULE = (
    f"A run that meets an outage is void and is tried {len(RETRY_PAUSES)} more times. After that its task is left "
    f"out of every configuration, and if over {MOST_LOST:.0%} of the tasks are, there is no verdict."
)


class Place(NamedTuple):
    task: int
    """Its position in the suite."""
    repeat: int


class Planned(NamedTuple):
    place: Place
    configuration: Configuration
    parent: Configuration | None = None


class Grid:
    """A row for each place, and a column for each configuration."""

    def __init__(
        self,
        runner: Runner,
        code: Loaded,
        problems: Sequence[Problem],
        policy: Sharing,
        inspect: Callable[[Planned, Measured], None],
    ) -> None:
        """`inspect` sees each observation that counts as it comes, and may raise to end the experiment."""
        self.runner, self.code, self.problems, self.sharing, self._inspect = runner, code, problems, policy, inspect
        self.cells: dict[tuple[Place, Configuration], Measured] = {}
        self.void: list[tuple[Planned, Measured]] = []
        self.lost: set[int] = set()
        """Tasks on which some run met an outage at every attempt."""
        self.read: dict[str, None] = {}
        """Every switch, module and setting that a run has read."""
        self.notes: list[str] = []
        self.stopped: str | None = None
        self.allowance: int | None = None
        """The most runs that may be made."""
        self._crossed: dict[tuple[Place, Configuration], frozenset[str]] = {}
        """For a cell that holds reused steps: what differed in the runs through which they came."""
        self._doubted: dict[frozenset[str], str] = {}
        """What was crossed where the audit found a difference, with the step that showed it."""
        self._out_of_runs = False
        self._unfair: str | None = None
        self._dice = random.Random(0)

    @property
    def seen(self) -> list[str]:
        """The modules and switches found so far."""
        return list(dict.fromkeys(key.partition(":")[2] for key in self.read if not key.startswith("setting:")))

    @property
    def over_budget(self) -> bool:
        return self._out_of_runs or self.runner.budget.exhausted is not None

    def end_within_allowance(self) -> None:
        """To have used every run that was allowed is then no reason to give no verdict."""
        if self._out_of_runs:
            self.stopped, self._out_of_runs = None, False

    def measure(self, design: Callable[[], Sequence[Configuration]], places: Sequence[Place]) -> None:
        """Fill every place with every configuration, one place after another, so that a service which drifts
        affects all alike. The design is asked for again as runs find modules."""
        while self.stopped is None:
            wanted, policy = list(dict.fromkeys(design())), self.sharing
            waves = _waves(sharing.parents_of(wanted, policy, self.seen))
            missing = sum((place, each) not in self.cells for place in places for each in wanted)
            self.runner.progress.expect(self.runner.progress.done + missing)
            for trials in self._schedule(waves, places):
                self.run(trials)
                self._seal_doubted()
                if self._unfair and self.sharing.on:
                    self.stop_sharing(self._unfair)
                if self.stopped or self.sharing != policy or set(design()) != set(wanted):
                    break
            else:
                return

    def _schedule(self, waves: list[Parents], places: Sequence[Place]) -> Iterator[list[Planned]]:
        for start in range(0, len(places), self.runner.jobs):
            if start >= HOPELESS and self.cells and all(seen.ending != "finished" for seen in self.cells.values()):
                self.stopped = "No run finished."
            for wave in waves:
                trials = [
                    Planned(place, child, parent)
                    for place in places[start : start + self.runner.jobs]
                    for child, parent in wave.items()
                    if (place, child) not in self.cells and place.task not in self.lost
                ]
                self._dice.shuffle(trials)
                if any(t.parent and self.cells[t.place, t.parent].ending in ("timeout", "crash") for t in trials):
                    # Its children would get a second try at the very call that it died in.
                    self.stop_sharing("A run timed out or its process died")
                    trials = []
                yield trials

    def run(self, trials: Sequence[Planned]) -> None:
        """Make these runs, under the retry rule."""
        for pause in (0, *RETRY_PAUSES):
            if not trials or self.stopped:
                return
            time.sleep(pause)
            trials = [trial for trial, seen in self._attempt(trials) if self._take(trial, seen)]
        self.lost |= {trial.place.task for trial in trials}
        if len(self.lost) > MOST_LOST * len(self.problems):
            self.stopped = (
                f"Outages took {count(len(self.lost), 'task')} of {len(self.problems)}, at every attempt. "
                f"The last was in {self.void[-1][1].error.rstrip('.')}."
            )

    def _attempt(self, trials: Sequence[Planned]) -> Iterator[tuple[Planned, Measured]]:
        started: list[Planned] = []
        done_before = self.runner.progress.done

        def requests() -> Iterator[Request]:
            for trial in trials:
                if self.allowance is not None and done_before + len(started) >= self.allowance:
                    self.stopped, self._out_of_runs = f"The budget ran out: --budget is {self.allowance}.", True
                if self.stopped is None:
                    started.append(trial)
                    yield self._request(trial)

        # Those that an earlier attempt at the experiment made come back from the store, in their turn.
        with closing(self.runner.run_all(requests())) as runs:
            for at, run in enumerate(runs):
                steps = self.runner.store.steps(run.id)
                own = [call for call in side_calls_of(self.runner.store, run.id) if call.whose == "program"]
                yield started[at], observe(run, steps, self.runner.budget.prices, own)

    def _request(self, trial: Planned) -> Request:
        place, configuration, parent = trial
        plan = sharing.plan_for(configuration)
        if parent is not None:
            source = self.cells[place, parent]
            steps = self.runner.store.steps(source.run)
            plan = sharing.shared_plan(configuration, source, steps, parent.off ^ configuration.off)
        slot = json.dumps([*place, sorted(configuration.off), configuration.settings, plan.parent])
        problem, repeat = self.problems[place.task], max(place.repeat, 1)
        return Request(self.code, problem, "experiment", plan, slot, repeat, stands=self._stands)

    def _stands(self, earlier: Run) -> bool:
        """When continuing, a void run is made again, but one whose process died has had its chance."""
        return observe(earlier, self.runner.store.steps(earlier.id), self.runner.budget.prices).counts

    def _take(self, trial: Planned, seen: Measured) -> bool:
        """Keep an observation. True if the run must be made again."""
        place, configuration, parent = trial
        self.read |= dict.fromkeys(seen.read)
        if seen.ending == "blocked":
            raise ReplayError(
                f"Run {seen.run} ({configuration.label}) was blocked, so nothing is measured. {seen.error}"
            )
        if seen.ending == "outage":
            self.void.append((trial, seen))
        elif seen.ending == "unfinished":
            self.stopped = self.stopped or self.runner.budget.exhausted or f"Run {seen.run} was cut short: {seen.error}"
        else:
            self._inspect(trial, seen)
            self.cells[place, configuration] = seen
            if parent is not None:
                self._note_sharing(trial, parent, seen)
        return seen.ending == "outage"

    def _note_sharing(self, trial: Planned, parent: Configuration, seen: Measured) -> None:
        crossed = parent.off ^ trial.configuration.off
        if seen.reused:
            self._crossed[trial[:2]] = crossed | self._crossed.get((trial.place, parent), frozenset())
        store = self.runner.store
        if name := sharing.unexplained(store, store.steps(seen.run), store.steps(self.cells[trial.place, parent].run)):
            self._doubted.setdefault(crossed, name)
        self._unfair = self._unfair or sharing.reason_to_stop(seen, self.runner.timeout)

    def _seal_doubted(self) -> None:
        while self._doubted:
            crossed, name = self._doubted.popitem()
            self._narrow(
                Sharing(self.sharing.on, self.sharing.sealed | crossed),
                f"{name} gave another reply to the same input with and without {listing(sorted(crossed))}. In case it "
                "reads what a shared step would have written, no steps are shared between those configurations.",
            )

    def stop_sharing(self, reason: str) -> None:
        self._narrow(Sharing(on=False), f"{reason}, so sharing steps would be unfair. Every run was made in full.")

    def _narrow(self, policy: Sharing, note: str) -> None:
        """Forget the cells that shared what may no longer be shared, so that they are measured again."""
        self.sharing = policy
        stale = [cell for cell, crossed in self._crossed.items() if not policy.allows(crossed)]
        for cell in stale:
            del self.cells[cell], self._crossed[cell]
        if stale:
            self.notes.append(note)
            self.runner.progress.announce(note)


def _waves(parents: Parents) -> list[Parents]:
    """Each configuration comes in the wave after its parent's."""
    depths: dict[Configuration | None, int] = {None: -1}
    waves: defaultdict[int, Parents] = defaultdict(dict)
    for child, parent in parents.items():
        depths[child] = depths[parent] + 1
        waves[depths[child]][child] = parent
    return list(waves.values())
