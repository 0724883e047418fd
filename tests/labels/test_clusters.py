import random

import pytest
from scipy import stats

import replay
from replay.labels.clusters import cluster_labels
from replay.stats.agreement import agreement
from replay.stats.flatness import flatness
from replay_store.store import Store
from tests.labels.logs import label, labelled, log


def test_clusters_ignore_case_and_spacing_and_come_largest_first(project):
    labelled([3], mode="typo")
    for mode in ("Wrong year", "wrong  year", "WRONG-YEAR"):
        labelled([2], mode=mode)
    labelled([2], mode="wrongyear", agent="Finder")
    labelled([1], mode="FM-2.3")
    labelled([1], mode="Task derailment")
    found = project.json("clusters")
    assert [(each["name"], each["agent"], each["runs"]) for each in found["clusters"]] == [
        ("finder/wrong-year", "finder", [2, 3, 4, 5]),
        ("lead/task-derailment", "lead", [6, 7]),
        ("coder/typo", "coder", [1]),
    ]
    reference = stats.binomtest(4, 7).proportion_ci(method="wilson")
    assert found["clusters"][0]["interval"] == pytest.approx(list(reference))
    assert (found["flat"], found["spread"]) == (False, "too_few")
    text = project.cli("clusters").stdout
    assert "too few to tell" in text and "███" in text and "finder-to-coder" in text


def test_the_latest_label_of_a_run_stands_and_a_fine_run_is_in_no_cluster(project):
    labelled([1, 1])
    label(1, 2, "bob")
    replay.annotate(2, fine=True, author="ann")
    found = replay.clusters()
    assert ([(each.agent, each.runs) for each in found.clusters], found.fine) == ([("finder", [1])], [2])
    assert [each.agent for each in replay.clusters(author="ANN").clusters] == ["lead"]


def test_sources_are_mixed_only_on_request_and_then_it_is_said(project):
    labelled([3, 3], source="judge", author="m@1")
    alone = replay.clusters()
    assert (alone.source, alone.warnings) == ("judge", ["Labels by m@1 (judge): uncalibrated."])
    label(1, 1)
    labelled([2], source="experiment", author="blame")
    people = replay.clusters()
    assert [(each.agent, each.runs) for each in people.clusters] == [("lead", [1])]
    assert "Left out: 2 labels by judges. --source judge uses them." in people.warnings
    mixed = replay.clusters(source="all")
    assert {each.agent: each.runs for each in mixed.clusters} == {"lead": [1], "coder": [2], "finder": [3]}
    assert "mixed: 1 by people, 1 by experiments, 1 by judges" in mixed.warnings[0]


@pytest.mark.parametrize(
    ("steps", "spread", "words"),
    [
        ([1, 2, 3, 4] * 3, "flat", "protocol"),
        ([1] * 8 + [2, 3, 4], "concentrated", "design finding"),
        ([1] * 5 + [2, 2, 3, 3, 4], "concentrated", "lead holds 5 of 10"),
        ([1] * 5 + [2] * 5, "uneven", "each hold half"),
        ([1] * 9 + [2] * 9 + [3] * 2, "uneven", "No agent holds half"),
        ([1] * 9, "too_few", "too few"),
    ],
)
def test_the_spread_is_read_by_the_stated_rule(project, steps, spread, words):
    labelled(steps)
    found = replay.clusters()
    assert (found.spread, found.flat) == (spread, spread == "flat")
    assert words in found.finding


def test_an_agent_that_takes_most_steps_is_not_accused_on_that_alone(project):
    labelled([1] * 8 + [9, 10], ["busy"] * 8 + ["other", "third"])
    assert "also takes 80% of the steps" in replay.clusters().finding


def test_tentative_labels_are_listed_and_make_no_design_finding(project):
    labelled([1] * 13, source="experiment", author="blame", mode="unconfirmed")
    found = replay.clusters()
    assert (found.spread, [each.name for each in found.clusters]) == ("too_few", ["lead/unconfirmed"])
    assert "leaves out 13 tentative labels" in found.finding
    labelled([2] * 10, source="experiment", author="blame", mode="wrong reply")
    finding = replay.clusters().finding
    assert finding.startswith("finder holds 10 of 10") and "leaves out 13 tentative labels" in finding


def test_a_lone_agent_is_no_design_finding(project):
    labelled([1] * 10, ["solo", "solo"])
    assert replay.clusters().spread == "one_agent"


def test_labels_in_proportion_to_steps_are_seldom_called_uneven():
    generator, steps = random.Random(1), [{"a": 6, "b": 3, "c": 1}] * 10 + [{"a": 1, "d": 1}] * 10
    draws = [[generator.choices(list(run), run.values())[0] for run in steps] for _ in range(200)]
    assert 2 <= sum(flatness(labels, steps) < 0.05 for labels in draws) <= 16


