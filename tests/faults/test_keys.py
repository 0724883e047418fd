"""Keys, planted by every route. Each command has a process of its own, since a process remembers the keys it met."""

import json
import os
import random
import string
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

import replay
from replay_store.store import Store

ROUTES = """
    import json, urllib.parse, requests

    K = json.load(open("keys.json"))
    SERVICE = os.environ["SERVICE_URL"]
    book = replay.Memory([], name="book")

    @dataclass
    class Settings:
        openai_api_key: str

    @replay.tool(effect="read")
    def take(*anything, **named):
        return "taken"

    @replay.tool(effect="read")
    def give(route):
        return {"reply": {"client_secret": K["reply"]}, "long": "so on " * 400 + f"amqp://a:{K['long']}@queue"}[route]

    @replay.tool(effect="read")
    def fail(route):
        if route == "query":
            requests.get(SERVICE, params={"api_key": K["query"]}).raise_for_status()
        if route == "mounted":
            requests.get(SERVICE, headers={"X-Note": " " + os.environ["MOUNTED_TOKEN"]})
        raise ValueError(requests.get(SERVICE, headers={"Authorization": f"Bearer {K['header']}"}).text)

    @replay.tool(effect="write", uses=book)
    def enter():
        book.value.append(os.environ["PLAIN_KEY"])

    @replay.tool(effect="read", name=lambda url: f"open {url}")
    def visit(url):
        return "visited"

    @replay.agent
    def planner(question, settings):
        return "bad"

    @replay.agent
    def hear(word):
        return "heard"

    def failing(route):
        try:
            fail(route)
        except Exception as error:
            take(str(error))

    MOVES = {
        "variable": lambda: take(os.environ["PLAIN_KEY"], os.environ["PLAIN_KEY"].encode()),
        "stripped": lambda: take(os.environ["MOUNTED_TOKEN"].strip()),
        "quoted": lambda: take(urllib.parse.quote(os.environ["ODD_SECRET"], safe="")),
        "address": lambda: take(os.environ["DATABASE_URL"], urllib.parse.urlsplit(os.environ["DATABASE_URL"]).password),
        "connection": lambda: take(f"host=db password={K['connection']} user=app"),
        "argument": lambda: take(db_password=K["argument"]),
        "bytes": lambda: take(f"access_token={K['bytes']}&x=1".encode()),
        "prefix": lambda: take(f"Use sk-{K['prefix']}."),
        "reply": lambda: take(key := give("reply")["client_secret"], api_key=key),
        "long": lambda: take(give("long")),
        "name": lambda: visit(f"ftp://a:{K['name']}@files"),
        "setting": lambda: hear(replay.config("search_api_key", "")),
        "request": lambda: take(requests.get(f"{SERVICE}?key={K['request']}").headers["Location"]),
        "resource": enter,
        **{route: lambda route=route: failing(route) for route in ("query", "mounted", "header")},
    }

    @replay.system(check=check, deterministic=True)
    def solve(moves, account):
        for move in moves:
            MOVES[move]()
        hear(account["password"])
        plan = planner("plan", Settings(K["field"]))
        if account["broken"]:
            raise RuntimeError(f"Cannot reach mysql://app:{K['error']}@db with {K['header']}")
        return plan.replace("bad", f"bad, with {K['header']}")
"""
MOVES = "variable stripped quoted address connection argument bytes prefix reply long name setting request resource"
MOVES = [*MOVES.split(), "query", "mounted", "header"]
OTHERS = ["field", "input", "error", "note", "substitute", "trace"]


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = f"Nothing for {self.headers.get('Authorization', '').removeprefix('Bearer ')}".encode()
        self.send_response(404)
        self.send_header("Location", self.path)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("SERVICE_URL", f"http://127.0.0.1:{server.server_port}/")
        yield
        server.shutdown()


def everything_in(file):
    """A store's compressed values too."""
    data = file.read_bytes()
    if data.startswith(b"SQLite"):
        with Store(file) as store:
            data += b"".join(store.contents.get(row) for (row,) in store.database.rows("SELECT id FROM contents"))
            data += repr([store.plain(s.input) for run in store.runs() for s in store.steps(run.id)]).encode()
    return data


def handed_on(project):
    """Writes every export and the report, and gives the files."""
    names = {"labels": "labels.csv", "preferences": "p.jsonl", "steps": "s.jsonl", "otel": "o.json", "runs": "runs.db"}
    for what, name in names.items():
        project.cli("export", what, "--out", name)
    project.cli("report", "--out", "report.html")
    return [project.path / name for name in [*names.values(), "report.html"]]


def found(keys, files):
    texts = {file.name: everything_in(file) for file in files}
    return [(route, name) for route, key in keys.items() for name, text in texts.items() if key[:14].encode() in text]


def plant(project, monkeypatch, seed):
    """Records, labels, swaps and imports, with another key on each route."""
    dice = random.Random(seed)
    keys = {each: "".join(dice.choices(string.ascii_letters, k=dice.randint(20, 40))) + "7X" for each in MOVES + OTHERS}
    monkeypatch.setenv("PLAIN_KEY", keys["variable"])
    monkeypatch.setenv("MOUNTED_TOKEN", keys["stripped"] + "\n")
    monkeypatch.setenv("ODD_SECRET", keys["quoted"] + "/+ =")
    monkeypatch.setenv("DATABASE_URL", f"postgresql://app:{quote(keys['address'] + '@')}@127.0.0.1/shop")
    project.team(ROUTES)
    project.write("keys.json", json.dumps(keys))
    inputs = [
        {"moves": dice.sample(MOVES, len(MOVES)), "account": {"password": keys["input"], "broken": broken}}
        for broken in (False, True)
    ]
    project.write("tasks.jsonl", "\n".join(json.dumps({"input": each, "expected": "good"}) for each in inputs))
    project.cli("record", "team:solve", "--tasks", "tasks.jsonl", "--config", f"search_api_key={keys['setting']}")
    project.write("fix.json", '"good"')
    swap = project.json("swap", "--run", 1, "--agent", "planner", "--with", "fix.json")
    assert swap["verdict"] == "fixes", swap["reason"]
    project.write("other.json", json.dumps(f"Log in with password={keys['substitute']}"))
    project.cli("annotate", "--run", 2, "--step", 1, "--note", f"api_key: {keys['note']}", "--with", "other.json")
    turns = [{"role": role, "content": f"Bearer {keys['trace']}"} for role in ("user", "assistant")]
    project.cli("import", project.write("chat.json", json.dumps({"messages": turns})))
    return keys


