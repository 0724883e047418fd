"""The verdict rule, as tables. Nothing here starts a process."""

import random

import pytest

from replay.stats.sequential import Finding, Rule
from replay.trials.evidence import Concern, Doubt, Evidence, Pair, RunEvidence
from replay.trials.explanations import explain
from replay.trials.rule import Ground, Objection, Remedy, verdict

RAISES, LESS = Finding.RAISES, Finding.LESS
TROUBLE, BIAS, BLOCKED = Doubt(Concern.NEW_ERROR), Doubt(Concern.FIRED_IN_ONE_ARM), Doubt(Concern.BLOCKED)
PAIRS = {
    "+": Pair(True, False),
    "-": Pair(False, True),
    "0": Pair(False, False),
    "1": Pair(True, True),
    "t": Pair(False, False, trouble=TROUBLE),
    "b": Pair(True, False, bias=BIAS),
    "y": Pair(True),
    "n": Pair(False),
}
MORE = Objection(Ground.UNSETTLED, remedy=Remedy.PAIRS)
UNSETTLED = Objection(Ground.UNSETTLED)
AUDIT = Objection(Ground.AUDIT, remedy=Remedy.AUDIT_OF_AN_ACQUITTAL)
REWORD = Objection(Ground.WORDING, remedy=Remedy.REWORDED_PAIRS)
FIRED, READER, HELD = Doubt(Concern.FIRED), Doubt(Concern.BRITTLE), Doubt(Concern.HELD_STEPS_MATTER)
PAIRS |= {"f": Pair(True, True, trouble=FIRED), "u": Pair(True, False, bias=Doubt(Concern.REWORDED_UNEVENLY))}
PAIRS |= {">": Pair(True, True, rank=1), "=": Pair(True, True, rank=0), "<": Pair(True, True, rank=-1)}


def run(pairs, **facts):
    return RunEvidence(pairs=tuple(PAIRS[each] for each in pairs), **facts)


def exact(pairs, **facts):
    return run(pairs, exact=True, **facts)


def read(pairs, reworded, **facts):
    """A model reads the reply."""
    return run(pairs, reader=READER, reworded=run(reworded).pairs, **facts)


def dropout(pairs):
    return run(pairs, stopped=BLOCKED, dropped_out=True)


TABLE = {
    "no pairs yet": ([run("")], MORE),
    "two wins are too few": ([run("++")], MORE),
    "three wins": ([run("+++")], RAISES),
    "seven blanks are too few": ([run("0" * 7)], MORE),
    "eight blanks": ([run("0" * 8)], LESS),
    "both arms pass": ([run("1" * 8)], LESS),
    "the pairs run out": ([run("+0+0-+0+0+-+0+0-+0+0" * 2)], UNSETTLED),
    "a stopped run": ([run("+++", stopped=BLOCKED)], Objection(Ground.STOPPED, BLOCKED)),
    # Trouble counts against an acquittal, and bias against a fix.
    "every trial troubled": ([run("t" * 8)], Objection(Ground.TROUBLE, TROUBLE)),
    "one trial troubled": ([run("t" + "0" * 7)], Objection(Ground.TROUBLE, TROUBLE, Remedy.PAIRS)),
    "one trial troubled, of many": ([run("t" + "0" * 14)], LESS),
    "trouble does not weaken a fix": ([run("t+++++")], RAISES),
    "every win biased": ([run("bbb")], Objection(Ground.BIAS, BIAS)),
    "one win biased, of many": ([run("b+++++")], RAISES),
    "controls that may have read a real write": ([run("f" * 8)], Objection(Ground.TROUBLE, FIRED)),
    # The audit.
    "a fix that is not audited": (
        [run("+++", fix_audited=False)],
        Objection(Ground.AUDIT, None, Remedy.AUDIT_OF_A_FIX),
    ),
    "an acquittal with four audits": ([run("0" * 8, audits=4)], AUDIT),
    "an acquittal with five": ([run("0" * 8, audits=5)], LESS),
    "five runs with an audit each": ([run("00", audits=1)] * 5, LESS),
    "an exact acquittal with none": ([exact("0", audits=0)], AUDIT),
    "an exact acquittal with one": ([exact("0", audits=1)], LESS),
    "a fix that a wider reach drowned": ([run("0" * 8, overturned=HELD)], Objection(Ground.AUDIT, HELD)),
    "an exact fix that the audit undid": ([exact("0", overturned=HELD)], LESS),
    # The rewording challenge.
    "a first win starts it": ([read("+", "")], REWORD),
    "a first blank does not": ([read("0", "")], MORE),
    "to win it is a fix": ([read("+", "+++")], RAISES),
    "an exact fix faces it too": ([read("+", "", exact=True)], REWORD),
    "an acquittal does not": ([read("0" * 8, "")], LESS),
    "lost, with the pairs as worded unsettled": ([read("+", "1" * 8)], MORE),
    "lost, with a fix as worded": ([read("+++", "1" * 8)], Objection(Ground.WORDING, READER)),
    "lost, with none as worded": ([read("+" + "1" * 14, "1" * 8)], LESS),
    "both arms broken seven times": ([read("+++", "0" * 7)], REWORD),
    "both arms broken eight times": ([read("+++", "0" * 8)], RAISES),
    "both arms broken, and one win as worded": ([read("+", "0" * 8)], MORE),
    "the substitute mostly broken": ([read("+++", "+" + "0" * 14)], REWORD),
    "the substitute mostly broken, for long": ([read("+++", "+" + "0" * 19)], RAISES),
    "only the control reworded": ([read("+", "uuu")], MORE),
    "only the control reworded, and a fix as worded": ([read("+++", "uuu")], RAISES),
    # A deterministic system.
    "one exact win": ([exact("+")], RAISES),
    "one exact blank": ([exact("0")], LESS),
    "an exact blank with trouble": ([exact("t")], Objection(Ground.TROUBLE, TROUBLE)),
    "an exact win to be repeated": ([exact("y", repeats=2)], Objection(Ground.UNSETTLED, remedy=Remedy.REPEAT)),
    "an exact win that was repeated": ([exact("yy", repeats=2)], RAISES),
    "half of the exact runs": ([exact("+"), exact("0")], RAISES),
    "a third of the exact runs": ([exact("+"), exact("0"), exact("0")], LESS),
    # Many runs.
    "a pair from each of three": ([run("+")] * 3, RAISES),
    "a run dropped out": ([*[run("+")] * 3, dropout("")], MORE),
    "a run dropped out, of many": ([*[run("+")] * 8, dropout("")], RAISES),
    "a run was stopped before its pairs": ([*[run("+")] * 3, run("", stopped=BLOCKED)], RAISES),
    "most runs stopped": ([exact("0"), dropout(""), dropout("")], Objection(Ground.TROUBLE, BLOCKED)),
    "a few runs stopped": ([exact("0"), exact("0"), dropout("")], LESS),
    # With no sound control.
    "beats its control and not yet chance": (
        [run("+++", chance=0.5)],
        Objection(Ground.UNSETTLED, None, Remedy.ATTEMPTS),
    ),
    "no attempts yet": ([run("", chance=0.5)], MORE),
    "beats both": ([run("+++yyy", chance=0.5)], RAISES),
    "cannot beat chance": ([run("+++", chance=0.99)], UNSETTLED),
    "turns no more than by chance": ([run("nnnnn", chance=0.5)], LESS),
}


