"""Judges for `replay judge judges:score` and `replay judge judges:first_deviation --first-deviation`.

They are rule-based: they stand in for a language model with a rubric, and need no key. Like such a model they
can see whether a reply is well formed and follows from its brief, and they miss what takes the database or
a close reading to see. So the planner's tidy, wrong plans get full marks.
"""

import re


def score(case):
    """Gets one reply with its brief, and gives a score from 0 to 1 with a reason."""
    fault = _fault(case.agent, case.brief, case.reply)
    if fault is None:
        return 1
    return {"score": 0.75 if "about" in str(case.reply) else 0.25, "reason": fault}  # Rounding is a small fault.


def first_deviation(run):
    """Gets a whole run, and names the first reply that looks wrong. If none does, it guesses the planner."""
    agents = [step for step in run.steps if step.kind == "agent"]
    for step in agents:
        if fault := _fault(step.name, step.input, step.output):
            return {"step": step.step, "mode": "reply does not follow from brief", "reason": fault}
    planners = [step.step for step in agents if step.name == "planner"]
    return {"step": planners[0], "mode": "wrong plan", "reason": "Nothing else looks wrong."} if planners else None


def _fault(agent, brief, reply):
    if reply is None:
        return "There is no reply."
    if agent == "planner":
        years = sorted(int(year) for year in re.findall(r"20\d\d", brief["question"]))
        if years != sorted(part["year"] for part in reply["parts"]):
            return "The plan does not cover the years in the question."
    if agent == "researcher" and not all(figure and figure > 0 for figure in reply.values()):
        return "A figure is missing."
    if agent == "analyst" and isinstance(reply, str) and reply not in brief["findings"][-1]:
        return f"{reply} is not in the findings."
    if agent in ("writer", "proofreader", "critic") and f" {brief['result']}." not in reply:
        return f"The reply does not give the result, {brief['result']}."
    return None
