"""What reports say. They are made of the same views as the pages of results."""

import html
import re
from pathlib import Path

import pytest

import replay
from replay_cli.web.report import report


def words(**options):
    report("report.html", **options)
    body = Path("report.html").read_text().partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def test_a_cluster_is_called_untested_until_a_batch_has_tested_it(team):
    for run in (1, 2):
        replay.annotate(run, 1, mode="wrong year", note=f"note {run}", substitute={"year": 2024})
    replay.annotate(3, 2, note="another cluster")
    before = words(cluster="planner/wrong-year")
    assert "holds 2 of 3 first deviations" in before
    assert "No batch of swaps has tested the label of runs 1 and 2." in before
    assert "note 2" in before
    assert "another cluster" not in before

    batch = replay.batch(cluster="planner/wrong-year", jobs=2)
    after = words(cluster="planner/wrong-year")
    assert batch.reason in after
    assert "No batch" not in after

    replay.annotate(2, 2)
    relabelled = words(cluster="researcher")
    assert "tested the label of runs 2 and 3." in relabelled
    assert batch.reason not in relabelled


def test_the_report_of_a_swap_has_its_warnings_and_its_first_difference(team):
    swap = replay.swap(1, "researcher", "sales of 2024")
    text = words(experiment=swap.experiment)
    assert swap.warnings
    for said in [swap.reason, *swap.warnings]:
        assert " ".join(said.split()) in text.partition("Evidence Swap")[0]
    assert "researcher step 2 · the same input, another reply first difference" in text


def test_the_report_of_a_recheck_gives_each_run_its_verdict(team):
    replay.annotate(1, 1)
    team.edit("Plan(2023)", "Plan(2024)")
    recheck = replay.recheck(passing=0)
    assert "1 t1 fixed" in words(experiment=recheck.experiment)


def test_a_step_that_only_one_side_has_is_shown_on_that_side(project):
    project.record("""
        @replay.agent
        def router(question):
            return "north"

        @replay.agent(name=lambda place: place)
        def office(place):
            return f"greetings from the {place}"

        @replay.system(check=check, deterministic=True)
        def solve(question):
            return office(router(question))
    """)
    text = words(experiment=replay.swap(1, "router", "south").experiment)
    assert 'no longer called call Brief place "north" Reply greetings from the north not called' in text
    assert 'a new call call not called Brief place "south" Reply greetings from the south' in text


def test_the_report_of_a_store_gives_the_figures_of_its_experiments(project):
    project.team("""
        @replay.system(check=check, deterministic=True)
        def solve(question):
            return "yes" if any([replay.enabled("left"), replay.enabled("right")]) else "no"
    """)
    suite = ("team:solve", [{"input": n, "expected": "yes"} for n in range(2)])
    ladder = project.write("ladder.toml", '[[rung]]\nname = "bare"\noff = ["left", "right"]\n[[rung]]\nname = "full"\n')
    results = [
        replay.ablate(*suite, pairs=True, this_suite=True, jobs=2),
        replay.shapley(*suite, jobs=2),
        replay.compare(*suite, ladder=ladder, jobs=2),
    ]
    text = words()
    for result in results:
        assert " ".join(result.answer.split()) in text
    assert "left and right -100.0 exact redundant" in text
    assert "left +50.0" in text
    words(experiment=results[1].experiment)
    assert Path("report.html").read_text().count('<rect class="floor"') == 2
    assert "full 100.0% +100.0" in text


def test_a_report_never_overwrites_the_store_or_a_file_of_another_kind(team):
    for out in (team.store, f"{team.store}-wal", "team.py", ".", "missing/report.html"):
        with pytest.raises(replay.InputError):
            report(out)
    with pytest.raises(replay.InputError, match="There is no experiment 7"):
        report("report.html", experiment=7)
    assert not Path("report.html").exists()
    assert len(replay.runs().runs) == 5
    assert team.json("report", "--out", "report.html")["out"] == "report.html"
