import os

import pytest

from tests.capture.http.fixtures import WarmPool, pools

__all__ = ["pools"]


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """Two worker processes on loopback. They start before any test sets a variable or enters its folder."""
    distributed = pytest.importorskip("distributed")
    import dask

    environment = dict(os.environ)
    with (
        dask.config.set({"temporary-directory": str(tmp_path_factory.mktemp("dask"))}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            env={"SHARED_API_KEY": "the-key-of-the-workers", "SHARED_MODEL": "large"},
            silence_logs=50,
        ) as started,
    ):
        for name in os.environ.keys() - environment.keys():  # Dask sets some in the process that starts workers.
            del os.environ[name]
        yield started


@pytest.fixture
def scheduler(cluster):
    cluster.wait_for_workers(2)
    return cluster.scheduler_address


@pytest.fixture
def warm(pools, scheduler, monkeypatch):
    """On this machine, commands share the process that their jobs are forked from."""
    for module in ("replay.workers.runner", "replay.workers.dask.pool"):
        monkeypatch.setattr(f"{module}.ProcessPool", pools.setdefault("cluster", WarmPool()).serving)
