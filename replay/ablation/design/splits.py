"""Divides a suite into a part to develop on and a part held out. A family is never divided."""

import hashlib
from collections.abc import Mapping, Sequence

from replay.ablation.results import Split
from replay.engine import provenance
from replay.inputs.suites import SuiteTask
from replay.inputs.tasks import Task
from replay.wording import count
from replay_store.codec.encode import encode
from replay_store.errors import InputError
from replay_store.records import Note
from replay_store.store import Store

HELD_OUT_SHARE = 1 / 3
_NOTE = "split"


def group_of(task: Task) -> str:
    """A task with no family stays with those that have its input."""
    return f"input:{encode(task.input).digest}" if task.family is None else f"family:{task.family}"


def assign(groups: Sequence[str], settled: Mapping[str, Split]) -> dict[str, Split]:
    """A settled group keeps its part, so that a suite which grows moves nothing that has been seen."""
    parts = {group: settled[group] for group in groups if group in settled}
    fresh = sorted(set(groups) - parts.keys(), key=lambda group: hashlib.sha256(ascii(group).encode()).digest())
    wanted = max(1, round((len(parts) + len(fresh)) * HELD_OUT_SHARE)) - list(parts.values()).count("held-out")
    return parts | {group: "held-out" if at < wanted else "dev" for at, group in enumerate(fresh)}


def part_of(
    suite: Sequence[SuiteTask], split: Split, settled: Mapping[str, Split]
) -> tuple[list[SuiteTask], dict[str, Split]]:
    """The tasks of one part, and the part of every group."""
    groups = [group_of(each.task) for each in suite]
    parts = assign(groups, settled)
    part = [each for each, group in zip(suite, groups, strict=True) if parts[group] == split]
    if not part or len(parts) < 2:
        raise InputError(
            "--split keeps each family whole, and that leaves one part empty: the suite has "
            f"{count(len(parts), 'family', 'families')}. Add tasks of other families."
        )
    return part, parts


def settled_in(store: Store) -> dict[str, Split]:
    return {group: part for note in reversed(store.notes(_NOTE)) for group, part in store.plain(note.body).items()}


def settle(store: Store, parts: Mapping[str, Split]) -> None:
    settled = settled_in(store)
    if fresh := {group: part for group, part in parts.items() if group not in settled}:
        store.append(Note(kind=_NOTE, body=store.keep(fresh), created_at=provenance.now()))


def looks_at(store: Store, groups: Sequence[str]) -> tuple[int, int]:
    """How many experiments ran on any of these groups: as the held-out part, and with no split."""
    plans = [store.plain(each.plan) for each in store.experiments()]
    splits = [p.get("split") for p in plans if isinstance(p, dict) and not set(groups).isdisjoint(p.get("groups", ()))]
    return splits.count("held-out"), splits.count(None)
