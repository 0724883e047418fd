"""What recording costs, beside a bare SQLite insert and beside peers that are installed.

python -m benchmarks.recording
"""

import importlib.util
import itertools
import os
import random
import sqlite3
import sys
import tempfile
import threading
import timeit
from contextlib import chdir
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TypedDict

import replay
from benchmarks.timing import Targets, command, in_turns, medians, seconds
from replay_store.store import Store

STEPS = 500
TURNS = 2000


def texts():
    """Half a kilobyte for each step to take, and to give back."""
    return [os.urandom(256).hex() for _ in range(STEPS)]


def bare_insert():
    db = sqlite3.connect("bare.db", isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE steps (input, output)")
    return lambda: [db.execute("INSERT INTO steps VALUES (?, ?)", (text, text)) for text in texts()]


@replay.model
def echo(text):
    return text


@replay.system
def echoes():
    for text in texts():
        echo(text)


class State(TypedDict):
    left: int
    text: str


def langgraph():
    """One node in a loop. Its state holds only the last text, and each step is committed before the next."""
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    db = sqlite3.connect("langgraph.db", check_same_thread=False)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
    graph = StateGraph(State).add_node("step", lambda state: {"left": state["left"] - 1, "text": os.urandom(256).hex()})
    graph.add_edge(START, "step").add_conditional_edges("step", lambda state: "step" if state["left"] else END)
    built, threads = graph.compile(checkpointer=SqliteSaver(db)), itertools.count()
    return lambda: built.invoke(
        {"left": STEPS, "text": ""},
        {"configurable": {"thread_id": next(threads)}, "recursion_limit": 2 * STEPS},
        durability="sync",
    )


def dbos():
    from dbos import DBOS

    config = {"name": "bench", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"}
    DBOS(config=config)

    @DBOS.step()
    def step(text):
        return text

    @DBOS.workflow()
    def workflow():
        for text in texts():
            step(text)

    DBOS.launch()
    return workflow


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    def log_message(self, *_):
        pass


def vcr_requests():
    """Requests on loopback, with a cassette and without. It is saved at the end, so it is not durable."""
    import urllib.request

    import vcr

    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cassettes = itertools.count()

    def requests():
        for text in texts():
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(f"http://127.0.0.1:{server.server_port}/", text.encode()).read()

    def recorded():
        with vcr.use_cassette(f"{next(cassettes)}.json", serializer="json", record_mode="all"):
            requests()

    return recorded, requests


def steps(targets):
    with Store("steps.db", "create"):  # Or the last to close would checkpoint, which no peer is charged for.

        def recorded():
            with replay.recording("steps.db"):  # Only here: its hooks would slow the peers.
                return seconds(echoes)

        ours, bare = medians([recorded, partial(seconds, bare_insert())], 25)
        targets.at_most("Recording a 1 KB step, in bare inserts", ours / bare, 5, f"{ours / STEPS * 1e6:.0f} µs")
        peers = [
            ("LangGraph", "langgraph", 15, lambda: [langgraph()]),
            ("DBOS", "dbos", 3, lambda: [dbos()]),
            ("vcrpy", "vcr", 5, vcr_requests),
        ]
        for name, module, rounds, make in peers:
            if importlib.util.find_spec(module) is None:
                print(f"| {name}'s step, in ours | skipped: not installed | |")
                continue
            ours, theirs, *without = medians([recorded, *(partial(seconds, each) for each in make())], rounds)
            theirs -= sum(without)
            targets.at_least(f"{name}'s step, in ours", theirs / ours, 5, f"{theirs / STEPS * 1e6:,.0f} µs")


def idle(targets):
    def plain(text):
        return text

    wrapped, bare = (min(timeit.repeat("f('text')", number=100_000, globals={"f": f})) for f in (echo, plain))
    targets.at_most("A decorator outside a recording, in plain calls", wrapped / bare, 10)
    python = [sys.executable, "-c"]
    empty, base, imported, helped = in_turns(
        [
            command(*python, "pass"),
            command(*python, "import msgspec, click"),
            command(*python, "import replay"),
            command(sys.executable, "-m", "replay_cli", "--help"),
        ],
        21,
    )
    for work, took in (("`import replay`", imported), ("`replay --help`", helped)):
        targets.at_most(f"{work}, in imports of msgspec and click", (took - empty) / (base - empty), 2)


def long_chats(targets):
    dice = random.Random(0)
    words = ["".join(dice.choices("etaoinshrdlucmfwyp", k=6)) for _ in range(20_000)]

    def message():
        return " ".join(dice.choices(words, k=73))

    @replay.model
    def ask(history):
        return message()

    @replay.system
    def chat(as_string, edited):
        history = []
        for _ in range(TURNS):
            history.append({"role": "user", "content": message()})
            if edited:
                history[dice.randrange(len(history))]["content"] += " (edited)"
            sent = "\n".join(f"{each['role']}: {each['content']}" for each in history) if as_string else history
            history.append({"role": "assistant", "content": ask(sent)})
        return sum(len(each["content"]) for each in history)

    for as_string, edited in itertools.product((False, True), repeat=2):
        store, distinct = Path(f"chat-{as_string}-{edited}.db"), []
        with replay.recording(store):
            took = seconds(lambda: distinct.append(chat(as_string, edited)))  # noqa: B023
        form = f"{'one string' if as_string else 'a list'}{', edited in the middle' * edited}"
        work = f"Store for {TURNS:,} turns sent as {form}, in their distinct text"
        targets.at_most(work, store.stat().st_size / distinct[0], 2, f"{took / TURNS * 1000:.0f} ms a turn")


def main():
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in (steps, idle, long_chats):
            part(targets)
        if "dbos" in sys.modules:
            sys.modules["dbos"].DBOS.destroy()
    return targets.status()


if __name__ == "__main__":
    sys.exit(main())
