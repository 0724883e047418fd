"""Correct agents for `planted_systems`. None knows where a fault is planted, and each costs one model call.

Four can hide an earlier fault: the editor's, which works from the question, the reader's, which knows better than the
archive, and those of the solver and the team lead, which do the work of every step inside them.
"""

import replay
from benchmarks.planted_systems import TURNS, dice, fact_about, happens, numbers, right, worded, world


@replay.model
def expert(reply):
    return worded(numbers(reply)[0] + dice.randint(1, 5)) if happens(world.oracle_slips) else reply


def by_rule(name, brief, k=0):
    return worded(right(name, k, brief))


def correct(name, brief, k=0):
    return expert(by_rule(name, brief, k))


parser = expander = converter = adjuster = totaller = planner = worker = merger = writer = correct
drafter = critic = researcher = checker = correct


def reason(name, brief, k, model=None):
    return correct(name, brief, k)


def editor(name, brief, k=0):
    text = str(numbers(brief)[0])
    for earlier in ("parser", "expander", "converter", "adjuster", "totaller"):
        text = by_rule(earlier, text)
    return expert(text)


def reader(name, brief, k=0):
    return expert(worded(fact_about(numbers(brief)[0])))


def solver(brief):
    for k in range(1, TURNS + 1):
        brief = by_rule("reason", brief, k)
    return expert(brief)


def team_lead(brief):
    return solver(by_rule("checker", brief))
