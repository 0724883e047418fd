"""The one place where an experiment's stored result is read.

Release 0.1.0 graded a run again before each swap of a search. After one lenient grade it asked what breaks a run that
had failed, and stored that answer among those on what fixes it. Neither it nor what was built on it says anything.
"""

from typing import Any, TypeVar

import msgspec

from replay_store.records import Experiment
from replay_store.store import Store

T = TypeVar("T")
Json = dict[str, Any]

_TURNED_ROUND = ("breaks", "does_not_break")
_UNSOUND = {
    "verdict": "inconclusive",
    "reason": "The check passed a failed run on grading it again, so a swap asked the opposite question. Run it again.",
}


def stored_result(store: Store, experiment: Experiment) -> Any:
    """As plain JSON. None if it has no result."""
    result = store.plain(experiment.result)
    if isinstance(result, dict) and experiment.kind == "blame":
        _mend_blame(result)
    elif isinstance(result, dict) and experiment.kind == "batch":
        _mend_batch(result)
    return result


def result_as(store: Store, experiment: Experiment, sort: type[T]) -> T:
    return msgspec.convert(stored_result(store, experiment), sort)


def _mend(*entries: Json | None) -> bool:
    """Gives whether any was turned round."""
    turned = [entry for entry in entries if entry and entry.get("verdict") in _TURNED_ROUND]
    for entry in turned:
        entry |= _UNSOUND
    return bool(turned)


def _mend_blame(blame: Json) -> None:
    _mend(*blame.get("suspects", ()))
    runs, unsound = blame.get("results", []), []
    for run in runs:
        if _mend(run.get("swap"), *run.get("suspects", ()), *run.get("combinations", ())):
            run |= _UNSOUND | {"cause": [], "doubts": [], "swap": None}
            unsound.append(run["run"])
    if unsound:
        agents = {agent: [run for run in named if run not in unsound] for agent, named in blame["agents"].items()}
        blame |= {"agents": {agent: named for agent, named in agents.items() if named}, "next": []}
        if len(runs) == 1:
            blame |= _UNSOUND | {"cause": []}
        else:
            blame["reason"] = f"{len(unsound)} of these {len(runs)} searches came to nothing. {_UNSOUND['reason']}"


def _mend_batch(batch: Json) -> None:
    for run in batch.get("results", ()):
        if _mend(run, run.get("swap")):
            run |= _UNSOUND
            if run.get("pooled"):
                batch |= _UNSOUND | {"next": []}
