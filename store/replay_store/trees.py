"""A run's steps by their nesting, and by the order of their starts and ends."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from replay_store.records import Run, Step


class StepTree:
    """A run's steps, by number and by the step around them."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = {step.step: step for step in steps}
        self.children: defaultdict[int | None, list[Step]] = defaultdict(list)
        for step in steps:
            self.children[step.parent].append(step)

    def ancestors(self, number: int) -> Iterator[Step]:
        """Nearest first."""
        step = self.steps[number]
        while step.parent is not None and step.parent < step.step:
            step = self.steps[step.parent]
            yield step

    def descendants(self, number: int) -> list[Step]:
        """In the order they started."""
        found, pending = [], [number]
        while pending:
            parent = pending.pop()
            children = [child for child in self.children.get(parent, ()) if child.step > parent]
            found += children
            pending += [child.step for child in children]
        return sorted(found, key=lambda step: step.step)


def as_replayed(run: Run, steps: Sequence[Step]) -> StepTree:
    """An application's conversation goes on after a turn was cut short, and a replay leaves that turn out."""
    tree = StepTree(steps)
    cut = [step for step in tree.children.get(None, ()) if step.kind == "turn" and not step.is_whole_turn]
    if not (cut and run.setup.open_ended and run.status != "interrupted"):
        return tree
    gone = {each.step for turn in cut for each in [turn, *tree.descendants(turn.step)]}
    return StepTree([step for step in steps if step.step not in gone])


def events(steps: Iterable[Step]) -> list[tuple[bool, Step]]:
    """Each step as it started, with True, and as it ended, with False, in the order that these happened."""
    moments = [(True, step) for step in steps]
    moments += [(False, step) for _, step in moments if step.end]
    return sorted(moments, key=_event)


def _event(moment: tuple[bool, Step]) -> int:
    starts, step = moment
    return step.event if starts or step.end is None else step.end.event
