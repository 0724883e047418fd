"""What a release promised. These tests use public names only, so that they hold wherever the code lives."""

import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FORMAT_1 = Path(__file__).parents[2] / "recordings" / "format-1"


@pytest.fixture
def unpack(project, monkeypatch):
    """Copies one of the committed folders into the working directory, and makes its store the default."""

    def copy(name):
        shutil.copytree(FORMAT_1 / name, project.path, dirs_exist_ok=True)
        monkeypatch.setenv("REPLAY_STORE", "runs.db")

    return copy


@pytest.fixture
def sql():
    def rows(query, *parameters, store="runs.db"):
        with closing(sqlite3.connect(store)) as db:
            return db.execute(query, parameters).fetchall()

    return rows


@pytest.fixture
def model_server(monkeypatch):
    """The server that the recordings were made against."""
    with runpy.run_path(str(FORMAT_1 / "server.py"))["serving"]() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
