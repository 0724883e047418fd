"""Loading a client or a framework takes seconds, so tests share the process that their runs are forked from."""

import pytest

from replay.workers.budget import Budget
from replay.workers.pool import ProcessPool
from replay.workers.runner import Runner
from tests.capture.http.scripted import Server


class WarmPool(ProcessPool):
    """It outlives a command. Each run still has a process of its own."""

    def __init__(self):
        super().__init__(Budget({}))
        self._surveys_left, self._asked = 1000, set()

    def load(self, modules):
        self._to_preload += tuple(name for name in modules if name not in self._asked)
        self._asked.update(modules)

    def serving(self, budget):
        self._budget = budget
        return self

    def close(self):
        if self._workers:
            super().close()


@pytest.fixture(scope="session")
def session_server():
    server = Server()
    yield server
    server.stop()


@pytest.fixture
def server(session_server, monkeypatch):
    session_server.reset()
    for name, value in session_server.environment.items():
        monkeypatch.setenv(name, value)
    return session_server


@pytest.fixture(scope="session")
def pools():
    pools = {}
    yield pools
    for pool in pools.values():
        ProcessPool.close(pool)


@pytest.fixture
def warm(pools, server, monkeypatch):
    def use(name, *modules):
        pool = pools.setdefault(name, WarmPool())
        pool.load(modules)
        monkeypatch.setattr(Runner, "_open_pool", lambda runner, limits: pool.serving(runner.budget))

    return use
