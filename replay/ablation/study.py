"""One experiment over a suite, from loading the program and storing the plan to storing the result."""

import os
import random
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar, cast

from msgspec.structs import replace

from replay.ablation.design import refusals, splits
from replay.ablation.design.configurations import Configuration, Names
from replay.ablation.design.forecast import PastRuns, history_of
from replay.ablation.design.source_scan import read_sources
from replay.ablation.grid.grid import RETRY_RULE, Grid, Place, Planned
from replay.ablation.grid.observations import Measured, require_graded
from replay.ablation.grid.repeats import MOST_RUNS, unrepeated_task
from replay.ablation.grid.sharing import Sharing
from replay.ablation.results import Scope, Split, SuiteResult, Unit
from replay.ablation.scores.inference import units_of
from replay.ablation.scores.measurements import Measurements
from replay.engine import provenance
from replay.inputs.suites import Tasks, read_tasks
from replay.wording import Suggestion, count
from replay.workers.budget import Limits
from replay.workers.programs import Function, program_for
from replay.workers.runner import Runner
from replay_store.codec.encode import encode
from replay_store.database import StorePath
from replay_store.errors import InputError
from replay_store.records import Note
from replay_store.store import Store

R = TypeVar("R", bound=SuiteResult)
T = TypeVar("T")

_EDITED = "The code was edited while the experiment ran, and versions are never pooled."


class Options(Limits, total=False):
    """The keywords of every experiment over a suite."""

    repeats: int
    check: Function | None
    config: Mapping[str, object] | None
    """Settings for every configuration."""
    off: Names
    """Modules held off in every configuration."""
    split: Split | None
    this_suite: bool
    """Intervals speak of these very tasks, and not of new ones like them."""
    unit: Unit | None
    share: bool
    """Whether configurations share the steps that they have in common. True unless given."""
    store: StorePath
    dry_run: bool
    continue_: bool


@contextmanager
def study_of(system: Function, tasks: Tasks, options: Options) -> Iterator["Study"]:
    own = Options.__annotations__.keys() - Limits.__annotations__.keys()
    limits = cast(Limits, {name: value for name, value in options.items() if name not in own})
    with Runner(options.get("store"), "create", limits) as runner:
        yield Study(runner, system, tasks, options)


