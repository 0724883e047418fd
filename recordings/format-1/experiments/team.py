"""A team whose planner overlooks "before", unless the setting `careful` is on.

`exact` is declared deterministic and `solve` is not, so that the store holds the trials of both procedures.
"""

import replay

SALES = {2020: 150, 2021: 175, 2022: 190, 2023: 215, 2024: 240}


@replay.model
def read_year(question, careful):
    return int(question[-5:-1]) - (careful and "before" in question)


@replay.agent(role="supervisor")
def planner(question):
    return {"year": read_year(question, replay.config("careful", False))}


@replay.model
def phrase(year):
    return f"We sold {SALES[year]}"


@replay.agent(role="worker")
def writer(plan):
    return phrase(plan["year"])


@replay.agent(role="critic", off=replay.passthrough)
def editor(draft):
    return f"{draft} units."


def check(task, output):
    return output == f"We sold {task.expected} units."


@replay.system(check=check)
def solve(question):
    return editor(writer(planner(question)))


@replay.system(check=check, deterministic=True)
def exact(question):
    return editor(writer(planner(question)))
