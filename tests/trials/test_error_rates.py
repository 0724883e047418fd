import itertools
import math
import random
from collections import Counter
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import flaky_systems, hazards, verdicts, worded_systems
from replay.stats.sequential import Finding, Rates, Rule, Tally, evidence, interval

tallies = st.integers(1, 40).flatmap(lambda n: st.builds(Tally, st.just(n), st.integers(0, n), st.integers(0, n)))


@pytest.mark.parametrize(
    ("tally", "for_a_fix", "against"),
    [
        (Tally(2, 2, 0), 7.44, 0.04),
        (Tally(3, 3, 0), 22.95, 0.01),
        (Tally(8, 0, 0), 0.21, 26.11),
        (Tally(10, 9, 1), 196.12, 0),
    ],
)
def test_the_evidence_has_its_worked_values(tally, for_a_fix, against):
    assert (round(evidence(tally, 0), 2), round(evidence(tally.exchanged(), -0.5), 2)) == (for_a_fix, against)


@given(tallies)
def test_the_interval_agrees_with_the_verdict(tally):
    low, high = interval(tally)
    finding = Rule().finding(tally)
    assert (low > 0) == (finding is Finding.RAISES)
    assert finding is Finding.RAISES or (high < 0.5) == (finding is Finding.LESS)


@given(tallies, st.randoms())
def test_no_verdict_can_come_before_the_pairs_that_are_started_together(tally, dice):
    if Rule().finding(tally) is Finding.NEITHER:
        for _ in range(Rule().pairs_needed(tally) - 1):
            tally = tally.add(dice.random() < 0.5, dice.random() < 0.5)
            assert Rule().finding(tally) is Finding.NEITHER


def test_with_no_effect_a_fix_is_claimed_less_than_one_time_in_twenty():
    dice, claims = random.Random(0), 0
    for _ in range(2000):
        tally = Tally()
        while Rule().finding(tally) is Finding.NEITHER and tally.pairs < 40:
            tally = tally.add(dice.random() < 0.5, dice.random() < 0.5)
        claims += Rule().finding(tally) is Finding.RAISES
    assert 0.01 < claims / 2000 < 0.04


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.9])
def test_rates_that_were_wrongly_expected_do_not_raise_the_error(rate):
    """The chance is summed over every way that 40 pairs can go."""
    rule, going, claimed = Rule(expected=(Rates(rate + 0.09, rate - 0.09), Rates(0.9, 0.1)) * 2), {Tally(): 1.0}, 0
    for _ in range(rule.max_pairs):
        after = Counter()
        for (tally, chance), pair in itertools.product(going.items(), itertools.product((True, False), repeat=2)):
            after[tally.add(*pair)] += chance * math.prod(rate if passed else 1 - rate for passed in pair)
        going = {tally: chance for tally, chance in after.items() if evidence(tally, 0, rule.expected) < 20}
        claimed += sum(after.values()) - sum(going.values())
    assert 0.001 < claimed < 0.05


def test_rates_that_were_rightly_expected_show_a_fix_sooner_and_the_interval_agrees():
    tally, expected = Tally(30, 14, 4), (Rates(0.47, 0.13),) * 28
    assert (Rule().finding(tally), Rule(expected=expected).finding(tally)) == (Finding.NEITHER, Finding.RAISES)
    assert interval(tally)[0] <= 0 < interval(tally, expected)[0]
    assert interval(tally)[1] == interval(tally, expected)[1]


@pytest.mark.parametrize("system", flaky_systems.SYSTEMS)
def test_on_flaky_systems_a_fix_is_found_and_a_paraphrase_seldom_passes_for_one(system):
    flaky_systems.dice.seed(2)
    assert verdicts.simulate(system, "wrong", "right", 5)[0] == 1
    # At the true rate of 2.5%, two in eight come up less than twice in a hundred seeds.
    assert verdicts.simulate(system, "either", "either way", 8)[0] < 2 / 8


@pytest.mark.parametrize("hazard", hazards.HAZARDS)
def test_no_hazard_gets_a_true_fix_acquitted(hazard):
    hazards.dice.seed(str(hazard))
    found = hazards.verdicts(hazard, 4 if hazard else 12)
    assert found["does_not_fix"] == 0
    assert hazard or found["inconclusive"] == 0


def test_at_temperature_zero_a_paraphrase_passes_for_a_fix_only_word_for_word():
    worded_systems.dice.seed(2)
    swaps = partial(verdicts.swaps_of, worded_systems.solve, partial(worded_systems.task, "0 or 1, half each"), 6)
    assert verdicts.share(swaps(worded_systems.PARAPHRASE)) == 0
    assert verdicts.share(swaps(worded_systems.PARAPHRASE, exact_wording=True)) > 0
