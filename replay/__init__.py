"""Find which agent caused a failure: record a run, swap one reply, and replay.

The decorators are imported at once, and cost little. Everything else is imported on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from replay.capture.ambient import config, enabled, unrecorded, usage
from replay.capture.decorators import agent, model, tool, value
from replay.capture.definitions import passthrough
from replay.capture.systems import Task, system
from replay_store.errors import InputError, ReplayError, StoreError

if TYPE_CHECKING:
    from replay.adapters.instrumenting import instrument as instrument
    from replay.capture.application import recording as recording
    from replay.causes.batches import batch as batch
    from replay.causes.blaming import blame as blame
    from replay.causes.rechecking import recheck as recheck
    from replay.exports.formats import export as export
    from replay.importers.importing import import_ as import_
    from replay.inspection.diffs import diff as diff
    from replay.inspection.experiments import experiments as experiments
    from replay.inspection.graphs import graph as graph
    from replay.inspection.health import doctor as doctor
    from replay.inspection.listing import runs as runs
    from replay.inspection.views import show as show
    from replay.judging.calibration import calibrate as calibrate
    from replay.judging.estimators import agents as agents
    from replay.judging.judges import judge as judge
    from replay.labels.annotating import annotate as annotate
    from replay.labels.annotating import grade as grade
    from replay.labels.clustering import clusters as clusters
    from replay.replays.resuming import resume as resume
    from replay.replays.verifying import NotReproduced as NotReproduced
    from replay.replays.verifying import verify as verify
    from replay.starter.writing import demo as demo
    from replay.structure.questions.ablate import ablate as ablate
    from replay.structure.questions.check import check as check
    from replay.structure.questions.compare import compare as compare
    from replay.structure.questions.power import power as power
    from replay.structure.questions.shapley import shapley as shapley
    from replay.suites.recorder import record as record
    from replay.swaps.swapping import swap as swap
    from replay.traffic.endpoints import model_endpoint as model_endpoint
    from replay.world.databases import Sqlite as Sqlite
    from replay.world.directories import Directory as Directory
    from replay.world.memories import Memory as Memory
    from replay.world.resources import Resource as Resource

_LAZY = {
    "Directory": "world.directories",
    "Memory": "world.memories",
    "NotReproduced": "replays.verifying",
    "Resource": "world.resources",
    "Sqlite": "world.databases",
    "ablate": "structure.questions.ablate",
    "agents": "judging.estimators",
    "annotate": "labels.annotating",
    "batch": "causes.batches",
    "blame": "causes.blaming",
    "calibrate": "judging.calibration",
    "check": "structure.questions.check",
    "clusters": "labels.clustering",
    "compare": "structure.questions.compare",
    "demo": "starter.writing",
    "diff": "inspection.diffs",
    "doctor": "inspection.health",
    "experiments": "inspection.experiments",
    "export": "exports.formats",
    "grade": "labels.annotating",
    "graph": "inspection.graphs",
    "import_": "importers.importing",
    "instrument": "adapters.instrumenting",
    "judge": "judging.judges",
    "model_endpoint": "traffic.endpoints",
    "power": "structure.questions.power",
    "recheck": "causes.rechecking",
    "record": "suites.recorder",
    "recording": "capture.application",
    "resume": "replays.resuming",
    "runs": "inspection.listing",
    "shapley": "structure.questions.shapley",
    "show": "inspection.views",
    "swap": "swaps.swapping",
    "verify": "replays.verifying",
}

__all__ = [
    "InputError",
    "ReplayError",
    "StoreError",
    "Task",
    "agent",
    "config",
    "enabled",
    "model",
    "passthrough",
    "system",
    "tool",
    "unrecorded",
    "usage",
    "value",
]
__all__ += list(_LAZY)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'replay' has no attribute {name!r}")
        return getattr(importlib.import_module(f"replay.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
