"""Carries out one job, in a process that exists for it alone."""

import asyncio
import dataclasses
import inspect
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from replay.capture import hooks
from replay.engine import context, provenance, run_end
from replay.engine.calls.styles import SYNC, collect, drive
from replay.engine.clock import ProgramClock
from replay.engine.context import Stop
from replay.engine.conversations import Conversation
from replay.engine.definitions import code_name
from replay.engine.journal import Journal
from replay.engine.playback.divergence import Divergence
from replay.engine.playback.playback import Playback
from replay.engine.session import Meter, Session, how_to_classify
from replay.engine.state import dice, files
from replay.engine.systems import System
from replay.engine.unmarked.effects import PROGRAM, effects_of, refusal
from replay.inputs.tasks import Task
from replay.workers import programs, reproduction, task_inputs
from replay.workers.commands.launch import BLIND, Launch
from replay.workers.exits import end_if_forked
from replay.workers.jobs import Description, Job, Refusal, Report
from replay.workers.setting_up import description_of, folders_of, launch_of, load_system, take_over
from replay_store.codec.decode import decode
from replay_store.codec.encode import Encoded, encode_result
from replay_store.errors import DecodeError, InputError, StoreError
from replay_store.records import Effects, Run, RunEnd
from replay_store.store import Store

BACKGROUND_GRACE = 5.0
"""Seconds that threads get to finish after the system has returned."""


class CommandLink(Meter, Protocol):
    """A worker's way back to its command."""

    def imported(self) -> None: ...

    def end_soon(self, report: Callable[[], Report]) -> None:
        """The run was stopped. If the program does not unwind by itself, end it with this report."""


def perform(job: Job, link: CommandLink) -> Report:
    try:
        programs.enter(job.program)
        with ExitStack() as stack:
            stack.enter_context(hooks.installed())
            needs_store = job.run is not None or job.plan.parent is not None
            store = stack.enter_context(Store(job.store, "write" if job.run else "read")) if needs_store else None
            if store is None or (job.run is None and not job.plan.strict):
                return _describe(job, link, store)
            return _Attempt(job, link, store, stack).run()
    except InputError as error:
        return Report(refusal=Refusal("input", str(error)))
    except StoreError as error:
        return Report(refusal=Refusal("store", str(error)))


def _describe(job: Job, link: CommandLink, store: Store | None) -> Report:
    session = Session(Journal(store), job.plan, meter=link if job.metered else None, folders=folders_of(job))
    try:
        return _with_spending(_answer(job, link, session), session)
    except InputError as error:
        return _with_spending(Report(refusal=Refusal("input", str(error))), session)


def _with_spending(report: Report, session: Session) -> Report:
    """For a job that stores nothing."""
    session.side_calls.close()
    stop = session.stopped
    out_of_budget = stop.reason if stop is not None and stop.kind == "budget" else None
    return replace(report, side_calls=tuple(session.side_calls.made), out_of_budget=out_of_budget)


def _answer(job: Job, link: CommandLink, session: Session) -> Report:
    take_over(session)
    system = load_system(job.program, session, launch_of(job, session))
    try:
        if job.inputs or job.ask:
            session.world.start()  # So that a resource which cannot be read is refused before any run.
        if job.ask is not None:
            link.imported()
            return Report(answer=programs.load(job.ask, "question")(system, job.question))
    except Stop as stop:
        raise InputError(stop.reason) from None
    finally:
        session.world.close()
    inputs = [task_inputs.fit(system, where, msgspec.json.decode(text), csv) for where, text, csv in job.inputs]
    oracles = {name: code_name(oracle) for name, oracle in session.oracles.items()}
    return Report(description=description_of(job, system, session), inputs=tuple(inputs), oracles=oracles)


