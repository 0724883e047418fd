"""Passes replay's own public classes and functions through steps. A store names each by its module."""

import replay

ERRORS = {each.__name__: each for each in (replay.ReplayError, replay.InputError, replay.StoreError)}


@replay.tool(effect="read")
def pose(question):
    return replay.Task(question, id="inner", expected="240", family="sales")


@replay.tool(effect="read")
def fail(name):
    raise ERRORS[name]("It failed.")


@replay.tool(effect="read")
def describe(thing):
    return thing.__name__


@replay.agent
def planner(task, errors, names):
    return "Use the year 2023."


@replay.model
def analyst(plan):
    return "We sold 240 units." if "2024" in plan else "We sold 215 units."


@replay.system(check=lambda task, output: task.expected in output, deterministic=True)
def solve(question):
    task, errors = pose(question), []
    assert type(task) is replay.Task
    for name, error in ERRORS.items():
        try:
            fail(name)
        except error as caught:
            errors.append(caught)
    named = (replay.passthrough, replay.NotReproduced, replay.Resource, replay.Sqlite, replay.Directory, replay.Memory)
    return analyst(planner(task, errors, [describe(each) for each in named]))
