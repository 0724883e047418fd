"""How each command that makes trials begins and ends."""

from typing import TypeVar

from msgspec.structs import replace

from replay.causes.results import Spending
from replay.wording import Suggestion
from replay.workers.runner import Runner

R = TypeVar("R", bound=Spending)


def conclude(runner: Runner, result: R) -> R:
    """Add the cost, and store the result. One that the budget cut short is left open, for `--continue`."""
    result = replace(result, cost=runner.cost(), experiment=runner.experiment)
    if runner.budget.exhausted is not None:
        return replace(result, next=[Suggestion(f"{runner.budget.exhausted} Raise it, and add --continue.")])
    runner.finish(result)
    return result