class _Attempt:
    def __init__(self, job: Job, link: CommandLink, store: Store, stack: ExitStack) -> None:
        self.job, self.link, self.store, self.stack = job, link, store, stack
        self.parent = None if job.plan.parent is None else store.run(job.plan.parent)
        playback = None if self.parent is None else Playback(store, self.parent, job.plan)
        journal = Journal(store, job.run, self._store_failed)
        clock, self.began = self._start_clock()
        self.session = Session(
            journal,
            job.plan,
            playback,
            link if job.metered else None,
            folders_of(job),
            clock=clock,
            on_stop=lambda: link.end_soon(self._report_stop),
        )
        self.description: Description | None = None
        self.ungraded: tuple[RunEnd, Encoded] | None = None
        """How the system ended, once its check has been called."""

    def _store_failed(self, error: StoreError) -> None:
        stop = self.session.stop("store", str(error))
        if not self.session.closed:
            raise stop

    def run(self) -> Report:
        session, job, process = self.session, self.job, os.getpid()
        take_over(session)
        row = self.store.run(job.run) if job.run is not None else self.parent
        assert row is not None
        launch = launch_of(job, session)
        if lacking := self._lack_of_leave(row, launch):
            session.stop("blocked", lacking)
            refused = Divergence(what="It was not replayed.", cause=lacking)
            return replace(self._report_stop(), divergence=refused, needs_leave=True, warnings=())
        try:
            system = load_system(job.program, session, launch)
        except Stop:
            return self._report_stop()
        if job.plan.strict:
            self.description = description_of(job, system, session)
        try:
            session.world.start()
        except Stop:
            return self._report_stop()
        task, conversation = self._task(row), None
        if system.session is not None:
            turns = task_inputs.turns_of(system, self._task(row).input, f"Task {task.id}")
            conversation = Conversation(session, system, turns)
        call = conversation.play if conversation else self._call(system, self._task(row))
        self.link.imported()

        session.begin(self.began)
        if job.plan.strict and session.playback and not session.playback.ended and not session.playback.unmet:
            session.stop_at_end()
            return self._report_stop()
        if job.plan.reseed:
            dice.reseed(dice.generators())
        files.watch()
        context.fallback = session.root
        with context.inside(session.root):
            reply = drive(SYNC.run(call))
        end_if_forked(process, reply.error)
        output = encode_result(reply.value)
        if launch and job.plan.strict:  # Only now are its decorators known.
            self.description = description_of(job, system, session)
        if conversation and conversation.turns:
            task = dataclasses.replace(task, input=conversation.turns[-1].input)
        session.wind_down(BACKGROUND_GRACE)
        if (blocked := Path(job.folder, ".blocked")).exists():
            session.stop("blocked", f"{blocked.read_text()} {how_to_classify()}")
        if (elsewhere := Path(job.folder, ".unrecorded")).exists():
            session.warn(
                f"{elsewhere.read_text()} was called in another process, where nothing is recorded, so it runs live "
                "in every replay and no budget counts it. Use threads, or record the call that starts the process."
            )
        context.fallback = session.root.hide()
        check = system.check if job.grade and not self._is_graded() else None
        if check is not None and reply.error is None and session.stopped is None:
            self.ungraded = RunEnd(run=0, status="finished", ended_at=provenance.now()), output
        try:
            end = drive(run_end.conclude(session, SYNC, check, task, reply, output))
        except Stop as stop:
            end = run_end.stopped(stop)
        if launch and end.status == "error":
            details = replace(end.details, traceback=launch.complaint or end.details.traceback or None)
            end = replace(end, output=session.journal.put(encode_result(launch.printed)), details=details)
        return self._report(end, output)

    def _lack_of_leave(self, row: Run, launch: Launch | None) -> str | None:
        """Why the program may not run again. If it may only because it had no effects, it is held to that."""
        plan, meter = self.job.plan, self.session.meter
        if plan.fire and self.parent is None:
            return None
        if launch and not launch.is_python:
            known = Effects(blind=BLIND)
        else:
            known = Effects() if self.parent is None or row.purpose == "experiment" else effects_of(self.parent)
        if plan.program_allowed:
            return meter.refusal(PROGRAM) if meter else None
        self.session.witness.forbids = launch is not None or plan.trace is not None
        return refusal(known)

    def _start_clock(self) -> tuple[ProgramClock | None, float | None]:
        """Modules are imported at the recorded time too. Also gives the time at which the system was called."""
        run = self.parent if self.job.plan.trace is None else self.store.run(self.job.plan.trace)
        if run is None or run.setup.untimed or self.job.plan.clock == "now":
            return None, None
        began = run.end and run.end.details.began
        while run.parent is not None and run.purpose != "import":
            run = self.store.run(run.parent)
        own_clock = began is not None and not 0 <= began - run.started_at < 600  # The program had moved it.
        clock = ProgramClock(began if began and own_clock else run.started_at)
        self.stack.callback(clock.stop)
        return clock, began or next((step.started_at for step in self.store.steps(run.id)), run.started_at)

    def _is_graded(self) -> bool:
        """Whether this verifies a run that today's check has graded. A check may be sampled, so that grade stands."""
        run, today = self.parent, self.description
        if today is None or run is None or run.end is None or run.end.details.check_error is not None:
            return False
        return run.setup.check_digest == today.setup.check_digest

    def _task(self, run: Run) -> Task:
        try:
            return Task(
                decode(self.store.tree(run.input)),
                run.task,
                decode(self.store.tree(run.expected)),
                run.family,
            )
        except DecodeError as error:
            raise InputError(
                f"The input of run {run.id} cannot be rebuilt: {error}. Give the system plain data or data classes."
            ) from None

    def _call(self, system: System, task: Task) -> Callable[[], Any]:
        bound = task_inputs.bind(system, task.input, f"Task {task.id}")

        def call() -> Any:
            result = system.function(*bound.args, **bound.kwargs)
            if inspect.isasyncgen(result):
                return asyncio.run(collect(result))
            if inspect.iscoroutine(result):
                return asyncio.run(result)
            return list(result) if inspect.isgenerator(result) else result

        return call

    def _report_stop(self) -> Report:
        assert self.session.stopped is not None
        return self._report(run_end.stopped(self.session.stopped), None)

    def _report(self, end: RunEnd, output: Encoded | None) -> Report:
        session = self.session
        if self.job.keep and not session.closed and (session.world.all() or self.job.program.workdir):
            with suppress(Stop):
                session.world.keep()
            session.warn(f"The private copies of run {self.job.run} are kept in {self.job.folder}")
            end = replace(end, details=replace(end.details, kept=self.job.folder))
        session.end(end)
        stop = session.stopped
        if stop is not None and stop.kind in ("input", "store"):
            return Report(refusal=Refusal(stop.kind, stop.reason))
        if not self.job.plan.strict:
            return Report()
        assert session.playback is not None
        changed = reproduction.changed_source(session.playback, self.description)
        replayed = self.ungraded if self.ungraded and end.details.stop == "budget" else (end, output)
        report = Report(
            description=self.description,
            divergence=reproduction.divergence(session, *replayed),
            warnings=reproduction.warnings(session, changed),
            changed=changed,
            lapses=(*session.lapses, *reproduction.calls_never_made(session)),
            reused=frozenset(session.playback.reused),
            rehearsed=session.rehearsed,
            passed=end.passed,
            metrics=end.details.metrics,
            check_error=end.details.check_error,
        )
        return _with_spending(report, session)