def test_the_monte_carlo_test_finds_the_exact_binomial_value():
    p_value = flatness(["a"] * 15 + ["b"] * 5, [{"a": 2, "b": 2}] * 20)
    assert p_value == pytest.approx(stats.binomtest(15, 20).pvalue, abs=0.008)


def test_agreement_has_the_textbook_kappa_and_the_best_constant():
    found = agreement(["y"] * 25 + ["n"] * 25, ["y"] * 20 + ["n"] * 5 + ["y"] * 10 + ["n"] * 15)
    assert (found.accuracy, found.kappa, found.constant_matches) == (0.7, pytest.approx(0.4), 25)
    assert found.beats_constant == (stats.binomtest(15, 20, alternative="greater").pvalue <= 0.05)
    assert agreement([1, 1], [1, 1]).kappa is None
    assert not agreement([1] * 9 + [2], [1] * 9 + [2]).beats_constant


def test_two_authors_agreement_is_reported(project):
    labelled([1, 2, 3, 1], ["a", "b", "a"])
    for run, step in ((1, 1), (2, 2), (3, 1)):
        label(run, step, "bob")
    [pair] = replay.clusters().agreement
    assert (pair.authors, pair.runs, pair.disputed) == (("ann", "bob"), 3, [3])
    assert (pair.step.matches, pair.agent.matches) == (2, 3)


def test_a_hand_off_goes_to_whoever_got_the_reply(project):
    project.record("""
        @replay.model
        def think(text): return "a thought on " + text
        @replay.agent
        def worker(order): return "work done"
        @replay.agent
        def boss(question): return worker(think(question)) + " and checked"
        @replay.agent
        def bystander(question): return "nothing of use"
        @replay.agent
        def writer(draft): return "final"
        @replay.system(check=check)
        def solve(question):
            draft = boss(question)
            bystander(question)
            return writer(draft)
    """)
    names = []
    for step in (1, 2, 3, 5):
        replay.annotate(1, step)
        names += [each.name for each in replay.clusters().handoffs]
    assert names == ["boss-to-writer", "boss-to-worker", "worker-to-boss", "writer-to-output"]


def test_a_cluster_is_found_by_name_or_refused_with_near_names(project):
    labelled([2, 2], mode="wrong year")
    labelled([2], mode="task derailment")
    log()
    with Store() as store:
        for name, runs in {
            "finder/wrong-year": [1, 2],
            "Finder: Wrong Year": [1, 2],
            "finder/FM-2.3": [3],
            "finder": [1, 2, 3],
            "finder-to-coder": [1, 2, 3],
        }.items():
            assert [each.run for each in cluster_labels(store, name)] == runs
        with pytest.raises(replay.InputError, match="Did you mean finder/wrong-year"):
            cluster_labels(store, "finder/wrong-yaer")
    assert replay.clusters().unlabelled == [4]


def test_the_public_labels_cluster_as_their_authors_counted(project, public_data):
    replay.import_([public_data / "who_and_when", public_data / "agentrx"])
    found = replay.clusters(author="Who&When")
    assert (found.labels, found.agents[0].name, len(found.agents[0].runs)) == (36, "WebSurfer", 12)
    [pair] = found.agreement
    assert (pair.runs, pair.step.matches, pair.agent.matches) == (15, 6, 10)


def test_the_suggested_batch_takes_the_labels_that_were_clustered(project):
    run = log(purpose="record")
    label(run, 1)
    label(run, 2, author="rules@1", source="judge")
    assert "--cluster finder/unspecified --source judge " in replay.clusters(source="judge").next[0].command
    assert "--runs 1 --author rules@1 " in replay.clusters(runs=1, author="rules@1").next[0].command


def test_a_task_counts_once_however_often_it_was_repeated(project):
    for _ in range(12):
        label(log(task="same"), 1)
    found = replay.clusters()
    assert (found.spread, found.labels, found.tasks) == ("too_few", 12, 1)
    assert "12 labelled runs are repeats of 1 task" in found.finding

    labelled([1, 2, 3, 4] * 2 + [2, 3, 4])
    found = replay.clusters()
    assert (found.spread, found.p_value, {agent.share for agent in found.agents}) == ("flat", 1, {0.25})

    for _ in range(12):
        label(log(task="same"), 2)
    assert {agent.name: agent.tasks for agent in replay.clusters().agents[::3]} == {"finder": 3.5, "lead": 2.5}
    assert "tasks" in project.cli("clusters").stdout
