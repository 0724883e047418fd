"""`@replay.system(session=...)`: calls joined into one run, and replayed turn by turn."""

import sqlite3
import subprocess
import sys

import pytest

import replay

CHAT = """
    import sqlite3
    from contextlib import closing

    db = replay.Sqlite("chat.db")

    @replay.tool(effect="write", uses=db)
    def remember(chat_id, fact):
        with closing(sqlite3.connect(db.path)) as connection, connection:
            connection.execute("INSERT INTO facts VALUES (?, ?)", [chat_id, fact])

    @replay.tool(effect="read", uses=db)
    def recall(chat_id):
        with closing(sqlite3.connect(db.path)) as connection:
            rows = connection.execute("SELECT fact FROM facts WHERE chat = ? AND fact != 'half'", [chat_id])
            return [fact for (fact,) in rows]

    @replay.agent
    def listener(message):
        return message.split()[-1].replace("Bern", "Bonn")

    def grade(task, output):
        return task.input["message"] != "where?" or output == "Bern"

    @replay.system(check=grade, session="chat_id", deterministic=True)
    def solve(chat_id, message):
        if message == "die":
            remember(chat_id, "half")
            os._exit(1)
        if message == "raise":
            raise ValueError(message)
        if message.startswith("I live"):
            remember(chat_id, heard := listener(message))
            return f"{heard}?"
        return recall(chat_id)[-1] if message == "where?" else "fine"
"""


def serve(project, *calls):
    """One worker of an application, which takes these calls and ends."""
    code = f"""
import contextlib, replay, team
with replay.recording():
    for call in {calls!r}:
        with contextlib.suppress(ValueError):
            team.solve(*call)
"""
    subprocess.run([sys.executable, "-c", code], cwd=project.path, check=False, timeout=120)


@pytest.fixture
def chat(project):
    project.team(CHAT)
    sqlite3.connect("chat.db").execute("CREATE TABLE facts (chat, fact)").connection.close()
    return project


def turns(run):
    return [(step.name, step.input["message"]) for step in replay.show(run).steps if step.kind == "turn"]


def test_turns_join_across_workers_and_a_cause_in_the_first_is_found(chat):
    serve(chat, ("a", "I live in Bern"), ("b", "I live in Rome"), ("a", "raise"), ("a", "die"))
    assert [(run.task, run.status) for run in replay.runs().runs] == [("a", "error"), ("b", "finished")]
    serve(chat, ("b", "thanks"), ("a", "where?"))
    assert [(run.task, run.passed) for run in replay.runs().runs] == [("a", False), ("b", True)]
    assert turns(1) == [("turn 1", "I live in Bern"), ("turn 2", "raise"), ("turn 3", "die"), ("turn 3", "where?")]
    before = (chat.path / "chat.db").read_bytes()
    verified = replay.verify("all")
    assert verified.reproduced and not any("never made" in warning for warning in verified.warnings)

    result = replay.swap(1, "listener", "Bern")
    assert result.verdict == "fixes" and any("replayed as recorded" in warning for warning in result.warnings)
    assert replay.verify(result.trials[0].run).reproduced
    assert replay.swap(1, "listener", "Basel").verdict == "does_not_fix"
    chat.write("oracles.py", "def listener(message): return message.split()[-1]")
    assert [each.agent for each in replay.blame(1, oracle="oracles").cause] == ["listener"]
    assert (chat.path / "chat.db").read_bytes() == before
    with pytest.raises(replay.InputError, match="a whole turn"):
        replay.swap(1, step=1, substitute="x")

    replay.grade(1, passed=True, author="tester")
    serve(chat, ("a", "where?"))
    assert replay.show(1).passed is True


def test_a_write_from_outside_that_trials_lack_acquits_nobody(chat):
    serve(chat, ("a", "I live in Bern"))
    with sqlite3.connect("chat.db") as connection:
        connection.execute("INSERT INTO facts VALUES ('a', 'Oslo')")
    serve(chat, ("a", "where?"))
    result = replay.swap(1, "listener", "Basel")
    assert (result.verdict, "another program wrote" in result.reason) == ("inconclusive", True)


