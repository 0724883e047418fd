"""Finds the recorded counterpart of a call, among the recorded calls of its enclosing step."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from replay.engine.calls.arguments import Call
from replay_store.codec.likeness import involves_keys, normal_text, same_but_for_keys
from replay_store.records import Step
from replay_store.store import Store
from replay_store.trees import StepTree


class Match(NamedTuple):
    step: Step | None
    exact: bool
    """It has the same input, and was not handed out before. Otherwise it only has the same name."""


class _Queues:
    """Steps by key in starting order, from which a call takes the first that its own thread or task
    made, else the first. Identical parallel calls so get their own answers, however they are scheduled."""

    def __init__(self, keyed: Iterable[tuple[Hashable, Step]]) -> None:
        self._queues: defaultdict[Hashable, deque[Step]] = defaultdict(deque)
        for key, step in keyed:
            self._queues[key, step.opening.lane].append(step)
            self._queues[key, None].append(step)

    def take(self, key: Hashable, lane: str, gone: set[int]) -> Step | None:
        for queue in (self._queues.get((key, lane)), self._queues.get((key, None))):
            while queue:
                if (step := queue.popleft()).step not in gone:
                    gone.add(step.step)
                    return step
        return None


class Matcher:
    """Hands out each recorded result at most once."""

    def __init__(self, tree: StepTree, store: Store) -> None:
        self.tree = tree
        self._store = store
        self.taken: set[int] = set()
        self.paired: set[int] = set()
        steps = tree.steps.values()
        names = {name: normal_text(name) for name in {s.name for s in steps}}
        self._by_input = _Queues(((s.parent, s.kind, names[s.name], s.digest), s) for s in steps)
        self._by_name = _Queues(((s.parent, s.kind, names[s.name]), s) for s in steps)

    def find(self, enclosing: int | None, call: Call, lane: str) -> Match:
        """Pairing by name does not use a step up: a later call may still have its very input."""
        if step := self._by_input.take((enclosing, *call.key), lane, self.taken):
            self.paired.add(step.step)
            return Match(step, exact=True)
        step = self._by_name.take((enclosing, *call.key[:2]), lane, self.paired)
        given = call.input.text
        if not (step and involves_keys(given) and same_but_for_keys(self._store.text(step.input), given)):
            return Match(step, exact=False)
        self.taken.add(step.step)
        call.digest = step.digest  # Analyses tell by it that the input is the same.
        return Match(step, exact=True)

    def unpaired(self, enclosing: int | None) -> Step | None:
        """The call that the recording has next."""
        return next((s for s in self.tree.children.get(enclosing, ()) if s.step not in self.paired), None)
