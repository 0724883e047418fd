import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from benchmarks import intervals, shapley
from replay.ablation.design.splits import assign
from replay.ablation.scores.inference import Inference
from replay.stats.differences import for_new_tasks, for_this_suite, unit_values
from replay.stats.power import Noise, detectable, given_effect, noise_of, units_needed
from replay.stats.proportions import flakiness, pass_hat_k
from replay.stats.shapley import Sample, draw, exact, fit
from replay.stats.student import t_quantile
from replay_cli.terminal.plots import interval_plots


def games(players):
    return arrays(float, 2**players, elements=st.floats(-10, 10))


any_game = st.integers(2, 6).flatmap(games)


@given(any_game)
def test_shapley_values_sum_to_the_total_gain(worth):
    assert exact(worth).sum() == pytest.approx(worth[-1] - worth[0], abs=1e-9)


@given(any_game)
def test_interchangeable_modules_get_equal_values(worth):
    values = exact(np.array([worth[subset ^ 3 if subset & 3 == 2 else subset] for subset in range(len(worth))]))
    assert values[0] == pytest.approx(values[1], abs=1e-9)


@given(any_game)
def test_a_module_that_changes_nothing_gets_nothing_and_takes_nothing(worth):
    assert exact(np.tile(worth, 2)) == pytest.approx([*exact(worth), 0], abs=1e-9)


@given(games(4), games(4))
def test_the_values_of_a_sum_of_games_are_the_sums_of_their_values(first, second):
    assert exact(first + second) == pytest.approx(exact(first) + exact(second), abs=1e-9)


@pytest.mark.parametrize("players", [2, 5, 8])
def test_exact_values_agree_with_shapiq(players):
    shapiq = pytest.importorskip("shapiq")
    worth, bits = np.random.default_rng(players).random(2**players), 1 << np.arange(players)
    theirs = shapiq.ExactComputer(n_players=players, game=lambda rows: worth[rows @ bits])("SV", 1)
    assert exact(worth) == pytest.approx([theirs[(player,)] for player in range(players)])


def test_sampled_values_are_unbiased_where_many_modules_interact_and_their_intervals_cover():
    dice, bits = np.random.default_rng(0), 1 << np.arange(6)
    worth = dice.random(64) ** 3
    fits = []
    for _ in range(400):
        members = np.array([np.ones(6, bool), *draw(6, 300, dice)])
        fits.append(
            fit(Sample(members, worth[members @ bits] - worth[~members @ bits], np.zeros(301, int)), steady=True)
        )
    assert np.mean([each.values for each in fits], axis=0) == pytest.approx(exact(worth), abs=0.005)
    assert np.mean([abs(each.values - exact(worth)) <= each.suite_half_widths for each in fits]) > 0.92
    assert fits[0].values.sum() == pytest.approx(worth[-1] - worth[0])


def test_too_few_subsets_give_no_interval():
    members = np.array([[True] * 4, [True, False, False, False]])
    assert fit(Sample(members, np.array([1.0, 0.0]), np.zeros(2, int))).suite_half_widths is None


def test_t_quantiles_agree_with_scipy():
    for freedom, level in itertools.product([1, 2, 3, 8, 39, 200, 201, 5000], [0.9, 0.95, 0.999]):
        assert t_quantile(freedom, level) == pytest.approx(stats.t.ppf((1 + level) / 2, freedom), rel=1e-5)


def test_no_difference_on_any_task_still_leaves_doubt_and_one_task_gives_no_interval():
    half = stats.t.ppf(0.975, 39) * 2**0.5 / 42
    assert for_new_tasks(np.zeros(40)) == pytest.approx((-half, half))
    assert for_new_tasks(np.zeros(40), scale=10) == pytest.approx((-10 * half, 10 * half))
    assert for_new_tasks(np.ones(1)) is None


def test_the_interval_for_this_suite_counts_only_the_noise_between_repeats():
    half = stats.t.ppf(0.975, 3) * (2 * 0.5 + 2) ** 0.5 / 6
    assert for_this_suite(np.array([[1.0, 1], [0, 1], [0, 0]])) == pytest.approx((0.5 - half, 0.5 + half))
    assert for_this_suite(np.ones((3, 1))) is None


def test_families_of_unequal_size_keep_the_mean_over_tasks():
    assert unit_values(np.array([1.0, 1, 1, 0]), "aaab").mean() == pytest.approx(0.75)


@pytest.mark.parametrize("world", [intervals.dense, intervals.sparse, intervals.clustered, intervals.useless])
def test_intervals_cover_the_truth(world):
    assert intervals.simulate(world, 40, 1, 600)[0] >= 0.93


def test_a_steady_difference_within_the_slack_of_its_measure_gets_no_verdict():
    steady = np.full((200, 1), 0.005)
    timings = [Inference(scale=0.01, slack=slack) for slack in (0, 0.01)]
    assert [each.verdict(each.difference(steady)) for each in timings] == ["helps", "inconclusive"]


def test_the_error_of_sampled_values_is_near_the_least_that_an_unbiased_estimator_can_have():
    dice = np.random.default_rng(0)
    rates = shapley.weak_pairs(dice)
    truth = exact(rates.mean(axis=1))
    error = np.mean([(shapley.ours(rates, 5000, dice).values - truth) ** 2 for _ in range(100)])
    assert 0.9 < error / shapley.least_error(rates, 5000) < 1.3


def test_forty_tasks_find_28_15_and_13_points_at_1_5_and_10_repeats():
    noise = Noise(0.01, 0.345)
    assert [round(100 * detectable(noise, 40, repeats)) for repeats in (1, 5, 10)] == [28, 15, 13]
    needed = units_needed(noise, 0.1, 5)
    assert detectable(noise, needed, 5) <= 0.1 < detectable(noise, needed - 1, 5)


@pytest.mark.parametrize("effect", [0.1, 0.3, 0.5, 0.8, 0.95])
def test_as_many_tasks_as_are_said_to_be_needed_find_the_effect_about_four_times_in_five(effect):
    tasks = units_needed(given_effect(Noise(0, 0), effect), effect, 1)
    found = [rescued for rescued in range(tasks + 1) if for_new_tasks(1.0 * (np.arange(tasks) < rescued))[0] > 0]
    assert stats.binom.pmf(found, tasks, effect).sum() > 0.7


def test_noise_between_tasks_is_told_from_noise_between_repeats():
    dice = np.random.default_rng(0)
    noise = noise_of(dice.normal(0, 0.2, (4000, 1)) + dice.normal(0, 0.5, (4000, 4)))
    assert (noise.between, noise.within) == pytest.approx((0.04, 0.25), abs=0.008)


def test_ten_passes_of_twelve():
    assert (pass_hat_k(10, 12, 5), flakiness(10, 12)) == pytest.approx((0.318, 0.556), abs=0.001)


def test_a_suite_that_grows_moves_no_family_between_parts():
    before = assign(list("abcdef"), {})
    after = assign(list("abcdefghijkl"), before)
    assert before.items() <= after.items()
    assert [list(parts.values()).count("held-out") for parts in (before, after)] == [2, 4]


def test_a_plot_crosses_zero_only_if_the_interval_does():
    crossing, clear = interval_plots([(0.3, (-0.001, 0.9)), (0.3, (0.001, 0.9))])
    assert ("┼" in crossing, "┼" in clear, "│" in clear) == (True, False, True)
