"""Stores for the tests of labels and judges."""

import replay
from replay_store.records import Label, Run, RunEnd, Step, StepEnd
from replay_store.store import Store

TEAM = ("lead", "finder", "coder", "checker")


def log(speakers=TEAM, *, passed=False, said=None, store=None, task=None, purpose="import"):
    """Add a flat log of messages, as an import leaves one, and give its number."""
    with Store(store, "create") as opened, opened.transaction():
        task = task or f"t{len(opened.runs()) + 1}"
        question, expected = opened.keep(f"Question {task}"), opened.keep("forty-two")
        run = opened.append(
            Run(system="chat", task=task, input=question, expected=expected, purpose=purpose, started_at=1)
        )
        for at, name in enumerate(speakers, 1):
            reply = opened.keep((said or {}).get(at, f"{name} speaks at {at}"))
            opened.append(Step(run=run, step=at, event=2 * at, kind="agent", name=name, agent=name, started_at=1))
            opened.append(StepEnd(run=run, step=at, event=2 * at + 1, output=reply, ended_at=1))
        opened.append(RunEnd(run=run, status="finished", passed=passed, output=opened.keep("seven"), ended_at=1))
    return run


def label(run, step, author="ann", source="person", **more):
    with Store(None, "write") as opened:
        agent = opened.steps(run)[step - 1].agent
        fields = {"run": run, "step": step, "agent": agent, "author": author, "source": source, "created_at": 1}
        opened.append(Label(**fields | more))


def labelled(steps, speakers=TEAM, **more):
    """One new run for each step, labelled there."""
    for step in steps:
        label(log(speakers), step, **more)


def standing(run):
    return [(each.step, each.mode, each.note, each.substitute) for each in replay.show(run).labels]
