"""Tasks taken from earlier runs, such as imported traces, for `record --from-runs`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from replay.engine.systems import System
from replay.inputs.suites import SuiteTask
from replay.inputs.tasks import Task
from replay.recordings.reading.runs import Selection, select
from replay.wording import count, glimpse, listing
from replay.workers.jobs import Job, Program
from replay.workers.requests import Loaded, Problem
from replay.workers.runner import Runner
from replay_store.codec.encode import digest_of, encode
from replay_store.errors import InputError
from replay_store.records import Run


class EarlierRuns(NamedTuple):
    code: Loaded
    problems: list[Problem]
    runs: Sequence[Run] = ()
    """The run that each problem came from."""
    warnings: Sequence[str] = ()


def load_sources(
    runner: Runner, program: Program, selection: Selection, path: str | None, answers: list[SuiteTask], *, fire: bool
) -> EarlierRuns:
    """An input that was recorded is used as it is. One from a trace is plain JSON, and is fitted to the system."""
    store, warnings = runner.store, []
    chosen = select(store, selection)
    if not chosen:
        raise InputError("--from-runs names no runs. `replay runs` lists them; `all` takes ungraded ones too.")
    blank = {run.id: None for run in chosen if run.purpose == "import" and store.plain(run.input) is None}
    runs = [run for run in chosen if run.id not in blank]
    if not runs:
        raise InputError(f"The traces do not hold their input (run {listing(blank)}). Give it with --tasks alone.")
    if blank:
        warnings.append(f"Left out, since the trace does not hold the input: run {listing(blank)}.")
    if chats := [run.id for run in runs if run.setup.open_ended]:
        warnings.append(
            f"The conversation of run {listing(chats)} is played again under its own id, on a copy of today's "
            "resources, which may hold its history already. `replay recheck` starts from the recorded state."
        )
    foreign = [run for run in runs if run.purpose == "import" or run.setup.foreign is not None]
    if asking := [run.id for run in foreign if b"<secret:" in store.text(run.input)]:
        raise InputError(
            f"The input of run {listing(asking)} came from elsewhere and holds a <secret:NAME> mark, which would be "
            "filled in from your environment. Leave that run out, or give its input with --tasks alone."
        )

    inputs = {run.id: _part(store.plain(run.input), path, run) for run in runs if path or run.purpose == "import"}
    if any(isinstance(given, dict) and len(given) == 1 for given in inputs.values()):
        # Tracers name each argument, where a system with one parameter is given the value alone.
        [outcome] = runner.attempt([(Job(program, str(runner.path), ask=f"{__name__}:sole_parameter"), None)])
        name = ((report := outcome.checked()) and report.answer) or b""
        lone = {name.decode()}
        inputs |= {n: v[name.decode()] for n, v in inputs.items() if name and isinstance(v, dict) and v.keys() == lone}
    suite = [SuiteTask(Task(given), f"Run {number}") for number, given in inputs.items()]
    code, fitted = runner.load(program, suite, fire=fire)
    ready = {number: problem.input for number, problem in zip(inputs, fitted, strict=True)}

    by_input = {encode(each.task.input).digest: each.task for each in answers}
    problems, unanswered = [], []
    for run in runs:
        digest = encode(inputs[run.id]).digest if run.id in inputs else digest_of(store.tree(run.input))
        task = by_input.get(digest) if store.plain(run.expected) is None else None
        expected = run.expected if task is None else encode(task.expected)
        problems.append(Problem(run.task, ready.get(run.id, run.input), expected, run.family))
        if run.purpose == "import" and task is None and store.plain(run.expected) is None:
            unanswered.append(run.id)
    if unanswered and code.has_check:
        warnings.append(
            f"No expected answer is known for {count(len(unanswered), 'trace')} (run {listing(unanswered)}). A check "
            "that compares with `task.expected` fails them whatever they say: add --tasks FILE with their inputs "
            "and answers."
        )
    return EarlierRuns(code, problems, runs, warnings)


def sole_parameter(system: System, _question: bytes) -> bytes:
    """Runs in a worker."""
    return system.parameters[0].name.encode() if system.takes_whole_input else b""


def _part(whole: Any, path: str | None, run: Run) -> Any:
    value = whole
    for key in path.split(".") if path else ():
        try:
            value = value[int(key)] if isinstance(value, list) else value[key]
        except (LookupError, TypeError, ValueError):
            raise InputError(f"The input of run {run.id} has no part {path}. It is {glimpse(whole, 200)}") from None
    return value
