"""The trials of one run in a `recheck`: today's code from the labelled step on, and its controls."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from replay.causes.recheck.rule import Reading, reading
from replay.causes.results import Control
from replay.engine.plans import Plan, Swap
from replay.stats.sequential import Rule, Tally
from replay.trials.ledger import Arm, Broken, Ledger, require_grade
from replay.trials.subjects import same_result
from replay.workers.requests import Loaded, Problem, Request
from replay.workers.runner import Runner
from replay_store.errors import InputError
from replay_store.records import Run, Step
from replay_store.trees import StepTree

REPEATS_SEEN, REPEATS_UNSEEN = 2, 5
"""How often a deterministic system must give its new outcome: if the change can be seen, or the old code is run,
and otherwise."""


class Attempt(NamedTuple):
    run: Run
    steps: list[Step]


@dataclass(frozen=True, kw_only=True)
class Case:
    run: Run
    tree: StepTree
    target: Step | None
    """The labelled step. A run that passed has none, and all of it runs live."""
    plan: Plan
    """A replay under the recorded settings."""
    config: dict[str, str]
    code: Loaded
    old_code: Loaded | None
    changes: list[str]
    """Those that are known before any trial."""
    chance: float

    @cached_property
    def around(self) -> frozenset[int]:
        return frozenset(step.step for step in self.tree.ancestors(self.target.step)) if self.target else frozenset()

    @cached_property
    def shared(self) -> dict[str, str]:
        """By the name of a step, a shared variable that it was seen to change, or a file that it wrote for another."""
        steps = self.tree.steps
        closings = [(step.name, step.end.closing) for step in steps.values() if step.end]
        read = [file for _, closing in closings for file in closing.files if not file.updated]
        files = {steps[n].name: file.name for file in read for n in file.writers if n in steps}
        return files | {name: closing.wrote_shared for name, closing in closings if closing.wrote_shared}

    @cached_property
    def live(self) -> frozenset[int]:
        """All but what ended before the labelled step. Of that, what fills shared state runs too, if it safely can:
        the later steps would find that state missing, or left by another run."""

        def is_held(step: Step) -> bool:
            fills = step.name in self.shared and step.opening.effect in (None, "read") and not step.opening.opaque
            return bool(self.target and step.end and step.end.event < self.target.event and not fills)

        return frozenset(step.step for step in self.tree.steps.values() if not is_held(step)) - self.around

    @cached_property
    def irreversible(self) -> frozenset[int]:
        """A write that used no resource counts as that."""
        effects = {n: self.code.description.effects.get(s.name, s.opening.effect) for n, s in self.tree.steps.items()}
        return frozenset(
            number
            for number, step in self.tree.steps.items()
            if effects[number] == "irreversible"
            or (effects[number] == "write" and not (step.end and step.end.closing.world))
        )


class Rerun:
    """Ask for `requests` and hand their runs to `take`, until it is `done`."""

    def __init__(self, runner: Runner, case: Case, rule: Rule) -> None:
        self.case, self.store, self.rule = case, runner.store, rule
        self.ledger = Ledger(runner, case.run, case.tree.steps.values(), f"{case.run.id}:")
        self.exact = case.code.description.setup.deterministic and case.run.setup.deterministic
        self.attempts: list[Attempt] = []
        self.pairs: list[tuple[Attempt, Attempt]] = []
        self.changes = dict.fromkeys(case.changes)
        self.reading: Reading | None = None
        self.broken: str | None = None
        self._screening = case.target is None and not self.exact

    @property
    def done(self) -> bool:
        return self.reading is not None or self.broken is not None

    @property
    def control(self) -> Control:
        case = self.case
        if self.exact or self._screening:
            return "old_code" if self.exact and self.pairs else "recording"
        return "old_code" if case.old_code else "recorded_reply" if case.target else "recording"

    def turned(self, attempt: Attempt) -> bool:
        """Whether it had the other outcome than the recording."""
        return (attempt.run.passed is True) == self.case.run.failed

    @property
    def paired(self) -> Tally:
        return Tally(len(self.pairs), *(sum(self.turned(pair[arm]) for pair in self.pairs) for arm in (0, 1)))

    def requests(self) -> list[Request]:
        case, target = self.case, self.case.target
        paired = not self.exact and self.control != "recording"
        # Against the recording, a stand-in would be a second change. A call that matches keeps the real reply.
        old = replace(case.plan, enter=case.around, reach=case.live if paired else case.live - case.irreversible)
        new = replace(old, changed_code_live=True, settings=old.settings | case.config)
        requests = [self._request("substitute", case.code, new)]
        if case.old_code and (paired or (self.exact and self.attempts)):
            requests.append(self._request("control", case.old_code, old))
        elif self.control == "recorded_reply" and target and self.rule.finding(self.paired) is None:
            inside = {target.step, *(step.step for step in case.tree.descendants(target.step))}
            kept = replace(new, swaps=(Swap(target.step),), reach=new.reach - inside)
            requests.append(self._request("control", case.code, kept))
        return requests

    def _request(self, arm: Arm, code: Loaded, plan: Plan) -> Request:
        run = self.case.run
        return Request(code, Problem.of(run), "trial", plan, self.ledger.slot(arm), timeout=run.setup.timeout)

    def take(self, runs: list[Run]) -> None:
        """Raises Broken."""
        new, *controls = made = [Attempt(run, self.store.steps(run.id)) for run in runs]
        if problems := [problem for each in made if (problem := self.ledger.screen(*each))]:
            self.ledger.void(runs, problems[0])
            return
        for run in runs:
            require_grade(run)
        self.ledger.count(*runs)
        self.attempts.append(new)
        self.pairs += [(new, control) for control in controls]
        self._note_changed_code(new)
        if self.turned(new) and self._did_as_recorded(new):
            raise Broken(
                f"Run {new.run.id} gave the recorded output and got another grade: it is the check that differs."
            )
        if self.exact:
            self._read_exactly()
        elif self._screening:
            self._read_screen(new)
        else:
            turns = sum(map(self.turned, self.attempts))
            self.reading = reading(len(self.attempts), turns, self.paired, self.control, self.case.chance, self.rule)
        if self.reading == "turned" and self.control == "old_code":
            self._require_working_old_code()

    def _did_as_recorded(self, attempt: Attempt) -> bool:
        """A check may look at what the run wrote, as well as at its output."""

        def writes(steps: Iterable[Step]) -> list[tuple[str, str | None]]:
            return sorted((s.name, s.digest) for s in steps if s.kind == "tool" and s.opening.effect != "read")

        same_output = same_result(self.store, attempt.run.end, self.case.run.end)
        return same_output and writes(attempt.steps) == writes(self.case.tree.steps.values())

    def _note_changed_code(self, attempt: Attempt) -> None:
        recorded = dict(step.opening.code for step in self.case.tree.steps.values() if step.opening.code)
        for step in attempt.steps:
            if (code := step.opening.code) and recorded.get(code[0], code[1]) != code[1]:
                self.changes[f"the source of {step.name}"] = None

    def _read_exactly(self) -> None:
        first, last = self.attempts[0], self.attempts[-1]
        if not self.turned(first):
            self.reading = "not_turned"
        elif not (self.turned(last) and same_result(self.store, first.run.end, last.run.end)):
            warning = "The system is declared deterministic, but is not deterministic. It was tested as any other."
            self.ledger.warnings[warning] = None
            self.exact = False
            self._start_again("The system is not deterministic.")
        elif self.pairs:
            self.reading = "turns_anyway" if self.paired.control else "turned"
        elif len(self.attempts) >= (REPEATS_SEEN if self.changes else REPEATS_UNSEEN):
            self.reading = "turned"

    def _read_screen(self, attempt: Attempt) -> None:
        """A passing task gets one run. Only if that fails is it tested, and the failure that chose it left out."""
        if self.turned(attempt):
            self._screening = False
            self._start_again("Its failure is why the task was tested further.")
        else:
            self.reading = "not_turned"

    def _start_again(self, why: str) -> None:
        self.attempts, self.pairs = [], []
        self.ledger.discard(why)

    def _require_working_old_code(self) -> None:
        """A copy of the old code that lacks a data file or a key would make any change look like a fix."""

        def errors(run: Run, steps: Sequence[Step]) -> dict[str | None, str]:
            ends = [run.end, *(step.end for step in steps)]
            return {end.error_type: end.error for end in ends if end and end.error}

        known = errors(self.case.run, list(self.case.tree.steps.values())).keys()
        controls = [errors(*control) for _, control in self.pairs]
        for kind, error in controls[0].items():
            if kind not in known and all(kind in each for each in controls):
                self.reading = None
                raise Broken(f"Every run of the old code met an error that the recording did not: {error}")


def conduct_all(runner: Runner, reruns: Sequence[Rerun]) -> None:
    """In rounds, so that --jobs has work even where each run needs one trial at a time."""
    while active := [rerun for rerun in reruns if not rerun.done]:
        if runner.budget.exhausted:
            for rerun in active:
                rerun.broken = runner.budget.exhausted
            return
        runner.progress.doing(f"Rechecking: {len(active)} of {len(reruns)} runs are unsettled")
        asked = [(rerun, rerun.requests()) for rerun in active]
        with closing(runner.run_all(request for _, requests in asked for request in requests)) as runs:
            for rerun, requests in asked:
                try:
                    rerun.take([next(runs) for _ in requests])
                except (Broken, InputError) as error:
                    rerun.broken = str(error)
                    if isinstance(error, InputError) or runner.budget.exhausted:
                        break
