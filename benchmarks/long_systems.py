"""Long runs of flaky model steps: a chain of agents, one agent's tool loop, and a model that follows a measured curve.

Replies are prose in one of 512 wordings, so a step that runs live almost never comes back to the recording.
"""

import random
from types import SimpleNamespace

import replay
from benchmarks.planted_systems import numbers

dice = random.Random()

LONGEST = 100
ENTRIES = 99_991
OPENINGS = ["Right.", "Very well.", "Let me see.", "Noted.", "On we go.", "That is clear.", "Good.", "I have read it."]
CLAIMS = ["I think", "I find", "It seems", "I am sure", "It follows", "I would say", "We can see", "I conclude"]
CLOSINGS = ["Go on.", "Over to you.", "That is all.", "Carry on.", "Use that.", "No more.", "Take it.", "So be it."]

world = SimpleNamespace(faulty=None, slip_rate=0.0, curve=None)
"""The step that errs, how often any step slips, and the pass rate on running live from each step."""


def prose(claim):
    return f"{dice.choice(OPENINGS)} {dice.choice(CLAIMS)} that {claim}. {dice.choice(CLOSINGS)}"


def error(k):
    return 7 * (k == world.faulty) + (dice.randint(1, 5) if dice.random() < world.slip_rate else 0)


def check(task, output):
    return numbers(output) == [task.expected]


# The chain


def total_after(k, brief, off_by=0):
    return prose(f"the total is now {numbers(brief)[0] + k + off_by}")


@replay.model
def add(k, brief):
    return total_after(k, brief, error(k))


@replay.agent(name=lambda k, brief: f"clerk_{k}")
def clerk(k, brief):
    return add(k, brief)


@replay.system(check=check)
def chain(start, steps):
    text = f"The total starts at {start}."
    for k in range(1, steps + 1):
        text = clerk(k, text)
    return text


# The tool loop


def entry_after(messages, off_by=0):
    return prose(f"the entry we need is {numbers(messages[-1])[-1] + off_by}")


@replay.model
def decide(messages):
    return entry_after(messages, error(len(messages) // 2 + 1))


@replay.tool(effect="read")
def look_up(entry):
    return f"Entry {entry} refers the reader to entry {(31 * entry + 7) % ENTRIES}."


@replay.agent
def librarian(request, steps):
    messages = [request]
    for _ in range(steps - 1):
        reply = decide(messages)
        messages = [*messages, reply, look_up(numbers(reply)[0])]
    return decide(messages)


@replay.system(check=check)
def tool_loop(start, steps):
    return librarian(f"Follow the references from entry {start}.", steps)


# The measured curve


@replay.model
def reflect(k, so_far):
    """With no curve it leaves the outcome open, which fails. With one, the first step to run live settles it."""
    state = next((word for word in ("sound", "flawed") if word in so_far), "undecided")
    if state == "undecided" and world.curve is not None:
        state = "sound" if dice.random() < world.curve[k] else "flawed"
    return prose(f"the working so far is {state}")


@replay.system(check=lambda task, output: "sound" in output)
def reasoning(steps):
    text = "Solve the problem."
    for k in range(steps):
        text = reflect(k, text)
    return text
