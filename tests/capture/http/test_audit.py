"""A plan's `audit`, which runs the user's own bodies although they match, and its `hold`."""

import os

import pytest

from replay.engine.plans import Plan, Swap
from replay.workers.jobs import Program
from replay.workers.requests import Problem, Request
from replay.workers.runner import Runner
from replay_store.codec.encode import encode
from tests.capture.http.test_model_calls import BARE

PLANNER = (
    BARE
    + """
@replay.agent
def planner():
    return "old"

seen = {}
"""
)


def replayed(field, **limits):
    """A run in which the planner says "new", with all later steps under this field of the plan; and those steps."""
    with Runner(None, "write", limits) as runner:
        later = frozenset(step.step for step in runner.store.steps(1)[1:])
        plan = Plan(1, swaps=(Swap(1, encode("new").text),), **{field: later})
        code, _ = runner.load(Program("team:solve", os.getcwd()))
        run = runner.run(Request(code, Problem.of(runner.store.run(1)), "trial", plan))
        return run, runner.store.steps(run.id)[1:], runner.store.plain(run.end.output)


def test_an_audit_runs_only_the_users_own_bodies(project, server):
    project.record(
        PLANNER
        + """
def solve(question):
    planner()
    for decorator in (replay.model, replay.agent, replay.tool(effect="read"), replay.agent(opaque=True)):
        decorator(lambda: note("ran"))()
    replay.tool(stand_in=lambda: note("stood in"))(lambda: None)()
    replay.value("id", uuid.uuid4), ask(question)
"""
    )
    _, steps, _ = replayed("audit")
    assert [step.origin for step in steps] == ["live"] * 3 + ["reused"] * 4
    assert [step.opening.captured for step in steps] == [False] * 6 + [True]
    assert (project.notes(), len(server.seen)) == (["ran"] * 3, 1)


SENDERS = """
def prompt(): return "plan: " + seen["plan"] * READS

@replay.model
def blocking():
    for attempt in range(2):
        try:
            return ask(prompt())
        except BaseException as error:
            failure = error
    raise failure

@replay.model
def streaming():
    yield from ask(prompt()).split()

async def sent():
    async with httpx2.AsyncClient(base_url=client.base_url, verify=False) as sender:
        body = dict(model="small", messages=[dict(role="user", content=prompt())])
        return (await sender.post("/chat/completions", json=body)).json()

@replay.model
async def suspending():
    return (await sent())["choices"][0]["message"]["content"]

@replay.model
async def both():
    yield (await sent())["choices"][0]["message"]["content"]

async def solve(question):
    seen["plan"] = planner()
    replies = [blocking(), " ".join(streaming()), await suspending(), *[each async for each in both()]]
    ask(prompt())
    return replies
"""


def test_a_body_that_sends_the_recorded_request_is_reused_at_no_cost(project, server):
    recorded = project.record(PLANNER + "READS = 0" + SENDERS)
    server.take()
    run, steps, output = replayed("audit", max_calls=0)
    assert (run.status, output, server.seen) == ("finished", recorded.output, [])
    assert {step.origin for step in steps} == {"reused"}
    assert {step.end.closing.request for step in steps[:4]} == {steps[4].digest}


def test_a_body_that_sends_another_request_goes_on_live_within_the_budget(project, server):
    server.script = lambda seen: seen.last
    project.record(PLANNER + "READS = 1" + SENDERS)
    _, steps, output = replayed("audit")
    assert ({step.origin for step in steps}, output) == ({"live"}, ["plan: new"] * 4)
    server.take()
    assert (replayed("audit", max_calls=0)[0].end.details.stop, server.seen) == ("budget", [])


@pytest.mark.parametrize("body", ['ask("a") and ask("b")', 'ask("a") + seen["plan"]', 'seen["plan"]'])
def test_a_body_that_does_more_than_pass_one_reply_on_runs_live(project, server, body):
    project.record(PLANNER + f"def solve(q): return seen.update(plan=planner()), replay.model(lambda: {body})()")
    assert [step.origin for step in replayed("audit")[1]] == ["live"]


def test_a_held_tool_gives_its_recorded_reply_whatever_its_input(project, server):
    project.record(
        PLANNER
        + """
def send(text):
    note("fired")
    return text

def solve(question):
    plan = planner()
    return replay.tool(send)(plan), replay.tool(name="save", stand_in=note)(send)(plan)
"""
    )
    run, steps, output = replayed("hold", allow=["send"])
    assert (run.status, output, project.notes()) == ("finished", ["old", "old"], [])
    assert {(step.origin, step.digest) for step in steps} == {("reused", encode({"text": "new"}).digest)}
