"""Runs jobs in this process, for simulations that need many thousands of runs.

The matching, the store and the trial code are the real ones. Only the process for each run is left out,
so a system used here must keep no state between runs, and nothing can time out.
"""

import os
import sys
import tempfile

from msgspec.structs import replace

from replay.causes.blame.blame import blame_runs
from replay.causes.blame.lab import Lab
from replay.causes.blame.suspects import Supply
from replay.causes.swap.swap import try_swap
from replay.engine import context
from replay.engine.definitions import NOT_GIVEN
from replay.engine.plans import Plan
from replay.inputs.suites import read_tasks
from replay.recordings.substitutes import Source
from replay.trials.replacement import Replacement
from replay.trials.terms import Terms
from replay.workers import worker
from replay.workers.pool import JobEnd
from replay.workers.programs import program_for
from replay.workers.requests import Request
from replay.workers.runner import Runner
from replay_store.trees import StepTree


class _NoLink:
    def imported(self):
        pass

    def end_soon(self, report):
        pass


class InProcessPool:
    def __init__(self):
        self._ended = []

    def submit(self, ticket, job, timeout):
        directory, path, environment = os.getcwd(), list(sys.path), dict(os.environ)
        try:
            with tempfile.TemporaryDirectory() as folder:
                self._ended.append(
                    JobEnd(ticket, worker.perform(replace(job, folder=folder, shared_folder=folder), _NoLink()))
                )
        finally:
            # A worker takes its process over for good.
            os.chdir(directory)
            sys.path[:], context.fallback = path, None
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]

    def collect(self):
        ended, self._ended = self._ended, []
        return ended

    def close(self):
        pass


def runner(store):
    return Runner(store, "create", {}, InProcessPool())


def record(runner, system, task_input, expected=None):
    code, [problem] = runner.load(program_for(system), read_tasks([{"input": task_input, "expected": expected}]))
    return runner.run(Request(code, problem, "record", Plan(fire=True)))


def swap(runner, run, step, substitute=NOT_GIVEN, *, oracle=None, later=False, **terms):
    tree = StepTree(runner.store.steps(run.id))
    swaps = [Source(value=substitute, oracle=oracle).swap_for(runner.store, tree, tree.steps[step])]
    return try_swap(runner, Replacement(runner, run, swaps, Terms(**terms)), later=later)


def blame(runner, run, *, oracle=None, with_run=None, with_model=None, **terms):
    """One run's `RunBlame`. Its cost is that of `runner.started` from here on."""
    supply = Supply(oracle, with_run, with_model)
    subject = Replacement(runner, run, [], Terms(**terms), reroll=supply.method == "reroll")
    return blame_runs(runner, [Lab(runner, subject, supply.lineup(runner, subject), supply.method)])[0]