@pytest.mark.parametrize("seed", range(20 if "REPLAY_SOAK" in os.environ else 1))
def test_a_key_planted_by_any_route_is_in_no_store_export_or_report(project, service, monkeypatch, seed):
    keys = plant(project, monkeypatch, seed)
    assert found(keys, [*project.store.parent.iterdir(), *handed_on(project)]) == []
    project.cli("verify", "--all")
    examined = project.json("doctor")
    assert (examined["healthy"], examined["keys"]) == (True, [])


def test_a_store_that_holds_keys_still_replays_and_is_reported_and_exported_without_them(project, monkeypatch):
    keys = {"password": "Stored7InTheClear", "file": "Written7ToAFile"}
    project.team("""
        folder = replay.Directory("work")

        @replay.tool(effect="write", uses=folder)
        def configure(word):
            (folder.path / "settings.ini").write_text("api_key = Written7ToAFile")
            return "mysql://app:" + word + "@db"

        @replay.agent
        def planner(dsn):
            return "bad " + dsn

        @replay.system(check=lambda task, output: output.startswith("good"), deterministic=True)
        def solve(question):
            return planner(configure("Stored7InTheClear"))
    """)
    project.write("work/empty", "")
    project.write("tasks.jsonl", '{"input": "q"}')
    project.write("fix.json", '"good"')
    swap = ["swap", "--run", 1, "--agent", "planner", "--with", "fix.json"]
    with monkeypatch.context() as patch:
        patch.setenv("REPLAY_KEEP_LOOKALIKES", "1")
        project.cli("record", "team:solve", "--tasks", "tasks.jsonl")
        project.cli(*swap)
    assert len(found(keys, [project.store])) == 2

    project.cli("verify", "--run", 1)
    assert project.json(*swap)["verdict"] == "fixes"
    examined = project.json("doctor")
    places = {(each["part"], each["step"]) for each in examined["keys"] if each["run"] == 1}
    assert examined["healthy"] and places == {("run", None), ("step", 1), ("step", 2), ("resource", 1)}
    assert "Stored7" not in json.dumps(examined) and "looks like a key" in project.cli("doctor").stdout
    assert found(keys, handed_on(project)) == []
    assert project.json("doctor", "--store", "runs.db")["healthy"]
    assert project.json("import", "runs.db")["runs"] == []


LOGIN = """
    @replay.tool(effect="%s")
    def log_in():
        return {"access_token": "granted-" + (uuid.uuid4().hex if os.environ.get("FRESH") else "0123456789")}

    @replay.tool(effect="read")
    def fetch(token, what):
        return what if token.startswith("granted-") else "refused"

    @replay.agent
    def planner(question):
        return "bad"

    @replay.system(check=check, deterministic=True)
    def solve(question):
        token = log_in()["access_token"]
        return fetch(token, planner(fetch(token, question)))
"""


def swapped(project, effect):
    if not project.store.exists():
        project.team(LOGIN % effect)
        project.write("tasks.jsonl", '{"input": "q", "expected": "good"}')
        project.cli("record", "team:solve", "--tasks", "tasks.jsonl")
    return project.json("swap", "--run", 1, "--agent", "planner", "--with", project.write("fix.json", '"good"'))


@pytest.mark.parametrize("fresh", ["", "1"])
def test_a_trial_gets_a_working_key_again_from_the_tool_that_gave_it(project, monkeypatch, fresh):
    monkeypatch.setenv("FRESH", fresh)
    result = swapped(project, "read")
    assert result["verdict"] == "fixes", result["reason"]
    assert b"granted-" not in everything_in(project.store)
    with Store(project.store) as store:
        assert [step.origin for step in store.steps(2)][:2] == ["reused", "reused"]


def test_a_tool_never_runs_with_a_mark_for_its_key_and_the_environment_can_supply_it(project, monkeypatch):
    result = swapped(project, "irreversible")
    assert result["verdict"] not in ("fixes", "no_effect") and "environment variable" in json.dumps(result)
    monkeypatch.setenv("MY_KEY", "granted-0123456789")
    assert swapped(project, "irreversible")["verdict"] == "fixes"


def test_a_mark_that_the_program_may_have_gone_by_acquits_nobody_and_fires_nothing(project):
    code = """
    @replay.model
    def look():
        return {"password": "made-up-7"}

    @replay.agent
    def planner(question):
        return "bad"

    @replay.tool
    def pay():
        note("paid")

    @replay.system(check=check, deterministic=True)
    def solve(question):
        account = look()
        if os.path.exists("die"):
            os._exit(1)
        if question == "pay":
            pay()
        return planner(question) == "good" and len(account["password"]) == 9
    """
    project.record(code, expected=True)
    assert "given a mark" in replay.swap(1, "planner", "good").reason
    project.write("die", "")
    project.record(input="pay")
    os.remove("die")
    assert (project.record(input="pay", continue_=True).status, project.notes()) == ("blocked", [])
