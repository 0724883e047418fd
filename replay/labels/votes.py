"""How much each label weighs. Ten repeats of one task show one weakness, not ten, so each task has one vote."""

from collections import Counter
from collections.abc import Hashable, Iterable
from fractions import Fraction

from replay_store.records import Label, Run
from replay_store.store import Store


class Votes:
    def __init__(self, store: Store, labels: Iterable[Label]) -> None:
        """At most one label for each run."""
        self.task_of = {label.run: _task_of(store.run(label.run)) for label in labels}
        self._repeats = Counter(self.task_of.values())
        self.tasks = len(self._repeats)

    def of(self, labels: Iterable[Label]) -> float:
        """A task's vote is split evenly among its labelled runs."""
        return float(sum(Fraction(1, self._repeats[self.task_of[label.run]]) for label in labels))


def _task_of(run: Run) -> Hashable:
    """A recorded run has its whole input. A trace may hold none, or only a greeting that many tasks share."""
    if run.purpose != "import":
        return run.input, run.expected
    return run.id if run.task is None and run.input == "null" else (run.task, run.input, run.expected)
