import shutil
from pathlib import Path

import replay


def test_the_coding_agent_is_fixed_by_a_better_location_and_its_project_is_untouched(project):
    shutil.copytree(Path(__file__).parents[3] / "examples" / "coding_agent", ".", dirs_exist_ok=True)
    before = Path("project/prices.py").read_text()
    assert [run.passed for run in replay.record("team:solve", "tasks.jsonl").runs] == [False, True]
    result = replay.swap(1, "locator", set=["function=discounted"])
    assert result.verdict == "fixes"
    assert [change.text for step in result.diff.steps for change in step.world_b] == ["project: prices.py changed"]
    assert Path("project/prices.py").read_text() == before
