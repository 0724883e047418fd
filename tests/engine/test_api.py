import asyncio
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import replay
from replay_store.store import Store


@pytest.fixture
def steps_of(project):
    """Record one call in this process, and give its steps."""

    def record(function, *args):
        with replay.recording() as recording:
            result = replay.system(function)(*args)
            if inspect.iscoroutine(result):
                asyncio.run(result)
        return replay.show(recording.runs[-1]).steps

    return record


def test_outside_a_recording_everything_is_a_plain_call(project):
    @replay.tool
    def send(to: str, *, urgent: bool = False) -> str:
        """Sends."""
        return to

    with replay.unrecorded():
        assert send("ann") == "ann"
    assert (replay.enabled("x"), replay.config("model", "small"), replay.value("id", lambda: 3)) == (True, "small", 3)
    assert (str(inspect.signature(send)), send.__doc__) == ("(to: str, *, urgent: bool = False) -> str", "Sends.")
    assert list(project.path.iterdir()) == []


def test_importing_replay_loads_nothing_heavy():
    script = "import sys, replay; print({'msgspec', 'sqlite3', 'asyncio', 'numpy', 'networkx'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_nothing_stays_patched_after_a_recording(project):
    before = threading.Thread.start, ThreadPoolExecutor.submit
    with replay.recording():
        assert threading.Thread.start is not before[0]
    assert (threading.Thread.start, ThreadPoolExecutor.submit) == before


def test_each_sort_of_function_keeps_its_sort_and_is_recorded(steps_of):
    @replay.model
    async def later(n):
        return n

    @replay.model
    def counting(n):
        return (yield from range(n))

    @replay.model
    async def streaming(n):
        yield (yield n)

    async def solve():
        stream = streaming(5)
        assert [await later(1), list(counting(2)), await anext(stream), await stream.asend(6)] == [1, [0, 1], 5, 6]

    assert inspect.iscoroutinefunction(later) and inspect.isgeneratorfunction(counting)
    assert inspect.isasyncgenfunction(streaming)
    assert [(s.output, s.ending) for s in steps_of(solve)] == [
        (1, "returned"),
        ([0, 1], "returned"),
        ([5, 6], "abandoned"),
    ]


def test_one_class_plays_several_agents_and_self_is_not_stored(steps_of):
    class Member:
        def __init__(self, name):
            self.name = name

        @replay.agent(name=lambda self, brief: self.name)
        def act(self, brief):
            return self.shout(brief)

        @replay.tool(effect="read")
        @staticmethod
        def shout(text):
            return text.upper()

    steps = steps_of(lambda: Member("bo").act(Member("al").act("hi")))
    assert [(s.name, s.agent, s.parent, s.input) for s in steps] == [
        ("al", "al", None, {"brief": "hi"}),
        ("shout", "al", 1, {"text": "hi"}),
        ("bo", "bo", None, {"brief": "HI"}),
        ("shout", "bo", 3, {"text": "HI"}),
    ]


def test_ignore_leaves_arguments_and_their_parts_out(steps_of):
    @replay.model(ignore=("client", "messages.*.id"))
    def ask(client, messages, **options):
        return messages[0]["id"]

    [step] = steps_of(lambda: ask(object(), [{"id": 7, "text": "hi"}], seed=1))
    assert (step.input, step.output) == ({"messages": [{"text": "hi"}], "seed": 1}, 7)


def test_mistakes_in_a_decorator_are_refused_at_once():
    with pytest.raises(ValueError, match="ignore names 'clinet'"):
        replay.model(ignore=["clinet"])(lambda client: None)
    with pytest.raises(ValueError, match="effect must be"):
        replay.tool(effect="readonly")(lambda: None)
    with pytest.raises(TypeError, match="by name"):
        replay.agent("planner")


def test_an_input_is_stored_as_it_was_when_the_call_was_made(steps_of):
    @replay.tool
    def push(items):
        items.append(2)
        return items

    [step] = steps_of(lambda: push([1]).append(3))
    assert (step.input, step.output) == ({"items": [1]}, [1, 2])


def test_tokens_are_read_from_a_response_or_reported(steps_of):
    @replay.model
    def raw():
        return {"model": "big", "usage": {"prompt_tokens": 5, "completion_tokens": 2}}

    @replay.model
    def text(model="small"):
        replay.usage(3, 1)

    steps = steps_of(lambda: (raw(), text()))
    assert [(s.model, s.input_tokens, s.output_tokens) for s in steps] == [("big", 5, 2), ("small", 3, 1)]


def test_concurrent_runs_that_share_a_pool_keep_their_own_steps(project):
    ask = replay.model(lambda prompt: prompt, name="ask")
    pool, both = ThreadPoolExecutor(2), threading.Barrier(2, timeout=60)

    @replay.agent
    def spread(word):
        both.wait()
        return list(pool.map(ask, [word] * 4))

    solve = replay.system(lambda word: spread(word))
    with replay.recording() as recording, ThreadPoolExecutor(2) as server, pool:
        list(server.map(solve, ["a", "b"]))
        pool.submit(ask, "outside any run").result()
    for run in map(replay.show, recording.runs):
        assert [(s.agent, s.output) for s in run.steps[1:]] == [("spread", run.input)] * 4


def test_a_script_that_records_itself_replays_with_its_own_classes(project):
    project.team("""
        @dataclass
        class Plan:
            size: int

        @replay.model
        def plan(size, unit) -> Plan:
            return Plan(random.randrange(10**9))

        @replay.agent
        def builder(plan):
            return plan

        @replay.system
        def solve(size, unit="m"):
            yield builder(plan(size, unit)).size

        if __name__ == "__main__":
            with replay.recording():
                list(solve(3, unit="km"))
    """)
    subprocess.run([sys.executable, "team.py"], check=True)
    assert (replay.show(1).input, replay.show(1).passed) == ({"size": 3, "unit": "km"}, None)
    assert replay.verify(1).reproduced
    project.edit('if __name__ == "__main__":', "if True:")
    with pytest.raises(replay.InputError, match="calls its system while being imported"):
        replay.verify(1)


def test_a_check_that_is_a_lambda_has_its_own_digest_and_not_the_systems(project):
    def digests():
        run = project.record().id
        with Store() as store:
            return store.run(run).setup.system_digest, store.run(run).setup.check_digest

    project.team("""
        @replay.system(check=lambda task, output: output == 1)
        def solve(question):
            return 1
    """)
    first = digests()
    project.edit("return 1", "return 2")
    second = digests()
    project.edit("output == 1", "output == 2")
    third = digests()
    assert (first[0] != second[0] == third[0], first[1] == second[1] != third[1]) == (True, True)


def test_text_that_looks_like_the_mark_of_a_secret_is_never_filled_in(project, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "a-key-of-some-length")
    project.write("work/page.txt", "<secret:SHOP_KEY>")
    project.record(
        """
        work = replay.Directory("work")

        @replay.tool(effect="read")
        def fetch():
            return ["<secret:SHOP_KEY>", b"<secret::SHOP_KEY>", os.environ["SHOP_KEY"]]

        def solve(question):
            got = fetch()
            assert question == "<secret:SHOP_KEY>"
            note(f"{got} {(work.path / 'page.txt').read_text()}")
            return got
    """,
        input="<secret:SHOP_KEY>",
    )
    assert replay.verify(1).reproduced
    assert project.notes() == ["['<secret:SHOP_KEY>', b'<secret::SHOP_KEY>', 'a-key-of-some-length'] <secret:SHOP_KEY>"]