def test_a_task_is_a_list_of_turns_and_a_simulator_answers_in_both_arms(chat):
    said = [{"chat_id": "a", "message": each} for each in ("I live in Bern", "yes", "where?")]
    assert chat.record(input=said).passed is False
    simulator = """
        def user(turns, recorded):
            if len(turns) == 1:
                return "yes" if turns[0].output == "Bern?" else "I live in  Bern".replace("Bern", "Bonn")
            return recorded
    """
    chat.write("people.py", simulator)
    result = chat.json("swap", "--run", 1, "--agent", "listener", "--set", ".=Bern", "--user", "people:user")
    assert (result["verdict"], result["deterministic"]) == ("fixes", False)
    assert not any("as recorded" in warning for warning in result["warnings"])
    second = {trial["arm"]: turns(trial["run"])[1][1] for trial in result["trials"]}
    assert (second["substitute"], second["control"]) == ("yes", "I live in  Bonn")
    chat.write("people.py", "def user(turns, recorded): return 3")
    with pytest.raises(replay.InputError, match="must give None or a dict"):
        replay.swap(1, "listener", "Bern", user="people:user")
    with pytest.raises(replay.InputError, match="list of turns"):
        chat.record(input="hello")


STREAMED = """
    import datetime
    heard = {}

    @replay.model
    async def ask(history, today):
        return history[0]

    @replay.system(check=lambda task, output: output == ["good"], session="request.chat")
    async def solve(request):
        history = heard.setdefault(request["chat"], [])
        history.append(await ask([*history, request["text"]], str(datetime.date.today())))
        await asyncio.sleep(0.01)
        yield history[-1]
"""


def test_streamed_turns_keep_their_memory_and_their_day_and_overlapping_ones_stand_alone(project):
    project.team(STREAMED)
    application = """
import asyncio, replay, team, time, time_machine
async def say(text): return [each async for each in team.solve({"chat": 7, "text": text})]
async def main():
    await say("bad")
    with time_machine.travel(time.time() + 3 * 86400):
        await asyncio.gather(say("again"), say("at once"))
with replay.recording(): asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", application], check=True, timeout=120)
    whole, alone = replay.runs().runs
    assert (whole.task, len(replay.show(1).input), alone.task) == ("7", 2, None)
    assert "still going on" in replay.show(2).warnings[0]
    assert replay.verify(1).reproduced
    assert replay.swap(1, step=2, substitute="good").verdict == "fixes"
    assert "was not recorded in it" in replay.swap(1, step=2, substitute="poor").reason


def test_a_conversation_that_went_on_is_not_continued_and_other_runs_have_no_user(chat):
    serve(chat, ("a", "I live in Bern"), ("a", "where?"))
    replay.swap(1, "listener", "Bern")
    serve(chat, ("a", "where?"))
    assert "has had more turns" in replay.swap(1, "listener", "Bern", continue_=True).reason
    chat.record("listener = replay.agent(name='listener')(lambda: 1)\ndef solve(q): return listener()")
    with pytest.raises(replay.InputError, match="--user is for a conversation"):
        replay.swap(chat.recorded.runs[0].id, "listener", 2, user="people:user")
    with pytest.raises(ValueError, match="session names 'chat'"):
        replay.system(session="chat")(lambda message: message)


HISTORY = """
    @replay.agent
    def listener(message):
        return "You are going to Bonn on Monday."

    @replay.agent
    def booker(history):
        return history[-1]["content"].split()[4]

    @replay.system(check=lambda task, output: output != "Bonn", session="chat", deterministic=True)
    def solve(chat, message, history):
        if message == "hang up":
            listener(message)
            raise KeyboardInterrupt
        return booker(history) if history else listener(message)
"""


def test_history_that_the_client_sends_holds_the_new_reply_and_a_cut_turn_is_no_call(project):
    project.team(HISTORY)
    serve(project, ("a", "hang up", []))
    serve(project, ("a", "To Bern", []), ("a", "Book", [{"content": "You are going to Bonn on Monday."}]))
    result = replay.swap(1, "listener", "You are going to Bern on Monday.")
    assert result.verdict == "fixes" and replay.verify(result.trials[0].run).reproduced
    project.write("people.py", "def user(turns, recorded): return recorded if 'going' in turns[0].output else None")
    assert "left after turn 1" in replay.swap(1, "listener", "Go away.", user="people:user", jobs=2).reason
