"""Systems whose every score is known, through the command line."""

import pytest

import replay
from replay.recordings.demo import demo, shop

SUITE = ["team:solve", "--tasks", "tasks.jsonl", "--metric", "score"]


def scored(project, names, formula):
    project.write("tasks.jsonl", '{"input": "q"}')
    project.team(f"""
        @replay.system(check=lambda task, score: {{"passed": True, "score": score}}, deterministic=True)
        def solve(question):
            {", ".join(names)} = [replay.enabled(name) for name in {list(names)}]
            return {formula}
    """)


def column(result, field):
    return [module[field] for module in result["modules"].values()]


def test_two_modules_that_complement_each_other(project):
    scored(project, "AB", "[[0.5, 0.55], [0.6, 0.8]][A][B]")
    ablated = project.json("ablate", *SUITE, "--pairs")
    assert column(ablated, "delta") == [0.25, 0.2]
    assert [ablated[key] for key in ("full", "empty", "total_gain", "sum_of_deltas")] == [0.8, 0.5, 0.3, 0.45]
    assert ablated["interactions"] == [
        {"modules": ["A", "B"], "value": 0.15, "interval": None, "reading": "complementary"}
    ]
    assert (column(ablated, "interval"), column(ablated, "verdict")) == ([None] * 2, ["inconclusive"] * 2)
    assert column(project.json("shapley", *SUITE), "shapley") == [0.175, 0.125]


def test_deltas_that_sum_to_far_more_than_the_gain(project):
    scored(project, "MRC", "1 if M and R and C else 1 / 3 if M else 1 / 2")
    text = project.cli("ablate", *SUITE, "--pairs", "--this-suite").stdout
    assert text.startswith("M, R and C help.")
    assert "True gain: +0.5 (exact). ΣΔ: +1.83." in text
    assert "do not add up: their sum is above the true gain" in text
    assert [line.split()[3] for line in text.splitlines() if line.startswith("R and C ")] == ["+0.667"]
    assert project.cli("experiments", 1).stdout.endswith(text)
    shared = project.json("shapley", *SUITE)
    assert column(shared, "delta") == pytest.approx([1 / 2, 2 / 3, 2 / 3])
    assert column(shared, "shapley") == pytest.approx([1 / 18, 2 / 9, 2 / 9])


def test_five_modules_get_their_readings(project):
    scored(project, "mlrif", ".5 + .06*m + .02*l + .06*r + .03*i + .06*f - .04*r*f + .02*i*f")
    result = project.json("shapley", *SUITE)
    assert column(result, "delta") == [0.06, 0.02, 0.02, 0.05, 0.04]
    assert column(result, "shapley") == [0.06, 0.02, 0.04, 0.04, 0.05]
    assert column(result, "reading") == ["independent", "independent", "redundant", "complementary", "redundant"]
    assert [result[key] for key in ("method", "runs_used", "total_gain", "sum_of_deltas")] == ["exact", 32, 0.21, 0.19]


def test_sampling_keeps_to_its_budget_and_finds_the_values(project):
    scored(project, "abcdefghi", ".1 + .3*a + .2*b*c + .01*i")
    result = project.json("shapley", *SUITE, "--budget", 90, "--jobs", 2)
    assert result["method"] == "sampled"
    assert 89 <= result["runs_used"] == len(project.json("runs", "--all")["runs"]) <= 90
    assert column(result, "shapley") == pytest.approx([0.3, 0.1, 0.1, 0, 0, 0, 0, 0, 0.01])
    assert column(result, "delta") == pytest.approx([0.3, 0.2, 0.2, 0, 0, 0, 0, 0, 0.01])


def test_sampling_stops_once_the_intervals_are_as_narrow_as_asked(project):
    scored(project, "ab", ".3*a + .2*b")
    result = project.json("shapley", *SUITE, "--precision", 0.2)
    assert result["runs_used"] < 60
    assert all(high - low <= 0.4 for low, high in column(result, "interval"))


def test_the_demo_has_a_redundant_pair_and_a_complementary_one(project):
    demo._write(project.path)
    wanted = [task for task in shop.tasks() if task["family"] in ("jargon", "total")]
    tasks = [
        *[t for t in wanted if t["family"] == "jargon"][:1],
        *[t for t in wanted if int(t["expected"]) > 20_000][:1],
    ]
    result = replay.ablate("team:solve", tasks, pairs=True)
    readings = {frozenset(each.modules): each.reading for each in result.interactions if each.reading != "independent"}
    assert readings == {
        frozenset({"scout", "glossary"}): "complementary",
        frozenset({"critic", "proofreader"}): "redundant",
    }
    assert result.not_both == [("proofreader", "critic")]
    assert "do not cut both" in result.warnings[0]
