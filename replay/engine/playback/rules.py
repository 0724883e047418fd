"""The rule of replay: given a call and its recorded counterpart, reuse it, enter it, or run it live."""

from typing import Literal, NamedTuple

from replay.engine.definitions import Definition
from replay.engine.plans import Plan
from replay.engine.playback.matcher import Match
from replay_store.codec.likeness import same_text
from replay_store.records import Step

Why = Literal[
    "new",
    "input",
    "world",
    "reach",
    "audit",
    "settings",
    "code",
    "unfinished",
    "unstorable",
    "stateful",
    "rerouted",
]


class Decision(NamedTuple):
    action: Literal["reuse", "enter", "live"]
    why: Why | None = None
    """For `live`: why the recorded step does not serve."""


class Situation(NamedTuple):
    """What the rule must know besides the call and its match."""

    had_steps: bool = False
    encloses_target: bool = False
    off: bool = False
    unstorable: bool = False
    """Today's input could not be stored whole."""
    object_ran_live: bool = False
    """It is a method of a stateful object, an earlier call on which ran live."""
    code_changed: bool = False
    rerouted: bool = False
    """It is, or lies inside, a step whose model calls go to another model."""
    world_differs: bool = False
    """A resource is not in the state in which the recorded step, or one inside it, found it."""
    world_shared: bool = False
    """Steps inside it used resources that it did not hold, while others ran in parallel."""
    run_ended: bool = True
    """The recorded run came to its end, so a step with no end was left behind and not cut short."""


def decide(definition: Definition, match: Match, plan: Plan, situation: Situation) -> Decision:
    step = match.step
    if step is None:
        return Decision("live", "new")
    if situation.off or step.opening.off:
        return Decision("enter") if situation.off == step.opening.off else Decision("live", "settings")

    if is_held(definition, step, plan):
        return Decision("reuse")

    in_reach = step.step in plan.reach
    if definition.kind == "agent" and not definition.opaque and _must_enter(definition, step, situation):
        return Decision("live", "reach") if in_reach else Decision("enter")

    if why := _obstacle(match, step, plan, situation):
        return Decision("live", why)
    can_enter = not definition.opaque and definition.effect != "irreversible"
    if situation.world_shared and can_enter and not in_reach:
        return Decision("enter")  # Only step by step can its use of them be told from the others'.
    if situation.world_differs:
        return Decision("live", "world")
    if definition.effect == "irreversible" and definition.stand_in is None:
        return Decision("reuse")  # It cannot run, so nothing is gained by asking it to.
    if in_reach:
        return Decision("live", "reach")
    if situation.code_changed:
        return Decision("live", "code")
    if situation.object_ran_live:
        return Decision("live", "stateful")
    if situation.rerouted and definition.kind == "model":
        return Decision("live", "rerouted")
    if (situation.encloses_target or (situation.rerouted and situation.had_steps)) and can_enter:
        return Decision("enter")
    if step.step in plan.audit and definition.auditable:
        return Decision("live", "audit")
    return Decision("reuse")


def is_held(definition: Definition, step: Step | None, plan: Plan) -> bool:
    return step is not None and step.step in plan.hold and definition.effect == "irreversible"


def _must_enter(definition: Definition, step: Step, situation: Situation) -> bool:
    """Whether an agent's recorded reply falls short of all that its code does."""
    if definition.rerun or situation.had_steps or situation.unstorable or step.opening.unstorable:
        return True
    closing = step.end and step.end.closing
    return bool(closing and (closing.changed_arguments or closing.changed_self or closing.unstorable or closing.world))


def _obstacle(match: Match, step: Step, plan: Plan, situation: Situation) -> Why | None:
    if situation.unstorable or step.opening.unstorable:
        return "unstorable"
    if not match.exact:
        return "input"
    if step.step in plan.redo:
        return "unfinished"
    if step.end is None:
        return None if situation.run_ended else "unfinished"
    if step.end.closing.unstorable:
        return "unstorable"
    if any(not same_text(value, plan.reading(key)) for key, value in step.end.closing.used.items()):
        return "settings"
    return None
