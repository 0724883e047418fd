"""The pure parts of `blame`'s search."""

import numpy as np
import pytest

from replay.causes.blame.new_facts import new_facts
from replay.stats import luck
from replay.stats.drops import Drops
from replay.stats.locating import Locator
from replay_cli.terminal import plots


@pytest.mark.parametrize("fault", [0, 37, 63])
def test_one_of_64_is_located_in_about_as_many_trials_as_bisection_takes(fault):
    mends = np.tri(64)
    locator = Locator(mends, np.ones(64) / 64, np.ones(64, dtype=int), steady=True)
    for _ in range(10):
        trial = locator.most_telling(np.ones(64))
        locator.add(trial, bool(mends[trial, fault]))
    assert locator.chances()[fault] > 0.9
    locator.weigh(fault, 0)
    assert (locator.chances()[fault], locator.chances().sum()) == (0, pytest.approx(1))


@pytest.mark.parametrize(("curve", "drop"), [([1] * 7 + [0] * 5, 6), ([0, 0, 1, 1, 0, 0], 3), ([1] * 6, 5)])
def test_the_drop_of_a_curve_is_found(curve, drop):
    drops = Drops(np.ones(len(curve)))
    for _ in range(25):
        at = drops.most_telling(np.ones(len(curve), dtype=bool))
        drops.add(at, bool(curve[at]))
    assert drops.chances().argmax() == drop


@pytest.mark.parametrize(
    ("trials", "passes", "rate", "seldom"),
    [(4, 0, 0.5, False), (5, 0, 0.5, True), (9, 1, 0.5, False), (10, 1, 0.5, True), (5, 0, 0.2, False)],
)
def test_what_rules_out_a_pass_rate(trials, passes, rate, seldom):
    assert luck.is_seldom(trials, passes, rate) == seldom


@pytest.mark.parametrize(
    ("told", "replies", "facts"),
    [
        ("It closes at 5.", ["At 9."], ["9"]),
        ("It closes at 5.", ["At 9.", "At nine."], ["9"]),
        ("The sky is green.", ["Well, the sky is blue.", "Blue, surely."], ["blue"]),
        ("It closes at 9.", ["Surely at 9.", "9, I think."], []),
        ({"sales": 1200}, [{"total": "1,200.0"}], []),
        ("It closes at 9.", ["Step 1: it closes at 9.", "At 9.", "It is 9."], []),
        ("anything", [], []),
    ],
)
def test_a_fact_is_new_and_wording_is_not(told, replies, facts):
    assert new_facts(told, replies) == facts


@pytest.mark.parametrize(
    ("counts", "width", "plot"),
    [([(0, 5), (0, 0), (1, 2), (3, 3)], 8, "▁ · ▅ █"), ([(0, 5), (0, 0), (0, 1), (1, 1)], 2, "▁▅")],
)
def test_a_plot_has_a_bar_for_each_step_or_shares_them(counts, width, plot):
    assert plots.rate_plot(counts, width) == plot
