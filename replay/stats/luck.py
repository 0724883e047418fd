"""Whether a run turns more often than luck would have it, where there is no control to show how often that is."""

import math

from replay.stats.sequential import THRESHOLD


def is_better(attempts: int, turns: int, chance: float, suspects: float = 1) -> bool:
    """By an e-process against "it turns at most this often"."""
    wealth = sum(_ratio(attempts, turns, 1 - (1 - chance) / cut, chance) for cut in (2, 50)) / 2
    return wealth >= THRESHOLD * suspects


def is_no_better(attempts: int, turns: int, chance: float) -> bool:
    """Against "it makes good half of what luck leaves"."""
    return _ratio(attempts, turns, chance, (1 + chance) / 2) >= THRESHOLD


def is_seldom(attempts: int, turns: int, rate: float) -> bool:
    """By an e-process against "it turns at least this often". None of five rules out a half."""
    return sum(_ratio(attempts, turns, rate / cut, rate) for cut in (5, 1000)) / 2 >= THRESHOLD


def _ratio(attempts: int, turns: int, rate: float, against: float) -> float:
    wealth = turns * math.log(rate / against) + (attempts - turns) * math.log((1 - rate) / (1 - against))
    return math.exp(min(wealth, 700))
