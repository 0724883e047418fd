"""Systems in which a model reads a planner's prose, and how often it gets the task right depends on the wording.

A task says how: `rates` names a row of RATES, and `salt` gives every wording a new pass rate, so that each task is a
fresh draw. The plan's meaning lies in one word, which no rewording touches.
"""

import random

import replay

dice = random.Random()
RATES = {
    "all .5": lambda draw: 0.5,
    ".5 ± .15": lambda draw: min(max(draw.gauss(0.5, 0.15), 0), 1),
    ".5 ± .29": lambda draw: draw.random(),
    "0 or 1, half each": lambda draw: draw.random() < 0.5,
    "0 or 1, a fifth passing": lambda draw: draw.random() < 0.2,
}
RECORDED, PARAPHRASE = "Add up the sales of the north.", "Sum what the north has sold."
FIX = "Add up the sales of the south."


def task(rates=None, effect=None, *, exact_text=False, slips=0.0, workers=0):
    """With `effect`, the pass rates without and with the fix. `slips` is how often the check is wrong."""
    return {
        "setting": {"rates": rates, "effect": effect, "exact_text": exact_text, "salt": dice.random()},
        "slips": slips,
        "workers": workers,
    }


def check(task, output):
    return output != (dice.random() < task.input["slips"])


@replay.agent(role="supervisor")
def planner():
    return RECORDED


def fallible_planner():
    """An oracle that is right four times in five."""
    return FIX if dice.random() < 0.8 else PARAPHRASE


@replay.model
def solver(plan, setting):
    if setting["exact_text"] and plan not in (RECORDED, FIX):
        return False
    if setting["effect"]:
        return dice.random() < setting["effect"]["south" in plan]
    return dice.random() < RATES[setting["rates"]](random.Random(f"{setting['salt']}{plan}"))


@replay.model
def worker(number):
    """It never reads the plan, words its reply afresh each time, and is wrong one time in twenty."""
    return dice.random()


@replay.system(check=check)
def solve(setting, slips, workers):
    solved = solver(planner(), setting)
    return all([solved, *(worker(number) > 0.05 for number in range(workers))])
