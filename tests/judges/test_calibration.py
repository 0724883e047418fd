import pytest

import replay
from tests.labels.logs import label, labelled, log

TRUTH = [1, 2, 3, 4] * 4


def propose(steps, **options):
    answers = dict(enumerate(steps, 1))
    return replay.judge(lambda run: answers[run.id], first_deviation=True, **options)


def test_a_good_judge_beats_the_constant_and_its_labels_then_say_how_well(project):
    labelled(TRUTH)
    propose([2, None, *TRUTH[2:]])
    assert replay.show(1).labels[1].details["caveat"] == "uncalibrated"
    [found] = project.json("calibrate")["judges"]
    assert (found["verdict"], found["abstained"], found["disputed"]) == ("beats_constant", 1, [1])
    assert (found["step"]["matches"], found["step"]["total"], found["step"]["constant_matches"]) == (14, 16, 4)
    assert "14 of 16" in replay.show(1).labels[1].by
    assert "14 of 16" in replay.clusters(source="judge").warnings[-1]


def test_a_judge_that_always_gives_the_commonest_answer_gets_no_credit(project):
    labelled([2] * 10 + [3, 4])
    propose([2] * 12)
    [found] = replay.calibrate().judges
    assert (found.verdict, found.step.kappa) == ("no_better_than_constant", 0)
    assert (found.agent.accuracy, found.agent.constant) == (found.agent.constant_accuracy, "finder")
    assert "always step 2: 10 (83%)" in project.cli("calibrate").stdout


def test_a_few_runs_or_chosen_ones_leave_a_judge_uncalibrated(project):
    labelled(TRUTH)
    propose(TRUTH, runs="1-5")
    [found] = replay.calibrate().judges
    assert (found.verdict, found.unasked) == ("too_few", list(range(6, 17)))
    propose(TRUTH)
    assert replay.calibrate(runs="1-12").judges[0].verdict == "beats_constant"
    assert replay.show(1).labels[1].details["caveat"].startswith("uncalibrated")


def test_a_new_version_starts_uncalibrated(project):
    labelled(TRUTH)
    project.write("judges.py", "def first(run): return (run.id - 1) % 4 + 1")
    replay.judge("judges:first", first_deviation=True)
    replay.calibrate("judges:first")
    project.edit("% 4", "% 2", "judges.py")
    assert replay.judge("judges:first", first_deviation=True).caveat == "uncalibrated"
    assert [each.step.matches for each in replay.calibrate().judges] == [8, 16]


def test_a_scoring_judge_is_measured_by_its_lowest_score(project):
    labelled([2, 3, 1])
    replay.judge(lambda case: 0.5 if case.run == 3 or case.step == 2 else 1)
    [found] = replay.calibrate().judges
    assert (found.task, found.step.matches, found.abstained) == ("score", 1, 1)


def test_only_people_are_the_measure(project):
    log(), log()
    label(1, 1, "blame", "experiment")
    with pytest.raises(replay.InputError, match="No person has labelled"):
        replay.calibrate()
    label(1, 2)
    with pytest.raises(replay.InputError, match="No judge has been run"):
        replay.calibrate()
    propose([2, 2], runs=2)
    with pytest.raises(replay.InputError, match="--runs 1"):
        replay.calibrate()
    propose([2, 2])
    label(1, 3, "bob")
    assert "People differ on 1" in replay.calibrate().warnings[0]
    assert [replay.calibrate(author=name).judges[0].step.matches for name in ("ann", "bob")] == [1, 0]


def test_the_constant_baselines_of_the_public_labels_are_found(project, public_data):
    replay.import_(public_data / "who_and_when")
    replay.judge(lambda run: 1, first_deviation=True)
    [found] = replay.calibrate().judges
    assert (found.runs, found.step.constant, found.step.constant_matches) == (36, 9, 6)
    assert (found.agent.constant, found.agent.constant_matches) == ("WebSurfer", 12)
