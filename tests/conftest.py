import compileall
import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import replay
from replay.workers import pool
from tests.launcher import Launcher, forking_servers, run_command

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Or each process that imports numpy starts threads that spin while they wait.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

ROOT = Path(__file__).parent.parent

if sys.dont_write_bytecode:  # Then each of the thousands of processes that tests start would compile the source.
    for package in ("replay", "store", "cli"):
        compileall.compile_dir(ROOT / package, quiet=1)

PRELUDE = """\
import asyncio, os, random, sys, threading, time, uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
import replay

def note(text):
    with open("notes.txt", "a") as notes:
        notes.write(f"{text}\\n")

def check(task, output):
    return output == task.expected

"""


def pytest_collection_finish():
    gc.freeze()  # What is imported by now stays, so no collection need walk it.


class Project:
    """A user's folder, which is the working directory. In its team.py, `note(text)` proves that a body ran."""

    launcher = None

    def __init__(self, path):
        self.path = path
        self.store = path / "recordings" / "replay.db"

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def team(self, code):
        self.write("team.py", PRELUDE + textwrap.dedent(code))

    def edit(self, old, new, name="team.py"):
        text = (self.path / name).read_text()
        assert old in text
        (self.path / name).write_text(text.replace(old, new))

    def record(self, code=None, input="q", expected=None, **options):
        """Record one task with `team:solve`, forget its notes, and give the run."""
        if code is not None:
            self.team(code)
        self.recorded = replay.record("team:solve", [{"input": input, "expected": expected}], **options)
        self.notes()
        return replay.show(self.recorded.runs[0].id)

    def notes(self):
        """What was noted since the last look."""
        file = self.path / "notes.txt"
        lines = file.read_text().splitlines() if file.exists() else []
        file.unlink(missing_ok=True)
        return lines

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-P", "-m", "replay_cli", *map(str, arguments)], **pipes | options)

    def cli(self, *arguments, status=0, input=None, **options):
        """Run the command in a process of its own. With `options` for Popen, Python starts afresh."""
        if options or not self.launcher.suits(os.environ):
            with self.start(*arguments, stdin=subprocess.PIPE, **options) as process:
                out, err = process.communicate(input, timeout=300)
            code = process.returncode
        else:
            code, out, err = run_command(self.launcher.line, list(map(str, arguments)), input, timeout=300)
        assert code == status, out + err
        assert "Traceback" not in err or str(ROOT / "replay") not in err, err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    @staticmethod
    def wait_for(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)


@pytest.fixture(scope="session", autouse=True)
def _launchers():
    with (
        closing(Launcher("server", pool.server_environment({}))) as servers,
        closing(Launcher("command", os.environ, servers.line.fileno())) as commands,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(pool, "spawn_server", forking_servers(servers.line, pool.spawn_server))
        patch.setattr(Project, "launcher", commands)
        yield


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("REPLAY_STORE", "REPLAY_PRICES"):
        monkeypatch.delenv(name, raising=False)
    return Project(tmp_path)


@pytest.fixture
def demo(project, tmp_path_factory):
    """A copy of the demo in the working directory. It is recorded only once."""
    folder = tmp_path_factory.getbasetemp() / "demo-to-copy"
    if not folder.exists():
        replay.demo(folder)
    shutil.copytree(folder, project.path, dirs_exist_ok=True)
    return project


@pytest.fixture(scope="session")
def public_data():
    """Public logs and problems, which are not in the repository."""
    folder = Path(os.environ.get("REPLAY_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("The public data is absent. Set REPLAY_DATA to its folder.")
    return folder
