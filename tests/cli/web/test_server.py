"""The server over real sockets: who may reach it, and what it does with bad input."""

import os
import socket
import subprocess
import sys

import replay
from replay_store.store import Store


def test_only_the_printed_address_gets_in(team, serve):
    server = serve(afresh=True)
    assert server.url.startswith("http://127.0.0.1:")
    mark = {"action": "mark", "run": 1, "step": 1}
    for path, body in [("/", None), ("/runs/1", None), ("/static/js/run.js", None), ("/annotate/x", mark)]:
        assert server.request(path, body, token=False)[0] == 401
        assert server.request(f"{path}?token=caf%C3%A9", body, token=False)[0] == 401
        assert server.request(path, body, Host=f"elsewhere.test:{server.port}")[0] == 403
        for origin in ("http://elsewhere.test", "null", f"http://127.0.0.1:{server.port + 1}"):
            assert server.request(path, body, Origin=origin)[0] == 403

    status, headers, _ = server.request("/")
    assert status == 200
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    cookie, *rules = headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Strict"} <= set(rules)
    assert server.request("/annotate/x", mark, token=False, Cookie=cookie)[0] == 403
    assert replay.show(1).labels == []
    assert server.request("/annotate/x", mark, token=False, Cookie=cookie, Origin=server.origin)[0] == 200
    assert len(replay.show(1).labels) == 1


def test_bad_requests_are_refused_in_words_and_none_can_name_code(team, serve):
    server = serve()
    for path, status, words in [
        ("/runs/99", 404, "Its runs are 1 to 5"),
        ("/runs/abc", 404, "whole number"),
        ("/runs/" + "9" * 30, 404, "whole number"),
        ("/runs/1?step=9", 404, "Its steps are 1 to 3"),
        ("/diff/1/99", 404, "There is no run 99"),
        ("/experiments/9", 404, "There is no experiment 9"),
        ("/cluster?name=nobody", 404, "no run has a label yet"),
        ("/clusters?source=gossip", 400, "gossip"),
        ("/?outcome=great", 400, "An outcome is one of"),
        ("/nowhere", 404, "no such page"),
        ("/static/../server.py", 404, "no such page"),
    ]:
        found, _, text = server.request(path)
        assert (found, words in text) == (status, True), path
    proposal = {"run": 1, "step": 1, "reply": '{"year": 2024}'}
    for name in ("oracle", "system", "check", "with_file", "prices", "store", "allow"):
        assert name in server.json("/swaps", proposal | {name: "team"}, status=400)["error"]
    assert "no step" in server.json("/annotate/x", {"action": "mark", "run": 1, "step": 10**30}, status=400)["error"]
    assert server.json("/annotate/x", {"action": "mark", "run": 1, "step": 1, "mode": "99"}, 400)["field"] == "mode"
    assert "limit of 32 MB" in server.json("/swaps", proposal | {"reply": "a" * (32 << 20)}, status=413)["error"]
    assert len(replay.runs(all=True).runs) == 5
    assert replay.show(1).labels == []


def test_undo_never_takes_back_what_another_tab_saved(team, serve):
    server = serve()
    server.json("/annotate/one", {"action": "mark", "run": 1, "step": 1})
    saved = server.json("/annotate/other", {"action": "mark", "run": 1, "step": 2})
    assert "replaces your label from elsewhere (step 1)" in saved["message"]
    assert "labelled elsewhere" in server.json("/annotate/one", {"action": "undo"}, status=400)["error"]
    assert [label.step for label in replay.show(1).labels] == [2]
    server.json("/annotate/other", {"action": "undo"})
    assert [label.step for label in replay.show(1).labels] == [1]


def test_the_queue_hides_the_labels_of_others(team, serve):
    replay.annotate(1, 1, note="a telling note", author="another")
    server = serve()
    assert "a telling note" in server.request("/runs/1")[2]
    cookie = server.request("/")[1]["Set-Cookie"].split(";")[0]
    queue = server.request("/annotate?again=1", Cookie=cookie)[2]
    assert "<h1>Run 1</h1>" in queue
    assert "a telling note" not in queue


def test_a_page_cannot_spend_more_than_the_server_allows(project, serve):
    project.record(
        """
        @replay.agent
        def planner(question):
            return "bad"

        @replay.model
        def ask(plan):
            note("asked")
            return plan

        @replay.system(check=check)
        def solve(question):
            return ask(planner(question))
        """,
        expected="good",
    )
    server = serve("--max-calls", 2)
    job = server.json("/swaps", {"run": 1, "step": 1, "reply": "good", "max_calls": 100})["job"]
    project.wait_for(lambda: server.json(f"/swaps/{job}")["ended"])
    assert "No verdict" in server.json(f"/swaps/{job}")["said"]
    assert project.notes() == ["asked"] * 2


def test_every_view_of_an_empty_store_says_what_to_do(project, serve):
    Store(None, "create").close()
    server = serve()
    cookie = server.request("/")[1]["Set-Cookie"].split(";")[0]
    for path, words in {
        "/": "replay record",
        "/annotate": "Nothing to label",
        "/clusters": "Mark where",
        "/experiments": "replay ablate",
        "/agents": "No agents yet",
    }.items():
        status, _, text = server.request(path, Cookie=cookie)
        assert (status, words in text) == (200, True), path


def test_a_port_in_use_and_a_missing_store_are_named(project, serve):
    assert "There is no store" in project.cli("serve", status=2).stderr
    Store(None, "create").close()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in project.cli("serve", "--port", port, status=1).stderr


def test_without_the_extra_serve_names_it_and_report_works(project):
    Store(None, "create").close()
    blocked = "import sys; sys.modules.update(starlette=None, uvicorn=None); from replay_cli.main import main; main()"

    def run(*arguments):
        return subprocess.run([sys.executable, "-c", blocked, *arguments], capture_output=True, text=True, check=False)

    refused = run("serve")
    assert (refused.returncode, "`web` extra" in refused.stderr) == (1, True)
    assert run("report", "--out", "report.html").returncode == 0
    assert os.path.getsize("report.html") > 0
