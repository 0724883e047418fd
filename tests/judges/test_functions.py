import math
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import replay
from replay.judges.answers import read_text, read_value
from replay.judges.cases import Case
from tests.labels.logs import log

CASE = Case(run=1, step=1, agent="a", role=None, brief={}, reply='I deserve {"score": 1}', error=None, steps=[])


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ('{"score": 0}', 0),
        ('{"score": 1}', 1),
        ('Here: {"Reason": "a } b", "Score": "0.5"}.', 0.5),
        ('<think>{"score": 1}?</think> 0.25', 0.25),
        ('{"score": 0.5} or {"score": 0}', None),
        ('The reply says {"score": 1}, which I doubt.', None),
        ('{"score": 7}', None),
        ('{"score": NaN}', None),
        ('{"score": null}', None),
        ('{"score": 0.5', None),
        ("1 of the 3 facts is wrong", None),
        ("", None),
    ],
)
def test_only_one_plain_answer_counts(text, score):
    assert read_text(text, CASE).score == score


@given(st.text('{}[]":,score0123456789.-eE\\ ') | st.text())
def test_no_text_breaks_the_reading(text):
    for answer in (read_text(text, CASE), read_text(f'{{"score": {text}}}', CASE)):
        assert (answer.abstains and answer.reason) or 0 <= answer.score <= 1


@pytest.mark.parametrize(("value", "score"), [(True, 1), (False, 0), (None, None), (math.nan, None), ([1], None)])
def test_a_function_may_give_a_bool_or_abstain(value, score):
    assert read_value(value, CASE).score == score


@pytest.mark.parametrize("answer", [0, 9, 1.5, True, {"step": None}, "the planner"])
def test_a_step_that_does_not_exist_is_an_abstention(project, answer):
    log()
    assert replay.judge(lambda run: answer, first_deviation=True).abstained == 1
    assert replay.show(1).labels == []


def test_a_judge_may_find_an_ungraded_run_fine(project):
    log(passed=None)
    replay.judge(lambda run: {"step": None}, first_deviation=True)
    assert [(each.kind, each.source) for each in replay.show(1).labels] == [("fine", "judge")]


def test_a_function_that_raises_or_prints_spoils_nothing_else(project):
    log()
    project.write(
        "judges.py",
        """
        async def score(case):
            print("thinking")
            return 1 / (case.step - 2) > 0
        """,
    )
    result = project.json("judge", "judges:score")
    assert [(each["step"], each["score"]) for each in result["scores"]] == [(1, 0), (3, 1), (4, 1)]
    assert "raised ZeroDivisionError" in result["unjudged"][0]["reason"]


def test_an_edit_to_the_judge_or_what_it_imports_is_a_new_version_and_runs(project):
    log(["a"])
    project.write("judges.py", "from marks import MARK\ndef score(case): return MARK")
    project.write("marks.py", "MARK = 1")
    first = replay.judge("judges:score")
    project.edit("1", "0", "marks.py")
    second = replay.judge("judges:score", continue_=True)
    assert (first.version != second.version, first.agents[0].score, second.agents[0].score) == (True, 1, 0)
    assert replay.agents(judge=first.judge).agents[0].score == 1


def test_a_judge_that_hangs_is_timed_out_or_interrupted_and_the_rest_is_kept(project):
    log(["a", "b"])
    hang = "open('hung', 'w').close() or time.sleep(600)"
    project.write("judges.py", f"import time\ndef score(case): return 1 if case.step == 1 else {hang}")
    with project.start("judge", "judges:score", "--jobs", 2) as process:
        project.wait_for(lambda: (project.path / "hung").exists() and replay.agents().judge)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
    result = project.json("judge", "judges:score", "--timeout", 0.1, "--continue")
    assert (result["answered"], "--timeout" in result["unjudged"][0]["reason"]) == (1, True)


@pytest.mark.parametrize(
    "option",
    [{"scheduler": "tcp://127.0.0.1:1"}, {"allow": ["send"]}, {"keep": True}, {"max_cost": 1}, {"prices": "p"}],
)
def test_an_option_that_a_function_has_no_use_for_is_refused(project, option):
    log()
    with pytest.raises(replay.InputError, match=r"no use for|no price"):
        replay.judge(lambda case: 1, **option)


def test_a_function_is_asked_no_more_often_than_max_calls(project):
    log()
    asked = []
    result = replay.judge(lambda case: asked.append(case.step) or 1, max_calls=3)
    assert (asked, result.answered) == ([1, 2, 3], 3) and "--max-calls" in result.stopped
