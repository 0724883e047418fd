"""A suite of tasks, from a file or from Python."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from replay.inputs.tables import Row, read_rows
from replay.inputs.tasks import Task
from replay.inputs.text import File, name_of
from replay_store.errors import InputError

Tasks = File | Iterable[Task | Mapping[str, Any]]


class SuiteTask(NamedTuple):
    task: Task
    where: str
    from_csv: bool = False
    """Its cells are text, which the system's annotations may turn into something else."""


def read_tasks(source: Tasks) -> list[SuiteTask]:
    """A task with no id gets its position, from 1."""
    if isinstance(source, str | os.PathLike):
        name, rows = name_of(source), read_rows(source, ["input"])
    else:
        name = "The list of tasks"
        rows = [Row(f"Task {n}", dict(t if isinstance(t, Mapping) else vars(t))) for n, t in enumerate(source, 1)]
    if not rows:
        raise InputError(f'{name} holds no tasks. Each needs an "input".')
    suite, first_use = [], dict[str, str]()
    for position, row in enumerate(rows, 1):
        task = _task(row, position)
        if str(task.id) in first_use:
            raise InputError(f"{row.where}: the id {task.id!r} is already used ({first_use[str(task.id)]}).")
        first_use[str(task.id)] = row.where
        suite.append(SuiteTask(task, row.where, row.from_csv))
    return suite


def _task(row: Row, position: int) -> Task:
    if "input" not in row.fields:
        raise InputError(f'{row.where} has no "input".')
    name, family = row.fields.get("id"), row.fields.get("family")
    for field, value in (("id", name), ("family", family)):
        if isinstance(value, list | dict | bool):
            raise InputError(f'{row.where}: "{field}" must be text or a number.')
    if not (type(name) is int and abs(name) < 2**63):
        name = str(position if name is None else name)
    return Task(row.fields["input"], name, row.fields.get("expected"), None if family is None else str(family))
