"""The task that a Dask worker runs. Dask may run it twice, so it changes nothing outside its own folder."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from replay.extras import require
from replay.wording import listing
from replay.workers.budget import Budget
from replay.workers.dask import files, parcels, survey
from replay.workers.dask.survey import Identity, Project
from replay.workers.jobs import Job
from replay.workers.pool import JobEnd, ProcessPool
from replay.workers.scratch import Scratch
from replay_store.codec import secrets
from replay_store.errors import ReplayError
from replay_store.records import Run
from replay_store.store import Store

IDLE_SECONDS = 30.0

_idle: "dict[_Station, threading.Timer]" = {}
_guard = threading.Lock()


class Order(NamedTuple):
    job: Job
    run: Run
    timeout: float | None
    survey: str
    meter: str
    """The queue on which the command is asked for each live model call."""
    hash_seed: str
    version: str


class Delivery(NamedTuple):
    outcome: JobEnd
    parcel: bytes
    identity: Identity
    home: str


def carry_out(order: Order, project_data: bytes, parcel: bytes) -> Delivery:
    if order.version != survey.version():
        raise ReplayError(f"A worker has replay {survey.version()}, and this is {order.version}. Install the same.")
    project = msgspec.msgpack.decode(project_data, type=Project)
    with closing(Scratch()) as scratch:
        home, store = scratch.path / "files", parcels.unseal(parcel, scratch.path / "parcel.db")
        files.unpack(project.packed.files, home)
        with Store(store, "write") as opened:
            opened.append(order.run)
        job = _local(order.job, project, home, store)
        with _station_for(order) as station:
            if order.survey not in station.identities:
                station.identities[order.survey] = _compare(project.identity, job, station)
            outcome, identity = station.attempt(job, order.timeout), station.identities[order.survey]
        return Delivery(outcome, parcels.seal(store), identity, str(home))


class _Station:
    """A process pool that serves one command's tasks, one at a time."""

    def __init__(self, order: Order) -> None:
        self.meter = order.meter
        self.relay = _Relay(order.meter)
        # Dask gives its workers a hash seed of its own, under which sets would have another order.
        self.pool = ProcessPool(self.relay, {"PYTHONHASHSEED": order.hash_seed})
        self.identities: dict[str, Identity] = {}
        """What was found here, by survey."""

    def attempt(self, job: Job, timeout: float | None) -> JobEnd:
        self.pool.submit(0, job, timeout)
        while not (ended := self.pool.collect()):
            if _is_given_up():
                raise ReplayError("The command has ended.")
        return ended[0]


@contextmanager
def _station_for(order: Order) -> Iterator[_Station]:
    """One is kept a while for the next task, which then pays neither for Python's start nor for its libraries."""
    with _guard:
        station = next((each for each in _idle if each.meter == order.meter), None) or _Station(order)
        if timer := _idle.pop(station, None):
            timer.cancel()
    try:
        yield station
    except BaseException:
        station.pool.close()
        raise
    with _guard:
        timer = _idle[station] = threading.Timer(IDLE_SECONDS, _retire, [station])
        timer.daemon = True
        timer.start()


def _retire(station: _Station) -> None:
    with _guard:
        if _idle.pop(station, None):
            station.pool.close()


def _local(job: Job, project: Project, home: Path, store: Path) -> Job:
    """The job in this machine's terms. Whatever it asks, nothing irreversible fires."""

    def moved(name: str) -> str:
        return files.mirrored(home, name) if name.startswith("/") else name

    program, plan = job.program, job.plan
    settings = {name: secrets.reveal(value) for name, value in plan.settings.items()}
    if unknown := [value for value in settings.values() if "<secret:" in value]:
        raise ReplayError(f"A setting holds a secret, which does not travel: {unknown[0]}. Set it on the workers.")
    return replace(
        job,
        store=str(store),
        program=replace(
            program,
            system=moved(program.system),
            directory=moved(program.directory),
            check=program.check and moved(program.check),
            search_path=tuple(map(moved, project.search_path)),
        ),
        plan=replace(
            plan,
            swaps=tuple(replace(swap, oracle=swap.oracle and moved(swap.oracle)) for swap in plan.swaps),
            settings=settings,
            today=project.today,
            fire=False,
            allow=frozenset(),
        ),
    )


def _compare(wanted: Identity, job: Job, station: _Station) -> Identity:
    """Refuse to measure another program than the command's."""
    plan = replace(job.plan, parent=job.plan.parent or job.run, attempts=())  # Any parent, so that the store is opened.
    names = msgspec.msgpack.encode(list(wanted.variables))
    asking = Job(job.program, job.store, plan=plan, ask=f"{survey.__name__}:identify", question=names)
    report = station.attempt(asking, survey.TIMEOUT).report
    if report is None or report.answer is None:
        why = report.refusal.reason if report and report.refusal else "Its process died."
        raise ReplayError(
            f"The program loads here, but not on a worker, which needs the same packages and variables. {why}"
        )
    found = msgspec.msgpack.decode(report.answer, type=Identity)
    if missing := sorted(wanted.variables.keys() - found.variables.keys()):
        raise ReplayError(
            f"The program may read {listing(missing)}, which is set here and not on a worker. The environment does "
            "not travel: set it where the workers start, or unset it here."
        )
    if found.code != wanted.code:
        raise ReplayError("A worker has other recorded functions than this machine. Install the same package versions.")
    return found


def _is_given_up() -> bool:
    """Dask lets a task's thread run on when nobody wants it any more, and that would go on paying."""
    worker = require("distributed", "cluster").get_worker()
    if worker.status.name in ("closing", "closed", "failed"):  # As when it has lost its scheduler.
        return True
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state not in ("executing", "resumed", "long-running")


class _Relay(Budget):
    """Asks the command's budget, so that one limit holds over all machines."""

    def __init__(self, meter: str) -> None:
        super().__init__({})
        self._meter = meter
        self._name = f"{meter}-{uuid.uuid4().hex}"

    def _queue(self, name: str) -> Any:
        distributed = require("distributed", "cluster")
        return distributed.Queue(name, client=distributed.get_client())

    def refusal(self, tool: str | None = None) -> str | None:
        with closing(self._queue(self._name)) as answers:
            self._queue(self._meter).put(["ask", self._name])
            while not _is_given_up():
                with suppress(TimeoutError):
                    return str(answers.get(timeout=1)) or None
        return "The command has ended."

    def spend(self, model: str | None, input_tokens: int | None, output_tokens: int | None) -> None:
        self._queue(self._meter).put(["spent", model, input_tokens, output_tokens])
