"""Who received the reply at a labelled step."""

from replay.labels.annotate import agent_of
from replay.recordings.reading.flow import dag_of
from replay_store.records import Step
from replay_store.store import Store
from replay_store.trees import StepTree

OUTPUT = "output"
"""Stands for the receiver of a reply that no other agent got."""


def receiver_of(store: Store, run: int, tree: StepTree, number: int) -> str:
    """The first that there is of: an agent that the sender called next, the agent that called the sender, the
    first agent whose brief holds the reply, and the next agent to speak."""
    step = tree.steps[number]
    sender = agent_of(step)
    around = [each for each in [step, *tree.ancestors(number)] if each.kind == "agent"]

    def later(steps: list[Step]) -> list[Step]:
        ended = step.end.event if step.end else step.event
        return [each for each in steps if each.event > ended and each.agent not in (None, sender)]

    if around and (called := later(tree.descendants(around[0].step))):
        return agent_of(called[0])
    if caller := next((each for each in around if each.name != sender), None):
        return caller.name
    others = later(list(tree.steps.values()))
    if len({each.agent for each in others}) > 1 and (recorded := store.run(run)).purpose != "import":
        dag = dag_of(store, recorded)
        edges = dag.out_edges([number, *(each.step for each in around)], data=True)
        readers = {target for _, target, edge in edges if "data" in edge["kinds"]}
        others = [each for each in others if each.step in readers] or others
    return agent_of(others[0]) if others else OUTPUT
