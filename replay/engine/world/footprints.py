"""What one step needs of the world, and what it leaves there."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from replay.engine.calls.replies import Reply
from replay.engine.playback.pacer import SLACK
from replay.engine.state.mutations import ATOMS
from replay.engine.world import locks
from replay.engine.world.world import Held
from replay_store.records import Step, Touch
from replay_store.trees import StepTree, events

if TYPE_CHECKING:
    from replay.engine.calls.steps import OpenStep

_PATIENCE_AFTER_SWAP = 0.5


class Recorded(NamedTuple):
    """The states that a recorded step and those inside it found, and those that they left, by resource."""

    found: dict[str, str]
    left: dict[str, str]


def recorded_footprint(tree: StepTree, step: Step) -> Recorded:
    ended = [(each.event, each.end) for each in [step, *tree.descendants(step.step)] if each.end]
    found = {key: touch.before for _, end in reversed(ended) for key, touch in end.closing.world.items()}
    in_order = sorted((end for _, end in ended), key=lambda end: end.event)
    left = {key: touch.after for end in in_order for key, touch in end.closing.world.items() if touch.after}
    return Recorded(found, left)


def predecessors(tree: StepTree) -> dict[int, list[Step]]:
    """For each step, the steps of other threads and tasks that had its resources just before it, where the
    order matters: the last write and, for a write, the reads since."""

    def branch(step: Step) -> list[tuple[int | None, str]]:
        return [(each.parent, each.opening.lane) for each in [step, *tree.ancestors(step.step)] if each.opening.lane]

    users = [s for s in tree.steps.values() if s.end and s.end.closing.world and s.kind not in ("agent", "turn")]
    since_write: defaultdict[str, list[Step]] = defaultdict(list)
    found: defaultdict[int, list[Step]] = defaultdict(list)
    for starts, step in events(users):
        for key, touch in step.end.closing.world.items() if step.end else ():
            if starts:
                earlier = (
                    since_write[key]
                    if touch.after
                    else [s for s in since_write[key][:1] if s.end and s.end.closing.world[key].after]
                )
                found[step.step] += [each for each in earlier if branch(each) != branch(step)]
            elif touch.after:
                since_write[key] = [step]
            else:
                since_write[key].append(step)
    return dict(found)


class Footprint:
    def __init__(self, step: "OpenStep") -> None:
        self._step = step
        self._world = step.session.world
        self._found: dict[Held, str] = {}
        self._used: set[Held] = set()
        """Those that it may have changed."""
        self._locked = False

    async def enter(self) -> None:
        """Take the tool's resources, and note their states. A read that names none is matched on all."""
        step, definition = self._step, self._step.definition
        if not (definition.uses or definition.effect == "read"):
            return
        self._used = {self._world.hold(resource) for resource in definition.uses}
        wanted = list(self._used) if definition.uses else self._world.all()
        if not wanted:
            return
        await self._wait_for_predecessors()
        self._locked = await locks.acquire(step, [held.identity for held in wanted], step.style.sleeper())
        if not self._locked and definition.uses:
            step.session.warn(
                f"{step.call.name} ran without the lock of its resources, as waiting for it would never have "
                "ended. Make tools that share one all async or all sync, and name all in the outermost's uses=."
            )
        self._found = {held: self._world.look(held) for held in wanted}

    async def _wait_for_predecessors(self) -> None:
        playback, recorded = self._step.session.playback, self._step.recorded
        if playback is None or recorded is None:
            return
        began = time.monotonic()
        for earlier in playback.predecessors.get(recorded.step, ()):
            patience = recorded.started_at - playback.run.started_at + SLACK
            while earlier.step in playback.unmet and (sleeper := self._step.style.sleeper()):
                self._step.session.raise_if_stopped(self._step.parent)
                if time.monotonic() - began > (_PATIENCE_AFTER_SWAP if playback.pacer.disturbed else patience):
                    return
                await sleeper.sleep(0.002)

    def begun(self, *, stream: bool) -> None:
        """The step's start is written, and it is decided whether its body runs."""
        if stream or not self._step.definition.uses:  # A stream's reader may want the lock between items.
            self.leave()

    @property
    def is_empty(self) -> bool:
        return not self._found

    def prepare(self) -> None:
        """The body is about to run, and may start a process that cannot ask for the copies."""
        for held in self._used:
            self._world.make(held)

    def touch(self, held: Held) -> None:
        """The step's own code has reached for a resource, named or not."""
        if held not in self._used:
            self._used.add(held)
            if held not in self._found:
                self._found[held] = self._world.look(held)

    def differs(self, recorded: Recorded) -> str | None:
        """The name of a resource that is not as the recorded step found it."""
        for key, state in recorded.found.items():
            held = self._world.named(key)
            if held is None:
                if key in recorded.left:
                    return key
            elif (self._found.get(held) or self._world.look(held)) != state:
                return held.copy.name
        return None

    def holds(self, recorded: Recorded) -> bool:
        return recorded.found.keys() <= {held.key for held in self._found}

    def redo(self, recorded: Recorded) -> None:
        for key, state in recorded.left.items():
            if (held := self._world.named(key)) is not None:
                self._world.put(held, state)

    def touches(self) -> dict[str, Touch]:
        return {
            held.key: self._world.touch_of(held, state) if held in self._used else Touch(held.copy.name, state)
            for held, state in list(self._found.items())
            if not held.lost
        }

    def alias_of(self, reply: object) -> tuple[str, tuple[str | int, ...]] | None:
        """A reply that is part of a resource must be so again on reuse, or later writes to it would be lost."""
        for held in self._used if type(reply) not in ATOMS else ():
            if not held.lost and (path := held.copy.path_to(reply)) is not None:
                return held.key, path
        return None

    def aliased(self, recorded: Step, reply: Reply) -> Reply:
        alias = recorded.end and recorded.end.closing.alias
        if alias and (held := self._world.named(alias[0])):
            with suppress(LookupError, TypeError):
                return Reply(held.copy.at(alias[1]))
        return reply

    def adopt(self, recorded: Recorded) -> None:
        """Take on what others, such as an application's concurrent runs, had changed before this step."""
        for held, state in self._found.items():
            if (found := recorded.found.get(held.key, state)) != state:
                self._world.put(held, found)
                self._found[held] = found
                self._step.session.warn(
                    f"Something outside this run changed {held.copy.name} while it was recorded. A replay has "
                    "those changes only until it departs from the recording."
                )

    def left_open(self) -> str | None:
        """A resource on which a writing tool has left a transaction open."""
        if self._step.definition.kind != "tool" or self._step.definition.effect == "read":
            return None
        used = (held for held in self._used if not held.lost and (held.made or held.location is None))
        return next((held.copy.name for held in used if held.copy.has_unsaved_changes()), None)

    def leave(self) -> None:
        if self._locked:
            self._locked = False
            locks.release(self._step)
