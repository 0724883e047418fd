"""Rule-based teams that do sums, with faults that can be planted in them.

A reply is a number in a random wording, so a sound substitute seldom equals the recorded reply and sets every
later step rolling its dice. Each model call also slips now and then. A site is an agent's name and which of
its calls is meant.
"""

import asyncio
import random
import re
from types import SimpleNamespace

import replay

dice = random.Random()

SLIP_RATE = 0.04
STRONG_MODEL, STRONG_SLIP_RATE = "strong", 0.01
WORDINGS = ["It is {}.", "I make it {}.", "That gives {}.", "So: {}.", "{}, I think."]
ROUNDS, TURNS = 3, 4

RULES = {
    "parser": lambda k, n: n[0] + 1,
    "expander": lambda k, n: 3 * n[0],
    "converter": lambda k, n: 2 * n[0],
    "adjuster": lambda k, n: n[0] + 5,
    "totaller": lambda k, n: n[0] + 11,
    "editor": lambda k, n: n[-1],
    "planner": lambda k, n: 2 * n[0] + 1,
    "worker": lambda k, n: (k + 1) * n[0] + 2,
    "merger": lambda k, n: sum(n),
    "writer": lambda k, n: n[0] + 3,
    "drafter": lambda k, n: n[0] + 10 * k,
    "critic": lambda k, n: int(k < ROUNDS),
    "researcher": lambda k, n: 4 * n[0],
    "checker": lambda k, n: 4 * n[0],
    "reason": lambda k, n: n[0] + k,
    "reader": lambda k, n: n[-1],
}
"""The right reply to the numbers `n` in a brief, on call `k`."""

HABITS = {"converter": 100, "adjuster": -100, "researcher": 9}
"""Errors that never fail a run. The adjuster cancels the converter's, and the checker redoes the researcher's work."""


world = SimpleNamespace(bugs={}, slips={}, flaky=True, said=None, oracle_slips=0.0, check_slips=0.0)
"""By site, the errors that are made every time, and those made only while recording. At temperature 0, `said` holds
the reply to each prompt that has been seen. The last two are how often an oracle, and the check, is wrong."""


def numbers(text):
    return [int(each) for each in re.findall(r"-?\d+", text)]


def worded(number):
    return dice.choice(WORDINGS).format(number)


def right(name, k, brief):
    return RULES[name](k, numbers(brief))


def happens(chance):
    """What cannot happen rolls no dice."""
    return chance > 0 and dice.random() < chance


def sample(name, k, brief, model="usual"):
    if model == STRONG_MODEL:
        return worded(right(name, k, brief) + happens(STRONG_SLIP_RATE))
    if world.said is None:
        return draw(name, k, brief)
    return world.said.setdefault((name, k, brief), draw(name, k, brief))


def draw(name, k, brief):
    error = world.bugs.get((name, k), 0) + world.slips.get((name, k), 0)
    if world.flaky and dice.random() < SLIP_RATE:
        error += dice.randint(1, 5)
    value = right(name, k, brief)
    return worded(value ^ bool(error) if name == "critic" else value + HABITS.get(name, 0) + error)


think = replay.model(name="think")(sample)


@replay.model
async def ponder(name, k, brief, model="usual"):
    await asyncio.sleep(0)
    return sample(name, k, brief, model)


@replay.agent(name=lambda name, brief, k=0: name)
def member(name, brief, k=0):
    return think(name, k, brief)


def check(task, output):
    return (numbers(output) == [task.expected]) != happens(world.check_slips)


@replay.system(check=check)
def chain(question):
    text = question
    for name in ("parser", "expander", "converter", "adjuster", "totaller"):
        text = member(name, text)
    return member("editor", f"{question} {text}")


@replay.agent(role="worker")
async def worker(name, brief, k):
    return await ponder(name, k, brief)


@replay.system(check=check)
async def supervisor(question):
    plan = member("planner", question)
    parts = await asyncio.gather(*(worker("worker", plan, k) for k in (1, 2, 3)))
    return member("writer", member("merger", " ".join(parts)))


@replay.system(check=check)
def critic_loop(question):
    draft = member("planner", question)
    for k in range(1, ROUNDS + 3):
        draft = member("drafter", draft, k)
        if numbers(member("critic", draft, k)) == [0]:
            break
    return member("writer", draft)


@replay.model
def reason(name, brief, k, model="usual"):
    return sample(name, k, brief, model)


@replay.agent
def solver(brief):
    for k in range(1, TURNS + 1):
        brief = reason("reason", brief, k)
    return brief


@replay.agent(role="supervisor")
def team_lead(brief):
    return solver(member("checker", f"{brief} {member('researcher', brief)}"))


@replay.system(check=check)
def nested_team(question):
    return member("writer", team_lead(member("planner", question)))


def fact_about(topic):
    return 7 * topic + 2


@replay.tool(effect="read")
def archive(topic, k=0):
    return f"The archive gives {fact_about(topic) + world.bugs.get(('archive', k), 0)}."


@replay.system(check=check)
def research_desk(question):
    plan = member("planner", question)
    return member("writer", member("reader", f"{plan} {archive(numbers(plan)[0])}"))


SITES = {
    chain: [("parser", 0), ("expander", 0), ("totaller", 0), ("editor", 0)],
    supervisor: [("planner", 0), ("worker", 1), ("worker", 2), ("worker", 3), ("merger", 0), ("writer", 0)],
    critic_loop: [
        ("planner", 0),
        *((name, k) for k in (1, 2) for name in ("drafter", "critic")),
        ("drafter", 3),
        ("writer", 0),
    ],
    nested_team: [("planner", 0), ("checker", 0), *(("reason", k) for k in range(1, TURNS + 1)), ("writer", 0)],
}
"""Where a fault can be planted."""
