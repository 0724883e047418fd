"""Shares of passes: their interval, and how far a task that passed once can be trusted to pass again."""

import math

Z_95 = 1.959963984540054


def wilson(successes: float, trials: int) -> tuple[float, float]:
    """The 95% Wilson interval. With no trials, it is everything."""
    if trials == 0:
        return 0.0, 1.0
    share, pad = successes / trials, Z_95**2 / trials
    middle = (share + pad / 2) / (1 + pad)
    half = Z_95 * math.sqrt(share * (1 - share) / trials + pad / (4 * trials)) / (1 + pad)
    return 0.0 if successes == 0 else middle - half, 1.0 if successes == trials else middle + half


def pass_hat_k(passes: int, repeats: int, k: int) -> float:
    """The chance that k of the repeats, drawn at random, all passed."""
    return math.comb(passes, k) / math.comb(repeats, k)


def flakiness(passes: int, repeats: int) -> float:
    """0 if the repeats agree, and 1 if they are split evenly."""
    return 4 * passes * (repeats - passes) / repeats**2