class Study:
    def __init__(self, runner: Runner, system: Function, tasks: Tasks, options: Options) -> None:
        self.runner, self.options = runner, options
        self.repeats, self.split = options.get("repeats", 1), options.get("split")
        self.this_suite, self.dry_run = options.get("this_suite", False), options.get("dry_run", False)
        if self.repeats < 1:
            raise InputError(f"--repeats must be at least 1, not {self.repeats}.")
        if self.split not in (None, "dev", "held-out") or options.get("unit") not in (None, "task", "family"):
            raise InputError("--split is dev or held-out, and --unit is task or family.")
        self.base = Configuration.of(options.get("off", ()), options.get("config") or {})
        self._tasks_file = os.fspath(tasks) if isinstance(tasks, str | os.PathLike) else "TASKS"
        self._parts: dict[str, Split] = {}
        self.suite = read_tasks(tasks)
        if self.split is not None:
            self.suite, self._parts = splits.part_of(self.suite, self.split, self._stored(splits.settled_in, {}))
        self.unit = options.get("unit")
        self.units = units_of([each.task.family for each in self.suite], self.unit)
        self.code, problems = runner.load(program_for(system, options.get("check")), self.suite)
        self.sources = read_sources(self.code.program)
        self.deterministic = self.code.description.setup.deterministic
        refusals.require_check(self.code)
        refusals.require_reversible(self.code, [*self.base.off, *runner.budget.allowed])
        setup, prices = self.code.description.setup, runner.budget.prices
        history = self._stored(lambda store: history_of(store, prices, setup), PastRuns())
        self.known = refusals.Known(self.code, self.sources, history)
        self.known.require_settings(dict(self.base.settings))
        self.known.require_modules(self.base.off)

        self.metrics: list[str] = []
        """Those that every run must have."""
        self._every_metric = False
        self.flags: list[tuple[str, object]] = []
        """The options that say what is measured, for suggested commands."""
        self.warnings: list[str] = []
        self._edited = False
        self.looks: int | None = None
        self.grid = Grid(runner, self.code, problems, Sharing(options.get("share", True)), self._inspect)
        # In a random order, so that a pilot, or an experiment that is cut short, is a fair sample.
        order = random.Random(0).sample(range(len(problems)), len(problems))
        self.places = [Place(task, repeat) for repeat in range(1, self.repeats + 1) for task in order]

    def _stored(self, read: Callable[[Store], T], otherwise: T) -> T:
        """Reads the store without creating one."""
        if not self.runner.path.exists():
            return otherwise
        return read(self.runner.store)

    def require_metrics(self, names: Sequence[str], *, others: bool = False) -> None:
        """Every run must give these. With `others`, it must give all that any run gives."""
        self.known.require_metrics(names)
        self.metrics, self._every_metric = list(names), others

    def command(self, name: str, *more: str) -> str:
        """A command line that asks another question of the same system and tasks."""
        program, base = self.code.program, self.base
        flags: list[tuple[str, object]] = [
            ("--tasks", self._tasks_file),
            *self.flags,
            ("--check", program.check),
            ("--split", self.split),
            ("--unit", self.options.get("unit")),
            ("--repeats", self.repeats > 1 and self.repeats),
            ("--this-suite", self.this_suite and name != "power"),
            *(("--off", module) for module in sorted(base.off)),
            *(("--config", "=".join(setting)) for setting in base.settings),
        ]
        words = [word for flag, value in flags if value for word in ([flag] if value is True else [flag, str(value)])]
        return shlex.join(["replay", name, program.system, *words, *more])

    def require_repeats(self) -> None:
        if self.this_suite and self.repeats < 2 and not self.deterministic:
            raise InputError(
                "--this-suite measures the noise between repeats, so it needs --repeats 2 or more, unless the "
                "system is declared deterministic=True."
            )

    def _inspect(self, trial: Planned, seen: Measured) -> None:
        if seen.ending == "finished":
            if self._every_metric and not seen.metrics.keys() <= set(self.metrics):
                self.metrics = list(dict.fromkeys([*seen.metrics, *self.metrics]))
                for (place, configuration), earlier in self.grid.cells.items():
                    self._inspect(Planned(place, configuration), earlier)
            where = f"task {self.suite[trial.place.task].task.id}, {trial.configuration.label}"
            require_graded(seen, self.metrics, where)

    # Before the runs

    @property
    def scope(self) -> Scope:
        return "this_suite" if self.this_suite else "new_tasks"

    @property
    def version(self) -> str:
        return encode([self.code.description.digest, self.sources.digest]).digest[:16]

    @property
    def tasks_version(self) -> str:
        tasks = sorted(encode([str(t.id), t.input, t.expected]).digest for t in (each.task for each in self.suite))
        return encode(tasks).digest[:16]

    def foresee(self, result: R, runs: int, bound: str = "") -> R:
        """The result of a dry run. `bound` says how sure the number of runs is, as in "at most "."""
        upkeep = self.known.history.upkeep
        audited = f" Up to {MOST_RUNS} more would confirm that the system is deterministic."
        audited *= self.deterministic and bound != "at most "
        return replace(
            self.describe(result),
            answer=f"This is a dry run. The experiment would take {bound}{count(runs, 'run')}.{audited}",
            tasks=len(self.suite),
            dry_run=True,
            planned_runs=runs,
            planned_cost=upkeep and upkeep.times(runs),
        )

    def begin(self, kind: str, question: str, design: Mapping[str, object]) -> None:
        """Store the plan. Nothing is spent before this."""
        if not self.options.get("continue_"):
            self.known.require_calls(self.runner.budget.max_calls, len(self.suite))
        runner, groups = self.runner, sorted({splits.group_of(each.task) for each in self.suite})
        plan = {
            "question": question,
            "system": self.code.program.system,
            "tasks": [each.task.id for each in self.suite],
            "tasks_version": self.tasks_version,
            "groups": groups,
            "split": self.split,
            "repeats": self.repeats,
            "off": sorted(self.base.off),
            "settings": dict(self.base.settings),
            "scope": self.scope,
            "unit": "task" if self.units is None else "family",
            "share": self.grid.sharing.on,
            "timeout": runner.timeout,
            "retry_rule": RETRY_RULE,
            "code_version": self.version,
            "check_version": self.code.description.setup.check_digest,
            **design,
        }
        runner.begin(kind, plan, continue_=self.options.get("continue_", False))
        # Beside the plan and not in it, so that an experiment can be continued with a larger one.
        budget = runner.store.keep({"max_calls": runner.budget.max_calls, "max_cost": runner.budget.max_cost})
        runner.store.append(Note(kind="budget", key=str(runner.experiment), body=budget, created_at=provenance.now()))
        splits.settle(runner.store, self._parts)
        runner.progress.doing("Measuring")
        if self.units is None and not self.this_suite and (copies := self._copies()):
            self.warnings.append(
                f"The suite holds {count(copies, 'copy', 'copies')} of other tasks, so intervals for new tasks are too "
                "narrow. Keep one of each and use --repeats."
            )
        if self.split == "held-out":
            self.looks, unsplit = splits.looks_at(runner.store, groups)
            if unsplit:
                self.warnings.append(f"{count(unsplit, 'experiment')} with no --split also ran on the held-out tasks.")

    def _copies(self) -> int:
        return len(self.suite) - len({encode([each.task.input, each.task.expected]).digest for each in self.suite})

    # The runs

    def confirm(self, names: frozenset[str]) -> None:
        """Run only until each name is seen to be read, so that a misspelt switch costs little."""
        grid, firsts = self.grid, [place for place in self.places if place.repeat == 1]
        for design in (lambda: [self.base], lambda: [self.base.without(frozenset(grid.seen))]):
            for place in firsts:
                if names - self._modules_so_far:
                    grid.measure(design, [place])
        self.require_read(names)

    @property
    def _modules_so_far(self) -> set[str]:
        return {*self.known.modules, *self.grid.seen}

    def require_read(self, names: frozenset[str]) -> None:
        """A misspelt switch changes nothing, and would be reported as worth nothing."""
        if not self.grid.stopped and (unknown := names - self._modules_so_far):
            raise refusals.unknown_module(min(unknown), self._modules_so_far, after_runs=True)

    def measure(self, design: Callable[[], Sequence[Configuration]], places: Sequence[Place] | None = None) -> None:
        """Fill the places, and hold a system that is declared deterministic to its word."""
        grid, places = self.grid, self.places if places is None else places
        grid.measure(design, places)
        if (
            self.deterministic
            and not grid.stopped
            and (task := unrepeated_task(grid, design, places, self.metrics)) is not None
        ):
            self.deterministic = False
            self.warnings.append(
                f"The system is declared deterministic, but task {self.suite[task].task.id} came out differently when "
                "run again. It is treated as noisy. A seed that is set on import does not hold in an experiment."
            )

    # After them

    def measurements(self, design: Sequence[Configuration], places: Sequence[Place] | None = None) -> Measurements:
        if read_sources(self.code.program).digest != self.sources.digest:
            self.grid.stopped, self._edited = _EDITED, True
        return Measurements(
            self.grid,
            design,
            self.places if places is None else places,
            unit=self.unit,
            this_suite=self.this_suite,
            deterministic=self.deterministic,
        )

    def describe(self, result: R) -> R:
        return replace(
            result,
            system=self.code.program.system,
            repeats=self.repeats,
            scope=self.scope,
            unit="task" if self.units is None else "family",
            units=len(set(self.units or range(len(self.suite)))),
            deterministic=self.deterministic,
            split=self.split,
            held_out_looks=self.looks,
            code_version=self.version,
            check_version=self.code.description.setup.check_digest or "",
        )

    def conclude(self, result: R, found: Measurements) -> R:
        """Add what every result says of itself."""
        result = found.describe(self.describe(result))
        warnings = [*result.warnings, *self.warnings]
        return replace(result, warnings=warnings, cost=self.runner.cost(), experiment=self.runner.experiment)

    def finish(self, result: R, answer: str, warnings: Sequence[str], suggestions: Sequence[Suggestion]) -> R:
        """Give the result its sentences, and store it. An incomplete one says so instead, and is not stored, so that
        the experiment stays open to --continue."""
        if result.stopped is not None:
            advice = "Run it again." if self._edited else "Mend that, and run the same command with --continue."
            return replace(result, answer=f"No verdict. {result.stopped}", next=[Suggestion(advice)])
        if failed := sum(mishap.kind != "outage" for mishap in result.mishaps):
            answer += f" {count(failed, 'run')} of {result.runs_used:,} did not finish, and so failed."
        result = replace(result, answer=answer, warnings=[*warnings, *result.warnings], next=list(suggestions))
        self.runner.finish(result)
        return result
