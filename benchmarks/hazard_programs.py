"""Generated programs with a true fix, for `hazards`.

A program is a planner and then a chain of steps of every sort, which hand the plan on. Some are flaky, and others work
beside them. A hazard lies at one link of the chain.
"""

import contextvars
import io
import os
import random
import sqlite3
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import replay

dice = random.Random()
SORTS = ("model", "tool", "agent", "agent around a model")
REPLIES = [("north", "south"), ("Add up the north's sales.", "Add up the south's sales.")]
world = SimpleNamespace()
_variable = contextvars.ContextVar("plan")


def _in_sqlite():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE notes (text)")
    latest = "SELECT coalesce(max(text), '') FROM notes"
    return lambda x: database.execute("INSERT INTO notes VALUES (?)", [x]), lambda: database.execute(latest).fetchone()[
        0
    ]


def _in_a_file():
    file = Path(tempfile.gettempdir(), f"replay-hazard-{os.getpid()}")
    file.write_text("")
    return file.write_text, file.read_text


def _in_the_environment():
    os.environ["HAZARD"] = ""
    return partial(os.environ.__setitem__, "HAZARD"), lambda: os.environ["HAZARD"]


def _in_a_generator():
    generator = random.Random(0)
    southern = random.Random(True).random()
    return lambda x: generator.seed(1 if "south" in x else 2), lambda: "south" if generator.random() == southern else ""


PLACES = {
    "a global": lambda: (partial(setattr, world, "plan"), lambda: vars(world).get("plan", "")),
    "a closure": lambda: ((box := [""]).append, lambda: box[-1]),
    "a context variable": lambda: (_variable.set("") and _variable.set, _variable.get),
    "a library's object": lambda: ((buffer := io.StringIO()).write, buffer.getvalue),
    "a database in memory": _in_sqlite,
    "a file": _in_a_file,
    "the environment": _in_the_environment,
    "a seeded generator": _in_a_generator,
}
"""Each makes a fresh place, and gives how to write it and how to read it."""
FAILURES = ("ClientError", "BadRequest", "JSONDecodeError", "RuntimeError")
HAZARDS = [
    None,
    *(f"read from {place}" for place in PLACES),
    "left behind by an earlier step",
    "a failing provider",
    "a lost field",
    "a stand-in",
]


@dataclass
class Plan:
    text: str


def generate(hazard):
    links = [dice.choice(SORTS) for _ in range(dice.randint(1, 4))]
    flaky = dice.random() < 0.6
    return {
        "links": links,
        "at": dice.randrange(len(links)),
        "slips": 0.1 / len(links) * flaky,
        "beside": dice.randint(0, 2),
        "replies": dice.choice(REPLIES),
        "hazard": hazard,
        "place": dice.choice(list(PLACES)),
        "failure": dice.choice(FAILURES),
    }


def step(sort, name, body):
    if sort == "agent around a model":
        return replay.agent(name=name)(lambda *given: step("model", f"{name}'s model", body)(*given))
    return {"model": replay.model, "tool": partial(replay.tool, effect="read"), "agent": replay.agent}[sort](name=name)(
        body
    )


def link(program, at, text, plan):
    """Hands the plan on, unless it slips."""
    hazard = program["hazard"] if at == program["at"] else None
    sort, name = program["links"][at], f"link {at}"

    def passing(said):
        return "lost" if dice.random() < program["slips"] else said

    if hazard and hazard.startswith("read from"):
        write, read = PLACES[hazard.removeprefix("read from ")]()
        write(text)
        return step(sort, name, lambda: passing(read()))()
    if hazard == "left behind by an earlier step":
        return step(sort, name, lambda said: passing(said) if "south" in world.index() else "lost")(text)
    if hazard == "a failing provider":

        def ask(said):
            if world.is_down:
                raise type(program["failure"], (Exception,), {})("It could not be served.")
            return passing(said)

        return step(sort, name, ask)(text)
    if hazard == "a lost field":
        return step(sort, name, lambda said, signed: passing(said) if signed else "lost")(
            text, hasattr(plan, "signature")
        )
    return step(sort, name, passing)(text)


def team(program):
    vars(world).pop("plan", None)
    if program["hazard"] == "left behind by an earlier step":
        write, world.index = PLACES[program["place"]]()
        step(("tool", "agent")[program["at"] % 2], "indexer", lambda: write("south") and None)()

    @replay.agent
    def planner() -> Plan:
        plan = Plan(program["replies"][0])
        plan.signature = "signed"
        return plan

    text = (plan := planner()).text
    try:
        for at in range(len(program["links"])):
            text = link(program, at, text, plan)
    except Exception:
        text = "Sorry."
    for number in range(program["beside"]):
        step("model", "worker", lambda _: dice.random() * bool(program["slips"]))(number)
    if program["hazard"] == "a stand-in":
        return replay.tool(name="save", stand_in=lambda _: "saved")(save)(text)
    return text


def save(text):
    """To a server, as it were: the check reads it, and no replay restores it."""
    world.saved = text
    return "saved"


def check(task, output):
    return "south" in (world.saved if output == "saved" else output)


@replay.system(check=check)
def flaky(program):
    return team(program)


@replay.system(check=check, deterministic=True)
def steady(program):
    return team(program)
