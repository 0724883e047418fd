"""Which steps one configuration may take from another, on the same task and repeat.

Sharing must leave each configuration's runs distributed as if it had run alone. A reused step does so only if
its input is all that it depends on, so whatever could depend on more is run again:

- an agent's own code, which may read or write state that a module would have changed;
- a tool that does more than read;
- any tool, any method, since `self` is not recorded, and any reader of a file that the run writes, from the first
  point at which the two could differ;
- a model function whose closure, named globals or environment differ, which the engine sees to;
- a method of an object that the recorded calls changed;
- everything, between configurations with different settings, since a setting such as the model's name
  commonly reaches a call through a global or a client and not through its arguments.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from replay.ablation.design.configurations import Configuration
from replay.ablation.grid.observations import Measured
from replay.engine.plans import Plan
from replay_store.records import Step

Parents = dict[Configuration, Configuration | None]


class Sharing(Struct, frozen=True):
    on: bool = True
    sealed: frozenset[str] = frozenset()
    """Modules that may act where no record shows it. Nothing is shared between their on and their off."""

    def allows(self, crossed: frozenset[str]) -> bool:
        return self.on and crossed.isdisjoint(self.sealed)


def parents_of(design: Sequence[Configuration], sharing: Sharing, order: Sequence[str]) -> Parents:
    """For each, the nearest earlier one. Of equals, the one that parts from it latest in `order`."""
    places = {name: at for at, name in enumerate(order)}
    parents: Parents = {}
    for child in design:
        crossings = {each: each.off ^ child.off for each in parents if each.settings == child.settings}
        distances = {
            each: (len(crossed), -min(places.get(name, 0) for name in crossed))
            for each, crossed in crossings.items()
            if sharing.allows(crossed)
        }
        parents[child] = min(distances, key=distances.__getitem__, default=None)
    return parents


def plan_for(configuration: Configuration) -> Plan:
    return Plan(settings=dict(configuration.settings), off=configuration.off, clock="now", same_surroundings=True)


def shared_plan(configuration: Configuration, parent: Measured, steps: Sequence[Step], crossed: frozenset[str]) -> Plan:
    """`steps` are the parent's, and `crossed` names what is off in only one of the two."""
    same_until = _same_until(parent, steps, crossed)
    changing = any(step.kind != "agent" and step.end and step.end.closing.changed_self for step in steps)

    def may_differ(step: Step) -> bool:
        late = not step.end or step.end.event > same_until
        if late and step.end and any(not file.updated for file in step.end.closing.files):
            return True
        if step.kind == "tool" and (late or step.opening.effect != "read"):
            return True
        return step.kind != "agent" and step.opening.method and (late or changing)

    return Plan(
        parent=parent.run,
        reach=frozenset(step.step for step in steps if may_differ(step)),
        enter=frozenset(step.step for step in steps if step.kind == "agent"),
        settings=dict(configuration.settings),
        off=configuration.off,
        clock="now",
        same_surroundings=True,
    )


def _same_until(parent: Measured, steps: Sequence[Step], crossed: frozenset[str]) -> float:
    """The event at which a crossed module was first called. When a switch was read is not recorded."""
    if any(f"switch:{name}" in parent.read for name in crossed):
        return 0
    return next((step.event for step in steps if step.name in crossed), math.inf)


def left_no_trace(
    run: Measured, steps: Sequence[Step], parent: Measured, parents_steps: Sequence[Step], crossed: frozenset[str]
) -> bool | None:
    """Whether what is `crossed` changed neither the output nor any call outside itself, although later calls were
    reused. Either it does nothing, or it acts through state that those calls read. None if nothing later was."""
    ours, theirs = _outside(steps, crossed), _outside(parents_steps, crossed)
    calls = [Counter((step.name, step.digest) for step in each) for each in (ours, theirs)]
    if (calls[0], run.output, run.ending) != (calls[1], parent.output, parent.ending):
        return False
    same_until = _same_until(parent, steps, crossed)
    return any(step.origin == "reused" and step.end and step.end.event > same_until for step in ours) or None


def _outside(steps: Sequence[Step], names: frozenset[str]) -> list[Step]:
    inside: set[int | None] = set()
    for step in steps:
        if step.name in names or step.parent in inside:
            inside.add(step.step)
    return [step for step in steps if step.step not in inside]


def suspects(traceless: Mapping[frozenset[str], bool]) -> set[str]:
    """From whether each set that was crossed always left no trace. A module that left one on its own is cleared."""
    names = {name for crossed, always in traceless.items() if always for name in crossed}
    return {name for name in names if traceless.get(frozenset([name]), True)}


def reason_to_stop(run: Measured, timeout: float | None) -> str | None:
    """What a run that shared steps shows to be unfair about sharing."""
    if run.reused and timeout is not None and run.ending != "timeout" and run.upkeep.seconds > timeout:
        return "A run kept within --timeout only because its shared steps took no time"
    if run.missed_updates:
        return "A call ran on a stateful object that the shared calls had not updated"
    return None
