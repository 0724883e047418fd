"""Which steps one configuration may take from another, on the same task and repeat.

Sharing must leave each configuration's runs distributed as if it had run alone. Until one of the modules in which two
configurations differ is first met, their runs are the same program, and any step may stand for both. After that, only a
captured request is known to depend on nothing but its input. A body of the user's may read anything, so it is audited
in every run: a sample would miss a module that matters on a few tasks, and could not tell its effect from chance.

A shared step also skips whatever its body would have written. So these run again wherever they are:

- an agent's own code, and a tool that does more than read;
- a step that was seen to change its object, its closure or a global;
- everything, between configurations with different settings, since a setting such as the model's name
  commonly reaches a call through a global or a client and not through its arguments.

A write that was not seen shows in the audit, as a reply that differs for no visible reason: see `unexplained`.
"""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from replay.ablation.design.configurations import Configuration
from replay.ablation.grid.observations import Measured
from replay.engine.plans import Plan
from replay.trials.determinism import reads_the_same
from replay_store.records import Step
from replay_store.store import Store

Parents = dict[Configuration, Configuration | None]


class Sharing(Struct, frozen=True):
    on: bool = True
    sealed: frozenset[str] = frozenset()
    """Modules across which sharing may have changed a reply. Nothing is shared between their on and their off."""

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
    """Under a seed that is set on import, all runs would roll the same dice, and a module that only draws a number
    would shift every later draw in all of them alike."""
    settings = dict(configuration.settings)
    return Plan(settings=settings, off=configuration.off, clock="now", note_surroundings=True, reseed=True)


def shared_plan(configuration: Configuration, parent: Measured, steps: Sequence[Step], crossed: frozenset[str]) -> Plan:
    """`steps` are the parent's, and `crossed` names what is off in only one of the two."""
    same_until = _same_until(parent, steps, crossed)
    late = {step.step for step in steps if not step.end or step.end.event > same_until}
    closings = [(step, step.end.closing) for step in steps if step.end and step.kind != "agent"]
    writers = {step.name for step, closing in closings if closing.changed_surroundings or closing.wrote_shared}
    changing = any(closing.changed_self for _, closing in closings)

    def runs_again(step: Step) -> bool:
        if step.kind == "agent":
            return step.opening.opaque and step.step in late
        if step.kind == "tool" and step.opening.effect != "read":
            return True
        return (
            (step.step in late and step.kind != "model") or step.name in writers or (step.opening.method and changing)
        )

    return replace(
        plan_for(configuration),
        parent=parent.run,
        reach=frozenset(step.step for step in steps if runs_again(step)),
        audit=frozenset(step.step for step in steps if step.kind == "model" and step.step in late),
        enter=frozenset(step.step for step in steps if step.kind == "agent"),
    )


def _same_until(parent: Measured, steps: Sequence[Step], crossed: frozenset[str]) -> float:
    """The event at which a crossed module was first called, or a crossed switch read. A reused step tells of its
    switches only as it ends."""
    switches = {f"switch:{name}" for name in crossed}.intersection(parent.read)
    reused = [(step, step.end.closing.used) for step in steps if step.end and step.origin == "reused"]
    moments = [step.event for step in steps if step.name in crossed]
    moments += [parent.first_read.get(switch, 0) for switch in switches]
    moments += [step.event for step, used in reused if not switches.isdisjoint(used)]
    return min(moments, default=math.inf)


def unexplained(store: Store, steps: Sequence[Step], parents_steps: Sequence[Step]) -> str | None:
    """A model function that was given the same input as in the parent, saw the same, and replied otherwise, after a
    body had been skipped. That may be chance or the module's doing, but also for want of what that body writes."""
    skipped = [s.event for s in steps if s.origin == "reused" and s.kind != "value" and not s.opening.captured]
    sources = {step.step: step for step in parents_steps}
    for step in steps:
        source = sources.get(step.opening.source or 0)
        if skipped and source and step.kind == "model" and step.origin == "live" and step.event > skipped[0]:
            alike = (step.digest, step.opening.sees) == (source.digest, source.opening.sees)
            if alike and not step.opening.captured and not reads_the_same(store, step.end, source.end):
                return step.name
    return None


def reason_to_stop(run: Measured, timeout: float | None) -> str | None:
    """What a run that shared steps shows to be unfair about sharing."""
    if run.reused and timeout is not None and run.ending != "timeout" and run.upkeep.seconds > timeout:
        return "A run kept within --timeout only because its shared steps took no time"
    if run.missed_updates:
        return "A call ran on a stateful object that the shared calls had not updated"
    return None
