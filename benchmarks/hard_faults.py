"""Faults in `planted_systems` that are harder to find: the recording, the substitutes or the check is less kind."""

import asyncio
import inspect
from typing import NamedTuple

from benchmarks import in_process, planted_oracles
from benchmarks.blame_scores import blamed, fresh_runner, scored
from benchmarks.planted_systems import (
    HABITS,
    ROUNDS,
    RULES,
    SITES,
    STRONG_MODEL,
    TURNS,
    critic_loop,
    dice,
    nested_team,
    numbers,
    research_desk,
    right,
    supervisor,
    world,
)

KINDS = ("bug", "slip", "bug", "slip", "two bugs")
ORACLES = {"oracle": planted_oracles.__name__}
EVERY_CALL = {
    supervisor: [("worker", k) for k in (1, 2, 3)],
    critic_loop: [("drafter", k) for k in range(1, ROUNDS + 1)],
    nested_team: [("reason", k) for k in range(1, TURNS + 1)],
}
CANCELLING = {"converter", "adjuster"}


class Part(NamedTuple):
    title: str
    kinds: tuple = KINDS
    sites: dict = SITES
    substitutes: dict = ORACLES
    noisy: bool = False
    """Steps slip while the run is recorded, too."""
    cold: bool = False
    """A prompt always gets the same reply. A slip is then a stumble on one wording, which any other escapes."""
    oracle_slips: float = 0.0
    check_slips: float = 0.0


PARTS = {
    "noise": [Part("recorded with the noise on", noisy=True)],
    "cold": [Part("temperature 0", cold=True)],
    "oracles": [Part("oracles wrong one time in five", oracle_slips=0.2)],
    "check": [Part("a check wrong one time in ten", check_slips=0.1)],
    "tools": [
        Part("a stale tool with no oracle", ("bug",), {research_desk: [("archive", 0)]}),
        Part(
            "a sound tool with no oracle",
            ("bug", "slip"),
            {research_desk: [("planner", 0), ("reader", 0), ("writer", 0)]},
        ),
    ],
    "every-call": [Part("a fault in every call", ("every call",), EVERY_CALL)],
    "model": [Part("--with-model", substitutes={"with_model": STRONG_MODEL})],
    "reroll": [
        Part("re-rolling a slip", ("slip",), substitutes={}),
        Part("re-rolling a bug, which it cannot find", ("bug",), substitutes={}),
    ],
}


def site_of(store, step):
    return step.name, store.plain(step.input).get("k")


def plant(runner, system, kind, part):
    """A failed run, and the steps of its planted faults."""
    sites = part.sites[system]
    while True:
        vars(world).update(bugs={}, slips={}, flaky=False, said=None, oracle_slips=0.0, check_slips=0.0)
        question = f"Start from {dice.randint(20, 99)}."
        answer = asyncio.run(system(question)) if inspect.iscoroutinefunction(system) else system(question)
        if kind == "every call":
            faults = dict.fromkeys(sites, 7)
        else:
            faults = dict(zip(dice.sample(sites, 2 if kind == "two bugs" else 1), (7, 13), strict=False))
        (world.slips if kind == "slip" else world.bugs).update(faults)
        world.flaky, world.said = part.noisy, {} if part.cold else None
        run = in_process.record(runner, system, question, numbers(answer)[0])
        steps = [s.step for s in runner.store.steps(run.id) if site_of(runner.store, s) in faults]
        if len(steps) == len(faults):  # A critic that stops early can keep the second from happening.
            assert run.passed is False
            vars(world).update(slips={}, flaky=True, oracle_slips=part.oracle_slips, check_slips=part.check_slips)
            return run, steps


def deviations(store, run):
    """The steps that broke their rule, beyond their habit. Nothing rests on the researcher's reply."""
    for step in store.steps(run.id):
        if step.name in RULES and step.name != "researcher":
            given, [said] = store.plain(step.input), numbers(store.plain(step.end.output))
            if said != right(step.name, given["k"], given["brief"]) + HABITS.get(step.name, 0):
                yield step.step


def search(runner, system, kind, part):
    run, planted = plant(runner, system, kind, part)
    found, calls = blamed(runner, run, **part.substitutes)
    steps = {step.step: step for step in runner.store.steps(run.id)}
    named = {culprit.step for culprit in found.cause}
    if part.noisy:
        # Later slips go away once the first fault is mended. Of two habits that cancel, neither can be mended alone.
        faulty = set(deviations(runner.store, run))
        if any(steps[step].name in CANCELLING for step in faulty):
            faulty |= {step.step for step in steps.values() if step.name in CANCELLING}
        score = scored(found, calls, faulty)
        return score._replace(exact=not score.wrong and min(faulty) in named)
    if kind == "every call" and named == {steps[step].parent for step in planted}:
        return scored(found, calls, named)  # The agent whose every model call is wrong.
    return scored(found, calls, planted)


def simulate(part, runs):
    dice.seed(part.title)
    systems = list(part.sites)
    with fresh_runner() as runner:
        return [
            search(runner, systems[at % len(systems)], part.kinds[at % len(part.kinds)], part) for at in range(runs)
        ]