@pytest.mark.parametrize(("runs", "ruling"), TABLE.values(), ids=TABLE)
def test_the_ruling(runs, ruling):
    assert verdict(Evidence(tuple(runs)), Rule()) == ruling


@pytest.mark.parametrize(
    ("pairs", "ruling"),
    [(">" * 5, MORE), (">" * 6, RAISES), ("=" * 5, MORE), ("=" * 6, LESS), ("<<<<", LESS), ("><", MORE)],
)
def test_a_score_is_judged_by_which_arm_wins_each_pair(pairs, ruling):
    assert verdict(Evidence((run(pairs),)), Rule(ranked=True)) == ruling


def test_each_of_many_suspects_needs_more_evidence():
    assert [verdict(Evidence((run(pairs),)), Rule(suspects=3)) for pairs in ("+++", "++++")] == [MORE, RAISES]


def test_a_step_that_is_swapped_again_must_win_the_challenge():
    runs = [read("+++", "0" * 8), read("+++", "0" * 40), read("+", "+++")]
    assert [verdict(Evidence((each,)), Rule(again=True)) for each in runs] == [
        REWORD,
        Objection(Ground.WORDING),
        RAISES,
    ]


def test_what_ends_all_runs_leaves_no_verdict():
    budget = Doubt(Concern.BUDGET)
    assert verdict(Evidence((run("+++"),), budget), Rule()) == Objection(Ground.STOPPED, budget)


@pytest.mark.parametrize("concern", Concern)
def test_every_concern_has_a_sentence(concern):
    assert explain(Doubt(concern, "planner", "a {detail}.", 7, (2, "ask"))).endswith(".")


def share_called_fixed(rate, chance, tries=1000):
    """The recorded reply always fails, which is the worst case for that control."""
    dice, fixed = random.Random(1), 0
    for _ in range(tries):
        pairs, ruling = "", MORE
        while isinstance(ruling, Objection) and ruling.remedy:
            pairs += ("0+" if ruling.remedy is Remedy.PAIRS else "ny")[dice.random() < rate]
            ruling = verdict(Evidence((run(pairs, chance=chance),)), Rule())
        fixed += ruling is RAISES
    return fixed / tries


@pytest.mark.parametrize("rate", [0.5, 0.7, 0.85])
def test_a_flaky_step_that_passes_as_often_as_it_did_is_seldom_called_fixed(rate):
    assert share_called_fixed(rate, rate) <= 0.05
    assert share_called_fixed(1.0, rate, tries=1) == 1
