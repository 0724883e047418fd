import pytest

import replay
from replay.judges.disagreements import AgentEstimates, SwapFindings, disagreements_of
from tests.labels.logs import log

CAUSE, CLEARED = SwapFindings(fixes=[1], earliest=[1]), SwapFindings(does_not_fix=[1])


def test_on_the_demo_the_workers_score_well_while_the_planner_is_the_cause(demo):
    replay.judge("judges:score")
    assert replay.swap(41, "critic", "The answer is 80465.").verdict == "fixes"
    assert "nothing here names a cause" in replay.agents().finding
    for agent in ("researcher", "writer", "planner"):
        replay.swap(41, agent, oracle="oracles")
    tasks = (demo.path / "tasks.jsonl").read_text().splitlines()
    demo.write("few.jsonl", "\n".join(tasks[9:13]))
    ablation = replay.ablate("team:solve", "few.jsonl", modules=["proofreader"])
    result = replay.agents()
    rows = {row.agent: row for row in result.agents}
    assert result.finding.startswith("The swaps point at planner")
    assert all(row.score > 0.9 for row in result.agents if row.role == "worker")
    assert (rows["planner"].swaps.earliest, rows["researcher"].swaps.does_not_fix) == ([41], [41])
    assert (rows["critic"].swaps.earliest, rows["critic"].swaps.leaked) == ([], [41])
    assert (rows["proofreader"].delta, rows["planner"].delta) == (ablation.modules["proofreader"].delta, None)
    assert [each.agent for each in result.disagreements] == ["planner", "writer"]
    assert "planner scores 1.00, yet replacing its reply fixes 1 run" in demo.cli("agents").stdout


def test_imported_runs_get_scores_and_no_cause(project):
    log()
    replay.judge(lambda case: case.agent != "coder")
    result = project.json("agents")
    assert [row["score"] for row in result["agents"]] == [1, 1, 0, 1]
    assert (result["disagreements"], result["judge_caveat"]) == ([], "uncalibrated")
    assert "--from-runs" in result["next"][0]["command"]


@pytest.mark.parametrize(
    ("facts", "between"),
    [
        ({"score": 0.9, "swaps": CAUSE}, [("judge", "swap")]),
        ({"score": 0.9, "score_on_causes": 0.1, "swaps": CAUSE}, []),
        ({"score": 0.2, "swaps": CLEARED}, [("judge", "swap")]),
        ({"score": 0.2, "swaps": SwapFindings(inconclusive=[1]), "delta_verdict": "inconclusive"}, []),
        ({"score": 0.9, "delta_verdict": "hurts"}, [("judge", "ablation")]),
        ({"score": 0.2, "delta_verdict": "helps"}, [("judge", "ablation")]),
        ({"delta_verdict": "helps", "swaps": CAUSE}, [("ablation", "swap")]),
        ({"delta_verdict": "hurts", "swaps": CLEARED}, [("ablation", "swap")]),
        ({"score": 0.9, "delta_verdict": "helps", "swaps": CLEARED}, []),
    ],
)
def test_estimators_disagree_only_where_both_have_spoken(facts, between):
    row = AgentEstimates(agent="a", role=None, **facts)
    assert [each.between for each in disagreements_of(row, [row])] == between
