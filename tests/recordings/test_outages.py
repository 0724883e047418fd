"""A run that failed in an outage is marked, counts against no agent, and is made again by `--continue`."""

import pytest

import replay
from replay.labels.queues import waiting
from replay.recordings.reading.search import RunQuery, find_runs
from replay_store.store import Store
from tests.capture.http.fixtures import server, session_server
from tests.capture.http.scripted import Raw

__all__ = ["server", "session_server"]

TASKS = [{"input": "q", "expected": "good"}]
TEAM = """
    class RateLimitError(Exception): ...
    def service(name):
        note(name)
        if name in os.environ["DOWN"].split():
            raise RateLimitError(name)

    @replay.model
    def ask(name):
        service(name)
        return "good"
    @replay.tool
    def mail(text): service("mail")
    @replay.agent
    def planner(q): return ask("plan")
    @replay.agent
    def writer(q):
        try:
            return ask("write")
        except RateLimitError:
            return "sorry"
    @replay.agent
    def own_client(q): service("agent")

    def graded(task, output):
        service("check")
        return output == "good"

    @replay.system(check=graded)
    def solve(q):
        planner(q)
        mail("starting")
        own_client(q)
        if "system" in os.environ["DOWN"]: raise RateLimitError("system")
        return writer(q)
"""


@pytest.fixture
def record(project, monkeypatch):
    def record(down="", **options):
        monkeypatch.setenv("DOWN", down)
        project.notes()
        record.result = replay.record("team:solve", TASKS, continue_=project.store.exists(), **options)
        return record.result.runs[0]

    project.team(TEAM)
    return record


@pytest.mark.parametrize(
    ("down", "again"),
    [
        ("plan", ["plan", "mail", "agent", "write", "check"]),
        ("write", ["write", "check"]),
        ("agent", ["agent", "write", "check"]),
        ("system", ["write", "check"]),
        ("check", ["check"]),
    ],
)
def test_continue_asks_only_for_what_the_outage_kept_back(project, record, down, again):
    assert "RateLimitError" in record(down).outage
    assert "outage" in record.result.warnings[0] and "--continue" in record.result.next[0].why
    assert record(down).outage
    assert record().passed and project.notes() == again
    assert record().id == 3 and project.notes() == []
    assert replay.runs(failed=True).runs == []
    assert replay.verify(3).reproduced


def test_a_tool_that_may_have_fired_in_the_outage_waits_for_allow(project, record):
    assert record("mail").outage
    assert record().status == "blocked" and project.notes() == []
    assert record(allow=["mail"]).passed and project.notes() == ["mail", "agent", "write", "check"]


def test_a_tool_that_fired_on_the_strength_of_the_outage_does_not_fire_again(project, record):
    project.edit("return writer(q)", "mail(reply := writer(q))\n    return reply")
    record("write")
    assert record().status == "blocked" and project.notes() == ["write"]
    assert record().status == "blocked" and project.notes() == []


def test_a_call_that_the_program_gave_up_on_is_made_again(project, record):
    project.team("""
        @replay.model
        async def ask(q):
            await asyncio.sleep(9 if os.environ["DOWN"] else 0)
            return "good"
        @replay.agent
        async def writer(q): return await asyncio.wait_for(ask(q), 0.5)
        @replay.system(check=check)
        async def solve(q): return await writer(q)
    """)
    assert record("slow").outage and record().passed


def test_a_request_that_was_refused_at_every_retry_is_sent_once_more(project, record, server):
    project.team(f"""
        import httpx
        def ask(text):
            body = dict(model="m", messages=[dict(role="user", content=text)])
            return any(httpx.post("{server.url}/v1/chat/completions", json=body).is_success for _ in range(3))
        @replay.system(check=check)
        def solve(q): return ask("first") and ask("second") and "good"
    """)
    server.script = lambda seen: Raw(429) if seen.last == "second" else "fine"
    assert record().outage
    server.script = lambda seen: "fine"
    assert record().passed and record.result.cost.model_calls == 1


def test_it_counts_against_no_agent_until_a_person_says_so(project, record):
    record("write")
    replay.annotate(1, step=1, author="ann")
    with Store() as store:
        assert waiting(store, "bob") == find_runs(store, RunQuery(outcome="failed")).rows == []
    assert replay.runs(failed=True).runs == replay.runs(failed=True, limit=1).runs == []
    for result in (replay.clusters(), replay.agents()):
        assert result.agents == [] and "outage" in result.warnings[-1]
    for refused in (
        lambda: replay.blame(1),
        lambda: replay.batch(runs=1, with_model="large"),
        lambda: replay.judge("team:graded", first_deviation=True),
    ):
        with pytest.raises(replay.ReplayError, match="failed in an outage"):
            refused()
    assert "1 outage" in project.cli("runs").stdout and "--continue" in project.cli("show", "--run", 1).stdout

    replay.grade(1, False, author="ann")
    assert [run.outage for run in replay.runs(failed=True).runs] == [None]
    assert replay.clusters().labels == 1
