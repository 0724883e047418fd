"""No verdict over a suite rests on a shared step that might have answered otherwise, or on one roll of the dice."""

import pytest

import replay
from tests.capture.http.fixtures import server, session_server

__all__ = ["server", "session_server"]

NOTES = """
    import sqlite3
    NOTES = sqlite3.connect(":memory:")
    NOTES.execute("create table notes(text)")
    def jot(text): NOTES.execute("insert into notes values (?)", [text])
    def latest(): return ["bad", *(text for text, in NOTES.execute("select text from notes"))][-1]

    @replay.model
    def echo(text): return text
"""


def ablate(tasks=1, **options):
    return replay.ablate("team:solve", [{"input": n, "expected": "good"} for n in range(tasks)], **options)


@pytest.mark.parametrize(
    "reader", ["replay.model(latest)", "replay.agent(opaque=True)(latest)", 'lambda: replay.value("note", latest)']
)
@pytest.mark.parametrize("module", ["scout(q)", 'replay.enabled("notes") and scout.__wrapped__(q)'])
def test_a_module_that_acts_unseen_on_one_task_in_three_gets_its_due(project, reader, module):
    project.team(f"""{NOTES}
    @replay.agent(off=None)
    def scout(q): return q == 2 and jot("good") or "looked"
    reader = {reader}
    @replay.system(check=check)
    def solve(q):
        echo("before")
        echo({module})
        return reader()
    """)
    name = "scout" if module == "scout(q)" else "notes"
    assert ablate(3, modules=name).modules[name].delta == pytest.approx(1 / 3)


@pytest.mark.parametrize(("write", "read"), [('jot("good")', "latest()"), ('SAID.append("good")', "SAID[-1]")])
def test_an_idle_module_is_not_credited_with_what_a_shared_step_would_have_written(project, write, read):
    project.team(f"""{NOTES}
    SAID = ["bad"]
    @replay.model
    def first(): {write}
    @replay.agent(off=None)
    def idler(): return "idle"
    @replay.model
    def second(): return {read}
    @replay.system(check=check)
    def solve(q):
        first(), echo(idler())
        return second()
    """)
    assert ablate(2).modules["idler"].delta == 0


def test_steps_before_a_switch_is_read_are_shared_and_captured_requests_after_it_too(project, server):
    project.team(f"""
        import httpx
        @replay.model
        def early(): note("early")
        @replay.system(check=check)
        def solve(q):
            early(), replay.enabled("idle")
            body = dict(model="m", messages=[dict(role="user", content="q")])
            httpx.post("{server.url}/v1/chat/completions", json=body)
    """)
    assert (ablate().cost.model_calls, project.notes()) == (2, ["early"])


@pytest.mark.parametrize(
    "dice",
    [
        "random.seed(42); draw = random.random",
        "draw = random.Random(42).random",
        "import numpy; numpy.random.seed(42); draw = numpy.random.random",
        "import numpy; draw = numpy.random.default_rng(42).random",
    ],
)
def test_a_seed_set_on_import_does_not_give_every_run_the_same_dice(project, dice):
    project.team(f"""
        {dice}
        @replay.agent(off=None)
        def greeter(): return draw()
        @replay.system(check=check)
        def solve(q):
            greeter()
            note(draw())
    """)
    ablate(2)
    assert len(set(project.notes())) == 4
