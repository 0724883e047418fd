"""How each command that makes trials begins and ends."""

from typing import TypeVar

from msgspec.structs import replace

from replay.causes.results import Spending
from replay.stats.sequential import Rule
from replay.wording import Suggestion
from replay.workers.runner import Runner
from replay_store.errors import InputError

R = TypeVar("R", bound=Spending)


def rule_for(min_effect: float, max_pairs: int) -> Rule:
    if not 0 < min_effect < 1:
        raise InputError(f"--min-effect is a share between 0 and 1, such as 0.3 for 30 points, not {min_effect}.")
    if max_pairs < 1:
        raise InputError(f"--max-pairs must be at least 1, not {max_pairs}.")
    return Rule(min_effect, max_pairs)


def conclude(runner: Runner, result: R) -> R:
    """Add the cost, and store the result. One that the budget cut short is left open, for `--continue`."""
    result = replace(result, cost=runner.cost(), experiment=runner.experiment)
    if runner.budget.exhausted is not None:
        return replace(result, next=[Suggestion(f"{runner.budget.exhausted} Raise it, and add --continue.")])
    runner.finish(result)
    return result
