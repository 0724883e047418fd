"""The part of `check` that runs in a worker, where the user's code is."""

import json
from contextlib import suppress
from typing import Any

from replay.engine.calls.styles import SYNC, drive
from replay.engine.context import current, inside
from replay.engine.definitions import annotation_of
from replay.engine.run_end import read_grade
from replay.engine.systems import System
from replay.inputs.tasks import Task
from replay.values.conversion import Mismatch, conform
from replay_store.codec.decode import decode
from replay_store.codec.exceptions import summary

TRIES = 2


def grade(system: System, question: bytes) -> bytes:
    """For each output of one task: what the check said at each try. That is a bool, or the error that it raised."""
    asked = json.loads(question)
    return json.dumps([[_grade(system, asked, tree) for _ in range(TRIES)] for tree in asked["outputs"]]).encode()


def _grade(system: System, asked: dict[str, Any], tree: Any) -> bool | str:
    assert system.check is not None
    returns = annotation_of(system.function, "return")
    try:
        task = Task(decode(asked["input"]), asked["id"], decode(asked["expected"]), asked["family"])
        output = decode(tree, returns)
        with suppress(Mismatch):
            output = conform(output, returns) if isinstance(output, dict | list) else output
        frame = current()
        with inside(frame and frame.hide("check")):
            passed, metrics = read_grade(drive(SYNC.settle(system.check(task, output))))
    except (Exception, SystemExit) as error:
        return summary(error)
    if passed is None:
        return 'it gives no "passed"'
    return next((f"its metric {name!r} is NaN or infinite" for name in metrics if metrics[name] is None), passed)
