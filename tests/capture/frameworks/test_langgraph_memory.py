"""A checkpointer or a store that outlives the process is restored, and never written by a replay."""

import sqlite3
import subprocess
import sys

import pytest

import replay

pytest.importorskip("langgraph.checkpoint.sqlite")

GRAPH = """
    import sqlite3
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.store.sqlite import SqliteStore

    store = SqliteStore(sqlite3.connect("store.db", check_same_thread=False, isolation_level=None))
    store.setup()

    @replay.model
    def ask(said, seen):
        return f"{'+'.join(said)} {seen}"

    def answer(state):
        seen = [item.key for item in store.search(("seen",))]
        store.put(("seen", "inner"), str(len(seen)), {})
        return {"messages": [("ai", ask([each.content for each in state["messages"]], sorted(seen)))]}

    builder = replay.instrument(StateGraph(MessagesState).add_node(answer).add_edge(START, "answer"))

    def blocking(given, config):
        saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
        return builder.compile(checkpointer=saver).invoke(given, config)

    async def awaiting(given, config):
        async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
            return await builder.compile(checkpointer=saver).ainvoke(given, config)

    @replay.system(check=lambda task, output: "good" in output, session="chat", deterministic=True)
    def solve(chat, text):
        given = {"messages": [("user", text)]}, {"configurable": {"thread_id": chat}}
        return INVOKE["messages"][-1].content
"""


@pytest.mark.parametrize("invoke", ["blocking(*given)", "asyncio.run(awaiting(*given))"])
def test_a_thread_and_a_store_start_as_they_did_and_stay_as_they_are(project, invoke):
    project.team(GRAPH.replace("INVOKE", invoke))
    application = """
import replay, team
team.solve("a", "before")
with replay.recording():
    team.solve("a", "one"), team.solve("a", "two")
team.solve("a", "after")
"""
    subprocess.run([sys.executable, "-c", application], check=True, timeout=300)

    def dump():
        return [list(sqlite3.connect(name).iterdump()) for name in ("threads.db", "store.db")]

    before = dump()
    assert replay.show(1).output.startswith("before+before []+one") and replay.show(1).output.endswith("['0', '1']")
    assert replay.verify(1).reproduced
    result = replay.swap(1, step=3, substitute="good")
    assert result.verdict == "fixes" and replay.verify(result.trials[0].run).reproduced
    assert dump() == before


NEWEST = """
    from langgraph.graph import StateGraph
    from langgraph.store.sqlite.aio import AsyncSqliteStore

    @replay.agent
    def extract(text):
        return None

    @replay.system(check=lambda task, output: output == "Bern", deterministic=True)
    async def solve(text):
        async with AsyncSqliteStore.from_conn_string("store.db") as store:
            await store.setup()
            if city := text if text == "Rome" else extract(text):
                await store.aput(("cities",), city, {})
            return (await store.asearch(("cities",), limit=1))[0].key
"""


def test_an_async_store_is_kept_without_instrument_and_its_copy_gives_the_newest_first(project):
    project.team(NEWEST)
    application = """
import asyncio, replay, team
asyncio.run(team.solve("Rome"))
with replay.recording():
    asyncio.run(team.solve("I moved"))
"""
    subprocess.run([sys.executable, "-c", application], check=True, timeout=120)
    assert replay.swap(1, "extract", "Bern").verdict == "fixes"
    assert sqlite3.connect("store.db").execute("SELECT key FROM store").fetchall() == [("Rome",)]
