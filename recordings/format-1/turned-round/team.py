"""A team whose check passes one wrong output by mistake, as a model that grades may."""

import os
from pathlib import Path

import replay


def lenient_once(task, output):
    with Path("grades.txt").open("a") as grades:
        grades.write(".")
    return len(Path("grades.txt").read_text()) == int(os.environ.get("LENIENT_AT", 0)) or output == task.expected


@replay.agent
def router(ticket):
    return "sales"


@replay.agent
def desk(route):
    return route


@replay.system(check=lenient_once)
def solve(ticket):
    return desk(router(ticket))
