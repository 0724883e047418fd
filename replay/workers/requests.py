"""What an analysis asks the runner for."""

from collections.abc import Callable

from msgspec import Struct

from replay.engine.plans import Plan
from replay.workers.jobs import Description, Program
from replay_store.codec.encode import Encoded
from replay_store.records import Purpose, Ref, Run


class Loaded(Struct, frozen=True):
    """A program that is known to import."""

    program: Program
    description: Description

    @property
    def has_check(self) -> bool:
        return self.description.setup.check_digest is not None


class Problem(Struct, frozen=True):
    """A task, ready to store."""

    id: str | int | None
    input: Encoded | Ref
    expected: Encoded | Ref
    family: str | None

    @staticmethod
    def of(run: Run) -> "Problem":
        return Problem(run.task, run.input, run.expected, run.family)


def _ran_to_its_end(run: Run) -> bool:
    return run.status != "interrupted"


class Request(Struct, frozen=True):
    """One run to make."""

    code: Loaded
    problem: Problem
    purpose: Purpose
    plan: Plan = Plan()
    slot: str | None = None
    """Its place in the experiment: the same each time the experiment is planned, for `--continue`."""
    repeat: int = 1
    timeout: float | None = None
    """Holds if the command was given none."""
    from_run: int | None = None
    """The run whose input it takes."""
    stands: Callable[[Run], bool] = _ran_to_its_end
    """For `--continue`: whether a run that its slot has already is kept."""
    may_fire: bool = True
    """What --allow allows."""
