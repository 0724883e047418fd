"""`--call all`: a swap of every call of one agent."""

import pytest

import replay
from replay_store.errors import InputError

LOOP = """
    @replay.model
    def think(total, model="small"):
        return {"total": total + (10 if model == "large" else int(os.environ.get("STRIDE", STRIDE))), "unit": "km"}

    @replay.agent
    def walker(total):
        return think(total)

    @replay.system(check=check, deterministic=True)
    def solve(goal):
        total, legs = 0, 0
        while total < goal:
            total, legs = walker(total)["total"], legs + 1
        return [total, legs]
"""
ORACLE = "def walker(total): return {'total': total + 10, 'unit': 'km'}"


def walk(project, stride, goals=(30,)):
    """A sound walker takes strides of 10."""
    project.team(LOOP.replace(" STRIDE)", f" {stride})"))
    project.write("oracles.py", ORACLE)
    replay.record("team:solve", [{"input": goal, "expected": [goal, goal // 10]} for goal in goals])


@pytest.mark.parametrize("substitute", [{"oracle": "oracles"}, {"with_model": "large"}], ids=str)
@pytest.mark.parametrize(("stride", "steps"), [(7, [1, 3, 5, 7, 9]), (16, [1, 3])], ids=["shorter", "longer"])
def test_a_fix_may_make_the_loop_shorter_or_longer(project, stride, steps, substitute):
    walk(project, stride)
    result = replay.swap(1, "walker", call="all", **substitute)
    assert (result.verdict, result.steps, result.every_call) == ("fixes", steps, True)
    assert result.reason.startswith("Replacing walker's reply in every call fixes run 1")


@pytest.mark.parametrize("stride", [7, 16])
def test_another_run_answers_as_many_calls_as_it_made(project, monkeypatch, stride):
    walk(project, stride)
    with monkeypatch.context() as patch:
        patch.setenv("STRIDE", "10")
        [good] = replay.record("team:solve", [{"input": 30, "expected": [30, 3]}]).runs
    assert good.passed
    assert replay.swap(1, "walker", call="all", with_run=good.id).verdict == "fixes"


def test_a_call_that_the_substitute_cannot_answer_acquits_nobody(project):
    walk(project, 16)
    assert replay.swap(1, "walker", call="all", set=["unit=m"]).verdict == "does_not_fix"
    result = replay.swap(1, "walker", call="all", set=["total=1"])
    assert result.verdict == "inconclusive"
    assert "had no reply for" in result.reason


def test_what_cannot_answer_each_call_is_refused(project):
    walk(project, 16)
    with pytest.raises(InputError, match="One fixed reply cannot answer walker's 2 calls"):
        replay.swap(1, "walker", {"total": 10, "unit": "km"}, call="all")
    with pytest.raises(InputError, match=r"call at step 1: .*no field 'sum'"):
        replay.swap(1, "walker", call="all", set=["sum=1"])
    with pytest.raises(InputError, match="give it with --agent"):
        replay.swap(1, call="all", oracle="oracles")
    with pytest.raises(InputError, match="or the word all"):
        replay.swap(1, "walker", call="each", oracle="oracles")


def test_a_slip_between_two_calls_is_not_laid_on_the_agent(project):
    project.record(
        """
    @replay.agent
    def relay(message):
        return {"number": message["number"], "by": "relay"}

    @replay.model
    def copy(message):
        return {"number": message["number"] + (not os.path.exists("recorded"))}

    @replay.system(check=lambda task, output: output == 1)
    def solve(question):
        return relay(copy(relay({"number": 1})))["number"]
    """
    )
    project.write("recorded", "")
    project.write("oracles.py", "def relay(message): return {'number': message['number'], 'by': 'oracle'}")
    result = replay.swap(1, "relay", call="all", oracle="oracles", max_pairs=6)
    assert result.verdict != "fixes"
    assert result.control_passes == result.substitute_passes == result.pairs > 0


def test_a_batch_swaps_every_call_and_gives_no_training_row(project):
    walk(project, 16, goals=(30, 40))
    shown = project.cli("batch", "--runs", "failed", "--agent", "walker", "--call", "all", "--oracle", "oracles").stdout
    assert "Replacing walker's reply in every call fixes 2 of 2 runs" in shown
    assert "walker (steps 1 and 3)" in shown
    exported = project.json("export", "preferences", "--out", "rows.jsonl")
    assert exported["count"] == 0
    assert "2 swaps of every call" in " ".join(exported["warnings"])


@pytest.mark.parametrize(("stride", "steps"), [(7, [1, 3, 5, 7, 9]), (16, [1, 3]), (40, [1])])
def test_blame_names_an_agent_that_is_wrong_in_every_call(project, stride, steps):
    walk(project, stride)
    [found] = replay.blame(1, oracle="oracles", max_combinations=1).results
    assert (found.verdict, found.every_call, [each.step for each in found.cause]) == ("found", True, steps)
    assert [(label.mode, label.substitute) for label in replay.show(1).labels] == [("wrong in several calls", None)]


@pytest.mark.parametrize("ask", ["return total + 16", "yield total + 16"], ids=["plain", "stream"])
def test_a_call_inside_an_agent_that_the_recording_lacks_is_answered_too(project, ask):
    streams = ask.startswith("yield")
    code = f"""
    @replay.model
    def think(total):
        {ask}

    @replay.agent
    def walker(total):
        return {"sum" * streams}(think(total))

    @replay.system(check=check, deterministic=True)
    def solve(total):
        while total < 30:
            total = walker(total)
        return total
    """
    project.record(code, input=0, expected=30)
    project.write("oracles.py", f"def think(total): {ask.replace('16', '10')}")
    [found] = replay.blame(1, oracle="oracles").results
    assert (found.verdict, found.every_call, [each.step for each in found.cause]) == ("tentative", True, [2, 4])
    assert all("walker (step 1)" in doubt for doubt in found.doubts)  # It has no oracle.
