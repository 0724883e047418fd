"""Writes the demo project and records it."""

import os
import shlex
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from msgspec.structs import asdict, replace

from replay.engine.plans import Plan
from replay.inputs.suites import read_tasks
from replay.recordings.demo import shop
from replay.recordings.reading.runs import ORIGINALS, summary_of
from replay.recordings.record.record import RecordResult, record_problems
from replay.wording import Suggestion
from replay.workers.jobs import Program
from replay.workers.progress import Progress
from replay.workers.runner import Runner
from replay_store.database import DEFAULT_PATH, StorePath
from replay_store.errors import InputError

DEFAULT_DIRECTORY = "replay-demo"
SYSTEM = "team:solve"
FAILED_PLAN = 41


class DemoResult(RecordResult, frozen=True, kw_only=True):
    directory: str
    store: str


def demo(
    directory: str | os.PathLike[str] = DEFAULT_DIRECTORY,
    *,
    store: StorePath = None,
    progress: Callable[[Progress], None] | None = None,
) -> DemoResult:
    """Write a rule-based team, its tasks and its oracles into `directory`, and record it.

    No file is overwritten. If the demo is there and recorded already, nothing is done again.
    """
    home = Path(directory).resolve()
    _write(home)
    store = store or os.environ.get("REPLAY_STORE") or home / DEFAULT_PATH
    suite = read_tasks(home / "tasks.jsonl")
    with Runner(store, "create", {"jobs": min(4, os.cpu_count() or 1), "progress": progress}) as runner:
        earlier = runner.store.runs(purposes=ORIGINALS)[: len(suite)]
        if [(run.system, run.task, run.status) for run in earlier] == [
            (SYSTEM, each.task.id, "finished") for each in suite
        ]:
            recorded = RecordResult(runs=[summary_of(runner.store, run) for run in earlier], planned=len(suite))
        else:
            code, problems = runner.load(Program(SYSTEM, str(home)), suite, fire=True)
            runner.begin("record", {"system": SYSTEM, "demo": True})
            recorded = record_problems(runner, code, problems, Plan(fire=True))
    recorded = replace(recorded, next=_next(directory, recorded.runs[FAILED_PLAN - 1].id))
    return DemoResult(**asdict(recorded), directory=os.fspath(directory), store=str(runner.path))


def _write(home: Path) -> None:
    project = resources.files("replay.recordings.demo") / "project"
    files = {each.name: each.read_bytes() for each in project.iterdir() if each.is_file()}
    files["tasks.jsonl"] = shop.tasks_text().encode()
    for name, content in files.items():
        if (home / name).exists() and (home / name).read_bytes() != content:
            raise InputError(f"{home / name} exists and is not the demo's, so nothing was written. Name a new folder.")
    if home.exists() and not home.is_dir():
        raise InputError(f"{home} is a file. Name a folder for the demo.")
    if (home / "shop.db").exists() and not (home / "team.py").exists():
        raise InputError(f"{home / 'shop.db'} exists and is not the demo's, so nothing was written. Name a new folder.")
    home.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (home / name).write_bytes(content)
    if not (home / "shop.db").exists():
        shop.save(home / "shop.db")


def _next(directory: str | os.PathLike[str], run: int) -> list[Suggestion]:
    elsewhere = Path(directory).resolve() != Path.cwd()
    return [
        *[Suggestion("Go there", f"cd {shlex.quote(os.fspath(directory))}")] * elsewhere,
        Suggestion("Read a failed run", f"replay show --run {run}"),
        Suggestion(
            "Give a worker a perfect reply",
            f"replay swap --run {run} --agent researcher --oracle oracles",
        ),
        Suggestion("Give the planner one", f"replay swap --run {run} --agent planner --with oracle.json"),
    ]
