"""A store of release 0.1.0 with labels, imports, and experiments both finished and stopped.

recordings/format-1/make.py has the commands that made it.
"""

import html
import json
import re
from itertools import takewhile
from urllib.parse import urlsplit

import msgspec
import pytest
from click.testing import CliRunner

import replay
from tests.promises.surface import entry_point

KINDS = ["swap", "batch", "blame", "recheck", "ablate"]
FINISHED, STOPPED = range(3, 8), range(8, 13)


@pytest.fixture(autouse=True)
def store(unpack):
    unpack("experiments")


def command(*arguments):
    result = CliRunner().invoke(entry_point("console_scripts"), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def trials_in(result):
    """The runs that a result lists as trials, at any depth."""
    if isinstance(result, dict):
        own = {trial["run"] for trial in result["trials"]} if isinstance(result.get("trials"), list) else set()
        return own | trials_in(list(result.values()))
    return set().union(*map(trials_in, result)) if isinstance(result, list) else set()


@pytest.fixture
def go_on(sql):
    """Continues an experiment, and checks that it ended, and kept the runs that it had and made none of them again."""

    def finished(experiment):
        query = "SELECT id, slot FROM runs JOIN run_list USING (id) WHERE experiment = ? AND status = 'finished'"
        return dict(sql(query, experiment))

    def continued(experiment, function, *arguments, **options):
        before = finished(experiment)
        result = function(*arguments, **options, continue_=True)
        assert (result.experiment, replay.experiments(experiment).experiments[0].status) == (experiment, "finished")

        new = {run: slot for run, slot in finished(experiment).items() if run not in before}
        assert before and new
        assert not set(before.values()) & set(new.values())
        if function is replay.ablate:  # It lists no trials.
            made = [(run.task, run.repeat, tuple(run.off)) for run in map(replay.show, [*before, *new])]
            assert not set(made[: len(before)]) & set(made[len(before) :])
        else:
            assert before.keys() <= trials_in(msgspec.to_builtins(result))
        return result

    return continued


def test_its_recorded_runs_replay():
    assert replay.doctor().healthy
    verified = replay.verify(range(1, 7))
    assert (verified.reproduced, verified.warnings, len(verified.runs)) == (True, [], 6)


def test_its_imported_traces_read_and_are_known_again():
    chat, log = replay.show(7), replay.show(8)
    assert (chat.purpose, chat.output, chat.passed) == ("import", "I could not find out.", False)
    assert [(label.agent, label.note) for label in log.labels] == [("WebSurfer", "It read the wrong page.")]
    again = replay.import_(["chat.json", "who_and_when.json"])
    assert not again.runs and again.known


def test_its_labels_and_scores_read():
    labels = {label.source: label for label in replay.show(1).labels}
    assert labels.keys() == {"person", "judge", "experiment"}
    own = labels["person"]
    assert (own.step, own.author, own.mode, own.substitute) == (1, "example", "missed before", {"year": 2023})
    assert [label.kind for label in replay.show(3).labels] == ["fine"]
    assert replay.show(6).labels == []
    assert sorted(replay.clusters().clusters[0].runs) == [1, 2, 4, 5]
    assert replay.agents().judge.startswith("judges:score")


def test_a_stored_label_gives_a_swap_its_substitute():
    result = replay.swap(2, "planner")
    assert (result.verdict, result.substitute) == ("fixes", {"year": 2022})


def test_its_experiments_are_listed():
    assert [(each.kind, each.status) for each in replay.experiments().experiments[2:]] == [
        (kind, status) for status in ("finished", "unfinished") for kind in KINDS
    ]


@pytest.mark.parametrize("number", FINISHED, ids=KINDS)
def test_a_finished_experiment_shows_its_result_again(number):
    shown = json.loads(command("experiments", number, "--json"))
    assert shown["result"]["experiment"] == number
    assert shown["answer"] in " ".join(command("experiments", number).split())


def test_a_stopped_swap_goes_on(go_on):
    assert go_on(8, replay.swap, 4, "planner", {"year": 2023}).verdict == "fixes"


def test_a_stopped_batch_goes_on(go_on):
    assert go_on(9, replay.batch, runs=[4, 5]).verdict == "fixes"


def test_a_stopped_blame_goes_on(go_on):
    result = go_on(10, replay.blame, 4, oracle="oracles")
    assert [(each.step, each.agent) for each in result.cause] == [(1, "planner")]


def test_a_stopped_recheck_goes_on(go_on):
    result = go_on(11, replay.recheck, runs=[4], config={"careful": True}, passing=0)
    assert [(each.run, each.verdict) for each in result.results] == [(4, "fixed")]


@pytest.mark.skipif("sys.version_info[:2] != (3, 11)", reason="Its plan holds a digest of Python 3.11's syntax tree.")
def test_a_stopped_ablation_goes_on(go_on):
    result = go_on(12, replay.ablate, "team:solve", "suite.jsonl", repeats=1)
    assert {name: (each.delta, each.verdict) for name, each in result.modules.items()} == {"editor": (1, "helps")}


@pytest.mark.parametrize("what", ["labels", "otel", "runs"])
def test_it_exports(what):
    assert replay.export(what, "out.db" if what == "runs" else "out.jsonl").count > 0


@pytest.mark.parametrize("what", ["preferences", "steps"])
def test_its_swaps_give_training_rows_once_they_have_been_through_the_checks(what):
    before = replay.export(what, "before.jsonl")
    assert (before.count, "2 swaps whose verdict did not go through every check" in before.warnings[0]) == (0, True)
    assert replay.swap(1, "planner").verdict == "fixes"
    assert replay.export(what, "after.jsonl").count > 0


def test_the_results_that_only_commands_give_keep_their_fields():
    report = json.loads(command("report", "--out", "report.html", "--json"))
    assert report.keys() >= {"out", "title", "findings", "warnings", "next"}
    assert report["findings"]

    replay.annotate(7, fine=True, author="example")
    queue = json.loads(command("annotate", "--author", "example", "--json"))
    assert queue.keys() >= {"author", "labelled", "graded", "waiting", "agreement", "next"}

    refused = CliRunner().invoke(entry_point("console_scripts"), ["show", "--run", "999", "--json"])
    assert (refused.exit_code, "error" in json.loads(refused.stdout)) == (2, True)


@pytest.fixture
def page(project):
    pytest.importorskip("uvicorn")
    httpx = pytest.importorskip("httpx")
    with project.start("serve", "--port", 0, "--json") as server:
        try:
            serving = json.loads("".join(takewhile(lambda line: line != "}\n", server.stdout)) + "}")
            assert serving.keys() >= {"url", "port", "store"}
            origin = f"http://{urlsplit(serving['url']).netloc}"
            with httpx.Client(base_url=origin, headers={"origin": origin}, trust_env=False, timeout=60) as client:
                client.get(serving["url"]).raise_for_status()
                yield client
        finally:
            server.terminate()


def test_the_page_shows_it_and_goes_on_with_its_swap(page, project):
    def get(address):
        return page.get(address, follow_redirects=True).raise_for_status()

    for address in ("/runs/1?step=2", "/diff/1/9", "/clusters", "/agents", "/annotate?runs=1&again=1"):
        assert "planner" in get(address).text, address
    assert "It has closed." in get("/runs/8").text
    listed = get("/experiments").text
    for number in (*FINISHED, *STOPPED):
        assert f"/experiments/{number}" in listed
        shown = html.unescape(get(f"/experiments/{number}").text)
        assert number in STOPPED or replay.experiments(number).experiments[0].answer in shown

    filters = {"outcome=passed": {3, 6}, "task=before-2023": {2, 5}, "agent=WebSurfer": {8}, "text=closed": {8}}
    for query, runs in filters.items():
        assert set(map(int, re.findall(r'href="/runs/(\d+)', get(f"/?{query}").text))) == runs, query

    job = page.post("/experiments/8/continue").raise_for_status().json()["job"]
    project.wait_for(lambda: get(f"/swaps/{job}").json()["ended"])
    assert replay.experiments(8).experiments[0].result["verdict"] == "fixes"
